//! Everything that is particular to one of OpenClaw's agent schemas.
//!
//! Any schema that has the `NEEDED` columns is read, and any other through the plugin. SQL is only
//! written where the version is in `PROVED` and the tables that `ocm` touches have exactly the listed shape.
//! That list is closed: later gateways do not notice an outside write, so their sessions go through the plugin.
use std::collections::BTreeSet;

use rusqlite::Connection;

use crate::support::error::{Problem, Result};

/// Each version that the gateway tests have proved, with what it adds to the one before:
/// a table's columns, its triggers (`!`) and, where `ocm` deletes rows, the tables that refer to it (`<`).
const PROVED: [(u32, &[(&str, &str)]); 3] = [
    (
        19,
        &[
            (
                "session_nodes",
                "session_key current_session_id entry_json entry_valid updated_at status created_at created_via
                 created_actor_type created_actor_id owner_actor_type owner_actor_id owner_assigned_by_type
                 owner_assigned_by_id owner_assigned_at project_id parent_session_key spawned_by
                 fork_source_session_key fork_source_session_id fork_source_entry_id label display_name category icon
                 pinned_at archived_at last_read_at last_interaction_at last_activity_at
                 !session_nodes_entry_valid_after_insert !session_nodes_entry_valid_after_entry_update
                 !session_nodes_entry_valid_after_identity_update",
            ),
            (
                "session_windows",
                "session_id session_key previous_session_id reason session_scope created_at updated_at
                 transcript_updated_at transcript_observed_at session_entry_provenance acp_owned plugin_owner_id
                 hook_external_content_source started_at ended_at status chat_type channel account_id
                 primary_conversation_id model_provider model agent_harness_id parent_session_key spawned_by
                 display_name",
            ),
            ("transcript_events", "session_id seq event_json created_at <transcript_event_identities <session_transcript_active_events"),
            ("transcript_event_identities", "session_id event_id seq event_type parent_id message_idempotency_key created_at"),
            ("session_transcript_active_events", "session_id active_position event_seq message_position context_eligible"),
            ("session_transcript_index_state", "session_id indexed_seq leaf_event_id needs_rebuild active_event_count active_message_count updated_at"),
            ("session_transcript_fts", "text session_id message_id role timestamp"),
            ("transcript_rewrite_watermarks", "session_id generation updated_at"),
            ("trajectory_runtime_events", "session_id seq run_id event_json created_at"),
        ],
    ),
    (
        21,
        &[
            (
                "session_nodes",
                "legacy_acp_migration_json !session_nodes_canonical_pending_after_insert
                 !session_nodes_canonical_pending_after_update !session_nodes_canonical_pending_after_delete",
            ),
            (
                "session_windows",
                "!session_windows_canonical_pending_after_insert !session_windows_canonical_pending_after_update
                 !session_windows_canonical_pending_after_delete",
            ),
        ],
    ),
    (23, &[("transcript_events", "event_zstd event_utf8_bytes navigation_json"), ("session_transcript_fts_rows", "id session_id message_id !session_transcript_fts_rows_after_delete")]),
];

/// What reading cannot do without.
const NEEDED: [(&str, &str); 3] = [
    (
        "session_nodes",
        "session_key current_session_id entry_json updated_at",
    ),
    (
        "session_windows",
        "session_id session_key updated_at transcript_updated_at",
    ),
    ("transcript_events", "session_id seq event_json"),
];

/// `ocm` only updates rows of these, and never their keys, so it does not matter what refers to them.
const ONLY_UPDATED: [&str; 2] = ["session_nodes", "session_windows"];

pub struct Schema {
    pub version: u32,
    /// SQLite counts every change to the schema.
    changes: u32,
    tables: BTreeSet<String>,
    /// Of the tables that `ocm` touches, in the notation of `PROVED`.
    shape: BTreeSet<(String, String)>,
    /// Then a query that fails is a fault, and not a sign of a later release.
    pub is_proved: bool,
    /// From 2026.8.2 on, a message that has had its turn stays in `session_pending_inputs`.
    pub keeps_consumed_inputs: bool,
}

impl Schema {
    pub fn of(connection: &Connection) -> rusqlite::Result<Self> {
        let pairs = |sql: &str| {
            connection
                .prepare(sql)?
                .query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?
                .collect::<rusqlite::Result<Vec<(String, String)>>>()
        };
        let objects = pairs("SELECT type, name FROM sqlite_schema")?;
        let tables: BTreeSet<_> = objects
            .into_iter()
            .filter(|(kind, _)| kind == "table")
            .map(|(_, name)| name)
            .collect();
        let touched: BTreeSet<_> = PROVED
            .iter()
            .flat_map(|(_, tables)| *tables)
            .map(|(table, _)| *table)
            .collect();

        let mut shape =
            pairs("SELECT tbl_name, '!' || name FROM sqlite_schema WHERE type = 'trigger'")?;
        let references = pairs(
            "SELECT k.\"table\", '<' || t.name FROM sqlite_schema t, pragma_foreign_key_list(t.name) k
             WHERE t.type = 'table' AND t.sql NOT LIKE 'CREATE VIRTUAL%'",
        )?;
        shape.extend(
            references
                .into_iter()
                .filter(|(table, _)| !ONLY_UPDATED.contains(&table.as_str())),
        );
        for table in &touched {
            shape.extend(pairs(&format!(
                "SELECT '{table}', name FROM pragma_table_info('{table}')"
            ))?);
        }
        let shape = shape
            .into_iter()
            .filter(|(table, _)| touched.contains(table.as_str()))
            .collect();
        let (version, changes) = counters(connection)?;
        let consumed = pairs(
            "SELECT name, name FROM pragma_table_info('session_pending_inputs') WHERE name = 'consumed_event_id'",
        )?;
        let mut schema = Self {
            version,
            changes,
            tables,
            shape,
            is_proved: false,
            keeps_consumed_inputs: !consumed.is_empty(),
        };
        schema.is_proved = schema.check_writable().is_ok();
        Ok(schema)
    }

