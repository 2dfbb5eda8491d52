//! Lists the sessions of a database.
use std::path::PathBuf;

use foldhash::HashMap;
use rayon::prelude::*;
use rusqlite::Connection;

use super::{
    Database, Mirror, Schema,
    copies::{self, SHORT_MARKED_TEXT},
};
use crate::{
    openclaw::{
        places,
        plugin::Plugin,
        store::{Backend, Entry, INDEX_NAME, Session, Store},
        writing::neither_way,
    },
    support::{
        error::{Problem, Result},
        paths::paths_in,
        time::Time,
    },
};

const FILE: &str = "agent/openclaw-agent.sqlite";

/// Smaller databases are measured by one thread.
const ROWS_PER_THREAD: i64 = 20_000;

/// What a session's rows add up to, as JSON Lines.
#[derive(Default)]
struct Size {
    bytes: u64,
    records: usize,
    is_padded: bool,
    /// Old rows wait to be dropped, and do not count.
    is_cut: bool,
    has_unknown_row: bool,
}

/// `None` for an agent whose sessions are in no database, as in the versions that kept only credentials there.
pub fn list(agent: &str, plugin: &Plugin) -> Result<Option<Store>> {
    let path = places::database_of(&plugin.state, &plugin.env, agent)?;
    let cause = if path.exists() {
        let database = Database::open(&path)?;
        if !database.schema.may_hold_sessions() {
            return Ok(None);
        }
        let version = database.schema.version;
        match understood(agent, database)? {
            Ok(store) => return Ok(Some(store)),
            Err(cause) => format!("ocm does not understand its tables (schema {version}: {cause})"),
        }
    } else if may_use_another_engine(plugin) {
        "there is no such database".to_owned()
    } else {
        return Ok(None);
    };
    let mirror = plugin.link().and_then(|link| Mirror::of(agent, link));
    let mirror = mirror.map_err(|problem| neither_way(Problem::new(&path, cause), problem))?;
    let store = understood(agent, Database::mirrored(&path, mirror)?)?
        .map_err(|cause| Problem::new(&path, cause).hint("update ocm"))?;
    Ok(Some(store).filter(|store| path.exists() || !store.sessions.is_empty()))
}

/// A gateway runs the plugin, or is of a release that may use another engine, yet no agent has a store in the state folder.
fn may_use_another_engine(plugin: &Plugin) -> bool {
    let has_store = |agent: PathBuf| {
        agent.join(FILE).exists() || agent.join("sessions").join(INDEX_NAME).exists()
    };
    (places::may_be_elsewhere(&plugin.state) || plugin.announced().is_some())
        && !paths_in(&plugin.state.root.join("agents")).any(has_store)
}

