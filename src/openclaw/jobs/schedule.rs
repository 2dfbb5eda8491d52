//! When a job runs.
use std::{fmt, time::Duration};

use serde_json::Value;

use crate::support::{
    json::typed::{millis, text, time},
    time::Time,
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Schedule {
    /// Without a zone it follows the machine's clock.
    Cron {
        expression: String,
        zone: Option<String>,
    },
    Every {
        interval: Duration,
        anchor: Time,
    },
    Once(Time),
    /// Missing, or started by something other than the clock.
    Other,
}

impl Schedule {
    pub fn of(job: &Value) -> Self {
        let schedule = &job["schedule"];
        if let Some(expression) = [schedule, &schedule["expr"], &schedule["cron"]]
            .into_iter()
            .find_map(text)
        {
            let zone = [&schedule["tz"], &job["tz"], &job["timezone"]]
                .into_iter()
                .find_map(text);
            Self::Cron {
                expression: expression.to_owned(),
                zone: zone.map(str::to_owned),
            }
        } else if let Some(interval) =
            millis(&schedule["everyMs"]).filter(|interval| !interval.is_zero())
        {
            let anchor = time(&schedule["anchorMs"]).or_else(|| time(&job["createdAtMs"]));
            Self::Every {
                interval,
                anchor: anchor.unwrap_or_default(),
            }
        } else {
            time(&schedule["at"])
                .or_else(|| time(&schedule["atMs"]))
                .map_or(Self::Other, Self::Once)
        }
    }

    pub fn is_recurring(&self) -> bool {
        matches!(self, Self::Cron { .. } | Self::Every { .. })
    }

    /// `None` also for an expression or a zone that is not valid.
    pub fn next_after(&self, now: Time) -> Option<Time> {
        match self {
            Self::Cron { expression, zone } => {
                let cron = expression.parse().ok()?;
                zone.as_ref().map_or_else(
                    || now.next_local(&cron),
                    |zone| now.next_in_zone(&cron, zone),
                )
            }
            Self::Every { anchor, .. } if *anchor > now => Some(*anchor),
            Self::Every { interval, anchor } => {
                let into_interval = now.since(*anchor).as_millis() % interval.as_millis();
                Some(now.plus(*interval - Duration::from_millis(into_interval as u64)))
            }
            Self::Once(at) => Some(*at).filter(|at| *at >= now),
            Self::Other => None,
        }
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cron { expression, zone } => match zone {
                Some(zone) => write!(f, "{expression} ({zone})"),
                None => f.write_str(expression),
            },
            Self::Every { interval, .. } => {
                write!(f, "every {}", humantime::format_duration(*interval))
            }
            Self::Once(at) => write!(f, "at {}", at.rfc3339()),
            Self::Other => f.write_str("none"),
        }
    }
}
