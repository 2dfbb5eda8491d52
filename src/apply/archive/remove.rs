//! Lists packed items in the catalogue, and only then removes them from their store.
use std::collections::BTreeSet;

use foldhash::HashSet;
use rayon::prelude::*;

use super::{
    gather::Gathered,
    pack::{Packed, Slot},
    save,
};
use crate::{
    apply::{
        commit::changed_meanwhile,
        disk::{self, Staged},
        index::{self, Snapshot},
        locks::Locks,
        run::Run,
        sqlite::{Edit, Writer},
        turn,
    },
    error::{At, Result},
    history::{Change, Moved, catalogue::Catalogue, frames},
    plan::archive::What,
    store::{Backend, Inventory, Store, files::Stamp},
};

pub fn commit(
    run: &Run,
    inventory: &Inventory,
    mut catalogue: Catalogue,
    index: Option<Snapshot>,
    packed: Packed,
) -> Result<Vec<Result<Option<u64>>>> {
    let Packed { mut slots, files, usage } = packed;
    let store = slots.iter().flatten().flatten().next().map(|gathered| gathered.candidate.store);
    if let Some(store) = store.filter(|_| !run.dry_run) {
        let (synced, usage) = rayon::join(|| disk::sync_each(&files, Staged::sync), || frames::packed(&usage));
        synced.into_iter().collect::<Result<()>>().and(turn::carry_on())?;
        let mut locks = Locks::new(run.state.owner);
        keep(&mut slots, |gathered| lock(gathered, &mut locks));
        slots
            .par_iter_mut()
            .with_min_len(256)
            .for_each(|slot| keep(std::slice::from_mut(slot), |gathered| recheck(gathered)));

        let listed: Vec<_> = slots.iter().flatten().flatten().map(|gathered| gathered.item.clone()).collect();
        let needed: HashSet<_> =
            listed.iter().flat_map(|item| item.file_names()).map(|name| catalogue.folder.join(name)).collect();
        if !listed.is_empty() {
            files.into_iter().filter(|file| needed.contains(file.target())).try_for_each(Staged::create)?;
            disk::sync(&catalogue.folder)?;
            let path = run.state.relative(&catalogue.folder);
            let changes = listed.iter().map(|item| Change::Archived(Moved::of(item, path.clone())));
            let first = run.record(changes.collect(), &usage.at(&catalogue.folder, "record the usage")?)?;
            let numbers: Vec<_> = listed.iter().map(|item| item.number).collect();
            catalogue.items.extend(listed);
            save(run, &mut catalogue)?;

            remove(run, inventory, store, index, &mut slots, &locks)?;
            let removed: HashSet<_> = slots.iter().flatten().flatten().map(|gathered| gathered.item.number).collect();
            let stayed = |number: &usize| !removed.contains(number);
            // A file that could not be removed may have lost its entry, so its item stays listed for the next run to settle.
            if store.database().is_some()
                || slots.iter().all(|slot| slot.as_ref().err().is_none_or(|problem| !problem.is_failure()))
            {
                let stayed: Vec<_> = numbers.iter().zip(first..).filter(|(number, _)| stayed(number)).collect();
                if !stayed.is_empty() {
                    let numbers: HashSet<_> = stayed.iter().map(|(number, _)| **number).collect();
                    catalogue.items.retain(|item| item.run != run.id || !numbers.contains(&item.number));
                    save(run, &mut catalogue)?;
                    run.withdraw(&stayed.iter().map(|(_, recorded)| *recorded).collect::<Vec<_>>());
                }
            }
        }
    }
    Ok(slots.into_iter().map(|slot| Ok(slot?.map(|gathered| gathered.item.bytes()))).collect())
}

/// Drops the items that fail `step`.
fn keep(slots: &mut [Slot], mut step: impl FnMut(&mut Gathered) -> Result<()>) {
    for slot in slots {
        if let Some(Err(problem)) = slot.as_mut().ok().and_then(Option::as_mut).map(&mut step) {
            *slot = Err(problem);
        }
    }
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
            files.entries_now(session)? == gathered.entries && gathered.swaps.len() == gathered.entries.len()
        }
        _ => true,
    };
    if has_same_entries && gathered.files.iter().all(|(path, stamp)| Stamp::at(path) == Some(*stamp)) {
        Ok(())
    } else {
        Err(changed_meanwhile())
    }
}

fn remove(
    run: &Run,
    inventory: &Inventory,
    store: &Store,
    index: Option<Snapshot>,
    slots: &mut [Slot],
    locks: &Locks,
) -> Result<()> {
    match &store.backend {
        Backend::Files(files) => {
            if let Some(path) = &files.index {
                let groups: Vec<_> =
                    slots.iter().flatten().flatten().map(|gathered| gathered.swaps.as_slice()).collect();
                let mut made = index::swap(path, run.state.owner, index, &groups)?.into_iter();
                keep(slots, |_| if made.next() == Some(true) { Ok(()) } else { Err(changed_meanwhile()) });
            }
            let unlink = |gathered: &mut Gathered| {
                // Its entry is gone by now, so a lapsed lock is a failure for the next run to settle.
                locks
                    .still_hold()
                    .map_err(|problem| crate::error::Problem::new("", problem.message).hint("run the command again"))?;
                gathered.files.iter().try_for_each(|(path, _)| disk::remove(path))
            };
            slots.par_iter_mut().with_min_len(256).for_each(|slot| keep(std::slice::from_mut(slot), unlink));
            let folders: BTreeSet<_> = slots
                .iter()
                .flatten()
                .flatten()
                .flat_map(|gathered| &gathered.files)
                .map(|(path, _)| disk::folder_of(path))
                .collect();
            folders.into_iter().try_for_each(disk::sync)
        }
        Backend::Sqlite(database) => {
            let mut writer = Writer::open(database, inventory.gateway)?;
            keep(slots, |gathered| {
                let Some((status, traces)) = &gathered.status else { return Ok(()) };
                let is_session = matches!(gathered.candidate.what, What::Session(_));
                let transcript = is_session.then_some((&b""[..], &[][..]));
                let edit = Edit { transcript, entries: &gathered.swaps, traces_to_remove: traces, ..Edit::default() };
                writer.write(&gathered.item.id, is_session.then_some(status), &edit)
            });
            writer.finish();
            Ok(())
        }
    }
}
