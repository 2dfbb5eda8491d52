//! Reads many backups in turn.
use std::{collections::VecDeque, path::Path};

use rayon::prelude::*;

use super::Backup;
use crate::{
    openclaw::state::State,
    support::{
        bytes::Bytes,
        error::{Problem, Result},
        paths::{folder_of, paths_in},
    },
};

/// Unpacked ahead, side by side.
const AHEAD_BYTES: u64 = 16 << 20;

impl Backup {
    /// The folder of all runs' backups.
    pub fn root(&self) -> &Path {
        folder_of(folder_of(&self.path))
    }

    /// Fails where it cannot be told: an empty or missing backup folder may be a disk that is not mounted.
    pub fn is_there(&self, state: &State) -> Result<bool> {
        let is_there = !matches!(state.root.join(&self.path).try_exists(), Ok(false));
        if is_there || self.path.is_relative() || paths_in(self.root()).next().is_some() {
            return Ok(is_there);
        }
        Err(Problem::new(
            self.root(),
            "backups were saved there, and cannot be reached",
        )
        .hint("mount that disk, or name the folder that they are in now with --backup-dir")
        .needing_attention())
    }
}

/// Yields the content of each backup; `None` for one that has been purged.
pub struct Reader<'a> {
    state: &'a State,
    waiting: VecDeque<&'a Backup>,
    ready: VecDeque<Result<Option<Bytes>>>,
}

impl<'a> Reader<'a> {
    pub fn new(state: &'a State, backups: Vec<&'a Backup>) -> Self {
        Self {
            state,
            waiting: backups.into(),
            ready: VecDeque::new(),
        }
    }

    fn read(&self, backup: &Backup) -> Result<Option<Bytes>> {
        if !backup.is_there(self.state)? {
            return Ok(None);
        }
        backup.unpacked(self.state).map(Some)
    }
}

impl Iterator for Reader<'_> {
    type Item = Result<Option<Bytes>>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.ready.is_empty() {
            let mut batch = Vec::new();
            let mut bytes = 0;
            while bytes < AHEAD_BYTES
                && let Some(backup) = self.waiting.pop_front()
            {
                bytes += backup.content.bytes;
                batch.push(backup);
            }
            self.ready = batch.par_iter().map(|backup| self.read(backup)).collect();
        }
        self.ready.pop_front()
    }
}
