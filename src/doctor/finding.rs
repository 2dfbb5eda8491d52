//! One thing that is wrong. Its text holds figures, names and line numbers, never conversation.
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::{
    history::Move,
    openclaw::{
        jobs::Job,
        state::State,
        store::{Entry, Session},
    },
    plan::repair::entries::Mend,
    support::{text::fit, time::Time},
    transcript::damage::class::FailureClass,
};

/// Worst first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// A turn or a job fails, or history is unreachable.
    Error,
    /// That is coming, or OpenClaw copes at a cost.
    #[default]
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
    /// Only for a session that the user has named.
    ShortenPasted,
    ReopenHistory,
    RemoveLock,
    Unpark,
    RebuildIndex,
    MendEntries(Vec<(Entry, Mend)>),
    DropCaches,
    /// Only with `--isolate`.
    Isolate(Box<Move>),
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Finding {
    pub check: &'static str,
    pub severity: Severity,
    pub agent: Option<String>,
    /// `session` and `job` are ids.
    pub session: Option<String>,
    pub key: Option<String>,
    /// The chat's display name, where it has one of its own; or a file's path in the usual state folder.
    pub name: Option<String>,
    pub job: Option<String>,
    pub job_name: Option<String>,
    pub path: Option<PathBuf>,
    pub message: String,
    /// A command, or else a sentence, which ends in a full stop.
    pub fix: String,
    /// Of turns or runs that failed: why, how many, and when the first began.
    pub class: Option<FailureClass>,
    pub failures: Option<usize>,
    pub since: Option<Time>,
    /// The day that was over the budget.
    pub day: Option<String>,
    /// Its size, as far as it has one.
    pub tokens: Option<u64>,
    pub cost: Option<f64>,
    pub bytes: Option<u64>,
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
            message: message.into(),
            fix,
            ..Self::default()
        }
    }

    pub fn warning(check: &'static str, message: impl Into<String>, fix: String) -> Self {
        Self::new(check, Severity::Warning, message, fix)
    }

    /// One that `doctor --fix` mends.
    pub fn fixable(
        check: &'static str,
        severity: Severity,
        message: String,
        state: &State,
        remedy: Remedy,
    ) -> Self {
        let fix = state.command(&["doctor", "--fix"]);
        Self {
            fix_all: Some(fix.clone()),
            remedy: Some(remedy),
            ..Self::new(check, severity, message, fix)
        }
    }

    pub fn at(mut self, agent: Option<&str>, path: &Path) -> Self {
        self.agent = agent.map(str::to_owned);
        // JSON has no place for a name that is not UTF-8.
        self.path = Some(path.to_string_lossy().into_owned().into());
        self
    }

    pub fn of_tokens(self, tokens: u64) -> Self {
        Self {
            tokens: Some(tokens),
            ..self
        }
    }

    pub fn of_bytes(self, bytes: u64) -> Self {
        Self {
            bytes: Some(bytes),
            ..self
        }
    }

    pub fn of_session(mut self, session: &Session) -> Self {
        self.name = session
            .title()
            .filter(|title| *title == session.display_name())
            .map(|title| fit(title, 60).into());
        self.session = Some(session.id.clone());
        self.key = session.entries.first().map(|_| session.name().to_owned());
        self.at(Some(&session.agent), &session.path)
    }

    pub fn of_job(mut self, job: &Job) -> Self {
        self.job = Some(job.id.clone());
        self.job_name = Some(job.name.clone());
        self.at(Some(&job.agent), &job.path)
    }

    /// What a person calls the thing that it is about.
    pub fn subject(&self) -> Option<String> {
        let job = self.job_name.as_ref().map(|name| format!("job {name}"));
        let path = self.path.as_ref().map(|path| path.display().to_string());
        let titled = self
            .name
            .as_ref()
            .zip(self.key.as_ref())
            .map(|(name, key)| format!("{name} ({key})"));
        job.or(titled)
            .or(self.key.clone())
            .or(self.session.clone())
            .or(self.name.clone())
            .or(path)
    }
}
