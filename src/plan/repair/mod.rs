//! Plans the repair of one transcript, whatever store it came from.
//!
//! One fault hides the next: a torn line breaks the chain, and a mended chain brings
//! broken tool pairs into the context. So each stage reads what the one before it made.
mod blocks;
mod chain;
mod check;
mod ends;
pub mod entries;
mod lines;
mod pairs;
pub mod rebuild;
mod records;
mod refused;
#[cfg(test)]
mod tests;

use std::io;

pub use check::check;

use super::{
    draft::{Layout, Step},
    patch::Patch,
};
use crate::{
    support::{
        bytes::Bytes,
        error::{Problem, Result},
        spool::{Spool, in_spool},
    },
    transcript::{Branch, Transcript, damage},
};

type Stage = for<'t> fn(&Branch<'t>) -> Option<Patch<'t>>;

/// Each pass runs the first that has anything to do.
const STAGES: [Stage; 6] = [
    chain::mend,
    blocks::mend,
    refused::mend,
    pairs::mend,
    ends::open_with_question,
    ends::answer_first_turn,
];
/// Gaps are all closed in one pass, but cycles and stray roots come to light one by one.
const MOST_PASSES: usize = 40;

/// What a repair must know beyond the transcript.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub id: &'a str,
    pub is_indexed: bool,
    /// The one repair that takes words from a person, so it is only made on request.
    pub shortens_pasted: bool,
    /// It takes back compactions that have no summary, which makes the context large again.
    pub reopens_history: bool,
}

pub struct Repair {
    pub transcript: Bytes,
    /// The model will be sent something else, so stored token counts are stale.
    pub changes_context: bool,
}

/// `None` for a sound transcript.
pub fn plan(before: &Branch, subject: Subject) -> Result<Option<Repair>> {
    let old = before.transcript;
    if damage::find(before, subject.is_indexed).is_empty()
        && !subject.shortens_pasted
        && !subject.reopens_history
    {
        return Ok(None);
    }
    if !old.has_header() && old.unreadable.len() > old.records.len() {
        return Err(Problem::new(
            "",
            "most of its lines are not JSON records, so it was left as it is",
        )
        .hint("put back a whole copy, or move the file away"));
    }

    let mut bytes = spooled(|out| lines::mend(old, subject, out))?;
    if !damage::is_for_openclaw(old, subject.is_indexed) {
        return Ok(Some(Repair {
            transcript: bytes,
            changes_context: false,
        }));
    }
    if subject.shortens_pasted {
        let transcript = Transcript::read(&bytes)?;
        let shortened =
            spooled(|out| refused::shorten_pasted(&Branch::of(&transcript)).write_to(out))?;
        bytes = shortened;
    }
    let mut passes = 0;
    loop {
        let transcript = Transcript::read(&bytes)?;
        let after = Branch::of(&transcript);
        passes += 1;
        let mut patch = STAGES.iter().find_map(|stage| stage(&after));
        if patch.is_none() && subject.reopens_history {
            patch = records::without_empty_summary(&after);
        }
        bytes = match patch {
            Some(patch) if passes <= MOST_PASSES => spooled(|out| patch.write_to(out))?,
            _ => {
                let first = first_change(before, &after);
                let transcript = match first {
                    Some(first) => without_stale_figures(&after, first)?,
                    None => bytes,
                };
                return Ok(Some(Repair {
                    transcript,
                    changes_context: first.is_some(),
                }));
            }
        };
    }
}

fn spooled(write: impl FnOnce(&mut dyn io::Write) -> io::Result<()>) -> Result<Bytes> {
    in_spool(Spool::filled(write))
}

/// The index of the first record that the model is sent differently; one past all where only the end is gone.
fn first_change(before: &Branch, after: &Branch) -> Option<usize> {
    let mut sent_before = before
        .context()
        .map(|position| before.transcript.text(before.path[position]));
    let is_changed = |&index: &usize| sent_before.next() != Some(after.transcript.text(index));
    let changed = after
        .context()
        .map(|position| after.path[position])
        .find(is_changed);
    changed.or_else(|| sent_before.next().map(|_| after.transcript.records.len()))
}

/// As after a trim: usage no longer tells the context's size, and signatures after the change are void.
fn without_stale_figures(after: &Branch, first_change: usize) -> Result<Bytes> {
    let transcript = after.transcript;
    let steps = transcript
        .records
        .iter()
        .enumerate()
        .map(|(index, record)| {
            let mut step = Step::copy(transcript, index);
            step.edit.void_figures(record, index >= first_change);
            step
        });
    spooled(|out| Layout::of(transcript).write(steps, out))
}
