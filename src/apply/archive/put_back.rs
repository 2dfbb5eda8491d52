//! Puts an item's content in its store: files first, then entries. Nothing in its place is ever overwritten.
use std::collections::BTreeSet;

use foldhash::HashSet;

use super::{
    restore::Purpose,
    returning::{Returning, has_successor},
};
use crate::{
    apply::{
        disk::{self, Staged},
        files::{
            index::{self, IndexFile, Swap},
            locks::Locks,
        },
        rounds::sift,
        run::Run,
        sql::{Edit, Writer},
    },
    history::{Change, Moved, item::PartRole},
    openclaw::{
        busy::Tail,
        inventory::Inventory,
        keys,
        store::{
            Entry, Store,
            files::{self, lock},
            sqlite::Database,
        },
    },
    plan::entry,
    support::{
        error::{Problem, Result},
        paths::folder_of,
        time::{HOUR, Time},
    },
};

pub fn commit(
    run: &Run,
    inventory: &Inventory,
    mut returning: Vec<Result<Returning>>,
    purpose: Purpose,
) -> Vec<Result<()>> {
    let stores = inventory.stores.iter().chain([&inventory.unindexed]);
    for store in stores.filter(|_| !run.dry_run) {
        let is_of_store = |slot: &&mut Result<Returning>| {
            slot.as_ref().is_ok_and(|one| one.store.id() == store.id())
        };
        let mut batch = Batch {
            run,
            purpose,
            slots: returning.iter_mut().filter(is_of_store).collect(),
        };
        let committed = match store.database() {
            _ if batch.slots.is_empty() => Ok(()),
            Some(database) => batch.commit_rows(database, inventory),
            None => batch.commit_files(store, inventory),
        };
        if let Err(problem) = committed {
            batch.keep(|_| Err(problem.clone()));
        }
    }
    returning.into_iter().map(|slot| slot.map(drop)).collect()
}

/// What returns to one store.
struct Batch<'b, 'a> {
    run: &'b Run,
    purpose: Purpose,
    slots: Vec<&'b mut Result<Returning<'a>>>,
}

