//! Replaces a session's events and the tables that OpenClaw derives from them.
use std::borrow::Cow;

use foldhash::HashMap;
use rayon::prelude::*;
use rusqlite::{Connection, Transaction, params, types::ValueRef};

use super::{Abort, Deadline, MOST_EVENTS};
use crate::{
    openclaw::store::sqlite::{
        rows::{self, Note},
        schema::Schema,
    },
    support::time::Time,
    transcript::{Branch, Kind, Role, Transcript},
};

/// Between these many deletes the deadline is checked.
const DELETES_AT_ONCE: i64 = 256;

/// Everything to insert.
pub struct NewEvents<'a> {
    branch: Branch<'a>,
    /// Where the note of an event begins, by the hash of its text and of its id.
    by_text: HashMap<u64, &'a [u8]>,
    by_id: HashMap<u64, &'a [u8]>,
    /// As many as are written beside a gateway, worked out before the lock is taken. More would not fit in memory.
    first: Vec<Event<'a>>,
}

#[derive(Clone)]
struct Event<'a> {
    id: Option<String>,
    kind: Option<String>,
    parent: Option<String>,
    note: Option<Note<'a>>,
    /// The note was made for this very text.
    is_same: bool,
    created_at: i64,
    said: String,
}

impl<'a> NewEvents<'a> {
    /// Of two notes for one event the first counts, so a backup's go before the current ones.
    pub fn of(transcript: &'a Transcript, known: impl Iterator<Item = &'a [u8]>) -> Self {
        let mut events = Self {
            branch: Branch::of(transcript),
            by_text: HashMap::default(),
            by_id: HashMap::default(),
            first: Vec::new(),
        };
        for mut notes in known {
            while let Some((note, rest)) = Note::split_off(notes) {
                events.by_text.entry(note.text_hash).or_insert(notes);
                if let Some(id) = note.event_id {
                    events
                        .by_id
                        .entry(rows::hash(id.as_bytes()))
                        .or_insert(notes);
                }
                notes = rest;
            }
        }
        let first = 0..transcript.records.len().min(MOST_EVENTS);
        events.first = first
            .into_par_iter()
            .map(|seq| events.work_out(seq))
            .collect();
        events
    }

    fn work_out(&self, seq: usize) -> Event<'a> {
        let transcript = self.branch.transcript;
        let record = &transcript.records[seq];
        let strings = transcript.inspect(seq, |record| {
            Some(["id", "type", "parentId"].map(|name| record.string(name).map(Cow::into_owned)))
        });
        let [id, kind, parent] = strings.unwrap_or_default();
        let same = self.by_text.get(&rows::hash(transcript.text(seq)));
        let note = same.or_else(|| self.by_id.get(&rows::hash(id.as_ref()?.as_bytes())));
        let note = note
            .and_then(|notes| Note::split_off(notes))
            .map(|(note, _)| note);
        let own_time = record.at.known().unwrap_or_else(Time::now).0;
        let is_searchable = record.is(Role::User) || record.is(Role::Assistant);
        Event {
            id,
            kind,
            parent,
            is_same: same.is_some(),
            created_at: note.as_ref().map_or(own_time, |note| note.created_at),
            note,
            said: if is_searchable {
                transcript.said(seq)
            } else {
                String::new()
            },
        }
    }

    fn event(&self, seq: usize) -> Cow<'_, Event<'a>> {
        self.first
            .get(seq)
            .map_or_else(|| Cow::Owned(self.work_out(seq)), Cow::Borrowed)
    }

    fn len(&self) -> usize {
        self.branch.transcript.records.len()
    }

    /// At most.
    pub fn searchable(&self) -> usize {
        self.len()
            - self
                .first
                .iter()
                .filter(|event| event.said.is_empty())
                .count()
    }

    pub fn insert(
        &self,
        transaction: &Transaction,
        schema: &Schema,
        id: &str,
        deadline: Deadline,
    ) -> Result<(), Abort> {
        if self.first.is_empty() {
            return Ok(());
        }
        for seq in 0..self.len() {
            deadline.check()?;
            self.insert_event(transaction, schema, id, seq)?;
        }

        let records = &self.branch.transcript.records;
        let active = "INSERT INTO session_transcript_active_events (session_id, active_position, event_seq, message_position, context_eligible)
            VALUES (?1, ?2, ?3, ?4, ?5)";
        let mut position = 0;
        let mut messages = 0;
        for &seq in self
            .branch
            .path
            .iter()
            .filter(|&&seq| records[seq].kind != Kind::Unknown)
        {
            deadline.check()?;
            let message = records[seq].is_message().then_some(messages);
            transaction.prepare_cached(active)?.execute(params![
                id,
                position,
                seq as i64,
                message,
                !records[seq].is_excluded
            ])?;
            position += 1;
            messages += i64::from(message.is_some());
            self.insert_search_row(transaction, schema, id, seq)?;
        }
        let state = "INSERT INTO session_transcript_index_state
            (session_id, indexed_seq, leaf_event_id, needs_rebuild, active_event_count, active_message_count, updated_at)
            VALUES (?1, ?2, ?3, 0, ?4, ?5, ?6)";
        let leaf = self
            .branch
            .append_parent
            .and_then(|seq| self.event(seq).id.clone());
        transaction.prepare_cached(state)?.execute(params![
            id,
            self.len() as i64 - 1,
            leaf,
            position,
            messages,
            Time::now().0
        ])?;
        Ok(())
    }

    fn insert_event(
        &self,
        transaction: &Transaction,
        schema: &Schema,
        id: &str,
        seq: usize,
    ) -> rusqlite::Result<()> {
        let event = self.event(seq);
        let text = self.branch.transcript.text(seq);
        let created_at = event.created_at;
        let json = ValueRef::Text(text);
        let seq = seq as i64;
        let note = event.note.as_ref();
        if schema.compresses() {
            let sql = "INSERT INTO transcript_events (session_id, seq, event_json, created_at, event_zstd, event_utf8_bytes, navigation_json)
                VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)";
            let stored = note.filter(|_| event.is_same);
            let zstd = stored.and_then(|note| note.frame(text));
            let navigation = stored.and_then(|note| note.navigation.as_deref());
            let bytes = stored.map_or(Some(text.len() as i64), |note| note.utf8_bytes);
            transaction.prepare_cached(sql)?.execute(params![
                id,
                seq,
                zstd.is_none().then_some(json),
                created_at,
                zstd.as_deref(),
                bytes,
                navigation
            ])?;
        } else {
            let sql = "INSERT INTO transcript_events (session_id, seq, event_json, created_at) VALUES (?1, ?2, ?3, ?4)";
            transaction
                .prepare_cached(sql)?
                .execute(params![id, seq, json, created_at])?;
        }
        let Some(event_id) = &event.id else {
            return Ok(());
        };
        let sql = "INSERT OR IGNORE INTO transcript_event_identities (session_id, event_id, seq, event_type, parent_id, message_idempotency_key, created_at)
            VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)";
        let key = note.and_then(|note| note.idempotency_key.as_ref());
        let created_at = note
            .and_then(|note| note.identity_created_at)
            .unwrap_or(created_at);
        transaction
            .prepare_cached(sql)?
            .execute(params![
                id,
                event_id,
                seq,
                event.kind,
                event.parent,
                key,
                created_at
            ])
            .map(drop)
    }

    fn insert_search_row(
        &self,
        transaction: &Transaction,
        schema: &Schema,
        id: &str,
        seq: usize,
    ) -> rusqlite::Result<()> {
        let event = self.event(seq);
        if event.said.is_empty() {
            return Ok(());
        }
        let record = &self.branch.transcript.records[seq];
        let mapping =
            "INSERT INTO session_transcript_fts_rows (session_id, message_id) VALUES (?1, ?2)";
        let mut rowid = None;
        if schema.maps_search_rows() {
            rowid = Some(
                transaction
                    .prepare_cached(mapping)?
                    .insert(params![id, event.id])?,
            );
        }
        let role = if record.is(Role::User) {
            "user"
        } else {
            "assistant"
        };
        let at = record.at.known().map_or(event.created_at, |at| at.0) as f64;
        let sql = "INSERT INTO session_transcript_fts (rowid, text, session_id, message_id, role, timestamp) VALUES (?1, ?2, ?3, ?4, ?5, ?6)";
        transaction
            .prepare_cached(sql)?
            .execute(params![rowid, event.said, id, event.id, role, at])
            .map(drop)
    }
}

