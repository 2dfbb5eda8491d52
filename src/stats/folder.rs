//! All in a state folder that is no session: logs, media, browser profiles and the like. `ocm` never deletes these.
use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use foldhash::HashSet;
use rayon::prelude::*;
use serde::Serialize;

use crate::{
    history::catalogue,
    openclaw::{inventory::Inventory, store::Store},
    support::paths::{name_of, with_ending},
};

/// Deeper folders are not measured, so that no tree exhausts the stack.
const MOST_LEVELS: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum PlaceKind {
    Logs,
    Media,
    Browser,
    Temporary,
    Database,
    Workspace,
    Plugins,
    Sandboxes,
    /// The originals that OpenClaw keeps after it has moved sessions into SQLite.
    Migration,
    ColdStorage,
    JobRuns,
    Ocm,
    Other,
}

/// One folder or file at the top of the state folder, or a part of an agent's folder.
#[derive(Debug, Serialize)]
pub struct FolderPart {
    pub kind: PlaceKind,
    pub path: PathBuf,
    pub bytes: u64,
    pub files: u64,
    pub largest: PathBuf,
    pub largest_bytes: u64,
    pub cleared_by: &'static str,
}

impl PlaceKind {
    fn named(name: &str) -> Option<Self> {
        let has_ending = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
        Some(match name {
            "logs" => Self::Logs,
            "media" => Self::Media,
            "browser" => Self::Browser,
            "tmp" | "cache" | ".cache" => Self::Temporary,
            "extensions" | "npm" | "tools" | "bin" | "skills" | "plugin-runtime-deps" => {
                Self::Plugins
            }
            "sandboxes" | "sandbox" | "worktrees" => Self::Sandboxes,
            "session-sqlite-import-archive" | "session-sqlite-migration-runs" => Self::Migration,
            "cold" => Self::ColdStorage,
            "runs" => Self::JobRuns,
            "ocm" => Self::Ocm,
            _ if name.split('-').next() == Some("workspace") => Self::Workspace,
            _ if has_ending(&[".sqlite", ".db"]) => Self::Database,
            _ if has_ending(&[".log"]) => Self::Logs,
            _ if has_ending(&[".tmp"]) => Self::Temporary,
            _ => return None,
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Logs => "logs",
            Self::Media => "media",
            Self::Browser => "browser profiles",
            Self::Temporary => "temporary files",
            Self::Database => "other databases",
            Self::Workspace => "workspaces",
            Self::Plugins => "plugins and tools",
            Self::Sandboxes => "sandboxes",
            Self::Migration => "copies from an update",
            Self::ColdStorage => "cold storage",
            Self::JobRuns => "job logs",
            Self::Ocm => "ocm's notes",
            Self::Other => "other files",
        }
    }

    fn cleared_by(self) -> &'static str {
        match self {
            Self::Logs => {
                "OpenClaw rotates only its main log, at logging.maxFileBytes; empty any other with `truncate -s 0 FILE`."
            }
            Self::Media => {
                "OpenClaw deletes old media once attachments.ttlHours is set (media.ttlHours up to 2026.7)."
            }
            Self::Browser => "`openclaw browser reset-profile` clears one, and its logins with it.",
            Self::Temporary => "They can be deleted while the gateway is stopped.",
            Self::Database => {
                "`openclaw tasks maintenance --apply` prunes old tasks, and `openclaw memory index --force` rebuilds the memory index."
            }
            Self::Workspace => "These are the agent's own files, and nothing clears them.",
            Self::Plugins => "`openclaw plugins uninstall ID` removes a plugin.",
            Self::Sandboxes => {
                "Nothing clears their files; look through them before you delete any."
            }
            Self::Migration => {
                "`openclaw update cleanup` removes them once the update has proved good."
            }
            Self::ColdStorage => "This is the only copy of those conversations, so keep it.",
            Self::JobRuns => "OpenClaw keeps the newest 2,000 runs of each job.",
            Self::Ocm => "Undo and the token totals need them, so keep them.",
            Self::Other => "OpenClaw does not clear them.",
        }
    }
}

#[derive(Default)]
struct Size {
    bytes: u64,
    files: u64,
    largest: (u64, PathBuf),
}

