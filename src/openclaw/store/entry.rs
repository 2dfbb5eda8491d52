//! What `ocm` reads of an index entry, which has the same fields in both stores.
use std::borrow::Cow;

use super::naming::Naming;
use crate::support::{
    json::{self, Scanner},
    time::Time,
};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Entry {
    pub key: String,
    pub session_id: String,
    pub session_file: Option<String>,
    /// The later of `updatedAt` and `lastInteractionAt`.
    pub updated: Time,
    pub is_running: bool,
    /// 2026.7 notes this before a chat's turn shows any other sign, and clears it at the very end.
    pub owes_reply: bool,
    /// Of the newest turn.
    pub started: Time,
    pub ended: Time,
    pub is_pinned: bool,
    /// The context's size as the provider last counted it, unless marked stale.
    pub total_tokens: Option<u64>,
    pub context_window: Option<u64>,
    pub model: Option<String>,
    /// The files that `compactionCheckpoints` names.
    pub checkpoint_files: Vec<String>,
    /// The history is held by another runtime, such as a coding CLI.
    pub has_other_runtime: bool,
    pub naming: Naming,
}

impl Entry {
    pub fn parse(key: &str, json: &str) -> Self {
        Self::read(key, &mut Scanner::new(&json::readable(json.as_bytes()))).unwrap_or_default()
    }

    /// Consumes one value; `None` where that is not JSON.
    pub fn read(key: &str, scanner: &mut Scanner) -> Option<Self> {
        let (mut entry, mut is_count_stale) = (
            Self {
                key: key.to_owned(),
                ..Self::default()
            },
            false,
        );
        scanner.members(|name, scanner| {
            let value = scanner.value()?;
            is_count_stale |= name == "totalTokensFresh" && value == "false";
            entry.note(name, value);
            Some(())
        })?;
        Some(Self {
            total_tokens: entry.total_tokens.filter(|_| !is_count_stale),
            ..entry
        })
    }

    /// `ops` for `agent:ops:main`.
    pub fn agent(&self) -> Option<&str> {
        self.key.strip_prefix("agent:")?.split(':').next()
    }

    fn note(&mut self, name: &str, value: &str) {
        let text = || {
            json::string(value)
                .filter(|text| !text.trim().is_empty())
                .map(Cow::into_owned)
        };
        let time = || json::time(value).unwrap_or_default();
        let count = || json::number(value).map(|number| number as u64);
        let is_set = || !matches!(value, "null" | "false" | "{}" | "\"\"");
        match name {
            "sessionId" => self.session_id = text().unwrap_or_default(),
            "sessionFile" => self.session_file = text(),
            "updatedAt" | "lastInteractionAt" => self.updated = self.updated.max(time()),
            "status" => self.is_running = value.eq_ignore_ascii_case("\"running\""),
            "restartRecoveryDeliveryRunId" => self.owes_reply = is_set(),
            "startedAt" => self.started = time(),
            "endedAt" => self.ended = time(),
            "pinnedAt" | "pinned" => self.is_pinned |= is_set(),
            "totalTokens" => self.total_tokens = count(),
            "contextTokens" => self.context_window = count(),
            "model" => self.model = text(),
            "compactionCheckpoints" => self.checkpoint_files = checkpoint_files(value),
            "cliSessionBindings" | "cliSessionIds" | "claudeCliSessionId" | "acp" => {
                self.has_other_runtime |= is_set()
            }
            "agentHarnessId" => {
                self.has_other_runtime |=
                    text().is_some_and(|harness| !["openclaw", "pi"].contains(&&*harness))
            }
            _ => {
                self.naming.note(name, value);
            }
        }
    }
}

fn checkpoint_files(checkpoints: &str) -> Vec<String> {
    let sides = json::objects(checkpoints).flat_map(|checkpoint| {
        ["preCompaction", "postCompaction"].map(|side| checkpoint.object(side))
    });
    sides
        .filter_map(|side| side?.string("sessionFile"))
        .map(Cow::into_owned)
        .collect()
}
