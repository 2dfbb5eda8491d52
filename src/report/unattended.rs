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
    transcript::damage::class::FailureClass::{Auth, Model, Network, Quota},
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
    let check = finding.check;
    let name = finding
        .subject()
        .map_or(check.to_owned(), |subject| format!("{check} {subject}"));
    let path = finding
        .path
        .as_ref()
        .map(|path| path.display().to_string())
        .unwrap_or_default();
    // A chat is the same one after it is renamed or reset.
    let subject = [&finding.job, &finding.key, &finding.session]
        .into_iter()
        .flatten()
        .next()
        .unwrap_or(&path);
    let (cause, title) = match (finding.severity, &finding.day, finding.class) {
        (Severity::Warning, Some(day), _) => (format!("{check} {day}"), None),
        (Severity::Error, _, Some(class @ (Auth | Quota | Network | Model))) => (
            class.name().to_owned(),
            Some(format!("turns and jobs were failing ({})", class.name())),
        ),
        (Severity::Error, ..) => (format!("{check} {subject}"), Some(name.clone())),
        _ => return None,
    };
    Some(Alarm {
        cause,
        subject: subject.clone(),
        title,
        text: format!("{name}: {}. Fix: {}", finding.message, finding.fix),
        path: path.clone(),
        is_failure: false,
    })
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
