use std::{io::Write, path::Path};

use clap::CommandFactory;

use super::Call;
use crate::{cli::Cli, error::Result, exit::Exit};

pub fn run(call: &Call, shell: clap_complete::Shell) -> Result<Exit> {
    // The binary may be installed under another name, since OpenClaw Manager also has an `ocm`.
    let name = Path::new(&call.env.program).file_name().unwrap_or_default().to_string_lossy();
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), name, &mut script);
    let _ = std::io::stdout().write_all(&script);
    Ok(Exit::Done)
}
