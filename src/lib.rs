//! The library behind the `ocm` binary. Its interface is the command line, not these items.
//!
//! Data flows one way: discover (`state`, `store`), read (`transcript`,
//! `history`), `plan`, `apply`, `report`.
pub mod apply;
pub mod cli;
mod commands;
pub mod config;
pub mod damage;
pub mod doctor;
pub mod env;
pub mod error;
pub mod exit;
pub mod fate;
pub mod health;
pub mod history;
pub mod http;
pub mod jobs;
pub mod json;
pub mod notify;
pub mod paths;
pub mod plan;
pub mod policy;
pub mod report;
pub mod schedule;
pub mod secrets;
pub mod state;
pub mod stats;
pub mod store;
pub mod text;
pub mod time;
pub mod transcript;

use cli::{Cli, Command};
pub use env::Env;
use exit::Exit;

pub fn run(cli: Cli, env: Env) -> Exit {
    let call = commands::Call {
        global: cli.global,
        env,
        notify: cli.command.notify(),
    };
    commands::schedule::recorded(&call, || dispatch(&call, cli.command))
}

fn dispatch(call: &commands::Call, command: Command) -> Exit {
    let result = match command {
        Command::Scan(flags) => commands::scan::run(call, &flags),
        Command::Cleanup(flags) => commands::cleanup::run(call, &flags),
        Command::Archive(flags) => commands::archive::run(call, &flags),
        Command::Restore(flags) => commands::restore::run(call, &flags),
        Command::Stats(flags) => commands::stats::run(call, &flags),
        Command::Doctor(flags) => commands::doctor::run(call, &flags),
        Command::Health(flags) => commands::health::run(call, &flags),
        Command::Schedule(flags) => commands::schedule::run(call, &flags),
        Command::Completions { shell } => commands::completions::run(shell),
    };
    result.unwrap_or_else(|problem| call.notify_and_show_failure(problem))
}
