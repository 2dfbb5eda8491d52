//! The paths in OpenClaw's config: those that lead into another state folder, and the workspaces that none leads to.
use std::path::{Path, PathBuf};

use super::{Finding, Severity, survey::Survey};
use crate::{
    openclaw::{
        jobs::{Routing, configured_agents},
        select::covers,
    },
    support::{json::typed::text, text::shell_word},
};

const WORKSPACE: &str = "workspace";
/// OpenClaw's own, despite its name.
const NO_WORKSPACE: &str = "workspace-attestations";

/// Where OpenClaw's own image has its state folder.
const IN_CONTAINER: &str = "/home/node/.openclaw";

/// What a path into another state folder means to the gateway.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Elsewhere {
    Exists,
    /// It is this folder, as a container sees it.
    Container,
    /// The gateway runs here, where there is no such folder.
    Missing,
    /// This folder was moved from there, or a container sees it there.
    Unknown,
}

impl Elsewhere {
    pub fn of(survey: &Survey, root: &Path) -> Self {
        let is_native = survey.inventory.gateway.is_native;
        if root == Path::new(IN_CONTAINER) && !is_native && !root.starts_with(&survey.env.home) {
            Self::Container
        } else if root.exists() {
            Self::Exists
        } else if is_native {
            Self::Missing
        } else {
            Self::Unknown
        }
    }
}

struct ConfiguredPath {
    setting: String,
    agent: Option<String>,
    path: PathBuf,
}

pub fn check(survey: &Survey) -> Vec<Finding> {
    let paths = configured_paths(survey);
    let mut findings = stray_workspaces(survey, &paths);
    findings.extend(paths.iter().filter_map(|path| mismatch(survey, path)));
    findings
}

fn configured_paths(survey: &Survey) -> Vec<ConfiguredPath> {
    let config = &survey.state.openclaw;
    let mut settings = Vec::new();
    for setting in ["agents.defaults.workspace", "session.store", "cron.store"] {
        let value = setting.split('.').fold(config, |value, name| &value[name]);
        settings.push((setting.to_owned(), None, value));
    }
    for (at, (id, agent)) in configured_agents(config).into_iter().enumerate() {
        let place = match config["agents"]["list"].get(at) {
            Some(_) => format!("list[{at}]"),
            None => format!("entries.{id}"),
        };
        for field in [WORKSPACE, "agentDir"] {
            settings.push((
                format!("agents.{place}.{field}"),
                Some(id.clone()),
                &agent[field],
            ));
        }
    }
    let paths = settings.into_iter().filter_map(|(setting, agent, value)| {
        let path = survey.state.configured_path(text(value)?, survey.env);
        Some(ConfiguredPath {
            setting,
            agent,
            path,
        })
    });
    paths.collect()
}

fn mismatch(survey: &Survey, configured: &ConfiguredPath) -> Option<Finding> {
    let ConfiguredPath {
        setting,
        agent,
        path,
    } = configured;
    let state = survey.state;
    let root = state.other_root_of(path)?;
    let rest = path.strip_prefix(root).ok()?;
    // That is where OpenClaw itself puts a profile's workspace.
    let is_usual = state
        .profile()
        .is_some_and(|name| rest.starts_with(format!("{WORKSPACE}-{name}")));
    if is_usual || !covers(survey.only_agent, agent.as_deref().unwrap_or("")) {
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
    let (severity, fix) = match Elsewhere::of(survey, root) {
        Elsewhere::Container => return None,
        Elsewhere::Unknown => (
            Severity::Info,
            format!("Unless the gateway runs in a container, run `{fix}`."),
        ),
        _ => (Severity::Warning, fix),
    };
    Some(
        Finding::new("profile-mismatch", severity, message, fix)
            .at(agent.as_deref(), &state.config_path),
    )
}

/// The names of the folders that OpenClaw uses as workspaces, and maybe of others.
fn used_names(survey: &Survey, paths: &[ConfiguredPath]) -> Vec<String> {
    let config = &survey.state.openclaw;
    let set: Vec<_> = paths
        .iter()
        .filter(|it| it.setting.ends_with(WORKSPACE))
        .collect();
    // By name, so that a moved state folder gets one finding and not two.
    let parts = set.iter().flat_map(|it| &it.path);
    let mut used: Vec<_> = parts
        .map(|part| part.to_string_lossy().into_owned())
        .collect();
    used.extend(
        survey
            .neighbours
            .iter()
            .map(|name| name.replacen(".openclaw-", "workspace-", 1))
            .filter(|name| name != WORKSPACE),
    );

    let mut agents: Vec<_> = configured_agents(config)
        .into_iter()
        .map(|it| it.0)
        .collect();
    if agents.is_empty() {
        agents.extend(
            survey
                .inventory
                .agents
                .iter()
                .cloned()
                .chain(["main".into()]),
        );
    }
    agents.retain(|id| {
        set.iter()
            .all(|it| it.agent.as_ref().is_some_and(|its| its != id))
    });
    for id in agents {
        used.push(format!("{WORKSPACE}-{id}"));
        if id == "main" || id == Routing::of(config).default_agent {
            used.push(WORKSPACE.into());
        }
    }
    used
}

fn stray_workspaces(survey: &Survey, paths: &[ConfiguredPath]) -> Vec<Finding> {
    let state = survey.state;
    let mut findings = Vec::new();
    if state.config_fault.is_some() {
        return findings;
    }
    let used = used_names(survey, paths);
    for name in &survey.folders {
        if name.split('-').next() != Some(WORKSPACE) || name == NO_WORKSPACE || used.contains(name)
        {
            continue;
        }
        let [from, to] = ["", "unused-"]
            .map(|mark| shell_word(&format!("{}/{mark}{name}", state.root.display())));
        let message = format!(
            "no agent in the config uses {name}, so none reads the memory and instructions in it"
        );
        findings.push(
            Finding::warning("stray-workspace", message, format!("mv {from} {to}"))
                .at(None, &state.root.join(name)),
        );
    }
    findings
}
