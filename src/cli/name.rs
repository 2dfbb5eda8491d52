//! Help that calls the program by its file name: where that is not `ocm`, `ocm` is likely another program.
use clap::{Command, CommandFactory, FromArgMatches};

use super::Cli;

impl Cli {
    pub fn parse_as(name: &str) -> Self {
        let matches = renamed(Self::command(), name).get_matches();
        Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
    }
}

fn renamed(mut command: Command, name: &str) -> Command {
    let rename = |text: String| {
        [' ', '(', '`']
            .iter()
            .fold(text, |text, start| text.replace(&format!("{start}ocm "), &format!("{start}{name} ")))
    };
    if let Some(examples) = command.get_after_help().map(ToString::to_string) {
        command = command.after_help(rename(examples));
    }
    if let Some(about) = command.get_long_about().map(ToString::to_string) {
        command = command.long_about(rename(about));
    }
    command.mut_subcommands(|subcommand| renamed(subcommand, name))
}