/// The inner error says why the tables would give wrong figures.
fn understood(agent: &str, mut database: Database) -> Result<Result<Store, String>> {
    if let Some(column) = database.schema.lacks() {
        return Ok(Err(format!("there is no {column}")));
    }
    let path = &database.path.clone();
    let mut sizes = sizes(&database)?;
    if sizes.values().any(|size| size.has_unknown_row) && !database.schema.is_proved {
        return Ok(Err("events are stored in an unknown way".to_owned()));
    }
    let (mut entries, windows) = database.query(|connection| {
        if database
            .schema
            .has_table("session_transcript_cold_archives")
        {
            let mut cold = connection.prepare(
                "SELECT session_id, raw_bytes, event_count FROM session_transcript_cold_archives",
            )?;
            for row in cold.query_map([], |row| {
                let size = Size {
                    bytes: row.get::<_, i64>(1)? as u64,
                    records: row.get::<_, i64>(2)? as usize,
                    ..Size::default()
                };
                Ok((row.get(0)?, size))
            })? {
                sizes.extend([row?]);
            }
        }
        Ok((entries(connection, &database.schema)?, windows(connection)?))
    })?;
    let has_tokens = |entry: &Entry| entry.total_tokens > Some(0);
    let is_later = !database.schema.is_proved && !database.is_mirrored();
    if is_later && sizes.is_empty() && entries.values().flatten().any(has_tokens) {
        return Ok(Err("its sessions have no events".to_owned()));
    }

    let mut sessions = Vec::new();
    for (id, key, modified) in windows {
        let Some(&Size {
            bytes,
            records,
            is_padded,
            is_cut,
            ..
        }) = sizes.get(&id)
        else {
            continue;
        };
        if let Some(entry) = entries
            .get(&id)
            .and_then(|entries| entries.first())
            .filter(|_| is_cut)
        {
            database.undropped.push((entry.key.clone(), id.clone()));
        }
        // An archived session can have kept its header.
        if is_padded
            && records <= 2
            && database.query(|connection| copies::is_empty(connection, &id))?
        {
            continue;
        }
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
    Ok(Ok(Store {
        agent: agent.to_owned(),
        path: path.to_owned(),
        sessions,
        leftovers: Vec::new(),
        unfiled,
        is_superseded: false,
        by_name: Default::default(),
        folders_in_entries: Default::default(),
        backend: Backend::Sqlite(database),
    }))
}

fn entries(
    connection: &Connection,
    schema: &Schema,
) -> rusqlite::Result<HashMap<String, Vec<Entry>>> {
    let mut by_session = HashMap::<String, Vec<Entry>>::default();
    let mut statement = connection.prepare(&format!(
        "SELECT current_session_id, session_key, entry_json FROM session_nodes WHERE {} ORDER BY updated_at DESC",
        schema.is_entry()
    ))?;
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
fn sizes(database: &Database) -> Result<HashMap<String, Size>> {
    let bounds = "SELECT coalesce((SELECT min(rowid) FROM transcript_events), 0), coalesce((SELECT max(rowid) FROM transcript_events), 0)";
    let (first, last): (i64, i64) = database.query(|connection| {
        connection.query_row(bounds, [], |row| Ok((row.get(0)?, row.get(1)?)))
    })?;
    let step = (last.saturating_sub(first) / (4 * rayon::current_num_threads() as i64))
        .max(ROWS_PER_THREAD);
    let sql = format!(
        "SELECT session_id, {}, {SHORT_MARKED_TEXT} FROM transcript_events WHERE rowid BETWEEN ?1 AND ?2",
        database.schema.event_bytes()
    );
    let starts: Vec<_> = (first..=last).step_by(step as usize).collect();
    let parts = starts.into_par_iter().map(|from| {
        database
            .query(|connection| measure(connection, &sql, [from, from.saturating_add(step - 1)]))
    });
    let mut sizes = HashMap::<String, Size>::default();
    for (id, stretch) in parts.collect::<Result<Vec<_>>>()?.into_iter().flatten() {
        let total = sizes.entry(id).or_default();
        if stretch.is_cut {
            *total = stretch;
        } else {
            total.bytes += stretch.bytes;
            total.records += stretch.records;
            total.is_padded |= stretch.is_padded;
            total.has_unknown_row |= stretch.has_unknown_row;
        }
    }
    Ok(sizes)
}

/// Adds up each stretch of rows that belong to one session.
fn measure(
    connection: &Connection,
    sql: &str,
    rowids: [i64; 2],
) -> rusqlite::Result<Vec<(String, Size)>> {
    let mut stretches: Vec<(String, Size)> = Vec::new();
    let mut reader = copies::CopyReader::default();
    let mut statement = connection.prepare_cached(sql)?;
    let mut events = statement.query(rowids)?;
    while let Some(event) = events.next()? {
        let id = event.get_ref(0)?.as_str()?;
        if stretches.last().is_none_or(|(last, _)| last != id) {
            stretches.push((id.to_owned(), Size::default()));
        }
        let last = stretches.len() - 1;
        let size = &mut stretches[last].1;
        match event
            .get_ref(2)?
            .as_bytes_or_null()?
            .map(|text| reader.read(text))
        {
            Some(copies::Row::Padding) => size.is_padded = true,
            Some(copies::Row::CutRows { .. }) => {
                // The header stays.
                *size = Size {
                    records: 1,
                    is_cut: true,
                    ..Size::default()
                };
            }
            _ => {
                let bytes = event.get::<_, Option<i64>>(1)?;
                size.has_unknown_row |= bytes.is_none();
                size.bytes += bytes.unwrap_or(0) as u64 + 1;
                size.records += 1;
            }
        }
    }
    Ok(stretches)
}
