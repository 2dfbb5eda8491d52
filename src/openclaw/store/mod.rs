//! The seam between the two kinds of store. Either lends a session as JSON
//! Lines, so reading, planning and reporting never ask which kind it is.
mod attributes;
mod entry;
pub mod export;
pub mod files;
pub mod names;
mod naming;
pub mod sqlite;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::OnceLock,
};

pub use attributes::Attributes;
pub use entry::Entry;
use files::{index::IndexHealth, lock};
pub use names::{FileKind, INDEX_NAME, TEMP_PREFIX, family_of};
pub use naming::SessionKind;
use serde::{Deserialize, Serialize};

use super::busy::Activity;
use crate::{
    support::{bytes::Bytes, error::Result, paths::name_of, spool::Spool, time::Time},
    transcript::count_records,
};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StoreKind {
    #[default]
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
    by_name: OnceLock<foldhash::HashMap<String, usize>>,
    folders_in_entries: OnceLock<BTreeSet<PathBuf>>,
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
        let by_name = self.by_name.get_or_init(|| {
            let mut by_name = foldhash::HashMap::default();
            for (at, session) in self.sessions.iter().enumerate() {
                let place = self.place_name(&session.id, &session.path);
                by_name.extend(
                    session
                        .keys()
                        .chain(place)
                        .map(|name| (name.to_owned(), at)),
                );
            }
            by_name
        });
        Some(&self.sessions[*by_name.get(name)?])
    }

    pub fn find_at(&self, id: &str, path: &Path) -> Option<&Session> {
        self.find(self.place_name(id, path)?)
    }

    fn place_name<'a>(&self, id: &'a str, path: &'a Path) -> Option<&'a str> {
        if self.files().is_some() {
            path.to_str()
        } else {
            Some(id)
        }
    }

    pub fn file_name(&self, session: &Session) -> String {
        self.kind().file_name(&session.path, &session.id)
    }

    /// Whether the session is a file of its own.
    pub fn holds_file(&self, session: &Session) -> bool {
        session.path != self.path
    }

    /// The entry of a key as it is now, as JSON.
    pub fn entry(&self, key: &str) -> Result<Option<String>> {
        match &self.backend {
            Backend::Files(files) => match &files.index {
                Some(path) => Ok(files.index_file(path)?.entry(key)),
                None => Ok(None),
            },
            Backend::Sqlite(database) => database.entry(key),
        }
    }

    /// Whether an entry has a conversation, or is about to.
    pub fn has_history(&self, entry: &Entry) -> Result<bool> {
        match &self.backend {
            Backend::Files(_) => {
                let transcript = self.path.with_file_name(files::transcript_name(entry));
                Ok(transcript.exists() || lock::is_held(&lock::path_for(&transcript)))
            }
            Backend::Sqlite(database) => Ok(!database.is_empty(&entry.session_id)?),
        }
    }

    /// The fingerprint and the activity right now, of a session or of the place where it will be.
    pub fn look_at(
        &self,
        id: &str,
        session: Option<&Session>,
    ) -> Result<(Option<Fingerprint>, Activity)> {
        match (&self.backend, session) {
            (Backend::Files(_), None) => Ok((None, Activity::default())),
            (Backend::Files(files), Some(session)) => files.look_at(session),
            (Backend::Sqlite(database), _) => {
                let status = database.status(id)?;
                Ok((
                    Some(Fingerprint::Rows(status.version.clone())),
                    status.activity(),
                ))
            }
        }
    }

    /// False for transcripts that lie outside any store of OpenClaw's.
    pub fn is_indexed(&self) -> bool {
        self.files().is_none_or(|files| files.index.is_some())
    }

    pub fn is_named(&self) -> bool {
        self.files().is_some_and(|files| files.is_named)
    }

    /// Other tables of a database hang on its entries.
    pub fn needs_every_entry(&self) -> bool {
        self.database().is_some()
    }

    /// Then nothing tells which of its transcripts are in use.
    pub fn has_lost_its_index(&self) -> bool {
        self.files().is_some_and(|files| {
            matches!(
                files.health,
                IndexHealth::NoEntries | IndexHealth::Unusable(_)
            )
        })
    }

    /// It has transcripts, and no file where their index belongs.
    pub fn lacks_its_index(&self) -> bool {
        self.is_indexed()
            && !self.is_named()
            && !self.is_superseded
            && !self.sessions.is_empty()
            && self
                .files()
                .is_some_and(|files| files.health == IndexHealth::Missing)
    }

    /// The folders in which its entries say that their transcripts are.
    fn folders_in_entries(&self) -> &BTreeSet<PathBuf> {
        self.folders_in_entries.get_or_init(|| {
            let entries = self
                .sessions
                .iter()
                .flat_map(|session| &session.entries)
                .chain(&self.unfiled);
            let files = entries.filter_map(|entry| entry.session_file.as_deref()?.rsplit_once('/'));
            let folders: foldhash::HashSet<_> = files.map(|(folder, _)| folder).collect();
            folders
                .into_iter()
                .map(PathBuf::from)
                .filter(|folder| folder.is_absolute())
                .collect()
        })
    }

    /// Whether its gateway knows its folder by a path that leads nowhere here, as from a container.
    pub fn is_seen_at_another_path(&self) -> bool {
        self.files().is_some()
            && self
                .folders_in_entries()
                .iter()
                .any(|folder| !folder.exists())
    }

    /// Whether the gateway is known to have this folder.
    pub fn gateway_has(&self, folder: &Path) -> bool {
        let known = self.folders_in_entries();
        known.contains(folder) || (known.is_empty() && self.has_folder(folder))
    }

    pub fn index_bytes(&self) -> u64 {
        self.files().map_or(0, |files| files.index_bytes)
    }

    /// Those of its transcripts; the first is where new ones go.
    pub fn folders(&self) -> &[PathBuf] {
        self.files().map_or(&[], |files| &files.folders)
    }

    pub fn has_folder(&self, folder: &Path) -> bool {
        self.folders().iter().any(|known| known == folder)
    }

    /// For each session with trace rows from before `cutoff`: its id and their bytes.
    pub fn old_traces(&self, cutoff: Time) -> Result<Vec<(String, u64)>> {
        self.database()
            .map_or(Ok(Vec::new()), |database| database.old_traces(cutoff))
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
        if let Some(records) = session.records {
            return Ok(records);
        }
        let bytes = match self.files().and_then(|files| files.peek(session)) {
            Some(bytes) => Bytes::Owned(bytes),
            None => self.read_transcript(session)?,
        };
        count_records(&bytes).map_err(|problem| problem.in_file(&session.path))
    }

    /// What the store shows, right now, of a turn in flight. Fails where the session must not be written at all.
    pub fn activity(&self, session: &Session) -> Result<Activity> {
        Ok(self.look_at(&session.id, Some(session))?.1)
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
