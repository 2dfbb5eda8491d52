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

pub use check::check;

use super::draft::{Draft, Step};
use crate::{
    damage,
    error::{At, Problem, Result},
    store::{Bytes, Spool},
    transcript::{Branch, Role, Transcript},
};

/// Gaps are all closed in one pass, but cycles and stray roots come to light one by one.
const MOST_CHAIN_PASSES: usize = 32;

/// What a repair must know beyond the transcript.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub id: &'a str,
    pub is_indexed: bool,
}

pub struct Repair {
    pub transcript: Bytes,
    /// The model will be sent something else, so stored token counts are stale.
    pub changes_context: bool,
}

/// `None` for a sound transcript.
pub fn plan(before: &Branch, subject: Subject) -> Result<Option<Repair>> {
    let old = before.transcript;
    if damage::find(before, subject.is_indexed).is_empty() {
        return Ok(None);
    }
    if !old.has_header() && old.unreadable.len() > old.records.len() {
        return Err(Problem::new("", "most of its lines are not JSON records, so it was left as it is")
            .hint("put back a whole copy, or move the file away"));
    }

    let mut bytes = render(&lines::mend(old, subject))?;
    if damage::is_for_openclaw(&Transcript::read(&bytes)?, subject.is_indexed) {
        for _ in 0..MOST_CHAIN_PASSES {
            if !advance(&mut bytes, chain::mend)? {
                break;
            }
        }
        for stage in [blocks::mend, pairs::mend, ends::open_with_question, ends::answer_first_turn] {
            advance(&mut bytes, stage)?;
        }
    }
    let changes_context = advance(&mut bytes, |after| without_stale_figures(before, after))?;
    Ok(Some(Repair { transcript: bytes, changes_context }))
}

/// Runs one stage, and says whether it had anything to do.
fn advance(bytes: &mut Bytes, stage: impl for<'t> Fn(&Branch<'t>) -> Option<Vec<Step<'t>>>) -> Result<bool> {
    let transcript = Transcript::read(bytes)?;
    let Some(steps) = stage(&Branch::of(&transcript)) else { return Ok(false) };
    let next = render(&Draft::like(&transcript, steps))?;
    *bytes = next;
    Ok(true)
}

fn render(draft: &Draft) -> Result<Bytes> {
    Spool::filled(|out| draft.write_to(out)).at(std::env::temp_dir(), "write a temporary file")
}

fn copies<'t>(transcript: &Transcript<'t>) -> Vec<Step<'t>> {
    (0..transcript.records.len()).map(|index| Step::copy(transcript, index)).collect()
}

/// As after a trim: usage no longer tells the context's size, and signatures after the change are void.
fn without_stale_figures<'t>(before: &Branch, after: &Branch<'t>) -> Option<Vec<Step<'t>>> {
    let mut sent_before = before.context().map(|position| before.transcript.text(before.path[position]));
    let is_changed = |&position: &usize| sent_before.next() != Some(after.transcript.text(after.path[position]));
    let first_change = after.context().find(is_changed).or_else(|| sent_before.next().map(|_| after.path.len()))?;
    let mut steps = copies(after.transcript);
    for (position, &index) in after.path.iter().enumerate() {
        let record = after.record(position);
        steps[index].edit.zero_usage = record.is(Role::Assistant);
        steps[index].edit.drop_signed_thinking = record.has_thinking && position >= first_change;
    }
    Some(steps)
}
