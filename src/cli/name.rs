//! Help that calls the program by its file name: where that is not `ocm`, `ocm` is likely another program.
use clap::{Command, CommandFactory, FromArgMatches};

use super::Cli;
use crate::support::text::with_program_name;

impl Cli {
    pub fn parse_as_called() -> Self {
        let matches = renamed(Self::command()).get_matches();
        Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
    }
}

fn renamed(mut command: Command) -> Command {
    if let Some(examples) = command.get_after_help().map(ToString::to_string) {
        command = command.after_help(with_program_name(&examples));
    }
    if let Some(about) = command.get_long_about().map(ToString::to_string) {
        command = command.long_about(with_program_name(&about));
    }
    command.mut_subcommands(renamed)
}
