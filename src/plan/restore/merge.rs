//! Undoes a rewrite: the old transcript, followed by what has arrived since.
use std::{cell::LazyCell, io};

use foldhash::{HashMap, HashSet};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::{
    history::Marks,
    plan::draft::{Layout, Step},
    transcript::{Branch, Form, Id, Kind, Transcript},
};

/// Marks for the records that `ocm` has written, by which later arrivals are told from them.
pub fn marks_of(written: &Transcript) -> Marks {
    let by_id = written.is_linked();
    Marks {
        by_id,
        has_messages: written.message_count() > 0,
        hashes: body(written)
            .map(|index| mark(written, index, by_id))
            .collect(),
    }
}

fn body(transcript: &Transcript) -> impl DoubleEndedIterator<Item = usize> + use<> {
    usize::from(transcript.has_header())..transcript.records.len()
}

/// Survives what OpenClaw does to a file by itself: new ids in a migration, and another layout.
fn mark(transcript: &Transcript, index: usize, by_id: bool) -> u64 {
    let record = &transcript.records[index];
    if by_id && record.id.is_set() {
        record.id.0
    } else if record.at.known().is_some() {
        xxh3_64_with_seed(&record.at.0.to_le_bytes(), u64::from(record.is_message()))
    } else {
        xxh3_64(
            &transcript
                .text(index)
                .iter()
                .copied()
                .filter(|byte| !byte.is_ascii_whitespace())
                .collect::<Vec<_>>(),
        )
    }
}

/// The records of `current` that came after the rewrite; `None` where it is another conversation altogether.
pub fn arrivals(current: &Transcript, written: &Marks) -> Option<Vec<usize>> {
    let mut hashes = written.hashes.clone();
    hashes.sort_unstable();
    // At the first of equal hashes, how many of them have been met.
    let mut met = vec![0u32; hashes.len()];
    let mut is_known = |index: usize| {
        let hash = mark(current, index, written.by_id);
        let first = hashes.partition_point(|&other| other < hash);
        let is_left = met
            .get(first)
            .is_some_and(|&met| hashes.get(first + met as usize) == Some(&hash));
        is_left.then(|| met[first] += 1).is_some()
    };
    let (known, mut arrivals): (Vec<_>, Vec<_>) = body(current).partition(|&index| is_known(index));
    // A system prompt or a setting in common does not make it the same conversation; an id does.
    let first_shared = known
        .into_iter()
        .find(|&index| written.by_id || current.records[index].is_message());
    arrivals.retain(|&index| {
        current.records[index].is_message() || first_shared.is_none_or(|first| index > first)
    });
    (first_shared.is_some() || !written.has_messages).then_some(arrivals)
}

pub fn write_merged(
    old: &Transcript,
    current: &Transcript,
    mut arrivals: Vec<usize>,
    out: &mut dyn io::Write,
) -> io::Result<()> {
    let is_in_file_order = old.version() == Some(1) || !current.is_linked();
    let added = if is_in_file_order {
        let on_branch: HashSet<_> = Branch::of(current).path.into_iter().collect();
        arrivals.retain(|index| on_branch.contains(index));
        in_file_order(old, current, &arrivals)
    } else {
        let known: HashSet<_> = old
            .records
            .iter()
            .map(|record| record.id)
            .filter(|id| id.is_set())
            .collect();
        arrivals.retain(|&index| !known.contains(&current.records[index].id));
        linked(old, current, &arrivals, known)
    };
    let added = added.into_iter().zip(arrivals).map(|(mut step, index)| {
        // Its signature was made for the shorter conversation.
        step.edit.drop_signed_thinking = current.records[index].has_thinking;
        step
    });
    let steps = (0..old.records.len())
        .map(|index| Step::copy(old, index))
        .chain(added);
    Layout::of(if current.form == Form::Array {
        current
    } else {
        old
    })
    .write(steps, out)
}

/// Hangs each arrival whose parent the old transcript lacks on its nearest ancestor there.
fn linked<'a>(
    old: &Transcript,
    current: &Transcript<'a>,
    arrivals: &[usize],
    mut known: HashSet<Id>,
) -> Vec<Step<'a>> {
    known.extend(arrivals.iter().map(|&index| current.records[index].id));
    let by_id = LazyCell::new(|| {
        body(current)
            .map(|index| (current.records[index].id, index))
            .collect::<HashMap<_, _>>()
    });
    let parent_of = |&index: &usize| {
        Some(current.records[index].parent)
            .filter(|id| id.is_set())
            .and_then(|id| by_id.get(&id).copied())
    };
    let old_leaf = LazyCell::new(|| {
        Branch::of(old)
            .path
            .last()
            .and_then(|&leaf| old.field(leaf, "id"))
    });
    let step = |&index: &usize| {
        let mut step = Step::copy(current, index);
        let parent = current.records[index].parent;
        if parent.is_set() && !known.contains(&parent) {
            let mut ancestors =
                std::iter::successors(parent_of(&index), parent_of).take(current.records.len());
            let nearest = ancestors.find(|&ancestor| known.contains(&current.records[ancestor].id));
            step.set(
                "parentId",
                nearest
                    .and_then(|ancestor| current.field(ancestor, "id"))
                    .or_else(|| old_leaf.clone())
                    .unwrap_or("null".into()),
            );
        }
        step
    };
    arrivals.iter().map(step).collect()
}

/// Writes arrivals in format 1, which OpenClaw then migrates together with the rest.
fn in_file_order<'a>(
    old: &Transcript,
    current: &Transcript<'a>,
    arrivals: &[usize],
) -> Vec<Step<'a>> {
    let branch = Branch::of(current);
    let new_index = |index: usize| {
        let in_old = || {
            body(old).rfind(|&candidate| mark(old, candidate, false) == mark(current, index, false))
        };
        arrivals
            .binary_search(&index)
            .ok()
            .map(|at| old.records.len() + at)
            .or_else(in_old)
    };
    let step = |&index: &usize| {
        let mut step = Step::copy(current, index);
        if current.is_linked() {
            step.remove("id");
            step.remove("parentId");
        }
        if current.records[index].kind == Kind::Compaction
            && branch.boundary.map(|boundary| branch.path[boundary]) == Some(index)
        {
            step.remove("firstKeptEntryId");
            step.set(
                "firstKeptEntryIndex",
                new_index(branch.path[branch.context_from])
                    .or(new_index(index))
                    .unwrap_or_default()
                    .to_string(),
            );
        }
        step
    };
    arrivals.iter().map(step).collect()
}
