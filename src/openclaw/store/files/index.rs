//! Reads `sessions.json`.
use std::{fs::File, io, ops::Range, path::Path};

use foldhash::HashMap;

use super::Stamp;
use crate::{
    openclaw::store::Entry,
    support::{
        bytes::Bytes,
        error::{At, Problem, Result},
        json::{self, Object, Scanner},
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

/// The text of each entry at one moment. A missing index reads as an empty one.
pub struct IndexFile {
    pub bytes: Bytes,
    pub stamp: Option<Stamp>,
    pub spans: HashMap<String, Range<usize>>,
}

impl IndexFile {
    pub fn read(path: &Path) -> Result<Self> {
        let (bytes, stamp) = load(path)?.unzip();
        let bytes = bytes.unwrap_or(Bytes::Owned(b"{}\n".into()));
        let text = json::readable(&bytes);
        let members = parse(&text, path)?.members.into_iter();
        let spans = members
            .map(|member| (member.name.into_owned(), json::span_in(&text, member.value)))
            .collect();
        Ok(Self {
            bytes,
            stamp,
            spans,
        })
    }

    pub fn entry(&self, key: &str) -> Option<String> {
        Some(String::from_utf8_lossy(&self.bytes[self.spans.get(key)?.clone()]).into_owned())
    }
}

pub fn parse<'a>(text: &'a str, path: &Path) -> Result<Object<'a>> {
    Object::parse(text).ok_or_else(|| {
        Problem::new(path, json::why_not_an_object(text)).hint("mend it with `ocm doctor --fix`")
    })
}

/// `None` where there is no index.
pub fn load(path: &Path) -> Result<Option<(Bytes, Stamp)>> {
    let file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        file => file.at(path, "read the index")?,
    };
    let stamp = Stamp::of(&file.metadata().at(path, "read the index")?);
    Ok(Some((
        Bytes::of(&file, stamp.bytes).at(path, "read the index")?,
        stamp,
    )))
}

/// `None` where the text is not a JSON object.
fn entries(text: &str) -> Option<Vec<Entry>> {
    let mut scanner = Scanner::new(text);
    let mut entries = Vec::new();
    if scanner.peek()? != b'{' {
        return None;
    }
    scanner.members(|key, scanner| {
        entries.push(Entry::read(key, scanner)?);
        Some(())
    })?;
    entries.retain(|entry| !entry.session_id.is_empty() || entry.session_file.is_some());
    entries.shrink_to_fit();
    if scanner.is_at_end() {
        Some(entries)
    } else {
        None
    }
}
