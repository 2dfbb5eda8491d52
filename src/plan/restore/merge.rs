//! Undoes a rewrite: the old transcript, followed by what has arrived since.
use std::{cell::LazyCell, io};

use foldhash::{HashMap, HashSet};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::{
    history::Marks,
    plan::draft::{Layout, Step},
    transcript::{Branch, Form, Id, Kind, Transcript},
};

/// The fields in which a record names itself or another.
const ID_FIELDS: [&str; 6] = [
    "id",
    "parentId",
    "firstKeptEntryId",
    "targetId",
    "appendParentId",
    "fromId",
];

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
        let in_old: HashMap<_, _> = body(old)
            .map(|index| (old.records[index].id, index))
            .filter(|(id, _)| id.is_set())
            .collect();
        arrivals.retain(|&index| {
            in_old
                .get(&current.records[index].id)
                .is_none_or(|&twin| !is_same_record(old, twin, current, index))
        });
        linked(old, current, &arrivals, in_old.into_keys().collect())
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

/// An id has only 8 digits, and OpenClaw draws it without knowing those that were trimmed.
fn is_same_record(old: &Transcript, twin: usize, current: &Transcript, index: usize) -> bool {
    let [a, b] = [old.records[twin], current.records[index]];
    a.at == b.at && a.kind == b.kind && old.said(twin) == current.said(index)
}

/// A free id, as JSON, for each arrival whose own is in `known`. Afterwards that has them all.
fn new_ids(
    current: &Transcript,
    arrivals: &[usize],
    known: &mut HashSet<Id>,
) -> HashMap<Id, String> {
    let ids = arrivals.iter().map(|&index| current.records[index].id);
    let taken: Vec<_> = ids.clone().filter(|id| known.contains(id)).collect();
    known.extend(ids);
    let mut renamed = HashMap::default();
    for id in taken {
        let mut candidates =
            (0..).map(|step| format!("\"{:08x}\"", (id.0 as u32).wrapping_add(step)));
        renamed.extend(
            candidates
                .find(|json| known.insert(Id::of(Some(json))))
                .map(|json| (id, json)),
        );
    }
    renamed
}

/// Hangs what followed the rewrite's last record on the old leaf, and any other
/// arrival whose parent the old transcript lacks on its nearest ancestor there.
fn linked<'a>(
    old: &Transcript,
    current: &Transcript<'a>,
    arrivals: &[usize],
    mut known: HashSet<Id>,
) -> Vec<Step<'a>> {
    let renamed = new_ids(current, arrivals, &mut known);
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
    let old_leaf = Branch::of(old)
        .path
        .last()
        .and_then(|&leaf| old.field(leaf, "id"));
    let last_written = body(current)
        .rfind(|index| arrivals.binary_search(index).is_err() && !current.records[*index].is_side)
        .map(|index| current.records[index].id);
    let mut steps = Vec::new();
    for &index in arrivals {
        let mut step = Step::copy(current, index);
        if !renamed.is_empty() {
            for name in ID_FIELDS {
                if let Some(json) = renamed.get(&Id::of(current.field(index, name).as_deref())) {
                    step.set(name, json);
                }
            }
        }
        let parent = current.records[index].parent;
        if parent.is_set()
            && Some(parent) == last_written
            && let Some(leaf) = &old_leaf
        {
            if Id::of(Some(leaf)) != parent {
                step.set("parentId", leaf);
            }
        } else if parent.is_set() && !known.contains(&parent) {
            let mut ancestors =
                std::iter::successors(parent_of(&index), parent_of).take(current.records.len());
            let nearest = ancestors.find(|&ancestor| known.contains(&current.records[ancestor].id));
            let nearest = nearest.and_then(|ancestor| current.field(ancestor, "id"));
            step.set(
                "parentId",
                nearest.or(old_leaf.clone()).unwrap_or("null".into()),
            );
        }
        steps.push(step);
    }
    steps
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
