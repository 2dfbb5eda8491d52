//! What lies on disk, by what it is for.
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::Serialize;
use walkdir::WalkDir;

use super::Scope;
use crate::{
    history::catalogue,
    openclaw::store::{
        Store,
        files::Stamp,
        sqlite::{Database, size_on_disk},
    },
    support::{
        error::{Problem, Result, partition},
        paths::name_of,
    },
};

/// Bytes. Transcripts in a database count as the JSON Lines that they would be.
#[derive(Debug, Default, Serialize)]
pub struct Storage {
    pub live: u64,
    /// Transcripts that are not live, and files that belong to no session.
    pub leftover: u64,
    /// The traces and checkpoints of sessions.
    pub side_files: u64,
    pub indexes: u64,
    /// All of a database but its transcripts: traces, search, free pages and the write-ahead log.
    pub database_other: u64,
    pub archived: u64,
    pub backed_up: u64,
}

#[derive(Debug, Serialize)]
pub struct DatabaseLayout {
    pub agent: String,
    pub path: PathBuf,
    /// With the write-ahead log.
    pub bytes: u64,
    pub wal_bytes: u64,
    pub free_bytes: u64,
    /// Largest first, each with its indexes.
    pub tables: Vec<Share>,
}

#[derive(Debug, Serialize)]
pub struct Share {
    pub name: String,
    pub bytes: u64,
}

impl DatabaseLayout {
    pub fn of(agent: &str, database: &Database) -> Result<Self> {
        const TABLES: &str = "SELECT m.tbl_name, sum(s.pgsize) FROM dbstat('main', 1) s
            JOIN sqlite_schema m USING (name) GROUP BY 1 ORDER BY 2 DESC, 1";
        const FREE: &str =
            "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size";
        let (tables, free): (Vec<_>, i64) = database.query(|connection| {
            let table = |row: &rusqlite::Row| {
                Ok(Share {
                    name: row.get(0)?,
                    bytes: row.get::<_, i64>(1)? as u64,
                })
            };
            let tables = connection
                .prepare(TABLES)?
                .query_map([], table)?
                .collect::<Result<_, _>>()?;
            Ok((tables, connection.query_row(FREE, [], |row| row.get(0))?))
        })?;
        let (path, bytes) = (database.path.clone(), size_on_disk(&database.path));
        let wal_bytes = bytes.saturating_sub(file_size(&path));
        Ok(Self {
            agent: agent.to_owned(),
            path,
            bytes,
            wal_bytes,
            free_bytes: free as u64,
            tables,
        })
    }

    fn without_transcripts(&self) -> u64 {
        let events = self
            .tables
            .iter()
            .find(|table| table.name == "transcript_events");
        self.bytes
            .saturating_sub(events.map_or(0, |events| events.bytes))
    }
}

pub struct Disk {
    pub storage: Storage,
    pub databases: Vec<DatabaseLayout>,
    pub errors: Vec<Problem>,
}

impl Disk {
    pub fn of(scope: &Scope) -> Self {
        let mut storage = Storage::default();
        for session in scope.selected.iter().map(|one| one.session) {
            *(if session.live {
                &mut storage.live
            } else {
                &mut storage.leftover
            }) += session.bytes;
            storage.side_files += session
                .side_files
                .iter()
                .map(|file| file.bytes)
                .sum::<u64>();
        }
        let stores: Vec<_> = scope
            .stores()
            .filter(|store| scope.covers_store(store))
            .collect();
        for store in &stores {
            storage.leftover += store.leftovers.iter().map(|file| file.bytes).sum::<u64>();
            storage.indexes += store
                .files()
                .and_then(|files| files.index.as_deref())
                .map_or(0, file_size);
        }
        for folder in scope.inventories.iter().flat_map(catalogue::folders) {
            let is_beside = |store: &&Store| {
                store
                    .files()
                    .is_some_and(|files| files.folders.iter().any(|own| folder.starts_with(own)))
            };
            // `ocm`'s own archive folders are named after their agent.
            if stores.iter().any(is_beside) || scope.covers_agent(name_of(&folder)) {
                storage.archived += folder_size(&folder);
            }
        }

        let measure = |store: &&Store| Some(DatabaseLayout::of(&store.agent, store.database()?));
        let (databases, errors) =
            partition(stores.par_iter().filter_map(measure).collect::<Vec<_>>());
        storage.database_other = databases
            .iter()
            .map(DatabaseLayout::without_transcripts)
            .sum();
        Self {
            storage,
            databases,
            errors,
        }
    }
}

pub fn file_size(path: &Path) -> u64 {
    Stamp::at(path).map_or(0, |stamp| stamp.bytes)
}

pub fn folder_size(folder: &Path) -> u64 {
    let files = WalkDir::new(folder)
        .into_iter()
        .flatten()
        .filter(|entry| entry.file_type().is_file());
    files.map(|file| file_size(file.path())).sum()
}
