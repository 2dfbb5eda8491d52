//! Gives every call its result, right after it, and takes out results that answer nothing.
use std::collections::BTreeMap;

use super::{Patch, records};
use crate::transcript::{
    Branch, Id, Kind, block,
    damage::tools::{BrokenPairs, OpenCall},
};

/// Format 1 counts records where later ones name them.
const FIRST_KEPT: &str = "firstKeptEntryIndex";

/// Messages, as JSON, by the position that they follow.
pub type Additions = BTreeMap<usize, Vec<String>>;

pub fn mend<'t>(branch: &Branch<'t>) -> Option<Patch<'t>> {
    let broken = BrokenPairs::of(branch);
    if broken.orphans.is_empty() && broken.open.is_empty() {
        return None;
    }
    let mut patch = Patch::of(branch.transcript);
    for position in broken
        .orphans
        .into_iter()
        .chain(broken.open.iter().filter_map(|call| call.late_result))
    {
        records::retire(patch.record(branch.path[position]));
    }
    let mut additions = Additions::new();
    for call in &broken.open {
        additions
            .entry(call.exchange_end)
            .or_default()
            .extend(result_for(branch, call));
    }
    Some(with_additions(branch, patch, &additions))
}

fn result_for(branch: &Branch, call: &OpenCall) -> Option<String> {
    if let Some(late) = call.late_result {
        return branch.transcript.field(branch.path[late], "message");
    }
    branch
        .transcript
        .inspect(branch.path[call.position], |record| {
            let blocks = block::blocks(&record.object("message")?);
            let block = blocks
                .iter()
                .find(|block| block::is_call(block) && Id::of(block.get("id")) == call.id)?;
            Some(records::missing_result(
                &block.string("id")?,
                &block.string("name")?,
                branch.record(call.exchange_end).at,
            ))
        })
}

pub fn with_additions<'t>(
    branch: &Branch<'t>,
    mut patch: Patch<'t>,
    additions: &Additions,
) -> Patch<'t> {
    let transcript = branch.transcript;
    for (&position, messages) in additions {
        let index = branch.path[position];
        let mut parent = transcript
            .field(index, "id")
            .filter(|_| transcript.is_linked());
        for (number, message) in messages.iter().enumerate() {
            let id = parent
                .as_ref()
                .map(|_| records::new_id(transcript, index, number));
            let step = records::message(
                message,
                id.as_deref().zip(parent.as_deref()),
                branch.record(position).at,
            );
            patch.add_before(index + 1, step);
            parent = id;
        }
        match (parent, branch.path.get(position + 1)) {
            (Some(last), Some(&next)) => patch.record(next).set("parentId", last),
            (Some(last), None) => move_leaf(branch, &mut patch, index, &last),
            (None, _) => {}
        }
    }

    for (index, record) in transcript.records.iter().enumerate() {
        if record.kind == Kind::Compaction
            && let Some(first) = transcript.field(index, FIRST_KEPT)
            && let Ok(first) = first.parse::<usize>()
        {
            let moved = first.saturating_add(patch.shift_of(first));
            patch.record(index).set(FIRST_KEPT, moved.to_string());
        }
    }
    patch
}

/// A later `leaf` record that selects the old leaf would hide what now follows it.
fn move_leaf(branch: &Branch, patch: &mut Patch, old: usize, new_id: &str) {
    let transcript = branch.transcript;
    for index in (old..transcript.records.len())
        .filter(|&index| transcript.records[index].kind == Kind::Leaf)
    {
        for field in ["targetId", "appendParentId"] {
            if transcript.field(index, field) == transcript.field(old, "id") {
                patch.record(index).set(field, new_id);
            }
        }
    }
}
