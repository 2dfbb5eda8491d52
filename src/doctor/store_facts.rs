//! Reads what the checks judge of one store: its locks, its index or tables, and where its entries lead.
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};

use crate::{
    history::catalogue::{self, Catalogue},
    openclaw::{
        inventory::Inventory,
        keys,
        state::State,
        store::{
            FileKind, Store,
            files::{
                index::{self, IndexHealth},
                index_recovery::IndexEvidence,
                lock::{self, Lock},
            },
            sqlite::{blockers::Blocker, size_on_disk},
        },
    },
    plan::entry::holds_settings,
    stats::disk::{DatabaseLayout, Share},
    support::{
        error::{Problem, Result},
        json::{self, Object},
        paths::folder_of,
    },
};

/// A smaller index or database is not worth taking apart.
pub const LARGE_INDEX: u64 = 1_000_000;
const LARGE_DATABASE: u64 = 10_000_000;

#[derive(Default)]
pub struct StoreFacts {
    pub dead_locks: Vec<(PathBuf, Lock)>,
    pub held_locks: Vec<(PathBuf, Lock)>,
    pub blockers: Vec<Blocker>,
    /// The ids of the sessions that `ocm archive` holds.
    pub archived: HashSet<String>,
    /// The keys of entries without a transcript that hold a chat's settings.
    pub with_settings: HashSet<String>,
    /// The keys of entries whose transcript is not in the store, but is where they say.
    pub elsewhere: HashSet<String>,
    /// The folders that entries name in other state folders, each with that state folder.
    pub foreign: HashMap<PathBuf, PathBuf>,
    /// How many chats an index that lists none should list.
    pub lost_chats: usize,
    /// Of a large index by field, or of a large database by table; largest first.
    pub bulk: Vec<Share>,
}

impl StoreFacts {
    pub(super) fn of(store: &Store, errors: &mut Vec<Problem>) -> Self {
        let mut facts = Self::default();
        for file in store
            .leftovers
            .iter()
            .filter(|it| it.kind == FileKind::Lock)
        {
            match lock::inspect(&file.path) {
                Some(lock) if lock.is_held() => facts.held_locks.push((file.path.clone(), lock)),
                Some(lock) => facts.dead_locks.push((file.path.clone(), lock)),
                None => {}
            }
        }
        match store.database().map(|database| database.blockers()) {
            Some(Ok(blockers)) => facts.blockers = blockers,
            Some(Err(problem)) => errors.push(problem),
            None => {}
        }
        facts
    }

    pub(super) fn widen(&mut self, inventory: &Inventory, store: &Store) -> Result<()> {
        if !store.unfiled.is_empty() {
            for item in Catalogue::read(&catalogue::folder_for(inventory, store))?.items {
                if item.is_archived() {
                    self.archived.insert(item.id);
                }
            }
        }
        if let Some(database) = store.database()
            && size_on_disk(&database.path) > LARGE_DATABASE
        {
            self.bulk = DatabaseLayout::of(&store.agent, database)?.parts();
        }
        if let Some(files) = store.files()
            && files.index.is_some()
            && !store.is_superseded
        {
            self.follow_entries(&inventory.state, store);
            match &files.health {
                IndexHealth::Sound => self.read_index(store)?,
                health => self.lost_chats = lost_chats(store, health),
            }
        }
        Ok(())
    }

    fn follow_entries(&mut self, state: &State, store: &Store) {
        let filed = store.sessions.iter().flat_map(|session| &session.entries);
        let mut seen = HashSet::default();
        for entry in filed.chain(&store.unfiled) {
            let file = Path::new(entry.session_file.as_deref().unwrap_or_default());
            if !file.is_absolute() {
                continue;
            }
            if seen.insert(folder_of(file))
                && let Some(root) = state.other_root_of(file)
            {
                self.foreign
                    .insert(folder_of(file).to_owned(), root.to_owned());
            }
            if store.unfiled_entry(&entry.key).is_some() && file.exists() {
                self.elsewhere.insert(entry.key.clone());
            }
        }
    }

    fn read_index(&mut self, store: &Store) -> Result<()> {
        let Some((bytes, _)) = index::load(&store.path)? else {
            return Ok(());
        };
        let text = json::readable(&bytes);
        let mut fields = HashMap::<_, u64>::default();
        for member in Object::parse(&text).into_iter().flat_map(|it| it.members) {
            if store.unfiled_entry(&member.name).is_some()
                && holds_settings(&member.name, member.value)
            {
                self.with_settings.insert(member.name.to_string());
            }
            if bytes.len() as u64 > LARGE_INDEX
                && let Some(entry) = Object::parse(member.value)
            {
                for field in entry.members {
                    *fields.entry(field.name).or_default() +=
                        (field.key.len() + field.value.len()) as u64;
                }
            }
        }
        self.bulk = Share::largest_first(fields);
        Ok(())
    }
}

/// Without an index, a folder of transcripts may never have had one: only a trace or a backup shows that it did.
fn lost_chats(store: &Store, health: &IndexHealth) -> usize {
    let evidence = IndexEvidence::read(store);
    let had_index = *health != IndexHealth::Missing || evidence.backup.is_some();
    let keys = evidence.transcripts.iter().map(|it| it.key.as_deref());
    keys.filter(|key| key.map_or(had_index, |key| !keys::is_cron(key)))
        .count()
}
