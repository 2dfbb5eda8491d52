//! OpenClaw's config and its list of jobs, where they cannot be used.
use std::path::Path;

use super::{Finding, Severity, Survey};
use crate::{
    config::read_json5,
    support::{error::Problem, paths::with_ending, text::shell_word},
};

pub fn check(survey: &Survey) -> Vec<Finding> {
    let jobs = survey.damaged_jobs.iter();
    let jobs = jobs.map(|problem| unusable("bad-jobs", problem, "the jobs in it may not run"));
    let config = survey.state.config_fault.iter();
    let config = config.map(|problem| {
        unusable(
            "bad-config",
            problem,
            "the gateway cannot start with it, and ocm assumes its defaults",
        )
    });
    config.chain(jobs).collect()
}

fn unusable(check: &'static str, problem: &Problem, effect: &str) -> Finding {
    let path = Path::new(&problem.path);
    let copy = with_ending(path, ".bak");
    let fix = if matches!(read_json5::<serde_json::Value>(&copy), Ok(Some(_))) {
        let [copy, path] = [&copy, path].map(|it| shell_word(&it.to_string_lossy()));
        // The broken file may hold the newest edits, so it is kept.
        format!("cp -p {path} {path}.broken && cp -p {copy} {path}")
    } else {
        "Correct the file, or put back a copy of it.".into()
    };
    let message = format!("{}; {effect}", problem.message);
    Finding::new(check, Severity::Error, message, fix).at(None, path)
}
