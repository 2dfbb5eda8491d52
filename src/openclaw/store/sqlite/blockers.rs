//! Rows and claims in a database that keep a chat from its next turn.
use rusqlite::Connection;

use super::Database;
use crate::support::{error::Result, time::Time};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Block {
    /// A message that was accepted and still waits for its turn.
    Queued,
    /// One that a restart cut off. OpenClaw does not run it by itself.
    Interrupted,
    /// A turn that the context engine has given up on.
    Outbox,
    /// A claim that the recovery after a restart has left behind.
    Claim,
    /// That recovery has given up, and no turn starts.
    Tombstone,
    /// The provider has paused the chat until someone looks at its findings.
    Review,
    Initializing,
}

#[derive(Debug, Clone)]
pub struct Blocker {
    pub session: String,
    pub block: Block,
    pub count: usize,
    pub since: Time,
}

const IN_ENTRIES: [(Block, &str); 4] = [
    (
        Block::Tombstone,
        "entry_json -> '$.mainRestartRecovery.tombstone' <> 'null'",
    ),
    (Block::Review, "entry_json -> '$.providerReview' <> 'null'"),
    (
        Block::Initializing,
        "entry_json ->> '$.initializationPending' = 1",
    ),
    (
        Block::Claim,
        "entry_json ->> '$.restartRecoveryDeliveryRunId' <> ''",
    ),
];

impl Database {
    /// Each of these is also there for a moment in a healthy turn, so its age decides.
    pub fn blockers(&self) -> Result<Vec<Blocker>> {
        self.query(|connection| {
            let mut found = Vec::new();
            for (block, rows) in sources(connection)? {
                let sql =
                    format!("SELECT id, count(*), coalesce(min(at), 0) FROM ({rows}) GROUP BY id");
                let mut statement = connection.prepare(&sql)?;
                let mut rows = statement.query([])?;
                while let Some(row) = rows.next()? {
                    found.push(Blocker {
                        session: row.get(0)?,
                        block,
                        count: row.get::<_, i64>(1)? as usize,
                        since: Time(row.get(2)?),
                    });
                }
            }
            Ok(found)
        })
    }
}

/// For each kind that this schema can hold, a query for its sessions as `id` and its times as `at`.
fn sources(connection: &Connection) -> rusqlite::Result<Vec<(Block, String)>> {
    let mut sources = Vec::new();
    if has_columns(
        connection,
        "session_nodes",
        &["current_session_id", "updated_at", "entry_json"],
    )? {
        for (block, condition) in IN_ENTRIES {
            // Parsing every entry four times would take longer than all the rest of a check.
            let field = condition.split(['.', '\'']).nth(2).unwrap_or_default();
            sources.push((block, format!(
                    "SELECT current_session_id AS id, updated_at AS at FROM session_nodes
                    WHERE CASE WHEN instr(entry_json, '{field}') AND json_valid(entry_json) THEN {condition} END"
                )));
        }
    }
    let inputs = "session_pending_inputs";
    if has_columns(connection, inputs, &["session_id", "accepted_at", "state"])? {
        // 2026.8.1 deletes an input once it is used.
        let is_open = if has_columns(connection, inputs, &["consumed_event_id"])? {
            "consumed_event_id IS NULL"
        } else {
            "1"
        };
        for (block, state) in [
            (Block::Queued, "queued"),
            (Block::Interrupted, "interrupted"),
        ] {
            sources.push((block, format!(
                    "SELECT session_id AS id, accepted_at AS at FROM {inputs} WHERE state = '{state}' AND {is_open}"
                )));
        }
    }
    let outbox = "context_engine_turn_outbox";
    if has_columns(
        connection,
        outbox,
        &["session_id", "created_at", "payload_json"],
    )? {
        sources.push((Block::Outbox, format!(
                "SELECT session_id AS id, created_at AS at FROM {outbox}
                WHERE CASE WHEN json_valid(payload_json) THEN payload_json ->> '$.state' = 'blocked' END"
            )));
    }
    Ok(sources)
}

fn has_columns(connection: &Connection, table: &str, wanted: &[&str]) -> rusqlite::Result<bool> {
    let mut statement = connection.prepare_cached("SELECT name FROM pragma_table_info(?1)")?;
    let names: Vec<String> = statement
        .query_map([table], |row| row.get(0))?
        .collect::<Result<_, _>>()?;
    Ok(wanted
        .iter()
        .all(|column| names.iter().any(|name| name == column)))
}
