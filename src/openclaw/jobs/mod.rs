//! OpenClaw's cron jobs, their run history and its heartbeats, from whichever store holds them. It only reads.
mod database;
mod files;
mod heartbeat;
mod job;
mod routing;
mod run;
pub mod running;
mod schedule;
pub mod window;

use std::path::PathBuf;

pub use heartbeat::{Heartbeat, heartbeats};
pub use job::{Job, Target};
pub use routing::{Routing, configured_agents};
pub use run::{JobRun, RunStatus};
pub use schedule::Schedule;
use serde_json::Value;

use super::{
    select::{Names, Noun, find_as},
    state::State,
};
use crate::support::{
    env::Env,
    error::{Problem, Result},
    json,
};

/// Where a job is kept, which also tells the age of the OpenClaw that runs it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum JobStore {
    /// `cron/jobs.json` or `cron/jobs/*.json`.
    Files,
    /// `state/openclaw.sqlite` with `cron_run_logs`, as in 2026.7.
    RunLogs,
    /// `state/openclaw.sqlite` with `task_runs`, as in 2026.9.
    TaskRuns,
}

/// The jobs of one state folder. A store that cannot be read is in `errors`; the others still count.
#[derive(Debug, Default)]
pub struct Jobs {
    pub all: Vec<Job>,
    pub errors: Vec<Problem>,
    /// The first of those that is about the gateway's own list, so that any job may be running.
    pub unknown: Option<Problem>,
}

/// A job as its store holds it.
struct Stored {
    path: PathBuf,
    layout: JobStore,
    definition: Value,
    /// `Null` where the state is inline.
    state: Value,
    /// For a job that has neither id nor name.
    fallback_id: String,
}

impl Jobs {
    /// Without run history.
    pub fn load(state: &State, env: &Env) -> Self {
        let mut jobs = Self::default();
        let mut stored = database::jobs(state).unwrap_or_else(|problem| {
            jobs.errors.push(problem);
            Vec::new()
        });
        stored.extend(files::listed(state, env, &mut jobs.errors));
        jobs.unknown = jobs.errors.first().cloned();
        stored.extend(files::singles(state, &mut jobs.errors));
        let routing = Routing::of(&state.openclaw);
        let mut ids = foldhash::HashSet::default();
        // A file that has been imported may still lie there; the database's copy is the one that runs.
        jobs.all = stored
            .into_iter()
            .map(|job| Job::of(job, &routing))
            .filter(|job| ids.insert(job.id.clone()))
            .collect();
        jobs
    }

    pub fn load_with_runs(state: &State, env: &Env) -> Self {
        let mut jobs = Self::load(state, env);
        jobs.errors.extend(database::add_runs(&mut jobs.all).err());
        let folder = files::runs_folder(state, env);
        for job in &mut jobs.all {
            if job.layout == JobStore::Files {
                jobs.errors.extend(files::add_runs(&folder, job).err());
            }
            if job.runs.is_empty() {
                job.runs.extend(job.last_run.clone());
            }
            job.runs.sort_by_key(|run| run.started);
            job.runs.dedup_by(|later, earlier| {
                let is_twin = job.layout != JobStore::Files && later.repeats(earlier);
                // The run log's record knows of the report and the session; a bare task does not.
                if is_twin && (later.delivery_status.is_some() || later.session_id.is_some()) {
                    std::mem::swap(later, earlier);
                }
                is_twin
            });
        }
        jobs
    }
}

/// The position of the one job that `name` is the id or name of, or else a prefix of.
pub fn find<'a>(name: &str, jobs: impl IntoIterator<Item = &'a Job>) -> Result<usize> {
    let names = |job: &'a Job| Names {
        id: &job.id,
        keys: vec![&job.name],
        title: None,
        is_preferred: job.is_enabled,
    };
    let noun = Noun {
        name: "job",
        where_listed: "`ocm stats --show jobs` lists the jobs",
    };
    find_as(noun, name, &jobs.into_iter().map(names).collect::<Vec<_>>())
}

/// `Null` for anything that is not JSON.
fn parse(bytes: &[u8]) -> Value {
    serde_json::from_str(&json::readable(bytes)).unwrap_or_default()
}
