//! Writes to a database beside a running gateway: one short transaction a session.
mod events;
mod nodes;
mod shrink;
mod traces;

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use events::NewEvents;
use rusqlite::{Connection, Transaction, TransactionBehavior, params};

use super::{fault, files::index::Swap};
use crate::{
    openclaw::{
        gateway::Gateway,
        inventory::Inventory,
        store::sqlite::{self, Database, SavedRow, Status, schema::Schema},
    },
    support::{
        bytes::Bytes,
        error::{At, Problem, Result},
        text,
        time::Time,
    },
    transcript::Transcript,
};

/// The gateway rejects a message after 5 s without the write lock. With the commit, this stays under 1 s.
const HOLD_AT_MOST: Duration = Duration::from_millis(800);
/// Longer than the gateway's longest pause between tries for the lock, so that it gets its turn.
const PAUSE: Duration = Duration::from_millis(120);
const PAUSE_AFTER: Duration = Duration::from_millis(300);
/// More than this cannot be inserted in time, so it is not tried.
const INSERT_AT_MOST: (usize, usize) = (10_000, 50_000_000);

const SEARCH_ROWS_AT_ONCE: usize = 2000;
/// For the pages of indexes and other tables.
const LOG_OVERHEAD: u64 = 500_000;

/// What changes of one session.
#[derive(Default)]
pub struct Edit<'a> {
    /// All its events, and the `.rows` that say how any of them were stored.
    pub transcript: Option<(&'a [u8], &'a [Bytes])>,
    pub entries: &'a [Swap],
    /// Rows of `session_nodes` and `session_windows` to put back where they are gone.
    pub lost_rows: &'a [SavedRow],
    /// By `seq` and `created_at`.
    pub traces_to_remove: &'a [(i64, i64)],
    /// Lines of `store::sqlite::traces`.
    pub traces_to_add: &'a [u8],
}

pub struct Writer<'a> {
    database: &'a Database,
    inventory: &'a Inventory,
    connection: Connection,
    /// Another process may want the write lock.
    is_shared: bool,
    held: Duration,
    has_written: bool,
    has_less_to_search: bool,
    /// Too long to be given back in this run.
    is_free_list_long: bool,
}

/// Why a transaction was rolled back.
enum Abort {
    Sqlite(rusqlite::Error),
    Refused(Problem),
}

impl From<rusqlite::Error> for Abort {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sqlite(error)
    }
}

/// When a transaction must give up the lock; never, where nobody else wants it.
#[derive(Clone, Copy)]
struct Deadline(Option<Instant>);

impl Deadline {
    fn check(self) -> Result<(), Abort> {
        match self.0 {
            Some(deadline) if Instant::now() > deadline => {
                Err(Abort::Refused(too_long("this write")))
            }
            _ => Ok(()),
        }
    }
}

fn too_long(what: &str) -> Problem {
    Problem::new("", format!("{what} would lock the database for longer than a running gateway can wait, so nothing was changed")).hint("stop the gateway (`openclaw gateway stop`), then run the command again")
}

/// Fails where writing this transcript is sure to take too long.
pub fn check_size(database: &Database, gateway: Gateway, transcript: &Transcript) -> Result<()> {
    let (events, bytes) = (transcript.records.len(), transcript.bytes.len());
    if is_shared(database, gateway) && (events > INSERT_AT_MOST.0 || bytes > INSERT_AT_MOST.1) {
        return Err(too_long(&format!(
            "writing {} ({})",
            text::plural(events, "event"),
            text::size(bytes as u64)
        )));
    }
    Ok(())
}

fn is_shared(database: &Database, gateway: Gateway) -> bool {
    gateway.holds_state || database.was_open
}

impl<'a> Writer<'a> {
    pub fn open(database: &'a Database, inventory: &'a Inventory) -> Result<Self> {
        let connection = sqlite::open(&database.path)?;
        // The schema check knows every table that refers to the rows deleted here, and those go
        // first, so no cascade is needed. Syncs and checkpoints wait for `finish`, outside the lock.
        let pragmas = "PRAGMA foreign_keys = OFF; PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 0; PRAGMA cache_size = -16000";
        connection
            .execute_batch(pragmas)
            .at(&database.path, "open the database")?;
        Ok(Self {
            database,
            connection,
            inventory,
            is_shared: is_shared(database, inventory.gateway),
            held: Duration::ZERO,
            has_written: false,
            has_less_to_search: false,
            is_free_list_long: false,
        })
    }

