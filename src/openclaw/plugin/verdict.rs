//! The outcome of the plugin's self-test, `ocm/plugin-test.json`. It holds for one pair of versions.
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Versions;
use crate::{
    openclaw::state::State,
    support::error::{Problem, Result},
};

/// The calls by which the plugin appends records.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Way {
    /// `prepareTranscriptRewriteAsync`, which OpenClaw documents from after 2026.9.6 on.
    Rewrite,
    /// `persist`, which it is going to remove.
    Persist,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Verdict {
    pub version: u32,
    #[serde(flatten)]
    pub versions: Versions,
    /// `None` where no way could both trim and undo.
    pub way: Option<Way>,
    /// Whether the gateway also removed the old rows.
    pub frees_room: bool,
    /// What went wrong, if anything.
    pub cause: Option<String>,
}

impl Verdict {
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

    pub fn way(&self, state: &State) -> Result<Way> {
        self.way.ok_or_else(|| {
            let cause = format!(
                "the plugin failed its self-test on OpenClaw {}: {}",
                self.versions.openclaw,
                self.cause.as_deref().unwrap_or_default()
            );
            Problem::new("", cause).hint(format!(
                "update ocm, or repeat the test with `{}`; until then /compact in the chat shortens a session, without a backup",
                state.command(&["plugin", "status"])
            ))
        })
    }
}
