//! Makes room on a disk that has none, where backups go to another.
//!
//! Even a trim needs a few free blocks. So a file that the run is about to shrink or remove is *parked*:
//! copied to the backup folder, and swapped for a link to that copy. Its name leads to all of it at every moment.
//! Only the run that parked a file deletes the copy: later, a moved or copied state folder may link to it.
use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use xxhash_rust::xxh3::xxh3_64;

use super::locks::Locks;
use crate::{
    apply::{
        disk::{self, Staged},
        run::Run,
    },
    openclaw::{
        busy::Tail,
        inventory::Inventory,
        store::{
            Attributes, OtherFile, Store,
            files::{
                self, Stamp, lock,
                parked::{self, Parked},
            },
        },
    },
    support::{
        error::{At, Problem, Result},
        paths::folder_of,
    },
};

/// For a run's record, its locks and its folders.
pub const BOOKKEEPING_BYTES: u64 = 50_000;
/// For those and a trimmed transcript. A new index and catalogue come on top.
const ROOM_TO_START: u64 = 2_000_000;
const PARKED_AT_MOST: usize = 1000;

/// The files that a piece of work shrinks or removes.
#[derive(Clone, Copy)]
pub struct ParkableFiles<'a> {
    pub inventory: &'a Inventory,
    pub store: &'a Store,
    pub path: &'a Path,
    pub side_files: &'a [OtherFile],
}

impl<'a> ParkableFiles<'a> {
    fn paths(self) -> impl DoubleEndedIterator<Item = &'a Path> {
        self.side_files
            .iter()
            .map(|file| &*file.path)
            .chain([self.path])
    }

    fn can_be_parked(&self, run: &Run) -> bool {
        self.store.has_folder(folder_of(self.path))
            && disk_of(&run.backups.root) != disk_of(self.path)
            && !lock::is_held(&lock::path_for(self.path))
    }
}

fn disk_of(path: &Path) -> Option<u64> {
    Some(
        path.ancestors()
            .find_map(|path| path.metadata().ok())?
            .dev(),
    )
}

/// What one run has parked.
#[derive(Default)]
pub struct Parking<'a> {
    files: Vec<(&'a Inventory, Parked)>,
    /// The pieces of work that they belong to.
    pub numbers: Vec<usize>,
    /// Why no more could be parked.
    refusal: Option<Problem>,
}

