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

    let session = |(id, key, modified): (String, String, Time)| {
        let (bytes, records) = sizes.get(&id).copied()?;
        let entries = entries.remove(&id).unwrap_or_default();
        let (live, agent, path) = (!entries.is_empty(), agent.to_owned(), path.to_owned());
        let former_key = (!live).then_some(key);
        Some(Session {
            agent,
            id,
            entries,
            former_key,
            path,
            live,
            bytes,
            records: Some(records),
            modified,
            ..Session::default()
        })
    };
    let sessions = windows.into_iter().filter_map(session).collect();
    let mut unfiled: Vec<_> = entries.into_values().flatten().collect();
    unfiled.sort_unstable_by(|a, b| a.key.cmp(&b.key));
    let (agent, path, backend) = (agent.to_owned(), path.to_owned(), Backend::Sqlite(database));
    Ok(Some(Store {
        agent,
        path,
        sessions,
        leftovers: Vec::new(),
        unfiled,
        is_superseded: false,
        by_name: Default::default(),
        backend,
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
    let measure = |from: i64| {
        database.query(|connection| {
            let mut runs: Vec<(String, u64, usize)> = Vec::new();
            let mut statement = connection.prepare_cached(&sql)?;
            let mut events = statement.query([from, from.saturating_add(step - 1)])?;
            while let Some(event) = events.next()? {
                let (id, bytes) = (
                    event.get_ref(0)?.as_str()?,
                    event.get::<_, Option<i64>>(1)?.unwrap_or(0) as u64 + 1,
                );
                match runs.last_mut().filter(|run| run.0 == id) {
                    Some(run) => (run.1, run.2) = (run.1 + bytes, run.2 + 1),
                    None => runs.push((id.to_owned(), bytes, 1)),
                }
            }
            Ok(runs)
        })
    };
    let starts: Vec<_> = (first..=last).step_by(step as usize).collect();
    let mut sizes = HashMap::<String, (u64, usize)>::default();
    for (id, bytes, events) in starts
        .into_par_iter()
        .map(measure)
        .collect::<Result<Vec<_>>>()?
        .into_iter()
        .flatten()
    {
        let total = sizes.entry(id).or_default();
        *total = (total.0 + bytes, total.1 + events);
    }
    Ok(sizes)
}
