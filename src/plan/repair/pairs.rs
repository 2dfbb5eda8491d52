//! Gives every call its result, right after it, and takes out results that answer nothing.
use std::collections::BTreeMap;

use super::{copies, records};
use crate::{
    damage::tools::{self, BrokenPairs, OpenCall},
    json::{self, Object},
    plan::draft::Step,
    transcript::{Branch, Id, Kind},
};

/// Messages, as JSON, by the position that they follow.
pub type Additions = BTreeMap<usize, Vec<String>>;

pub fn mend<'t>(branch: &Branch<'t>) -> Option<Vec<Step<'t>>> {
    let broken = BrokenPairs::of(branch);
    if broken.orphans.is_empty() && broken.open.is_empty() {
        return None;
    }
    let mut steps = copies(branch.transcript);
    for position in broken.orphans.into_iter().chain(broken.open.iter().filter_map(|call| call.late_result)) {
        records::retire(&mut steps[branch.path[position]]);
    }
    let mut additions = Additions::new();
    for call in &broken.open {
        additions.entry(call.exchange_end).or_default().extend(result_for(branch, call));
    }
    Some(with_additions(branch, steps, &additions))
}

fn result_for(branch: &Branch, call: &OpenCall) -> Option<String> {
    if let Some(late) = call.late_result {
        return branch.transcript.field(branch.path[late], "message");
    }
    branch.transcript.inspect(branch.path[call.position], |record| {
        let blocks = tools::blocks(&record.object("message")?);
        let block = blocks.iter().find(|block| tools::is_call(block) && Id::of(block.get("id")) == call.id)?;
        Some(records::missing_result(&block.string("id")?, &block.string("name")?, branch.record(call.exchange_end).at))
    })
}

pub fn with_additions<'t>(branch: &Branch<'t>, mut steps: Vec<Step<'t>>, additions: &Additions) -> Vec<Step<'t>> {
    let transcript = branch.transcript;
    let mut added = BTreeMap::<usize, Vec<Step>>::new();
    for (&position, messages) in additions {
        let index = branch.path[position];
        let mut parent = transcript.field(index, "id").filter(|_| transcript.is_linked());
        for (number, message) in messages.iter().enumerate() {
            let id = parent.as_ref().map(|_| records::new_id(transcript, index, number));
            let step = records::message(message, id.as_deref().zip(parent.as_deref()), branch.record(position).at);
            added.entry(index).or_default().push(step);
            parent = id;
        }
        match (parent, branch.path.get(position + 1)) {
            (Some(last), Some(&next)) => steps[next].set("parentId", last),
            (Some(last), None) => move_leaf(branch, &mut steps, index, &last),
            (None, _) => {}
        }
    }
    // Format 1 counts records where later ones name them.
    for index in (0..steps.len()).filter(|&index| transcript.records[index].kind == Kind::Compaction) {
        if let Some(first) = transcript.inspect(index, |record| json::number(record.get("firstKeptEntryIndex")?)) {
            let shift: usize = added.range(..first as usize).map(|(_, steps)| steps.len()).sum();
            steps[index].set("firstKeptEntryIndex", (first as usize).saturating_add(shift).to_string());
        }
    }
    let in_order = |(index, step)| std::iter::once(step).chain(added.remove(&index).into_iter().flatten());
    steps.into_iter().enumerate().flat_map(in_order).collect()
}

/// A later `leaf` record that selects the old leaf would hide what now follows it.
fn move_leaf(branch: &Branch, steps: &mut [Step], old: usize, new_id: &str) {
    let transcript = branch.transcript;
    for index in (old..steps.len()).filter(|&index| transcript.records[index].kind == Kind::Leaf) {
        for field in ["targetId", "appendParentId"] {
            let named = transcript.inspect(index, |record: &Object| Some(Id::of(record.get(field))));
            if named == Some(transcript.records[old].id) {
                steps[index].set(field, new_id);
            }
        }
    }
}
