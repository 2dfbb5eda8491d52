//! What `ocm` reads of an index entry, which has the same fields in both stores.
use std::borrow::Cow;

use serde::de::MapAccess;

use crate::{
    json::{self, Fields, Lenient, Raw},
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
    is_stale_count: bool,
}

impl Entry {
    pub fn parse(key: &str, json: &str) -> Self {
        let entry = serde_json::from_str::<Lenient<Self>>(&json::readable(json.as_bytes())).unwrap_or_default();
        entry.0.with_key(key)
    }

    pub(super) fn with_key(self, key: &str) -> Self {
        Self { key: key.to_owned(), total_tokens: self.total_tokens.filter(|_| !self.is_stale_count), ..self }
    }

    /// `ops` for `agent:ops:main`.
    pub fn agent(&self) -> Option<&str> {
        self.key.strip_prefix("agent:")?.split(':').next()
    }
}

impl<'a> Fields<'a> for Entry {
    fn field<A: MapAccess<'a>>(&mut self, name: &str, map: &mut A) -> Result<(), A::Error> {
        let value: &Raw = map.next_value()?;
        let text = || json::string(value).filter(|text| !text.trim().is_empty()).map(Cow::into_owned);
        let time = || json::time(value).unwrap_or_default();
        let count = || json::number(value).map(|number| number as u64);
        let is_set = || !matches!(value.get(), "null" | "false" | "{}" | "\"\"");
        match name {
            "sessionId" => self.session_id = text().unwrap_or_default(),
            "sessionFile" => self.session_file = text(),
            "updatedAt" | "lastInteractionAt" => self.updated = self.updated.max(time()),
            "status" => self.is_running = value.get().eq_ignore_ascii_case("\"running\""),
            "startedAt" => self.started = time(),
            "endedAt" => self.ended = time(),
            "pinnedAt" | "pinned" => self.is_pinned |= is_set(),
            "totalTokens" => self.total_tokens = count(),
            "totalTokensFresh" => self.is_stale_count = value.get() == "false",
            "contextTokens" => self.context_window = count(),
            "model" => self.model = text(),
            "compactionCheckpoints" => self.checkpoint_files = checkpoint_files(value),
            "cliSessionBindings" | "cliSessionIds" | "claudeCliSessionId" => self.has_other_runtime |= is_set(),
            "agentHarnessId" => self.has_other_runtime |= text().is_some_and(|harness| harness != "openclaw"),
            _ => {}
        }
        Ok(())
    }
}

fn checkpoint_files(checkpoints: &Raw) -> Vec<String> {
    let checkpoints = json::elements(checkpoints).into_iter().flatten().filter_map(json::Object::of);
    let sides =
        checkpoints.flat_map(|checkpoint| ["preCompaction", "postCompaction"].map(|side| checkpoint.object(side)));
    sides.filter_map(|side| side?.string("sessionFile")).map(Cow::into_owned).collect()
}
