//! Notices a backup disk that is not mounted. Backups would go under its empty mount point, and vanish once it is back.
use std::{
    collections::BTreeMap,
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::disk;
use crate::{
    config::read_json5,
    history::{Change, FORMAT_VERSION, check_version, read_runs},
    openclaw::state::State,
    support::{
        error::{At, Problem, Result},
        paths::{paths_in, real},
    },
};

const MOUNTED: &str = "/proc/self/mounts";

/// `ocm/backup-disks.json`: each backup folder outside the state folder, as it was when last used.
#[derive(Default, Serialize, Deserialize)]
struct Known {
    version: u32,
    folders: BTreeMap<PathBuf, Seen>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Seen {
    mount_point: Option<PathBuf>,
    inode: String,
}

impl Known {
    fn path(state: &State) -> PathBuf {
        state.ocm_dir().join("backup-disks.json")
    }

    fn read(state: &State) -> Result<Self> {
        let path = Self::path(state);
        let known: Self = read_json5(&path)?.unwrap_or_default();
        check_version(known.version).map_err(|problem| problem.in_file(&path))?;
        Ok(known)
    }
}

/// Creates the folder where it is missing, unless its disk is.
pub fn open(state: &State, folder: &Path, is_configured: bool) -> Result<()> {
    ensure_mounted(state, folder, is_configured)?;
    disk::ensure_folder(folder)?;
    if folder.starts_with(&state.root) {
        return Ok(());
    }
    let real_folder = real(folder);
    let mounted = mount_points(MOUNTED).into_iter();
    let now = Seen {
        mount_point: mounted.filter(|point| real_folder.starts_with(point)).max(),
        inode: inode_of(folder).at(folder, "look at it")?,
    };
    let mut known = Known::read(state)?;
    if known.folders.get(folder) != Some(&now) {
        known.version = FORMAT_VERSION;
        known.folders.insert(folder.to_owned(), now);
        // A full disk must not stop the run that frees it. The next run tries again.
        let _ = disk::replace_own_json(&Known::path(state), &known, state.owner);
    }
    Ok(())
}

pub fn ensure_mounted(state: &State, folder: &Path, is_configured: bool) -> Result<()> {
    if folder.starts_with(&state.root) {
        return Ok(());
    }
    let known = Known::read(state)?;
    let before = known.folders.get(folder);
    let refusal = |cause: String, otherwise: String| {
        Problem::new(
            folder,
            format!("the backups are out of reach, since {cause}"),
        )
        .hint(format!("mount that disk, or {otherwise}"))
    };
    let forget = format!(
        "if it is gone for good, create that folder and delete {}",
        Known::path(state).display()
    );

    let mounted = mount_points(MOUNTED);
    let is_unmounted = |point: &&PathBuf| !mounted.is_empty() && !mounted.contains(&real(point));
    let expected = mount_points("/etc/fstab");
    if let Some(point) = expected
        .iter()
        .filter(|point| folder.starts_with(point))
        .find(is_unmounted)
    {
        return Err(refusal(
            format!("{} is not mounted", point.display()),
            "name another folder".into(),
        ));
    }
    if let Some(point) = before
        .and_then(|seen| seen.mount_point.as_ref())
        .filter(is_unmounted)
    {
        return Err(refusal(
            format!("{} is no longer mounted", point.display()),
            forget,
        ));
    }

    let has_gone = || match before {
        Some(seen) => {
            inode_of(folder).ok().as_ref() != Some(&seen.inode) && paths_in(folder).next().is_none()
        }
        None => !folder.exists() && has_had_backups(state, folder),
    };
    if is_configured && has_gone() {
        return Err(refusal(
            "the folder that earlier runs used is not there".into(),
            forget,
        ));
    }
    Ok(())
}

fn has_had_backups(state: &State, folder: &Path) -> bool {
    let (runs, _) = read_runs(state);
    let changes = runs.iter().flat_map(|run| &run.changes);
    changes
        .flat_map(Change::backups)
        .any(|backup| backup.root() == folder)
}

fn inode_of(folder: &Path) -> io::Result<String> {
    folder.metadata().map(|it| it.ino().to_string())
}

/// Nothing on a system that has no such table. macOS removes a mount point with its disk.
fn mount_points(table: &str) -> Vec<PathBuf> {
    let table = fs::read_to_string(table).unwrap_or_default();
    let lines = table
        .lines()
        .filter(|line| !line.trim_start().starts_with('#'));
    lines
        .filter_map(|line| line.split_whitespace().nth(1))
        .map(|point| PathBuf::from(point.replace("\\040", " ")))
        .collect()
}
