//! A conversation, and the places that hold its parts.
use std::path::{Path, PathBuf};

use crate::{
    history::{
        History, Rewrite,
        catalogue::Catalogue,
        item::{Item, PartRole},
    },
    openclaw::{
        inventory::Inventory,
        state::State,
        store::{FileKind, INDEX_NAME, OtherFile, Session, Store, family_of},
    },
    support::{error::Problem, paths::name_of, time::Time},
};

/// All that one state folder holds.
pub struct Stored<'a> {
    pub inventory: &'a Inventory,
    pub history: History,
    pub catalogues: Vec<Catalogue>,
}

#[derive(Clone, Copy)]
pub enum Place<'a> {
    Session(&'a Store, &'a Session),
    File(&'a OtherFile),
    Backup(&'a Rewrite),
    Archived(&'a Catalogue, &'a Item),
}

/// One session id, with every copy of it.
pub struct Conversation<'a> {
    /// Tells it from all others. Two transcripts can have one id.
    pub number: usize,
    pub stored: &'a Stored<'a>,
    pub agent: &'a str,
    pub id: String,
    /// Those that it has or has had.
    pub keys: Vec<String>,
    /// Oldest first, each with the time at which it was put there. The live transcript is last.
    pub copies: Vec<(Time, Place<'a>)>,
}

impl<'a> Stored<'a> {
    pub fn root(&self) -> &'a Path {
        &self.inventory.state.root
    }

    pub fn read(inventory: &'a Inventory, backup_root: &Path, errors: &mut Vec<Problem>) -> Self {
        errors.extend(inventory.errors.iter().cloned());
        let (history, catalogues) = History::read(inventory, backup_root, errors);
        Self {
            inventory,
            history,
            catalogues,
        }
    }
}

impl<'a> Place<'a> {
    /// `live`, `backup`, `archive`, or a leftover's kind.
    pub fn kind(self) -> String {
        match self {
            Self::Session(_, session) if session.live => "live".into(),
            Self::Session(..) => FileKind::Transcript.name(),
            Self::File(file) => file.kind.name(),
            Self::Backup(_) => "backup".into(),
            Self::Archived(..) => "archive".into(),
        }
    }

    pub fn path(self, state: &State) -> PathBuf {
        match self {
            Self::Session(_, session) => session.path.clone(),
            Self::File(file) => file.path.clone(),
            Self::Backup(change) => change.backup.file(state),
            Self::Archived(catalogue, item) => catalogue
                .folder
                .join(item.file_names().next().unwrap_or_default()),
        }
    }

    /// The path that it has, or had, in OpenClaw's store.
    pub fn origin(self) -> &'a Path {
        match self {
            Self::Session(_, session) => &session.path,
            Self::File(file) => &file.path,
            Self::Backup(change) => &change.path,
            Self::Archived(_, item) => item
                .part(PartRole::Main)
                .map_or(Path::new(&item.id), |part| &part.path),
        }
    }

    pub fn leftover(self) -> Option<FileKind> {
        match self {
            Self::File(file) => Some(file.kind),
            Self::Archived(_, item) => item.leftover,
            _ => None,
        }
    }

    /// What the files of one chat share. Up to 2026.4 that outlasts a reset, and so names several sessions.
    pub fn family(self) -> Option<&'a str> {
        let name = name_of(self.origin());
        let is_a_file = !name.ends_with(".sqlite") && !name.starts_with(INDEX_NAME);
        Some(family_of(name)).filter(|_| is_a_file)
    }
}

impl<'a> Conversation<'a> {
    pub fn places(&self) -> impl DoubleEndedIterator<Item = Place<'a>> {
        self.copies.iter().map(|(_, place)| *place)
    }

    pub fn live(&self) -> Option<&'a Session> {
        self.places().rev().find_map(|place| match place {
            Place::Session(_, session) if session.live => Some(session),
            _ => None,
        })
    }

    /// Whether a reset or a delete has ended it.
    pub fn is_retired(&self) -> bool {
        let is_retired = |place: Place| match place {
            Place::Session(_, session) => session.former_key.is_some(),
            _ => matches!(place.leftover(), Some(FileKind::Reset | FileKind::Deleted)),
        };
        self.live().is_none() && self.places().any(is_retired)
    }

    pub fn last_active(&self) -> Time {
        let times = self.copies.iter().map(|&(time, place)| match place {
            Place::Backup(change) => change.last_active,
            _ => time,
        });
        times.max().unwrap_or_default()
    }

    /// The plainest of its keys.
    pub fn key(&self) -> Option<&str> {
        self.keys
            .iter()
            .map(String::as_str)
            .min_by_key(|key| key.len())
    }

    pub(super) fn add_keys<'k>(&mut self, keys: impl IntoIterator<Item = &'k str>) {
        for key in keys {
            if !self.keys.iter().any(|known| known == key) {
                self.keys.push(key.to_owned());
            }
        }
    }
}
