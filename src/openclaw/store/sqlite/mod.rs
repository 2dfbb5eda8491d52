//! The SQLite store of OpenClaw 2026.8 and later: reading it.
pub mod blockers;
pub mod copies;
mod list;
mod mirror;
mod reader;
mod retired;

pub mod rows;
pub mod schema;
mod status;
pub mod traces;

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

pub use list::list;
use mirror::Mirror;
use parking_lot::Mutex;
pub use reader::DatabaseReader;
pub use retired::Retired;
use rusqlite::{Connection, OpenFlags, OptionalExtension};
use schema::Schema;
use serde_json::Value;
pub use status::{RowVersion, Status};

use super::{Fingerprint, Snapshot, files::Stamp};
use crate::support::{
    bytes::Bytes,
    error::{At, Problem, Result},
    paths::with_ending,
    spool::in_spool,
};

/// As long as the gateway itself waits.
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

/// A table, and a row of it by column.
pub type SavedRow = (String, serde_json::Map<String, Value>);

pub struct Database {
    pub path: PathBuf,
    pub schema: Schema,
    /// Some process had it open before `ocm` did.
    pub was_open: bool,
    is_read_only: bool,
    idle: Mutex<Vec<DatabaseReader>>,
    /// Where its tables are not understood, all queries go here.
    mirror: Option<Mirror>,
    /// The key and id of each session whose old rows a write through the plugin has yet to drop.
    pub undropped: Vec<(String, String)>,
}

pub fn open(path: &Path) -> Result<Connection> {
    let connection = Connection::open_with_flags(
        path,
        OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX,
    );
    connection
        .and_then(|connection| connection.busy_timeout(BUSY_TIMEOUT).map(|()| connection))
        .at(path, "open the database")
}

fn may_write(database: &Path) -> bool {
    database
        .ancestors()
        .take(2)
        .all(|path| rustix::fs::access(path, rustix::fs::Access::WRITE_OK).is_ok())
}

/// A database with its write-ahead log.
pub fn size_on_disk(path: &Path) -> u64 {
    [path.to_owned(), with_ending(path, "-wal")]
        .iter()
        .filter_map(|file| Stamp::at(file))
        .map(|stamp| stamp.bytes)
        .sum()
}

impl Database {
    fn open(path: &Path) -> Result<Self> {
        let was_open = with_ending(path, "-shm").exists();
        let reader = DatabaseReader::open(path)?;
        let schema = reader.query(Schema::of)?;
        Ok(Self {
            path: path.to_owned(),
            schema,
            was_open,
            is_read_only: !may_write(path),
            idle: Mutex::new(vec![reader]),
            mirror: None,
            undropped: Vec::new(),
        })
    }

    fn mirrored(path: &Path, mirror: Mirror) -> Result<Self> {
        let schema = Schema::of(&mirror.connection.lock()).at(path, "read the database")?;
        Ok(Self {
            path: path.to_owned(),
            schema,
            was_open: true,
            is_read_only: false,
            idle: Mutex::default(),
            mirror: Some(mirror),
            undropped: Vec::new(),
        })
    }

    pub fn is_mirrored(&self) -> bool {
        self.mirror.is_some()
    }

    /// Before a read on which a write depends.
    fn catch_up(&self, id: &str) -> Result<()> {
        self.mirror
            .as_ref()
            .map_or(Ok(()), |mirror| mirror.refresh(Some(id)))
    }

    /// Runs `query` in one read transaction.
    pub fn query<T>(&self, query: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        if let Some(mirror) = &self.mirror {
            return query(&mirror.connection.lock())
                .at(&self.path, "read what the plugin has lent");
        }
        let spare = self.idle.lock().pop().filter(DatabaseReader::is_current);
        let reader = spare.map_or_else(|| DatabaseReader::open(&self.path), Ok)?;
        let result = reader.query(query);
        self.idle.lock().push(reader);
        result
    }

    /// The connections of a process share the log's index, so a writer cannot open it beside a reader, nor tidy up after one.
    pub fn close_readers(&self) {
        self.idle.lock().clear();
    }

    /// `is_for_writing`: with the notes that make an undo by SQL exact.
    pub fn read(&self, id: &str, is_for_writing: bool) -> Result<Snapshot> {
        if is_for_writing {
            self.catch_up(id)?;
        }
        let snapshot = self.read_from(id, i64::MIN, is_for_writing && self.schema.is_proved)?;
        if is_for_writing && snapshot.transcript.is_empty() {
            self.status(id)?;
        }
        Ok(snapshot)
    }

