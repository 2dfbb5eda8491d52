//! The tasks of `schedule --run`, the timers that call it, and what is known of its runs.
pub mod alarms;
pub mod cron_env;
pub mod crontab;
pub mod lines;
pub mod memory;
pub mod options;
pub mod record;
pub mod systemd;

use std::fmt;

pub use record::lapses;
use serde::{Deserialize, Serialize};

use crate::{
    config::{ScheduleSettings, Timing, When},
    openclaw::owner,
    support::{
        error::{At, Result},
        json,
    },
};

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Task {
    Health,
    /// Cleans the sessions of jobs that are about to run.
    Window,
    /// Cleans the sessions that have gone quiet.
    Idle,
    Archive,
    Cleanup,
    Doctor,
    Summary,
}

impl Task {
    /// In the order of a run: what cannot wait, then what changes sessions, then what reports on them.
    pub const ALL: [Self; 7] = [
        Self::Health,
        Self::Window,
        Self::Idle,
        Self::Archive,
        Self::Cleanup,
        Self::Doctor,
        Self::Summary,
    ];

    /// `None` stands for each run.
    pub fn usual_time(self) -> Option<When> {
        let expression = match self {
            Self::Window | Self::Idle => return None,
            Self::Health => "*/30 * * * *",
            Self::Doctor => "0 * * * *",
            Self::Archive => "0 2 * * 0",
            Self::Cleanup | Self::Summary => "0 3 * * 0",
        };
        Some(expression.parse().expect("the expressions above are valid"))
    }

    pub fn timing(self, settings: &ScheduleSettings) -> Option<&Timing> {
        match self {
            Self::Health => settings.health.as_ref(),
            Self::Window => settings.window.as_ref(),
            Self::Idle => settings.idle.as_ref(),
            Self::Archive => settings.archive.as_ref(),
            Self::Cleanup => settings.cleanup.as_ref(),
            Self::Doctor => settings.doctor.as_ref(),
            Self::Summary => settings.summary.as_ref(),
        }
    }
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&json::word(self))
    }
}

/// What calls `schedule --run`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Scheduler {
    Cron,
    Systemd,
}

/// The timer and the program are the caller's, also where root has become the state folder's owner.
fn as_caller<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    owner::as_caller(|| Ok(work())).at("", "act as the caller")?
}
