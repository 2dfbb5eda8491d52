//! Edits `sessions.json` beside a gateway that may be writing it too.
//! Other entries keep their bytes, and an entry that has changed meanwhile is never overwritten.
use std::{
    path::Path,
    thread::sleep,
    time::{Duration, Instant},
};

use super::locks::Locks;
use crate::{
    apply::{
        disk::{self, Staged},
        edit::StoreEdit,
        run::Run,
    },
    openclaw::{
        inventory::Inventory,
        state::Owner,
        store::{
            Attributes,
            files::{
                Files, Stamp,
                index::{self, IndexFile},
            },
        },
    },
    plan::entry::Swap,
    support::{
        error::{Problem, ProblemKind, Result},
        json::{self, Splices},
        paths::{folder_of, real},
    },
};

/// The transcripts' locks are held meanwhile, and 2026.4 gives up on a message after 10 s of that.
pub const PATIENCE: Duration = Duration::from_secs(4);

/// Makes the swaps of each edit wholly or, where an entry has changed or a job has started on it, not at all.
pub fn swap(
    run: &Run,
    files: &Files,
    inventory: &Inventory,
    edits: &mut [&mut StoreEdit],
) -> Result<()> {
    let mut edits: Vec<_> = edits
        .iter_mut()
        .map(|edit| &mut **edit)
        .filter(|edit| edit.result.is_ok() && edit.swaps.iter().any(Swap::is_change))
        .collect();
    let Some(path) = files.index.as_ref().filter(|_| !edits.is_empty()) else {
        return Ok(());
    };
    let started = Instant::now();
    loop {
        let patience = PATIENCE.saturating_sub(started.elapsed());
        match run
            .index_cache
            .around(inventory.gateway, path, patience, || {
                try_swap(files, path, inventory, &mut edits)
            }) {
            Err(problem) if problem.kind == ProblemKind::Busy && !patience.is_zero() => {
                sleep(Duration::from_millis(20))
            }
            result => return result,
        }
    }
}

fn try_swap(
    files: &Files,
    path: &Path,
    inventory: &Inventory,
    edits: &mut [&mut StoreEdit],
) -> Result<()> {
    let owner = inventory.state.owner;
    let mut lock = Locks::new(owner);
    lock.take(path)?;
    let path = &real(path);
    let index = files.index_file(path)?;
    for edit in edits.iter_mut() {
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
        return Ok(());
    }
    let staged = stage(path, &index, &changes, owner)?;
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
    // Some versions take no index lock, and may have written over this edit from an older read.
    if Stamp::at(path) != ours {
        drop(lock);
        return try_swap(files, path, inventory, edits);
    }
    Ok(())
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
