//! What a job's past runs show: timeouts, a rising duration, a hidden cap, and reports that never arrived.
use std::time::Duration;

use serde_json::Value;

use super::{
    Finding, Severity,
    binding::{Binding, was_moved},
    sessions::load,
    survey::Survey,
};
use crate::{
    openclaw::jobs::{Job, JobRun, JobStore, RunStatus},
    plan::isolate,
    support::{
        text::{count, plural},
        time::{SECOND, median},
    },
};

/// Older runs tell of another job than today's.
const RECENT_RUNS: usize = 10;
const TREND_RUNS: usize = 30;
/// After this many good runs a fault is over.
const RUNS_TO_RECOVER: usize = 3;
const SLOWING_FACTOR: f64 = 1.5;
const SLOWING_AT_LEAST: Duration = Duration::from_secs(10);
/// A run that fails sooner has met an error, not a limit.
const CAP_AT_LEAST: Duration = Duration::from_secs(30);
/// What the agent answers when it has nothing to report.
const SILENT_REPLIES: [&str; 3] = ["NO_REPLY", "HEARTBEAT_OK", "ANNOUNCE_SKIP"];

pub fn check(survey: &Survey, job: &Job, binding: Option<&Binding>) -> Vec<Finding> {
    let of_duration = [
        timeouts(survey, job, binding),
        slowing(survey, job, binding),
        cap(survey, job),
    ];
    let of_duration = of_duration.into_iter().filter(|_| !was_moved(survey, job));
    of_duration
        .chain([undelivered(survey, job)])
        .flatten()
        .collect()
}

/// Newest first, without those that were skipped.
pub fn newest(job: &Job, most: usize) -> Vec<&JobRun> {
    job.runs
        .iter()
        .rev()
        .filter(|run| run.outcome != RunStatus::Skipped)
        .take(most)
        .collect()
}

pub fn seconds(span: Duration) -> String {
    format!("{} s", count(span.as_secs_f64().round() as u64))
}

fn its_session(binding: Option<&Binding>) -> String {
    let examined = binding.and_then(|binding| binding.session);
    examined
        .map(|examined| format!("; its session holds {}", load(&examined.vitals)))
        .unwrap_or_default()
}

/// A lighter session where the job has one, and else more time: from whatever cuts it short, or its own limit.
fn cure(survey: &Survey, job: &Job, binding: Option<&Binding>, took: Duration) -> String {
    binding
        .map(|binding| binding.cure(survey, job))
        .or_else(|| Some(cap(survey, job)?.fix))
        .unwrap_or_else(|| {
            let doubled = job
                .timeout
                .unwrap_or_default()
                .max(took)
                .as_secs()
                .max(1)
                .saturating_mul(2)
                .to_string();
            survey.state().openclaw_command(&isolate::edit_words(
                &job.id,
                &["--timeout-seconds", &doubled],
            ))
        })
}

fn timeouts(survey: &Survey, job: &Job, binding: Option<&Binding>) -> Option<Finding> {
    let runs = newest(job, RECENT_RUNS);
    // A connection that times out within moments is no sign of a slow job.
    let is_instant = |run: &JobRun| {
        run.duration
            .zip(job.timeout)
            .is_some_and(|(took, limit)| took < (limit / 10).min(CAP_AT_LEAST))
    };
    let timed_out = |run: &&&JobRun| run.outcome == RunStatus::TimedOut && !is_instant(run);
    let runs_since = runs.iter().position(|run| timed_out(&run))?;
    let (times, took) = (
        runs.iter().filter(timed_out).count(),
        runs[runs_since].duration.or(job.timeout),
    );
    let at = took
        .map(|took| format!(" at {}", seconds(took)))
        .unwrap_or_default();
    let often = format!("{times} of its last {} did", plural(runs.len(), "run"));
    let message = match runs_since {
        0 => format!("timed out{at}{}; {often}", its_session(binding)),
        since => format!(
            "timed out{at}, {} ago{}; {often}",
            plural(since, "run"),
            its_session(binding)
        ),
    };
    let severity = match runs_since {
        0 => Severity::Error,
        since if since < RUNS_TO_RECOVER => Severity::Warning,
        _ if times > 1 => Severity::Info,
        _ => return None,
    };
    Some(Finding::new(
        "job-timeouts",
        severity,
        message,
        cure(survey, job, binding, took.unwrap_or_default()),
    ))
}

