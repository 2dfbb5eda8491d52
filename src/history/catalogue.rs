//! `archived_sessions.json`: what an archive folder holds, and where in which pack.
use std::{
    collections::BTreeSet,
    io::{self, Write},
    ops::Range,
    path::{Component, Path, PathBuf},
};

use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};

use super::{Change, FORMAT_VERSION, RunRecord, check_version, foreign, item::Item};
use crate::{
    openclaw::{
        inventory::Inventory,
        store::{Store, files::index},
    },
    support::{
        bytes::Bytes,
        error::{Problem, Result, partition},
        json::{self, Object},
        paths::{paths_in, real},
    },
};

pub const FILE_NAME: &str = "archived_sessions.json";
const FORMAT: &str = "ocm-archive";

pub struct Catalogue {
    pub folder: PathBuf,
    pub items: Vec<Item>,
    /// The file is there, but is another program's or is damaged. It is set aside, never overwritten.
    pub is_foreign: bool,
    /// It was `ocm`'s, and is damaged.
    pub damage: Option<Problem>,
}

#[derive(Deserialize)]
struct Stored<Items> {
    format: String,
    version: u32,
    items: Items,
}

/// An item that is read only to see that it can be.
#[derive(Deserialize)]
#[serde(from = "Item")]
struct Checked;

impl From<Item> for Checked {
    fn from(_: Item) -> Self {
        Self
    }
}

/// `None` for a file that is another program's, or damaged.
fn parse<Items: DeserializeOwned>(path: &Path, bytes: &[u8]) -> Result<Option<Items>> {
    let bytes = json::without_bom(bytes);
    let (format, version, items) = match serde_json::from_slice::<Stored<Items>>(bytes) {
        Ok(stored) => (stored.format, stored.version, Some(stored.items)),
        Err(_) => match serde_json::from_slice::<Stored<IgnoredAny>>(bytes) {
            Ok(stored) => (stored.format, stored.version, None),
            Err(_) => return Ok(None),
        },
    };
    if format != FORMAT {
        return Ok(None);
    }
    check_version(version).map_err(|problem| problem.in_file(path))?;
    Ok(items)
}

/// The items of a catalogue as text, so that more can be added without holding these in memory.
pub enum Listed {
    Text(Bytes, Range<usize>),
    Nothing,
    /// See [`Catalogue::is_foreign`]. With the items that could be saved from it.
    Foreign(Vec<Item>),
}

impl Listed {
    /// `is_checked`: this run has read every item in it before, or written it.
    pub fn in_folder(folder: &Path, is_checked: bool) -> Result<Self> {
        let path = folder.join(FILE_NAME);
        let Some((bytes, _)) = index::load(&path)? else {
            return Ok(Self::Nothing);
        };
        let foreign = || Ok(Self::Foreign(Catalogue::read(folder)?.items));
        if !is_checked && parse::<Vec<Checked>>(&path, &bytes)?.is_none() {
            return foreign();
        }

        let text = json::readable(&bytes);
        let items = Object::parse(&text).and_then(|stored| stored.get("items"));
        let inside = items.map(|items| json::span_in(&text, items[1..items.len() - 1].trim()));
        drop(text);
        match inside {
            Some(inside) if inside.is_empty() => Ok(Self::Nothing),
            Some(inside) => Ok(Self::Text(bytes, inside)),
            None => foreign(),
        }
    }

    /// These and `more`, one item a line, so that `grep` finds a session.
    pub fn write_with<'a>(
        &'a self,
        more: impl Iterator<Item = &'a Item>,
        out: &mut impl Write,
    ) -> io::Result<()> {
        write!(
            out,
            r#"{{"format":"{FORMAT}","version":{FORMAT_VERSION},"items":["#
        )?;
        let mut separator = "\n";
        if let Self::Text(bytes, inside) = self {
            out.write_all(std::mem::replace(&mut separator, ",\n").as_bytes())?;
            out.write_all(&bytes[inside.clone()])?;
        }
        let saved = if let Self::Foreign(saved) = self {
            &saved[..]
        } else {
            &[]
        };
        for item in saved.iter().chain(more).filter(|item| !item.run.is_empty()) {
            out.write_all(std::mem::replace(&mut separator, ",\n").as_bytes())?;
            serde_json::to_writer(&mut *out, item)?;
        }
        out.write_all(b"\n]}\n")
    }
}

/// Where a store's sessions are archived. Nothing goes where OpenClaw's importer looks.
pub fn folder_for(inventory: &Inventory, store: &Store) -> PathBuf {
    match store.folders().first() {
        Some(sessions) if !store.is_superseded => sessions.join("archived"),
        _ => inventory
            .state
            .ocm_dir()
            .join("archived")
            .join(&store.agent),
    }
}

