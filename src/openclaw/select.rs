//! Turns `SESSION` arguments into sessions.
use std::path::{Path, PathBuf};

use wildmatch::WildMatchPattern;

use super::{
    inventory::Inventory,
    jobs::Routing,
    keys::without_agent,
    state::looks_like_path,
    store::{INDEX_NAME, Session, Store},
};
use crate::support::{
    error::{Problem, Result},
    paths::in_real_folder,
};

#[derive(Clone, Copy)]
pub struct Selected<'a> {
    pub inventory: &'a Inventory,
    pub store: &'a Store,
    pub session: &'a Session,
    /// The user named this very session, not just its folder.
    pub is_named: bool,
}

impl Selected<'_> {
    pub fn is_in(&self, inventory: &Inventory) -> bool {
        self.inventory.state.root.as_os_str() == inventory.state.root.as_os_str()
    }

    /// Whether the config's `leave_alone` holds it back.
    pub fn is_left_alone(&self) -> bool {
        !self.is_named
            && self
                .inventory
                .state
                .settings
                .leaves_alone(self.session.keys().chain([self.session.id.as_str()]))
    }
}

/// All sessions where `names` is empty.
pub fn select<'a>(
    inventories: &'a [Inventory],
    names: &[String],
    agent: Option<&str>,
) -> Result<Vec<Selected<'a>>> {
    let stores = inventories
        .iter()
        .flat_map(|inventory| inventory.stores.iter().map(move |store| (inventory, store)));
    let sessions = stores.flat_map(|(inventory, store)| {
        store.sessions.iter().map(move |session| Selected {
            inventory,
            store,
            session,
            is_named: false,
        })
    });
    let mut all: Vec<_> = sessions
        .filter(|one| covers(agent, &one.session.agent))
        .collect();
    if names.is_empty() {
        return Ok(all);
    }
    let mut is_chosen = vec![false; all.len()];
    let candidates: Vec<_> = all
        .iter()
        .map(|one| Names {
            id: &one.session.id,
            keys: one.session.keys().collect(),
            title: one.session.title(),
            is_preferred: one.session.live,
        })
        .collect();
    for name in names {
        if let Some(path) = path_named(name) {
            let inside: Vec<_> = (0..all.len())
                .filter(|&at| lies_in(&all[at].session.path, &path))
                .collect();
            if inside.is_empty() && !path.is_dir() {
                return Err(Problem::wrong_call("it is not a session's transcript")
                    .in_file(&path)
                    .hint("`ocm scan` lists the sessions"));
            }
            for at in inside {
                is_chosen[at] = true;
                all[at].is_named |= path.is_file() && all[at].store.holds_file(all[at].session);
            }
        } else if is_pattern(name, &candidates) {
            // Like a folder, a pattern lifts none of the rules that spare a session.
            let former: Vec<_> = all
                .iter()
                .map(|one| one.session.former_key.as_deref())
                .collect();
            for at in fitting(name, &candidates, &former)? {
                is_chosen[at] = true;
            }
        } else {
            let at = main_session(name, &all).map_or_else(|| find(name, &candidates), Ok)?;
            is_chosen[at] = true;
            all[at].is_named = true;
        }
    }
    let mut is_chosen = is_chosen.into_iter();
    all.retain(|_| is_chosen.next() == Some(true));
    Ok(all)
}

pub fn is_pattern(name: &str, candidates: &[Names]) -> bool {
    name.contains('*') && matching(candidates, |known| known == name).is_empty()
}

/// `former` has the key that each candidate once had, as far as that is known.
pub fn fitting(pattern: &str, candidates: &[Names], former: &[Option<&str>]) -> Result<Vec<usize>> {
    let wanted = WildMatchPattern::<'*', '\0'>::new_case_insensitive(pattern);
    let mut found = Vec::new();
    for (at, candidate) in candidates.iter().enumerate() {
        let keys = candidate.all().chain(former.get(at).copied().flatten());
        let mut names = keys
            .flat_map(|key| [key, without_agent(key)])
            .chain(candidate.title);
        if names.any(|name| wanted.matches(name)) {
            found.push(at);
        }
    }
    if found.is_empty() {
        return Err(
            Problem::wrong_call(format!("no session matches {pattern:?}"))
                .hint("`ocm scan` lists the sessions"),
        );
    }
    Ok(found)
}

/// What `main` means among several agents, or under another `session.mainKey`: the default agent's main session.
fn main_session(name: &str, all: &[Selected]) -> Option<usize> {
    let first = all.first()?;
    if !name.eq_ignore_ascii_case("main") || !all.iter().all(|one| one.is_in(first.inventory)) {
        return None;
    }
    let routing = Routing::of(&first.inventory.state.openclaw);
    let agent = if all
        .iter()
        .all(|one| one.session.agent == first.session.agent)
    {
        &first.session.agent
    } else {
        &routing.default_agent
    };
    let main = routing.main_key(agent);
    all.iter()
        .position(|one| one.session.live && one.session.keys().any(|key| key == main))
}

