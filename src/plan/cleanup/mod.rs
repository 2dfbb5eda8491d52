//! Plans the cleanup of one transcript, whatever store it came from.
//!
//! Each rule marks records in one patch, in this order: slim, redact, shed, then rewind or trim.
//! Last, what is left is chained together again, round the digest.
mod bookkeeping;
mod check;
mod cut;
mod digest;
mod forecast;
mod policy;
mod redact;
mod relink;
mod rewind;
mod shed;
#[cfg(test)]
mod tests;
mod trim;

use std::borrow::Cow;

pub use digest::Digest;
pub use forecast::{forecast, freed_bytes};
pub use policy::Policy;
pub use redact::Redaction;

use super::{draft::Step, patch::Patch};
use crate::{
    config::policy::{Rule, Slim},
    support::{
        error::{At, Problem, Result},
        text::plural,
    },
    transcript::{self, Branch, End, Form, Kind, Role},
};

/// In tokens. In any script that is less than the shortest text that slimming leaves.
const TOO_SHORT_TO_SLIM: u32 = 40;

/// What is asked for one session.
#[derive(Clone, Copy, Default)]
pub struct Request<'a> {
    pub rule: Rule,
    /// Nobody gave the rule for this session, so it takes no more from it than it must.
    pub is_tier: bool,
    /// The id by which the digest tells the model to search. With `None`, a trim writes no digest.
    pub digest_for: Option<&'a str>,
    pub redaction: Option<&'a Redaction>,
}

pub struct Cleanup<'t> {
    pub patch: Patch<'t>,
    pub rule: Rule,
    pub digest: Option<Digest>,
    before: &'t Branch<'t>,
    /// Where the context is cut.
    cut: Option<cut::Cut>,
    /// Only the active branch stays.
    is_flat: bool,
    /// The index of the record that the digest is added before, unless it stays in a compaction's place.
    digest_before: Option<usize>,
}

/// `None` where there is nothing to change.
pub fn plan<'t>(branch: &'t Branch<'t>, request: Request) -> Result<Option<Cleanup<'t>>> {
    let rule = request.rule;
    refuse_damage(branch)?;
    let mut cleanup = Cleanup {
        patch: Patch::of(branch.transcript),
        rule,
        digest: None,
        before: branch,
        cut: None,
        is_flat: false,
        digest_before: None,
    };
    for (slim, record) in cleanup
        .patch
        .kept
        .iter_mut()
        .zip(&branch.transcript.records)
    {
        if matches!(record.kind, Kind::Message(_) | Kind::Insert) {
            *slim = Some(rule.slim);
        }
    }
    let mut drops_a_secret = false;
    if let Some(redaction) = request.redaction {
        drops_a_secret = redaction.apply(branch.transcript, &mut cleanup.patch);
    }
    if rule.shed {
        cleanup.shed();
    }
    if let Some(turns) = rule.rewind {
        cleanup.rewind(turns)?;
    }
    let summary = cleanup.trim(request)?;
    if rule.shed || rule.keep.is_some() || rule.max_tokens.is_some() {
        cleanup.drop_piled_bookkeeping();
    }

    let is_shorter = cleanup.patch.kept.contains(&None);
    if !is_shorter && !drops_a_secret && summary.is_none() && !cleanup.edits_a_record() {
        return Ok(None);
    }
    cleanup.note_first_change();
    if is_shorter || summary.is_some() {
        cleanup.relink(summary);
    }
    Ok(Some(cleanup))
}

