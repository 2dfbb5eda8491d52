//! Makes room on a disk that has none, where backups go to another.
//!
//! Even a trim needs a few free blocks. So a file that the run is about to shrink or remove is *parked*:
//! copied to the backup folder, and swapped for a link to that copy. Its name leads to all of it at every moment.
use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use super::{
    disk::{self, Staged},
    locks::Locks,
    names::FreeNames,
    run::Run,
};
use crate::{
    error::{At, Problem, Result},
    paths::{folder_of, name_of, paths_in},
    store::{
        Attributes, Inventory, Store,
        busy::Tail,
        files::{self, Stamp},
        lock, parked,
    },
};

/// For a run's record, its locks and its folders.
pub const BOOKKEEPING_BYTES: u64 = 50_000;
/// For those and a trimmed transcript. A new index and catalogue come on top.
const ROOM_TO_START: u64 = 2_000_000;
const PARKED_AT_MOST: usize = 1000;

/// The file that a piece of work shrinks or removes.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub inventory: &'a Inventory,
    pub store: &'a Store,
    pub path: &'a Path,
}

/// Parks files, in the order given, until there is room to start. Returns the numbers of those.
pub fn make<'a>(run: &Run, places: impl Iterator<Item = (usize, Place<'a>)>) -> Vec<usize> {
    let (mut parked, mut freed, names) = (Vec::new(), 0, FreeNames::default());
    for (number, place) in places.take(PARKED_AT_MOST) {
        let Some(files) = place.store.files().filter(|files| files.has_folder(folder_of(place.path))) else { continue };
        // Where it fails, the error that there is no room stands.
        let Ok(Some(bytes)) = park(run, place.path, &names) else { break };
        parked.push(number);
        freed += bytes;
        if freed >= ROOM_TO_START + 3 * files.index_bytes {
            break;
        }
    }
    parked
}

/// Returns the bytes freed; `None` where parking would free none.
fn park(run: &Run, path: &Path, names: &FreeNames) -> Result<Option<u64>> {
    let root = &run.backups.root;
    let disk_of = |path: &Path| path.ancestors().find_map(|path| path.metadata().ok()).map(|found| found.dev());
    if run.dry_run || disk_of(root) == disk_of(path) || lock::is_held(&lock::path_for(path)) {
        return Ok(None);
    }
    let (content, metadata) = files::read_with_metadata(path)?;
    let attributes = Attributes::of(&metadata);
    disk::create_folders(root, run.state.owner)?;
    let copy = root.join(names.take(root, &parked::name_for(folder_of(path))));
    let staged = Staged::holding(&content, &copy, attributes)?;
    staged.sync()?;
    // The other disk may be of a kind that keeps no owner or mode.
    let (written, kept) = files::read_with_metadata(staged.temporary_path())?;
    if *written != *content || Attributes::of(&kept) != attributes {
        return Ok(None);
    }
    staged.create()?;
    disk::sync(root)?;
    let swapped = Staged::linking(&copy, path, attributes).and_then(|link| link.replace_if(Some(Stamp::of(&metadata))));
    if !path.is_symlink() {
        disk::remove(&copy)?;
    }
    Ok(swapped?.then_some(metadata.len()))
}

/// Whether a killed or cramped run may have left anything of this store parked.
pub fn is_anything_parked(store: &Store, backup_root: &Path) -> bool {
    store.files().is_some_and(|files| files.has_links)
        || paths_in(backup_root).any(|path| name_of(&path).ends_with(parked::ENDING))
}

/// Puts back what is still parked, as far as it fits, and deletes the copies that no link leads to.
pub fn unpark_all(inventory: &Inventory, store: &Store, backup_root: &Path) -> Result<()> {
    for folder in store.files().iter().flat_map(|files| &files.folders) {
        let mut copies: Vec<_> = paths_in(backup_root).collect();
        for (link, copy) in links_in(folder)? {
            copies.extend(unpark(Place { inventory, store, path: &link }).is_ok().then_some(copy));
        }
        disk::sync(folder)?;
        let (own, needed) = (parked::name_for(folder), links_in(folder)?);
        let is_spare = |name: &str| name.ends_with(&own) && needed.iter().all(|(_, needed)| name_of(needed) != name);
        copies.iter().filter(|copy| is_spare(name_of(copy))).try_for_each(|copy| disk::remove(copy))?;
    }
    Ok(())
}

/// Every link in a folder, with where it leads. A failure to look is never taken for "none".
fn links_in(folder: &Path) -> Result<Vec<(PathBuf, PathBuf)>> {
    let look = || {
        let mut links = Vec::new();
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            if entry.file_type()?.is_symlink() {
                links.push((entry.path(), fs::read_link(entry.path())?));
            }
        }
        Ok::<_, std::io::Error>(links)
    };
    look().at(folder, "list the folder")
}

fn unpark(Place { inventory, store, path }: Place) -> Result<()> {
    let (content, metadata) = files::read_with_metadata(path)?;
    let staged = Staged::holding(&content, path, Attributes::of(&metadata))?;
    staged.sync()?;
    let mut lock = Locks::new(inventory.state.owner);
    // A disk that is full again has no room for a lock, but none for a turn either.
    if let Err(problem) = lock.take(path)
        && !problem.is_failure()
    {
        return Err(problem);
    }
    if let Some(session) = path.to_str().and_then(|path| store.find(path)) {
        inventory.ensure_idle(&store.activity(session)?, Tail::default())?;
    }
    staged.replace_if(Some(Stamp::of(&metadata)))?.then_some(()).ok_or_else(Problem::changed_meanwhile)
}

/// Tells the user where a file is that could not be put back.
pub fn explain(problem: &mut Problem, path: &Path) {
    if let Some(copy) = parked::behind(path) {
        problem.message += &format!("; until a later run has room to put it back, it is a link to {}", copy.display());
    }
}
