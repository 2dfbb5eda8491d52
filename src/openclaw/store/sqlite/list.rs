//! Lists the sessions of a database.
use std::path::Path;

use foldhash::HashMap;
use rayon::prelude::*;
use rusqlite::Connection;

use super::Database;
use crate::{
    openclaw::store::{Backend, Entry, Session, Store},
    support::{error::Result, time::Time},
};

/// Smaller databases are measured by one thread.
const ROWS_PER_THREAD: i64 = 20_000;

/// `None` for a database that holds no sessions, as in the versions that kept only credentials there.
pub fn list(agent: &str, path: &Path) -> Result<Option<Store>> {
    let database = Database::open(path)?;
    if !database.schema.has_table("transcript_events")
        && !database.schema.has_table("session_nodes")
    {
        return Ok(None);
    }
    let mut sizes = sizes(&database)?;
    let (mut entries, windows) = database.query(|connection| {
        if database
            .schema
            .has_table("session_transcript_cold_archives")
        {
            let mut cold = connection.prepare(
                "SELECT session_id, raw_bytes, event_count FROM session_transcript_cold_archives",
            )?;
            for row in cold.query_map([], |row| {
                Ok((
                    row.get(0)?,
                    (row.get::<_, i64>(1)? as u64, row.get::<_, i64>(2)? as usize),
                ))
            })? {
                sizes.extend([row?]);
            }
        }
        Ok((entries(connection)?, windows(connection)?))
    })?;

    let mut sessions = Vec::new();
    for (id, key, modified) in windows {
        let Some(&(bytes, records)) = sizes.get(&id) else {
            continue;
        };
        let entries = entries.remove(&id).unwrap_or_default();
        let live = !entries.is_empty();
        let former_key = if live { None } else { Some(key) };
        sessions.push(Session {
            agent: agent.to_owned(),
            id,
            entries,
            former_key,
            path: path.to_owned(),
            live,
            bytes,
            records: Some(records),
            modified,
            ..Session::default()
        });
    }
    let mut unfiled: Vec<_> = entries.into_values().flatten().collect();
    unfiled.sort_unstable_by(|a, b| a.key.cmp(&b.key));
    Ok(Some(Store {
        agent: agent.to_owned(),
        path: path.to_owned(),
        sessions,
        leftovers: Vec::new(),
        unfiled,
        is_superseded: false,
        by_name: Default::default(),
        backend: Backend::Sqlite(database),
    }))
}

fn entries(connection: &Connection) -> rusqlite::Result<HashMap<String, Vec<Entry>>> {
    let mut by_session = HashMap::<String, Vec<Entry>>::default();
    let mut statement = connection.prepare("SELECT current_session_id, session_key, entry_json FROM session_nodes WHERE entry_valid <> -1 ORDER BY updated_at DESC")?;
    let mut nodes = statement.query([])?;
    while let Some(node) = nodes.next()? {
        by_session
            .entry(node.get(0)?)
            .or_default()
            .push(Entry::parse(
                node.get_ref(1)?.as_str()?,
                node.get_ref(2)?.as_str()?,
            ));
    }
    Ok(by_session)
}

fn windows(connection: &Connection) -> rusqlite::Result<Vec<(String, String, Time)>> {
    let sql = "SELECT session_id, session_key, coalesce(transcript_updated_at, updated_at) FROM session_windows ORDER BY session_id";
    connection
        .prepare(sql)?
        .query_map([], |row| Ok((row.get(0)?, row.get(1)?, Time(row.get(2)?))))?
        .collect()
}

/// Bytes, as JSON Lines, and events by session. It goes through the table in
/// stored order, which is several times faster than grouping through its index.
fn sizes(database: &Database) -> Result<HashMap<String, (u64, usize)>> {
    let bounds = "SELECT coalesce((SELECT min(rowid) FROM transcript_events), 0), coalesce((SELECT max(rowid) FROM transcript_events), 0)";
    let (first, last): (i64, i64) = database.query(|connection| {
        connection.query_row(bounds, [], |row| Ok((row.get(0)?, row.get(1)?)))
    })?;
    let step = (last.saturating_sub(first) / (4 * rayon::current_num_threads() as i64))
        .max(ROWS_PER_THREAD);
    let sql = format!(
        "SELECT session_id, {} FROM transcript_events WHERE rowid BETWEEN ?1 AND ?2",
        database.schema.event_bytes()
    );
    let starts: Vec<_> = (first..=last).step_by(step as usize).collect();
    let parts = starts.into_par_iter().map(|from| {
        database
            .query(|connection| measure(connection, &sql, [from, from.saturating_add(step - 1)]))
    });
    let mut sizes = HashMap::<String, (u64, usize)>::default();
    for (id, bytes, events) in parts.collect::<Result<Vec<_>>>()?.into_iter().flatten() {
        let total = sizes.entry(id).or_default();
        total.0 += bytes;
        total.1 += events;
    }
    Ok(sizes)
}

/// Adds up each stretch of rows that belong to one session.
fn measure(
    connection: &Connection,
    sql: &str,
    rowids: [i64; 2],
) -> rusqlite::Result<Vec<(String, u64, usize)>> {
    let mut stretches: Vec<(String, u64, usize)> = Vec::new();
    let mut statement = connection.prepare_cached(sql)?;
    let mut events = statement.query(rowids)?;
    while let Some(event) = events.next()? {
        let id = event.get_ref(0)?.as_str()?;
        let bytes = event.get::<_, Option<i64>>(1)?.unwrap_or(0) as u64 + 1;
        match stretches.last_mut() {
            Some(last) if last.0 == id => {
                last.1 += bytes;
                last.2 += 1;
            }
            _ => stretches.push((id.to_owned(), bytes, 1)),
        }
    }
    Ok(stretches)
}