impl Size {
    fn plus(self, other: Self) -> Self {
        Self {
            bytes: self.bytes + other.bytes,
            files: self.files + other.files,
            largest: self.largest.max(other.largest),
        }
    }
}

struct Walk<'a> {
    /// Archives, backups and the sessions' databases, which are measured elsewhere.
    counted: HashSet<PathBuf>,
    /// So are the files in these, but not their folders.
    session_folders: HashSet<&'a Path>,
}

type Found = Vec<((PlaceKind, PathBuf), Size)>;

/// Largest first. Links are not followed.
pub fn places(inventory: &Inventory, backup_root: &Path) -> Vec<FolderPart> {
    let mut counted: HashSet<_> = catalogue::folders(inventory).into_iter().collect();
    counted.insert(backup_root.to_owned());
    for store in &inventory.stores {
        counted.extend(["", "-wal", "-shm"].map(|ending| with_ending(&store.path, ending)));
        if !store.is_indexed() {
            counted.extend(store.sessions.iter().map(|session| session.path.clone()));
        }
    }
    let folders = inventory.stores.iter().flat_map(Store::folders);
    let walk = Walk {
        counted,
        session_folders: folders.map(PathBuf::as_path).collect(),
    };
    let mut sizes = BTreeMap::<_, Size>::new();
    for (place, size) in walk.sort_out(&inventory.state.root, 0) {
        let sum = sizes.entry(place).or_default();
        *sum = std::mem::take(sum).plus(size);
    }
    sizes.retain(|_, size| size.bytes > 0);
    let places = sizes.into_iter().map(|((kind, path), size)| FolderPart {
        kind,
        path,
        bytes: size.bytes,
        files: size.files,
        largest_bytes: size.largest.0,
        largest: size.largest.1.to_string_lossy().into_owned().into(),
        cleared_by: kind.cleared_by(),
    });
    let mut places: Vec<_> = places.collect();
    places.sort_by_key(|place| std::cmp::Reverse(place.bytes));
    places
}

impl Walk<'_> {
    fn entries(&self, folder: &Path) -> Vec<fs::DirEntry> {
        let skips_files = self.session_folders.contains(folder);
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        entries
            .filter(|entry| is_folder(entry) || !skips_files)
            .collect()
    }

    /// Goes down until a name tells what something is.
    fn sort_out(&self, folder: &Path, level: usize) -> Found {
        let entries = self.entries(folder).into_par_iter();
        entries
            .flat_map_iter(|entry| self.sort_out_entry(&entry, level))
            .collect()
    }

    fn sort_out_entry(&self, entry: &fs::DirEntry, level: usize) -> Found {
        const LEVELS_WITH_NAMES: usize = 3;
        let path = entry.path();
        if self.counted.contains(&path) {
            return Vec::new();
        }
        let name = name_of(&path);
        let database = name.trim_end_matches("-wal").trim_end_matches("-shm");
        let top = path.ancestors().nth(level).unwrap_or(&path);
        // The names in a folder of the user's own mean nothing.
        let is_openclaws = level == 0
            || ["agents", "cron", "state", "memory", "tasks", "flows"].contains(&name_of(top));
        let place = match PlaceKind::named(database).filter(|_| is_openclaws) {
            Some(kind) => (kind, path.with_file_name(database)),
            None if is_folder(entry) && is_openclaws && level < LEVELS_WITH_NAMES => {
                return self.sort_out(&path, level + 1);
            }
            None => (PlaceKind::Other, top.to_string_lossy().into_owned().into()),
        };
        vec![(place, self.size_of(entry, level))]
    }

    fn size_of(&self, entry: &fs::DirEntry, level: usize) -> Size {
        let path = entry.path();
        if self.counted.contains(&path) || level > MOST_LEVELS {
            return Size::default();
        }
        if is_folder(entry) {
            let entries = self.entries(&path);
            let sizes = entries
                .par_iter()
                .map(|entry| self.size_of(entry, level + 1));
            return sizes.reduce(Size::default, Size::plus);
        }
        let bytes = entry.metadata().map_or(0, |metadata| metadata.len());
        Size {
            bytes,
            files: 1,
            largest: (bytes, path),
        }
    }
}

fn is_folder(entry: &fs::DirEntry) -> bool {
    entry.file_type().is_ok_and(|kind| kind.is_dir())
}
