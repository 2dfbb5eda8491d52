//! Turns the session names in jobs and heartbeats into session keys, by OpenClaw's rules.
use serde_json::Value;

use crate::support::json::typed::{flag, text};

const MAIN: &str = "main";

pub struct Routing {
    pub default_agent: String,
    main_name: String,
    /// `session.scope: "global"`: all agents share one main session.
    is_global: bool,
}

impl Routing {
    /// From OpenClaw's config.
    pub fn of(config: &Value) -> Self {
        let agents = configured_agents(config);
        let default = agents
            .iter()
            .find(|(_, agent)| flag(&agent["default"]) == Some(true))
            .or(agents.first());
        Self {
            default_agent: default.map_or(MAIN.to_owned(), |(id, _)| id.clone()),
            main_name: text(&config["session"]["mainKey"])
                .unwrap_or(MAIN)
                .to_lowercase(),
            is_global: text(&config["session"]["scope"]) == Some("global"),
        }
    }

    pub fn main_key(&self, agent: &str) -> String {
        if self.is_global {
            "global".to_owned()
        } else {
            format!("agent:{agent}:{}", self.main_name)
        }
    }

    /// In lower case. Some channels keep capitals in their peer ids, so compare without regard to case.
    pub fn key(&self, agent: &str, name: &str) -> String {
        let name = name.trim().to_lowercase();
        let key = if name.starts_with("agent:") {
            name
        } else {
            format!("agent:{agent}:{name}")
        };
        let is_main_of = |owner: &str| {
            [MAIN, &self.main_name]
                .iter()
                .any(|main| key == format!("agent:{owner}:{main}"))
        };
        // `agent:main:main` stands for the main session of whichever agent runs the job.
        if is_main_of(agent) || is_main_of(MAIN) {
            self.main_key(agent)
        } else {
            key
        }
    }
}

/// `agents.list`, or the newer `agents.entries`, by id.
pub fn configured_agents(config: &Value) -> Vec<(String, &Value)> {
    let listed = config["agents"]["list"].as_array().into_iter().flatten();
    let listed = listed.filter_map(|agent| Some((text(&agent["id"])?, agent)));
    let keyed = config["agents"]["entries"]
        .as_object()
        .into_iter()
        .flatten()
        .map(|(id, agent)| (id.as_str(), agent));
    listed
        .chain(keyed)
        .map(|(id, agent)| (id.to_lowercase(), agent))
        .collect()
}
