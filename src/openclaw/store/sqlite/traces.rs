//! The debug trace of a session, `trajectory_runtime_events`, as JSON Lines.
use std::{borrow::Cow, io::Write};

use serde::{Deserialize, Serialize};

use super::Database;
use crate::support::{
    bytes::Bytes,
    error::Result,
    json,
    spool::{Spool, in_spool},
    time::Time,
};

/// A row's `seq` and `created_at`.
pub type TraceKey = (i64, i64);

const TABLE: &str = "trajectory_runtime_events";

#[derive(Serialize, Deserialize)]
pub struct TraceRow<'a> {
    pub seq: i64,
    pub run_id: Option<String>,
    pub created_at: i64,
    #[serde(borrow)]
    pub event_json: Cow<'a, str>,
}

impl<'a> TraceRow<'a> {
    pub fn read_all(lines: &'a [u8]) -> impl Iterator<Item = Self> {
        serde_json::Deserializer::from_slice(lines)
            .into_iter()
            .map_while(Result::ok)
    }
}

impl Database {
    pub fn old_traces(&self, cutoff: Time) -> Result<Vec<(String, u64)>> {
        if !self.schema.has_table(TABLE) {
            return Ok(Vec::new());
        }
        let sql = format!(
            "SELECT session_id, sum(octet_length(event_json)) FROM {TABLE} WHERE created_at < ?1 GROUP BY 1"
        );
        self.query(|connection| {
            connection
                .prepare(&sql)?
                .query_map([cutoff.0], |row| {
                    Ok((row.get(0)?, row.get::<_, i64>(1)? as u64))
                })?
                .collect()
        })
    }

    /// A session's rows from before `cutoff`.
    pub fn traces(&self, id: &str, cutoff: Time) -> Result<(Bytes, Vec<TraceKey>)> {
        let (mut spool, mut keys) = (Spool::default(), Vec::new());
        let sql = format!(
            "SELECT seq, run_id, created_at, event_json FROM {TABLE} WHERE session_id = ?1 AND created_at < ?2 ORDER BY seq"
        );
        let written = self.query(|connection| {
            let mut statement = connection.prepare_cached(&sql)?;
            let mut rows = statement.query((id, cutoff.0))?;
            let mut line = Vec::new();
            while let Some(row) = rows.next()? {
                keys.push((row.get(0)?, row.get(2)?));
                line.clear();
                json::push_line(
                    &mut line,
                    &TraceRow {
                        seq: row.get(0)?,
                        run_id: row.get(1)?,
                        created_at: row.get(2)?,
                        event_json: row.get_ref(3)?.as_str()?.into(),
                    },
                );
                if let Err(error) = spool.write_all(&line) {
                    return Ok(Err(error));
                }
            }
            Ok(Ok(()))
        })?;
        Ok((in_spool(written.and_then(|()| spool.finish()))?, keys))
    }
}
