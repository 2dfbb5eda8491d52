//! What lies on disk, by what it is for.
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use rusqlite::Connection;
use serde::Serialize;
use walkdir::WalkDir;

use super::{
    Scope,
    folder::{self, FolderPart, PlaceKind},
};
use crate::{
    history::catalogue,
    openclaw::store::{
        OtherFile, Store,
        files::Stamp,
        sqlite::{Database, DatabaseReader, size_on_disk},
    },
    support::{
        error::{Problem, Result, partition},
        paths::name_of,
    },
};

pub const FREE_PAGES: &str = "free pages";
pub const WAL: &str = "the write-ahead log";
pub const TRACES: &str = "trajectory_runtime_events";

/// What a person would call a table, with the name that a query needs.
pub fn table_name(table: &str) -> String {
    let meaning = match table {
        "transcript_events" => "conversations",
        TRACES => "debug traces",
        "session_transcript_archives" => "deleted conversations",
        "task_runs" | "cron_run_logs" => "job history",
        _ if table.starts_with("session_transcript_fts") => "search index",
        _ if table.contains("embedding") || table.contains("chunks") => "memory search",
        _ => return table.to_owned(),
    };
    format!("{meaning}: {table}")
}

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
    /// All in `places`.
    pub other: u64,
}

#[derive(Debug, Serialize)]
pub struct DatabaseLayout {
    /// `None` for a database that holds no sessions.
    pub agent: Option<String>,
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
        let layout = database.query(|connection| Self::read(connection, &database.path))?;
        Ok(Self {
            agent: Some(agent.to_owned()),
            ..layout
        })
    }

    fn at(path: &Path) -> Result<Self> {
        DatabaseReader::open(path)?.query(|connection| Self::read(connection, path))
    }

    fn read(connection: &Connection, path: &Path) -> rusqlite::Result<Self> {
        const TABLES: &str = "SELECT m.tbl_name, sum(s.pgsize) FROM dbstat('main', 1) s
            JOIN sqlite_schema m USING (name) GROUP BY 1 ";
        const FREE: &str =
            "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size";
        let mut tables = connection.prepare(TABLES)?;
        let tables = tables.query_map([], |row| Ok((row.get(0)?, row.get::<_, i64>(1)? as u64)))?;
        let tables: Vec<(String, u64)> = tables.collect::<Result<_, _>>()?;
        let bytes = size_on_disk(path);
        Ok(Self {
            agent: None,
            path: path.to_owned(),
            bytes,
            wal_bytes: bytes.saturating_sub(file_size(path)),
            free_bytes: connection.query_row(FREE, [], |row| row.get::<_, i64>(0))? as u64,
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
    /// The rest of the state folder, where no session or agent is named.
    pub places: Vec<FolderPart>,
    pub other_databases: Vec<DatabaseLayout>,
    /// The bytes of `storage.live` and `storage.leftover` that lie in databases, and of those databases on disk.
    #[serde(skip)]
    in_databases: [u64; 3],
}

impl Disk {
    /// `with_tables` takes the databases apart, which reads all their pages.
    pub fn of(scope: &Scope, with_tables: bool, errors: &mut Vec<Problem>) -> Self {
        let mut storage = Storage::default();
        let mut in_databases = [0; 3];
        for one in scope
            .selected
            .iter()
            .filter(|one| one.store.database().is_some() && scope.covers_store(one.store))
        {
            in_databases[usize::from(!one.session.live)] += one.session.bytes;
        }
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

        let on_disk = stores.iter().filter_map(|store| store.database());
        in_databases[2] = on_disk.map(|it| size_on_disk(&it.path)).sum();
        let mut places = Vec::new();
        if scope.is_whole() {
            for inventory in scope.inventories {
                let backups = inventory.state.backup_root(None, &inventory.env);
                places.extend(folder::places(inventory, &backups));
            }
        }
        storage.other = places.iter().map(|place| place.bytes).sum();
        let mut disk = Self {
            storage,
            places,
            in_databases,
            databases: Vec::new(),
            other_databases: Vec::new(),
        };
        if with_tables {
            disk.add_tables(&stores, errors);
        }
        disk
    }

    fn add_tables(&mut self, stores: &[&Store], errors: &mut Vec<Problem>) {
        let layouts = stores
            .par_iter()
            .filter_map(|store| Some(DatabaseLayout::of(&store.agent, store.database()?)));
        let (databases, unread) = partition(layouts.collect::<Vec<_>>());
        for database in &databases {
            let events = database
                .tables
                .iter()
                .find(|it| it.name == "transcript_events");
            self.storage.database_other += database.bytes.saturating_sub(Share::sum(events));
        }
        errors.extend(unread);
        self.databases = databases;
        // A file that only has such a name is still listed, with its size.
        let others = self
            .places
            .par_iter()
            .filter(|it| it.kind == PlaceKind::Database);
        self.other_databases = others
            .filter_map(|it| DatabaseLayout::at(&it.path).ok())
            .collect();
    }

    /// The bytes on disk, by what they are for.
    pub fn shares(&self) -> Vec<Share> {
        let storage = &self.storage;
        let [live, old, databases] = self.in_databases;
        let mut shares = foldhash::HashMap::from_iter([
            ("live chats", storage.live - live),
            ("old chats", storage.leftover - old),
            ("chat databases", databases),
            ("traces and checkpoints", storage.side_files),
            ("session lists", storage.indexes),
            ("archives", storage.archived),
            ("backups", storage.backed_up),
        ]);
        for place in &self.places {
            *shares.entry(place.kind.name()).or_default() += place.bytes;
        }
        Share::largest_first(shares)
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
