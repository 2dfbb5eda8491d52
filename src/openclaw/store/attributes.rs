use std::{fs, os::unix::fs::MetadataExt, path::Path, time::SystemTime};

use serde::{Deserialize, Serialize};

use crate::openclaw::state::Owner;

/// What a file keeps when it is replaced, archived or brought back.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Attributes {
    pub uid: u32,
    pub gid: u32,
    pub mode: u32,
    pub modified: Option<SystemTime>,
}

impl Attributes {
    pub fn of(metadata: &fs::Metadata) -> Self {
        Self {
            uid: metadata.uid(),
            gid: metadata.gid(),
            mode: metadata.mode() & 0o777,
            modified: metadata.modified().ok(),
        }
    }

    /// For a new version of `path`. Its mtime is new, since the gateway trusts a cached file while that is the same.
    pub fn renewing(path: &Path, owner: Owner) -> Self {
        fs::metadata(path).map_or(Self::private(owner), |metadata| Self {
            modified: None,
            ..Self::of(&metadata)
        })
    }

    pub fn private(owner: Owner) -> Self {
        Self {
            uid: owner.uid,
            gid: owner.gid,
            mode: 0o600,
            modified: None,
        }
    }
}
