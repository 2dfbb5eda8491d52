//! The outcome of the plugin's self-test, `ocm/plugin-test.json`. It holds for one pair of versions.
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Versions;
use crate::{
    openclaw::state::State,
    support::error::{Problem, Result},
};

/// More records take `persist` over a second, in which the gateway serves nobody else.
const PERSIST_AT_MOST: usize = 600;

/// The calls by which the plugin appends records.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Way {
    /// `prepareTranscriptRewriteAsync`, which OpenClaw documents from after 2026.9.6 on.
    Rewrite,
    /// `persist`, which it is going to remove.
    Persist,
    /// `prepareTranscriptRewrite` of 2026.9.3 to 9.6. A job that starts just after it fails, so it is kept for long writes.
    SyncRewrite,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SelfTestResult {
    pub version: u32,
    #[serde(flatten)]
    pub versions: Versions,
    /// Those that could both trim and undo, in the order of [`Way`].
    pub ways: Vec<Way>,
    /// Whether the gateway also removed the old rows.
    pub frees_room: bool,
    /// What went wrong, if anything.
    pub cause: Option<String>,
}

impl SelfTestResult {
    pub const FORMAT: u32 = 1;

    pub fn path(state: &State) -> PathBuf {
        state.ocm_dir().join("plugin-test.json")
    }

    /// One that cannot be read only means another test.
    pub fn read(state: &State, versions: &Versions) -> Option<Self> {
        serde_json::from_slice::<Self>(&std::fs::read(Self::path(state)).ok()?)
            .ok()
            .filter(|verdict| verdict.version == Self::FORMAT && verdict.versions == *versions)
    }

    /// The best way to append so many records.
    pub fn way_for(&self, records: usize) -> Option<Way> {
        let mut ways = self.ways.iter().copied();
        let quick = ways.clone().find(|way| *way != Way::Persist);
        quick.filter(|_| records > PERSIST_AT_MOST).or(ways.next())
    }

    pub fn ensure_passed(&self, state: &State) -> Result<()> {
        if !self.ways.is_empty() {
            return Ok(());
        }
        let cause = format!(
            "the plugin failed its self-test on OpenClaw {}: {}",
            self.versions.openclaw,
            self.cause.as_deref().unwrap_or_default()
        );
        Err(Problem::new("", cause).hint(format!(
                "update ocm, or repeat the test with `{}`; until then /compact in the chat shortens a session, without a backup",
                state.command(&["plugin", "status"]))))
    }
}
