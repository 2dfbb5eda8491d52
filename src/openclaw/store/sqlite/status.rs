//! What decides whether a session may be written now. It is read before the write lock is taken, and again under it.
use rusqlite::{Connection, OptionalExtension};

use super::Schema;
use crate::{
    openclaw::{
        busy::{Activity, QUIET_PERIOD},
        store::Entry,
    },
    support::{error::Problem, time::Time},
};

/// Changes with every append and every rewrite.
#[derive(Debug, Clone, PartialEq)]
pub struct RowVersion {
    generation: Option<String>,
    last_seq: Option<i64>,
    is_empty: bool,
}

impl RowVersion {
    pub fn of(connection: &Connection, schema: &Schema, id: &str) -> rusqlite::Result<Self> {
        let one = |sql: &str| connection.prepare_cached(sql);
        let generation = if schema.has_column("transcript_rewrite_watermarks", "generation") {
            one("SELECT generation FROM transcript_rewrite_watermarks WHERE session_id = ?1")?
                .query_row([id], |row| row.get(0))
                .optional()?
        } else {
            None
        };
        let last_seq = one("SELECT max(seq) FROM transcript_events WHERE session_id = ?1")?
            .query_row([id], |row| row.get(0))?;
        Ok(Self {
            generation,
            last_seq,
            is_empty: super::copies::is_empty(connection, id)?,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.is_empty
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Status {
    pub version: RowVersion,
    /// The key and `entry_json` of each node whose current transcript this is.
    pub entries: Vec<(String, String)>,

    changed: Time,
    rewritten: Time,
    is_running: bool,
    has_input_waiting: bool,
    is_unchecked: bool,
    is_indexed: bool,
    is_cold: bool,
}

impl Status {
    pub fn of(connection: &Connection, schema: &Schema, id: &str) -> rusqlite::Result<Self> {
        let any = |table: &str, condition: &str| {
            let sql = format!("SELECT 1 FROM {table} WHERE {condition}");
            match connection.prepare_cached(&sql) {
                Ok(mut statement) => statement.exists([id]),
                // Only the plugin writes a later schema, and it has the gateway's own guards.
                Err(_) if !schema.has_table(table) || !schema.is_proved => Ok(false),
                Err(error) => Err(error),
            }
        };
        let changed = "SELECT coalesce(max(at), 0) FROM (
            SELECT updated_at AS at FROM session_nodes WHERE current_session_id = ?1
            UNION ALL SELECT transcript_updated_at FROM session_windows WHERE session_id = ?1)";
        let mut nodes = connection.prepare_cached(&format!(
            "SELECT session_key, entry_json FROM session_nodes WHERE current_session_id = ?1 AND {} ORDER BY 1",
            schema.is_entry()
        ))?;
        let rewritten = if schema.has_column("transcript_rewrite_watermarks", "updated_at") {
            "SELECT coalesce(max(updated_at), 0) FROM transcript_rewrite_watermarks WHERE session_id = ?1"
        } else {
            "SELECT 0, ?1"
        };
        // An interrupted input and a blocked turn wait for nothing, and stay for good.
        let is_unsent = "session_id = ?1 AND payload_json ->> '$.state' IS NOT 'blocked'";
        let is_waiting = if schema.keeps_consumed_inputs {
            "session_id = ?1 AND consumed_event_id IS NULL AND state = 'queued'"
        } else {
            "session_id = ?1 AND state = 'queued'"
        };
        let version = RowVersion::of(connection, schema, id)?;
        let is_up_to_date = "session_id = ?1 AND NOT needs_rebuild AND indexed_seq = (SELECT max(seq) FROM transcript_events WHERE session_id = ?1)";
        Ok(Self {
            entries: nodes
                .query_map([id], |row| Ok((row.get(0)?, row.get(1)?)))?
                .collect::<Result<_, _>>()?,

            changed: Time(
                connection
                    .prepare_cached(changed)?
                    .query_row([id], |row| row.get(0))?,
            ),
            rewritten: Time(
                connection
                    .prepare_cached(rewritten)?
                    .query_row([id], |row| row.get(0))?,
            ),
            is_running: any(
                "session_nodes",
                "current_session_id = ?1 AND +status = 'running'",
            )? || any("session_windows", "session_id = ?1 AND status = 'running'")?,
            has_input_waiting: any("session_pending_inputs", is_waiting)?
                || any("context_engine_turn_outbox", is_unsent)?,
            is_unchecked: schema.is_proved
                && any(
                    "session_nodes",
                    "current_session_id = ?1 AND +entry_valid = 0",
                )?,
            is_indexed: version.is_empty()
                || !schema.is_proved
                || any("session_transcript_index_state", is_up_to_date)?,
            is_cold: any("session_transcript_cold_archives", "session_id = ?1")?,
            version,
        })
    }

    fn parsed_entries(&self) -> impl Iterator<Item = Entry> {
        self.entries
            .iter()
            .map(|(key, json)| Entry::parse(key, json))
    }

    /// A reason that waiting will not remove.
    pub fn obstacle(&self) -> Option<Problem> {
        if !self.is_cold {
            return None;
        }
        let problem = Problem::new("", "the transcript is in OpenClaw's cold storage");
        Some(
            problem
                .hint("it is already compressed; a new message brings it back")
                .needing_attention(),
        )
    }

    pub fn activity(&self) -> Activity {
        let mut entries: Vec<_> = self.parsed_entries().collect();
        if self.is_running {
            entries.resize_with(entries.len().max(1), Entry::default);
            entries[0].is_running = true;
        }
        let holds = [
            (self.has_input_waiting, "a message is waiting for its turn"),
            (
                Time::now().since(self.changed) < QUIET_PERIOD,
                "it was written a moment ago",
            ),
            (self.is_unchecked, "the gateway has yet to check its entry"),
            (
                !self.is_indexed,
                "the gateway has yet to index its transcript",
            ),
        ];
        Activity {
            changed: self.changed,
            rewritten: self.rewritten,
            entries,
            held: holds
                .iter()
                .find(|(holds, _)| *holds)
                .map(|(_, reason)| *reason),
        }
    }
}