/// Without a table that maps them this reads the whole search table, so it is done before the lock is taken.
pub fn search_rows(
    connection: &Connection,
    schema: &Schema,
    id: &str,
) -> rusqlite::Result<Vec<i64>> {
    let sql = format!(
        "SELECT rowid FROM {} WHERE session_id = ?1 ORDER BY rowid",
        search_table(schema)
    );
    connection
        .prepare_cached(&sql)?
        .query_map([id], |row| row.get(0))?
        .collect()
}

fn search_table(schema: &Schema) -> &'static str {
    if schema.maps_search_rows() {
        "session_transcript_fts_rows"
    } else {
        "session_transcript_fts"
    }
}

pub fn delete_search_rows(
    transaction: &Transaction,
    schema: &Schema,
    id: &str,
    rowids: &[i64],
) -> rusqlite::Result<()> {
    let sql = format!(
        "DELETE FROM {} WHERE rowid IN (SELECT value FROM json_each(?2)) AND +session_id = ?1",
        search_table(schema)
    );
    transaction
        .prepare_cached(&sql)?
        .execute(params![id, crate::support::json::encode(rowids)])
        .map(drop)
}

pub fn delete(transaction: &Transaction, id: &str, deadline: Deadline) -> Result<(), Abort> {
    for table in [
        "session_transcript_index_state",
        "session_transcript_active_events",
        "transcript_event_identities",
    ] {
        deadline.check()?;
        let in_stored_order = format!(
            "DELETE FROM {table} WHERE rowid IN (SELECT rowid FROM {table} WHERE session_id = ?1)"
        );
        transaction
            .prepare_cached(&in_stored_order)?
            .execute([id])?;
    }
    let events = "DELETE FROM transcript_events WHERE session_id = ?1 AND seq > (SELECT max(seq) FROM transcript_events WHERE session_id = ?1) - ?2";
    while transaction
        .prepare_cached(events)?
        .execute(params![id, DELETES_AT_ONCE])?
        > 0
    {
        deadline.check()?;
    }
    Ok(())
}

/// Tells the gateway's caches that the transcript is another, without making the session look newer.
pub fn mark_rewritten(transaction: &Transaction, id: &str) -> rusqlite::Result<()> {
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
