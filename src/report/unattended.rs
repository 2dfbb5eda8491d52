//! What each command's report means to `schedule --run`. A busy chat and a routine change are no news.
use super::{
    archive::ArchiveReport,
    cleanup::CleanupReport,
    doctor::Diagnosis,
    health::{HealthReport, Recovery},
    purge::PurgeReport,
};
use crate::{
    doctor::{Finding, Severity},
    service::{
        health::Condition,
        schedule::alarms::{Alarm, TaskResult, without_figures},
    },
    support::{outcome::Outcome, text},
};

pub trait Unattended {
    /// All but its errors.
    fn task_result(&self) -> TaskResult {
        TaskResult::default()
    }
}

impl Unattended for PurgeReport {}

impl Unattended for ArchiveReport {
    fn task_result(&self) -> TaskResult {
        let mut result = TaskResult::default();
        if self.archived_count > 0 {
            result.change = Some(format!("Archived {}.", text::size(self.bytes)));
            result.run = Some(self.run.clone());
        }
        result
    }
}

impl Unattended for CleanupReport<'_> {
    fn task_result(&self) -> TaskResult {
        let mut result = TaskResult::default();
        if self.count(Outcome::Cleaned) > 0 {
            result.change = Some(self.summary());
            result.run = Some(self.run.clone());
        }
        for row in &self.sessions {
            if row.outcome == Outcome::Skipped && !row.is_busy {
                let reason = row.reason.as_deref().unwrap_or_default();
                result.alarms.push(Alarm {
                    cause: without_figures(reason),
                    subject: row.id.to_owned(),
                    title: Some(format!("{} could not be cleaned", row.name)),
                    text: format!("Cannot clean {}: {reason}", row.name),
                    ..Alarm::default()
                });
            }
        }
        result
    }
}

impl Unattended for Diagnosis {
    fn task_result(&self) -> TaskResult {
        TaskResult {
            alarms: self.findings.iter().filter_map(alarm).collect(),
            ..TaskResult::default()
        }
    }
}

fn alarm(finding: &Finding) -> Option<Alarm> {
    let subject = finding.subject().unwrap_or_default();
    let name = format!("{} {subject}", finding.check).trim_end().to_owned();
    let alarm = Alarm {
        cause: name.clone(),
        subject,
        text: format!("{name}: {}. Fix: {}", finding.message, finding.fix),
        title: Some(name),
        path: finding.path.as_deref().map(text::path).unwrap_or_default(),
        is_failure: false,
    };

    (finding.severity == Severity::Error).then_some(alarm)
}

impl Unattended for HealthReport {
    fn task_result(&self) -> TaskResult {
        let mut result = TaskResult::default();
        for check in &self.checks {
            let name = &check.service;
            let reading = &check.reading;
            // A service that is only starting again is not back yet.
            if check.bad_since.is_some() && reading.condition != Condition::Up {
                result.alarms.push(Alarm {
                    cause: format!("health {name}"),
                    title: Some(format!("{name} was down")),
                    text: format!("{name} is down: {} ({})", reading.status, reading.detail),
                    ..Alarm::default()
                });
            }
            match check.recovery {
                Some(Recovery::Succeeded) => result.events.push(format!("{name} was restarted.")),
                Some(Recovery::Failed) => result
                    .events
                    .push(format!("A restart has not brought {name} back.")),
                _ => {}
            }
        }
        result
    }
}
