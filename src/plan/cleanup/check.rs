//! Holds a cleaned transcript, read afresh, to the promises before it replaces the old one.
use super::{Cleanup, is_conversation};
use crate::{
    support::error::{Problem, Result},
    transcript::{Branch, End, Transcript, pairs},
};

impl Cleanup<'_> {
    pub fn check(&self, written: &Transcript) -> Result<()> {
        let Some(cause) = self.broken_promise(written) else {
            return Ok(());
        };
        let message = format!("the cleaned transcript was discarded, since {cause}");
        Err(Problem::new("", message)
            .hint("the session is unchanged; `ocm doctor` may show what is wrong with it"))
    }

    fn broken_promise(&self, written: &Transcript) -> Option<&'static str> {
        let before = self.before;
        let old = before.transcript;
        let kept: Vec<_> = (0..old.records.len())
            .filter(|&index| self.patch.keeps(index))
            .collect();
        let kinds = written.records.iter().map(|record| record.kind);
        let same_kinds = kinds.eq(kept.iter().map(|&index| old.records[index].kind));
        if !same_kinds || !written.unreadable.is_empty() || written.form != old.form {
            return Some("it did not read back as planned");
        }
        if old.has_header() && old.text(0) != written.text(0) {
            return Some("its header changed");
        }

        let after = Branch::of(written);
        let still_seen = before
            .context_indices()
            .filter(|&index| self.patch.keeps(index));
        if !still_seen.eq(after.context_indices().map(|index| kept[index])) {
            return Some("its context is not what remains of the old one");
        }
        if !self.is_trim {
            return None;
        }

        let keeps = |position: usize| self.patch.keeps(before.path[position]);
        if after.end != End::Root || after.messages().count() != written.message_count() {
            Some("a message could not be reached from the leaf")
        } else if before
            .boundary
            .is_some_and(|position| before.in_context(position) && !keeps(position))
        {
            Some("it lost the compaction summary")
        } else if pairs(before, 0..before.path.len()).iter().any(|pair| {
            pair.call
                .zip(pair.result)
                .is_some_and(|(call, result)| keeps(call) != keeps(result))
        }) {
            Some("a tool call was parted from its result")
        } else if !is_conversation(&after) {
            Some("it did not start with a user message and hold an answer")
        } else if self
            .most_messages
            .is_some_and(|most| written.message_count() > most)
        {
            Some("it held too many messages")
        } else {
            None
        }
    }
}