    /// The versions before kept only credentials in this database.
    pub fn may_hold_sessions(&self) -> bool {
        self.version >= PROVED[0].0 || NEEDED.iter().any(|(table, _)| self.has_table(table))
    }

    /// The first column that reading needs and does not find.
    pub fn lacks(&self) -> Option<String> {
        NEEDED.iter().find_map(|(table, columns)| {
            let mut columns = columns.split(' ');
            let lacking = columns.find(|column| !self.has_column(table, column))?;
            Some(format!("{table}.{lacking}"))
        })
    }

    /// For the tables that `ocm` touches.
    pub fn has_column(&self, table: &str, column: &str) -> bool {
        self.shape.contains(&(table.to_owned(), column.to_owned()))
    }

    /// A condition on `session_nodes` that leaves out its placeholders.
    pub fn is_entry(&self) -> &'static str {
        if self.has_column("session_nodes", "entry_valid") {
            "entry_valid <> -1"
        } else {
            "true"
        }
    }

    /// Whether the database's schema is still this one.
    pub fn is_current(&self, connection: &Connection) -> rusqlite::Result<bool> {
        Ok(counters(connection)? == (self.version, self.changes))
    }

    pub fn has_table(&self, table: &str) -> bool {
        self.tables.contains(table)
    }

    pub fn check_writable(&self) -> Result<()> {
        let version = self.version;
        let cause = if PROVED.iter().any(|(proved, _)| *proved == version) {
            let tables = PROVED
                .iter()
                .filter(|(proved, _)| *proved <= version)
                .flat_map(|(_, tables)| *tables);
            let parts = tables.flat_map(|(table, parts)| {
                parts
                    .split_whitespace()
                    .map(|part| ((*table).to_owned(), part.to_owned()))
            });
            match self.shape.symmetric_difference(&parts.collect()).next() {
                Some((table, part)) => format!(
                    "its schema is version {version}, but {table} is not as tested ({})",
                    part.trim_start_matches(['!', '<'])
                ),
                None => return Ok(()),
            }
        } else {
            let proved: Vec<_> = PROVED
                .iter()
                .map(|(proved, _)| proved.to_string())
                .collect();
            format!(
                "its schema is version {version} (ocm itself writes only to {})",
                proved.join(", ")
            )
        };
        Err(Problem::new("", cause))
    }

    pub fn compresses(&self) -> bool {
        self.has_column("transcript_events", "event_zstd")
    }

    /// Whether a table maps search rows to sessions, and clears them by a trigger.
    pub fn maps_search_rows(&self) -> bool {
        self.has_table("session_transcript_fts_rows")
    }

    /// An event's size, in a form that SQLite can answer without reading the text. NULL for one that is stored in an unknown way.
    pub fn event_bytes(&self) -> &'static str {
        if self.compresses() && self.has_column("transcript_events", "event_utf8_bytes") {
            "iif(typeof(event_json) = 'text', octet_length(event_json), iif(typeof(event_zstd) = 'blob', event_utf8_bytes, NULL))"
        } else {
            "iif(typeof(event_json) = 'text', octet_length(event_json), NULL)"
        }
    }

    /// One session's events in order, from a `seq` on; `with_notes`, also the columns of `rows::Note`.
    pub fn select_events(&self, with_notes: bool) -> String {
        let (zstd, stored) = if self.compresses() {
            ("event_zstd", "event_utf8_bytes, navigation_json")
        } else {
            ("NULL", "NULL, NULL")
        };
        if !with_notes {
            return format!(
                "SELECT seq, event_json, {zstd} FROM transcript_events WHERE session_id = ?1 AND seq >= ?2 ORDER BY seq"
            );
        }
        format!(
            "SELECT e.seq, event_json, {zstd}, e.created_at, {stored}, event_id, message_idempotency_key, i.created_at
             FROM transcript_events e LEFT JOIN transcript_event_identities i ON i.session_id = e.session_id AND i.seq = e.seq
             WHERE e.session_id = ?1 AND e.seq >= ?2 GROUP BY e.seq ORDER BY e.seq"
        )
    }
}

fn counters(connection: &Connection) -> rusqlite::Result<(u32, u32)> {
    let read = |pragma| {
        connection
            .prepare_cached(pragma)?
            .query_row([], |row| row.get(0))
    };
    Ok((read("PRAGMA user_version")?, read("PRAGMA schema_version")?))
}
