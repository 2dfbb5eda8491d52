//! Writes the copies of `restore --to`. They are the caller's, and never overwrite a file.
use std::path::{Path, PathBuf};

use super::{
    disk::{self, Writing},
    rewrite::Out,
};
use crate::{
    openclaw::{state::Owner, store::Attributes},
    support::{
        error::{Problem, Result},
        paths::folder_of,
    },
};

pub struct Copier<'a> {
    pub target: &'a Path,
    pub is_folder: bool,
    pub dry_run: bool,
}

impl Copier<'_> {
    pub fn copy(&self, name: &str, write: impl FnOnce(Out) -> Result<()>) -> Result<PathBuf> {
        let path = if self.is_folder {
            self.target.join(name.replace('/', "_"))
        } else {
            self.target.to_owned()
        };
        if path.symlink_metadata().is_ok() {
            return Err(
                Problem::new(&path, "it exists, and a copy never overwrites a file")
                    .hint("choose another path"),
            );
        }
        if self.dry_run {
            return write(&mut std::io::sink()).map(|()| path);
        }
        let caller = Owner {
            uid: rustix::process::geteuid().as_raw(),
            gid: rustix::process::getegid().as_raw(),
        };
        disk::create_folders(folder_of(&path), caller)?;
        let mut file = Writing::new_in(folder_of(&path))?;
        write(&mut file)?;
        let staged = file.finish(&path, Attributes::private(caller))?;
        staged.sync()?;
        staged.create().map(|()| path)
    }
}
