//! Drops the settings that a later one has replaced.
use foldhash::HashSet;

use super::Cleanup;
use crate::transcript::{Id, Kind};

/// Fewer than this among the kept messages are not worth a rewrite.
const PILE: usize = 100;
/// These set nothing.
const NOTES: [&str; 2] = ["openclaw:prompt-error", "ocm-padding"];

impl Cleanup<'_> {
    /// Those that outnumber the messages that they stand among.
    pub(super) fn drop_piled_bookkeeping(&mut self) {
        let branch = self.before;
        let kept = || (0..branch.path.len()).filter(|&position| self.keeps(position));
        let most = kept()
            .filter(|&at| branch.record(at).is_message())
            .count()
            .max(PILE);
        if kept()
            .filter(|&at| branch.record(at).kind == Kind::Setting)
            .count()
            > most
        {
            self.drop_replaced_settings(branch.path.len());
        }
    }

    pub(super) fn drop_replaced_settings(&mut self, before: usize) {
        let branch = self.before;
        let mut seen = HashSet::default();
        for position in (0..branch.path.len()).rev() {
            if branch.record(position).kind != Kind::Setting {
                continue;
            }
            let name = branch.transcript.inspect(branch.path[position], |record| {
                match record.string("customType") {
                    Some(kind) if NOTES.contains(&&*kind) => None,
                    _ => Some(["type", "customType"].map(|name| Id::of(record.get(name)))),
                }
            });
            let is_in_force = name.is_some_and(|name| seen.insert(name));
            // The leaf stays, since later messages will hang on it.
            if !is_in_force && position < before && position + 1 < branch.path.len() {
                self.remove(position);
            }
        }
    }
}