fn slowing(survey: &Survey, job: &Job, binding: Option<&Binding>) -> Option<Finding> {
    let runs = newest(job, TREND_RUNS)
        .into_iter()
        .rev()
        .filter(|run| run.outcome != RunStatus::Failed);
    let durations: Vec<_> = runs.filter_map(|run| run.duration).collect();
    // Medians of three, so that one slow day is no trend.
    let (earlier, latest) = durations
        .split_last_chunk::<3>()
        .filter(|(earlier, _)| earlier.len() >= 2)?;
    let (before, now) = (
        median(&earlier[..earlier.len().min(5)])?,
        median(latest)?.min(latest[2]),
    );
    (now >= before.mul_f64(SLOWING_FACTOR) && now >= before + SLOWING_AT_LEAST).then(|| {
        let limit = job
            .timeout
            .map(|limit| format!(", with a limit of {}", seconds(limit)))
            .unwrap_or_default();
        let message = format!(
            "its runs have grown from {} to {} over the last {}{limit}{}",
            seconds(before),
            seconds(latest[2]),
            durations.len(),
            its_session(binding)
        );
        Finding::warning(
            "job-slowing",
            message,
            cure(survey, job, binding, latest[2]),
        )
    })
}

fn cap(survey: &Survey, job: &Job) -> Option<Finding> {
    let runs = newest(job, RECENT_RUNS);
    let died = |run: &JobRun| run.duration.filter(|_| run.outcome != RunStatus::Ok);
    let runs_since = runs
        .iter()
        .take(RUNS_TO_RECOVER)
        .position(|run| died(run).is_some())?;
    let figure = died(runs[runs_since]).filter(|figure| *figure >= CAP_AT_LEAST)?;
    let margin = (figure / 20).max(2 * SECOND);
    let times = runs
        .iter()
        .filter_map(|run| died(run))
        .filter(|took| took.abs_diff(figure) <= margin)
        .count();
    let is_outlived = runs[..runs_since]
        .iter()
        .any(|run| run.duration > Some(figure + margin));
    if times < 2 || is_outlived || job.timeout.is_some_and(|limit| figure + margin >= limit) {
        return None;
    }
    let limit = job
        .timeout
        .map_or("although it has no limit".to_owned(), |limit| {
            format!("short of its own limit of {}", seconds(limit))
        });
    let (cause, setting) = if (115..=135).contains(&figure.as_secs()) {
        (
            "OpenClaw waits only 120 s for a silent model",
            idle_setting(&survey.state().openclaw, job),
        )
    } else {
        (
            "another limit ends them, most likely the agent's",
            "agents.defaults.timeoutSeconds".to_owned(),
        )
    };
    let wanted = job.timeout.unwrap_or(2 * figure).as_secs().to_string();
    Some(Finding::new(
        "job-timeout-cap",
        Severity::error_if(runs_since == 0),
        format!(
            "{times} of its last {} died at about {}, {limit}; {cause}",
            plural(runs.len(), "run"),
            seconds(figure)
        ),
        survey
            .state()
            .openclaw_command(&["config", "set", &setting, &wanted]),
    ))
}

/// The setting for how long a model may stay silent, which 2026.4 has for all providers at once.
fn idle_setting(config: &Value, job: &Job) -> String {
    if job.layout == JobStore::Files {
        return "agents.defaults.llm.idleTimeoutSeconds".to_owned();
    }
    let usual = &config["agents"]["defaults"]["model"];
    let models = [
        &job.definition["payload"]["model"],
        usual,
        &usual["primary"],
    ];
    let provider = models
        .iter()
        .find_map(|model| Some(model.as_str()?.split_once('/')?.0));
    format!(
        "models.providers.{}.timeoutSeconds",
        provider.unwrap_or("PROVIDER")
    )
}

fn undelivered(survey: &Survey, job: &Job) -> Option<Finding> {
    (job.definition["delivery"]["mode"] != "none").then_some(())?;
    let had_report = |run: &&JobRun| {
        let is_silent = |summary: &str| {
            let summary = summary.trim_matches(|c: char| !c.is_alphanumeric());
            SILENT_REPLIES
                .iter()
                .any(|reply| summary.starts_with(reply) || summary.ends_with(reply))
        };
        run.outcome == RunStatus::Ok
            && run
                .summary
                .as_deref()
                .map_or(run.delivery_error.is_some(), |summary| !is_silent(summary))
    };
    let is_lost = |run: &&JobRun| match run.delivery_status.as_deref() {
        Some("unknown") => run.delivery_error.is_some(),
        Some(status) => matches!(status, "not-delivered" | "failed"),
        None => run.delivered == Some(false) && job.definition["delivery"].is_object(),
    };
    let reports: Vec<_> = newest(job, RECENT_RUNS)
        .into_iter()
        .filter(had_report)
        .collect();
    let reports_since = reports.iter().take(RUNS_TO_RECOVER).position(is_lost)?;
    let lost = reports.iter().copied().filter(is_lost).count();
    let message = format!(
        "{} of the last {} never arrived, although the run ended ok; the latest was on {}",
        plural(lost, "report"),
        reports.len(),
        reports[reports_since].started.minute(),
    );
    let words = isolate::edit_words(
        &job.id,
        &["--announce", "--channel", "CHANNEL", "--to", "CHAT"],
    );
    let fix = survey.state().openclaw_command(&words);
    Some(Finding::new(
        "job-undelivered",
        Severity::error_if(reports_since == 0),
        message,
        fix,
    ))
}
