//! The paths in OpenClaw's config: those that lead into another state folder, and the workspaces that none leads to.
use std::path::PathBuf;

use serde_json::Value;

use super::{Finding, survey::Survey};
use crate::{
    openclaw::{
        jobs::{Routing, configured_agents},
        select::covers,
    },
    support::text::shell_word,
};

const WORKSPACE: &str = "workspace";
/// OpenClaw's own, despite its name.
const NO_WORKSPACE: &str = "workspace-attestations";

pub fn check(survey: &Survey) -> Vec<Finding> {
    let mismatches = configured_paths(survey)
        .into_iter()
        .filter_map(|(setting, agent, path)| {
            let finding = mismatch(survey, &setting, &path)
                .filter(|_| covers(survey.only_agent, agent.as_deref().unwrap_or("")));
            Some(finding?.at(agent.as_deref(), &survey.state().config_path))
        });
    mismatches.chain(stray_workspaces(survey)).collect()
}

/// Each with its setting's name and its agent.
fn configured_paths(survey: &Survey) -> Vec<(String, Option<String>, PathBuf)> {
    let config = &survey.state().openclaw;
    let shared = ["agents.defaults.workspace", "session.store", "cron.store"];
    let shared = shared.map(|setting| {
        (
            setting.to_owned(),
            None,
            setting.split('.').fold(config, |value, name| &value[name]),
        )
    });
    let own = configured_agents(config)
        .into_iter()
        .enumerate()
        .flat_map(|(at, (id, agent))| {
            let is_listed = config["agents"]["list"].get(at).is_some();
            let place = if is_listed {
                format!("agents.list[{at}]")
            } else {
                format!("agents.entries.{id}")
            };
            [WORKSPACE, "agentDir"]
                .map(|field| (format!("{place}.{field}"), Some(id.clone()), &agent[field]))
        });
    let resolved = |(setting, agent, value): (String, Option<String>, &Value)| {
        let written = value
            .as_str()
            .map(str::trim)
            .filter(|path| !path.is_empty())?;
        Some((
            setting,
            agent,
            survey.state().configured_path(written, survey.env),
        ))
    };
    shared.into_iter().chain(own).filter_map(resolved).collect()
}

fn mismatch(survey: &Survey, setting: &str, path: &std::path::Path) -> Option<Finding> {
    let state = survey.state();
    let other = state.other_root_of(path)?;
    let rest = path.strip_prefix(other).ok()?;
    // That is where OpenClaw itself puts a profile's workspace.
    if state
        .profile()
        .is_some_and(|profile| rest.starts_with(format!("{WORKSPACE}-{profile}")))
    {
        return None;
    }
    let message = format!(
        "{setting} is {}, which lies in another state folder",
        path.display()
    );
    let fix = state.openclaw_command(&[
        "config",
        "set",
        setting,
        &state.root.join(rest).to_string_lossy(),
    ]);
    Some(Finding::warning("profile-mismatch", message, fix))
}

fn stray_workspaces(survey: &Survey) -> Vec<Finding> {
    let state = survey.state();
    // What an included file says of the agents is not known here.
    if [&state.openclaw, &state.openclaw["agents"]]
        .iter()
        .any(|part| part.get("$include").is_some())
    {
        return Vec::new();
    }
    let paths: Vec<_> = configured_paths(survey)
        .into_iter()
        .filter(|(setting, ..)| setting.ends_with(WORKSPACE))
        .collect();
    let is_set_for = |agent: Option<&str>| paths.iter().any(|(_, its, _)| its.as_deref() == agent);
    let mut agents: Vec<_> = configured_agents(&state.openclaw)
        .into_iter()
        .map(|(id, _)| id)
        .collect();
    if agents.is_empty() {
        agents = survey
            .inventory
            .stores
            .iter()
            .map(|store| store.agent.clone())
            .collect();
    }
    let default_agent = Routing::of(&state.openclaw).default_agent;
    let is_used = |name: &str| {
        let is_default_of = |agent: &str| !is_set_for(None) && !is_set_for(Some(agent));
        let by_default = match name.strip_prefix("workspace-") {
            None => {
                is_default_of(&default_agent)
                    || (agents.iter().any(|id| id == "main") && is_default_of("main"))
            }
            Some(owner) => {
                survey.neighbours.contains(&format!(".openclaw-{owner}"))
                    || (agents.iter().any(|id| id == owner) && is_default_of(owner))
            }
        };
        // By name, so that a moved state folder gets one finding and not two.
        by_default
            || paths
                .iter()
                .any(|(.., path)| path.iter().any(|part| part == name))
    };
    let is_workspace =
        |name: &str| name == WORKSPACE || (name.starts_with("workspace-") && name != NO_WORKSPACE);
    let finding = |name: &String| {
        let (path, aside) = (
            state.root.join(name),
            state.root.join(format!("unused-{name}")),
        );
        let fix = format!(
            "mv {} {}",
            shell_word(&path.to_string_lossy()),
            shell_word(&aside.to_string_lossy())
        );
        let message = format!(
            "no agent in the config uses {name}, so none reads the memory and instructions in it"
        );
        Finding::warning("stray-workspace", message, fix).at(None, &path)
    };
    survey
        .folders
        .iter()
        .filter(|name| is_workspace(name) && !is_used(name))
        .map(finding)
        .collect()
}
