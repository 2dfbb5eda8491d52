//! Brings items back from an archive, and keeps its catalogue true.
use foldhash::HashSet;
use indicatif::ProgressBar;

use super::returning;
use crate::{
    apply::{
        catalogue, commit, disk,
        edit::StoreEdit,
        rounds::{self, Load},
        run::Run,
    },
    history::{
        Checksum,
        catalogue::Catalogue,
        foreign,
        item::{Item, Saved},
        packs,
    },
    openclaw::{
        inventory::Inventory,
        keys,
        store::{Session, Store, export::PartRole, files},
    },
    plan::restore::{
        request::Archived,
        undo::{home_of, successors},
    },
    support::{
        bytes::Bytes,
        error::{Problem, Result},
        time::Time,
    },
};

/// Of what waits in memory for the commit: all parts that are no files.
const BATCH_BYTES: u64 = 32_000_000;
/// For the paths, lock and record of each.
const ITEM_BYTES: u64 = 3_500;

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Restore,
    /// Takes back what a killed run half did: nothing is recorded, and no time is renewed.
    Settle,
}

/// Restores the catalogue's items of these numbers, and marks them there.
pub fn from_catalogue(
    run: &Run,
    inventory: &Inventory,
    catalogue: &mut Catalogue,
    numbers: &[usize],
    purpose: Purpose,
) -> Vec<Result<()>> {
    let items: Vec<_> = numbers.iter().map(|&at| &catalogue.items[at]).collect();
    let mut loads = Vec::with_capacity(items.len());
    let mut entry_bytes = 0;
    for item in &items {
        let in_memory = item.parts.iter().filter(|part| part.attributes.is_none());
        loads.push(Load {
            weight: in_memory.map(|part| part.content.bytes).sum::<u64>() + ITEM_BYTES,
            place: None,
        });
        entry_bytes += item
            .part(PartRole::Entries)
            .map_or(0, |part| part.content.bytes);
    }
    let is_outdone = outdone(&items);
    // Each batch rewrites the index, so their number must not grow with it.
    let batch_bytes = BATCH_BYTES.max(entry_bytes * 2 / 5);
    let mut results = rounds::until_settled(
        run,
        &loads,
        batch_bytes,
        &ProgressBar::hidden(),
        |batch, _| {
            let some: Vec<_> = batch.iter().map(|&at| items[at]).collect();
            let edits = packs::read_each(catalogue, &some, |at, parts| {
                let item = some[at];
                if is_outdone[batch[at]] {
                    return Err(returning::has_successor(run, item));
                }
                let saved = if item.run.is_empty() {
                    foreign::saved(&catalogue.folder, item)
                } else {
                    Saved::default()
                };
                returning::prepare(run, inventory, item, parts, saved, purpose)
            });
            commit_all(run, inventory, edits)
        },
    );
    let restored: Vec<_> = numbers
        .iter()
        .zip(&results)
        .filter(|(_, result)| result.is_ok())
        .map(|(&at, _)| at)
        .collect();
    if !restored.is_empty()
        && let Err(problem) = run.unless_dry(|| mark_restored(run, catalogue, &restored, purpose))
    {
        for result in results.iter_mut().filter(|result| result.is_ok()) {
            *result = Err(problem.clone());
        }
    }
    results
}

/// As [`from_catalogue`], for a transcript that comes from a backup.
pub fn from_backup(
    run: &Run,
    inventory: &Inventory,
    item: &Item,
    transcript: Bytes,
    saved: Saved,
) -> Result<()> {
    let edit = returning::prepare(
        run,
        inventory,
        item,
        vec![transcript],
        saved,
        Purpose::Restore,
    );
    commit_all(run, inventory, vec![edit]).into_iter().collect()
}

fn commit_all(
    run: &Run,
    inventory: &Inventory,
    mut edits: Vec<Result<StoreEdit>>,
) -> Vec<Result<()>> {
    // The runs of a job share its key, and only one can have it.
    let mut claimed = HashSet::default();
    for edit in edits.iter_mut().flatten() {
        edit.swaps
            .retain(|swap| claimed.insert((edit.store.id(), swap.key.clone())));
    }
    commit::all(run, inventory, edits.iter_mut().flatten().collect(), &[]);
    edits.into_iter().map(|edit| edit?.result).collect()
}

