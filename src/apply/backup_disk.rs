//! Notices a backup disk that is not mounted. Backups would go under its empty mount point, and vanish once it is back.
use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::disk;
use crate::{
    config::read_json5,
    history::{FORMAT_VERSION, check_version},
    openclaw::state::State,
    support::{
        error::{At, Problem, Result},
        paths::{paths_in, real},
    },
};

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

/// Creates the folder where it is missing, unless its disk is.
pub fn open(state: &State, folder: &Path, is_configured: bool) -> Result<()> {
    if folder.starts_with(&state.root) {
        return disk::ensure_folder(folder);
    }
    let path = state.ocm_dir().join("backup-disks.json");
    let mut known: Known = read_json5(&path)?.unwrap_or_default();
    check_version(known.version).map_err(|problem| problem.in_file(&path))?;
    let before = known.folders.get(folder);
    let refusal = |cause: String, otherwise: String| {
        Problem::new(folder, format!("no backup can go there, since {cause}"))
            .hint(format!("mount that disk, or {otherwise}"))
    };
    let forget = format!("delete {} if it is gone for good", path.display());

    let mounted = mount_points("/proc/self/mounts");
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
    let inode = || folder.metadata().map(|it| it.ino().to_string());
    if is_configured
        && before.is_some_and(|seen| inode().ok().as_ref() != Some(&seen.inode))
        && paths_in(folder).next().is_none()
    {
        return Err(refusal(
            "the folder that earlier runs used is not there".into(),
            forget,
        ));
    }

    disk::ensure_folder(folder)?;
    let real_folder = real(folder);
    let mount_point = mounted
        .into_iter()
        .filter(|point| real_folder.starts_with(point))
        .max();
    let now = Seen {
        mount_point,
        inode: inode().at(folder, "look at it")?,
    };
    if before != Some(&now) {
        known.version = FORMAT_VERSION;
        known.folders.insert(folder.to_owned(), now);
        // A full disk must not stop the run that frees it. The next run tries again.
        let _ = disk::replace_own_json(&path, &known, state.owner);
    }
    Ok(())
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
