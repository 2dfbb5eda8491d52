//! The one way in which a session changes, in the order that survives a crash
//! between any two steps: sync, lock, recheck, name the backup, record, write.
use rayon::prelude::*;

use super::{
    disk::{self, Staged},
    edit::{EditKind, StoreEdit, writer_for},
    run::Run,
    state_lock,
};
use crate::{openclaw::inventory::Inventory, support::error::Result};

/// Leaves each edit's result in it. One that fails a step drops out, and the others go on.
/// `usage` is the ledger lines of their transcripts, packed.
pub fn all(run: &Run, inventory: &Inventory, mut edits: Vec<&mut StoreEdit>, mut usage: &[u8]) {
    edits.sort_by_key(|edit| edit.store.id());
    for edits in edits.chunk_by_mut(|a, b| a.store.id() == b.store.id()) {
        if let Err(problem) = run.unless_dry(|| of_store(run, inventory, edits, &mut usage)) {
            for edit in edits {
                edit.then(|_| Err(problem.clone()));
            }
        }
    }
}

fn of_store(
    run: &Run,
    inventory: &Inventory,
    edits: &mut [&mut StoreEdit],
    usage: &mut &[u8],
) -> Result<()> {
    sync(edits);
    state_lock::carry_on()?;
    let mut writer = writer_for(run, inventory, edits[0].store);
    for edit in edits.iter_mut() {
        edit.then(|edit| writer.lock(edit));
    }
    edits
        .par_iter_mut()
        .with_min_len(256)
        .for_each(|edit| edit.then(|edit| edit.recheck(inventory)));

    let mut ready: Vec<_> = edits
        .iter_mut()
        .map(|edit| &mut **edit)
        .filter(|edit| edit.result.is_ok())
        .collect();
    if ready.is_empty() {
        return Ok(());
    }
    let first = record(run, &mut ready, usage)
        .inspect_err(|_| ready.iter().for_each(|edit| discard_backups(run, edit)))?;
    *usage = &[];
    let written = writer.write(&mut ready);

    // Once the store may have changed, the record must stay, so that this can be undone.
    let recorded = ready
        .iter()
        .filter(|edit| edit.change.is_some())
        .zip(first..);
    let (unmade, numbers): (Vec<_>, Vec<_>) = recorded
        .filter(|(edit, _)| !edit.is_begun && (edit.result.is_err() || written.is_err()))
        .unzip();
    if run.withdraw(&numbers) {
        unmade
            .into_iter()
            .for_each(|edit| discard_backups(run, edit));
    }
    written
}

fn sync(edits: &mut [&mut StoreEdit]) {
    let files: Vec<_> = edits.iter().flat_map(|edit| staged_files(edit)).collect();
    let mut synced = disk::sync_each(&files, |file| file.sync()).into_iter();
    for edit in edits {
        let result = synced
            .by_ref()
            .take(staged_files(edit).count())
            .fold(Ok(()), Result::and);
        edit.then(|_| result);
    }
}

fn staged_files<'e>(edit: &'e StoreEdit) -> impl Iterator<Item = &'e Staged> {
    let content = match &edit.kind {
        EditKind::Replace(content) | EditKind::Add(content) => &content.files[..],
        EditKind::Remove(_) => &[],
    };
    edit.backups.iter().chain(content)
}

/// Returns the number of the first change.
fn record(run: &Run, edits: &mut [&mut StoreEdit], usage: &[u8]) -> Result<usize> {
    run.backups.keep(
        edits
            .iter_mut()
            .flat_map(|edit| edit.backups.drain(..))
            .collect(),
    )?;
    run.record(
        edits
            .iter()
            .filter_map(|edit| edit.change.clone())
            .collect(),
        usage,
    )
}

fn discard_backups(run: &Run, edit: &StoreEdit) {
    for backup in edit.change.iter().flat_map(|change| change.backups()) {
        run.backups.discard(backup);
    }
}