/// For each item, whether a later one among them is of the same chat: only one can have it.
fn outdone(items: &[&Item]) -> Vec<bool> {
    let mut order: Vec<_> = (0..items.len())
        .filter(|&at| items[at].leftover.is_none())
        .collect();
    order.sort_by_key(|&at| std::cmp::Reverse(items[at].last_active));
    let mut claimed = HashSet::default();
    let mut is_outdone = vec![false; items.len()];
    for at in order {
        for key in items[at].keys.iter().filter(|key| !keys::is_cron(key)) {
            is_outdone[at] |= !claimed.insert(key);
        }
    }
    is_outdone
}

/// Finishes what a killed or failed run left both listed and in its place, by putting it wholly back.
pub fn settle(
    run: &Run,
    inventory: &mut Inventory,
    catalogues: &mut [Catalogue],
    exempt: &HashSet<Archived>,
) -> Vec<Problem> {
    let mut results = Vec::new();
    for (number, catalogue) in catalogues.iter_mut().enumerate() {
        let unsettled: Vec<_> = (0..catalogue.items.len())
            .filter(|&item| {
                !exempt.contains(&Archived {
                    catalogue: number,
                    item,
                }) && is_unsettled(&catalogue.items[item], inventory)
            })
            .collect();
        results.extend(from_catalogue(
            run,
            inventory,
            catalogue,
            &unsettled,
            Purpose::Settle,
        ));
    }
    if !results.is_empty() {
        inventory.list_again();
    }
    results
        .into_iter()
        .filter_map(Result::err)
        .filter(Problem::is_failure)
        .collect()
}

fn is_unsettled(item: &Item, inventory: &Inventory) -> bool {
    if !item.is_archived() || item.run.is_empty() {
        return false;
    }
    let Some((part, store)) = item.part(PartRole::Main).zip(home_of(item, inventory).ok()) else {
        return false;
    };
    if item.leftover.is_some() {
        return files::read(&inventory.state.root.join(&part.path))
            .is_ok_and(|file| part.content == Checksum::of(&file.transcript));
    }
    in_place(item, store, inventory).is_some()
}

/// A pack keeps its bytes until it is purged; a plain file has moved back.
fn mark_restored(
    run: &Run,
    catalogue: &mut Catalogue,
    numbers: &[usize],
    purpose: Purpose,
) -> Result<()> {
    let mut plain = Vec::new();
    for &at in numbers {
        let item = &mut catalogue.items[at];
        item.restored_at = Some(if purpose == Purpose::Settle {
            item.last_active
        } else {
            Time::now()
        });
        plain.extend(item.parts.iter_mut().filter_map(|part| part.plain.take()));
        if item.run.is_empty() {
            item.run = run.id.clone();
            item.number = run.next_number();
        }
    }
    // The copy goes last: without the mark, the next run would look for it.
    catalogue::save(run, catalogue)?;
    plain
        .iter()
        .try_for_each(|name| disk::remove(&catalogue.file(name)?))
}

/// The sessions that must make way before an item can come back.
pub fn in_the_way<'a>(item: &Item, store: &'a Store, inventory: &Inventory) -> Vec<&'a Session> {
    let own = in_place(item, store, inventory).map(Session::place);
    successors(item, store, inventory)
        .filter(|session| Some(session.place()) != own)
        .collect()
}

/// The session that is the item's own content, perhaps with more since, where it was archived from.
fn in_place<'a>(item: &Item, store: &'a Store, inventory: &Inventory) -> Option<&'a Session> {
    let part = item.part(PartRole::Main)?;
    store
        .find_at(&item.id, &inventory.state.root.join(&part.path))
        .filter(|session| {
            session.bytes >= part.content.bytes
                && store
                    .read_transcript(session)
                    .is_ok_and(|bytes| part.content.starts(&bytes))
        })
}
