//! What became of the findings about one transcript, lock, index or job.
use std::{collections::BTreeSet, path::PathBuf};

use serde::Serialize;

use super::Finding;
use crate::support::{
    error::{Problem, Result},
    outcome::Outcome,
};

#[derive(Debug, Default, Serialize)]
pub struct Repaired {
    pub agent: Option<String>,
    /// The session's.
    pub id: Option<String>,
    pub job: Option<String>,
    pub path: Option<PathBuf>,
    pub checks: BTreeSet<&'static str>,
    pub outcome: Outcome,
    pub reason: Option<String>,
    pub bytes_before: Option<u64>,
    pub bytes_after: Option<u64>,
    pub records_before: Option<usize>,
    pub records_after: Option<usize>,
    pub backup: Option<PathBuf>,
    #[serde(skip)]
    pub subject: String,
    #[serde(skip)]
    pub problem: Option<Problem>,
}

impl Repaired {
    /// `findings` is not empty, and `result` says whether anything changed.
    pub fn of(findings: &[&Finding], result: Result<bool>) -> Self {
        let first = findings[0];
        let outcome = match &result {
            Ok(true) => Outcome::Repaired,
            Ok(false) => Outcome::Unchanged,
            Err(problem) => Outcome::of(problem),
        };
        let problem = result
            .err()
            .map(|problem| problem.in_file(first.path.clone().unwrap_or_default()));
        Self {
            agent: first.agent.clone(),
            id: first.session.clone(),
            job: first.job.clone(),
            path: first.path.clone(),
            subject: first.subject().unwrap_or_default(),
            reason: problem.as_ref().map(Problem::reason),
            checks: findings.iter().map(|it| it.check).collect(),
            outcome,
            problem,
            ..Self::default()
        }
    }
}
