//! Jobs whose target OpenClaw refuses, or cannot find.
use super::{Finding, Severity, survey::Survey};
use crate::{
    openclaw::{
        jobs::{Job, Routing, Target, configured_agents},
        select::covers,
        store::{Store, files::index::IndexHealth},
    },
    plan::isolate,
};

pub fn bad_target(survey: &Survey, job: &Job) -> Option<Finding> {
    let state = survey.state();
    let agents: Vec<_> = configured_agents(&state.openclaw)
        .into_iter()
        .map(|(id, _)| id)
        .collect();
    let kind = job.definition["payload"]["kind"]
        .as_str()
        .unwrap_or_default();
    let edit = |flags: &[&str]| state.openclaw_command(&isolate::edit_words(&job.id, flags));
    let isolated = || edit(&["--session", "isolated"]);
    let (severity, message, fix) = match &job.target {
        Target::Invalid(written) => (
            Severity::Error,
            format!("its sessionTarget {written:?} is not isolated, main, current or session:KEY"),
            isolated(),
        ),
        Target::Main if kind == "agentTurn" => (
            Severity::Error,
            "the main session takes no agentTurn payload".into(),
            isolated(),
        ),
        Target::Isolated | Target::Session(_) if kind == "systemEvent" => (
            Severity::Error,
            "only the main session takes a systemEvent payload".into(),
            edit(&["--session", "main"]),
        ),
        _ if !agents.is_empty() && !agents.contains(&job.agent) => (
            Severity::Error,
            format!("its agent {} is not in the config", job.agent),
            edit(&["--clear-agent"]),
        ),
        target => {
            let key = job
                .bound_key
                .as_ref()
                .filter(|key| is_known_to_be_missing(survey, job, key))?;
            if matches!(target, Target::Session(name) if !name.contains(':')) && job.runs.is_empty()
            {
                (
                    Severity::Info,
                    format!("there is no session {key} yet; its first run makes it"),
                    isolated(),
                )
            } else {
                (
                    Severity::Error,
                    format!("there is no session {key}, so it runs without that history and route"),
                    isolated(),
                )
            }
        }
    };
    Some(Finding::new("job-bad-target", severity, message, fix))
}

fn is_known_to_be_missing(survey: &Survey, job: &Job, key: &str) -> bool {
    let inventory = survey.inventory;
    let sessions = inventory.stores.iter().flat_map(|store| &store.sessions);
    let mut entries = sessions
        .flat_map(|session| &session.entries)
        .chain(inventory.stores.iter().flat_map(|store| &store.unfiled));
    let has_lost_index = |store: &Store| {
        store
            .files()
            .is_some_and(|files| matches!(files.health, IndexHealth::Unusable(_)))
    };
    survey.session(key).is_none()
        && inventory.errors.is_empty()
        && !inventory.stores.iter().any(has_lost_index)
        && covers(survey.only_agent, key.split(':').nth(1).unwrap_or_default())
        && key != Routing::of(&survey.state().openclaw).main_key(&job.agent)
        && !entries.any(|entry| entry.key.to_lowercase() == key)
}
