//! Small things done with paths and folders.
use std::{
    ffi::OsStr,
    fs, io,
    path::{Path, PathBuf},
};

use super::error::{At, Result};

pub fn folder_of(path: &Path) -> &Path {
    path.parent()
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}

pub fn name_of(path: &Path) -> &str {
    path.file_name().and_then(OsStr::to_str).unwrap_or_default()
}

/// `None` for what is missing. What cannot be looked at is unknown, and stays an error.
pub fn found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error)
            if matches!(
                error.kind(),
                io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
            ) =>
        {
            Ok(None)
        }
        result => result.map(Some),
    }
}

/// A link that leads nowhere is an error: its disk may not be mounted.
pub fn exists(path: &Path) -> Result<bool> {
    if found(path.symlink_metadata())
        .at(path, "look for it")?
        .is_none()
    {
        return Ok(false);
    }
    path.metadata().at(path, "follow the link").map(|_| true)
}

/// Nothing for a folder that is missing.
pub fn list_folder(folder: &Path) -> Result<Vec<PathBuf>> {
    if !exists(folder)? {
        return Ok(Vec::new());
    }
    let entries = fs::read_dir(folder).at(folder, "list the folder")?;
    entries
        .map(|entry| Ok(entry.at(folder, "list the folder")?.path()))
        .collect()
}

/// For work that loses nothing by it: nothing for a folder that is missing or cannot be read.
pub fn paths_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
}

pub fn with_ending(path: &Path, ending: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(ending);
    name.into()
}

/// With the links in its folder resolved. The file itself may be a link, or missing.
pub fn in_real_folder(path: &Path) -> Option<PathBuf> {
    Some(folder_of(path).canonicalize().ok()?.join(path.file_name()?))
}

/// With all links resolved, where it exists.
pub fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}
