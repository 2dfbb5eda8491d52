//! Finds what makes an agent slow or broken. `survey` does all the reading; the checks are pure functions over it.
mod binding;
mod disk;
mod entries;
mod finding;
mod heartbeat;
mod index;
mod job_runs;
mod paths;
mod preflight;
mod repaired;
mod sessions;
mod store_facts;
pub mod survey;
mod target;

pub use binding::may_run_in;
pub use finding::{Finding, Remedy, Severity};
pub use job_runs::seconds;
pub use preflight::Preflight;
pub use repaired::Repaired;
use survey::Survey;

use crate::openclaw::jobs::Job;

/// The whole state folder.
pub fn everything(survey: &Survey) -> Vec<Finding> {
    let mut findings = of_sessions(survey);
    findings.extend(
        survey
            .stores
            .iter()
            .flat_map(|store| index::check(survey, store)),
    );
    findings.extend(
        survey
            .stores
            .iter()
            .flat_map(|store| entries::check(survey, store)),
    );
    findings.extend(disk::check(survey));
    findings.extend(paths::check(survey));
    findings.extend(heartbeat::check(survey));
    findings.extend(
        survey
            .jobs
            .iter()
            .filter(|job| job.is_enabled)
            .flat_map(|job| of_job(survey, job, job.budget(&survey.state().settings))),
    );

    findings
}

/// The surveyed sessions, their locks and the jobs that run in them.
pub fn of_named_sessions(survey: &Survey) -> Vec<Finding> {
    let is_there = |job: &&Job| {
        job.is_enabled && binding::Binding::of(survey, job).is_some_and(|it| it.session.is_some())
    };
    let mut findings = of_sessions(survey);
    findings.extend(
        survey
            .stores
            .iter()
            .flat_map(|store| index::stale_locks(survey, store)),
    );
    findings.extend(heartbeat::check(survey));
    findings.extend(
        survey
            .jobs
            .iter()
            .copied()
            .filter(is_there)
            .flat_map(|job| of_job(survey, job, job.budget(&survey.state().settings))),
    );
    findings
}

fn of_sessions(survey: &Survey) -> Vec<Finding> {
    survey
        .sessions
        .iter()
        .flat_map(|examined| sessions::check(survey.state(), examined))
        .collect()
}

fn of_job(survey: &Survey, job: &Job, budget: Option<u64>) -> Vec<Finding> {
    let binding = binding::Binding::of(survey, job);

    let target = target::bad_target(survey, job);
    let bound = binding
        .iter()
        .flat_map(|binding| binding.check(survey, job, budget));
    let findings =
        target
            .into_iter()
            .chain(bound)
            .chain(job_runs::check(survey, job, binding.as_ref()));
    let session = binding.as_ref().and_then(|binding| binding.session);
    findings
        .map(|finding| finding.of_job(job, session.map(|examined| examined.selected.session)))
        .collect()
}
