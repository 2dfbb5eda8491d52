//! Writes backups: compressed, compared with the original, read back and synced before anything changes.
use std::{
    io::Write,
    path::{Path, PathBuf},
    sync::Arc,
};

use indicatif::ProgressBar;
use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64;

use super::{
    backup_disk,
    disk::{self, Staged, Writing},
    names::FreeNames,
};
use crate::{
    history::{Backup, Checksum, Checksumming, frames},
    openclaw::{
        inventory::Inventory,
        state::State,
        store::{Attributes, TEMP_PREFIX},
    },
    support::{
        bytes::Bytes,
        error::{At, Problem, Result},
        paths::{folder_of, real},
    },
};

/// Leaves room for a number and the ending within a file name's 255 bytes.
const NAME_BYTES: usize = 200;

pub struct Backups {
    /// Unfinished backups lie here, where the next run can find them.
    pub root: PathBuf,
    /// The folder that this run has created, and that no other writes to.
    pub folder: Mutex<Option<PathBuf>>,
    run: String,
    is_configured: bool,
    state: Arc<State>,
    names: FreeNames,
}

impl Backups {
    pub fn new(root: PathBuf, run: &str, inventory: &Inventory) -> Self {
        let state = inventory.state.clone();
        Self {
            folder: Mutex::default(),
            run: run.to_owned(),
            is_configured: state.backup_root(None, &inventory.env) == root,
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
        let target = self.free_path(&self.own_folder()?, agent, name);
        let (staged, content) =
            rayon::join(|| self.write(&target, bytes, bar), || Checksum::of(bytes));
        Ok((
            staged?,
            Backup {
                path: self.state.relative(&target),
                content,
                maker: None,
            },
        ))
    }

    fn write(&self, target: &Path, bytes: &[u8], bar: &ProgressBar) -> Result<Staged> {
        let mut out = Checksumming::new(Writing::starting_with(
            &temp_prefix(&self.state),
            &self.root,
        )?);
        frames::pack(bytes, &mut out, |bytes| bar.inc(bytes)).at(target, "write the backup")?;
        let written = out.digest();
        let staged = out
            .into_inner()
            .finish(target, Attributes::private(self.state.owner))?;
        if Checksum::of(&Bytes::read(staged.temporary_path()).at(target, "read the backup back")?)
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
        staged.into_iter().try_for_each(Staged::create)?;
        disk::sync(&self.own_folder()?)
    }

    pub fn ensure_mounted(&self) -> Result<()> {
        backup_disk::ensure_mounted(&self.state, &self.root, self.is_configured)
    }

    pub fn open_root(&self) -> Result<()> {
        backup_disk::open(&self.state, &self.root, self.is_configured)
    }

    /// State folders that share a backup folder can draw the same run id. The one that comes second adds
    /// its tag, as does one that is a guest in another's state folder, where untagged folders are purged by name.
    fn own_folder(&self) -> Result<PathBuf> {
        let mut own = self.folder.lock();
        if let Some(folder) = &*own {
            return Ok(folder.clone());
        }
        self.open_root()?;
        let mut folder = self.root.join(&self.run);
        if self.state.other_root_of(&real(&self.root)).is_some() || !disk::create_folder(&folder)? {
            folder = self.root.join(format!("{}.{}", self.run, tag(&self.state)));
            disk::create_folder(&folder)?;
        }
        Ok(own.insert(folder).clone())
    }

    /// For the backup of a change that was not made.
    pub fn discard(&self, backup: &Backup) {
        let _ = disk::remove(&self.state.root.join(&backup.path));
    }

    fn free_path(&self, folder: &Path, agent: &str, name: &str) -> PathBuf {
        let mut name = format!("{agent}.{name}").replace(['/', '\0'], "_");
        while name.len() > NAME_BYTES {
            name.remove(0);
        }
        folder.join(self.names.take(folder, &format!("{name}.zst")))
    }
}

/// State folders can share a backup folder, and none may clear what another is still writing there.
pub fn temp_prefix(state: &State) -> String {
    format!("{TEMP_PREFIX}{}-", tag(state))
}

fn tag(state: &State) -> String {
    format!(
        "{:016x}",
        xxh3_64(state.root.as_os_str().as_encoded_bytes())
    )
}
