//! Lends all that a store holds of one session, so that it can be archived.
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{
    Attributes, Backend, Fingerprint, Session, Store,
    files::{self, Stamp},
    sqlite::{SavedRow, traces::TraceKey},
};
use crate::support::{bytes::Bytes, error::Result, time::Time};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PartRole {
    /// The transcript, or the leftover itself.
    Main,
    Side,
    /// The index entries, as JSON.
    Entries,
    Rows,
    Traces,
}

pub struct ExportedPart {
    pub role: PartRole,
    /// For what comes from a database or an index, just a name.
    pub path: PathBuf,
    pub content: Bytes,
    pub attributes: Option<Attributes>,
}

#[derive(Default)]
pub struct Export {
    pub pieces: Vec<ExportedPart>,
    pub fingerprint: Option<Fingerprint>,
    pub owning_rows: Vec<SavedRow>,
    pub originals: Originals,
    /// The plugin cannot remove them.
    pub leaves_traces: bool,
}

/// What leaves the store with a session, besides its events.
#[derive(Default)]
pub struct Originals {
    /// The main file comes last: while it is there, the session counts as in its place.
    pub files: Vec<(PathBuf, Stamp)>,
    pub traces: Vec<TraceKey>,
}

impl Export {
    pub fn add(&mut self, role: PartRole, name: String, content: Bytes) {
        self.pieces.push(ExportedPart {
            role,
            path: name.into(),
            content,
            attributes: None,
        });
    }

    pub fn add_file(&mut self, role: PartRole, path: &Path) -> Result<Stamp> {
        let (content, metadata) = files::read_with_metadata(path)?;
        let stamp = Stamp::of(&metadata);
        self.pieces.push(ExportedPart {
            role,
            path: path.to_owned(),
            content,
            attributes: Some(Attributes::of(&metadata)),
        });
        self.originals.files.push((path.to_owned(), stamp));
        Ok(stamp)
    }

    /// Adds the trace rows from before `cutoff`.
    pub fn add_traces(&mut self, store: &Store, id: &str, cutoff: Time) -> Result<()> {
        if let Some(database) = store.database().filter(|_| !self.leaves_traces) {
            database.status(id)?;
            let (lines, keys) = database.traces(id, cutoff)?;
            if !keys.is_empty() {
                self.add(PartRole::Traces, format!("{id}.trace-rows.json"), lines);
            }
            self.originals.traces = keys;
        }
        Ok(())
    }

    pub fn add_session(&mut self, store: &Store, session: &Session) -> Result<()> {
        let id = &session.id;
        match &store.backend {
            Backend::Files(_) => {
                for file in &session.side_files {
                    self.add_file(PartRole::Side, &file.path)?;
                }
                self.fingerprint = Some(Fingerprint::File(
                    self.add_file(PartRole::Main, &session.path)?,
                ));
            }
            Backend::Sqlite(database) => {
                let snapshot = store.read(session)?;
                if let Some(rows) = snapshot.rows {
                    self.add(PartRole::Rows, format!("{id}.rows"), rows);
                }
                self.add(
                    PartRole::Main,
                    store.file_name(session),
                    snapshot.transcript,
                );
                self.fingerprint = Some(snapshot.fingerprint);
                self.owning_rows = database.owning_rows(id)?;
            }
        }
        self.add_traces(store, id, Time(i64::MAX))
    }
}
