//! The result of `ocm health`.
use std::io::{self, Write};

use serde::Serialize;

use super::{GREEN, Notice, RED, Report, YELLOW, paint};
use crate::{
    service::health::{Condition, Reading},
    support::{env::Env, error::Problem, text, time::Time},
};

#[derive(Serialize)]
pub struct HealthReport {
    pub run: String,
    pub dry_run: bool,
    pub checks: Vec<Check>,
    pub errors: Vec<Problem>,
}

#[derive(Serialize)]
pub struct Check {
    pub service: String,
    #[serde(flatten)]
    pub reading: Reading,
    /// The start of the outage that this check found, or found ended.
    pub bad_since: Option<Time>,
    pub recovery: Option<Recovery>,
    pub restart_due: Option<Time>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Recovery {
    Waiting,
    BackingOff,
    InOtherRun,
    WouldRestart,
    Succeeded,
    Failed,
}

impl Check {
    fn needs_attention(&self) -> bool {
        self.reading.condition.is_bad() || self.recovery == Some(Recovery::Failed)
    }

    pub fn is_back(&self) -> bool {
        self.reading.condition == Condition::Up && self.bad_since.is_some()
    }

    /// What follows the first line: since when, and what is being done.
    fn story(&self) -> Vec<String> {
        let outage = self.bad_since.map(|since| match self.reading.condition {
            Condition::Up => format!("It is back, after being bad since {}.", since.minute()),
            _ => format!("It has been bad since {}.", since.minute()),
        });
        let recovery = self.recovery.map(|recovery| match recovery {
            Recovery::Waiting => "It is too soon for a restart.",
            Recovery::BackingOff => "The last restart did not help.",
            Recovery::InOtherRun => "Another check is seeing to it.",
            Recovery::WouldRestart => "Dry run: it would be restarted now.",
            Recovery::Succeeded => "It was restarted.",
            Recovery::Failed => "A restart has not brought it back.",
        });
        let next = self
            .restart_due
            .map(|due| format!("The first check after {} will restart it.", due.minute()));
        [outage, recovery.map(str::to_owned), next]
            .into_iter()
            .flatten()
            .collect()
    }
}

impl Report for HealthReport {
    fn errors(&self) -> &[Problem] {
        &self.errors
    }

    fn needs_attention(&self) -> bool {
        self.checks.iter().any(Check::needs_attention)
    }

    fn render(&self, out: &mut dyn Write, _: &Env) -> io::Result<()> {
        for check in &self.checks {
            let Reading {
                condition,
                status,
                detail,
            } = &check.reading;
            let style = match condition {
                Condition::Up => GREEN,
                Condition::Down | Condition::Broken => RED,
                Condition::Starting | Condition::Resting | Condition::Unknown => YELLOW,
            };
            writeln!(
                out,
                "{}: {} ({})",
                check.service,
                paint(style, status),
                text::printable(detail)
            )?;
            for line in check.story() {
                writeln!(out, "  {line}")?;
            }
        }
        Ok(())
    }
}

impl Notice for HealthReport {
    fn news(&self) -> Vec<String> {
        let mut news = Vec::new();
        for check in &self.checks {
            if check.needs_attention() || check.is_back() {
                let Reading { status, detail, .. } = &check.reading;
                news.push(format!("{}: {status} ({detail})", check.service));
                news.extend(check.story());
            }
        }
        news
    }

    fn errors_mut(&mut self) -> &mut Vec<Problem> {
        &mut self.errors
    }
}
