//! Reads `sessions.json`.
use std::{fs::File, io, path::Path};

use super::Stamp;
use crate::{
    openclaw::store::Entry,
    support::{
        bytes::Bytes,
        error::{At, Problem, Result},
        json::{self, Scanner},
    },
};

/// What `ocm` writes once it has archived the last entry. OpenClaw spells it `{}`, so it is no sign of a loss.
pub const EMPTIED: &str = "{\n}\n";

#[derive(Debug, Clone, PartialEq)]
pub enum IndexHealth {
    Sound,
    Missing,
    /// `{}`
    NoEntries,
    /// With the cause.
    Unusable(String),
}

pub struct Index {
    pub health: IndexHealth,
    pub stamp: Option<Stamp>,
    pub entries: Vec<Entry>,
}

impl Index {
    pub fn none() -> Self {
        Self {
            health: IndexHealth::Missing,
            stamp: None,
            entries: Vec::new(),
        }
    }

    pub fn read(path: &Path) -> Result<Self> {
        let Some((bytes, stamp)) = load(path)? else {
            return Ok(Self::none());
        };
        let text = json::readable(json::without_bom(&bytes));

        let (health, entries) = match entries(&text) {
            Some(entries) if entries.is_empty() && text != EMPTIED => {
                (IndexHealth::NoEntries, entries)
            }
            Some(entries) => (IndexHealth::Sound, entries),
            None if json::is_too_deep(&text) => {
                return Err(Problem::new(path, format!("it is {}", json::too_deep()))
                    .hint("remove that value from it"));
            }
            None => (
                IndexHealth::Unusable(json::why_not_an_object(&text)),
                Vec::new(),
            ),
        };
        Ok(Self {
            health,
            stamp: Some(stamp),
            entries,
        })
    }
}

/// `None` where there is no index.
pub fn load(path: &Path) -> Result<Option<(Bytes, Stamp)>> {
    let read = || {
        let file = File::open(path)?;
        let stamp = Stamp::of(&file.metadata()?);
        io::Result::Ok((Bytes::of(&file, stamp.bytes)?, stamp))
    };
    match read() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some).at(path, "read the index"),
    }
}

/// `None` where the text is not a JSON object.
fn entries(text: &str) -> Option<Vec<Entry>> {
    let (mut scanner, mut entries) = (Scanner::new(text), Vec::new());
    (scanner.peek()? == b'{').then_some(())?;
    scanner.members(|key, scanner| {
        let entry = Entry::read(key, scanner)?;
        entries.extend(
            (!entry.session_id.is_empty() || entry.session_file.is_some()).then_some(entry),
        );
        Some(())
    })?;
    entries.shrink_to_fit();
    scanner.is_at_end().then_some(entries)
}