impl<'a> Batch<'_, 'a> {
    fn keep(&mut self, step: impl FnMut(&mut Returning<'a>) -> Result<()>) {
        sift(self.slots.iter_mut().map(|slot| &mut **slot), step);
        self.slots.retain(|slot| slot.is_ok());
    }

    fn pending(&self) -> impl Iterator<Item = &Returning<'a>> {
        self.slots.iter().flat_map(|slot| slot.as_ref())
    }

    /// Returns the number of the first change, where they are recorded.
    fn record(&self) -> Result<Option<usize>> {
        let change = |one: &Returning| {
            Change::Unarchived(Moved::of(one.item, self.run.state.relative(&one.path)))
        };
        (self.purpose == Purpose::Restore)
            .then(|| self.run.record(self.pending().map(change).collect(), &[]))
            .transpose()
    }

    /// Works out the entries from the store as it is now. `is_in_use` says whether another session's entry has a conversation.
    fn plan_swaps(
        &mut self,
        current_of: impl Fn(&str) -> Result<Option<String>>,
        is_in_use: impl Fn(&Entry) -> bool,
    ) {
        let (run, renewed) = (self.run, (self.purpose == Purpose::Restore).then(Time::now));
        let mut claimed = HashSet::default();
        self.keep(|one| {
            let file = one
                .store
                .files()
                .and(one.item.part(PartRole::Main))
                .and(one.path.to_str());
            for (key, saved) in std::mem::take(&mut one.saved.entries) {
                let before = current_of(&key)?;
                let holder = before.as_deref().map(|entry| Entry::parse(&key, entry));
                let is_starting = |entry: &Entry| {
                    (entry.is_running || entry.owes_reply)
                        && Time::now().since(entry.updated) < HOUR
                };
                // The entry that stayed behind keeps its id, so a fresh turn on it has no file to show yet.
                let is_touched =
                    |entry: &Entry| entry.updated != Entry::parse(&key, saved.get()).updated;
                if file.is_some()
                    && holder.as_ref().is_some_and(|entry| {
                        entry.session_id == one.item.id && is_touched(entry) && is_starting(entry)
                    })
                {
                    return Err(Problem::busy("a turn is running"));
                }
                let other = holder.filter(|entry| entry.session_id != one.item.id);
                // A job's key moves on with every run, and stays with the newest.
                if !claimed.insert(key.clone()) || (other.is_some() && keys::is_cron(&key)) {
                    continue;
                }
                if other.is_some_and(|other| is_starting(&other) || is_in_use(&other)) {
                    return Err(has_successor(run, one.item));
                }
                one.swaps.push(Swap {
                    after: Some(entry::reinstated(
                        saved.get(),
                        before.as_deref(),
                        file,
                        renewed,
                    )),
                    key,
                    before,
                });
            }
            Ok(())
        });
    }

    fn commit_files(&mut self, store: &Store, inventory: &Inventory) -> Result<()> {
        let staged: Vec<_> = self.pending().flat_map(|one| &one.files).collect();
        let folders: BTreeSet<_> = staged
            .iter()
            .map(|file| folder_of(file.target()).to_owned())
            .collect();
        disk::sync_each(&staged, |file| file.sync())
            .into_iter()
            .collect::<Result<()>>()?;

        let owner = self.run.state.owner;
        let mut locks = Locks::new(owner);
        self.keep(|one| {
            if one.saved.entries.is_empty() || one.item.part(PartRole::Main).is_none() {
                Ok(())
            } else {
                locks.take(&one.path)
            }
        });
        self.keep(|one| inventory.ensure_no_job_runs(one.item.keys.iter().map(String::as_str)));
        let has_entries = self.pending().any(|one| !one.saved.entries.is_empty());
        let index = store
            .files()
            .and_then(|files| files.index.as_deref())
            .filter(|_| has_entries);
        let index = index
            .map(|path| IndexFile::read(path).map(|snapshot| (path, snapshot)))
            .transpose()?;
        if let Some((path, snapshot)) = &index {
            let is_in_use = |entry: &Entry| {
                let transcript = path.with_file_name(files::transcript_name(entry));
                transcript.exists() || lock::is_held(&lock::path_for(&transcript))
            };
            self.plan_swaps(|key| Ok(snapshot.entry(key)), is_in_use);
        }
        self.record()?;

        // The main file goes first: once it is there, the next run finishes the rest.
        self.keep(|one| {
            std::mem::take(&mut one.files)
                .into_iter()
                .rev()
                .try_for_each(Staged::create)
        });
        folders.iter().try_for_each(|folder| disk::sync(folder))?;
        let Some((files, (_, snapshot))) = store.files().zip(index) else {
            return Ok(());
        };
        let groups: Vec<_> = self.pending().map(|one| one.swaps.as_slice()).collect();
        let mut made =
            index::swap(self.run, files, inventory, Some(snapshot), &groups)?.into_iter();
        self.keep(|_| {
            if made.next() == Some(true) {
                Ok(())
            } else {
                Err(Problem::busy("a message arrived meanwhile"))
            }
        });
        Ok(())
    }

    fn commit_rows(&mut self, database: &Database, inventory: &Inventory) -> Result<()> {
        self.plan_swaps(
            |key| database.entry(key),
            |entry| {
                database
                    .stored_bytes(&entry.session_id)
                    .is_ok_and(|bytes| bytes > 0)
            },
        );
        let mut writer = Writer::open(database, inventory)?;
        let (run, first) = (self.run, self.record()?);
        let mut numbers = first.into_iter().flat_map(|first| first..);
        self.keep(|one| {
            let number = numbers.next();
            one.write_rows(run, inventory, database, &mut writer)
                .inspect_err(|_| _ = run.withdraw(number.as_slice()))
        });
        writer.finish();
        Ok(())
    }
}

impl Returning<'_> {
    fn write_rows(
        &self,
        run: &Run,
        inventory: &Inventory,
        database: &Database,
        writer: &mut Writer,
    ) -> Result<()> {
        let status = database.writable_status(&self.item.id)?;
        if !self.swaps.is_empty() {
            inventory.ensure_idle(&status.activity(), Tail::default())?;
        }
        let part = |role| {
            self.item
                .parts
                .iter()
                .position(|part| part.role == role)
                .map_or(&[][..], |at| &self.contents[at..=at])
        };
        let transcript = part(PartRole::Main).first();
        // Events that were there at the listing have been found to be the item's own.
        if transcript.is_some()
            && !status.version.is_empty()
            && self.store.find(&self.item.id).is_none()
        {
            return Err(has_successor(run, self.item));
        }
        let edit = Edit {
            transcript: transcript
                .filter(|_| status.version.is_empty())
                .map(|transcript| (&**transcript, part(PartRole::Rows))),
            entries: &self.swaps,
            lost_rows: &self.saved.rows,
            traces_to_add: part(PartRole::Traces).first().map_or(&[], |lines| lines),
            ..Edit::default()
        };
        writer.write(&self.item.id, Some(&status), &edit)
    }
}
