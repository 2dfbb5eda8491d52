//! Deletes every copy of a session but its live transcript.
//!
//! What tells whose a copy is goes last: traces, then the records of runs. So after a crash the same command finishes the job.
mod archives;
mod backups;
mod records;
mod remaining;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use foldhash::HashSet;
pub use remaining::Remaining;
use serde::Serialize;

use super::{
    commit, disk,
    edit::{EditKind, Seen, StoreEdit},
    run::Run,
    sql::SqlWriter,
    state_lock,
};
use crate::{
    openclaw::{
        busy::Tail,
        store::{FileKind, Session, Store, export::Originals, files::Stamp},
        writing::WriterKind,
    },
    search::copies::{Conversation, Place, Stored},
    support::{
        error::{Problem, ProblemKind, Result},
        paths::folder_of,
        time::Time,
    },
    transcript::Transcript,
};

/// A copy that has gone, or would. Its file may hold other sessions too, which stay.
#[derive(Serialize)]
pub struct Removed {
    pub kind: String,
    pub path: PathBuf,
    pub bytes: u64,
}

#[derive(Default)]
pub struct Forgotten {
    pub removed: Vec<Removed>,
    pub remaining: Vec<Remaining>,
    pub errors: Vec<Problem>,
}

pub struct Forgetting<'a> {
    run: &'a Run,
    stored: &'a Stored<'a>,
    conversations: &'a [&'a Conversation<'a>],
    done: Forgotten,
    /// Those that have lost a file since they were last synced.
    folders: BTreeSet<PathBuf>,
}

impl<'a> Forgetting<'a> {
    /// The conversations are of one state folder.
    pub fn all(run: &'a Run, conversations: &'a [&'a Conversation<'a>]) -> Forgotten {
        let mut forgetting = Self {
            run,
            stored: conversations[0].stored,
            conversations,
            done: Forgotten::default(),
            folders: BTreeSet::new(),
        };
        forgetting.note_what_remains();
        forgetting.remove_from_stores();
        forgetting.erase_in_databases();
        forgetting.remove_files(|kind| kind != FileKind::Trace);
        let unreached = forgetting.remove_backups();
        forgetting.remove_from_archives();
        forgetting.sync();
        let has_failed = forgetting.done.errors.iter().any(Problem::is_failure);
        if !has_failed {
            forgetting.remove_files(|kind| kind == FileKind::Trace);
            forgetting.sync();
        }
        forgetting.remove_from_records(&unreached, has_failed);
        forgetting.done
    }

    fn places(&self) -> impl Iterator<Item = Place<'a>> + use<'a> {
        self.conversations.iter().flat_map(|one| one.places())
    }

    fn remove_files(&mut self, is_due: impl Fn(FileKind) -> bool) {
        let mut seen = HashSet::default();
        for place in self.places() {
            if let Place::File(file) = place
                && is_due(file.kind)
                && seen.insert(&file.path)
            {
                // OpenClaw's own backups are told from ocm's.
                let kind = if file.kind == FileKind::Trace {
                    "trace"
                } else {
                    "leftover"
                };
                self.remove(kind, &file.path);
            }
        }
    }

    /// Transcripts that no entry names any more, and a database's trace rows.
    fn remove_from_stores(&mut self) {
        let mut edits = Vec::new();
        for conversation in self.conversations {
            let mut removals = Vec::new();
            for place in conversation.places() {
                if let Place::Session(store, session) = place
                    && !remaining::stays(session)
                {
                    removals.push(transcript_removal(store, session).map(Some));
                }
            }
            let stores = self
                .stored
                .inventory
                .stores
                .iter()
                .filter(|store| store.agent == conversation.agent);
            removals.extend(stores.map(|store| trace_removal(store, &conversation.id)));
            for removal in removals {
                match removal {
                    Ok(Some((edit, _)))
                        if self.stored.inventory.writer_of(edit.store) == WriterKind::Plugin =>
                    {
                        self.remains(&edit.store.path, "its traces and earlier transcripts, which the plugin cannot delete; deleting the chat in OpenClaw does");
                    }
                    Ok(edit) => edits.extend(edit),
                    Err(problem) => self.done.errors.push(problem),
                }
            }
        }
        commit::all(
            self.run,
            self.stored.inventory,
            edits.iter_mut().map(|(edit, _)| edit).collect(),
            &[],
        );
        for (edit, removed) in edits {
            let result = edit
                .result
                .map_err(|problem| problem.in_file(&removed.path));
            self.note(result, removed);
        }
    }