/// Every archive folder that exists.
pub fn folders(inventory: &Inventory) -> BTreeSet<PathBuf> {
    let beside_sessions = inventory
        .stores
        .iter()
        .flat_map(Store::folders)
        .map(|folder| folder.join("archived"));
    let own = paths_in(&inventory.state.ocm_dir().join("archived"));
    beside_sessions
        .chain(own)
        .filter(|folder| folder.is_dir())
        .collect()
}

impl Catalogue {
    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(FILE_NAME);
        let mut catalogue = Self {
            folder: folder.to_owned(),
            items: Vec::new(),
            is_foreign: false,
            damage: None,
        };
        let Some((bytes, _)) = index::load(&path)? else {
            return Ok(catalogue);
        };
        let is_ours =
            memchr::memmem::find(&bytes[..bytes.len().min(100)], FORMAT.as_bytes()).is_some();
        match parse::<Box<[Item]>>(&path, &bytes)? {
            Some(items) => catalogue.items = items.into(),
            None => {
                catalogue.is_foreign = true;
                if is_ours {
                    let lines = bytes
                        .split(|&byte| byte == b'\n')
                        .map(|line| line.trim_ascii_end().strip_suffix(b",").unwrap_or(line));
                    catalogue.items = lines
                        .filter_map(|line| serde_json::from_slice(line).ok())
                        .collect();
                    let whole = crate::support::text::plural(catalogue.items.len(), "item");
                    let hint = "the rest open with `tar --zstd -xf`; the next write keeps this file as archived_sessions.before-RUN.json";
                    catalogue.damage = Some(
                        Problem::new(
                            &path,
                            format!("it is damaged, and lists only {whole} whole"),
                        )
                        .hint(hint),
                    );
                }
            }
        }
        Ok(catalogue)
    }

    /// Those of a state folder. One that cannot be read spoils no other.
    pub fn read_all(inventory: &Inventory) -> (Vec<Self>, Vec<Problem>) {
        Self::read_with_those_of(&[], inventory)
    }

    /// Also those that `runs` have written where no store is now: after a change of `session.store`, or beside a named path.
    pub fn read_with_those_of(
        runs: &[RunRecord],
        inventory: &Inventory,
    ) -> (Vec<Self>, Vec<Problem>) {
        let state = &inventory.state;
        let mut recorded = BTreeSet::new();
        for run in runs {
            let is_inherited = run.is_inherited(state);
            for change in &run.changes {
                if let Change::Archived(moved) = change
                    && (moved.path.is_relative() || !is_inherited)
                {
                    recorded.insert(&moved.path);
                }
            }
        }
        let mut folders = folders(inventory);
        let mut known: BTreeSet<_> = folders.iter().map(|folder| real(folder)).collect();
        let recorded = recorded.into_iter().map(|folder| state.root.join(folder));
        folders.extend(recorded.filter(|folder| folder.is_dir() && known.insert(real(folder))));
        let (catalogues, mut problems) = partition(folders.iter().map(|folder| Self::read(folder)));
        problems.extend(
            catalogues
                .iter()
                .filter_map(|catalogue| catalogue.damage.clone()),
        );
        (catalogues, problems)
    }

    /// Adds the plain transcripts that another program has moved here. They are never written to the file.
    pub fn with_foreign_files(mut self, inventory: &Inventory) -> Self {
        self.items.extend(foreign::items(&self, inventory));
        self
    }

    /// Adds the items that the file has gained since this was read. The others keep their places.
    pub fn catch_up(&mut self) -> Result<()> {
        let now = Self::read(&self.folder)?;
        let known: BTreeSet<_> = self
            .items
            .iter()
            .map(|item| (item.run.clone(), item.number))
            .collect();
        self.items.extend(
            now.items
                .into_iter()
                .filter(|item| !known.contains(&(item.run.clone(), item.number))),
        );
        self.is_foreign = now.is_foreign;
        Ok(())
    }

    /// A file of this folder. A stored name cannot lead out of it.
    pub fn file(&self, name: &str) -> Result<PathBuf> {
        if matches!(
            Path::new(name).components().collect::<Vec<_>>()[..],
            [Component::Normal(_)]
        ) {
            return Ok(self.folder.join(name));
        }
        Err(Problem::new(
            self.folder.join(FILE_NAME),
            format!("it names a file outside the archive: {name:?}"),
        )
        .hint("correct that item"))
    }
}