impl<'a> Parking<'a> {
    /// Parks the files of the first places, until there is room to start.
    pub fn make_room(run: &Run, places: impl Iterator<Item = (usize, ParkableFiles<'a>)>) -> Self {
        let mut chosen = Vec::new();
        let mut bytes = 0;
        let mut index_bytes = 0;
        for (number, place) in places
            .filter(|(_, place)| place.can_be_parked(run))
            .take(PARKED_AT_MOST)
        {
            index_bytes = place.store.index_bytes().max(index_bytes);
            for path in place.paths().filter(|path| !path.is_symlink()) {
                bytes += path.metadata().map_or(0, |file| file.blocks() * 512);
                chosen.push((number, place.inventory, path));
            }
            if bytes >= ROOM_TO_START + 3 * index_bytes {
                break;
            }
        }
        let mut parking = Self::default();
        if bytes <= BOOKKEEPING_BYTES + index_bytes {
            return parking;
        }
        for (number, inventory, path) in chosen {
            match park(run, path) {
                Ok(parked) => parking.files.push((inventory, parked)),
                Err(problem) => {
                    parking.refusal = Some(problem);
                    break;
                }
            }
            parking.numbers.push(number);
        }
        parking.numbers.dedup();
        parking
    }

    /// Puts back what is still parked, as far as it fits, and deletes the copies that no link leads to.
    pub fn finish(&self) {
        self.files
            .iter()
            .for_each(|(inventory, parked)| drop(unpark(inventory, &parked.link)));
        for in_folder in self
            .files
            .chunk_by(|a, b| folder_of(&a.1.link) == folder_of(&b.1.link))
        {
            // The gateway may have renamed a link meanwhile.
            let folder = folder_of(&in_folder[0].1.link);
            let Ok(needed) = disk::sync(folder).and_then(|()| targets_of_links(folder)) else {
                continue;
            };
            let spare = in_folder
                .iter()
                .filter(|(_, parked)| !needed.contains(&parked.copy));
            spare.for_each(|(_, parked)| drop(disk::remove(&parked.copy)));
        }
    }

    /// Adds to a failure what the user must know of the parking.
    pub fn explain(&self, problem: &mut Problem, place: ParkableFiles) {
        if let Some(parked) = place.paths().filter_map(Parked::at).next_back() {
            problem.message += &format!("; {}", parked.news());
        }
        if let Some(refusal) = &self.refusal {
            *problem = problem.clone().with_room_needed(|| {
                Some(format!(
                    "no room could be made: {refusal}; {}",
                    refusal.hint.as_deref()?
                ))
            });
        }
    }
}

fn park(run: &Run, path: &Path) -> Result<Parked> {
    run.backups.open_root()?;
    let folder = run.backups.root.join(parked::FOLDER);
    disk::ensure_folder(&folder)?;

    // Short, since ext4 needs a free block for a link of 60 bytes or more.
    let name = xxh3_64(&[run.id.as_bytes(), path.as_os_str().as_encoded_bytes()].concat()) as u32;
    let copy = folder.join(format!("{name:08x}"));
    let (content, metadata) = files::read_with_metadata(path)?;
    let attributes = Attributes::of(&metadata);
    let staged = run.backups.stage_plain(&content, &copy, attributes)?;
    staged.sync()?;
    let (written, kept) = files::read_with_metadata(staged.temporary_path())?;
    if *written != *content
        || (Attributes {
            gid: attributes.gid,
            ..Attributes::of(&kept)
        }) != attributes
    {
        return Err(Problem::new(
            &folder,
            "a copy there does not keep its content, owner, mode and time",
        )
        .hint("name another disk"));
    }
    content.ensure_whole(path)?;
    staged.create()?;
    let linked = disk::sync(&folder)
        .and_then(|()| Staged::linking(&copy, path))
        .map_err(|problem| {
            problem
                .with_room_needed(|| Some("name a folder with a path under 44 characters".into()))
        });
    match linked.and_then(|link| replace_unchanged(link, &metadata)) {
        Err(problem) if !path.is_symlink() => disk::remove(&copy).and(Err(problem)),
        _ => Ok(Parked {
            link: path.to_owned(),
            copy,
        }),
    }
}

/// A failure to look is never taken for "none".
fn targets_of_links(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut targets = Vec::new();
    for entry in fs::read_dir(folder).at(folder, "list the folder")? {
        let entry = entry.at(folder, "list the folder")?;
        if entry
            .file_type()
            .at(folder, "list the folder")?
            .is_symlink()
        {
            targets.push(fs::read_link(entry.path()).at(entry.path(), "read the link")?);
        }
    }
    Ok(targets)
}

/// Puts a file back in place of its link, if it is parked. The copy stays.
pub fn unpark(inventory: &Inventory, path: &Path) -> Result<()> {
    if Parked::at(path).is_none() {
        return Ok(());
    }
    let (content, metadata) = files::read_with_metadata(path)?;
    let staged = Staged::holding(&content, path, Attributes::of(&metadata))?;
    content.ensure_whole(path)?;
    staged.sync()?;
    let mut lock = Locks::new(inventory.state.owner);
    // A disk that is full again has no room for a lock, but none for a turn either.
    if let Err(problem) = lock.take(path)
        && !problem.is_failure()
    {
        return Err(problem);
    }
    if let Some((store, session)) = inventory
        .stores
        .iter()
        .find_map(|store| Some((store, store.find(path.to_str()?)?)))
    {
        inventory.ensure_idle(&store.activity(session)?, Tail::default())?;
    }
    replace_unchanged(staged, &metadata)?;
    disk::sync(folder_of(path))
}

fn replace_unchanged(staged: Staged, seen: &fs::Metadata) -> Result<()> {
    if staged.replace_if(Some(Stamp::of(seen)))? {
        Ok(())
    } else {
        Err(Problem::changed_meanwhile())
    }
}
