//! Turns a `SESSION` argument into conversations: an id is one session, and a chat is all that it has had.
use foldhash::HashSet;
use wildmatch::WildMatchPattern;

use super::copies::Conversation;
use crate::{
    openclaw::{
        jobs::Routing,
        keys::without_agent,
        select::{Names, begins_with, find, path_named},
    },
    support::{
        env::Env,
        error::{Problem, Result},
    },
};

/// Whether OpenClaw's `exec` tool runs this command, so that a model reads what it prints.
pub fn is_called_by_an_agent(env: &Env) -> bool {
    env.var("OPENCLAW_SHELL") == Some("exec")
}

/// Oldest first.
pub fn named<'c, 'a>(all: &'c [Conversation<'a>], name: &str) -> Result<Vec<&'c Conversation<'a>>> {
    let mut chosen: Vec<_> = if let Some(path) = path_named(name) {
        let lies_there = |one: &&Conversation| {
            let state = &one.stored.inventory.state;
            one.places()
                .any(|place| place.path(state).starts_with(&path))
        };
        all.iter().filter(lies_there).collect()
    } else if name.contains('*') {
        let pattern = WildMatchPattern::<'*', '\0'>::new_case_insensitive(name);
        all.iter()
            .filter(|one| names_of(one).any(|known| pattern.matches(known)))
            .collect()
    } else {
        let one = only(all, main_key(all, name).as_deref().unwrap_or(name))?;
        if begins_with(&one.id, name) && !is_key_of(one, name) {
            vec![one]
        } else {
            all.iter()
                .filter(|other| is_same_chat(one, other))
                .collect()
        }
    };
    if chosen.is_empty() {
        return Err(Problem::wrong_call(format!("no session matches {name:?}"))
            .hint("`ocm scan` lists the sessions"));
    }
    chosen.sort_by_cached_key(|one| (one.live().is_some(), one.last_active()));
    Ok(chosen)
}

/// What an agent may read: one chat's present session, by its id or key. A looser name could be another chat's.
pub fn for_an_agent<'c, 'a>(
    all: &'c [Conversation<'a>],
    name: &str,
) -> Result<Option<&'c Conversation<'a>>> {
    let refusal = || {
        Problem::wrong_call(format!(
            "{name:?} is not the id or the whole key of one session"
        ))
        .hint("an agent gives its own session's id, which the digest of its older messages names")
    };
    let one = only(all, name).map_err(|_| refusal())?;
    if !begins_with(&one.id, name) && !one.keys.iter().any(|key| key.eq_ignore_ascii_case(name)) {
        return Err(refusal());
    }
    let is_superseded = one.live().is_none()
        && all.iter().any(|other| {
            is_same_chat(one, other)
                && (other.live().is_some() || other.last_active() > one.last_active())
        });
    Ok(Some(one).filter(|one| !one.is_retired() && !is_superseded))
}

/// Of several sessions that have had a key, the newest goes by it.
fn only<'c, 'a>(all: &'c [Conversation<'a>], name: &str) -> Result<&'c Conversation<'a>> {
    let mut newest_first: Vec<_> = all.iter().collect();
    newest_first
        .sort_by_cached_key(|one| std::cmp::Reverse((one.live().is_some(), one.last_active())));
    let mut taken = HashSet::default();
    let mut candidates = Vec::new();
    for one in &newest_first {
        let root = &one.stored.inventory.state.root;
        let keys = one
            .keys
            .iter()
            .filter(|key| taken.insert((root, one.agent, *key)));
        candidates.push(Names {
            id: &one.id,
            keys: keys.map(String::as_str).collect(),
            title: one.live().and_then(|session| session.title()),
            is_preferred: false,
        });
    }
    Ok(newest_first[find(name, &candidates)?])
}

/// `main` is the main session of the only agent, or else of the default one.
fn main_key(all: &[Conversation], name: &str) -> Option<String> {
    let first = all.first().filter(|_| name.eq_ignore_ascii_case("main"))?;
    let routing = Routing::of(&first.stored.inventory.state.openclaw);
    let is_only_agent = all.iter().all(|one| one.agent == first.agent);
    let key = routing.main_key(if is_only_agent {
        first.agent
    } else {
        &routing.default_agent
    });
    Some(key).filter(|key| all.iter().any(|one| one.keys.contains(key)))
}

fn names_of<'c>(one: &'c Conversation) -> impl Iterator<Item = &'c str> {
    let keys = one.keys.iter().flat_map(|key| [key, without_agent(key)]);
    keys.chain(one.live().and_then(|session| session.title()))
        .chain([one.id.as_str()])
}

fn is_key_of(one: &Conversation, name: &str) -> bool {
    one.id != name && names_of(one).any(|known| known.eq_ignore_ascii_case(name))
}

fn is_same_chat(one: &Conversation, other: &Conversation) -> bool {
    one.number == other.number
        || (one.stored.root() == other.stored.root()
            && one.agent == other.agent
            && one.keys.iter().any(|key| other.keys.contains(key)))
}

/// The arguments that name just this session.
pub fn arguments(all: &[Conversation], one: &Conversation) -> Vec<String> {
    let twins: Vec<_> = all
        .iter()
        .filter(|other| other.id == one.id && one.stored.root() == other.stored.root())
        .collect();
    let of_its_agent = twins
        .iter()
        .filter(|other| other.agent == one.agent)
        .count();
    match one.live() {
        Some(session) if of_its_agent > 1 => vec![session.path.display().to_string()],
        _ if twins.len() > 1 => vec![one.id.clone(), "--agent".into(), one.agent.into()],
        _ => vec![one.id.clone()],
    }
}
