//! One thing that is wrong. Its text holds figures, names and line numbers, never conversation.
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::{
    history::Move,
    openclaw::{
        jobs::Job,
        store::{Entry, Session},
    },
    plan::repair::entries::Mend,
};

/// Worst first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// A turn or a job fails, or history is unreachable.
    Error,
    /// That is coming, or OpenClaw copes at a cost.
    Warning,
    Info,
}

impl Severity {
    pub fn name(self) -> String {
        crate::support::json::word(&self)
    }

    pub fn error_if(fails: bool) -> Self {
        if fails { Self::Error } else { Self::Warning }
    }

    pub fn warning_if(costs: bool) -> Self {
        if costs { Self::Warning } else { Self::Info }
    }
}

/// What `--fix` does about a finding.
#[derive(Debug, Clone)]
pub enum Remedy {
    Transcript,
    RemoveLock,
    Unpark,
    RebuildIndex,
    MendEntries(Vec<(Entry, Mend)>),
    DropCaches,
    /// Only with `--isolate`.
    Isolate(Box<Move>),
}

#[derive(Debug, Clone, Serialize)]
pub struct Finding {
    pub check: &'static str,
    pub severity: Severity,
    pub agent: Option<String>,
    /// Its id.
    pub session: Option<String>,
    pub key: Option<String>,
    /// Its id.
    pub job: Option<String>,
    pub job_name: Option<String>,
    pub path: Option<PathBuf>,
    pub message: String,
    pub fix: String,
    /// Mends all findings of this kind at once.
    #[serde(skip)]
    pub fix_all: Option<String>,
    #[serde(skip)]
    pub remedy: Option<Remedy>,
}

impl Finding {
    pub fn new(
        check: &'static str,
        severity: Severity,
        message: impl Into<String>,
        fix: String,
    ) -> Self {
        Self {
            check,
            severity,
            agent: None,
            session: None,
            key: None,
            job: None,
            job_name: None,
            path: None,
            message: message.into(),
            fix,
            fix_all: None,
            remedy: None,
        }
    }

    pub fn warning(check: &'static str, message: impl Into<String>, fix: String) -> Self {
        Self::new(check, Severity::Warning, message, fix)
    }

    pub fn at(self, agent: Option<&str>, path: &Path) -> Self {
        // JSON has no place for a name that is not UTF-8.
        Self {
            agent: agent.map(str::to_owned),
            path: Some(path.to_string_lossy().into_owned().into()),
            ..self
        }
    }

    pub fn of_session(self, session: &Session) -> Self {
        let key = (!session.entries.is_empty()).then(|| session.name().to_owned());
        Self {
            session: Some(session.id.clone()),
            key,
            ..self.at(Some(&session.agent), &session.path)
        }
    }

    pub fn of_job(self, job: &Job, session: Option<&Session>) -> Self {
        let placed = session
            .into_iter()
            .fold(self, Self::of_session)
            .at(Some(&job.agent), &job.path);
        Self {
            job: Some(job.id.clone()),
            job_name: Some(job.name.clone()),
            ..placed
        }
    }

    pub fn mended_by(self, remedy: Remedy) -> Self {
        Self {
            remedy: Some(remedy),
            ..self
        }
    }

    pub fn all_fixed_by(self, command: String) -> Self {
        Self {
            fix_all: Some(command),
            ..self
        }
    }

    /// What a person calls the thing that it is about.
    pub fn subject(&self) -> Option<String> {
        let job = self.job_name.as_ref().map(|name| format!("job {name}"));
        let path = || self.path.as_ref().map(|path| path.display().to_string());
        job.or_else(|| self.key.clone())
            .or_else(|| self.session.clone())
            .or_else(path)
    }
}
