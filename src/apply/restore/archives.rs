//! The steps of a restore that move whole sessions: into the archive, and out of it.
use std::{collections::BTreeMap, time::Duration};

use foldhash::{HashMap, HashSet};
use indicatif::ProgressBar;

use super::{
    Restorer,
    outcomes::Undone,
    unarchive::{self, Purpose},
};
use crate::{
    apply::archive::{self, Freed},
    history::{
        Checksum, Moved,
        catalogue::Catalogue,
        item::{Item, PartRole},
        packs,
    },
    openclaw::{inventory::Inventory, keys, store::Store},
    plan::{
        archive::{Candidate, What},
        restore::{
            request::{Archived, RestoreRequest},
            undo,
        },
    },
    support::{
        error::{Problem, Result},
        time::Time,
    },
    transcript::{Record, Transcript},
};

fn candidate<'a>(store: &'a Store, what: What<'a>) -> Candidate<'a> {
    Candidate {
        store,
        what,
        cutoff: Time(i64::MAX),
    }
}

/// The sessions that `--replace` archives for an item.
pub fn displaced_by<'a>(item: &Item, inventory: &'a Inventory) -> Vec<Candidate<'a>> {
    let Ok(store) = undo::home_of(item, inventory) else {
        return Vec::new();
    };
    let sessions = unarchive::in_the_way(item, store, inventory).into_iter();
    sessions
        .map(|session| candidate(store, What::Session(session)))
        .collect()
}

/// What came back to a store, unless it is a leftover file.
fn returned_to<'a>(
    store: &'a Store,
    moved: &Moved,
    inventory: &Inventory,
) -> Option<Candidate<'a>> {
    let path = inventory.state.root.join(&moved.path);
    let what = match store.find_at(&moved.id, &path) {
        _ if moved.is_leftover && store.path == path => What::Traces(moved.id.clone(), 0),
        Some(session) if session.path == path => What::Session(session),
        _ if store.path == path && !store.needs_every_entry() => {
            What::Entry(store.unfiled_entry(moved.keys.first()?)?)
        }
        _ => return None,
    };
    Some(candidate(store, what))
}

/// Refuses a session that has gained a message since it came back, with this content, at this time.
fn without_later_messages<'a>(
    candidate: Candidate<'a>,
    came_back: Time,
    content: Option<&Checksum>,
) -> Result<Candidate<'a>> {
    let What::Session(session) = candidate.what else {
        return Ok(candidate);
    };
    let cutoff = Time::now()
        .max(session.last_active())
        .plus(Duration::from_millis(1));
    let bytes = candidate.store.read_transcript(session)?;
    let transcript = Transcript::read(&bytes)?;
    let known = content.filter(|content| content.starts(&bytes));
    let is_later = |record: &Record| {
        record.at > came_back
            || known.is_some_and(|content| record.span().start as u64 >= content.bytes)
    };
    if transcript
        .records
        .iter()
        .any(|record| record.is_message() && is_later(record))
    {
        return Err(has_gone_on());
    }
    Ok(Candidate {
        cutoff,
        ..candidate
    })
}

fn has_gone_on() -> Problem {
    Problem::new(
        "",
        "it is back from the archive already, and the chat has gone on since",
    )
    .hint("`ocm archive` with its name puts it away, the new messages too")
    .needing_attention()
}

