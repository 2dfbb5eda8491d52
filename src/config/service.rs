//! The config's `schedule` and `health`.
use serde::Deserialize;

use super::{Count, Span, Switch, Timing};
use crate::support::http::Url;

/// An error never quotes it, since it is often its own password.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Address(pub Url);

impl TryFrom<String> for Address {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse().map(Self)
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ScheduleSettings {
    pub archive: Option<Timing>,
    pub cleanup: Option<Timing>,
    pub health: Option<Timing>,
    pub window: Option<Timing>,
    pub idle: Option<Timing>,
    pub doctor: Option<Timing>,
    pub summary: Option<Timing>,
    /// How long a session is quiet before the `idle` task cleans it.
    pub idle_after: Option<Span>,
    /// A monitor that hears of every run.
    pub ping: Option<Address>,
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