    /// What the plugin has just appended, and all since, without a pass over the old rows.
    pub fn read_copies(&self, id: &str) -> Result<Bytes> {
        let first = self.cut(id)?.map_or(i64::MIN, |cut| cut.seq);
        Ok(self.read_from(id, first, false)?.transcript)
    }

    pub fn cut(&self, id: &str) -> Result<Option<copies::CutRows>> {
        self.catch_up(id)?;
        self.query(|connection| copies::cut(connection, id))
    }

    pub fn is_empty(&self, id: &str) -> Result<bool> {
        self.catch_up(id)?;
        self.query(|connection| copies::is_empty(connection, id))
    }

    fn read_from(&self, id: &str, first: i64, with_notes: bool) -> Result<Snapshot> {
        let mut collector = rows::Collector::new(with_notes);
        let version = self.query(|connection| {
            let mut statement =
                connection.prepare_cached(&self.schema.select_events(with_notes))?;
            let mut events = statement.query((id, first))?;
            while let Some(row) = events.next()? {
                if let Err(cause) = collector.add(row) {
                    return Ok(Err((row.get::<_, i64>("seq")?, cause)));
                }
            }
            RowVersion::of(connection, &self.schema, id).map(Ok)
        })?;
        let version = version.map_err(|(seq, cause)| {
            Problem::new(&self.path, format!("cannot read event {seq} of session {id}: {cause}"))
                .hint("check the room in the temporary folder, and the database with `openclaw doctor --session-sqlite inspect`")
        })?;
        let (transcript, rows) = in_spool(collector.finish(version.is_empty()))?;
        Ok(Snapshot {
            transcript,
            fingerprint: Fingerprint::Rows(version),
            rows,
        })
    }

    /// A session's window, and the nodes whose current transcript it is.
    pub fn owning_rows(&self, id: &str) -> Result<Vec<SavedRow>> {
        // Only SQL can put them back.
        if !self.schema.is_proved {
            return Ok(Vec::new());
        }
        self.query(|connection| {
            let mut saved = Vec::new();
            for (table, column) in [
                ("session_nodes", "current_session_id"),
                ("session_windows", "session_id"),
            ] {
                let mut statement = connection
                    .prepare_cached(&format!("SELECT * FROM {table} WHERE {column} = ?1"))?;
                let names: Vec<_> = statement.column_names().map(str::to_owned).collect();
                let mut rows = statement.query([id])?;
                while let Some(row) = rows.next()? {
                    let value = |at: usize| {
                        row.get::<_, i64>(at)
                            .map(Value::from)
                            .or_else(|_| row.get::<_, Option<String>>(at).map(Value::from))
                    };
                    let columns = names
                        .iter()
                        .enumerate()
                        .map(|(at, name)| Ok((name.clone(), value(at)?)));
                    saved.push((table.to_owned(), columns.collect::<rusqlite::Result<_>>()?));
                }
            }
            Ok(saved)
        })
    }

    pub fn stored_bytes(&self, id: &str) -> Result<u64> {
        let sql = format!(
            "SELECT total({}) FROM transcript_events WHERE session_id = ?1",
            self.schema.event_bytes()
        );
        self.query(|connection| {
            connection.query_row(&sql, [id], |row| Ok(row.get::<_, f64>(0)? as u64))
        })
    }

    /// The `entry_json` of a key.
    pub fn entry(&self, key: &str) -> Result<Option<String>> {
        let sql = format!(
            "SELECT entry_json FROM session_nodes WHERE session_key = ?1 AND {}",
            self.schema.is_entry()
        );
        self.query(|connection| {
            connection
                .prepare_cached(&sql)?
                .query_row([key], |row| row.get(0))
                .optional()
        })
    }

    /// Fails, with the reason, where the database itself rules out SQL.
    pub fn ensure_writable(&self) -> Result<()> {
        if self.is_mirrored() {
            return Err(Problem::new("", "ocm does not understand its tables"));
        }
        if !self.schema.is_proved {
            self.schema.check_writable()?;
        }
        if self.is_read_only {
            return Err(
                Problem::new(&self.path, "the database or its folder is read-only")
                    .hint("make both writable, and run ocm as their owner"),
            );
        }
        Ok(())
    }

    /// Fails, with the reason, where no writer may change the session.
    pub fn status(&self, id: &str) -> Result<Status> {
        self.catch_up(id)?;
        let status = self.query(|connection| Status::of(connection, &self.schema, id))?;
        status
            .obstacle()
            .map_or(Ok(status), |problem| Err(problem.in_file(&self.path)))
    }
}
