//! What `ocm` has stored: run records, backups, the usage ledger and archives. `docs/formats.md` describes them.
pub mod age;
pub mod backups;
pub mod bundle;
pub mod catalogue;
pub mod foreign;
pub mod frames;
pub mod item;
pub mod judged;
pub mod ledger;
pub mod packs;
mod run;

use std::{
    io,
    path::{Path, PathBuf},
};

use catalogue::Catalogue;
pub use run::{
    Backup, Change, EntryChange, FileChange, Marks, Move, Moved, Placement, RecordLine, Rewrite,
    RunRecord, read_runs, record_paths, run_id, runs_dir, started_at,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    openclaw::inventory::Inventory,
    support::{
        error::{Problem, Result},
        paths::{folder_of, name_of},
    },
};

/// Of every format in this module.
pub const FORMAT_VERSION: u32 = 1;

/// The runs of one state folder.
pub struct History {
    pub root: PathBuf,
    pub runs: Vec<RunRecord>,
}

impl History {
    /// With the catalogues. The user may have moved the backups, and named their new folder as `backup_root`.
    pub fn read(
        inventory: &Inventory,
        backup_root: &Path,
        errors: &mut Vec<Problem>,
    ) -> (Self, Vec<Catalogue>) {
        let state = &inventory.state;
        let root = state.root.clone();
        let (mut runs, unreadable_runs) = read_runs(state);
        let (catalogues, unreadable) = Catalogue::read_with_those_of(&runs, inventory);
        errors.extend(unreadable_runs.into_iter().chain(unreadable));
        for run in &mut runs {
            for backup in run.changes.iter_mut().flat_map(Change::backups_mut) {
                let folder = backup_root.join(name_of(folder_of(&backup.path)));
                let moved = Backup {
                    path: folder.join(name_of(&backup.path)),
                    ..backup.clone()
                };
                if root.join(&backup.path) != moved.path
                    && !backup.exists(state)
                    && moved.exists(state)
                {
                    *backup = moved;
                }
            }
        }
        let catalogues = catalogues
            .into_iter()
            .map(|catalogue| catalogue.with_foreign_files(inventory))
            .collect();
        (Self { root, runs }, catalogues)
    }
}

pub fn check_version(version: u32) -> Result<()> {
    if version > FORMAT_VERSION {
        return Err(
            Problem::new("", format!("it is in format {version}, from a newer ocm"))
                .hint("update ocm"),
        );
    }
    Ok(())
}

/// Why a line of one of `ocm`'s logs did not parse: a later format may have other fields.
fn unreadable_line(path: &Path, lines: &[u8], error: &serde_json::Error) -> Problem {
    let first = serde_json::Deserializer::from_slice(lines)
        .into_iter::<Value>()
        .next()
        .and_then(Result::ok)
        .unwrap_or_default();
    let version = first["version"]
        .as_u64()
        .or(first["run"]["version"].as_u64())
        .unwrap_or_default();
    let newer = check_version(version as u32)
        .err()
        .map(|problem| problem.in_file(path));
    newer.unwrap_or_else(|| {
        frames::damaged(
            path,
            &format!("line {} is not what ocm writes there", error.line()),
        )
    })
}

/// Tells one content from another. It guards against accidents, not attackers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checksum {
    pub bytes: u64,
    #[serde(with = "hex")]
    pub xxh3: u64,
}

impl Checksum {
    pub fn of(bytes: &[u8]) -> Self {
        Self {
            bytes: bytes.len() as u64,
            xxh3: xxh3_64(bytes),
        }
    }

    /// Whether `bytes` are this content, perhaps with more after it. An empty content starts only itself.
    pub fn starts(self, bytes: &[u8]) -> bool {
        (self.bytes > 0 || bytes.is_empty())
            && bytes
                .get(..self.bytes as usize)
                .is_some_and(|start| Self::of(start) == self)
    }
}

/// Passes bytes on, and digests them.
pub struct Checksumming<W> {
    inner: W,
    hasher: xxhash_rust::xxh3::Xxh3Default,
    bytes: u64,
}

impl<W> Checksumming<W> {
    pub fn new(inner: W) -> Self {
        Self {
            inner,
            hasher: Default::default(),
            bytes: 0,
        }
    }

    pub fn digest(&self) -> Checksum {
        Checksum {
            bytes: self.bytes,
            xxh3: self.hasher.digest(),
        }
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn into_inner(self) -> W {
        self.inner
    }
}

impl<W: io::Write> io::Write for Checksumming<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.inner.write(bytes)?;
        self.hasher.update(&bytes[..written]);
        self.bytes += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

/// A hash as text, since `jq` rounds large numbers.
mod hex {
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub fn serialize<S: Serializer>(hash: &u64, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{hash:016x}"))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
        u64::from_str_radix(&String::deserialize(deserializer)?, 16).map_err(Error::custom)
    }
}
