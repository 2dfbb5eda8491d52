//! Writes and reads an agent's SQLite store as a gateway of schema 23 does.
use std::{fs, path::PathBuf};

use rusqlite::{Connection, OpenFlags, Params, params, types::FromSql, types::Value as Cell};
use serde_json::{Value, json};

use super::{
    Conversation, State, Transcript, clock,
    context::{role, text_of},
    conversation::merge,
    fixture,
    snapshot::forget_renewed_times,
};

const RELATIVE_PATH: &str = "agent/openclaw-agent.sqlite";

/// What "row for row" covers. Left out are the times and tokens that tell the gateway of a rewrite.
const RESTORABLE_ROWS: [&str; 8] = [
    "SELECT session_id, seq, event_json, hex(event_zstd), event_utf8_bytes, navigation_json, created_at
     FROM transcript_events ORDER BY 1, 2",
    "SELECT * FROM transcript_event_identities ORDER BY session_id, seq",
    "SELECT * FROM session_transcript_active_events ORDER BY 1, 2",
    "SELECT session_id, indexed_seq, leaf_event_id, needs_rebuild, active_event_count, active_message_count
     FROM session_transcript_index_state ORDER BY 1",
    "SELECT session_id, message_id, role, CAST(timestamp AS INTEGER), text FROM session_transcript_fts ORDER BY 1, 2",
    "SELECT * FROM trajectory_runtime_events ORDER BY 1, 2",
    "SELECT session_id, session_key, previous_session_id, reason, created_at, status FROM session_windows ORDER BY 1",
    "SELECT session_key, current_session_id, entry_valid, status, label, pinned_at, archived_at FROM session_nodes ORDER BY 1",
];

#[derive(Clone)]
pub struct Database {
    pub path: PathBuf,
}

impl Database {
    fn at(state: &State, agent: &str) -> Self {
        Self {
            path: state.root.join("agents").join(agent).join(RELATIVE_PATH),
        }
    }

    pub fn find(state: &State, agent: &str) -> Option<Self> {
        Some(Self::at(state, agent)).filter(|database| database.path.exists())
    }

    pub(super) fn of(state: &State, agent: &str) -> Self {
        let database = Self::at(state, agent);
        // By default this OpenClaw recalls every private chat, and `archive` would leave its words.
        if !state.root.join("openclaw.json").exists() && !database.path.exists() {
            state.configure(json!({"session": {"dmScope": "per-peer"}}));
        }
        if !database.path.exists() {
            state.write(
                &database.path,
                fixture::read(&format!("{}/agents/main/{RELATIVE_PATH}", fixture::SQLITE)),
            );
            database.execute(&format!(
                "BEGIN; DELETE FROM session_transcript_fts_rows; DELETE FROM session_nodes;
                 DELETE FROM session_transcript_archives; DELETE FROM session_canonical_validation_pending;
                 UPDATE schema_meta SET agent_id = '{agent}'; COMMIT"
            ));
        }
        database
    }

    /// Read and write, so that closing it leaves no `-wal` or `-shm` behind.
    pub fn connect(&self) -> Connection {
        let connection =
            Connection::open_with_flags(&self.path, OpenFlags::SQLITE_OPEN_READ_WRITE).unwrap();
        connection
            .execute_batch("PRAGMA foreign_keys = ON; PRAGMA synchronous = OFF")
            .unwrap();
        connection
    }

    #[track_caller]
    pub fn execute(&self, sql: &str) {
        self.connect().execute_batch(sql).unwrap();
    }

    /// The first column of each row.
    #[track_caller]
    pub fn column<T: FromSql>(&self, sql: &str, params: impl Params) -> Vec<T> {
        let connection = self.connect();
        let mut query = connection.prepare(sql).unwrap();
        query
            .query_map(params, |row| row.get(0))
            .unwrap()
            .map(Result::unwrap)
            .collect()
    }

    #[track_caller]
    pub fn value<T: FromSql>(&self, sql: &str, params: impl Params) -> T {
        self.column(sql, params).pop().expect("no row")
    }