    fn erase_in_databases(&mut self) {
        let inventory = self.stored.inventory;
        for store in &inventory.stores {
            let Some(database) = store.database().filter(|_| {
                self.conversations
                    .iter()
                    .any(|one| one.agent == store.agent)
            }) else {
                continue;
            };
            self.remains(
                &store.path,
                "its unused space, until `openclaw doctor --session-sqlite compact` rebuilds it",
            );
            if inventory.writer_of(store) == WriterKind::Sql
                && let Err(problem) = self.write(|| {
                    SqlWriter {
                        inventory,
                        database,
                    }
                    .erase_deleted_words()
                })
            {
                self.fail(problem);
            }
        }
    }

    fn remove(&mut self, kind: &str, path: &Path) {
        let bytes = match path.symlink_metadata() {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return,
            metadata => metadata.map_or(0, |metadata| metadata.len()),
        };
        let result = self.write(|| disk::remove(path));
        self.folders.insert(folder_of(path).to_owned());
        self.note(result, Removed::new(kind, path, bytes))
    }

    fn write(&self, write: impl FnOnce() -> Result<()>) -> Result<()> {
        state_lock::carry_on().map_err(|problem| problem.of_kind(ProblemKind::Failed))?;
        self.run.unless_dry(write).map(drop)
    }

    fn note(&mut self, result: Result<()>, removed: Removed) {
        match result {
            Ok(()) => self.done.removed.push(removed),
            Err(problem) => self.fail(problem),
        }
    }

    fn fail(&mut self, problem: Problem) {
        let is_known =
            |known: &Problem| (&known.path, &known.message) == (&problem.path, &problem.message);
        if !self.done.errors.iter().any(is_known) {
            self.done.errors.push(problem);
        }
    }

    fn sync(&mut self) {
        for folder in std::mem::take(&mut self.folders) {
            if folder.exists()
                && let Err(problem) = self.write(|| disk::sync(&folder))
            {
                self.fail(problem);
            }
        }
    }
}

impl Removed {
    fn new(kind: &str, path: &Path, bytes: u64) -> Self {
        Self {
            kind: kind.to_owned(),
            path: path.to_owned(),
            bytes,
        }
    }
}

fn transcript_removal<'a>(
    store: &'a Store,
    session: &'a Session,
) -> Result<(StoreEdit<'a>, Removed)> {
    let (fingerprint, _) = store.look_at(&session.id, Some(session))?;
    let mut originals = Originals::default();
    if store.holds_file(session) {
        originals
            .files
            .extend(Stamp::at(&session.path).map(|stamp| (session.path.clone(), stamp)));
    }
    let mut edit = StoreEdit::new(
        store,
        &session.id,
        session.path.clone(),
        EditKind::Remove(originals),
    );
    edit.seen = Some(Seen {
        session,
        fingerprint: fingerprint.ok_or_else(Problem::changed_meanwhile)?,
        tail: Tail::of(&Transcript::read(&store.read_transcript(session)?)?),
    });
    Ok((edit, Removed::new("leftover", &session.path, session.bytes)))
}

fn trace_removal<'a>(store: &'a Store, id: &str) -> Result<Option<(StoreEdit<'a>, Removed)>> {
    let Some(database) = store.database() else {
        return Ok(None);
    };
    let (lines, traces) = database.traces(id, Time(i64::MAX))?;
    if traces.is_empty() {
        return Ok(None);
    }
    let originals = Originals {
        files: Vec::new(),
        traces,
    };
    let edit = StoreEdit::new(store, id, store.path.clone(), EditKind::Remove(originals));
    Ok(Some((
        edit,
        Removed::new("trace", &store.path, lines.len() as u64),
    )))
}
