//! The last steps of a rewrite, in the order that survives a crash between any
//! two: sync, lock, recheck, name the backup, record the change, make it.
use std::{
    fs::{File, OpenOptions},
    io::{self, Seek, SeekFrom},
    path::Path,
};

use super::{
    disk::{self, Staged},
    files::{
        index::{self, Swap},
        locks::Locks,
    },
    run::Run,
    sql::{self, Writer},
    state_lock,
};
use crate::{
    history::{Change, Digest, EntryChange, Rewrite},
    openclaw::{
        busy::Tail,
        inventory::Inventory,
        select::Selected,
        store::{
            Backend, Fingerprint,
            files::{Files, Stamp},
            sqlite::Database,
        },
    },
    plan::entry::EntryEdit,
    support::{
        bytes::Bytes,
        error::{At, Problem, Result},
        paths::folder_of,
    },
};

/// A rewrite that is staged and backed up.
pub struct Ready<'a> {
    pub target: Selected<'a>,
    pub seen: Fingerprint,
    pub tail: Tail,
    pub content: Content,
    pub backups: Vec<Staged>,
    pub usage: Vec<u8>,
    pub entries: EntryEdit,
    pub change: Rewrite,
}

pub enum Content {
    File(Staged),
    /// With the `.rows` that say how its events were stored.
    Rows {
        transcript: Bytes,
        known: Vec<Bytes>,
    },
}

/// Rewrites on their way to the commit. One that fails a step drops out, and the others go on.
struct Batch<'a, 'r> {
    run: &'r Run,
    items: Vec<Item<'a>>,
    results: &'r mut [Result<()>],
}

struct Item<'a> {
    at: usize,
    ready: Ready<'a>,
    swaps: Vec<Swap>,
    /// In the run's record, once it is there.
    number: Option<usize>,
}

/// One result for each of `ready`.
pub fn all(run: &Run, ready: Vec<Option<Ready>>) -> Vec<Result<()>> {
    let mut results: Vec<_> = ready.iter().map(|_| Ok(())).collect();
    let items = ready.into_iter().enumerate().filter_map(|(at, ready)| {
        Some(Item {
            at,
            ready: ready?,
            swaps: Vec::new(),
            number: None,
        })
    });
    let mut batch = Batch {
        run,
        items: items.collect(),
        results: &mut results,
    };
    batch.sync();

    let mut items = batch.items;
    while let Some(Selected {
        store, inventory, ..
    }) = items.first().map(|item| item.ready.target)
    {
        let of_store = items
            .extract_if(.., |item| item.ready.target.store.id() == store.id())
            .collect();
        let mut batch = Batch {
            run,
            items: of_store,
            results: &mut results,
        };
        let committed = state_lock::carry_on().and_then(|()| match &store.backend {
            Backend::Files(files) => batch.commit_files(files, inventory),
            Backend::Sqlite(database) => batch.commit_rows(database, inventory),
        });
        if let Err(problem) = committed {
            batch.keep(|_| Err(problem.clone()));
        }
    }
    results
}

