//! What changes of one session, and the trait of those who can write that.
use std::path::PathBuf;

use super::{
    database::DatabaseWriter, disk::Staged, files::FileWriter, plugin::PluginWriter, rewrite::Out,
    run::Run, sql::SqlWriter,
};
use crate::{
    history::{Change, item::Item},
    openclaw::{
        busy::{Activity, Tail},
        inventory::Inventory,
        store::{
            Backend, Fingerprint, Session, Store,
            export::{Originals, PartRole},
            files::Stamp,
            sqlite::SavedRow,
        },
        writing::WriterKind,
    },
    plan::entry::Swap,
    support::{
        bytes::Bytes,
        error::{Problem, Result},
        spool::Spool,
    },
    transcript::Transcript,
};

pub struct StoreEdit<'a> {
    pub store: &'a Store,
    pub id: String,
    /// The transcript or leftover; else the store's own path.
    pub path: PathBuf,
    /// `None` where no session is there yet, or it stays as it is.
    pub seen: Option<Seen<'a>>,
    pub kind: EditKind,
    pub swaps: Vec<Swap>,
    /// For the run's record.
    pub change: Option<Change>,
    pub backups: Vec<Staged>,
    pub result: Result<()>,
    /// The store may have changed, even if the result is an error.
    pub is_begun: bool,
    pub is_handed_to_plugin: bool,
}

/// A session as it was read.
pub struct Seen<'a> {
    pub session: &'a Session,
    pub fingerprint: Fingerprint,
    pub tail: Tail,
}

pub enum EditKind {
    Replace(Content),
    Remove(Originals),
    Add(Content),
}

/// What goes into a store: as files that wait beside their place, or else in memory.
#[derive(Default)]
pub struct Content {
    pub files: Vec<Staged>,
    pub parts: Vec<(PartRole, Bytes)>,
    /// Rows to put back where OpenClaw has pruned them.
    pub owning_rows: Vec<SavedRow>,
}

pub trait Writer {
    /// Renders a new transcript, and returns it as read back.
    fn stage(
        &self,
        _: &Session,
        write: &dyn Fn(Out) -> Result<()>,
    ) -> Result<(Option<Staged>, Bytes)> {
        Ok((None, Spool::of(|spool| write(spool))?))
    }

    /// Prepares the parts of an archived item, and says where it will be.
    fn stage_parts(&self, item: &Item, parts: Vec<Bytes>) -> Result<(Content, PathBuf)>;

    /// Says who would write this transcript. Fails where nobody could.
    fn accepts(&self, _: &Transcript) -> Result<WriterKind> {
        Ok(WriterKind::File)
    }

    /// Keeps the gateway away until the writer is dropped, where there is a way to.
    fn lock(&mut self, _: &StoreEdit) -> Result<()> {
        Ok(())
    }

    /// Makes each edit, provided that its session is still as it was seen.
    fn write(&mut self, edits: &mut [&mut StoreEdit]) -> Result<()>;
}

pub fn writer_for<'a>(
    run: &'a Run,
    inventory: &'a Inventory,
    store: &'a Store,
) -> Box<dyn Writer + 'a> {
    match &store.backend {
        Backend::Files(files) => Box::new(FileWriter {
            run,
            inventory,
            store,
            files,
            locks: None,
        }),
        Backend::Sqlite(database) => Box::new(DatabaseWriter {
            sql: SqlWriter {
                inventory,
                database,
            },
            plugin: PluginWriter {
                run,
                inventory,
                store,
                database,
            },
        }),
    }
}

impl<'a> StoreEdit<'a> {
    pub fn new(store: &'a Store, id: &str, path: PathBuf, kind: EditKind) -> Self {
        Self {
            store,
            id: id.to_owned(),
            path,
            seen: None,
            kind,
            swaps: Vec::new(),
            change: None,
            backups: Vec::new(),
            result: Ok(()),
            is_begun: false,
            is_handed_to_plugin: false,
        }
    }

    /// Takes one more step, unless an earlier one has failed.
    pub fn then(&mut self, step: impl FnOnce(&mut Self) -> Result<()>) {
        if self.result.is_ok() {
            self.result = step(self);
        }
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.swaps.iter().map(|swap| swap.key.as_str())
    }

    /// Fails as busy unless the store is as it was when the edit was planned, and no turn is in flight.
    pub fn recheck(&self, inventory: &Inventory) -> Result<()> {
        for swap in &self.swaps {
            if self.store.entry(&swap.key)? != swap.before {
                return Err(Problem::changed_meanwhile());
            }
        }
        if let EditKind::Remove(originals) = &self.kind
            && originals
                .files
                .iter()
                .any(|(path, stamp)| Stamp::at(path) != Some(*stamp))
        {
            return Err(Problem::changed_meanwhile());
        }
        let session = self.seen.as_ref().map(|seen| seen.session);
        let (fingerprint, activity) = self.store.look_at(&self.id, session)?;
        self.ensure_as_seen(inventory, fingerprint, &activity)
    }

    pub fn ensure_as_seen(
        &self,
        inventory: &Inventory,
        fingerprint: Option<Fingerprint>,
        activity: &Activity,
    ) -> Result<()> {
        match &self.seen {
            Some(seen) => {
                inventory.ensure_idle(activity, seen.tail)?;
                if fingerprint.as_ref() != Some(&seen.fingerprint)
                    || activity.keys().count() != self.swaps.len()
                {
                    return Err(Problem::changed_meanwhile());
                }
            }
            None if self.swaps.is_empty() => {}
            None => inventory.ensure_idle(activity, Tail::default())?,
        }
        inventory.ensure_no_job_runs(self.keys())
    }
}

impl Content {
    pub fn of_role(&self, wanted: PartRole) -> impl Iterator<Item = &[u8]> {
        self.parts
            .iter()
            .filter(move |(role, _)| *role == wanted)
            .map(|(_, bytes)| &**bytes)
    }
}
