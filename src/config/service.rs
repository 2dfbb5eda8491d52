//! The config's `schedule` and `health`.
use serde::Deserialize;

use super::{Count, Span, Switch, Timing};

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ScheduleSettings {
    pub archive: Option<Timing>,
    pub cleanup: Option<Timing>,
    pub health: Option<Timing>,
    pub window: Option<Timing>,
    /// Whether the scheduled health check restarts the service.
    pub recover: Switch,
    /// The window's token budget for every bound job.
    pub max_tokens: Option<Count>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HealthSettings {
    pub url: Option<String>,
    pub space: Option<String>,
    /// What `--recover` runs when it is given no command.
    pub restart_command: Option<String>,
    pub after: Option<Span>,
    pub confirm: Option<Span>,
}
