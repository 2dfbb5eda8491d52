//! What lies on disk, by what it is for.
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::Serialize;
use walkdir::WalkDir;

use super::Scope;
use crate::{
    history::catalogue,
    openclaw::store::{
        OtherFile, Store,
        files::Stamp,
        sqlite::{Database, size_on_disk},
    },
    support::{
        error::{Problem, Result, partition},
        paths::name_of,
    },
};

pub const FREE_PAGES: &str = "free pages";
pub const WAL: &str = "the write-ahead log";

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

#[derive(Debug, Clone, Serialize)]
pub struct Share {
    pub name: String,
    pub bytes: u64,
}

impl Share {
    /// Without the empty ones.
    pub fn largest_first(parts: impl IntoIterator<Item = (impl Into<String>, u64)>) -> Vec<Self> {
        let parts = parts.into_iter().filter(|(_, bytes)| *bytes > 0);
        let mut shares: Vec<_> = parts
            .map(|(name, bytes)| Self {
                name: name.into(),
                bytes,
            })
            .collect();
        shares.sort_by(|a, b| (b.bytes, &a.name).cmp(&(a.bytes, &b.name)));
        shares
    }

    pub fn sum<'a>(shares: impl IntoIterator<Item = &'a Self>) -> u64 {
        shares.into_iter().map(|share| share.bytes).sum()
    }
}

impl DatabaseLayout {
    pub fn of(agent: &str, database: &Database) -> Result<Self> {
        const TABLES: &str = "SELECT m.tbl_name, sum(s.pgsize) FROM dbstat('main', 1) s
            JOIN sqlite_schema m USING (name) GROUP BY 1 ";
        const FREE: &str =
            "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size";
        let (tables, free): (Vec<(String, u64)>, i64) = database.query(|connection| {
            let mut tables = connection.prepare(TABLES)?;
            let tables =
                tables.query_map([], |row| Ok((row.get(0)?, row.get::<_, i64>(1)? as u64)))?;
            Ok((
                tables.collect::<Result<_, _>>()?,
                connection.query_row(FREE, [], |row| row.get(0))?,
            ))
        })?;
        let bytes = size_on_disk(&database.path);
        Ok(Self {
            agent: agent.to_owned(),
            path: database.path.clone(),
            bytes,
            wal_bytes: bytes.saturating_sub(file_size(&database.path)),
            free_bytes: free as u64,
            tables: Share::largest_first(tables),
        })
    }

    /// The tables, and what lies beside them.
    pub fn parts(&self) -> Vec<Share> {
        let tables = self.tables.iter().map(|table| (&*table.name, table.bytes));
        Share::largest_first(tables.chain([(FREE_PAGES, self.free_bytes), (WAL, self.wal_bytes)]))
    }
}

#[derive(Serialize)]
pub struct Disk {
    pub storage: Storage,
    pub databases: Vec<DatabaseLayout>,
}

impl Disk {
    pub fn of(scope: &Scope, errors: &mut Vec<Problem>) -> Self {
        let mut storage = Storage::default();
        for session in scope.selected.iter().map(|one| one.session) {
            if session.live {
                storage.live += session.bytes;
            } else {
                storage.leftover += session.bytes;
            }
            storage.side_files += bytes_of(&session.side_files);
        }
        let stores: Vec<_> = scope
            .stores()
            .filter(|store| scope.covers_store(store))
            .collect();
        for store in &stores {
            storage.leftover += bytes_of(&store.leftovers);
            storage.indexes += store
                .files()
                .and_then(|files| files.index.as_deref())
                .map_or(0, file_size);
        }
        let files = stores.iter().filter_map(|store| store.files());
        let own: Vec<_> = files.flat_map(|files| &files.folders).collect();
        for folder in scope.inventories.iter().flat_map(catalogue::folders) {
            // `ocm`'s own archive folders are named after their agent.
            if own.iter().any(|own| folder.starts_with(own)) || scope.covers_agent(name_of(&folder))
            {
                storage.archived += folder_size(&folder);
            }
        }

        let measure = |store: &&Store| Some(DatabaseLayout::of(&store.agent, store.database()?));
        let (databases, unread) =
            partition(stores.par_iter().filter_map(measure).collect::<Vec<_>>());
        for database in &databases {
            let events = database
                .tables
                .iter()
                .find(|it| it.name == "transcript_events");
            storage.database_other += database.bytes.saturating_sub(Share::sum(events));
        }
        errors.extend(unread);
        Self { storage, databases }
    }
}

fn bytes_of(files: &[OtherFile]) -> u64 {
    files.iter().map(|file| file.bytes).sum()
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
