//! Every file write, sync, rename and unlink. New files are private, belong
//! to the state folder's owner, and are never opened through a link.
use std::{
    fs::{self, DirBuilder, File, FileTimes, OpenOptions, Permissions},
    io::{self, BufWriter, Write},
    ops::Range,
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown, symlink},
    path::{Path, PathBuf},
};

use rayon::{ThreadPoolBuilder, prelude::*};
use rustix::fs::{CWD, RenameFlags};
use serde::Serialize;
use tempfile::TempPath;

use super::fault;
use crate::{
    openclaw::{
        state::Owner,
        store::{Attributes, TEMP_PREFIX, files::Stamp},
    },
    support::{
        error::{At, Result},
        paths::folder_of,
    },
};

const FLUSH_EVERY: u64 = 2 << 20;

impl Attributes {
    fn give_to(self, file: &File) -> io::Result<()> {
        let now = file.metadata()?;
        if (now.uid(), now.gid()) != (self.uid, self.gid) {
            // An owner outside the file's group may not hand it on; the owner is what must be right.
            fchown(file, Some(self.uid), Some(self.gid)).or_else(|error| {
                if now.uid() == self.uid {
                    Ok(())
                } else {
                    Err(error)
                }
            })?;
        }
        if now.mode() & 0o777 != self.mode {
            file.set_permissions(Permissions::from_mode(self.mode & 0o777))?;
        }
        self.modified.map_or(Ok(()), |time| {
            file.set_times(FileTimes::new().set_modified(time))
        })
    }
}

/// A file being written under a temporary name. Dropping it removes it.
pub struct Writing {
    file: File,
    path: TempPath,
    /// What the disk has not been asked to write yet.
    unflushed: Range<u64>,
}

impl Writing {
    pub fn new_in(folder: &Path) -> Result<Self> {
        Self::starting_with(TEMP_PREFIX, folder)
    }

    pub fn starting_with(prefix: &str, folder: &Path) -> Result<Self> {
        let created = fault::point()
            .and_then(|()| tempfile::Builder::new().prefix(prefix).tempfile_in(folder));
        let (file, path) = created.at(folder, "create a file there")?.into_parts();
        Ok(Self {
            file,
            path,
            unflushed: 0..0,
        })
    }

    /// Takes back a write that failed half way.
    pub fn cut_to(&mut self, length: u64) -> io::Result<()> {
        self.file.set_len(length)?;
        io::Seek::seek(&mut self.file, io::SeekFrom::End(0)).map(drop)
    }

    /// Closes the file, so that thousands can wait for one round of syncs.
    pub fn finish(self, target: &Path, attributes: Attributes) -> Result<Staged> {
        attributes
            .give_to(&self.file)
            .at(target, "set its owner, mode and time")?;
        Ok(Staged {
            path: self.path,
            target: target.to_owned(),
        })
    }
}

impl Write for Writing {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        fault::point()?;
        let written = self.file.write(bytes)?;
        self.unflushed.end += written as u64;
        if self.unflushed.end - self.unflushed.start >= FLUSH_EVERY {
            start_flush(&self.file, &self.unflushed);
            self.unflushed.start = self.unflushed.end;
        }
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The disk then works while the rest is still being made, and the sync finds little left.
/// Linux takes this advice as a request to write, and keeps pages that are not yet written.
fn start_flush(_file: &File, _span: &Range<u64>) {
    #[cfg(target_os = "linux")]
    let _ = rustix::fs::fadvise(
        _file,
        _span.start,
        (_span.end - _span.start).try_into().ok(),
        rustix::fs::Advice::DontNeed,
    );
}

/// A whole file that has not yet taken its name. Dropping it removes it.
pub struct Staged {
    path: TempPath,
    target: PathBuf,
}

impl Staged {
    pub fn holding(bytes: &[u8], target: &Path, attributes: Attributes) -> Result<Self> {
        Self::written(target, attributes, |out| out.write_all(bytes))
    }

    pub fn written(
        target: &Path,
        attributes: Attributes,
        write: impl FnOnce(&mut BufWriter<Writing>) -> io::Result<()>,
    ) -> Result<Self> {
        let mut out = BufWriter::with_capacity(1 << 16, Writing::new_in(folder_of(target))?);
        let file = write(&mut out)
            .and_then(|()| Ok(out.into_inner()?))
            .at(target, "write it")?;
        file.finish(target, attributes)
    }

    /// A link to `file`. It takes no block of the disk.
    pub fn linking(file: &Path, target: &Path) -> Result<Self> {
        let link = fault::point().and_then(|()| {
            tempfile::Builder::new()
                .prefix(TEMP_PREFIX)
                .make_in(folder_of(target), |link| symlink(file, link))
        });
        let path = link.at(target, "link it")?.into_temp_path();

        Ok(Self {
            path,
            target: target.to_owned(),
        })
    }

    pub fn temporary_path(&self) -> &Path {
        &self.path
    }

    pub fn target(&self) -> &Path {
        &self.target
    }

    pub fn sync(&self) -> Result<()> {
        sync_quietly(&self.path).at(&self.target, "sync it")
    }

    /// Takes the target's place. Sync the file before and its folder after.
    pub fn replace(self) -> Result<()> {
        fault::point()
            .and_then(|()| Ok(self.path.persist(&self.target)?))
            .at(&self.target, "put it in place")
    }

