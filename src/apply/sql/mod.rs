//! Writes to a database beside a running gateway: one short transaction a session.
mod connection;
mod events;
mod nodes;
mod shrink;
mod traces;

pub use connection::is_too_long;
use connection::{Abort, Deadline, WriteConnection, too_long};
use events::NewEvents;

use super::edit::{Content, EditKind, StoreEdit};
use crate::{
    openclaw::{
        inventory::Inventory,
        store::{
            Fingerprint,
            export::{Originals, PartRole},
            sqlite::{
                Database, Status,
                copies::{self, TAG},
            },
        },
    },
    support::{
        error::{Problem, Result},
        json, text,
    },
    transcript::{Kind, Transcript, outline},
};

/// More than this cannot be inserted in time, so it is not tried.
const MOST_EVENTS: usize = 10_000;
const MOST_BYTES: usize = 50_000_000;
const SCHEMA_THAT_NEEDS_A_HEADER: u32 = 19;
const SEARCH_ROWS_AT_ONCE: usize = 2000;
/// For the pages of indexes and other tables.
const LOG_OVERHEAD: u64 = 500_000;

pub struct SqlWriter<'a> {
    pub inventory: &'a Inventory,
    pub database: &'a Database,
}

impl SqlWriter<'_> {
    pub fn accepts(&self, transcript: &Transcript) -> Result<()> {
        let events = transcript.records.len();
        if self.is_shared() && (events > MOST_EVENTS || transcript.bytes.len() > MOST_BYTES) {
            let size = text::size(transcript.bytes.len() as u64);
            return Err(too_long(&format!(
                "writing {} ({size})",
                text::plural(events, "event")
            )));
        }
        Ok(())
    }

    pub fn write(&self, edits: &mut [&mut StoreEdit]) -> Result<()> {
        let mut connection = WriteConnection::open(self.database, self.is_shared())?;
        for edit in edits.iter_mut() {
            edit.then(|edit| {
                self.write_one(&mut connection, edit)
                    .map_err(|problem| problem.with_room_needed(|| self.room_needed(edit)))
            });
            edit.is_begun = edit.result.is_ok();
        }
        if edits.iter().any(|edit| edit.is_begun) {
            connection.make_durable()?;
            // That can fail without harm: the next run does the rest.
            let _ = connection.shrink();
        }
        Ok(())
    }

    /// Whether another process may want the write lock.
    fn is_shared(&self) -> bool {
        self.inventory.gateway.holds_state || self.database.was_open
    }

    fn write_one(&self, connection: &mut WriteConnection, edit: &StoreEdit) -> Result<()> {
        let schema = &self.database.schema;
        let id = &edit.id;
        let (content, originals) = match &edit.kind {
            EditKind::Replace(content) | EditKind::Add(content) => (content, &Originals::default()),
            EditKind::Remove(originals) => (&Content::default(), originals),
        };
        let remains = self.remains_of(edit)?;
        let transcript = match &edit.kind {
            EditKind::Remove(_) => remains.as_deref(),
            // Events that were there at the listing have been found to be the item's own.
            EditKind::Add(_) if edit.store.find(id).is_some() => None,
            _ => content.of_role(PartRole::Main).next(),
        };
        let transcript = transcript.map(Transcript::read).transpose()?;
        if let Some(transcript) = &transcript {
            self.accepts(transcript)?;
        }
        let events = transcript
            .as_ref()
            .map(|transcript| NewEvents::of(transcript, content.of_role(PartRole::Rows)));
        let mut search_rows = Vec::new();
        if let Some(events) = &events {
            search_rows = self
                .database
                .query(|reader| events::search_rows(reader, schema, id))?;
            connection.has_less_to_search |= events.searchable() < search_rows.len();
        }
        let mut search_rows = search_rows.chunks(SEARCH_ROWS_AT_ONCE);
        let first_search_rows = search_rows.next().unwrap_or_default();

        connection.transact(|transaction, deadline| {
            let status = Status::of(transaction, schema, id)?;
            if edit.seen.is_none() && events.is_some() && !status.version.is_empty() {
                return Err(Problem::changed_meanwhile().into());
            }
            edit.ensure_as_seen(
                self.inventory,
                Some(Fingerprint::Rows(status.version.clone())),
                &status.activity(),
            )?;
            nodes::put_back(transaction, id, &content.owning_rows)?;
            traces::remove(transaction, id, &originals.traces, deadline)?;
            for lines in content.of_role(PartRole::Traces) {
                traces::add(transaction, id, lines, deadline)?;
            }
            if let Some(events) = &events {
                events::delete_search_rows(transaction, schema, id, first_search_rows)?;
                events::delete(transaction, id, deadline)?;
                events.insert(transaction, schema, id, deadline)?;
                events::mark_rewritten(transaction, id)?;
            }
            for swap in edit.swaps.iter().filter(|swap| swap.is_change()) {
                nodes::save_entry(transaction, id, swap)?;
            }
            // As late as can be: a job's start is not in this database, so the lock does not hold it back.
            Ok(self.inventory.ensure_no_job_runs(edit.keys())?)
        })?;
        // Clearing search text is the slowest part, and the conversation does not depend on it.
        // What a failure leaves of it goes with the session's next rewrite.
        let _ = search_rows.try_for_each(|rowids| {
            connection.transact(|transaction, _| {
                Ok(events::delete_search_rows(transaction, schema, id, rowids)?)
            })
        });
        let _ = connection.keep_free_list_short();
        Ok(())
    }

    /// What stays of a transcript that is removed. Up to 2026.9.1, a reset writes no header where there is none,
    /// and every later turn then fails. So with that schema, a chat keeps its header.
    fn remains_of(&self, edit: &StoreEdit) -> Result<Option<Vec<u8>>> {
        let (EditKind::Remove(_), Some(seen)) = (&edit.kind, &edit.seen) else {
            return Ok(None);
        };
        let mut lines = Vec::new();
        if self.database.schema.version == SCHEMA_THAT_NEEDS_A_HEADER && seen.session.live {
            let sql = "SELECT event_json FROM transcript_events WHERE session_id = ?1 ORDER BY seq LIMIT 1";
            let first: String = self
                .database
                .query(|reader| reader.query_row(sql, [&edit.id], |row| row.get(0)))?;
            if outline(first.as_bytes()).is_some_and(|record| record.kind == Kind::Header) {
                lines = format!("{first}\n").into_bytes();
                json::push_line(
                    &mut lines,
                    &copies::padding(0, &format!("{TAG}00000000"), None),
                );
            }
        }
        Ok(Some(lines))
    }

    /// The write-ahead log takes a copy of every page that changes.
    fn room_needed(&self, edit: &StoreEdit) -> Option<String> {
        let mut bytes = self.database.stored_bytes(&edit.id).ok()? + LOG_OVERHEAD;
        if let EditKind::Replace(content) | EditKind::Add(content) = &edit.kind {
            bytes += content
                .parts
                .iter()
                .map(|(_, part)| part.len() as u64)
                .sum::<u64>();
        }
        Some(format!(
            "the write needs up to {} of room beside the database",
            text::size(bytes)
        ))
    }
}
