//! The one error type. It names a file, a cause and a next step, and never
//! holds conversation text or tokens: it ends up in logs and notifications.
use std::{error::Error, fmt, io, path::Path, sync::Arc};

use rusqlite::{ErrorCode, ffi};
use serde::Serialize;

use super::exit::Exit;

pub type Result<T, E = Problem> = std::result::Result<T, E>;

#[derive(Debug, Clone, Serialize)]
pub struct Problem {
    /// Empty where no file is to blame.
    pub path: String,
    pub message: String,
    pub hint: Option<String>,
    #[serde(skip)]
    pub kind: ProblemKind,
    #[serde(skip)]
    pub source: Option<Arc<dyn Error + Send + Sync>>,
}

/// Decides the exit code, and whether the step is tried again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ProblemKind {
    Failed,
    WrongCall,
    /// Passed over on purpose; nothing failed.
    Skipped,
    /// Tried again once the session is idle.
    Busy,
    /// Tried again once the disk has room.
    NoRoom,
    /// Another `ocm` is at work, so nothing was begun.
    Locked,
}

impl Problem {
    pub fn new(path: impl AsRef<Path>, message: impl Into<String>) -> Self {
        Self {
            path: path.as_ref().display().to_string(),
            message: message.into(),
            hint: None,
            kind: ProblemKind::Failed,
            source: None,
        }
    }

    fn caused_by(
        source: impl Error + Send + Sync + 'static,
        path: impl AsRef<Path>,
        action: &str,
    ) -> Self {
        Self::new(path, format!("cannot {action}: {source}")).with_source(source)
    }

    pub fn with_source(self, source: impl Error + Send + Sync + 'static) -> Self {
        Self {
            source: Some(Arc::new(source)),
            ..self
        }
    }

    pub fn is_caused_by<E: Error + 'static>(&self) -> bool {
        self.source().is_some_and(|cause| cause.is::<E>())
    }

    pub fn wrong_call(message: impl Into<String>) -> Self {
        Self::new("", message).of_kind(ProblemKind::WrongCall)
    }

    pub fn busy(cause: &str) -> Self {
        Self::new("", format!("busy: {cause}"))
            .hint("run the command again, or with a longer --wait")
            .of_kind(ProblemKind::Busy)
    }

    pub fn changed_meanwhile() -> Self {
        Self::busy("it changed while it was being read")
    }

    pub fn of_kind(self, kind: ProblemKind) -> Self {
        Self { kind, ..self }
    }

    pub fn needing_attention(self) -> Self {
        self.of_kind(ProblemKind::Skipped)
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self {
            hint: Some(super::text::with_program_name(&hint.into())),
            ..self
        }
    }

    /// Says what was being done, before the cause.
    pub fn context(mut self, context: &str) -> Self {
        self.message.insert_str(0, context);
        self
    }

    pub fn exit(&self) -> Exit {
        match self.kind {
            ProblemKind::Failed | ProblemKind::NoRoom | ProblemKind::Locked => Exit::Failed,
            ProblemKind::WrongCall => Exit::WrongCall,
            ProblemKind::Skipped | ProblemKind::Busy => Exit::NeedsAttention,
        }
    }

    pub fn is_failure(&self) -> bool {
        self.exit() != Exit::NeedsAttention
    }

    /// Where the disk was full, gives the hint that says how much room is needed.
    pub fn with_room_needed(self, hint: impl FnOnce() -> Option<String>) -> Self {
        if self.kind == ProblemKind::NoRoom
            && let Some(hint) = hint()
        {
            return self.hint(hint);
        }
        self
    }

    /// Names the file for a problem found by code that only saw its bytes.
    pub fn in_file(self, path: impl AsRef<Path>) -> Self {
        if self.path.is_empty() {
            Self {
                path: path.as_ref().display().to_string(),
                ..self
            }
        } else {
            self
        }
    }

    /// The cause and the next step on one line, for a report's `reason`.
    pub fn reason(&self) -> String {
        match &self.hint {
            Some(hint) => format!("{}; {hint}", self.message),
            None => self.message.clone(),
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.path.is_empty() {
            write!(f, "{}: ", self.path)?;
        }
        f.write_str(&self.message)
    }
}

impl Error for Problem {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(self.source.as_deref()?)
    }
}

/// Turns a library's error into a [`Problem`]: `fs::read(p).at(p, "read it")`.
pub trait At<T> {
    fn at(self, path: impl AsRef<Path>, action: &str) -> Result<T>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: impl AsRef<Path>, action: &str) -> Result<T> {
        self.map_err(|error| {
            let is_full = matches!(
                error.kind(),
                io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded
            );
            let hint = match error.kind() {
                _ if is_full => MAKE_ROOM,
                io::ErrorKind::PermissionDenied => AS_OWNER,
                io::ErrorKind::ReadOnlyFilesystem => {
                    "mount the filesystem read-write, or work on a copy"
                }
                io::ErrorKind::NotFound => "check the path, then run the command again",
                _ => "check the file and its disk, then run the command again",
            };
            let kind = if is_full {
                ProblemKind::NoRoom
            } else {
                ProblemKind::Failed
            };
            Problem::caused_by(error, path, action)
                .hint(hint)
                .of_kind(kind)
        })
    }
}

impl<T> At<T> for rusqlite::Result<T> {
    fn at(self, path: impl AsRef<Path>, action: &str) -> Result<T> {
        self.map_err(|error| {
            // Where not even the log's index fits, SQLite speaks of an I/O error.
            let full = [ffi::SQLITE_FULL, ffi::SQLITE_IOERR_SHMSIZE];
            let is_full = error
                .sqlite_error()
                .is_some_and(|error| full.contains(&error.extended_code.get()));
            let hint = sqlite_hint(error.sqlite_error_code(), is_full);
            let kind = if is_full {
                ProblemKind::NoRoom
            } else {
                ProblemKind::Failed
            };
            Problem::caused_by(error, path, action)
                .hint(hint)
                .of_kind(kind)
        })
    }
}

fn sqlite_hint(code: Option<ErrorCode>, is_full: bool) -> &'static str {
    match code {
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
            "another program holds the database; run the command again once it lets go"
        }
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
            "the database is corrupt; stop the gateway and run `openclaw doctor`"
        }
        Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen | ErrorCode::PermissionDenied) => {
            "the database and its folder must be writable; run ocm as their owner"
        }
        _ if is_full => {
            "its disk is full; free about 1 MB there for SQLite's own log, which cannot go elsewhere"
        }
        _ => "check the database with `openclaw doctor --session-sqlite inspect`",
    }
}

/// What went well, and what did not: one failure spoils no other result.
pub fn partition<T>(results: impl IntoIterator<Item = Result<T>>) -> (Vec<T>, Vec<Problem>) {
    let mut problems = Vec::new();
    let good = results
        .into_iter()
        .filter_map(|result| result.map_err(|problem| problems.push(problem)).ok())
        .collect();
    (good, problems)
}

const AS_OWNER: &str = "check its permissions, and run ocm as the owner of the state folder";
pub const MAKE_ROOM: &str = "free some room, or name a folder on another disk with --backup-dir";
