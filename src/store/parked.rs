//! A parked file lies in the backup folder for a while, and a link holds its place: see `apply::room`.
use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use xxhash_rust::xxh3::xxh3_64;

use crate::paths::name_of;

pub const ENDING: &str = ".parked";

/// Says which folder a parked file is from, so that a copy of the state folder never deletes the original's.
/// It is short, since ext4 needs a free block for a link of 60 bytes or more.
pub fn name_for(folder: &Path) -> String {
    format!("{:08x}{ENDING}", xxh3_64(folder.as_os_str().as_encoded_bytes()) as u32)
}

/// Where a link of `ocm`'s leads. Only to a file of the link's owner, so that root reads nothing on a user's word.
pub fn behind(link: &Path) -> Option<PathBuf> {
    let file = fs::read_link(link).ok().filter(|file| file.is_absolute() && name_of(file).ends_with(ENDING))?;
    (file.symlink_metadata().ok()?.uid() == link.symlink_metadata().ok()?.uid()).then_some(file)
}
