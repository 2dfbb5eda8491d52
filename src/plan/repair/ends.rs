//! Gives a conversation the two messages that it cannot do without: a question at its start, and an answer.
use super::{
    copies,
    pairs::{Additions, with_additions},
    records,
};
use crate::{damage, plan::draft::Step, transcript::Branch};

pub fn open_with_question<'t>(branch: &Branch<'t>) -> Option<Vec<Step<'t>>> {
    let transcript = branch.transcript;
    let position = damage::chain::opening_answer(branch)?;
    let (index, at) = (branch.path[position], branch.record(position).at);
    let id = records::new_id(transcript, index, 0);
    let parent = position.checked_sub(1).and_then(|before| transcript.field(branch.path[before], "id"));
    let question = records::user("[ocm: the start of this conversation was lost]", at);
    let mut steps = copies(transcript);
    steps[index].set("parentId", &id);
    steps.insert(index, records::message(&question, Some((&id, parent.as_deref().unwrap_or("null"))), at));
    Some(steps)
}

pub fn answer_first_turn<'t>(branch: &Branch<'t>) -> Option<Vec<Step<'t>>> {
    let transcript = branch.transcript;
    let leaf = branch.path.len().checked_sub(1).filter(|_| damage::lacks_answer(transcript))?;
    let answer = records::assistant("[ocm: this turn ended without an answer]", transcript, 0, branch.record(leaf).at);
    Some(with_additions(branch, copies(transcript), &Additions::from([(leaf, vec![answer])])))
}
