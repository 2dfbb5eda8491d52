//! Moves sessions and leftovers into an archive: pack, sync, list, then commit their removal.
//! Killed at any point, each is in its place, in the archive or in both.
mod gather;
pub mod pack;
pub mod purge;

use std::path::{Path, PathBuf};

use foldhash::HashSet;
use gather::Gathered;
use indicatif::ProgressBar;

use super::{
    catalogue, commit,
    disk::{self, Staged},
    files::parking::ParkableFiles,
    rounds::{self, Load},
    run::Run,
};
use crate::{
    history::{
        catalogue::{Catalogue, Listed, folder_for},
        item::Item,
    },
    openclaw::inventory::Inventory,
    plan::archive::{Candidate, What},
    support::{error::Result, paths::name_of},
};

/// Originals are removed after each batch, so that a nearly full disk gets its room back early.
const BATCH_BYTES: u64 = 4_000_000_000;
/// Entries wait in memory. Each batch rewrites the index, so a batch may take this much or half of it.
const BATCH_ENTRY_BYTES: u64 = 50_000_000;

/// The bytes that a candidate took up; `None` where its content shows that it is not idle.
pub type Freed = Result<Option<u64>>;

pub fn archive(
    run: &Run,
    inventory: &Inventory,
    candidates: &[Candidate],
    compress: bool,
    bar: &ProgressBar,
) -> Vec<Freed> {
    let mut order: Vec<_> = (0..candidates.len()).collect();
    order.sort_by_key(|&at| (candidates[at].store.id(), candidates[at].family()));
    let loads: Vec<_> = order
        .iter()
        .map(|&at| load(inventory, &candidates[at], compress))
        .collect();
    let mut checked = HashSet::default();
    let results = rounds::until_settled(run, &loads, BATCH_BYTES, bar, |numbers, bar| {
        let batch: Vec<_> = numbers
            .iter()
            .map(|&number| &candidates[order[number]])
            .collect();
        let mut results = Vec::new();
        for batch in batch.chunk_by(|a, b| a.store.id() == b.store.id()) {
            let freed = archive_store(run, inventory, batch, compress, &mut checked, bar)
                .unwrap_or_else(|problem| vec![Err(problem); batch.len()]);
            results.extend(freed.into_iter().zip(batch).map(|(freed, candidate)| {
                freed.map_err(|problem| problem.in_file(candidate.path()))
            }));
        }
        results
    });
    drop(loads);
    let mut results: Vec<_> = order.into_iter().zip(results).collect();
    results.sort_unstable_by_key(|(at, _)| *at);
    results.into_iter().map(|(_, result)| result).collect()
}

fn load<'a>(inventory: &'a Inventory, candidate: &'a Candidate, compress: bool) -> Load<'a> {
    let store = candidate.store;
    let side_files = match candidate.what {
        // A plain copy takes all the room that parking would free.
        _ if !compress => None,
        What::Session(session) => Some(&session.side_files[..]),
        What::Leftover(_) => Some(&[][..]),
        What::Entry(_) | What::Traces(..) => None,
    };
    let index = store.index_bytes();
    let entry_bytes = index / (store.sessions.len() + store.unfiled.len()).max(1) as u64;
    Load {
        weight: candidate.bytes() + entry_bytes * (BATCH_BYTES / BATCH_ENTRY_BYTES.max(index / 2)),
        place: side_files.map(|side_files| ParkableFiles {
            inventory,
            store,
            path: candidate.path(),
            side_files,
        }),
    }
}

/// `checked` has the folders whose catalogue this run has found to be whole.
fn archive_store(
    run: &Run,
    inventory: &Inventory,
    batch: &[&Candidate],
    compress: bool,
    checked: &mut HashSet<PathBuf>,
    bar: &ProgressBar,
) -> Result<Vec<Freed>> {
    let folder = folder_for(inventory, batch[0].store);
    let listed = Listed::in_folder(&folder, checked.contains(&folder))?;
    if matches!(listed, Listed::Text(..)) {
        checked.insert(folder.clone());
    }
    let mut packed = pack::all(run, inventory, &folder, batch, compress, bar)?;
    let mut gathered: Vec<_> = packed.slots.iter_mut().flatten().flatten().collect();
    if !gathered.is_empty() {
        run.unless_dry(|| {
            name_packs(&folder, &gathered, packed.files)?;
            catalogue::extend(run, &folder, &listed, gathered.iter().map(|one| &one.item))?;
            commit::all(
                run,
                inventory,
                gathered.iter_mut().map(|one| &mut one.edit).collect(),
                &packed.usage,
            );
            unlist_those_that_stayed(run, &folder, &gathered)
        })?;
    }
    let freed = |one: Gathered| one.edit.result.map(|()| one.item.bytes());
    Ok(packed
        .slots
        .into_iter()
        .map(|slot| slot?.map(freed).transpose())
        .collect())
}

fn name_packs(folder: &Path, gathered: &[&mut Gathered], mut files: Vec<Staged>) -> Result<()> {
    let needed: HashSet<_> = gathered
        .iter()
        .flat_map(|one| one.item.file_names())
        .collect();
    files.retain(|file| needed.contains(name_of(file.target())));
    disk::sync_each(&files, Staged::sync)
        .into_iter()
        .collect::<Result<()>>()?;
    files.into_iter().try_for_each(Staged::create)?;
    disk::sync(folder)
}

/// One whose removal was begun stays listed, for the next run to settle.
fn unlist_those_that_stayed(run: &Run, folder: &Path, gathered: &[&mut Gathered]) -> Result<()> {
    let stayed: HashSet<_> = gathered
        .iter()
        .filter(|one| !one.edit.is_begun)
        .map(|one| one.item.number)
        .collect();
    if stayed.is_empty() {
        return Ok(());
    }
    let mut catalogue = Catalogue::read(folder)?;
    catalogue
        .items
        .retain(|item| item.run != run.id || !stayed.contains(&item.number));
    catalogue::save(run, &mut catalogue)?;
    let needed: HashSet<_> = catalogue.items.iter().flat_map(Item::file_names).collect();
    let ours = gathered.iter().flat_map(|one| one.item.file_names());
    let spare: HashSet<_> = ours.filter(|name| !needed.contains(name)).collect();
    spare
        .into_iter()
        .try_for_each(|name| disk::remove(&folder.join(name)))
}