    /// Makes the edit, provided that the session's status is still `expected`.
    pub fn write(&mut self, id: &str, expected: Option<&Status>, edit: &Edit) -> Result<()> {
        let database = self.database;
        let needed = || {
            // The write-ahead log takes a copy of every page that changes.
            let added =
                edit.transcript.map_or(0, |(bytes, _)| bytes.len()) + edit.traces_to_add.len();
            let bytes = database.stored_bytes(id).ok()? + added as u64 + LOG_OVERHEAD;
            Some(format!(
                "the write needs up to {} of room beside the database",
                text::size(bytes)
            ))
        };
        self.try_write(id, expected, edit)
            .map_err(|problem| problem.with_room_needed(needed))
    }

    fn try_write(&mut self, id: &str, expected: Option<&Status>, edit: &Edit) -> Result<()> {
        let (schema, inventory) = (&self.database.schema, self.inventory);
        let transcript = edit
            .transcript
            .map(|(bytes, _)| Transcript::read(bytes))
            .transpose()?;
        let events = transcript
            .as_ref()
            .zip(edit.transcript)
            .map(|(transcript, (_, known))| NewEvents::of(transcript, known, schema));
        let search_rows = self.database.query(|connection| {
            events.as_ref().map_or(Ok(Vec::new()), |_| {
                events::search_rows(connection, schema, id)
            })
        })?;
        self.has_less_to_search |= events
            .as_ref()
            .is_some_and(|events| events.searchable() < search_rows.len());
        let mut search_rows = search_rows.chunks(SEARCH_ROWS_AT_ONCE);
        let first_search_rows = search_rows.next().unwrap_or_default();
        self.transact(|transaction, deadline| {
            if let Some(expected) = expected
                && Status::of(transaction, schema, id)? != *expected
            {
                return Err(Abort::Refused(Problem::changed_meanwhile()));
            }
            nodes::put_back(transaction, id, edit.lost_rows)?;
            traces::remove(transaction, id, edit.traces_to_remove, deadline)?;
            traces::add(transaction, id, edit.traces_to_add, deadline)?;
            if let Some(events) = &events {
                events::delete_search_rows(transaction, schema, id, first_search_rows)?;
                events::delete(transaction, id, deadline)?;
                events.insert(transaction, schema, id, deadline)?;
                mark_rewritten(transaction, id)?;
            }
            edit.entries
                .iter()
                .try_for_each(|swap| nodes::save_entry(transaction, id, swap))?;
            // As late as can be: a job's start is not in this database, so the lock does not hold it back.
            inventory
                .ensure_no_job_runs(edit.entries.iter().map(|swap| swap.key.as_str()))
                .map_err(Abort::Refused)
        })?;
        // Clearing search text is the slowest part, and the conversation does not depend on it.
        // What a failure leaves of it goes with the session's next rewrite.
        let _ = search_rows.try_for_each(|rowids| {
            self.transact(|transaction, _| {
                Ok(events::delete_search_rows(transaction, schema, id, rowids)?)
            })
        });
        let _ = self.keep_free_list_short();
        Ok(())
    }

    fn transact<T>(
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
        let attempt = || {
            if !self.database.schema.is_current(&transaction)? {
                Schema::of(&transaction)?
                    .check_writable()
                    .map_err(Abort::Refused)?;
            }
            let done = work(
                &transaction,
                Deadline(self.is_shared.then(|| started + HOLD_AT_MOST)),
            )?;
            fault::point().at(path, "commit").map_err(Abort::Refused)?;
            transaction.commit()?;
            Ok(done)
        };
        let result = attempt();
        self.held += started.elapsed();
        self.has_written |= result.is_ok();
        match result {
            Ok(done) => Ok(done),
            Err(Abort::Refused(problem)) => Err(problem),
            Err(Abort::Sqlite(error)) => Err(error).at(path, "write to the database"),
        }
    }

    /// Gives freed space back to the disk. That can fail without harm: the next run does the rest.
    pub fn finish(mut self) {
        if self.has_written {
            let _ = self.shrink();
        }
    }
}

/// Tells the gateway's caches that the transcript is another, without making the session look newer.
fn mark_rewritten(transaction: &Transaction, id: &str) -> rusqlite::Result<()> {
    let generation = "INSERT INTO transcript_rewrite_watermarks (session_id, generation, updated_at) VALUES (?1, lower(hex(randomblob(16))), ?2)
        ON CONFLICT (session_id) DO UPDATE SET generation = excluded.generation, updated_at = excluded.updated_at";
    transaction
        .prepare_cached(generation)?
        .execute(params![id, Time::now().0])?;
    // Left behind, `transcript_observed_at` gets a session whose last turn was aborted reset.
    let observed = "UPDATE session_windows SET (transcript_updated_at, transcript_observed_at) =
        (SELECT next, next FROM (SELECT max(coalesce(transcript_updated_at, 0), coalesce(transcript_observed_at, 0)) + 1 AS next))
        WHERE session_id = ?1";
    transaction
        .prepare_cached(observed)?
        .execute([id])
        .map(drop)
}
