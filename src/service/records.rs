//! The small JSON files by which runs count together.
use std::path::Path;

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{apply::disk, config::read_json5, openclaw::state::State, support::error::Result};

const FORMAT_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    record: T,
}

/// A damaged record counts as none, and the next run replaces it.
pub fn read<T: DeserializeOwned>(path: &Path) -> Option<T> {
    let file: Versioned<T> = read_json5(path).ok()??;
    (file.version == FORMAT_VERSION).then_some(file.record)
}

pub fn write(path: &Path, record: impl Serialize, state: &State) -> Result<()> {
    let version = FORMAT_VERSION;
    disk::replace_own_json(path, &Versioned { version, record }, state.owner)
}
