//! The steps of a restore that move whole sessions: into the archive, and out of it.
use std::path::Path;

use foldhash::{HashMap, HashSet};
use indicatif::ProgressBar;

use super::{Restorer, request::Archived};
use crate::{
    apply::{
        self,
        archive::restore::{self, Purpose},
    },
    history::{Moved, catalogue::Catalogue, item::Item, packs},
    openclaw::{inventory::Inventory, keys, store::Store},
    plan::{
        archive::{Candidate, What},
        restore::undo,
    },
    support::{
        error::{Problem, Result},
        time::Time,
    },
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
    restore::in_the_way(item, store, inventory)
        .into_iter()
        .map(|session| candidate(store, What::Session(session)))
        .collect()
}

impl Restorer<'_> {
    /// Archives again what an undone restore brought back.
    pub(super) fn put_away(&mut self, inventory: &Inventory, returned: &[&Moved]) {
        let files = inventory.stores.iter().flat_map(|store| {
            store
                .leftovers
                .iter()
                .map(move |file| (file.path.as_path(), (store, file)))
        });
        let files: HashMap<&Path, _> = files.collect();
        let mut candidates = Vec::new();
        for moved in returned {
            let path = inventory.state.root.join(&moved.path);
            let in_store = |store| {
                let by_id = || match Store::database(store) {
                    Some(_) if moved.is_leftover => Some(What::Traces(moved.id.clone(), 0)),
                    Some(_) => store.find(&moved.id).map(What::Session),
                    None => store.unfiled_entry(moved.keys.first()?).map(What::Entry),
                };
                let what = if store.path == path {
                    by_id()
                } else {
                    store.find(path.to_str()?).map(What::Session)
                };
                Some(candidate(store, what?))
            };
            let leftover = files
                .get(path.as_path())
                .map(|&(store, file)| candidate(store, What::Leftover(file)));
            match leftover.or_else(|| inventory.stores.iter().find_map(in_store)) {
                Some(found) => candidates.push(found),
                None => self.report.already(&moved.agent, &moved.id, &path),
            }
        }
        for (candidate, result) in candidates.iter().zip(self.archive(inventory, &candidates)) {
            self.report.note(
                candidate.agent(),
                candidate.id(),
                candidate.path(),
                result.map(|_| Some("back in the archive".into())),
            );
        }
    }

    /// Archives the sessions that stand in the items' way, but only for an item that can be read.
    /// Returns the items that are still to be brought back.
    pub(super) fn make_way(
        &mut self,
        inventory: &Inventory,
        catalogues: &[Catalogue],
        wanted: Vec<Archived>,
    ) -> Vec<Archived> {
        let (mut left, mut displaced, mut seen) = (Vec::new(), Vec::new(), HashSet::default());
        for archived in wanted {
            let catalogue = &catalogues[archived.catalogue];
            let item = &catalogue.items[archived.item];
            let others = if item.is_archived() {
                displaced_by(item, inventory)
            } else {
                Vec::new()
            };
            if !others.is_empty() {
                let readable: Result<()> = packs::read_each(catalogue, &[item], |_, _| Ok(()))
                    .into_iter()
                    .collect();
                if readable.is_ok() {
                    displaced.extend(others.into_iter().filter(|other| {
                        seen.insert((other.path().to_owned(), other.id().to_owned()))
                    }));
                }
                // A dry run makes no way, so it must not go on to find the way blocked.
                if readable.is_err() || self.run.dry_run {
                    self.report.note(
                        &item.agent,
                        &item.id,
                        &catalogue.folder,
                        readable.map(|()| None),
                    );
                    continue;
                }
            }
            left.push(archived);
        }
        self.displace(inventory, &displaced);
        left
    }

    pub(super) fn displace(&mut self, inventory: &Inventory, candidates: &[Candidate]) {
        for (candidate, result) in candidates.iter().zip(self.archive(inventory, candidates)) {
            match result {
                Ok(_) => self.report.displaced.push(candidate.id().to_owned()),
                Err(problem) => self.report.note(
                    candidate.agent(),
                    candidate.id(),
                    candidate.path(),
                    Err(problem),
                ),
            }
        }
    }

    fn archive(&self, inventory: &Inventory, candidates: &[Candidate]) -> Vec<Result<Option<u64>>> {
        apply::archive::archive(
            self.run,
            inventory,
            candidates,
            true,
            &ProgressBar::hidden(),
        )
    }

    pub(super) fn note_unlisted(&mut self, inventory: &Inventory, unlisted: &[&Moved]) {
        let stores = || inventory.stores.iter().filter(|_| !unlisted.is_empty());
        let sessions = stores()
            .flat_map(|store| &store.sessions)
            .map(|session| session.id.as_str());
        let entries = stores()
            .flat_map(|store| &store.unfiled)
            .filter(|entry| keys::is_cron_run(&entry.key))
            .map(|entry| entry.session_id.as_str());
        let present: HashSet<_> = sessions
            .chain(entries)
            .chain(
                stores()
                    .flat_map(|store| &store.leftovers)
                    .map(|file| file.name()),
            )
            .collect();
        for moved in unlisted {
            let folder = inventory.state.root.join(&moved.path);
            if present.contains(moved.id.as_str()) {
                self.report.already(&moved.agent, &moved.id, &folder);
            } else {
                let problem = Problem::new("", format!("{} is no longer in the archive", moved.id))
                    .hint("it has been purged; only a backup of your own can bring it back");
                self.report
                    .note(&moved.agent, &moved.id, &folder, Err(problem));
            }
        }
    }

    /// After archiving, so that writing a catalogue loses none of its new items.
    pub(super) fn catch_up(&mut self, catalogues: &mut [Catalogue]) -> Result<()> {
        catalogues.iter_mut().try_for_each(|catalogue| {
            Catalogue::read(&catalogue.folder).map(|now| catalogue.catch_up(now))
        })
    }

    pub(super) fn bring_back(
        &mut self,
        inventory: &Inventory,
        catalogues: &mut [Catalogue],
        archived: &[Archived],
    ) {
        for (at, catalogue) in catalogues.iter_mut().enumerate() {
            let numbers = archived
                .iter()
                .filter(|archived| archived.catalogue == at)
                .map(|archived| archived.item);
            let (numbers, back): (Vec<_>, Vec<_>) =
                numbers.partition(|&number| catalogue.items[number].is_archived());
            for item in back.into_iter().map(|number| &catalogue.items[number]) {
                self.report
                    .already(&item.agent, &item.id, &catalogue.folder);
            }
            let results =
                restore::from_catalogue(self.run, inventory, catalogue, &numbers, Purpose::Restore);
            self.report.sessions.reserve_exact(results.len());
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
                let remark = (item.keys.is_empty() && item.leftover.is_none())
                    .then(|| "no chat's key names it".to_owned());
                self.report
                    .note(&item.agent, &item.id, &source, result.map(|()| remark));
            }
        }
    }
}
