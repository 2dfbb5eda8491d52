//! Brings items back from an archive, and keeps its catalogue true.
use foldhash::HashSet;
use indicatif::ProgressBar;

use super::{put_back, returning, save};
use crate::{
    apply::{
        disk,
        rounds::{self, Load},
        run::Run,
    },
    history::{
        Digest,
        catalogue::Catalogue,
        foreign,
        item::{Item, Part, PartRole, Saved},
        packs,
    },
    openclaw::{
        inventory::Inventory,
        keys,
        store::{Session, Store, StoreKind, files},
    },
    plan::restore::undo::{home_of, successors},
    support::{
        bytes::Bytes,
        error::{Problem, Result},
        time::Time,
    },
};

/// Of what waits in memory for the commit: entries, and a database's events.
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
    let in_memory = |item: &&Item| {
        item.parts
            .iter()
            .filter(|part| part.role == PartRole::Entries || item.store == StoreKind::Sqlite)
            .map(|part| part.content.bytes)
            .sum::<u64>()
    };
    let is_outdone = outdone(&items);
    let attempt = |batch: &[usize], _: &ProgressBar| {
        let returning = packs::read_each(
            catalogue,
            &batch.iter().map(|&at| items[at]).collect::<Vec<_>>(),
            |at, contents| {
                let item = items[batch[at]];
                if is_outdone[batch[at]] {
                    return Err(returning::has_successor(run, item));
                }
                returning::prepare(
                    run,
                    inventory,
                    item,
                    contents,
                    item.run
                        .is_empty()
                        .then(|| foreign::saved(&catalogue.folder, item)),
                )
            },
        );
        put_back::commit(run, inventory, returning, purpose)
    };
    let loads: Vec<_> = items
        .iter()
        .map(|item| Load {
            weight: in_memory(item) + ITEM_BYTES,
            place: None,
        })
        .collect();
    // Each batch rewrites the index, so their number must not grow with it.
    let entries = items
        .iter()
        .filter(|item| item.store == StoreKind::File)
        .map(in_memory);
    let batch_bytes = BATCH_BYTES.max(entries.sum::<u64>() * 2 / 5);
    let mut results =
        rounds::until_settled(run, &loads, batch_bytes, &ProgressBar::hidden(), attempt);
    let restored: Vec<_> = numbers
        .iter()
        .zip(&results)
        .filter(|(_, result)| result.is_ok())
        .map(|(&at, _)| at)
        .collect();
    if !run.dry_run
        && !restored.is_empty()
        && let Err(problem) = mark_restored(run, catalogue, &restored, purpose)
    {
        rounds::sift(&mut results, |()| Err(problem.clone()));
    }
    results
}

/// For each item, whether a later one among them is of the same chat: only one can have it.
fn outdone(items: &[&Item]) -> Vec<bool> {
    let mut order: Vec<_> = (0..items.len())
        .filter(|&at| items[at].leftover.is_none())
        .collect();
    order.sort_by_key(|&at| std::cmp::Reverse(items[at].last_active));
    let (mut claimed, mut is_outdone) = (HashSet::default(), vec![false; items.len()]);
    for at in order {
        let chats = items[at].keys.iter().filter(|key| !keys::is_cron(key));
        is_outdone[at] = chats.clone().any(|key| claimed.contains(key));
        claimed.extend(chats);
    }
    is_outdone
}

/// As [`from_catalogue`], for a transcript that comes from a backup.
pub fn from_backup(
    run: &Run,
    inventory: &Inventory,
    item: &Item,
    transcript: Bytes,
    saved: Saved,
) -> Result<()> {
    let returning = returning::prepare(run, inventory, item, vec![transcript], Some(saved));
    put_back::commit(run, inventory, vec![returning], Purpose::Restore)
        .into_iter()
        .collect()
}

/// Finishes what a killed or failed run left both listed and in its place, by putting it wholly back.
/// Returns whether there was any. `is_exempt` gets the numbers of a catalogue and of an item.
pub fn settle(
    run: &Run,
    inventory: &Inventory,
    catalogues: &mut [Catalogue],
    is_exempt: impl Fn(usize, usize) -> bool,
    errors: &mut Vec<Problem>,
) -> bool {
    let is_unsettled = |item: &Item| {
        let Some((part, store)) = item.part(PartRole::Main).zip(home_of(item, inventory).ok())
        else {
            return false;
        };
        if item.leftover.is_some() {
            return files::read(&run.state.root.join(&part.path))
                .is_ok_and(|file| part.content == Digest::of(&file.transcript));
        }
        successors(item, store, inventory)
            .any(|session| is_in_place(inventory, item, store, session))
    };
    let mut has_changed = false;
    for (number, catalogue) in catalogues.iter_mut().enumerate().filter(|_| !run.dry_run) {
        let ours = catalogue
            .items
            .iter()
            .enumerate()
            .filter(|(_, item)| item.is_archived() && !item.run.is_empty());
        let unsettled: Vec<_> = ours
            .filter(|&(at, item)| !is_exempt(number, at) && is_unsettled(item))
            .map(|(at, _)| at)
            .collect();
        has_changed |= !unsettled.is_empty();
        let results = from_catalogue(run, inventory, catalogue, &unsettled, Purpose::Settle);
        errors.extend(
            results
                .into_iter()
                .filter_map(Result::err)
                .filter(Problem::is_failure),
        );
    }
    has_changed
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
            (item.run, item.number) = (run.id.clone(), run.next_number());
        }
    }
    // The copy goes last: without the mark, the next run would look for it.
    save(run, catalogue)?;
    plain
        .iter()
        .try_for_each(|name| disk::remove(&catalogue.file(name)?))
}

/// The sessions that must make way before an item can come back.
pub fn in_the_way<'a>(item: &Item, store: &'a Store, inventory: &Inventory) -> Vec<&'a Session> {
    successors(item, store, inventory)
        .filter(|session| !is_in_place(inventory, item, store, session))
        .collect()
}

/// Whether the item's own content, perhaps with more since, is where it was archived from.
fn is_in_place(inventory: &Inventory, item: &Item, store: &Store, session: &Session) -> bool {
    let is_same = |part: &Part| {
        store
            .read_transcript(session)
            .is_ok_and(|bytes| part.content.starts(&bytes))
    };
    let is_its_place = |part: &Part| {
        if store.database().is_some() {
            session.id == item.id
        } else {
            session.path == inventory.state.root.join(&part.path)
        }
    };
    item.part(PartRole::Main).is_some_and(|part| {
        is_its_place(part) && session.bytes >= part.content.bytes && is_same(part)
    })
}
