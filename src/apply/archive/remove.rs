//! Lists packed items in the catalogue, and only then removes them from their store.
use std::{collections::BTreeSet, path::Path};

use foldhash::HashSet;
use rayon::prelude::*;

use super::{
    gather::Gathered,
    pack::{Packed, Slot},
    save, write_catalogue,
};
use crate::{
    apply::{
        disk::{self, Staged},
        files::{
            index::{self, IndexFile},
            locks::Locks,
        },
        rounds,
        run::Run,
        sql::{Edit, Writer},
        state_lock,
    },
    history::{
        Change, Moved,
        catalogue::{Catalogue, Listed},
    },
    openclaw::{
        inventory::Inventory,
        store::{Backend, Store, files::Stamp},
    },
    plan::archive::What,
    support::{
        error::{Problem, Result},
        paths::{folder_of, name_of},
    },
};

pub fn commit(
    run: &Run,
    inventory: &Inventory,
    (folder, already): (&Path, &Listed),
    index: Option<IndexFile>,
    packed: Packed,
) -> Result<Vec<Result<Option<u64>>>> {
    let Packed {
        mut slots,
        files,
        usage,
    } = packed;
    let store = pending(&slots)
        .next()
        .map(|gathered| gathered.candidate.store);
    if let Some(store) = store.filter(|_| !run.dry_run) {
        disk::sync_each(&files, Staged::sync)
            .into_iter()
            .collect::<Result<()>>()
            .and(state_lock::carry_on())?;
        let mut locks = Locks::new(run.state.owner);
        keep(&mut slots, |gathered| lock(gathered, &mut locks));
        keep_in_parallel(&mut slots, recheck);

        let listed = list(run, folder, already, &slots, files, &usage)?;
        if !listed.is_empty() {
            remove(run, inventory, store, index, &mut slots, &locks)?;
            unlist_those_that_stayed(run, folder, store, &slots, &listed)?;
        }
    }
    Ok(slots
        .into_iter()
        .map(|slot| Ok(slot?.map(|gathered| gathered.item.bytes())))
        .collect())
}

fn pending<'s, 'a>(slots: &'s [Slot<'a>]) -> impl Iterator<Item = &'s Gathered<'a>> {
    slots.iter().flatten().flatten()
}

/// An item's slot, its number in the catalogue, and that of its change in the run's record.
struct Added {
    slot: usize,
    number: usize,
    change: usize,
}

fn list(
    run: &Run,
    folder: &Path,
    already: &Listed,
    slots: &[Slot],
    files: Vec<Staged>,
    usage: &[u8],
) -> Result<Vec<Added>> {
    let needed: HashSet<_> = pending(slots)
        .flat_map(|gathered| gathered.item.file_names())
        .collect();
    if needed.is_empty() {
        return Ok(Vec::new());
    }
    files
        .into_iter()
        .filter(|file| needed.contains(name_of(file.target())))
        .try_for_each(Staged::create)?;
    disk::sync(folder)?;
    let path = run.state.relative(folder);
    let first = run.record(
        pending(slots)
            .map(|gathered| Change::Archived(Moved::of(&gathered.item, path.clone())))
            .collect(),
        usage,
    )?;
    write_catalogue(
        run,
        folder,
        already,
        pending(slots).map(|gathered| &gathered.item),
    )?;
    let numbers = slots
        .iter()
        .enumerate()
        .filter_map(|(slot, gathered)| Some((slot, gathered.as_ref().ok()?.as_ref()?.item.number)));
    Ok(numbers
        .zip(first..)
        .map(|((slot, number), change)| Added {
            slot,
            number,
            change,
        })
        .collect())
}