    /// Takes the target's place only if that still has the `seen` stamp or, with none, is still missing.
    /// The two are swapped, so no write can slip in between the look and the rename.
    pub fn replace_if(self, seen: Option<Stamp>) -> Result<bool> {
        let is_expected = |file: &Path| Stamp::at(file) == seen;
        if !is_expected(&self.target) {
            return Ok(false);
        }
        if seen.is_none() {
            return self.create().map(|()| true);
        }
        match self.swap() {
            Ok(()) if is_expected(&self.path) => Ok(true),
            Ok(()) => self.swap().map(|()| false).at(&self.target, "put it back"),
            // Network filesystems and many of macOS's volumes cannot swap.
            Err(error) if is_unsupported(&error) => self.replace().map(|()| true),
            Err(error) => Err(error).at(&self.target, "put it in place"),
        }
    }

    fn swap(&self) -> io::Result<()> {
        fault::point()?;
        Ok(rustix::fs::renameat_with(
            CWD,
            &*self.path,
            CWD,
            &self.target,
            RenameFlags::EXCHANGE,
        )?)
    }

    /// As [`Self::replace`], but fails where the target exists.
    pub fn create(self) -> Result<()> {
        fault::point()
            .and_then(|()| Ok(self.path.persist_noclobber(&self.target)?))
            .at(&self.target, "put it in place")
    }
}

/// Replaces a small file, durably and all at once.
pub fn replace(path: &Path, bytes: &[u8], attributes: Attributes) -> Result<()> {
    let staged = Staged::holding(bytes, path, attributes)?;
    staged.sync()?;
    staged.replace()?;
    sync(folder_of(path))
}

/// Replaces a record of `ocm`'s own, and creates its folder where missing.
pub fn replace_own_json(path: &Path, record: &impl Serialize, owner: Owner) -> Result<()> {
    ensure_folder(folder_of(path))?;
    replace(
        path,
        crate::support::json::encode(record).as_bytes(),
        Attributes::private(owner),
    )
}

/// Returns false where it exists already.
pub fn create_folder(path: &Path) -> Result<bool> {
    match fault::point().and_then(|()| DirBuilder::new().mode(0o700).create(path)) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists && path.is_dir() => Ok(false),
        result => result
            .at(path, "create the folder")
            .and_then(|()| sync(folder_of(path)))
            .map(|()| true),
    }
}

pub fn ensure_folder(path: &Path) -> Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    ensure_folder(folder_of(path))?;
    create_folder(path).map(drop)
}

/// Opens a file of `ocm`'s own for appending or locking, and creates it and its folder where missing.
pub fn open_own(path: &Path, owner: Owner) -> Result<File> {
    ensure_folder(folder_of(path))?;
    let file = OpenOptions::new()
        .read(true)
        .append(true)
        .create(true)
        .mode(0o600)
        .custom_flags(libc::O_NOFOLLOW)
        .open(path)
        .at(path, "open it")?;
    Attributes::private(owner)
        .give_to(&file)
        .at(path, "open it")?;
    Ok(file)
}

/// Appends all of `bytes` and syncs these files and folders or, as far as the disk allows, appends none.
pub fn append(mut file: &File, path: &Path, bytes: &[u8], synced: &[&Path]) -> Result<()> {
    let before = file.metadata().at(path, "write to it")?.len();
    let written = fault::point()
        .and_then(|()| file.write_all(bytes))
        .at(path, "write to it");
    written
        .and_then(|()| synced.iter().try_for_each(|path| sync(path)))
        .inspect_err(|_| drop(file.set_len(before)))
}

pub fn empty(file: &File, path: &Path) -> Result<()> {
    fault::point()
        .and_then(|()| file.set_len(0))
        .at(path, "empty it")
}

/// Syncs a file or a folder.
pub fn sync(path: &Path) -> Result<()> {
    sync_quietly(path).at(path, "sync it")
}

fn sync_quietly(path: &Path) -> io::Result<()> {
    fault::point()?;
    let file = File::open(path)?;
    match file.sync_all() {
        // On macOS that is `F_FULLFSYNC`, which not every volume has.
        Err(error) if is_unsupported(&error) => Ok(rustix::fs::fsync(&file)?),
        result => result,
    }
}

fn is_unsupported(error: &io::Error) -> bool {
    let codes = [
        libc::EINVAL,
        libc::ENOSYS,
        libc::ENOTSUP,
        libc::EOPNOTSUPP,
        libc::ENOTTY,
    ];
    error
        .raw_os_error()
        .is_some_and(|code| codes.contains(&code))
}

/// Runs many syncs at once, so that the filesystem commits them together.
pub fn sync_each<T: Sync>(items: &[T], sync: impl Fn(&T) -> Result<()> + Sync) -> Vec<Result<()>> {
    let threads = ThreadPoolBuilder::new()
        .num_threads(items.len().clamp(1, 32))
        .stack_size(256 << 10);
    match threads.build() {
        Ok(threads) => threads.install(|| items.par_iter().with_max_len(8).map(&sync).collect()),
        Err(_) => items.iter().map(sync).collect(),
    }
}

pub fn rename(from: &Path, to: &Path) -> Result<()> {
    fault::point()
        .and_then(|()| fs::rename(from, to))
        .at(from, "rename it")
}

/// Gives `original` a second name; fails where that name is taken.
pub fn link(original: &Path, name: &Path) -> io::Result<()> {
    fault::point()?;
    fs::hard_link(original, name)
}

/// A file that is already gone counts as removed.
pub fn remove(path: &Path) -> Result<()> {
    match fault::point().and_then(|()| fs::remove_file(path)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result.at(path, "remove it"),
    }
}

pub fn remove_if_empty(folder: &Path) {
    let _ = fs::remove_dir(folder);
}
