//! One module a command. They only wire the stages together: discover, read, plan, apply, report.
pub mod archive;
pub mod cleanup;
pub mod completions;
pub mod doctor;
pub mod health;
mod listing;
mod notify;
pub mod restore;
pub mod scan;
pub mod schedule;
pub mod stats;
mod work;

use crate::{
    cli::{Global, notify::Notify},
    env::Env,
    error::Result,
    exit::Exit,
    report::{self, Report},
    state::State,
};

/// What every command starts from.
pub struct Call {
    pub global: Global,
    pub env: Env,
    /// The command's name and its `--notify`, where it has one.
    pub notify: Option<(&'static str, Notify)>,
}

impl Call {
    /// `named` are the `SESSION` arguments: a path among them can imply the state folder.
    pub fn states(&self, named: &[String]) -> Result<Vec<State>> {
        State::select(&self.global, &self.env, named)
    }

    pub fn show(&self, report: &impl Report) -> Exit {
        report::show(report, &self.global, &self.env)
    }
}
