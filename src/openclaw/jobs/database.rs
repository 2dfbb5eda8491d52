//! Jobs and their runs in `state/openclaw.sqlite`.
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use rusqlite::{Connection, Row};
use serde_json::Value;

use super::{Job, JobRun, JobStore, Stored, parse};
use crate::{
    openclaw::{state::State, store::sqlite::DatabaseReader},
    support::{error::Result, paths::exists},
};

const RUN_LOGS: &str = "SELECT job_id, entry_json, '{}' FROM cron_run_logs";
/// The columns stand in for a `detail_json` that is missing, as it is after a crash.
const TASK_RUNS: &str =
    "SELECT source_id, detail_json, json_object('status', status, 'error', error,
    'runAtMs', started_at, 'durationMs', ended_at - started_at, 'sessionKey', child_session_key)
    FROM task_runs WHERE runtime = 'cron' AND source_id IS NOT NULL";

pub fn path(state: &State) -> PathBuf {
    state.root.join("state/openclaw.sqlite")
}

pub fn jobs(state: &State) -> Result<Vec<Stored>> {
    let path = path(state);
    if !exists(&path)? {
        return Ok(Vec::new());
    }
    DatabaseReader::open(&path)?.query(|connection| read_jobs(connection, &path))
}

fn read_jobs(connection: &Connection, path: &Path) -> rusqlite::Result<Vec<Stored>> {
    if !has_table(connection, "cron_jobs")? {
        return Ok(Vec::new());
    }
    let layout = if has_table(connection, "cron_run_logs")? {
        JobStore::RunLogs
    } else {
        JobStore::TaskRuns
    };
    let mut statement = connection.prepare("SELECT * FROM cron_jobs")?;
    let jobs = statement.query_map([], |row| {
        let mut state = json_in(row, "state_json")?;
        // Some versions keep this in a column alone.
        if let Ok(since) = row.get::<_, i64>("running_at_ms")
            && state.is_object()
        {
            state["runningAtMs"] = since.into();
        }
        Ok(Stored {
            path: path.to_owned(),
            layout,
            definition: json_in(row, "job_json")?,
            state,
            fallback_id: row.get("job_id")?,
        })
    })?;
    jobs.collect()
}

pub fn add_runs(jobs: &mut [Job]) -> Result<()> {
    let Some(job) = jobs.iter().find(|job| job.layout != JobStore::Files) else {
        return Ok(());
    };
    let mut runs =
        DatabaseReader::open(&job.path)?.query(|connection| runs(connection, job.layout))?;
    for job in jobs {
        job.runs = runs.remove(&job.id).unwrap_or_default();
    }
    Ok(())
}

fn runs(
    connection: &Connection,
    layout: JobStore,
) -> rusqlite::Result<HashMap<String, Vec<JobRun>>> {
    let mut runs = HashMap::<String, Vec<JobRun>>::default();
    let sql = match layout {
        JobStore::RunLogs => RUN_LOGS,
        _ if has_table(connection, "task_runs")? => TASK_RUNS,
        _ => return Ok(runs),
    };
    let mut statement = connection.prepare(sql)?;
    let mut rows = statement.query([])?;
    while let Some(row) = rows.next()? {
        let mut entry = json_in(row, 2)?;
        if let (Value::Object(entry), Value::Object(detail)) = (&mut entry, json_in(row, 1)?) {
            entry.extend(detail.into_iter().filter(|(_, value)| !value.is_null()));
        }
        runs.entry(row.get(0)?)
            .or_default()
            .extend(JobRun::of(&entry));
    }
    Ok(runs)
}

fn has_table(connection: &Connection, name: &str) -> rusqlite::Result<bool> {
    connection
        .prepare("SELECT 1 FROM sqlite_schema WHERE type = 'table' AND name = ?1")?
        .exists([name])
}

fn json_in(row: &Row, column: impl rusqlite::RowIndex) -> rusqlite::Result<Value> {
    Ok(parse(row.get_ref(column)?.as_bytes().unwrap_or_default()))
}
