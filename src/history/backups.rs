//! Finds a backup, in its run's folder or in the bundle that it has been packed into since, and reads many in turn.
use std::path::{Path, PathBuf};

use super::{
    Backup, Checksum,
    bundle::{self, Bundle, Member, Members},
    frames::damaged,
};
use crate::{
    openclaw::state::State,
    support::{
        bytes::Bytes,
        error::{Problem, Result},
        paths::{folder_of, list_folder, name_of, paths_in},
    },
};

impl Backup {
    /// The folder of all runs' backups.
    pub fn root(&self) -> &Path {
        folder_of(folder_of(&self.path))
    }

    /// Where the backups of its name are packed.
    pub fn bundle_folder(&self, state: &State) -> PathBuf {
        let packed = match self.maker {
            Some(maker) => format!("{}.{maker:016x}", bundle::FOLDER),
            None => bundle::FOLDER.to_owned(),
        };
        state.root.join(self.root()).join(packed).join(self.name())
    }

    fn name(&self) -> &str {
        name_of(&self.path).trim_end_matches(".zst")
    }

    pub fn member(&self) -> Member {
        let ending = if self.name().ends_with(".rows") {
            "rows"
        } else {
            "jsonl"
        };
        Member {
            name: format!("{}.{ending}", self.run()),
            bytes: self.content.bytes,
        }
    }

    pub fn is_loose(&self, state: &State) -> bool {
        !matches!(state.root.join(&self.path).try_exists(), Ok(false))
    }

    /// `None` while it is a file of its own.
    pub fn bundle(&self, state: &State) -> Option<Bundle> {
        if self.is_loose(state) {
            return None;
        }
        Bundle::with_run(&self.bundle_folder(state), self.run())
    }

    /// The file that holds it, or last did.
    pub fn file(&self, state: &State) -> PathBuf {
        self.bundle(state)
            .map_or_else(|| state.root.join(&self.path), |bundle| bundle.path)
    }

    pub fn exists(&self, state: &State) -> bool {
        self.is_loose(state) || self.bundle(state).is_some()
    }

    /// Fails where that cannot be told: its pack's folder cannot be listed, or its disk may not be mounted.
    pub fn is_there(&self, state: &State) -> Result<bool> {
        if self.exists(state) {
            return Ok(true);
        }
        list_folder(&self.bundle_folder(state))?;
        if self.path.is_relative() || paths_in(self.root()).next().is_some() {
            return Ok(false);
        }
        Err(Problem::new(
            self.root(),
            "backups were saved there, and cannot be reached",
        )
        .hint("mount that disk, or name the folder that they are in now with --backup-dir")
        .needing_attention())
    }

    fn missing(&self, state: &State) -> Problem {
        Problem::new(
            state.root.join(&self.path),
            "cannot read the backup: it is not there",
        )
        .hint("put the backup back at that path")
    }
}

/// Where backups are read oldest first, a bundle is unpacked only once.
pub struct Reader<'a> {
    state: &'a State,
    /// With the run of the last member that it has given.
    open: Option<(Members, String)>,
}

impl<'a> Reader<'a> {
    pub fn new(state: &'a State) -> Self {
        Self { state, open: None }
    }

    /// For backups that must be there.
    pub fn all(state: &'a State, backups: Vec<&'a Backup>) -> impl Iterator<Item = Result<Bytes>> {
        let mut reader = Self::new(state);
        backups
            .into_iter()
            .map(move |backup| reader.read(backup)?.ok_or_else(|| backup.missing(state)))
    }

    /// `None` for one that is not there.
    pub fn read(&mut self, backup: &Backup) -> Result<Option<Bytes>> {
        match backup.bundle(self.state) {
            Some(bundle) => self.read_packed(backup, &bundle),
            None if backup.is_there(self.state)? => backup.unpacked(self.state).map(Some),
            None => Ok(None),
        }
    }

    fn read_packed(&mut self, backup: &Backup, bundle: &Bundle) -> Result<Option<Bytes>> {
        let open = self
            .open
            .take()
            .filter(|(members, run)| members.path == bundle.path && run.as_str() < backup.run());
        let mut members = open.map_or_else(|| bundle.open(), |(members, _)| Ok(members))?;
        while let Some(member) = members.next()? {
            if member.run() == backup.run() {
                let content = members.content(&member)?;
                if Checksum::of(&content) != backup.content {
                    return Err(damaged(
                        &bundle.path,
                        &"its content is not what was backed up",
                    ));
                }
                self.open = Some((members, member.run().to_owned()));
                return Ok(Some(content));
            }
        }
        Ok(None)
    }
}
