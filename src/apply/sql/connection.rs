//! Transactions that never hold the write lock for longer than a gateway can wait.
use std::{
    error::Error,
    fmt,
    thread::sleep,
    time::{Duration, Instant},
};

use rusqlite::{Connection, Transaction, TransactionBehavior};

use crate::{
    apply::{disk, fault},
    openclaw::store::sqlite::{self, Database, schema::Schema},
    support::{
        error::{At, Problem, Result},
        paths::with_ending,
    },
};

/// The gateway rejects a message after 5 s without the write lock. With the commit, this stays under 1 s.
const HOLD_AT_MOST: Duration = Duration::from_millis(800);
/// Longer than the gateway's longest pause between tries for the lock, so that it gets its turn.
const PAUSE: Duration = Duration::from_millis(120);
const PAUSE_AFTER: Duration = Duration::from_millis(300);

pub struct WriteConnection<'a> {
    pub database: &'a Database,
    pub connection: Connection,
    pub has_less_to_search: bool,
    /// Too long to be given back in this run.
    pub is_free_list_long: bool,
    is_shared: bool,
    held: Duration,
}

/// Why a transaction was rolled back.
pub enum Abort {
    Sqlite(rusqlite::Error),
    Refused(Problem),
}

impl From<rusqlite::Error> for Abort {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sqlite(error)
    }
}

impl From<Problem> for Abort {
    fn from(problem: Problem) -> Self {
        Self::Refused(problem)
    }
}

/// When a transaction must give up the lock; never, where nobody else wants it.
#[derive(Clone, Copy)]
pub struct Deadline(Option<Instant>);

impl Deadline {
    pub fn check(self) -> Result<()> {
        match self.0 {
            Some(deadline) if Instant::now() > deadline => Err(too_long("this write")),
            _ => Ok(()),
        }
    }
}

/// The cause of a refusal that the plugin does not share.
#[derive(Debug)]
struct TooLong;

impl fmt::Display for TooLong {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("would lock the database for longer than a running gateway can wait")
    }
}

impl Error for TooLong {}

pub fn too_long(what: &str) -> Problem {
    Problem::new("", format!("{what} {TooLong}"))
        .hint("stop the gateway (`openclaw gateway stop`), then run the command again")
        .with_source(TooLong)
}

pub fn is_too_long(problem: &Problem) -> bool {
    problem.is_caused_by::<TooLong>()
}

impl<'a> WriteConnection<'a> {
    pub fn open(database: &'a Database, is_shared: bool) -> Result<Self> {
        database.close_readers();
        let connection = sqlite::open(&database.path)?;
        // The schema check knows every table that refers to the rows deleted here, and those go
        // first, so no cascade is needed. Syncs and checkpoints wait until the lock is released.
        let pragmas = "PRAGMA foreign_keys = OFF; PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 0; PRAGMA cache_size = -16000; PRAGMA secure_delete = FAST";
        connection
            .execute_batch(pragmas)
            .at(&database.path, "open the database")?;
        Ok(Self {
            database,
            connection,
            is_shared,
            held: Duration::ZERO,
            has_less_to_search: false,
            is_free_list_long: false,
        })
    }

    /// A commit is not synced while the lock is held, and nothing may rely on it before this.
    pub fn make_durable(&self) -> Result<()> {
        let log = with_ending(&self.database.path, "-wal");
        if log.exists() {
            disk::sync(&log)
        } else {
            Ok(())
        }
    }

    pub fn transact<T>(
        &mut self,
        work: impl FnOnce(&Transaction, Deadline) -> Result<T, Abort>,
    ) -> Result<T> {
        if self.is_shared && self.held > PAUSE_AFTER {
            sleep(PAUSE);
            self.held = Duration::ZERO;
        }
        let path = &self.database.path;
        let transaction = self
            .connection
            .transaction_with_behavior(TransactionBehavior::Immediate)
            .at(path, "lock the database")?;
        let started = Instant::now();
        let deadline = Deadline(if self.is_shared {
            Some(started + HOLD_AT_MOST)
        } else {
            None
        });
        let result = commit(self.database, transaction, |transaction| {
            work(transaction, deadline)
        });
        self.held += started.elapsed();
        match result {
            Ok(done) => Ok(done),
            Err(Abort::Refused(problem)) => Err(problem),
            Err(Abort::Sqlite(error)) => Err(error).at(path, "write to the database"),
        }
    }
}

impl Drop for WriteConnection<'_> {
    fn drop(&mut self) {
        self.database.close_readers();
    }
}

fn commit<T>(
    database: &Database,
    transaction: Transaction,
    work: impl FnOnce(&Transaction) -> Result<T, Abort>,
) -> Result<T, Abort> {
    if !database.schema.is_current(&transaction)? {
        let schema = Schema::of(&transaction)?;
        schema.check_writable().map_err(|problem| {
            problem.hint("OpenClaw has just been updated; run the command again")
        })?;
    }
    let done = work(&transaction)?;
    fault::point().at(&database.path, "commit")?;
    transaction.commit()?;
    Ok(done)
}
