//! One module a command. They only wire the stages together: discover, read, plan, apply, report.
pub mod completions;

use crate::{
    cli::Global,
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
