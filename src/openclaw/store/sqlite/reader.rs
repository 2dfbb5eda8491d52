//! Reads one of OpenClaw's databases without changing a byte of it, its log or the log's index.
//!
//! Where locks do not cross a virtual machine, a connection that may write takes itself for
//! the only one: it deletes the live log, or rolls back a live transaction.
use std::path::{Path, PathBuf};

use rusqlite::{Connection, OpenFlags, ffi};

use super::BUSY_TIMEOUT;
use crate::{
    openclaw::store::files::Stamp,
    support::{
        error::{At, Problem, Result},
        paths::with_ending,
    },
};

pub struct DatabaseReader {
    connection: Connection,
    path: PathBuf,
    /// Of a database that nobody had open. It is read without locks, since those would create its log.
    at_rest: Option<Stamp>,
}

impl DatabaseReader {
    pub fn open(path: &Path) -> Result<Self> {
        let at_rest = stamp_at_rest(path);
        let option = match at_rest {
            Some(_) => "immutable=1",
            None if with_ending(path, "-shm").exists() => "readonly_shm=1",
            None => "mode=ro",
        };
        let escaped = path
            .to_string_lossy()
            .replace('%', "%25")
            .replace('?', "%3F")
            .replace('#', "%23");
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY
            | OpenFlags::SQLITE_OPEN_URI
            | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(format!("file:{escaped}?{option}"), flags)
            .at(path, "open the database")?;
        connection
            .busy_timeout(BUSY_TIMEOUT)
            .at(path, "open the database")?;
        Ok(Self {
            connection,
            path: path.to_owned(),
            at_rest,
        })
    }

    pub fn is_current(&self) -> bool {
        self.at_rest.is_none() || self.at_rest == stamp_at_rest(&self.path)
    }

    /// Runs `query` in one read transaction.
    pub fn query<T>(&self, query: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        let result = self
            .connection
            .unchecked_transaction()
            .and_then(|transaction| query(&transaction));
        let code = result
            .as_ref()
            .err()
            .and_then(rusqlite::Error::sqlite_error)
            .map(|error| error.extended_code.get());
        if code == Some(ffi::SQLITE_READONLY_ROLLBACK) {
            let problem = Problem::busy("a write to it is under way, or was cut off");
            return Err(problem
                .hint("run the command again; after a crash, start the gateway first")
                .in_file(&self.path));
        }
        if self.at_rest.is_some() && self.at_rest != Stamp::at(&self.path) {
            return Err(Problem::changed_meanwhile().in_file(&self.path));
        }
        result.at(&self.path, "read the database")
    }
}

fn stamp_at_rest(path: &Path) -> Option<Stamp> {
    let is_in_use = ["-wal", "-journal"]
        .iter()
        .any(|ending| with_ending(path, ending).exists());
    Stamp::at(path).filter(|_| !is_in_use)
}
