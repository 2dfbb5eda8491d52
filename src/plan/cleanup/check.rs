//! Holds a cleaned transcript, read afresh, to the promises before it replaces the old one.
use super::{Cleanup, flags, is_conversation};
use crate::{
    support::error::{Problem, Result},
    transcript::{Branch, End, Kind, Transcript, pairs},
};

impl Cleanup<'_> {
    pub fn check(&self, written: &Transcript) -> Result<()> {
        match self.broken_promise(written) {
            None => Ok(()),
            Some(promise) => Err(Problem::new(
                "",
                format!("the cleaned transcript was discarded, since {promise}"),
            )
            .hint("the session is unchanged; `ocm doctor` may show what is wrong with it")),
        }
    }

    fn broken_promise(&self, written: &Transcript) -> Option<&'static str> {
        let (old, before) = (self.before.transcript, self.before);
        let same_kinds = written
            .records
            .iter()
            .map(|record| record.kind)
            .eq(self.kept.iter().map(|&index| old.records[index].kind));
        if !same_kinds || !written.unreadable.is_empty() || written.form != old.form {
            return Some("it did not read back as planned");
        }
        if old.has_header() && old.text(0) != written.text(0) {
            return Some("its header changed");
        }

        let after = Branch::of(written);
        let is_kept = flags(&self.kept, old);
        let still_seen = before
            .context()
            .map(|position| before.path[position])
            .filter(|&index| is_kept[index]);
        if !still_seen.eq(after
            .context()
            .map(|position| self.kept[after.path[position]]))
        {
            return Some("its context is not what remains of the old one");
        }
        if !self.is_trim {
            return None;
        }

        let summary = before
            .boundary
            .filter(|&position| before.record(position).kind == Kind::Compaction);
        let parted =
            |call: usize, result: usize| is_kept[before.path[call]] != is_kept[before.path[result]];
        if after.end != End::Root || after.messages().count() != written.message_count() {
            Some("a message could not be reached from the leaf")
        } else if summary.is_some_and(|position| !is_kept[before.path[position]]) {
            Some("it lost the compaction summary")
        } else if pairs(before, 0..before.path.len()).iter().any(|pair| {
            pair.call
                .zip(pair.result)
                .is_some_and(|(call, result)| parted(call, result))
        }) {
            Some("a tool call was parted from its result")
        } else if !is_conversation(&after) {
            Some("it did not start with a user message and hold an answer")
        } else if self.cut.is_some_and(|cut| !cut.exceeds_rule)
            && self
                .rule
                .keep
                .is_some_and(|keep| written.message_count() > keep)
        {
            Some("it held too many messages")
        } else {
            None
        }
    }
}
