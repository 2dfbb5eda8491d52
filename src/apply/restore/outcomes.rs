//! What became of each thing that a restore was asked for.
use std::path::Path;

use foldhash::HashMap;
use serde::Serialize;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::support::{
    error::{Problem, Result},
    outcome::Outcome,
};

#[derive(Default, Serialize)]
pub struct Outcomes {
    pub sessions: Vec<RestoreRow>,
    /// The ids of sessions that `--replace` archived.
    pub displaced: Vec<String>,
    pub errors: Vec<Problem>,
    /// The newest row of each session, by its hash.
    #[serde(skip)]
    rows: HashMap<u64, usize>,
}

#[derive(Serialize)]
pub struct RestoreRow {
    pub agent: String,
    pub id: String,
    pub outcome: Outcome,
    pub reason: Option<String>,
    /// The backup or archive.
    pub from: String,
}

#[derive(Clone)]
pub enum Undone {
    /// With a remark.
    Now(Option<String>),
    Already,
}

impl Undone {
    pub fn if_changed(has_changed: bool) -> Self {
        if has_changed {
            Self::Now(None)
        } else {
            Self::Already
        }
    }
}

impl Outcomes {
    pub fn note(&mut self, agent: &str, id: &str, from: &Path, result: Result<Undone>) {
        let (outcome, reason) = match &result {
            Ok(Undone::Now(remark)) => (Outcome::Restored, remark.clone()),
            Ok(Undone::Already) => (
                Outcome::AlreadyRestored,
                Some("that is undone already".into()),
            ),
            Err(problem) => (Outcome::of(problem), Some(problem.reason())),
        };
        self.errors.extend(
            result
                .err()
                .filter(Problem::is_failure)
                .map(|problem| problem.in_file(from)),
        );
        self.rows.insert(hash(agent, id), self.sessions.len());
        self.sessions.push(RestoreRow {
            agent: agent.to_owned(),
            id: id.to_owned(),
            outcome,
            reason,
            from: from.display().to_string(),
        });
    }

    /// As [`Self::note`], in place of the row of a session that has come back from the archive only to be restored further.
    pub fn note_further(&mut self, agent: &str, id: &str, from: &Path, result: Result<Undone>) {
        let earlier = self
            .row_of(agent, id)
            .filter(|&at| self.sessions[at].outcome == Outcome::Restored);
        self.note(agent, id, from, result);
        if let Some(at) = earlier {
            self.sessions.swap_remove(at);
            self.rows.insert(hash(agent, id), at);
        }
    }

    pub fn row_of(&self, agent: &str, id: &str) -> Option<usize> {
        self.rows.get(&hash(agent, id)).copied()
    }

    /// The same agent and id mean another session in the next state folder.
    pub fn begin_state_folder(&mut self) {
        self.rows.clear();
    }
}

fn hash(agent: &str, id: &str) -> u64 {
    xxh3_64_with_seed(id.as_bytes(), xxh3_64(agent.as_bytes()))
}
