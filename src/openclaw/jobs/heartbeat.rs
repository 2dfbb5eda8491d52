//! The heartbeats that OpenClaw's config sets up.
use std::time::Duration;

use serde_json::Value;

use super::{Routing, routing::configured_agents};
use crate::support::{
    json::typed::{flag, number, text},
    time::{DAY, MINUTE, parse_span},
};

const USUAL_INTERVAL: Duration = Duration::from_secs(30 * 60);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Heartbeat {
    pub every: Duration,
    /// Of each day: its `activeHours`.
    pub active_for: Duration,
    /// The path in the config that decides its `isolatedSession`.
    pub isolating_setting: String,
    /// The session whose history each beat reads; `None` with `isolatedSession`.
    pub bound_key: Option<String>,
    /// `false` where it runs only because that is OpenClaw's default.
    pub is_configured: bool,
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
            Some(Heartbeat {
                active_for: active_span(setting("activeHours")).unwrap_or(DAY),
                isolating_setting: format!("agents.{owner}.heartbeat.isolatedSession"),
                every: interval(setting("every")).filter(|every| !every.is_zero())?,
                bound_key: (flag(setting("isolatedSession")) != Some(true)).then_some(key),
                is_configured: own.is_object() || defaults.is_object(),
            })
        })
        .collect()
}

/// From `start` to `end`, each `HH:MM`, which may be across midnight.
fn active_span(hours: &Value) -> Option<Duration> {
    let minutes = (minute_of(&hours["end"])? - minute_of(&hours["start"])?).rem_euclid(24 * 60);
    (minutes > 0).then(|| MINUTE * minutes as u32)
}

fn minute_of(time: &Value) -> Option<i32> {
    let (hour, minute) = text(time)?.split_once(':')?;
    Some(i32::from(hour.parse::<u8>().ok()?) * 60 + i32::from(minute.parse::<u8>().ok()?))
}

/// A bare number is minutes. OpenClaw takes a value that it cannot read as "off".
fn interval(every: &Value) -> Option<Duration> {
    match number(every) {
        _ if every.is_null() => Some(USUAL_INTERVAL),
        Some(minutes) => Duration::try_from_secs_f64(minutes * MINUTE.as_secs_f64()).ok(),
        None => parse_span(&text(every)?.to_ascii_lowercase()).ok(),
    }
}
