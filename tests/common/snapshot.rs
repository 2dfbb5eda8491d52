//! The files of a folder at one moment, to compare with another.
use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::Database;

/// The entry fields that a restore may set to now, lest OpenClaw reset the session.
pub const RENEWED_TIMES: [&str; 3] = ["updatedAt", "sessionStartedAt", "lastInteractionAt"];

#[derive(Clone, PartialEq)]
pub struct Snapshot {
    /// By relative path. A link holds its target.
    pub files: BTreeMap<PathBuf, Vec<u8>>,
    root: PathBuf,
}

impl Snapshot {
    pub fn of(root: &Path) -> Self {
        let read = |path: PathBuf| {
            let target =
                fs::read_link(&path).map(|target| target.into_os_string().into_encoded_bytes());
            (
                path.strip_prefix(root).unwrap().to_owned(),
                target.or_else(|_| fs::read(&path)).unwrap(),
            )
        };
        Self {
            files: files_under(root).into_iter().map(read).collect(),
            root: root.to_owned(),
        }
    }

    pub fn without(mut self, unwanted: impl Fn(&Path) -> bool) -> Self {
        self.files.retain(|path, _| !unwanted(path));
        self
    }

    /// What a restore must give back: indexes without their renewed times, and agent databases as rows.
    /// Call it at once, as it reads the databases afresh.
    pub fn restorable(mut self) -> Self {
        for (path, bytes) in &mut self.files {
            if path.ends_with("sessions.json") {
                let mut index: Value = serde_json::from_slice(bytes).unwrap();
                index
                    .as_object_mut()
                    .unwrap()
                    .values_mut()
                    .for_each(forget_renewed_times);
                index.sort_all_objects();
                *bytes = format!("{index:#}").into_bytes();
            } else if path.ends_with("openclaw-agent.sqlite") {
                *bytes = Database {
                    path: self.root.join(path),
                }
                .rows()
                .into_bytes();
            }
        }
        self.without(|path| {
            path.extension()
                .is_some_and(|ending| ending == "sqlite-wal" || ending == "sqlite-shm")
        })
    }

    /// The paths that were added, removed or changed.
    pub fn differences<'a>(&'a self, later: &'a Self) -> Vec<&'a Path> {
        let paths: BTreeSet<_> = self.files.keys().chain(later.files.keys()).collect();
        paths
            .into_iter()
            .filter(|path| self.files.get(*path) != later.files.get(*path))
            .map(|path| &**path)
            .collect()
    }

    #[track_caller]
    pub fn assert_same(&self, later: &Self) {
        let describe = |path: &Path| match (self.files.get(path), later.files.get(path)) {
            (Some(old), Some(new)) => {
                format!("{} changed: {}", path.display(), first_difference(old, new))
            }
            (Some(_), None) => format!("{} is gone", path.display()),
            (None, _) => format!("{} is new", path.display()),
        };
        let differences: Vec<_> = self.differences(later).into_iter().map(describe).collect();
        assert!(differences.is_empty(), "{}", differences.join("\n"));
    }
}

pub fn forget_renewed_times(entry: &mut Value) {
    if let Some(fields) = entry.as_object_mut() {
        fields.retain(|name, _| !RENEWED_TIMES.contains(&name.as_str()));
    }
}

/// Files and links at any depth, sorted. A missing folder has none.
pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            files.extend(files_under(&entry.path()));
        } else {
            files.push(entry.path());
        }
    }
    files.sort();
    files
}

/// As `assert_eq!`, but shows only where they part.
#[track_caller]
pub fn assert_same_bytes(expected: impl AsRef<[u8]>, actual: impl AsRef<[u8]>) {
    let (expected, actual) = (expected.as_ref(), actual.as_ref());
    assert!(expected == actual, "{}", first_difference(expected, actual));
}

fn first_difference(old: &[u8], new: &[u8]) -> String {
    let at = old
        .iter()
        .zip(new)
        .take_while(|(old, new)| old == new)
        .count();
    let around = |all: &[u8]| {
        String::from_utf8_lossy(&all[at.saturating_sub(120)..all.len().min(at + 160)]).into_owned()
    };
    format!(
        "at byte {at}\n  was ({} B) {:?}\n  now ({} B) {:?}",
        old.len(),
        around(old),
        new.len(),
        around(new)
    )
}
