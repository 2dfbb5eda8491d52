//! The seam between the two kinds of store. Either lends a session as JSON
//! Lines, so reading, planning and reporting never ask which kind it is.
mod attributes;
mod entry;
pub mod files;
pub mod names;
pub mod sqlite;

use std::path::{Path, PathBuf};

pub use attributes::Attributes;
pub use entry::Entry;
pub use names::{FileKind, INDEX_NAME, TEMP_PREFIX, family_of};
use serde::{Deserialize, Serialize};

use super::busy::Activity;
use crate::{
    support::{bytes::Bytes, error::Result, paths::name_of, spool::Spool, time::Time},
    transcript::count_records,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StoreKind {
    File,
    Sqlite,
}

impl StoreKind {
    /// What a session's transcript is called as a file of its own.
    pub fn file_name(self, path: &Path, id: &str) -> String {
        match self {
            Self::File => name_of(path).to_owned(),
            Self::Sqlite => format!("{id}.jsonl"),
        }
    }
}

pub struct Store {
    pub agent: String,
    /// `sessions.json`, which may be missing, or the database.
    pub path: PathBuf,
    pub sessions: Vec<Session>,
    /// Files that belong to no session.
    pub leftovers: Vec<OtherFile>,
    /// Entries that have no transcript, sorted by key.
    pub unfiled: Vec<Entry>,
    /// A file store of an agent that has moved to SQLite. Its transcripts may still await import.
    pub is_superseded: bool,
    pub backend: Backend,
    by_name: std::sync::OnceLock<foldhash::HashMap<String, usize>>,
}

pub enum Backend {
    Files(files::Files),
    Sqlite(sqlite::Database),
}

#[derive(Debug, Clone, Default)]
pub struct Session {
    pub agent: String,
    pub id: String,
    /// The entries that name it, newest first. Several keys can share a transcript.
    pub entries: Vec<Entry>,
    /// For a SQLite transcript that is no longer its key's current one.
    pub former_key: Option<String>,
    /// The transcript, or the database.
    pub path: PathBuf,
    pub live: bool,
    /// It is live because an entry of another agent names it.
    pub is_borrowed: bool,
    /// Of the transcript, uncompressed.
    pub bytes: u64,
    /// Where the store knows it without reading the transcript.
    pub records: Option<usize>,
    /// When the transcript was last written.
    pub modified: Time,
    /// Its traces, and the checkpoints that its entries list.
    pub side_files: Vec<OtherFile>,
}

#[derive(Debug, Clone)]
pub struct OtherFile {
    pub kind: FileKind,
    pub path: PathBuf,
    pub bytes: u64,
    pub modified: Time,
    pub is_link: bool,
}

/// A session as it was at one moment.
pub struct Snapshot {
    pub transcript: Bytes,
    pub fingerprint: Fingerprint,
    /// What a database holds beyond the transcript's text: see [`sqlite::rows`].
    pub rows: Option<Bytes>,
}

/// Differs whenever the transcript does.
#[derive(Debug, Clone, PartialEq)]
pub enum Fingerprint {
    File(files::Stamp),
    Rows(sqlite::RowVersion),
}

impl Session {
    /// Tells it from every other session.
    pub fn place(&self) -> (&Path, &str) {
        (&self.path, &self.id)
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().map(|entry| entry.key.as_str())
    }

    /// The plainest of its keys, else its id.
    pub fn name(&self) -> &str {
        self.keys().min_by_key(|key| key.len()).unwrap_or(&self.id)
    }

    pub fn last_active(&self) -> Time {
        self.entries
            .iter()
            .map(|entry| entry.updated)
            .fold(self.modified, Time::max)
    }
}

impl Store {
    /// Tells it from the other stores of its state folder.
    pub fn id(&self) -> (&Path, &str) {
        (&self.path, &self.agent)
    }

    pub fn kind(&self) -> StoreKind {
        match self.backend {
            Backend::Files(_) => StoreKind::File,
            Backend::Sqlite(_) => StoreKind::Sqlite,
        }
    }

    /// The session with this key, or this place: the path of its file, or its id in a database.
    pub fn find(&self, name: &str) -> Option<&Session> {
        let place = |session: &Session| {
            if self.database().is_some() {
                session.id.clone()
            } else {
                session.path.to_string_lossy().into_owned()
            }
        };
        let names = |(at, session): (usize, &Session)| {
            session
                .keys()
                .map(str::to_owned)
                .chain([place(session)])
                .map(|name| (name, at))
                .collect::<Vec<_>>()
        };
        Some(
            &self.sessions[*self
                .by_name
                .get_or_init(|| self.sessions.iter().enumerate().flat_map(names).collect())
                .get(name)?],
        )
    }

    pub fn unfiled_entry(&self, key: &str) -> Option<&Entry> {
        Some(
            &self.unfiled[self
                .unfiled
                .binary_search_by(|entry| entry.key.as_str().cmp(key))
                .ok()?],
        )
    }

    pub fn read(&self, session: &Session) -> Result<Snapshot> {
        match &self.backend {
            Backend::Files(_) => files::read(&session.path),
            Backend::Sqlite(database) => database.read(&session.id, true),
        }
    }

    /// As [`Self::read`], for a caller that will not write.
    pub fn read_transcript(&self, session: &Session) -> Result<Bytes> {
        match &self.backend {
            Backend::Files(_) => files::read(&session.path),
            Backend::Sqlite(database) => database.read(&session.id, false),
        }
        .map(|snapshot| snapshot.transcript)
    }

    pub fn count_records(&self, session: &Session) -> Result<usize> {
        let count = || {
            let peeked = self
                .files()
                .and_then(|files| files.peek(session))
                .map(Bytes::Owned);
            let bytes = peeked.map_or_else(|| self.read_transcript(session), Ok)?;
            count_records(&bytes).map_err(|problem| problem.in_file(&session.path))
        };
        session.records.map_or_else(count, Ok)
    }

    /// What the store shows, right now, of a turn in flight. Fails where the session must not be written at all.
    pub fn activity(&self, session: &Session) -> Result<Activity> {
        match &self.backend {
            Backend::Files(files) => files.activity(session),
            Backend::Sqlite(database) => database
                .writable_status(&session.id)
                .map(|status| status.activity()),
        }
    }

    pub fn files(&self) -> Option<&files::Files> {
        match &self.backend {
            Backend::Files(files) => Some(files),
            Backend::Sqlite(_) => None,
        }
    }

    pub fn parked(&self) -> &[files::parked::Parked] {
        self.files().map_or(&[], |files| &files.parked)
    }

    pub fn database(&self) -> Option<&sqlite::Database> {
        match &self.backend {
            Backend::Files(_) => None,
            Backend::Sqlite(database) => Some(database),
        }
    }
}

/// The text of a leftover that is compressed: newer versions do that to the transcripts that they retire.
pub fn unpacked(path: &Path, stored: &[u8]) -> std::io::Result<Option<Bytes>> {
    name_of(path)
        .ends_with(".zst")
        .then(|| Spool::filled(|spool| zstd::stream::copy_decode(stored, spool)))
        .transpose()
}

/// Looks at a file's text; at its bytes as they are, where they do not unpack.
pub fn with_text<T>(path: &Path, stored: &[u8], look: impl FnOnce(&[u8]) -> T) -> T {
    look(
        unpacked(path, stored)
            .unwrap_or_default()
            .as_deref()
            .unwrap_or(stored),
    )
}
