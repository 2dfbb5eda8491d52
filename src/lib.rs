//! The library behind the `ocm` binary. Its interface is the command line, not these items.
//!
//! Data flows one way: discover (`state`, `store`), read (`transcript`,
//! `history`), `plan`, `apply`, `report`.
pub mod apply;
pub mod cli;
mod commands;
pub mod config;
pub mod env;
pub mod error;
pub mod exit;
pub mod history;
pub mod http;
pub mod json;
pub mod notify;
pub mod plan;
pub mod report;
pub mod schedule;
pub mod state;
pub mod store;
pub mod text;
pub mod time;
pub mod transcript;

use cli::{Cli, Command};
pub use env::Env;
use exit::Exit;

pub fn run(cli: Cli, env: Env) -> Exit {
    let call = commands::Call { global: cli.global, env };
    let result = match cli.command {
        Command::Completions { shell } => commands::completions::run(&call, shell),
    };
    result.unwrap_or_else(|problem| report::show_failure(&problem, &call.global))
}
