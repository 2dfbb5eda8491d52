//! A parked file lies in the backup folder for a while, and a link holds its place: see `apply::files::parking`.
use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::support::paths::{folder_of, name_of};

/// In the backup folder.
pub const FOLDER: &str = "parked";

#[derive(Debug, Clone)]
pub struct Parked {
    pub link: PathBuf,
    pub copy: PathBuf,
}

impl Parked {
    /// `None` for a link of the user's own, and for anything that is no link.
    pub fn at(link: &Path) -> Option<Self> {
        let is_ours =
            |name: &str| name.len() == 8 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
        let is_parked = |copy: &PathBuf| {
            copy.is_absolute() && name_of(folder_of(copy)) == FOLDER && is_ours(name_of(copy))
        };
        let copy = fs::read_link(link).ok().filter(is_parked)?;
        Some(Self {
            link: link.to_owned(),
            copy,
        })
    }

    /// What the user must know of it, as it is now.
    pub fn news(&self) -> String {
        let copy = self.copy.display();
        if self.link.is_symlink() {
            format!(
                "it is only a link to {copy}, where a run on a full disk has parked it; keep that disk mounted"
            )
        } else {
            format!(
                "it is no longer parked; {copy} can go, unless a copy of the state folder links to it"
            )
        }
    }
}
