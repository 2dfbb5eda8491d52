//! Tells which transcripts an agent's memory search reads. Archiving one takes it out of the agent's recall.
use serde_json::Value;

use super::{jobs::configured_agents, select::Selected, store::SessionKind};
use crate::support::json::typed::{flag, text};

/// Whether it reads this session, by the config or by OpenClaw's default.
pub fn reads(one: &Selected) -> bool {
    let config = &one.inventory.state.openclaw;
    let agent = &one.session.agent;
    // The setting came with the SQLite store.
    let remembers = flag(setting(config, agent, "rememberAcrossConversations"))
        .unwrap_or_else(|| one.store.database().is_some() && !isolates_chats(config));
    let mut keys = one.session.keys().chain(one.session.former_key.as_deref());
    reads_every_transcript(config, agent)
        || (remembers && is_enabled(config, agent) && keys.any(is_private_chat))
}

pub fn reads_every_transcript(config: &Value, agent: &str) -> bool {
    let sources = setting(config, agent, "sources").as_array();
    (sources.is_some_and(|sources| sources.contains(&"sessions".into()))
        && is_enabled(config, agent))
        || config["memory"]["qmd"]["sessions"]["enabled"] == true
}

fn is_enabled(config: &Value, agent: &str) -> bool {
    flag(setting(config, agent, "enabled")) != Some(false)
}

/// The agent's own goes first. Before 2026.8 the section was called `memorySearch`.
fn setting<'c>(config: &'c Value, agent: &str, name: &str) -> &'c Value {
    let own = configured_agents(config)
        .into_iter()
        .find(|(id, _)| id.eq_ignore_ascii_case(agent));
    let own = own.map_or(&Value::Null, |(_, settings)| settings);
    let layers = [
        &own["memory"]["search"],
        &own["memorySearch"],
        &config["memory"]["search"],
        &config["agents"]["defaults"]["memorySearch"],
    ];
    layers
        .iter()
        .find_map(|layer| layer.get(name))
        .unwrap_or(&Value::Null)
}

fn isolates_chats(config: &Value) -> bool {
    let mut bindings = config["bindings"].as_array().into_iter().flatten();
    text(&config["session"]["dmScope"]).is_some_and(|scope| scope != "main")
        || bindings.any(|binding| !binding["session"]["dmScope"].is_null())
}

fn is_private_chat(key: &str) -> bool {
    SessionKind::of_key(key) == SessionKind::Chat
        && !key
            .split(':')
            .any(|part| part == "group" || part == "channel")
}
