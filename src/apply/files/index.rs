//! Edits `sessions.json` beside a gateway that may be writing it too.
//! Other entries keep their bytes, and an entry that has changed meanwhile is never overwritten.
use std::path::Path;

use super::{index_cache::edit_until_it_sticks, locks::Locks};
use crate::{
    apply::{
        disk::{self, Staged},
        edit::{EditKind, StoreEdit},
    },
    openclaw::{
        inventory::Inventory,
        state::Owner,
        store::{
            Attributes, Entry,
            files::{
                Files, Stamp,
                index::{self, IndexFile},
            },
        },
    },
    plan::entry::Swap,
    support::{
        error::{Problem, Result},
        json::{self, Splices},
        paths::{folder_of, real},
    },
};

/// Makes the swaps of each edit wholly or, where an entry has changed or a job has started on it, not at all.
pub fn swap(files: &Files, inventory: &Inventory, edits: &mut [&mut StoreEdit]) -> Result<()> {
    let mut edits: Vec<_> = edits
        .iter_mut()
        .map(|edit| &mut **edit)
        .filter(|edit| edit.result.is_ok() && edit.swaps.iter().any(Swap::is_change))
        .collect();
    let Some(path) = files.index.as_ref().filter(|_| !edits.is_empty()) else {
        return Ok(());
    };
    edit_until_it_sticks(&inventory.gateway, path, || {
        try_swap(files, path, inventory, &mut edits)
    })?;
    if inventory.gateway.caches_index {
        // That has taken long enough for a job to start.
        for edit in edits
            .iter_mut()
            .filter(|edit| !matches!(edit.kind, EditKind::Add(_)))
        {
            edit.then(|edit| inventory.ensure_no_job_runs(edit.keys()));
        }
    }
    Ok(())
}

fn try_swap(
    files: &Files,
    path: &Path,
    inventory: &Inventory,
    edits: &mut [&mut StoreEdit],
) -> Result<Option<Stamp>> {
    let owner = inventory.state.owner;
    let mut lock = Locks::new(owner);
    lock.take(path)?;
    let path = &real(path);
    let index = files.index_file(path)?;
    for edit in edits.iter_mut() {
        if edit.is_begun {
            edit.swaps
                .retain(|swap| !has_built_on(&edit.kind, &edit.id, swap, &index));
        }
        edit.then(|edit| {
            if edit
                .swaps
                .iter()
                .any(|swap| ![&swap.before, &swap.after].contains(&&index.entry(&swap.key)))
            {
                return Err(Problem::changed_meanwhile());
            }
            inventory.ensure_no_job_runs(edit.keys())
        });
    }
    let swaps = edits
        .iter()
        .filter(|edit| edit.result.is_ok())
        .flat_map(|edit| &edit.swaps);
    let changes: Vec<_> = swaps
        .filter(|swap| swap.after != index.entry(&swap.key))
        .map(|swap| (swap.key.as_str(), swap.after.as_deref()))
        .collect();
    if changes.is_empty() {
        return Ok(None);
    }
    let staged = stage(path, &index, &changes, owner)?;
    index.bytes.ensure_whole(path)?;
    staged.sync()?;
    let ours = Stamp::at(staged.temporary_path());
    // As late as can be: no lock holds back a job's start, and a job fails if its entry changes just after that.
    inventory.ensure_no_job_runs(changes.iter().map(|(key, _)| *key))?;
    let is_replaced = staged.replace_if(index.stamp);
    if matches!(is_replaced, Ok(false)) {
        return Err(Problem::busy("the gateway keeps writing the index"));
    }
    for edit in edits.iter_mut() {
        edit.is_begun |= edit.result.is_ok();
    }
    is_replaced?;
    files.note_own_write(index.stamp, ours);
    disk::sync(folder_of(path))?;
    Ok(ours)
}

/// Whether the gateway has gone on from a swap that was made, so that it counts as done.
fn has_built_on(kind: &EditKind, id: &str, swap: &Swap, index: &IndexFile) -> bool {
    let Some(now) = index
        .entry(&swap.key)
        .filter(|now| Some(now) != swap.before.as_ref())
    else {
        return false;
    };
    match kind {
        EditKind::Add(_) => Entry::parse(&swap.key, &now).session_id == id,
        // A turn that has begun waits for the transcript's lock, and then starts afresh.
        EditKind::Remove(_) => true,
        EditKind::Replace(_) => false,
    }
}

fn stage(
    path: &Path,
    index: &IndexFile,
    changes: &[(&str, Option<&str>)],
    owner: Owner,
) -> Result<Staged> {
    let attributes = Attributes::renewing(path, owner);
    if changes.len() == index.spans.len() && changes.iter().all(|(_, after)| after.is_none()) {
        return Staged::holding(index::EMPTIED.as_bytes(), path, attributes);
    }
    let text = json::readable(&index.bytes);
    let mut splices = Splices::new(&text);
    splices.update(&index::parse(&text, path)?, changes);
    Staged::written(path, attributes, |out| splices.write_to(&index.bytes, out))
}
