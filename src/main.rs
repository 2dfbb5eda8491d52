use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    ocm::run(ocm::cli::Cli::parse(), ocm::Env::of_process()).into()
}
