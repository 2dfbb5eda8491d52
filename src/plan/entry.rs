//! Changes an index entry, in either store, leaving its other bytes as they are.
use crate::{
    history::{Digest, EntryChange},
    json::{self, Object, Splices},
};

/// OpenClaw compacts on these without looking at the transcript.
const COUNTERS: [&str; 9] = [
    "totalTokens",
    "totalTokensFresh",
    "totalTokensVersion",
    "inputTokens",
    "outputTokens",
    "cacheRead",
    "cacheWrite",
    "contextBudgetStatus",
    "transcriptByteCompactionLatch",
];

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
                let take_back = |entry: &str, change: &EntryChange| {
                    change.before == entry || change.after == Digest::of(entry.as_bytes())
                };
                let mut own = changes.iter().filter(|change| change.key == key);
                let undone =
                    own.try_fold(entry, |entry, change| take_back(entry, change).then_some(change.before.as_str()));
                undone.map_or_else(|| without_counters(entry), str::to_owned)
            }
        }
    }
}

pub fn without_counters(entry: &str) -> String {
    updated(entry, |_| COUNTERS.map(|name| (name.to_owned(), None)).into())
}

/// Sets the fields that `changes` names to JSON, or removes them.
pub fn updated(entry: &str, changes: impl FnOnce(&Object) -> Vec<(String, Option<String>)>) -> String {
    let text = json::readable(entry.as_bytes());
    let Ok(object) = Object::parse(&text) else { return entry.to_owned() };
    let mut splices = Splices::new(&text);
    splices.update(&object, &changes(&object));
    String::from_utf8_lossy(&splices.apply(entry.as_bytes())).into_owned()
}