impl Cleanup<'_> {
    pub fn write_to(&self, out: &mut dyn std::io::Write) -> Result<()> {
        self.patch.write_to(out).at("", "write the new transcript")
    }
    /// Whether the record at this position of the old branch stays in the transcript.
    fn keeps(&self, position: usize) -> bool {
        self.patch.keeps(self.before.path[position])
    }

    fn remove(&mut self, position: usize) {
        self.patch.kept[self.before.path[position]] = None;
    }

    fn is_behind_cut(&self, position: usize) -> bool {
        let is_standing = matches!(
            self.before.record(position).kind,
            Kind::Compaction | Kind::SystemPrompt
        );
        !is_standing && self.cut.as_ref().is_some_and(|cut| !cut.keeps(position))
    }

    fn edits_a_record(&self) -> bool {
        (0..self.patch.kept.len()).any(|index| {
            let old = self.before.transcript.text(index);
            self.patch
                .step(index)
                .is_none_or(|step| *step.edit.apply(&step.text).text != *old)
        })
    }

    /// Finds the first record that the model is sent differently.
    fn note_first_change(&mut self) {
        let branch = self.before;
        self.patch.first_change = None;
        // A summary is sent first, wherever its record stands.
        let boundary = branch
            .boundary
            .filter(|&position| branch.in_context(position));
        let first = if self.digest.is_some() || boundary.is_some_and(|at| self.changes(at)) {
            branch.context().next()
        } else {
            branch.context().find(|&position| self.changes(position))
        };
        self.patch.first_change = first.map(|position| branch.path[position]);
    }

    fn changes(&self, position: usize) -> bool {
        let index = self.before.path[position];
        self.is_behind_cut(position)
            || self.patch.step(index).is_none_or(|step| {
                *step.text != *self.before.transcript.text(index)
                    || step.edit.apply(&step.text).content_slimmed
            })
    }

    /// What the model will be sent of the record at this position, as planned so far.
    fn tokens_at(&self, position: usize) -> u64 {
        let branch = self.before;
        if !branch.in_context(position)
            || Some(position) < branch.checkpoint
            || self.is_behind_cut(position)
        {
            return 0;
        }
        self.patch
            .step(branch.path[position])
            .map_or(0, |step| self.tokens_of(position, &step))
    }

    fn tokens_of(&self, position: usize, step: &Step) -> u64 {
        let record = self.before.record(position);
        let is_as_it_was = matches!(step.text, Cow::Borrowed(_))
            && record.kind != Kind::Compaction
            && !(record.has_thinking && step.edit.drop_signed_thinking)
            && (step.edit.slim == Slim::None || record.tokens <= TOO_SHORT_TO_SLIM);
        if is_as_it_was {
            return record.tokens.into();
        }
        transcript::outline(&step.edit.apply(&step.text).text)
            .map_or(0, |record| record.tokens.into())
    }

    /// The estimate of the new context.
    pub fn tokens(&self) -> u64 {
        let branch = self.before;
        let kept: u64 = branch.sent().map(|position| self.tokens_at(position)).sum();
        match &self.digest {
            Some(digest) if self.digest_before.is_some() && branch.checkpoint.is_none() => {
                kept + digest.record_tokens
            }
            _ => kept,
        }
    }

    /// Whether the kept messages start with a user message and hold an answer.
    fn is_conversation(&self) -> bool {
        let branch = self.before;
        let kept = branch.messages().filter(|&position| self.keeps(position));
        let mut messages = kept.map(|position| branch.record(position));
        messages.next().is_some_and(|first| first.is(Role::User))
            && messages.any(|message| message.is(Role::Assistant))
    }

    fn slim_at_least(&mut self, index: usize, level: Slim) {
        if let Some(slim) = &mut self.patch.kept[index] {
            *slim = level.max(*slim);
        }
    }
}

/// A rewrite would make such damage final, where `doctor --fix` can still mend it.
fn refuse_damage(branch: &Branch) -> Result<()> {
    let transcript = branch.transcript;
    if transcript.unreadable.len() > transcript.records.len() {
        let message = format!(
            "it is no transcript, or is cut off: line {} and most others are not JSON records",
            transcript.line_at(transcript.unreadable[0].start)
        );
        Err(Problem::new("", message).hint("look at that line, or put back a whole copy"))
    } else if !transcript.has_header() && transcript.is_linked() && transcript.form == Form::Lines {
        Err(damaged(
            "its first record is not a session header, so OpenClaw would wipe it".into(),
        ))
    } else if branch.end == End::Cycle {
        let line = transcript.line_of(branch.path[0]);
        Err(damaged(format!(
            "the parentId of line {line} leads round in a cycle"
        )))
    } else {
        Ok(())
    }
}

fn refuse_gap(branch: &Branch) -> Result<()> {
    match branch.cut_off_messages() {
        0 => Ok(()),
        lost => Err(damaged(format!(
            "the parent of line {} is missing, which cuts off {}",
            branch.transcript.line_of(branch.path[0]),
            plural(lost, "message")
        ))),
    }
}

fn damaged(cause: String) -> Problem {
    Problem::new("", cause).hint("mend it first with `ocm doctor --fix`")
}