/// Names are typed in any letter case.
pub fn begins_with(known: &str, typed: &str) -> bool {
    known
        .get(..typed.len())
        .is_some_and(|start| start.eq_ignore_ascii_case(typed))
}

/// Whether `--agent` lets this agent through.
pub fn covers(only: Option<&str>, agent: &str) -> bool {
    only.is_none_or(|only| only.eq_ignore_ascii_case(agent))
}

/// The existing path that an argument names. A link at its end is not followed.
pub fn path_named(name: &str) -> Option<PathBuf> {
    let path = Path::new(name);
    if !looks_like_path(name) && !path.join(INDEX_NAME).is_file() && !path.join("sessions").is_dir()
    {
        return None;
    }
    if path.is_dir() {
        return path.canonicalize().ok();
    }
    path.symlink_metadata().ok()?;
    in_real_folder(path)
}

fn lies_in(session: &Path, named: &Path) -> bool {
    session.starts_with(named)
        || ((named.is_dir() || session.file_name() == named.file_name())
            && in_real_folder(session).is_some_and(|path| path.starts_with(named)))
}

/// What something can be called by.
pub struct Names<'a> {
    pub id: &'a str,
    pub keys: Vec<&'a str>,
    /// A chat's display name.
    pub title: Option<&'a str>,
    /// It wins over others that match just as well.
    pub is_preferred: bool,
}

impl Names<'_> {
    fn all(&self) -> impl Iterator<Item = &str> {
        self.keys.iter().copied().chain([self.id])
    }

    fn has_title(&self, typed: &str) -> bool {
        self.title
            .is_some_and(|title| title.to_lowercase() == typed.to_lowercase())
    }
}

/// What is being looked for, for the error where it is not found.
pub struct Noun {
    pub name: &'static str,
    pub where_listed: &'static str,
}

pub fn find(name: &str, candidates: &[Names]) -> Result<usize> {
    let where_listed = "`ocm scan` lists sessions, and `ocm restore --list` what can be restored";
    find_as(
        Noun {
            name: "session",
            where_listed,
        },
        name,
        candidates,
    )
}

/// The one candidate that `name` is the key or id of, with or without its agent; or else the title, or a prefix.
pub fn find_as(
    Noun {
        name: noun,
        where_listed,
    }: Noun,
    name: &str,
    candidates: &[Names],
) -> Result<usize> {
    let mut found = matching(candidates, |known| known == name);
    if found.is_empty() {
        found = matching(candidates, |known| known.eq_ignore_ascii_case(name));
    }
    if found.is_empty() {
        found = matching(candidates, |known| {
            without_agent(known).eq_ignore_ascii_case(name)
        });
    }
    if found.iter().any(|&at| candidates[at].is_preferred) {
        found.retain(|&at| candidates[at].is_preferred);
    }
    if found.is_empty() && !name.is_empty() {
        // Anyone in a group can change its title, so a title never wins over a prefix.
        let fits = |names: &Names| {
            names.has_title(name) || names.all().any(|known| begins_with(known, name))
        };
        found = (0..candidates.len())
            .filter(|&at| fits(&candidates[at]))
            .collect();
    }
    match found[..] {
        [at] => Ok(at),
        [] => {
            let closeness = |known: &str| {
                if known.contains(name) {
                    1.0
                } else {
                    strsim::jaro_winkler(name, known)
                }
            };
            let mut near: Vec<_> = candidates
                .iter()
                .map(|names| {
                    names
                        .all()
                        .chain(names.title)
                        .map(closeness)
                        .fold(0.0, f64::max)
                })
                .zip(0..)
                .collect();
            near.sort_by(|a, b| b.0.total_cmp(&a.0));
            let near: Vec<_> = near.into_iter().take(3).map(|(_, at)| at).collect();
            let nearest = if near.is_empty() {
                String::new()
            } else {
                format!("; the nearest: {}", listed(candidates, &near))
            };
            Err(
                Problem::wrong_call(format!("no {noun} matches {name:?}{nearest}"))
                    .hint(where_listed),
            )
        }
        _ => {
            let message = format!(
                "{name:?} is ambiguous: it matches {} {noun}s, such as {}",
                found.len(),
                listed(candidates, &found)
            );
            Err(Problem::wrong_call(message)
                .hint("give more of the key or id, or narrow it with --agent or --profile"))
        }
    }
}

fn matching(candidates: &[Names], test: impl Fn(&str) -> bool) -> Vec<usize> {
    (0..candidates.len())
        .filter(|&at| candidates[at].all().any(&test))
        .collect()
}

fn listed(candidates: &[Names], some: &[usize]) -> String {
    let names = some.iter().take(5).map(|&at| match &candidates[at] {
        Names { id, keys, .. } if keys.is_empty() => id.to_string(),
        Names {
            keys,
            title: Some(title),
            ..
        } => format!("{title:?} ({})", keys[0]),
        Names { id, keys, .. } => format!("{} ({id})", keys[0]),
    });
    names.collect::<Vec<_>>().join(", ")
}
