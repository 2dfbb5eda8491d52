//! Finds what makes an agent slow or broken. `survey` does all the reading; the checks are pure functions over it.
mod binding;
mod cache;
mod configs;
mod costs;
mod disk;
mod entries;
mod examined;
mod failing;
mod finding;
mod index;
mod job_runs;
mod paths;
mod preflight;
mod repaired;
mod sessions;
mod store_facts;
mod stuck;
mod survey;
mod target;
mod waste;

pub use binding::may_run_in;
pub use finding::{Finding, Remedy, Severity};

pub use preflight::Preflight;
pub use repaired::Repaired;
pub use survey::Survey;

use crate::openclaw::jobs::Job;

pub fn check(survey: &Survey) -> Vec<Finding> {
    let mut findings = configs::check(survey);
    findings.extend(costs::heartbeats(survey));
    for examined in &survey.sessions {
        findings.extend(sessions::check(survey, examined));
    }
    for job in &survey.jobs {
        let mut found = if job.is_enabled {
            of_job(survey, job, job.budget(&survey.state.settings))
        } else {
            Vec::from_iter(stuck::switched_off(survey, job))
        };
        // Where sessions are named, so are only the jobs that run in them.
        found.retain(|finding| survey.is_whole || finding.session.is_some());
        findings.extend(found);
    }
    for (store, facts) in &survey.stores {
        let mut found = index::locks(survey, store, facts);
        found.extend(stuck::sessions(survey, store, facts));
        found.extend(index::cannot_write(survey, store, &mut findings));
        if survey.is_whole {
            found.extend(index::check(survey, store, facts));
            found.extend(entries::check(survey, store, facts));
            found.extend(disk::check(survey, store, facts));
        }
        for mut finding in found {
            finding.path.get_or_insert_with(|| store.path.clone());
            finding.agent = Some(store.agent.clone());
            findings.push(finding);
        }
    }
    if survey.is_whole {
        findings.extend(disk::backups(survey));
        findings.extend(disk::hogs(survey));
        findings.extend(paths::check(survey));
        if let Some((budget, usage)) = survey
            .state
            .settings
            .daily_budget
            .zip(survey.usage.as_ref())
        {
            findings.extend(costs::over_spend(survey, budget, usage));
        }
    }
    for finding in findings
        .iter_mut()
        .filter(|it| it.session.is_none() && it.job.is_none() && survey.state.is_usual)
    {
        finding.name = finding
            .path
            .as_ref()
            .map(|path| survey.state.relative(path).display().to_string());
    }
    findings
}

fn of_job(survey: &Survey, job: &Job, budget: Option<u64>) -> Vec<Finding> {
    let binding = binding::Binding::of(survey, job);
    let mut findings = Vec::from_iter(target::bad_target(survey, job));
    if let Some(binding) = &binding {
        findings.extend(binding.check(budget));
    }
    findings.extend(job_runs::check(survey, job, binding.as_ref()));
    let session = binding.and_then(|binding| binding.session);
    if let Some(examined) = session {
        findings = findings
            .into_iter()
            .map(|it| it.of_session(examined.session))
            .collect();
    }
    findings.into_iter().map(|it| it.of_job(job)).collect()
}