    pub fn count(&self, table: &str, id: &str) -> i64 {
        self.value(
            &format!("SELECT count(*) FROM {table} WHERE session_id = ?"),
            [id],
        )
    }

    /// Makes `conversation` the key's current session. An earlier one stays, as an old cron run does.
    pub fn add(&self, key: &str, conversation: &Conversation) -> &Self {
        let (id, time, entry) = (
            &conversation.id,
            conversation.time,
            conversation.entry().to_string(),
        );
        let mut connection = self.connect();
        let transaction = connection.transaction().unwrap();
        let run =
            |sql: &str, params: &[&dyn rusqlite::ToSql]| transaction.execute(sql, params).unwrap();
        run(
            "INSERT INTO session_nodes (session_key, current_session_id, entry_json, updated_at, last_interaction_at, status)
             VALUES (?1, ?2, ?3, ?4, ?4, 'done') ON CONFLICT DO UPDATE
             SET current_session_id = ?2, entry_json = ?3, updated_at = ?4, last_interaction_at = ?4",
            params![key, id, entry, time],
        );
        run(
            "UPDATE session_nodes SET entry_valid = 1 WHERE session_key = ?",
            params![key],
        );
        run(
            "INSERT INTO session_windows (session_id, session_key, created_at, updated_at, status)
             VALUES (?1, ?2, ?3, ?3, 'done')",
            params![id, key, time],
        );
        run(
            "INSERT INTO transcript_rewrite_watermarks VALUES (?, lower(hex(randomblob(16))), ?)",
            params![id, time],
        );
        transaction.commit().unwrap();
        let mut records = conversation.records.clone();
        records[0]["version"] = json!(4);
        self.append(id, &records);
        self
    }

    /// Appends events, and brings the active branch and the search rows up to date.
    pub fn append(&self, id: &str, records: &[Value]) {
        let mut transcript = self.transcript(id);
        let known = transcript.records.len();
        transcript.records.extend_from_slice(records);
        let mut connection = self.connect();
        let transaction = connection.transaction().unwrap();
        let run = |sql: &str, params: &[&dyn rusqlite::ToSql]| {
            transaction
                .prepare_cached(sql)
                .unwrap()
                .execute(params)
                .unwrap();
        };
        for (seq, record) in (known as i64..).zip(records) {
            let (line, time) = (serde_json::to_string(record).unwrap(), time_of(record));
            run(
                "INSERT INTO transcript_events (session_id, seq, event_json, event_utf8_bytes, created_at)
                 VALUES (?1, ?2, ?3, octet_length(?3), ?4)",
                params![id, seq, line, time],
            );
            let [event, kind, parent] =
                ["id", "type", "parentId"].map(|name| record[name].as_str());
            let key = record["message"]["idempotencyKey"].as_str();
            let identity = params![id, event, seq, kind, parent, key, time];
            run(
                "INSERT INTO transcript_event_identities VALUES (?, ?, ?, ?, ?, ?, ?)",
                identity,
            );
        }

        run(
            "DELETE FROM session_transcript_fts_rows WHERE session_id = ?",
            params![id],
        );
        run(
            "DELETE FROM session_transcript_active_events WHERE session_id = ?",
            params![id],
        );
        let (branch, mut messages) = (transcript.branch(), 0i64);
        for (position, record) in (0i64..).zip(&branch) {
            let (event, message) = (record["id"].as_str(), record.get("message"));
            let is_eligible = record["message"]["excludeFromContext"] != true;
            run(
                "INSERT INTO session_transcript_active_events
                 SELECT ?1, ?2, seq, ?3, ?4 FROM transcript_event_identities WHERE session_id = ?1 AND event_id = ?5",
                params![id, position, message.map(|_| messages), is_eligible, event],
            );
            messages += i64::from(message.is_some());
            if is_searchable(record) {
                run(
                    "INSERT INTO session_transcript_fts_rows (session_id, message_id) VALUES (?, ?)",
                    params![id, event],
                );
                run(
                    "INSERT INTO session_transcript_fts (rowid, text, session_id, message_id, role, timestamp)
                     VALUES (?, ?, ?, ?, ?, ?)",
                    params![transaction.last_insert_rowid(), text_of(record), id, event, role(record), time_of(record)],
                );
            }
        }
        let (last_seq, time) = (
            transcript.records.len() as i64 - 1,
            time_of(records.last().unwrap()),
        );
        run(
            "INSERT OR REPLACE INTO session_transcript_index_state VALUES (?, ?, ?, 0, ?, ?, ?)",
            params![
                id,
                last_seq,
                transcript.append_parent(),
                branch.len() as i64,
                messages,
                time
            ],
        );
        run(
            "UPDATE session_windows SET transcript_updated_at = ?2, transcript_observed_at = ?2 WHERE session_id = ?1",
            params![id, time],
        );
        transaction.commit().unwrap();
    }

