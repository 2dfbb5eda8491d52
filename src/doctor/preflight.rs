//! The check of one job before it runs. Only what dooms the next run is an error, so that a script can gate on it.
use serde::Serialize;

use super::{
    Finding, Remedy, Severity,
    binding::{Binding, was_moved},
    job_runs::newest,
    of_job, sessions,
    survey::Survey,
};
use crate::{
    history::Move,
    openclaw::jobs::{Job, RunStatus},
    support::time::median,
};

const RUNS_TO_JUDGE_BY: usize = 3;

#[derive(Debug, Serialize)]
pub struct Preflight {
    pub job: String,
    pub name: String,
    pub target: Option<String>,
    pub target_valid: bool,
    /// The key of the session that it is bound to. The figures are `None` where there is no such session.
    pub session_key: Option<String>,
    pub bytes: Option<u64>,
    pub turns: Option<usize>,
    pub context_tokens: Option<u64>,
    pub context_window: Option<u64>,
    pub max_tokens: Option<u64>,
    pub within_budget: bool,
    pub timeout_seconds: Option<f64>,
    /// The longer of its newest run and the median of its last three.
    pub expected_seconds: Option<f64>,
    /// `None` without a past run to go by.
    pub fits_timeout: Option<bool>,
}

impl Preflight {
    pub fn of(survey: &Survey, job: &Job, max_tokens: Option<u64>) -> (Self, Vec<Finding>) {
        let budget = max_tokens.or_else(|| job.budget(&survey.state.settings));
        let binding = Binding::of(survey, job);
        let examined = binding.as_ref().and_then(|binding| binding.session);
        let mut findings = of_job(survey, job, budget);
        for finding in &mut findings {
            if finding.check == "job-bound-session" {
                // Whoever names a job wants it moved, whatever its budget.
                finding.remedy = Move::of(job).map(|change| Remedy::Isolate(Box::new(change)));
            }
            finding.severity = match finding.check {
                "job-over-budget" if budget.is_some() => Severity::Error,
                "job-over-budget" | "job-bad-target" | "job-failing" => finding.severity,
                _ => finding.severity.max(Severity::Warning),
            };
        }
        let errors = findings.iter().filter(|it| it.severity == Severity::Error);
        let failed: Vec<_> = errors.map(|finding| finding.check).collect();
        let mut runs = newest(job, RUNS_TO_JUDGE_BY);
        runs.retain(|run| run.outcome != RunStatus::Failed && !was_moved(survey.state, job));
        let durations: Vec<_> = runs.iter().filter_map(|run| run.duration).collect();
        let expected = median(&durations).max(durations.first().copied());
        let vitals = examined.map(|it| &it.vitals);
        let preflight = Self {
            job: job.id.clone(),
            name: job.name.clone(),
            target: job.target.spelling(),
            target_valid: !failed.contains(&"job-bad-target"),
            session_key: binding.as_ref().map(|binding| binding.name.clone()),
            bytes: examined.map(|it| it.session.bytes),
            turns: vitals.map(|it| it.turns),
            context_tokens: vitals.map(|it| it.context_tokens),
            context_window: vitals.map(|it| it.context_window),
            max_tokens: budget,
            within_budget: !failed.contains(&"job-over-budget"),
            timeout_seconds: job.timeout.map(|limit| limit.as_secs_f64()),
            expected_seconds: expected.map(|took| took.as_secs_f64()),
            fits_timeout: expected.map(|took| {
                runs[0].outcome != RunStatus::TimedOut
                    && job.timeout.is_none_or(|limit| took < limit)
            }),
        };
        if let Some(examined) = examined {
            findings.extend(sessions::check(survey, examined));
        }
        (preflight, findings)
    }
}
