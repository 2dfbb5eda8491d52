//! Gives a conversation the two messages that it cannot do without: a question at its start, and an answer.
use super::{
    Patch,
    pairs::{Additions, with_additions},
    records,
};
use crate::transcript::{Branch, damage};

pub fn open_with_question<'t>(branch: &Branch<'t>) -> Option<Patch<'t>> {
    let transcript = branch.transcript;
    let position = damage::chain::opening_answer(branch)?;
    let index = branch.path[position];
    let at = branch.record(position).at;
    let id = records::new_id(transcript, index, usize::MAX);
    let parent = position
        .checked_sub(1)
        .and_then(|before| transcript.field(branch.path[before], "id"));
    let question = records::user("[ocm: the start of this conversation was lost]", at);
    let mut patch = Patch::of(transcript);
    patch.record(index).set("parentId", &id);
    patch.add_before(
        index,
        records::message(
            &question,
            Some((&id, parent.as_deref().unwrap_or("null"))),
            at,
        ),
    );
    Some(patch)
}

pub fn answer_first_turn<'t>(branch: &Branch<'t>) -> Option<Patch<'t>> {
    let transcript = branch.transcript;
    if !damage::lacks_answer(transcript) {
        return None;
    }
    let leaf = branch.path.len().checked_sub(1)?;
    let answer = records::assistant(
        "[ocm: this turn ended without an answer]",
        transcript,
        0,
        branch.record(leaf).at,
    );
    Some(with_additions(
        branch,
        Patch::of(transcript),
        &Additions::from([(leaf, vec![answer])]),
    ))
}
