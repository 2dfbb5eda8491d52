//! Takes the oldest turns out of the context, and has the digest remember them.
use super::{
    Cleanup, Request,
    cut::{Cut, Cuts, Limits},
    digest::{self, Summary},
    refuse_gap,
};
use crate::{
    config::policy::Slim,
    support::error::Result,
    transcript::{Kind, Role},
};

impl Cleanup<'_> {
    /// Returns what the compaction record is to hold, where that changes.
    pub(super) fn trim(&mut self, request: Request) -> Result<Option<Summary>> {
        let rule = request.rule;
        let limits = Limits {
            messages: rule.keep.unwrap_or(usize::MAX),
            tokens: self.budget_if_exceeded(),
        };
        if rule.keep.is_none() && limits.tokens.is_none() {
            return Ok(None);
        }
        let Some((cut, summary)) = self.choose_cut(request, limits) else {
            self.drop_abandoned_branches(limits.messages)?;
            return Ok(None);
        };
        if request.is_tier && rule.keep.is_none() && summary.is_some() {
            self.leave_words_before(&cut);
        } else {
            self.remove_before(&cut);
        }
        self.drop_replaced_settings(cut.from);
        self.cut = Some(cut);
        if rule.shed {
            // What is left of a turn that was cut can have come to nothing.
            self.drop_silent_turns();
        }
        self.digest = summary.as_ref().map(|summary| summary.digest.clone());
        Ok(summary)
    }

    /// The budget in estimated tokens; `None` where the context fits in it without a cut.
    fn budget_if_exceeded(&mut self) -> Option<u64> {
        let budget = self.rule.max_tokens?;
        let branch = self.before;
        let counted = branch.context_tokens();
        // Where the provider counts more than the estimate, the budget shrinks in that proportion.
        let share = (branch.estimated_tokens() as f64 / counted.max(1) as f64).min(1.0);
        let estimated_budget = (budget as f64 * share) as u64;
        self.note_first_change();
        let is_exceeded =
            if self.rule.keep.is_some() && self.before.messages().nth(self.rule.keep?).is_some() {
                // That trim adds a digest, which must fit too.
                true
            } else if self.patch.first_change.is_none() {
                counted > budget
            } else {
                let mut tokens = 0;
                branch.sent().rev().any(|position| {
                    tokens += self.tokens_at(position);
                    tokens > estimated_budget
                })
            };
        is_exceeded.then_some(estimated_budget)
    }

    /// The digest takes room from the kept messages, and grows with each one that it drives out. So this repeats until both fit.
    fn choose_cut(&self, request: Request, limits: Limits) -> Option<(Cut, Option<Summary>)> {
        let cuts = Cuts::of(self, request.is_tier)?;
        let mut digester = digest::Digester::new(self, request);
        let mut room = self
            .before
            .boundary
            .map_or(0, |position| self.tokens_at(position));
        let mut round = 0;
        loop {
            let tokens = limits.tokens.map(|budget| budget.saturating_sub(room));
            let left = Limits { tokens, ..limits };
            let mut cut = cuts.choose(left)?;
            if request.is_tier && request.rule.keep.is_none() {
                cut = cuts.between_turns(&cut, left).unwrap_or(cut);
            }
            let summary = digester.summary(&cut);
            let needed = summary
                .as_ref()
                .map_or(0, |summary| summary.digest.record_tokens);
            if needed <= room || tokens.is_none() || cut.exceeds_limits {
                return Some((cut, summary));
            }
            // A little more each time, so that it ends soon.
            room = needed + needed * round / 32;
            round += 1;
        }
    }

    /// Where the active branch is short enough, the others may still make too many messages.
    fn drop_abandoned_branches(&mut self, most: usize) -> Result<()> {
        let branch = self.before;
        let records = &branch.transcript.records;
        let total = (0..records.len())
            .filter(|&index| records[index].is_message() && self.patch.keeps(index));
        if total.count() > most && branch.transcript.message_count() > branch.messages().count() {
            refuse_gap(branch)?;
            // OpenClaw wipes a transcript without an answer.
            self.is_flat = self.is_conversation();
            if self.is_flat {
                self.remove_other_branches();
            }
        }
        Ok(())
    }

    fn remove_other_branches(&mut self) {
        let branch = self.before;
        let mut kept = vec![None; self.patch.kept.len()];
        let header =
            (0..usize::from(branch.transcript.has_header())).chain(branch.path.iter().copied());
        for index in header {
            kept[index] = self.patch.kept[index];
        }
        self.patch.kept = kept;
    }

    fn remove_before(&mut self, cut: &Cut) {
        let branch = self.before;
        self.is_flat = true;
        self.remove_other_branches();
        let first_message = branch.messages().next().unwrap_or(0);
        for position in 0..branch.path.len() {
            let is_boundary = branch.boundary == Some(position);
            let stays = match branch.record(position).kind {
                Kind::Compaction => is_boundary,
                // A reset is only needed to hold back what is kept from before it.
                Kind::Reset => position > cut.first() && (position >= cut.from || is_boundary),
                Kind::Setting => true,
                Kind::SystemPrompt => position < first_message || position >= cut.from,
                _ => cut.keeps(position),
            };
            if !stays {
                self.remove(position);
            }
        }
    }

    /// What was said stays in the transcript, before the digest, where OpenClaw's own search finds it.
    fn leave_words_before(&mut self, cut: &Cut) {
        let branch = self.before;
        for position in (0..cut.from).filter(|&position| !cut.keeps(position)) {
            let index = branch.path[position];
            let record = branch.record(position);
            let is_behind_digest = position < cut.first() && self.keeps(position);
            match record.kind {
                Kind::Setting | Kind::Reset => {}
                Kind::Compaction if branch.boundary == Some(position) => {}
                Kind::Message(Role::User) if is_behind_digest => {
                    self.slim_at_least(index, Slim::Aggressive)
                }
                Kind::Message(Role::Assistant)
                    if is_behind_digest && !branch.transcript.said(index).is_empty() =>
                {
                    if record.has_thinking
                        || branch.transcript.tally.tools_of(index).next().is_some()
                    {
                        self.patch.record(index).edit.keep_only_text = true;
                    }
                }
                _ => self.remove(position),
            }
        }
    }
}
