//! Moves sessions and leftovers into an archive. Killed at any point, each is in
//! its place, in the archive or in both: pack, sync, lock, recheck, record, list, remove.
mod gather;
mod pack;
pub mod purge;
mod put_back;
mod remove;
pub mod restore;
mod returning;

use std::path::{Path, PathBuf};

use foldhash::HashSet;
use gather::Gatherer;
use indicatif::ProgressBar;

use super::{
    disk::{self, Staged},
    files::parking::Place,
    rounds::{self, Load},
    run::Run,
};
use crate::{
    history::{
        catalogue::{self, Catalogue, FILE_NAME, Listed},
        item::Item,
    },
    openclaw::{
        inventory::Inventory,
        store::{Attributes, Store},
    },
    plan::archive::{Candidate, What},
    support::error::Result,
};

/// Originals are removed after each batch, so that a nearly full disk gets its room back early.
const BATCH_BYTES: u64 = 4_000_000_000;
/// Entries wait in memory. Each batch rewrites the index, so a batch may take this much or half of it.
const BATCH_ENTRY_BYTES: u64 = 50_000_000;

/// For each candidate, the bytes that it took up, or `None` where its content shows that it is not idle.
/// An error that is no failure means it was skipped.
pub fn archive(
    run: &Run,
    inventory: &Inventory,
    candidates: &[Candidate],
    compress: bool,
    bar: &ProgressBar,
) -> Vec<Result<Option<u64>>> {
    let mut order: Vec<_> = (0..candidates.len()).collect();
    order.sort_by_key(|&at| (&candidates[at].store.path, candidates[at].family()));
    let entry_weight = |store: &Store| {
        let index = store.files().map_or(0, |files| files.index_bytes);
        index / (store.sessions.len() + store.unfiled.len()).max(1) as u64
            * (BATCH_BYTES / BATCH_ENTRY_BYTES.max(index / 2))
    };
    let load = |&at: &usize| {
        let (candidate, store) = (&candidates[at], candidates[at].store);
        let side_files = match candidate.what {
            What::Session(session) => Some(&session.side_files[..]),
            What::Leftover(_) => Some(&[][..]),
            What::Entry(_) | What::Traces(..) => None,
        };
        // A plain copy takes all the room that parking would free.
        let place = side_files.filter(|_| compress).map(|side_files| Place {
            inventory,
            store,
            path: candidate.path(),
            side_files,
        });
        Load {
            weight: candidate.bytes() + entry_weight(store),
            place,
        }
    };
    let loads: Vec<_> = order.iter().map(load).collect();
    let mut checked = HashSet::default();
    let attempt = |numbers: &[usize], bar: &ProgressBar| {
        let batch: Vec<_> = numbers
            .iter()
            .map(|&number| &candidates[order[number]])
            .collect();
        let of_store = |batch: &[&Candidate]| {
            let results = archive_store(run, inventory, batch, compress, &mut checked, bar)
                .unwrap_or_else(|problem| vec![Err(problem); batch.len()]);
            results
                .into_iter()
                .zip(batch)
                .map(|(result, candidate)| {
                    result.map_err(|problem| problem.in_file(candidate.path()))
                })
                .collect::<Vec<_>>()
        };
        batch
            .chunk_by(|a, b| a.store.id() == b.store.id())
            .flat_map(of_store)
            .collect()
    };
    let results = rounds::until_settled(run, &loads, BATCH_BYTES, bar, attempt);
    let mut results: Vec<_> = order.into_iter().zip(results).collect();
    results.sort_by_key(|(at, _)| *at);
    results.into_iter().map(|(_, result)| result).collect()
}

fn archive_store(
    run: &Run,
    inventory: &Inventory,
    batch: &[&Candidate],
    compress: bool,
    checked: &mut HashSet<PathBuf>,
    bar: &ProgressBar,
) -> Result<Vec<Result<Option<u64>>>> {
    let store = batch[0].store;
    let folder = catalogue::folder_for(inventory, store);
    let listed = Listed::in_folder(&folder, checked.contains(&folder))?;
    checked.extend(matches!(listed, Listed::Text(..)).then(|| folder.clone()));
    let gatherer = Gatherer::new(run, inventory, store, batch)?;
    let packed = pack::all(run, &folder, &gatherer, batch, compress, bar);
    remove::commit(
        run,
        inventory,
        (&folder, &listed),
        gatherer.into_index(),
        packed?,
    )
}

fn save(run: &Run, catalogue: &mut Catalogue) -> Result<()> {
    let listed = if catalogue.is_foreign {
        Listed::Foreign(Vec::new())
    } else {
        Listed::Nothing
    };
    write_catalogue(run, &catalogue.folder, &listed, catalogue.items.iter())?;
    catalogue.is_foreign = false;
    Ok(())
}

/// Durably. A file that `ocm` did not write gets another name first.
fn write_catalogue<'a>(
    run: &Run,
    folder: &Path,
    listed: &'a Listed,
    more: impl Iterator<Item = &'a Item>,
) -> Result<()> {
    let path = folder.join(FILE_NAME);
    let staged = Staged::written(&path, Attributes::private(run.state.owner), |out| {
        listed.write_with(more, out)
    })?;
    staged.sync()?;
    if matches!(listed, Listed::Foreign(_)) {
        disk::rename(
            &path,
            &path.with_extension(format!("before-{}.json", run.id)),
        )?;
    }
    staged.replace()?;
    disk::sync(folder)
}
