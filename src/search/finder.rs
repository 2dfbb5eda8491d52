//! Finds every place that holds a part of a session, and tells which session that is.
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use rayon::prelude::*;

use super::{
    copies::{Conversation, Place, Stored},
    head::Head,
};
use crate::{
    history::{Change, packs},
    openclaw::store::{FileKind, names},
    support::{paths::name_of, time::Time},
};

struct Leftover<'a> {
    agent: &'a str,
    time: Time,
    place: Place<'a>,
    head: Head,
}

/// The agent, the id and, since `NAME.session.json` is no id, the path of such a file.
type Identity<'a> = (&'a str, String, Option<PathBuf>);

struct Finder<'a> {
    stored: &'a Stored<'a>,
    found: IndexMap<Identity<'a>, Conversation<'a>, foldhash::fast::RandomState>,
    leftovers: Vec<Leftover<'a>>,
}

impl<'a> Stored<'a> {
    /// With `wants_every_key`, archived traces are unpacked to learn whose chat a retired session was.
    pub fn conversations(&'a self, wants_every_key: bool) -> Vec<Conversation<'a>> {
        let mut finder = Finder {
            stored: self,
            found: IndexMap::default(),
            leftovers: Vec::new(),
        };
        finder.add_stores();
        finder.add_history();
        finder.read_heads(wants_every_key);
        finder.add_leftovers();
        finder.add_former_keys();
        let mut found: Vec<_> = finder.found.into_values().collect();
        for conversation in &mut found {
            conversation.copies.sort_by_key(|&(time, place)| {
                (
                    matches!(place, Place::Session(_, session) if session.live),
                    time,
                )
            });
        }
        found
    }
}

impl<'a> Finder<'a> {
    fn entry(&mut self, agent: &'a str, id: &str, origin: &Path) -> &mut Conversation<'a> {
        let stored = self.stored;
        let mut loose = None;
        if names::is_loose_transcript(name_of(origin)) {
            loose = Some(stored.inventory.state.relative(origin));
        }
        let id = without_topic(id);
        self.found
            .entry((agent, id.to_owned(), loose))
            .or_insert_with(|| Conversation {
                number: 0,
                stored,
                agent,
                id: id.to_owned(),
                keys: Vec::new(),
                copies: Vec::new(),
            })
    }

    fn add(
        &mut self,
        agent: &'a str,
        id: &str,
        time: Time,
        place: Place<'a>,
    ) -> &mut Conversation<'a> {
        let conversation = self.entry(agent, id, place.origin());
        conversation.copies.push((time, place));
        conversation
    }

    fn add_leftover(&mut self, agent: &'a str, time: Time, place: Place<'a>) {
        let is_of_a_session = place.leftover().is_some_and(|kind| {
            kind.holds_conversation() || matches!(kind, FileKind::Trace | FileKind::Recovery)
        });
        if is_of_a_session && place.family().is_some() {
            self.leftovers.push(Leftover {
                agent,
                time,
                place,
                head: Head::default(),
            });
        }
    }

    fn add_stores(&mut self) {
        for store in &self.stored.inventory.stores {
            for session in &store.sessions {
                let place = Place::Session(store, session);
                self.add(&session.agent, &session.id, session.modified, place)
                    .add_keys(session.keys().chain(session.former_key.as_deref()));
                for file in &session.side_files {
                    self.add_leftover(&session.agent, file.modified, Place::File(file));
                }
            }
            for file in &store.leftovers {
                self.add_leftover(&store.agent, file.modified, Place::File(file));
            }
        }
    }

    fn add_history(&mut self) {
        let stored = self.stored;
        for run in &stored.history.runs {
            for change in run.changes.iter().filter_map(Change::rewrite) {
                self.add(
                    &change.agent,
                    &change.id,
                    run.started,
                    Place::Backup(change),
                )
                .add_keys(change.keys.iter().map(String::as_str));
            }
        }
        for catalogue in &stored.catalogues {
            for item in &catalogue.items {
                let place = Place::Archived(catalogue, item);
                if item.leftover.is_some() {
                    self.add_leftover(&item.agent, item.last_active, place);
                } else {
                    self.add(&item.agent, &item.id, item.last_active, place)
                        .add_keys(item.keys.iter().map(String::as_str));
                }
            }
        }
    }

