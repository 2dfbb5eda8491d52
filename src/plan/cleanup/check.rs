//! Holds a cleaned transcript, read afresh, to the promises before it replaces the old one.
use super::{Cleanup, digest};
use crate::{
    support::error::{Problem, Result},
    transcript::{Branch, End, Kind, Role, pairs},
};

impl Cleanup<'_> {
    pub fn check(&self, written: &Branch) -> Result<()> {
        let Some(cause) = self.broken_promise(written) else {
            return Ok(());
        };
        let message = format!("the cleaned transcript was discarded, since {cause}");
        Err(Problem::new("", message)
            .hint("the session is unchanged; `ocm doctor` may show what is wrong with it"))
    }

    fn broken_promise(&self, after: &Branch) -> Option<&'static str> {
        let before = self.before;
        let old = before.transcript;
        let written = after.transcript;
        // For each new record, its old index. The digest has none.
        let mut origins = Vec::new();
        for index in (0..old.records.len()).filter(|&index| self.patch.keeps(index)) {
            if self.digest_before == Some(index) {
                origins.push(None);
            }
            origins.push(Some(index));
        }
        let planned = origins
            .iter()
            .map(|index| index.map_or(Kind::Compaction, |index| old.records[index].kind));
        let same_kinds = planned.eq(written.records.iter().map(|record| record.kind));
        if !same_kinds || !written.unreadable.is_empty() || written.form != old.form {
            return Some("it did not read back as planned");
        }
        if old.has_header() && old.text(0) != written.text(0) {
            return Some("its header changed");
        }

        let still_seen = before
            .context()
            .filter(|&at| before.boundary != Some(at) && self.keeps(at) && !self.is_behind_cut(at));
        let seen = after.context().filter(|&at| after.boundary != Some(at));
        if !still_seen
            .map(|at| Some(before.path[at]))
            .eq(seen.map(|at| origins[after.path[at]]))
        {
            return Some("its context is not what remains of the old one");
        }
        let lost_summary =
            !self.rule.redact && digest::own_summary(before) != digest::own_summary(after);
        if lost_summary
            || (self.rule.rewind.is_none()
                && before.checkpoint.is_some() != after.checkpoint.is_some())
        {
            return Some("it lost the compaction summary");
        }
        if !self.patch.kept.contains(&None) {
            return None;
        }

        let is_sent = |position| self.keeps(position) && !self.is_behind_cut(position);
        // Nothing is sent from before the cut, so one turn earlier is enough.
        let cut = self.cut.as_ref().map_or(0, |cut| cut.first());
        let start = before
            .said_by(Role::User)
            .rfind(|&at| at < cut)
            .unwrap_or(0);
        let mut sent_pairs = pairs(before, before.context().filter(|&at| at >= start))
            .into_iter()
            .filter_map(|pair| pair.call.zip(pair.result));
        let has_answer = |branch: &Branch| branch.said_by(Role::Assistant).next().is_some();
        let too_many = self
            .rule
            .keep
            .is_some_and(|most| written.message_count() > most);
        if self.is_flat
            && (after.end != End::Root || after.messages().count() != written.message_count())
        {
            Some("a message could not be reached from the leaf")
        } else if self.rule.rewind.is_none()
            && sent_pairs.any(|(call, result)| is_sent(call) != is_sent(result))
        {
            Some("a tool call was parted from its result")
        } else if has_answer(before) && !has_answer(after) {
            Some("it held no answer")
        } else if too_many && self.cut.as_ref().is_some_and(|cut| !cut.exceeds_limits) {
            Some("it held too many messages")
        } else {
            None
        }
    }
}
