//! Reads a store whose tables `ocm` does not understand. The plugin lends its sessions, and they are
//! put in a nameless temporary database with tables that it does, so that all other code stays the same.
use std::sync::Arc;

use parking_lot::Mutex;
use rusqlite::{Connection, Transaction, params, types::ValueRef};
use serde::Deserialize;
use serde_json::{json, value::RawValue};
use xxhash_rust::xxh3::Xxh3;

use crate::{
    openclaw::{
        plugin::{Answer, Link},
        store::Entry,
    },
    support::error::{At, Result},
};

const TABLES: &str = "
    CREATE TABLE session_nodes (session_key PRIMARY KEY, current_session_id, entry_json, updated_at);
    CREATE INDEX nodes_by_session ON session_nodes (current_session_id);
    CREATE TABLE session_windows (session_id PRIMARY KEY, session_key, updated_at, transcript_updated_at);
    CREATE TABLE transcript_events (session_id, seq, event_json, PRIMARY KEY (session_id, seq));
    CREATE TABLE transcript_rewrite_watermarks (session_id PRIMARY KEY, generation, updated_at);";

pub struct Mirror {
    agent: String,
    link: Arc<Link>,
    pub connection: Mutex<Connection>,
}

/// The line that comes before a session's records.
#[derive(Deserialize)]
struct Lent<'a> {
    key: String,
    #[serde(borrow)]
    entry: &'a RawValue,
    records: usize,
}

impl Mirror {
    pub fn of(agent: &str, link: Arc<Link>) -> Result<Self> {
        let connection = Connection::open("")
            .and_then(|connection| connection.execute_batch(TABLES).map(|()| connection))
            .at(std::env::temp_dir(), "make a temporary database")?;
        let mirror = Self {
            agent: agent.to_owned(),
            link,
            connection: Mutex::new(connection),
        };
        mirror.refresh(None)?;
        Ok(mirror)
    }

    /// Reads one session again, or all.
    pub fn refresh(&self, id: Option<&str>) -> Result<()> {
        let job = json!({ "op": "read", "agentId": self.agent, "sessionId": id });
        let answer = self.link.ask(job, b"")?;
        let mut connection = self.connection.lock();
        let copied = connection.transaction().and_then(|transaction| {
            transaction.execute(
                "DELETE FROM session_nodes WHERE current_session_id = ?1",
                [id],
            )?;
            copy(&transaction, &answer)?;
            transaction.commit()
        });
        copied.at(std::env::temp_dir(), "copy what the plugin has read")
    }
}

fn copy(transaction: &Transaction, answer: &Answer) -> rusqlite::Result<()> {
    let run = |sql: &str, values: &[&dyn rusqlite::ToSql]| {
        transaction.prepare_cached(sql)?.execute(values)
    };
    let mut lines = answer.lines();
    while let Some(line) = lines.next() {
        let lent: Lent = serde_json::from_slice(line)
            .map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?;
        let entry = Entry::parse(&lent.key, lent.entry.get());
        let (id, updated) = (&entry.session_id, entry.updated.0);
        run(
            "REPLACE INTO session_nodes VALUES (?1, ?2, ?3, ?4)",
            params![lent.key, id, lent.entry.get(), updated],
        )?;
        run(
            "REPLACE INTO session_windows VALUES (?1, ?2, ?3, ?3)",
            params![id, lent.key, updated],
        )?;
        run(
            "DELETE FROM transcript_events WHERE session_id = ?1",
            params![id],
        )?;
        let mut digest = Xxh3::new();
        for (seq, record) in (0i64..).zip(lines.by_ref().take(lent.records)) {
            digest.update(record);
            run(
                "INSERT INTO transcript_events VALUES (?1, ?2, ?3)",
                params![id, seq, ValueRef::Text(record)],
            )?;
        }
        run(
            "REPLACE INTO transcript_rewrite_watermarks VALUES (?1, ?2, 0)",
            params![id, digest.digest().to_string()],
        )?;
    }
    Ok(())
}
