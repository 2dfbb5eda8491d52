//! The heartbeats that OpenClaw's config sets up.
use std::time::Duration;

use serde_json::Value;

use super::{Routing, routing::configured_agents};
use crate::support::{
    json::typed::{flag, number, text},
    time::{MINUTE, parse_span},
};

const USUAL_INTERVAL: Duration = Duration::from_secs(30 * 60);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Heartbeat {
    /// The path in the config that decides its `isolatedSession`.
    pub isolating_setting: String,
    /// The session whose history each beat reads; `None` with `isolatedSession`.
    pub bound_key: Option<String>,
}

/// Those that are switched on.
pub fn heartbeats(config: &Value) -> Vec<Heartbeat> {
    let routing = Routing::of(config);
    let defaults = &config["agents"]["defaults"]["heartbeat"];
    let mut agents = configured_agents(config);
    // Once any agent has a heartbeat of its own, only such agents have one.
    if agents
        .iter()
        .any(|(_, agent)| agent["heartbeat"].is_object())
    {
        agents.retain(|(_, agent)| agent["heartbeat"].is_object());
    } else if let Some(agent) = text(&defaults["agentId"]) {
        agents = vec![(agent.to_lowercase(), &Value::Null)];
    } else if agents.is_empty() || !defaults.is_object() {
        agents = vec![(routing.default_agent.clone(), &Value::Null)];
    }
    agents
        .into_iter()
        .filter_map(|(agent, settings)| {
            let own = &settings["heartbeat"];
            let setting = |name: &str| own.get(name).unwrap_or(&defaults[name]);
            let key = routing.key(&agent, text(setting("session")).unwrap_or("main"));
            let listed = config["agents"]["list"]
                .as_array()
                .and_then(|list| list.iter().position(|listed| listed == settings));
            let owner = match listed {
                _ if own.get("isolatedSession").is_none() => "defaults".to_owned(),
                Some(at) => format!("list[{at}]"),
                None => format!("entries.{agent}"),
            };
            interval(setting("every")).filter(|every| !every.is_zero())?;
            Some(Heartbeat {
                isolating_setting: format!("agents.{owner}.heartbeat.isolatedSession"),

                bound_key: (flag(setting("isolatedSession")) != Some(true)).then_some(key),
            })
        })
        .collect()
}

/// A bare number is minutes. OpenClaw takes a value that it cannot read as "off".
fn interval(every: &Value) -> Option<Duration> {
    match number(every) {
        _ if every.is_null() => Some(USUAL_INTERVAL),
        Some(minutes) => Duration::try_from_secs_f64(minutes * MINUTE.as_secs_f64()).ok(),
        None => parse_span(&text(every)?.to_ascii_lowercase()).ok(),
    }
}
