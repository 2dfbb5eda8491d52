//! Reads what the checks judge of one store: its locks, its index or tables, and where its entries lead.
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};

use crate::{
    history::{
        catalogue::{self, Catalogue},
        item::Item,
    },
    openclaw::{
        inventory::Inventory,
        keys,
        state::State,
        store::{
            Entry, FileKind, Store,
            files::{
                index::{self, IndexHealth},
                index_recovery::IndexEvidence,
                lock::{self, Lock},
            },
        },
    },
    plan::entry::holds_settings,
    stats::disk::DatabaseLayout,
    support::{
        error::Result,
        json::{self, Object},
        paths::folder_of,
    },
};

/// A smaller index or database is not worth taking apart.
const LARGE_INDEX: u64 = 1_000_000;
const LARGE_DATABASE: u64 = 10_000_000;
/// Beside the tables, in a database's `bulk`.
pub const FREE_PAGES: &str = "free pages";
pub const WAL: &str = "the WAL";

pub struct StoreFacts<'a> {
    pub store: &'a Store,
    pub dead_locks: Vec<(PathBuf, Lock)>,
    /// The ids of the sessions that `ocm archive` holds.
    pub archived: HashSet<String>,
    /// The keys of entries without a transcript that hold a chat's settings.
    pub with_settings: HashSet<String>,
    /// The keys of entries whose transcript is not in the store, but is where they say.
    pub elsewhere: HashSet<String>,
    /// The folders that entries name in other state folders: that state folder, and whether it exists.
    pub foreign: HashMap<PathBuf, (PathBuf, bool)>,
    /// How many chats an index that lists none should list.
    pub lost_chats: usize,
    /// Of a large index by field, or of a large database by table; largest first.
    pub bulk: Vec<(String, u64)>,
}

impl<'a> StoreFacts<'a> {
    pub(super) fn of(store: &'a Store, wants_lock: impl Fn(&Path) -> bool) -> Self {
        let locks = store
            .leftovers
            .iter()
            .filter(|file| file.kind == FileKind::Lock && wants_lock(&file.path));
        let dead = |path: &PathBuf| {
            Some((
                path.clone(),
                lock::inspect(path).filter(|lock| !lock.is_held())?,
            ))
        };
        Self {
            store,
            dead_locks: locks.filter_map(|file| dead(&file.path)).collect(),
            archived: HashSet::default(),
            with_settings: HashSet::default(),
            elsewhere: HashSet::default(),
            foreign: HashMap::default(),
            lost_chats: 0,
            bulk: Vec::new(),
        }
    }

    pub(super) fn widen(&mut self, inventory: &Inventory) -> Result<()> {
        let store = self.store;
        *self = Self::of(store, |_| true);
        if !store.unfiled.is_empty() {
            let archive = Catalogue::read(&catalogue::folder_for(inventory, store))?;
            self.archived = archive
                .items
                .into_iter()
                .filter(Item::is_archived)
                .map(|item| item.id)
                .collect();
            let is_there = |entry: &&Entry| {
                entry
                    .session_file
                    .as_deref()
                    .map(Path::new)
                    .is_some_and(|file| file.is_absolute() && file.exists())
            };
            self.elsewhere = store
                .unfiled
                .iter()
                .filter(is_there)
                .map(|entry| entry.key.clone())
                .collect();
        }
        if let Some(database) = store.database() {
            if crate::openclaw::store::sqlite::size_on_disk(&database.path) > LARGE_DATABASE {
                let size = DatabaseLayout::of(&store.agent, database)?;
                self.bulk = size
                    .tables
                    .into_iter()
                    .map(|table| (table.name, table.bytes))
                    .collect();
                self.bulk.extend([
                    (FREE_PAGES.to_owned(), size.free_bytes),
                    (WAL.to_owned(), size.wal_bytes),
                ]);
            }
        } else if let Some(files) = store
            .files()
            .filter(|files| files.index.is_some() && !store.is_superseded)
        {
            self.foreign = foreign_folders(&inventory.state, store);
            if files.health == IndexHealth::Sound {
                self.read_entries()?;
            } else {
                self.lost_chats = lost_chats(store, &files.health);
            }
        }
        self.bulk
            .sort_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
        Ok(())
    }

    fn read_entries(&mut self) -> Result<()> {
        let Some((bytes, _)) = index::load(&self.store.path)? else {
            return Ok(());
        };
        let is_large = bytes.len() as u64 > LARGE_INDEX;
        if !is_large && self.store.unfiled.is_empty() {
            return Ok(());
        }
        let text = json::readable(&bytes);
        let unfiled: HashSet<_> = self
            .store
            .unfiled
            .iter()
            .map(|entry| entry.key.as_str())
            .collect();
        let mut fields = HashMap::<_, u64>::default();
        for member in Object::parse(&text)
            .map(|index| index.members)
            .unwrap_or_default()
        {
            if unfiled.contains(&*member.name) && holds_settings(&member.name, member.value) {
                self.with_settings.insert(member.name.to_string());
            }
            for field in Object::parse(member.value)
                .filter(|_| is_large)
                .into_iter()
                .flat_map(|entry| entry.members)
            {
                *fields.entry(field.name).or_default() +=
                    (field.key.len() + field.value.len()) as u64;
            }
        }
        self.bulk = fields
            .into_iter()
            .map(|(name, bytes)| (name.into_owned(), bytes))
            .collect();
        Ok(())
    }
}

fn foreign_folders(state: &State, store: &Store) -> HashMap<PathBuf, (PathBuf, bool)> {
    let entries = store
        .sessions
        .iter()
        .flat_map(|session| &session.entries)
        .chain(&store.unfiled);
    let files = entries
        .filter_map(|entry| entry.session_file.as_deref())
        .map(Path::new)
        .filter(|file| file.is_absolute());
    let one_in_each: HashMap<_, _> = files.map(|file| (folder_of(file), file)).collect();
    let foreign = |(folder, file): (&Path, &Path)| {
        state
            .other_root_of(file)
            .map(|root| (folder.to_owned(), (root.to_owned(), root.exists())))
    };
    one_in_each.into_iter().filter_map(foreign).collect()
}

/// Without an index, a folder of transcripts may never have had one: only a trace or a backup shows that it did.
fn lost_chats(store: &Store, health: &IndexHealth) -> usize {
    let evidence = IndexEvidence::read(store);
    let had_index = *health != IndexHealth::Missing || evidence.backup.is_some();
    evidence
        .transcripts
        .iter()
        .filter(|clue| {
            clue.key
                .as_deref()
                .map_or(had_index, |key| !keys::is_cron(key))
        })
        .count()
}
