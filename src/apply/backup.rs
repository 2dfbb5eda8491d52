//! Writes backups: compressed, compared with the original, read back and synced before anything changes.
use std::{
    io::Write,
    path::{Path, PathBuf},
    sync::Arc,
};

use indicatif::ProgressBar;
use xxhash_rust::xxh3::xxh3_64;

use super::{
    disk::{self, Staged, Writing},
    names::FreeNames,
};
use crate::{
    history::{Backup, Digest, Digesting, frames},
    openclaw::{
        state::State,
        store::{Attributes, TEMP_PREFIX},
    },
    support::{
        bytes::Bytes,
        error::{At, Problem, Result},
        paths::folder_of,
    },
};

/// Leaves room for a number and the ending within a file name's 255 bytes.
const NAME_BYTES: usize = 200;

pub struct Backups {
    /// Unfinished backups lie here, where the next run can find them.
    pub root: PathBuf,
    /// This run's folder.
    pub folder: PathBuf,
    state: Arc<State>,
    names: FreeNames,
}

impl Backups {
    pub fn new(root: PathBuf, run: &str, state: Arc<State>) -> Self {
        Self {
            folder: root.join(run),
            root,
            state,
            names: FreeNames::default(),
        }
    }

    /// The backup takes its name with [`Self::keep`].
    pub fn stage(
        &self,
        agent: &str,
        name: &str,
        bytes: &[u8],
        bar: &ProgressBar,
    ) -> Result<(Staged, Backup)> {
        let target = self.free_path(agent, name);
        let (staged, content) =
            rayon::join(|| self.write(&target, bytes, bar), || Digest::of(bytes));
        Ok((
            staged?,
            Backup {
                path: self.state.relative(&target),
                content,
            },
        ))
    }

    fn write(&self, target: &Path, bytes: &[u8], bar: &ProgressBar) -> Result<Staged> {
        disk::create_folders(&self.root, self.state.owner)?;
        let mut out = Digesting::new(Writing::starting_with(
            &temp_prefix(&self.state),
            &self.root,
        )?);
        frames::pack(bytes, &mut out, |bytes| bar.inc(bytes)).at(target, "write the backup")?;
        let written = out.digest();
        let staged = out
            .into_inner()
            .finish(target, Attributes::private(self.state.owner))?;
        if Digest::of(&Bytes::read(staged.temporary_path()).at(target, "read the backup back")?)
            != written
        {
            return Err(
                Problem::new(target, "the backup did not read back as it was written")
                    .hint("check that disk"),
            );
        }
        Ok(staged)
    }

    /// For a file that is parked.
    pub fn stage_plain(
        &self,
        bytes: &[u8],
        target: &Path,
        attributes: Attributes,
    ) -> Result<Staged> {
        let mut file = Writing::starting_with(&temp_prefix(&self.state), folder_of(target))?;
        file.write_all(bytes).at(target, "write it")?;
        file.finish(target, attributes)
    }

    /// Gives synced backups their names, durably.
    pub fn keep(&self, staged: Vec<Staged>) -> Result<()> {
        if staged.is_empty() {
            return Ok(());
        }
        disk::create_folders(&self.folder, self.state.owner)?;
        staged.into_iter().try_for_each(Staged::create)?;
        disk::sync(&self.folder)
    }

    /// For the backup of a change that was not made.
    pub fn discard(&self, backup: &Backup) {
        let _ = disk::remove(&self.state.root.join(&backup.path));
    }

    fn free_path(&self, agent: &str, name: &str) -> PathBuf {
        let mut name = format!("{agent}.{name}").replace(['/', '\0'], "_");
        while name.len() > NAME_BYTES {
            name.remove(0);
        }
        self.folder
            .join(self.names.take(&self.folder, &format!("{name}.zst")))
    }
}

/// State folders can share a backup folder, and none may clear what another is still writing there.
pub fn temp_prefix(state: &State) -> String {
    format!(
        "{TEMP_PREFIX}{:016x}-",
        xxh3_64(state.root.as_os_str().as_encoded_bytes())
    )
}