    /// Adds `rows` debug trace rows of about `bytes` each, all written at `time`.
    pub fn add_trace(&self, id: &str, rows: i64, bytes: i64, time: i64) {
        let sql = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?2)
            INSERT INTO trajectory_runtime_events
            SELECT ?1, i + ?5, 'run', json_object('type', 'context.compiled', 'data', hex(randomblob(?3 / 2))), ?4 FROM n";
        self.connect()
            .execute(
                sql,
                params![
                    id,
                    rows,
                    bytes,
                    time,
                    self.count("trajectory_runtime_events", id)
                ],
            )
            .unwrap();
    }

    pub fn id_of(&self, key: &str) -> String {
        self.value(
            "SELECT current_session_id FROM session_nodes WHERE session_key = ?",
            [key],
        )
    }

    /// `Null` where the store has no such key.
    pub fn entry(&self, key: &str) -> Value {
        let entry = self
            .column::<String>(
                "SELECT entry_json FROM session_nodes WHERE session_key = ?",
                [key],
            )
            .pop();
        entry.map_or(Value::Null, |entry| serde_json::from_str(&entry).unwrap())
    }

    /// Sets these fields of an entry, and the columns that copy them; a null removes one.
    pub fn edit_entry(&self, key: &str, fields: Value) {
        let mut entry = self.entry(key);
        merge(&mut entry, fields);
        let sql = "UPDATE session_nodes SET entry_json = ?2, status = ?2 ->> 'status', pinned_at = ?2 ->> 'pinnedAt',
            updated_at = ?2 ->> 'updatedAt' WHERE session_key = ?1";
        let connection = self.connect();
        connection.execute(sql, [key, &entry.to_string()]).unwrap();
        connection
            .execute(
                "UPDATE session_nodes SET entry_valid = 1 WHERE session_key = ?",
                [key],
            )
            .unwrap();
    }

    /// A session's events as JSON Lines, compressed rows included.
    pub fn jsonl(&self, id: &str) -> String {
        let events = format!(
            "SELECT {} FROM transcript_events WHERE session_id = ? ORDER BY seq",
            self.event_column()
        );
        let line = |cell| match cell {
            Cell::Text(text) => text + "\n",
            Cell::Blob(frame) => {
                String::from_utf8(zstd::decode_all(&*frame).unwrap()).unwrap() + "\n"
            }
            other => panic!("not an event: {other:?}"),
        };
        self.column(&events, [id]).into_iter().map(line).collect()
    }

    pub fn transcript(&self, id: &str) -> Transcript {
        Transcript::parse(&self.jsonl(id))
    }

    pub fn schema(&self) -> i64 {
        self.value("PRAGMA user_version", [])
    }

    fn event_column(&self) -> &'static str {
        if self.schema() < 23 {
            "event_json"
        } else {
            "coalesce(event_json, event_zstd)"
        }
    }

    /// Every row that a restore must give back, one a line.
    pub fn rows(&self) -> String {
        let older_events =
            (self.schema() < 23).then_some("SELECT * FROM transcript_events ORDER BY 1, 2");
        let connection = self.connect();
        let mut lines = Vec::new();
        for sql in [older_events.unwrap_or(RESTORABLE_ROWS[0])]
            .iter()
            .chain(&RESTORABLE_ROWS[1..])
        {
            let mut query = connection.prepare(sql).unwrap();
            let width = query.column_count();
            let rows = query.query_map([], |row| {
                (0..width)
                    .map(|at| row.get(at))
                    .collect::<Result<Vec<Cell>, _>>()
            });
            lines.extend(rows.unwrap().map(|cells| format!("{:?}", cells.unwrap())));
        }
        for entry in self.column::<String>(
            "SELECT entry_json FROM session_nodes ORDER BY session_key",
            [],
        ) {
            let mut entry: Value = serde_json::from_str(&entry).unwrap();
            forget_renewed_times(&mut entry);
            entry.sort_all_objects();
            lines.push(entry.to_string());
        }
        lines.join("\n")
    }

    /// Asserts what a gateway needs: a whole file, valid entries, and derived rows that match the events.
    #[track_caller]
    pub fn assert_sound(&self) {
        assert_eq!(self.column::<String>("PRAGMA integrity_check", []), ["ok"]);
        assert_eq!(
            self.column::<String>("PRAGMA foreign_key_check", []),
            [""; 0]
        );
        assert_eq!(
            self.column::<String>(
                "SELECT session_key FROM session_nodes WHERE entry_valid = 0",
                []
            ),
            [""; 0]
        );
        for id in self.column::<String>("SELECT DISTINCT session_id FROM transcript_events", []) {
            let transcript = self.transcript(&id);
            let branch = transcript.branch();
            let column = |sql: &str| self.column::<String>(sql, [&id]);
            let identities = column(
                "SELECT event_id FROM transcript_event_identities WHERE session_id = ? ORDER BY seq",
            );
            assert_eq!(
                identities,
                event_ids(transcript.records.iter()),
                "identities of {id}"
            );
            let active = column(
                "SELECT event_id FROM session_transcript_active_events a JOIN transcript_event_identities i
                 ON i.session_id = a.session_id AND i.seq = a.event_seq WHERE a.session_id = ? ORDER BY active_position",
            );
            assert_eq!(
                active,
                event_ids(branch.iter().copied()),
                "active branch of {id}"
            );
            let searched = column(
                "SELECT message_id FROM session_transcript_fts WHERE session_id = ? ORDER BY rowid",
            );
            let searchable = branch
                .iter()
                .copied()
                .filter(|record| is_searchable(record));
            assert_eq!(searched, event_ids(searchable), "search rows of {id}");
            let index = column(
                "SELECT json_array(indexed_seq, leaf_event_id, needs_rebuild, active_event_count, active_message_count)
                 FROM session_transcript_index_state WHERE session_id = ?",
            );
            let messages = branch
                .iter()
                .filter(|record| record.get("message").is_some())
                .count();
            let expected = json!([
                transcript.records.len() - 1,
                transcript.append_parent(),
                0,
                branch.len(),
                messages
            ]);
            assert_eq!(index, [expected.to_string()], "index state of {id}");
        }
    }

    pub fn bytes_on_disk(&self) -> u64 {
        let size = |path: PathBuf| fs::metadata(path).map_or(0, |file| file.len());
        size(self.path.clone()) + size(self.path.with_extension("sqlite-wal"))
    }
}

fn event_ids<'a>(records: impl Iterator<Item = &'a Value>) -> Vec<&'a str> {
    records.filter_map(|record| record["id"].as_str()).collect()
}

fn is_searchable(record: &Value) -> bool {
    matches!(role(record), "user" | "assistant") && !text_of(record).trim().is_empty()
}

fn time_of(record: &Value) -> i64 {
    record["timestamp"].as_str().and_then(clock::parse).unwrap()
}
