//! Chats and jobs that do not fail, since they never get as far as a turn.
use std::time::Duration;

use super::{Finding, Severity, Survey, job_runs::newest, store_facts::StoreFacts};
use crate::{
    openclaw::{
        jobs::{Job, RunStatus, Schedule},
        store::{
            Store,
            sqlite::blockers::{Block, Blocker},
        },
    },
    support::{
        json::typed::flag,
        text::{plural, rough},
        time::{DAY, HOUR, Time},
    },
};

/// No healthy turn waits or stays silent for so long.
const TOO_LONG: Duration = HOUR.saturating_mul(2);
const FAILURES_TO_GIVE_UP: usize = 3;

pub fn sessions(survey: &Survey, store: &Store, facts: &StoreFacts) -> Vec<Finding> {
    let restart = survey.state.openclaw_command(&["gateway", "restart"]);
    let mut findings = Vec::new();
    for (path, lock) in &facts.held_locks {
        let session = store.find(&path.with_extension("").to_string_lossy());
        let written = session.map(|it| it.modified).unwrap_or_default();
        let age = survey.now.since(lock.created);
        if age < DAY && survey.now.since(written.max(lock.created)) < TOO_LONG {
            continue;
        }
        let holder = lock
            .pid
            .map_or("a process".into(), |pid| format!("process {pid}"));
        let message = format!(
            "{holder} has held its lock for {}, and no other turn can start",
            rough(age)
        );
        let mut finding = Finding::new("session-stuck", Severity::Error, message, restart.clone());
        finding.since = Some(lock.created);
        match session {
            Some(session) if survey.covers(session) => {
                findings.push(finding.of_session(session).at(None, path))
            }
            None if survey.is_whole => findings.push(finding.at(None, path)),
            _ => {}
        }
    }
    for blocker in &facts.blockers {
        if let Some(session) = store
            .find(&blocker.session)
            .filter(|it| it.live && survey.covers(it))
            && let Some(finding) = blocked(survey, blocker, session.modified, &restart)
        {
            findings.push(finding.of_session(session));
        }
    }
    findings
}

fn blocked(survey: &Survey, blocker: &Blocker, written: Time, restart: &str) -> Option<Finding> {
    let age = survey.now.since(blocker.since);
    let messages = plural(blocker.count, "message");
    let is_old = survey.now.since(blocker.since.max(written)) >= TOO_LONG;
    let (severity, what, fix) = match blocker.block {
        Block::Tombstone => (
            Severity::Error,
            "OpenClaw gave up recovering it after a restart, and starts no turn in it".into(),
            "Send /new in that chat.",
        ),
        Block::Review => (
            Severity::Error,
            "the provider has paused it".into(),
            "Review the provider's findings in OpenClaw's Control UI.",
        ),
        Block::Initializing if is_old => (
            Severity::Error,
            "it is still marked as being set up, so no turn starts".into(),
            restart,
        ),
        Block::Queued if is_old => (
            Severity::Error,
            format!("{messages} accepted, and still waiting for a turn"),
            restart,
        ),
        Block::Claim if is_old => (
            Severity::Warning,
            "a turn that never ended still claims it, which can turn new messages away".into(),
            restart,
        ),
        // The chat may have moved on, and the Control UI sends such a message again by itself.
        Block::Interrupted if age >= TOO_LONG => (
            Severity::warning_if(is_old),
            format!("{messages} cut off by a restart, and never answered"),
            "Send again, or cancel, what OpenClaw's Control UI shows as waiting.",
        ),
        Block::Outbox => (
            Severity::Warning,
            format!(
                "the context engine has given up on {}, which it lacks",
                plural(blocker.count, "turn")
            ),
            "Send /new in that chat, if the agent has lost the thread.",
        ),
        _ => return None,
    };
    let message = format!("for {}: {what}", rough(age));
    Some(Finding {
        since: blocker.since.known(),
        ..Finding::new("session-stuck", severity, message, fix.into())
    })
}

/// A job that was disabled after it had failed.
pub fn switched_off(survey: &Survey, job: &Job) -> Option<Finding> {
    let last = newest(job, 1)
        .first()
        .copied()
        .filter(|run| run.outcome != RunStatus::Ok);
    let failures = plural(job.failures_in_a_row.max(1), "failed run");
    let (severity, mut message) = match (&job.schedule, last) {
        _ if job.was_switched_off && last.is_none() => (
            Severity::Error,
            "OpenClaw has switched it off, since its schedule does not work".into(),
        ),
        _ if job.was_switched_off => (
            Severity::Error,
            format!("OpenClaw has switched it off after {failures}"),
        ),
        (Schedule::Once(_), Some(run)) if survey.now.since(run.started) < 7 * DAY => (
            Severity::Warning,
            "its only run failed, and it will not run again".into(),
        ),
        (_, Some(_)) if job.failures_in_a_row >= FAILURES_TO_GIVE_UP => (
            Severity::Info,
            format!("it was switched off after {failures}"),
        ),
        _ => return None,
    };
    let class = last
        .and_then(|run| run.error.as_ref())
        .map(|error| error.class());
    if let Some((run, class)) = last.zip(class) {
        message += &format!(
            "; the last was at {} ({})",
            run.started.minute(),
            class.name()
        );
    }
    let fix = match job.schedule {
        Schedule::Once(_) => survey.state.openclaw_command(&["cron", "run", &job.id]),
        _ => survey.state.openclaw_command(&["cron", "enable", &job.id]),
    };
    Some(Finding {
        class,
        ..Finding::new("job-stuck", severity, message, fix).of_job(job)
    })
}

pub fn overdue(survey: &Survey, job: &Job) -> Option<Finding> {
    let (since, grace, what) = match job.running_since {
        Some(since) => (
            since,
            job.timeout? + TOO_LONG,
            "it has been marked as running since",
        ),
        None => (
            job.planned?,
            TOO_LONG,
            "it has not run, although it was due at",
        ),
    };
    let late = since.plus(grace);
    let has_run = job.runs.last().is_some_and(|run| run.started >= since);
    if survey.now < late || has_run || job.is_heartbeat() {
        return None;
    }
    let state = survey.state;
    let mut message = format!(
        "{what} {}, {} ago",
        since.minute(),
        rough(survey.now.since(since))
    );
    let (severity, fix) = if flag(&state.openclaw["cron"]["enabled"]) == Some(false) {
        message += "; the config switches all jobs off";
        (
            Severity::Info,
            state.openclaw_command(&["config", "set", "cron.enabled", "true"]),
        )
    } else if survey.scheduler_seen.max(survey.last_answer()) > late {
        message += "; the gateway has been running since";
        (
            Severity::error_if(survey.scheduler_seen > late),
            state.openclaw_command(&["gateway", "restart"]),
        )
    } else {
        // As in a copy of a state folder, or on a laptop that has slept.
        message += "; nothing shows that the gateway has run since";
        (
            Severity::Info,
            state.openclaw_command(&["gateway", "status"]),
        )
    };
    Some(Finding {
        since: Some(since),
        ..Finding::new("job-stuck", severity, message, fix)
    })
}
