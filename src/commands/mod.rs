//! One module a command. They only wire the stages together: discover, read, plan, apply, report.
pub mod archive;
pub mod cleanup;
pub mod completions;
pub mod doctor;
pub mod forget;
pub mod health;
mod listing;
mod notify;
pub mod plugin;
pub mod restore;
pub mod scan;
pub mod schedule;
pub mod search;
pub mod show;
pub mod stats;
mod work;

use parking_lot::Mutex;

use crate::{
    cli::{Global, notify::NotifyArgs},
    openclaw::state::{State, Tolerate, Which},
    report::{self, Report},
    service::schedule::alarms::TaskResult,
    support::{env::Env, error::Result, exit::Exit},
};

/// What every command starts from.
pub struct Call {
    pub global: Global,
    pub env: Env,
    /// The command's name and its `--notify`, where it has one.
    pub notify: Option<(&'static str, NotifyArgs)>,
    /// Under `schedule --run`, what a command finds is kept here, and neither printed nor sent.
    pub kept: Option<Mutex<TaskResult>>,
}

impl Call {
    /// `named` are the `SESSION` arguments: a path among them can imply the state folder.
    pub fn states(&self, named: &[String]) -> Result<Vec<State>> {
        self.states_despite(Tolerate::Nothing, named)
    }

    pub fn states_despite(&self, faults: Tolerate, named: &[String]) -> Result<Vec<State>> {
        let which = match (&self.global.state_dir, &self.global.profile) {
            (Some(folder), _) => Which::Folder(folder),
            (_, Some(name)) => Which::Profile(name),
            _ if self.global.all_profiles => Which::AllProfiles,
            _ => Which::Usual,
        };
        State::select(which, &self.env, named, faults)
    }

    pub fn show(&self, report: &impl Report) -> Exit {
        let Some(kept) = &self.kept else {
            return report::show(report, &self.global, &self.env);
        };
        kept.lock().errors = report.errors().to_vec();
        Exit::Done
    }
}
