//! Tells whether a cron job is running in a session.
//!
//! The store shows neither end of such a run, and OpenClaw fails it if the session changes:
//! 2026.9 reads the entry before it writes anything, and 2026.7 marks it done before its last write.
use std::{sync::OnceLock, time::Duration};

use super::{Job, Jobs};
use crate::{
    openclaw::{keys, state::State},
    support::{
        env::Env,
        error::{Problem, ProblemKind, Result},
        time::Time,
    },
};

/// A planned run is left this much room, so that only one started by hand can meet a commit.
pub const NEAR: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct RunningJobs {
    /// To tell which sessions are worth reading the jobs again for.
    listed: OnceLock<Jobs>,
}

impl RunningJobs {
    /// When a run under one of these keys started that has not finished, or is to start `soon`.
    pub fn running_since(
        &self,
        state: &State,
        env: &Env,
        keys: &[&str],
        soon: Duration,
    ) -> Result<Option<Time>> {
        if keys.is_empty() {
            return Ok(None);
        }
        let is_there = |job: &&Job| keys.iter().any(|key| runs_under(job, key));
        let listed = self.listed.get_or_init(|| Jobs::load(state, env));
        if listed.unknown.is_none() && !listed.all.iter().any(|job| is_there(&job)) {
            return Ok(None);
        }
        let now = Jobs::load(state, env);
        match now.unknown {
            Some(problem) if problem.kind == ProblemKind::Busy => Err(problem),
            Some(problem) => {
                let message = format!(
                    "a cron job may be running in it, and that cannot be told from {problem}"
                );
                Err(Problem {
                    path: String::new(),
                    message,
                    ..problem
                }
                .needing_attention())
            }
            None => Ok(now
                .all
                .iter()
                .filter(is_there)
                .filter_map(|job| start_of(job, soon))
                .max()),
        }
    }
}

fn runs_under(job: &Job, key: &str) -> bool {
    job.bound_key == Some(key.to_lowercase()) || (job.owns_key(key) && !keys::is_cron_run(key))
}

fn start_of(job: &Job, soon: Duration) -> Option<Time> {
    let now = Time::now();
    job.running_since.max(
        job.planned.filter(|planned| {
            job.is_enabled && (now.minus(NEAR)..now.plus(soon)).contains(planned)
        }),
    )
}