impl Restorer<'_> {
    /// Archives again what an undone restore brought back.
    pub(super) fn put_away(
        &mut self,
        inventory: &Inventory,
        catalogues: &[Catalogue],
        returned: &[(&Moved, Time)],
    ) {
        let items = catalogues.iter().flat_map(|catalogue| &catalogue.items);
        // A session can have come back several times, each time with other content.
        let mut contents = HashMap::<_, BTreeMap<_, _>>::default();
        for item in items {
            if let (Some(at), Some(main)) = (item.restored_at, item.part(PartRole::Main)) {
                contents
                    .entry((&item.agent, &item.id))
                    .or_default()
                    .insert(at, main.content);
            }
        }
        let mut leftovers = HashMap::default();
        for store in &inventory.stores {
            leftovers.extend(
                store
                    .leftovers
                    .iter()
                    .map(|file| (&file.path, candidate(store, What::Leftover(file)))),
            );
        }
        let mut candidates = Vec::new();
        for &(moved, at) in returned {
            let path = inventory.state.root.join(&moved.path);
            match leftovers.get(&path).cloned().or_else(|| {
                inventory
                    .stores
                    .iter()
                    .find_map(|store| returned_to(store, moved, inventory))
            }) {
                Some(found) => match without_later_messages(
                    found,
                    at,
                    contents
                        .get(&(&moved.agent, &moved.id))
                        .and_then(|times| Some(times.range(at..).next()?.1)),
                ) {
                    Ok(found) => candidates.push(found),
                    Err(problem) => {
                        self.outcomes
                            .note(&moved.agent, &moved.id, &path, Err(problem))
                    }
                },
                None => self
                    .outcomes
                    .note(&moved.agent, &moved.id, &path, Ok(Undone::Already)),
            }
        }
        for (one, freed) in candidates.iter().zip(self.archive(inventory, &candidates)) {
            let undone = freed
                .and_then(|freed| freed.ok_or_else(has_gone_on))
                .map(|_| Undone::Now(Some("back in the archive".into())));
            self.outcomes
                .note(one.agent(), one.id(), one.path(), undone);
        }
    }

    /// Archives the sessions that stand in the items' way, but only for an item that can be read.
    /// Returns the items that are still to be brought back.
    pub(super) fn make_way(
        &mut self,
        inventory: &Inventory,
        catalogues: &[Catalogue],
        mut wanted: Vec<Archived>,
    ) -> Vec<Archived> {
        let mut displaced = Vec::new();
        wanted.retain(|archived| {
            let catalogue = &catalogues[archived.catalogue];
            let item = &catalogue.items[archived.item];
            let others = if item.is_archived() {
                displaced_by(item, inventory)
            } else {
                Vec::new()
            };
            if others.is_empty() {
                return true;
            }
            let readable: Result<()> = packs::read_each(catalogue, &[item], |_, _| Ok(()))
                .into_iter()
                .collect();
            if readable.is_ok() {
                displaced.extend(others);
            }
            // A dry run makes no way, so it must not go on to find the way blocked.
            let goes_on = readable.is_ok() && !self.run.dry_run;
            if !goes_on {
                self.outcomes.note(
                    &item.agent,
                    &item.id,
                    &catalogue.folder,
                    readable.map(|()| Undone::Now(None)),
                );
            }
            goes_on
        });
        let mut seen = HashSet::default();
        displaced.retain(|one| seen.insert((one.path().to_owned(), one.id().to_owned())));
        self.displace(inventory, &displaced);
        wanted
    }

    pub(super) fn displace(&mut self, inventory: &Inventory, candidates: &[Candidate]) {
        for (one, freed) in candidates.iter().zip(self.archive(inventory, candidates)) {
            match freed {
                Ok(_) => self.outcomes.displaced.push(one.id().to_owned()),
                Err(problem) => self
                    .outcomes
                    .note(one.agent(), one.id(), one.path(), Err(problem)),
            }
        }
    }

    fn archive(&self, inventory: &Inventory, candidates: &[Candidate]) -> Vec<Freed> {
        archive::archive(
            self.run,
            inventory,
            candidates,
            true,
            &ProgressBar::hidden(),
        )
    }

    pub(super) fn note_unlisted(&mut self, inventory: &Inventory, unlisted: &[&Moved]) {
        if unlisted.is_empty() {
            return;
        }
        let mut present = HashSet::default();
        for store in &inventory.stores {
            present.extend(store.sessions.iter().map(|session| session.id.as_str()));
            present.extend(
                store
                    .unfiled
                    .iter()
                    .filter(|entry| keys::is_one_off(&entry.key))
                    .map(|entry| entry.session_id.as_str()),
            );
            present.extend(store.leftovers.iter().map(|file| file.name()));
        }
        for moved in unlisted {
            let undone = if present.contains(moved.id.as_str()) {
                Ok(Undone::Already)
            } else {
                Err(
                    Problem::new("", format!("{} is no longer in the archive", moved.id))
                        .hint("it has been purged; only a backup of your own can bring it back"),
                )
            };
            self.outcomes.note(
                &moved.agent,
                &moved.id,
                &inventory.state.root.join(&moved.path),
                undone,
            );
        }
    }

    pub(super) fn bring_back(
        &mut self,
        inventory: &Inventory,
        catalogues: &mut [Catalogue],
        request: &RestoreRequest,
    ) {
        for (at, catalogue) in catalogues.iter_mut().enumerate() {
            let (numbers, back): (Vec<_>, Vec<_>) = request
                .items_of(at)
                .partition(|&number| catalogue.items[number].is_archived());
            for item in back.into_iter().map(|number| &catalogue.items[number]) {
                self.outcomes.note(
                    &item.agent,
                    &item.id,
                    &catalogue.folder,
                    Ok(Undone::Already),
                );
            }
            let results = unarchive::from_catalogue(
                self.run,
                inventory,
                catalogue,
                &numbers,
                Purpose::Restore,
            );
            self.outcomes.sessions.reserve_exact(results.len());
            for (item, result) in numbers
                .into_iter()
                .map(|number| &catalogue.items[number])
                .zip(results)
            {
                let source = item
                    .frame
                    .as_ref()
                    .map_or(catalogue.folder.clone(), |frame| {
                        catalogue.folder.join(&frame.pack)
                    });
                let is_keyless = item.keys.is_empty() && item.leftover.is_none();
                let remark = if is_keyless {
                    Some("no chat's key names it".to_owned())
                } else {
                    None
                };
                self.outcomes.note(
                    &item.agent,
                    &item.id,
                    &source,
                    result.map(|()| Undone::Now(remark)),
                );
            }
        }
    }
}
