//! What a job's past runs show: timeouts, a rising duration, a hidden cap, and reports that never arrived.
use std::time::Duration;

use serde_json::Value;

use super::{
    Finding, Severity, Survey,
    binding::{Binding, was_moved},
    failing,
    sessions::load,
    stuck,
};
use crate::{
    openclaw::{
        jobs::{Job, JobRun, JobStore, RunStatus},
        state::State,
    },
    plan::isolate,
    support::{
        json::typed::number,
        text::{count, plural},
        time::{HOUR, SECOND, median},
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

/// One cause is one finding: a cap or a growing session shows as timeouts, as failures and as a slowdown alike.
pub fn check(survey: &Survey, job: &Job, binding: Option<&Binding>) -> Vec<Finding> {
    let state = survey.state;
    let mut causes = Vec::new();
    if !was_moved(state, job) {
        causes.extend(cap(state, job));
        causes.extend(failing::job(survey, job, binding));
        causes.extend(
            [timeouts(state, job, binding), slowing(state, job, binding)]
                .into_iter()
                .flatten()
                .map(|it| unless_shrunk(survey, job, binding, it)),
        );
    }
    causes.extend(stuck::overdue(survey, job));
    let worst = causes.into_iter().min_by_key(|it| it.severity);
    worst.into_iter().chain(undelivered(state, job)).collect()
}

/// Its runs were slow in a session that is no longer as large.
fn unless_shrunk(
    survey: &Survey,
    job: &Job,
    binding: Option<&Binding>,
    mut finding: Finding,
) -> Finding {
    if let Some((examined, run)) = binding.and_then(|it| it.session).zip(job.runs.last()) {
        finding.tokens = Some(examined.vitals.context_tokens);
        if survey
            .treatment_since(examined.session, run.started)
            .is_shrunk
        {
            finding.severity = Severity::Info;
            finding.fix = "ocm has shortened that session since; see how the next run goes.".into();
        }
    }
    finding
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

fn seconds(span: Duration) -> String {
    format!("{} s", count(span.as_secs_f64().round() as u64))
}

fn its_session(binding: Option<&Binding>) -> String {
    match binding.and_then(|binding| binding.session) {
        Some(examined) => format!("; its session holds {}", load(&examined.vitals)),
        None => String::new(),
    }
}

/// A lighter session where the job has a heavy one, and else more time, where that can help.
fn cure(state: &State, job: &Job, binding: Option<&Binding>, took: Duration) -> String {
    if let Some(binding) = binding.filter(|it| it.can_be_lighter()) {
        return binding.cure();
    }
    let limit = job.timeout.unwrap_or_default().max(took).max(SECOND);
    let runs = newest(job, TREND_RUNS);
    let good: Vec<_> = runs
        .iter()
        .filter(|run| run.outcome == RunStatus::Ok)
        .filter_map(|run| run.duration)
        .collect();
    let mut limits_met = runs
        .iter()
        .filter(|run| ran_out_of_time(job, run))
        .filter_map(|run| run.duration);
    // It has had another limit already, it is nowhere near this one, or it hangs.
    let was_tried = limits_met.any(|met| met > limit * 3 / 2 || met < limit * 2 / 3);
    let hangs = limit >= HOUR
        || good
            .iter()
            .max()
            .is_some_and(|&longest| longest < limit / 5);
    if was_tried || hangs || took < limit / 2 {
        return runs_command(state, job);
    }
    edit_command(
        state,
        job,
        &[
            "--timeout-seconds",
            &limit.as_secs().saturating_mul(2).to_string(),
        ],
    )
}

/// Shows each run's error, which `ocm` does not print.
pub fn runs_command(state: &State, job: &Job) -> String {
    state.openclaw_command(&["cron", "runs", "--id", &job.id])
}

pub fn edit_command(state: &State, job: &Job, flags: &[&str]) -> String {
    state.openclaw_command(&isolate::edit_words(&job.id, flags))
}

/// A connection that times out within moments is no sign of a slow job.
pub fn ran_out_of_time(job: &Job, run: &JobRun) -> bool {
    let times = run.duration.zip(job.timeout);
    run.outcome == RunStatus::TimedOut
        && times.is_none_or(|(took, limit)| took >= CAP_AT_LEAST.min(limit / 10))
}

fn timeouts(state: &State, job: &Job, binding: Option<&Binding>) -> Option<Finding> {
    let runs = newest(job, RECENT_RUNS);
    let runs_since = runs.iter().position(|run| ran_out_of_time(job, run))?;
    let times = runs.iter().filter(|run| ran_out_of_time(job, run)).count();
    let severity = match runs_since {
        0 => Severity::Error,
        1..RUNS_TO_RECOVER => Severity::Warning,
        _ if times > 1 => Severity::Info,
        _ => return None,
    };
    let took = runs[runs_since].duration.or(job.timeout);
    let mut message = "timed out".to_owned();
    if let Some(took) = took {
        message += &format!(" at {}", seconds(took));
    }
    if runs_since > 0 {
        message += &format!(", {} ago", plural(runs_since, "run"));
    }
    message += &format!(
        "{}; {times} of its last {} did",
        its_session(binding),
        plural(runs.len(), "run")
    );
    let fix = cure(state, job, binding, took.unwrap_or_default());
    Some(Finding::new("job-timeouts", severity, message, fix))
}

fn slowing(state: &State, job: &Job, binding: Option<&Binding>) -> Option<Finding> {
    let runs = newest(job, TREND_RUNS).into_iter().rev();
    let durations = Vec::from_iter(
        runs.filter(|it| it.outcome != RunStatus::Failed)
            .flat_map(|it| it.duration),
    );
    // Medians of three, so that one slow day is no trend.
    let (earlier, latest) = durations.split_last_chunk::<3>()?;
    let before = median(&earlier[..earlier.len().min(5)])?;
    let now = median(latest)?.min(latest[2]);
    if earlier.len() < 2
        || now
            < before
                .mul_f64(SLOWING_FACTOR)
                .max(before + SLOWING_AT_LEAST)
    {
        return None;
    }
    let mut message = format!(
        "its runs have grown from {} to {} over the last {}",
        seconds(before),
        seconds(latest[2]),
        durations.len()
    );
    if let Some(limit) = job.timeout {
        message += &format!(", with a limit of {}", seconds(limit));
    }
    let fix = cure(state, job, binding, latest[2]);
    Some(Finding::warning(
        "job-slowing",
        message + &its_session(binding),
        fix,
    ))
}

fn died_after(run: &JobRun) -> Option<Duration> {
    match run.outcome {
        RunStatus::Ok => None,
        _ => run.duration,
    }
}

fn cap(state: &State, job: &Job) -> Option<Finding> {
    let runs = newest(job, RECENT_RUNS);

    let mut latest = runs.iter().take(RUNS_TO_RECOVER).enumerate();
    let (runs_since, figure) = latest.find_map(|(at, run)| Some((at, died_after(run)?)))?;
    let margin = (figure / 20).max(2 * SECOND);
    let times = runs
        .iter()
        .filter_map(|run| died_after(run))
        .filter(|took| took.abs_diff(figure) <= margin)
        .count();
    let is_outlived = runs[..runs_since]
        .iter()
        .any(|run| run.duration > Some(figure + margin));
    if times < 2
        || figure < CAP_AT_LEAST
        || is_outlived
        || job.timeout.is_some_and(|limit| figure + margin >= limit)
    {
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
            idle_setting(&state.openclaw, job),
        )
    } else {
        (
            "another limit ends them, most likely the agent's",
            "agents.defaults.timeoutSeconds".to_owned(),
        )
    };
    let wanted = job.timeout.unwrap_or(2 * figure).as_secs();
    let set = setting
        .split('.')
        .fold(&state.openclaw, |it, name| &it[name]);
    let (cause, fix) = if number(set) > Some((figure + margin).as_secs_f64()) {
        (
            "OpenClaw's own limit is higher already, so a proxy or the provider ends them",
            runs_command(state, job),
        )
    } else {
        (
            cause,
            state.openclaw_command(&["config", "set", &setting, &wanted.to_string()]),
        )
    };
    Some(Finding::new(
        "job-timeout-cap",
        Severity::error_if(runs_since == 0),
        format!(
            "{times} of its last {} died at about {}, {limit}; {cause}",
            plural(runs.len(), "run"),
            seconds(figure)
        ),
        fix,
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

fn had_report(run: &JobRun) -> bool {
    let Some(summary) = &run.summary else {
        return run.delivery_error.is_some();
    };
    let summary = summary.trim_matches(|c: char| !c.is_alphanumeric());
    !SILENT_REPLIES
        .iter()
        .any(|it| summary.starts_with(it) || summary.ends_with(it))
}

fn is_lost(job: &Job, run: &JobRun) -> bool {
    match run.delivery_status.as_deref() {
        Some("unknown") => run.delivery_error.is_some(),
        Some(status) => matches!(status, "not-delivered" | "failed"),
        None => run.delivered == Some(false) && job.definition["delivery"].is_object(),
    }
}

fn undelivered(state: &State, job: &Job) -> Option<Finding> {
    let mut reports = newest(job, RECENT_RUNS);
    reports.retain(|run| run.outcome == RunStatus::Ok && had_report(run));
    let since = reports.iter().position(|run| is_lost(job, run))?;
    if since >= RUNS_TO_RECOVER || job.definition["delivery"]["mode"] == "none" {
        return None;
    }
    let lost = reports.iter().filter(|run| is_lost(job, run)).count();
    let message = format!(
        "{} of the last {} never arrived, although the run ended ok; the latest was on {}",
        plural(lost, "report"),
        reports.len(),
        reports[since].started.minute()
    );
    let fix = edit_command(
        state,
        job,
        &["--announce", "--channel", "CHANNEL", "--to", "CHAT"],
    );
    Some(Finding::new(
        "job-undelivered",
        Severity::error_if(since == 0),
        message,
        fix,
    ))
}
