//! Removes archived trace rows, and puts them back.
use rusqlite::{Transaction, params};

use super::{Abort, Deadline};
use crate::openclaw::store::sqlite::traces::TraceRow;

pub fn remove(
    transaction: &Transaction,
    id: &str,
    keys: &[(i64, i64)],
    deadline: Deadline,
) -> Result<(), Abort> {
    let sql = "DELETE FROM trajectory_runtime_events WHERE session_id = ?1 AND seq = ?2 AND created_at = ?3";
    for (seq, created_at) in keys {
        deadline.check()?;
        transaction
            .prepare_cached(sql)?
            .execute(params![id, seq, created_at])?;
    }
    Ok(())
}

pub fn add(
    transaction: &Transaction,
    id: &str,
    lines: &[u8],
    deadline: Deadline,
) -> Result<(), Abort> {
    let is_there = "SELECT created_at = ?3 AND event_json = ?4 FROM trajectory_runtime_events WHERE session_id = ?1 AND seq = ?2";
    let insert = "INSERT INTO trajectory_runtime_events (session_id, seq, created_at, event_json, run_id) VALUES (?1, ?2, ?3, ?4, ?5)";
    for row in TraceRow::read_all(lines) {
        deadline.check()?;
        let found = transaction.prepare_cached(is_there)?.query_row(
            params![id, row.seq, row.created_at, row.event_json],
            |row| row.get(0),
        );
        match rusqlite::OptionalExtension::optional(found)? {
            Some(true) => continue,
            // The gateway has started to count afresh, so its rows move up behind the old ones.
            Some(false) => move_up(
                transaction,
                id,
                row.seq,
                TraceRow::read_all(lines).last().map_or(0, |last| last.seq) - row.seq + 1,
            )?,
            None => {}
        }
        transaction.prepare_cached(insert)?.execute(params![
            id,
            row.seq,
            row.created_at,
            row.event_json,
            row.run_id
        ])?;
    }
    Ok(())
}

/// Through negative numbers, since the key must stay unique at every step.
fn move_up(transaction: &Transaction, id: &str, from: i64, by: i64) -> rusqlite::Result<()> {
    let negate = "UPDATE trajectory_runtime_events SET seq = -(seq + ?3) \
        WHERE session_id = ?1 AND seq >= ?2";
    transaction.execute(negate, params![id, from, by])?;
    transaction
        .execute(
            "UPDATE trajectory_runtime_events SET seq = -seq WHERE session_id = ?1 AND seq < 0",
            [id],
        )
        .map(drop)
}