/// A file whose removal failed may have lost its entry, so that one stays listed, for the next run to settle.
fn unlist_those_that_stayed(
    run: &Run,
    folder: &Path,
    store: &Store,
    slots: &[Slot],
    listed: &[Added],
) -> Result<()> {
    let is_untouched = |item: &&Added| {
        slots[item.slot]
            .as_ref()
            .is_err_and(|problem| store.database().is_some() || !problem.is_failure())
    };
    let (numbers, changes): (HashSet<_>, Vec<_>) = listed
        .iter()
        .filter(is_untouched)
        .map(|item| (item.number, item.change))
        .unzip();
    if !changes.is_empty() {
        let mut catalogue = Catalogue::read(folder)?;
        catalogue
            .items
            .retain(|item| item.run != run.id || !numbers.contains(&item.number));
        save(run, &mut catalogue)?;
        run.withdraw(&changes);
    }
    Ok(())
}

fn keep_in_parallel(slots: &mut [Slot], step: impl Fn(&Gathered) -> Result<()> + Sync) {
    slots
        .par_chunks_mut(256)
        .for_each(|slots| keep(slots, &step));
}

/// Drops the items that fail `step`.
fn keep(slots: &mut [Slot], mut step: impl FnMut(&Gathered) -> Result<()>) {
    rounds::sift(slots, |gathered| {
        gathered.as_ref().map_or(Ok(()), &mut step)
    });
}

/// No message can reach a transcript that no entry names.
fn lock(gathered: &Gathered, locks: &mut Locks) -> Result<()> {
    match (&gathered.candidate.what, gathered.candidate.store.files()) {
        (What::Session(session), Some(_)) if session.live => locks.take(&session.path),
        _ => Ok(()),
    }
}

fn recheck(gathered: &Gathered) -> Result<()> {
    let has_same_entries = match (&gathered.candidate.what, gathered.candidate.store.files()) {
        (What::Session(session), Some(files)) => {
            files.entries_now(session)? == gathered.entries
                && gathered.swaps.len() == gathered.entries.len()
        }
        _ => true,
    };
    if has_same_entries
        && gathered
            .files
            .iter()
            .all(|(path, stamp)| Stamp::at(path) == Some(*stamp))
    {
        Ok(())
    } else {
        Err(Problem::changed_meanwhile())
    }
}

fn remove(
    run: &Run,
    inventory: &Inventory,
    store: &Store,
    index: Option<IndexFile>,
    slots: &mut [Slot],
    locks: &Locks,
) -> Result<()> {
    match &store.backend {
        Backend::Files(files) => {
            let groups: Vec<_> = pending(slots)
                .map(|gathered| gathered.swaps.as_slice())
                .collect();
            let mut made = index::swap(run, files, inventory, index, &groups)?.into_iter();
            keep(slots, |_| {
                if made.next() == Some(true) {
                    Ok(())
                } else {
                    Err(Problem::changed_meanwhile())
                }
            });
            let unlink = |gathered: &Gathered| {
                // Its entry is gone by now, so a lapsed lock is a failure for the next run to settle.
                locks.still_hold().map_err(|problem| {
                    Problem::new("", problem.message).hint("run the command again")
                })?;
                gathered
                    .files
                    .iter()
                    .try_for_each(|(path, _)| disk::remove(path))
            };
            keep_in_parallel(slots, unlink);
            let folders: BTreeSet<_> = pending(slots)
                .flat_map(|gathered| &gathered.files)
                .map(|(path, _)| folder_of(path))
                .collect();
            folders.into_iter().try_for_each(disk::sync)
        }
        Backend::Sqlite(database) => {
            let mut writer = Writer::open(database, inventory)?;
            keep(slots, |gathered| {
                let Some((status, traces)) = &gathered.status else {
                    return Ok(());
                };
                let is_session = matches!(gathered.candidate.what, What::Session(_));
                let transcript = is_session.then_some((&b""[..], &[][..]));
                let edit = Edit {
                    transcript,
                    entries: &gathered.swaps,
                    traces_to_remove: traces,
                    ..Edit::default()
                };
                writer.write(&gathered.item.id, is_session.then_some(status), &edit)
            });
            writer.finish();
            Ok(())
        }
    }
}
