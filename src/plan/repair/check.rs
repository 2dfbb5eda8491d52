//! Holds a repaired transcript, read afresh, to the promises before it replaces the old one.
use super::Subject;
use crate::{
    support::error::{Problem, Result},
    transcript::{Branch, Kind, Role, Transcript, damage},
};

pub fn check(before: &Branch, written: &Transcript, subject: Subject) -> Result<()> {
    let after = Branch::of(written);
    let mut shortened = Vec::new();
    if subject.shortens_pasted {
        shortened = damage::pasted_messages(before);
    }
    let stays = |index: &usize| !shortened.contains(index);
    let broken = if !is_within(
        said(before, (0..before.transcript.records.len()).filter(stays)),
        said(&after, 0..written.records.len()),
    ) {
        "it lacked something that was said".to_owned()
    } else if !is_within(
        said(before, in_file_order(before).filter(stays)),
        said(&after, in_file_order(&after)),
    ) {
        "something that was said could no longer be reached from the leaf".to_owned()
    } else if let Some(fault) = damage::find(&after, subject.is_indexed).first() {
        format!("its line {} was still at fault", fault.line)
    } else {
        return Ok(());
    };
    let message = format!("the repaired transcript was discarded, since {broken}");
    let hint = "the session is unchanged; mend the lines that `ocm doctor` names by hand, \
        or put back a whole copy";
    Err(Problem::new("", message).hint(hint))
}

/// A cycle has no order of its own.
fn in_file_order(branch: &Branch) -> impl Iterator<Item = usize> + use<> {
    let mut indices = branch.path.clone();
    indices.sort_unstable();
    indices.into_iter()
}

fn said(branch: &Branch, indices: impl Iterator<Item = usize>) -> impl Iterator<Item = String> {
    let transcript = branch.transcript;
    indices
        .filter(|&index| {
            matches!(
                transcript.records[index].kind,
                Kind::Message(Role::User | Role::Assistant)
            )
        })
        .map(|index| transcript.said(index))
        .filter(|said| !said.is_empty())
}

fn is_within(
    mut part: impl Iterator<Item = String>,
    mut whole: impl Iterator<Item = String>,
) -> bool {
    part.all(|wanted| whole.any(|found| found == wanted))
}
