use std::io::Write;

use clap::CommandFactory;

use super::Call;
use crate::{cli::Cli, error::Result, exit::Exit};

pub fn run(call: &Call, shell: clap_complete::Shell) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), call.env.program_name(), &mut script);
    let _ = std::io::stdout().write_all(&script);
    Ok(Exit::Done)
}