    /// A file's name is not always its session's id. Archived files are only unpacked where that may be so.
    fn read_heads(&mut self, wants_every_key: bool) {
        let mut shared = HashSet::default();
        let mut keyed = HashSet::default();
        for conversation in self.found.values() {
            let families = conversation.places().filter_map(Place::family);
            shared.extend(families.filter(|family| without_topic(family) != conversation.id));
            if !conversation.keys.is_empty() {
                keyed.insert(conversation.id.as_str());
            }
        }
        let mut retired = HashSet::default();
        for Leftover { place, .. } in &self.leftovers {
            if matches!(place.leftover(), Some(FileKind::Reset | FileKind::Deleted))
                && !retired.insert(place.family())
            {
                shared.extend(place.family());
            }
        }
        self.leftovers.par_iter_mut().for_each(|leftover| {
            let family = leftover.place.family().unwrap_or_default();
            let is_trace = leftover.place.leftover() == Some(FileKind::Trace);
            match leftover.place {
                _ if is_trace
                    && (keyed.contains(family)
                        || name_of(leftover.place.origin()).ends_with(".json")) => {}
                Place::File(file) => leftover.head = Head::of_file(&file.path),
                Place::Archived(catalogue, item)
                    if shared.contains(family) || (is_trace && wants_every_key) =>
                {
                    let head = packs::peek(catalogue, item, |stored| {
                        Head::read(leftover.place.origin(), stored)
                    });
                    leftover.head = head.unwrap_or_default();
                }
                _ => {}
            }
        });
    }

    fn add_leftovers(&mut self) {
        let (traces, transcripts): (Vec<_>, Vec<_>) = std::mem::take(&mut self.leftovers)
            .into_iter()
            .partition(|leftover| leftover.place.leftover() == Some(FileKind::Trace));
        for Leftover {
            agent,
            time,
            place,
            head,
        } in transcripts
        {
            let id = head.id.as_deref().or(place.family()).unwrap_or_default();
            self.add(agent, id, time, place)
                .add_keys(archived_keys(place));
        }
        let mut families = HashMap::<(&str, String), Vec<usize>>::default();
        for (at, conversation) in self.found.values().enumerate() {
            let names = conversation.places().filter_map(Place::family);
            for name in names
                .chain([conversation.id.as_str()])
                .collect::<HashSet<_>>()
            {
                families
                    .entry((conversation.agent, name.to_owned()))
                    .or_default()
                    .push(at);
            }
        }
        // The sessions that have had one file have had one chat.
        for members in families.values().filter(|members| members.len() > 1) {
            let keys = members
                .iter()
                .map(|&at| &self.found[at].keys)
                .find(|keys| !keys.is_empty());
            let keys = keys.cloned().unwrap_or_default();
            let is_loose = |at: &usize| {
                self.found
                    .get_index(*at)
                    .is_some_and(|(identity, _)| identity.2.is_some())
            };
            if !members.iter().any(is_loose) {
                for &at in members {
                    self.found[at].add_keys(keys.iter().map(String::as_str));
                }
            }
        }
        for Leftover {
            agent,
            time,
            place,
            head,
        } in traces
        {
            let family = place.family().unwrap_or_default();
            let keys = || archived_keys(place).chain(head.key.as_deref());
            let Some(members) = families.get(&(agent, family.to_owned())) else {
                self.add(agent, family, time, place).add_keys(keys());
                continue;
            };
            for &at in members {
                // A trace says nothing of when its sessions were active.
                self.found[at].copies.push((Time::default(), place));
                self.found[at].add_keys(keys());
            }
        }
    }

    /// From entries that have lost their transcript, and from a database's list of those that it has deleted.
    fn add_former_keys(&mut self) {
        for store in &self.stored.inventory.stores {
            let retired = store
                .database()
                .and_then(|database| database.retired().ok());
            let unfiled = store
                .unfiled
                .iter()
                .map(|entry| (entry.session_id.clone(), entry.key.clone()));
            for (id, key) in unfiled.chain(retired.unwrap_or_default()) {
                if let Some(conversation) = self.found.get_mut(&(store.agent.as_str(), id, None)) {
                    conversation.add_keys([key.as_str()]);
                }
            }
        }
    }
}

fn archived_keys(place: Place<'_>) -> impl Iterator<Item = &str> {
    let keys = match place {
        Place::Archived(_, item) => &item.keys[..],
        _ => &[],
    };
    keys.iter().map(String::as_str)
}

/// A thread's transcript is called `<id>-topic-<topic>.jsonl`.
fn without_topic(name: &str) -> &str {
    const UUID_LENGTH: usize = 36;
    match name.split_once("-topic-") {
        Some((id, _)) if id.len() == UUID_LENGTH => id,
        _ => name,
    }
}
