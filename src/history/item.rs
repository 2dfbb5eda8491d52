//! One thing in an archive, as its catalogue describes it.
use std::{io, path::PathBuf};

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use super::Checksum;
pub use crate::openclaw::store::export::PartRole;
use crate::{
    openclaw::store::{Attributes, FileKind, StoreKind, sqlite::SavedRow},
    support::{
        error::{At, Result},
        time::Time,
    },
};

/// One thing that can be restored: a session with its side files and entries, or a leftover.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Item {
    /// With `number`, its name in the run's record. Empty for a file that another program archived.
    pub run: String,
    pub number: usize,
    pub agent: String,
    /// The session's id, or the leftover's file name.
    pub id: String,
    #[serde(deserialize_with = "compact")]
    pub keys: Vec<String>,
    /// `None` for a session.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub leftover: Option<FileKind>,
    pub store: StoreKind,
    pub archived_at: Time,
    pub started: Option<Time>,
    pub last_active: Time,
    pub opening: String,
    /// `None` where the parts are plain files.
    pub frame: Option<Frame>,
    #[serde(deserialize_with = "compact")]
    pub parts: Vec<Part>,
    /// It is back in its place, and counts as active at this time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restored_at: Option<Time>,
}

/// One zstd frame of a `.tar.zst` pack.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Frame {
    pub pack: String,
    pub offset: u64,
    pub bytes: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Part {
    pub role: PartRole,
    /// Where the file was. For what came from a database or an index, just a name.
    pub path: PathBuf,
    pub content: Checksum,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attributes: Option<Attributes>,
    /// Within the unpacked frame.
    pub offset: u64,
    /// The name of the plain file that holds it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plain: Option<String>,
}

impl Part {
    pub fn new(
        role: PartRole,
        path: PathBuf,
        content: Checksum,
        attributes: Option<Attributes>,
    ) -> Self {
        Self {
            role,
            path,
            content,
            attributes,
            offset: 0,
            plain: None,
        }
    }
}

/// The index entries of an archived session.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Saved {
    pub entries: Vec<(String, Box<RawValue>)>,
    /// Its rows of `session_nodes` and `session_windows`, should OpenClaw prune them meanwhile.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rows: Vec<SavedRow>,
}

impl Saved {
    pub fn add(&mut self, key: &str, entry: String) -> Result<()> {
        let entry = RawValue::from_string(entry)
            .map_err(io::Error::from)
            .at("", "read its entry")?;
        self.entries.push((key.to_owned(), entry));
        Ok(())
    }
}

/// A list grows by more than it needs, and there can be 100,000 of them.
fn compact<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    Box::<[T]>::deserialize(deserializer).map(Vec::from)
}

impl Item {
    pub fn new(run: &str, agent: &str, id: &str, store: StoreKind) -> Self {
        Self {
            run: run.to_owned(),
            agent: agent.to_owned(),
            id: id.to_owned(),
            store,
            ..Self::default()
        }
    }

    /// A backed-up transcript whose session has left its place, so that it can come back like an archived one.
    pub fn of_backup(change: &super::Rewrite, content: Checksum) -> Self {
        let run = change.backup.run();
        Self {
            keys: change.keys.clone(),
            parts: vec![Part::new(
                PartRole::Main,
                change.path.clone(),
                content,
                None,
            )],
            ..Self::new(run, &change.agent, &change.id, change.store)
        }
    }

    pub fn position_of(&self, role: PartRole) -> Option<usize> {
        self.parts.iter().position(|part| part.role == role)
    }

    pub fn part(&self, role: PartRole) -> Option<&Part> {
        self.parts.iter().find(|part| part.role == role)
    }

    /// What it took up before it was archived.
    pub fn bytes(&self) -> u64 {
        self.parts
            .iter()
            .filter(|part| !matches!(part.role, PartRole::Rows | PartRole::Entries))
            .map(|part| part.content.bytes)
            .sum()
    }

    pub fn is_archived(&self) -> bool {
        self.restored_at.is_none()
    }

    /// The names of the files in the archive folder that hold it.
    pub fn file_names(&self) -> impl Iterator<Item = &str> {
        self.frame
            .iter()
            .map(|frame| frame.pack.as_str())
            .chain(self.parts.iter().filter_map(|part| part.plain.as_deref()))
    }
}