impl<'a> Batch<'a, '_> {
    /// Drops the items that fail `step`.
    fn keep(&mut self, mut step: impl FnMut(&mut Item<'a>) -> Result<()>) {
        let mut fails = |item: &mut Item<'a>| {
            step(item)
                .map_err(|problem| self.results[item.at] = Err(problem))
                .is_err()
        };
        let failed: Vec<_> = self.items.extract_if(.., |item| fails(item)).collect();
        // Once an entry may have changed, the record must stay, so that it can be undone.
        let untouched: Vec<_> = failed
            .iter()
            .filter(|item| item.number.is_none() || item.swaps.is_empty())
            .collect();
        if self.run.withdraw(
            &untouched
                .iter()
                .filter_map(|item| item.number)
                .collect::<Vec<_>>(),
        ) {
            let named = untouched
                .iter()
                .filter(|item| item.ready.backups.is_empty())
                .map(|item| &item.ready.change);
            named
                .flat_map(|change| change.rows.iter().chain([&change.backup]))
                .for_each(|backup| self.run.backups.discard(backup));
        }
    }

    fn sync(&mut self) {
        fn files_of<'r>(ready: &'r Ready) -> impl Iterator<Item = &'r Staged> {
            ready
                .backups
                .iter()
                .chain(if let Content::File(staged) = &ready.content {
                    Some(staged)
                } else {
                    None
                })
        }
        let files: Vec<_> = self
            .items
            .iter()
            .flat_map(|item| files_of(&item.ready))
            .collect();
        let mut synced = disk::sync_each(&files, |file| file.sync()).into_iter();
        self.keep(|item| {
            synced
                .by_ref()
                .take(files_of(&item.ready).count())
                .fold(Ok(()), Result::and)
        });
    }

    fn record(&mut self) -> Result<()> {
        if self.items.is_empty() {
            return Ok(());
        }
        let backups: Vec<_> = self
            .items
            .iter_mut()
            .flat_map(|item| item.ready.backups.drain(..))
            .collect();
        self.run.backups.keep(backups)?;
        let usage: Vec<_> = self
            .items
            .iter_mut()
            .flat_map(|item| std::mem::take(&mut item.ready.usage))
            .collect();
        let first = self.run.record(
            self.items
                .iter()
                .map(|item| Change::Rewrite(Box::new(item.ready.change.clone())))
                .collect(),
            &usage,
        )?;
        self.items
            .iter_mut()
            .zip(first..)
            .for_each(|(item, number)| item.number = Some(number));
        Ok(())
    }

    /// The index goes first: cleared counters beside the old transcript do no harm, stale ones beside the new do.
    fn commit_files(&mut self, files: &Files, inventory: &Inventory) -> Result<()> {
        let owner = self.run.state.owner;
        let mut locks = Locks::new(owner);
        let mut index = None;
        self.keep(|item| {
            let Ready { target, tail, .. } = item.ready;
            locks.take(&target.session.path)?;
            item.ensure_unchanged(&target.session.path)?;
            let activity = target.store.activity(target.session)?;
            target.inventory.ensure_idle(&activity, tail)?;
            if let Some(path) = files
                .index
                .as_ref()
                .filter(|_| !activity.entries.is_empty())
            {
                let read = index
                    .take()
                    .map_or_else(|| index::IndexFile::read(path), Ok)?;
                let index = index.insert(read);
                item.plan_swaps(
                    activity
                        .entries
                        .into_iter()
                        .filter_map(|entry| Some((index.entry(&entry.key)?, entry.key))),
                );
            }
            Ok(())
        });
        self.record()?;

        let groups: Vec<_> = self
            .items
            .iter()
            .map(|item| item.swaps.as_slice())
            .collect();
        let mut made = index::swap(self.run, files, inventory, index, &groups)?.into_iter();
        self.keep(|item| {
            if made.next() == Some(true) {
                Ok(())
            } else {
                Err(item.untouched(Problem::changed_meanwhile()))
            }
        });
        self.keep(|item| locks.still_hold().and_then(|()| item.replace_file()));
        let mut folders: Vec<_> = self
            .items
            .iter()
            .map(|item| folder_of(&item.ready.target.session.path))
            .collect();
        folders.dedup();
        if let Err(problem) = folders.into_iter().try_for_each(disk::sync) {
            // These changes are made, so their record stays.
            self.items
                .drain(..)
                .for_each(|item| self.results[item.at] = Err(problem.clone()));
        }
        Ok(())
    }

    fn commit_rows(&mut self, database: &Database, inventory: &Inventory) -> Result<()> {
        let mut statuses = foldhash::HashMap::default();
        self.keep(|item| {
            let status = database.writable_status(&item.ready.target.session.id)?;
            if Fingerprint::Rows(status.version.clone()) != item.ready.seen {
                return Err(Problem::changed_meanwhile());
            }
            let Ready { target, tail, .. } = item.ready;
            target.inventory.ensure_idle(&status.activity(), tail)?;
            item.plan_swaps(
                status
                    .entries
                    .iter()
                    .map(|(key, entry)| (entry.clone(), key.clone())),
            );
            statuses.insert(item.at, status);
            Ok(())
        });
        if self.items.is_empty() {
            return Ok(());
        }
        let mut writer = Writer::open(database, inventory)?;
        self.record()?;
        self.keep(|item| {
            let Content::Rows { transcript, known } = &item.ready.content else {
                unreachable!("a database stages rows")
            };
            let edit = sql::Edit {
                transcript: Some((transcript, known)),
                entries: &item.swaps,
                ..sql::Edit::default()
            };
            writer
                .write(&item.ready.target.session.id, statuses.get(&item.at), &edit)
                .map_err(|problem| item.untouched(problem))
        });
        writer.finish();
        Ok(())
    }
}

impl Item<'_> {
    fn plan_swaps(&mut self, entries: impl Iterator<Item = (String, String)>) {
        let swap = |(entry, key): (String, String)| Swap {
            after: Some(self.ready.entries.apply(&key, &entry)),
            before: Some(entry),
            key,
        };
        let swaps: Vec<_> = entries.map(swap).collect();
        // Unchanged ones too: a chat that is deleted later comes back with its settings.
        let recorded = |swap: &Swap| {
            Some(EntryChange {
                key: swap.key.clone(),
                before: swap.before.clone()?,
                after: Digest::of(swap.after.as_ref()?.as_bytes()),
            })
        };
        self.ready.change.entries = swaps.iter().filter_map(recorded).collect();
        self.swaps = swaps
            .into_iter()
            .filter(|swap| swap.before != swap.after)
            .collect();
    }

    /// For a failure that is known to have left the entries as they were.
    fn untouched(&mut self, problem: Problem) -> Problem {
        self.swaps.clear();
        problem
    }

    fn ensure_unchanged(&self, path: &Path) -> Result<()> {
        if Stamp::at(path).map(Fingerprint::File).as_ref() == Some(&self.ready.seen) {
            Ok(())
        } else {
            Err(Problem::changed_meanwhile())
        }
    }

    fn replace_file(&mut self) -> Result<()> {
        let path = &self.ready.target.session.path;
        let mut old = File::open(path).at(path, "read it")?;
        self.ensure_unchanged(path)?;
        let nothing = Content::Rows {
            transcript: Bytes::Owned(Vec::new()),
            known: Vec::new(),
        };
        let Content::File(staged) = std::mem::replace(&mut self.ready.content, nothing) else {
            unreachable!("a file store stages files")
        };
        staged.replace()?;
        // A writer that ignores the lock may have appended between the last look and the rename.
        let seen = self.ready.change.backup.content.bytes;
        if old.metadata().is_ok_and(|now| now.len() > seen) {
            let _ = old
                .seek(SeekFrom::Start(seen))
                .and_then(|_| io::copy(&mut old, &mut OpenOptions::new().append(true).open(path)?));
        }
        Ok(())
    }
}
