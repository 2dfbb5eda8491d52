//! Reads `sessions.json`.
use std::{fs::File, io, path::Path};

use serde::de::MapAccess;

use super::{Bytes, Entry, files::Stamp};
use crate::{
    error::{At, Result},
    json::{self, Fields, Lenient},
};

#[derive(Debug, Clone, PartialEq)]
pub enum Health {
    Sound,
    Missing,
    /// `{}`
    NoEntries,
    /// With the cause.
    Unusable(String),
}

pub struct Index {
    pub health: Health,
    pub stamp: Option<Stamp>,
    pub entries: Vec<Entry>,
}

impl Index {
    pub fn none() -> Self {
        Self { health: Health::Missing, stamp: None, entries: Vec::new() }
    }

    pub fn read(path: &Path) -> Result<Self> {
        let Some((bytes, stamp)) = load(path)? else { return Ok(Self::none()) };
        let text = json::readable(json::without_bom(&bytes));
        let parsed = match text.trim_ascii_start().chars().next() {
            None => Err("it is empty".to_owned()),
            Some('{') => serde_json::from_str::<Lenient<Entries>>(&text)
                .map_err(|error| format!("it is not valid JSON: {error}")),
            Some(_) => Err("it is not a JSON object".to_owned()),
        };
        let (health, entries) = match parsed {
            Ok(Lenient(Entries(entries))) if entries.is_empty() => (Health::NoEntries, entries),
            Ok(Lenient(Entries(entries))) => (Health::Sound, entries),
            Err(cause) => (Health::Unusable(cause), Vec::new()),
        };
        Ok(Self { health, stamp: Some(stamp), entries })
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

#[derive(Default)]
struct Entries(Vec<Entry>);

impl<'a> Fields<'a> for Entries {
    fn field<A: MapAccess<'a>>(&mut self, key: &str, map: &mut A) -> Result<(), A::Error> {
        let Lenient(entry) = map.next_value::<Lenient<Entry>>()?;
        if !entry.session_id.is_empty() || entry.session_file.is_some() {
            self.0.push(entry.with_key(key));
        }
        Ok(())
    }
}
