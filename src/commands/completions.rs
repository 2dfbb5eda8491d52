use std::io::Write;

use clap::CommandFactory;

use crate::{
    cli::Cli,
    support::{error::Result, exit::Exit},
};

pub fn run(shell: clap_complete::Shell) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(
        shell,
        &mut Cli::command(),
        &*crate::support::text::PROGRAM_NAME,
        &mut script,
    );
    let _ = std::io::stdout().write_all(&script);
    Ok(Exit::Done)
}
