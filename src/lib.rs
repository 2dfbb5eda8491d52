//! The library behind the `ocm` binary. Its interface is the command line, not these items.
//! `docs/architecture.md` shows its layers.
// Elsewhere `main.rs` says what to do, and no error from here buries that.
#![cfg(unix)]

mod apply;
pub mod cli;
mod commands;
pub mod config;
mod doctor;
mod history;
mod openclaw;
pub mod plan;
mod report;
mod search;
mod service;
mod stats;
mod support;
pub mod transcript;

use cli::{Cli, Command};
use commands::Call;
pub use support::env::Env;
use support::exit::Exit;

pub fn run(cli: Cli, env: Env) -> Exit {
    let call = Call {
        global: cli.global,
        env,
        notify: cli.command.notify(),
        kept: None,
    };
    commands::schedule::recorded(&call, || dispatch(&call, cli.command))
}

fn dispatch(call: &Call, command: Command) -> Exit {
    let result = match command {
        Command::Scan(flags) => commands::scan::run(call, &flags),
        Command::Cleanup(flags) => commands::cleanup::run(call, &flags),
        Command::Archive(flags) => commands::archive::run(call, &flags),
        Command::Restore(flags) => commands::restore::run(call, &flags),
        Command::Stats(flags) => commands::stats::run(call, &flags),
        Command::Doctor(flags) => commands::doctor::run(call, &flags),
        Command::Search(flags) => commands::search::run(call, &flags),
        Command::Show(flags) => commands::show::run(call, &flags),
        Command::Forget(flags) => commands::forget::run(call, &flags),
        Command::Health(flags) => commands::health::run(call, &flags),
        Command::Schedule(flags) => commands::schedule::run(call, &flags),
        Command::Plugin(flags) => commands::plugin::run(call, &flags),
        Command::Completions { shell } => commands::completions::run(shell),
    };
    result.unwrap_or_else(|problem| call.notify_and_show_failure(problem))
}
