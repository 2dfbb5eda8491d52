//! Changes an index entry, in either store, leaving its other bytes as they are.
use crate::{
    history::{Checksum, EntryChange},
    openclaw::keys,
    support::{
        json::{self, Object, Splices},
        time::Time,
    },
};

/// OpenClaw compacts on these without looking at the transcript. They include all that its own trim clears,
/// so that the plugin's drop changes no entry: that would fail a job which is just starting.
const COUNTERS: [&str; 10] = [
    "totalTokens",
    "totalTokensFresh",
    "totalTokensVersion",
    "inputTokens",
    "outputTokens",
    "cacheRead",
    "cacheWrite",
    "estimatedCostUsd",
    "contextBudgetStatus",
    "transcriptByteCompactionLatch",
];

/// An entry's JSON before and after; `None` for no entry.
pub struct Swap {
    pub key: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

impl Swap {
    pub fn is_change(&self) -> bool {
        self.before != self.after
    }

    pub fn recorded(&self) -> Option<EntryChange> {
        Some(EntryChange {
            key: self.key.clone(),
            before: self.before.clone()?,
            after: Checksum::of(self.after.as_ref()?.as_bytes()),
        })
    }
}

/// What happens to the entries of a rewritten session.
#[derive(Debug, Clone)]
pub enum EntryEdit {
    Keep,
    ClearCounters,
    /// Takes these changes back, newest first. An entry that has changed otherwise has its counters cleared.
    Undo(Vec<EntryChange>),
}

impl EntryEdit {
    pub fn apply(&self, key: &str, entry: &str) -> String {
        match self {
            Self::Keep => entry.to_owned(),
            Self::ClearCounters => without_counters(entry),
            Self::Undo(changes) => {
                let mut undone = entry;
                for change in changes.iter().filter(|change| change.key == key) {
                    if change.before != undone && change.after != Checksum::of(undone.as_bytes()) {
                        return without_counters(entry);
                    }
                    undone = &change.before;
                }
                undone.to_owned()
            }
        }
    }
}

pub fn without_counters(entry: &str) -> String {
    updated(entry, |_| {
        COUNTERS.map(|name| (name.to_owned(), None)).into()
    })
}

/// Sets the fields that `changes` names to JSON, or removes them.
pub fn updated(
    entry: &str,
    changes: impl FnOnce(&Object) -> Vec<(String, Option<String>)>,
) -> String {
    let text = json::readable(entry.as_bytes());
    let Some(object) = Object::parse(&text) else {
        return entry.to_owned();
    };
    let mut splices = Splices::new(&text);
    splices.update(&object, &changes(&object));
    String::from_utf8_lossy(&splices.apply(entry.as_bytes())).into_owned()
}

/// What describes a transcript, or is cached for one, and so leaves with it.
const HISTORY: [&str; 12] = [
    "sessionFile",
    "compactionCount",
    "compactionCheckpoints",
    "memoryFlushAt",
    "memoryFlushCompactionCount",
    "memoryFlushContextHash",
    "skillsSnapshot",
    "systemPromptReport",
    "systemSent",
    "cliSessionIds",
    "cliSessionBindings",
    "claudeCliSessionId",
];

/// What the user has chosen for a chat, and where its replies go. So does every `…Override` and `queue…`.
const SETTINGS: [&str; 21] = [
    "sendPolicy",
    "groupActivation",
    "deliveryContext",
    "delivery",
    "route",
    "lastChannel",
    "lastTo",
    "groupId",
    "thinkingLevel",
    "verboseLevel",
    "reasoningLevel",
    "elevatedLevel",
    "fastMode",
    "ttsAuto",
    "responseUsage",
    "execHost",
    "execSecurity",
    "execAsk",
    "execNode",
    "pinnedAt",
    "acp",
];

/// Without these renewed, OpenClaw's daily or idle reset ends a restored session at its first message.
const FRESHNESS: [&str; 3] = ["updatedAt", "sessionStartedAt", "lastInteractionAt"];

/// An entry without its history, counters and cached bulk.
pub fn without_history(entry: &str) -> String {
    updated(entry, |_| {
        COUNTERS
            .iter()
            .chain(&HISTORY)
            .map(|name| ((*name).to_owned(), None))
            .collect()
    })
}

/// Whether an entry must outlive its transcript: a muted group must stay muted.
pub fn holds_settings(key: &str, entry: &str) -> bool {
    let is_setting = |name: &str| {
        SETTINGS.contains(&name) || name.ends_with("Override") || name.starts_with("queue")
    };
    let has_any = |entry: Object| {
        entry
            .members
            .iter()
            .any(|member| is_setting(&member.name) && member.value != "null")
    };
    !keys::is_one_off(key) && Object::parse(&json::readable(entry.as_bytes())).is_some_and(has_any)
}

/// An archived entry, back in the place of `current`. Settings changed meanwhile are kept.
/// `renewed` is the time from which it counts as fresh, `file` its `sessionFile`.
pub fn reinstated(
    saved: &str,
    current: Option<&str>,
    file: Option<&str>,
    renewed: Option<Time>,
) -> String {
    let entry =
        match current.filter(|current| *current != saved && *current != without_history(saved)) {
            None => saved.to_owned(),
            Some(current) => {
                let saved = json::readable(saved.as_bytes());
                let saved = Object::parse(&saved);
                let from_saved = |name: &&str| {
                    (
                        (*name).to_owned(),
                        saved
                            .as_ref()
                            .and_then(|saved| saved.get(name))
                            .map(|value| value.to_owned()),
                    )
                };
                updated(current, |_| {
                    COUNTERS
                        .iter()
                        .chain(&HISTORY)
                        .chain(&["sessionId"])
                        .map(from_saved)
                        .collect()
                })
            }
        };
    updated(&entry, |entry| {
        let is_implied = |file: &&str| {
            entry.get("sessionFile").is_none()
                && entry
                    .string("sessionId")
                    .is_some_and(|id| *file == format!("{id}.jsonl"))
        };
        let file = file
            .filter(|file| !is_implied(file))
            .map(|file| ("sessionFile".to_owned(), Some(json::encode(file))));
        let times = renewed
            .into_iter()
            .flat_map(|now| FRESHNESS.map(|name| (name.to_owned(), Some(now.0.to_string()))));
        file.into_iter().chain(times).collect()
    })
}
