//! Jobs whose target OpenClaw refuses, or cannot find.
use super::{Finding, Severity, Survey, job_runs::edit_command};
use crate::openclaw::{
    jobs::{Job, Routing, Target, configured_agents},
    select::covers,
    store::files::index::IndexHealth,
};

pub fn bad_target(survey: &Survey, job: &Job) -> Option<Finding> {
    let agents = configured_agents(&survey.state.openclaw);
    let kind = &job.definition["payload"]["kind"];
    let mut severity = Severity::Error;
    let mut flags: &[_] = &["--session", "isolated"];
    let message = match &job.target {
        Target::Invalid(written) => {
            format!("its sessionTarget {written:?} is not isolated, main, current or session:KEY")
        }
        Target::Main if kind == "agentTurn" => "the main session takes no agentTurn payload".into(),
        Target::Isolated | Target::Session(_) if kind == "systemEvent" => {
            flags = &["--session", "main"];
            "only the main session takes a systemEvent payload".into()
        }
        _ if !agents.is_empty() && agents.iter().all(|(id, _)| *id != job.agent) => {
            flags = &["--clear-agent"];
            format!("its agent {} is not in the config", job.agent)
        }
        Target::Session(name) if !name.contains(':') && job.runs.is_empty() => {
            severity = Severity::Info;
            format!(
                "there is no session {} yet; its first run makes it",
                missing_key(survey, job)?
            )
        }
        _ => format!(
            "there is no session {}, so it runs without that history and route",
            missing_key(survey, job)?
        ),
    };
    Some(Finding::new(
        "job-bad-target",
        severity,
        message,
        edit_command(survey.state, job, flags),
    ))
}

/// The key that the job is bound to, where it is certain that no store has it.
fn missing_key<'j>(survey: &Survey, job: &'j Job) -> Option<&'j str> {
    let key = job.bound_key.as_deref()?;
    if survey.session(key).is_some()
        || !survey.inventory.errors.is_empty()
        || !covers(survey.only_agent, key.split(':').nth(1).unwrap_or_default())
        || key == Routing::of(&survey.state.openclaw).main_key(&job.agent)
    {
        return None;
    }
    for store in &survey.inventory.stores {
        let filed = store.sessions.iter().flat_map(|session| &session.entries);
        if store
            .files()
            .is_some_and(|it| matches!(it.health, IndexHealth::Unusable(_)))
            || filed
                .chain(&store.unfiled)
                .any(|it| it.key.to_lowercase() == key)
        {
            return None;
        }
    }
    Some(key)
}
