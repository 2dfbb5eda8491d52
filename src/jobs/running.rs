//! Tells whether a cron job is running in a session of a file store.
//!
//! Nothing in the store shows the end of such a run: 2026.7 marks the session done
//! and unlocks it, and then fails the run if the transcript changes.
use std::sync::OnceLock;

use super::{Job, Jobs};
use crate::{
    env::Env,
    state::State,
    store::{Session, keys},
    time::Time,
};

pub struct Watch {
    env: Env,
    /// To tell which sessions are worth reading the jobs again for.
    listed: OnceLock<Jobs>,
}

impl Watch {
    pub fn new(env: &Env) -> Self {
        Self { env: env.clone(), listed: OnceLock::new() }
    }

    /// When the scheduler started a run in this session that it has not yet finished.
    pub fn running_since(&self, state: &State, session: &Session) -> Option<Time> {
        let is_its_key = |job: &Job, key: &str| job.owns_key(key) && !keys::is_cron_run(key);
        let uses_it = |job: &&Job| job.is_bound_to(session) || session.keys().any(|key| is_its_key(job, key));
        self.listed.get_or_init(|| Jobs::load(state, &self.env)).all.iter().find(uses_it)?;
        Jobs::load(state, &self.env).all.iter().filter(uses_it).filter_map(|job| job.running_since).max()
    }
}
