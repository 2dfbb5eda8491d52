//! What became of one session or file in a run.
use serde::Serialize;

use super::error::Problem;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Cleaned,
    Archived,
    Restored,
    Repaired,
    #[default]
    Unchanged,
    /// There was nothing to restore, which needs no attention.
    #[serde(rename = "skipped")]
    AlreadyRestored,
    Skipped,
    Failed,
}

impl Outcome {
    pub fn of(problem: &Problem) -> Self {
        if problem.is_failure() {
            Self::Failed
        } else {
            Self::Skipped
        }
    }

    pub fn name(self) -> String {
        crate::support::json::word(&self)
    }

    /// The `status` of its line in an audit log.
    pub fn status(self) -> &'static str {
        match self {
            Self::Failed => "error",
            Self::Skipped => "partial",
            _ => "success",
        }
    }
}
