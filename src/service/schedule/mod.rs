//! The tasks that `ocm` can put in a crontab, and what is known of their runs.
pub mod cron_env;
pub mod crontab;
pub mod lines;

pub mod options;
pub mod record;

use std::fmt;

pub use record::lapses;
use serde::Serialize;

use crate::{
    config::{ScheduleSettings, Timing, When},
    support::json,
};

/// How far the sliding window looks ahead: further than the time between two of its runs.
pub const DUE_WITHIN: &str = "15m";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Task {
    Archive,
    Cleanup,
    Health,
    Window,
}

impl Task {
    pub const ALL: [Self; 4] = [Self::Archive, Self::Cleanup, Self::Health, Self::Window];

    pub fn usual_time(self) -> When {
        let expression = match self {
            Self::Archive => "0 2 * * 0",
            Self::Cleanup => "0 3 * * 0",
            Self::Health => "*/30 * * * *",
            Self::Window => "*/10 * * * *",
        };
        expression.parse().expect("the expressions above are valid")
    }

    pub fn timing(self, settings: &ScheduleSettings) -> Option<&Timing> {
        match self {
            Self::Archive => settings.archive.as_ref(),
            Self::Cleanup => settings.cleanup.as_ref(),
            Self::Health => settings.health.as_ref(),
            Self::Window => settings.window.as_ref(),
        }
    }
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&json::word(self))
    }
}
