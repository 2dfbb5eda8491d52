//! Reads what the checks judge. Each transcript is read once, and only its figures and faults are kept.
use std::{
    fs,
    path::{Path, PathBuf},
};

use foldhash::{HashMap, HashSet};
use indicatif::ProgressBar;
use rayon::prelude::*;

use crate::{
    damage::{self, Fault},
    env::Env,
    error::{Problem, Result},
    history::catalogue::{self, Catalogue, Item},
    jobs::Job,
    json::{self, Object},
    plan::entry::holds_settings,
    schedule::{self, Lapse},
    state::State,
    stats::{
        Vitals,
        disk::{DatabaseLayout, folder_size},
    },
    store::{
        Entry, FileKind, Inventory, Store,
        busy::{Activity, Tail},
        clues::Clues,
        index::{self, Health},
        keys,
        lock::{self, Lock},
        select::{Selected, covers},
    },
    time::Time,
    transcript::{Branch, Source, Transcript},
};

/// A smaller index or database is not worth taking apart.
const LARGE_INDEX: u64 = 1_000_000;
const LARGE_DATABASE: u64 = 10_000_000;
/// Beside the tables, in a database's `bulk`.
pub const FREE_PAGES: &str = "free pages";
pub const WAL: &str = "the WAL";

pub struct Survey<'a> {
    pub inventory: &'a Inventory,
    pub env: &'a Env,
    pub now: Time,
    pub only_agent: Option<&'a str>,
    pub sessions: Vec<Examined<'a>>,
    pub stores: Vec<StoreFacts<'a>>,
    pub jobs: Vec<&'a Job>,
    /// The bytes of `ocm`'s own backups.
    pub backups: u64,
    /// The names of the folders in the state folder, and in the one around it.
    pub folders: Vec<String>,
    pub neighbours: Vec<String>,
    pub lapses: Vec<Lapse>,
    pub errors: Vec<Problem>,
    by_name: HashMap<String, usize>,
}

pub struct Examined<'a> {
    pub selected: Selected<'a>,
    pub vitals: Vitals,
    pub faults: Vec<Fault>,
    /// What the provider said of the newest request, if it refused it.
    pub refusal: Option<String>,
    pub has_heartbeats: bool,
}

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

impl<'a> Survey<'a> {
    /// Of the selected sessions, those that a turn can reach, and those that the user has named.
    pub fn of_sessions(
        inventory: &'a Inventory,
        env: &'a Env,
        only_agent: Option<&'a str>,
        selected: &[Selected<'a>],
        jobs: Vec<&'a Job>,
        bar: &ProgressBar,
    ) -> Self {
        let now = Time::now();
        let (sessions, errors): (Vec<_>, Vec<_>) = selected.par_iter().partition_map(|&selected| {
            let examined = examine(selected, now).map_err(|problem| problem.in_file(&selected.session.path));
            bar.inc(selected.session.bytes);
            examined.map_or_else(rayon::iter::Either::Right, rayon::iter::Either::Left)
        });
        let names = sessions.iter().enumerate().flat_map(|(at, examined)| {
            let session = examined.selected.session;
            session.keys().chain([session.id.as_str()]).map(move |name| (name.to_lowercase(), at))
        });
        let locks: HashSet<_> = selected.iter().map(|one| lock::path_for(&one.session.path)).collect();
        let stores = inventory.stores.iter().filter(|store| covers(only_agent, &store.agent));
        Self {
            by_name: names.collect(),
            stores: stores.map(|store| StoreFacts::of(store, |lock| locks.contains(lock))).collect(),
            inventory,
            env,
            now,
            only_agent,
            sessions,
            jobs,
            errors,
            backups: 0,
            folders: Vec::new(),
            neighbours: Vec::new(),
            lapses: Vec::new(),
        }
    }

    /// Adds all that belongs to no single session.
    pub fn widen(&mut self, backup_root: &Path) {
        let state = &self.inventory.state;
        let read: Vec<_> = self.stores.par_iter_mut().map(|facts| facts.widen(self.inventory)).collect();
        self.errors.extend(read.into_iter().filter_map(Result::err));
        if self.only_agent.is_none() {
            self.backups = folder_size(backup_root);
            self.folders = folders_in(&state.root);
            self.neighbours = state.root.parent().map(folders_in).unwrap_or_default();
            self.lapses = schedule::lapses(state, self.now);
        }
    }

    pub fn state(&self) -> &'a State {
        &self.inventory.state
    }

    /// By key or id.
    pub fn session(&self, name: &str) -> Option<&Examined<'a>> {
        self.by_name.get(&name.to_lowercase()).map(|&at| &self.sessions[at])
    }
}

fn examine(selected: Selected, now: Time) -> Result<Examined> {
    let Selected { inventory, store, session, .. } = selected;
    let bytes = store.read_transcript(session)?;
    let transcript = Transcript::read(&bytes)?;
    let branch = Branch::of(&transcript);
    let mut faults = damage::find(&branch, !session.entries.is_empty());
    if faults.iter().any(|fault| fault.may_be_in_flight) {
        // A store that ocm cannot write to still shows this much.
        let as_listed = |_| Activity {
            rewritten: Time::default(),
            changed: session.modified,
            entries: session.entries.clone(),
            held: None,
        };
        let activity = store.activity(session).unwrap_or_else(as_listed);
        if inventory.ensure_idle(&activity, Tail::of(&transcript)).is_err() {
            faults.retain(|fault| !fault.may_be_in_flight);
        }
    }
    Ok(Examined {
        selected,
        vitals: Vitals::of(&branch, session, now),
        refusal: damage::refusal(&branch),
        has_heartbeats: transcript.tally.sources.iter().any(|(_, source)| *source == Source::Heartbeat),
        faults,
    })
}

impl<'a> StoreFacts<'a> {
    fn of(store: &'a Store, wants_lock: impl Fn(&Path) -> bool) -> Self {
        let locks = store.leftovers.iter().filter(|file| file.kind == FileKind::Lock && wants_lock(&file.path));
        let dead = |path: &PathBuf| Some((path.clone(), lock::inspect(path).filter(|lock| !lock.is_held())?));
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

    fn widen(&mut self, inventory: &Inventory) -> Result<()> {
        let store = self.store;
        *self = Self::of(store, |_| true);
        if !store.unfiled.is_empty() {
            let archive = Catalogue::read(&catalogue::folder_for(inventory, store))?;
            self.archived = archive.items.into_iter().filter(Item::is_archived).map(|item| item.id).collect();
            let is_there = |entry: &&Entry| {
                entry.session_file.as_deref().map(Path::new).is_some_and(|file| file.is_absolute() && file.exists())
            };
            self.elsewhere = store.unfiled.iter().filter(is_there).map(|entry| entry.key.clone()).collect();
        }
        if let Some(database) = store.database() {
            if crate::store::sqlite::size_on_disk(&database.path) > LARGE_DATABASE {
                let size = DatabaseLayout::of(&store.agent, database)?;
                self.bulk = size.tables.into_iter().map(|table| (table.name, table.bytes)).collect();
                self.bulk.extend([(FREE_PAGES.to_owned(), size.free_bytes), (WAL.to_owned(), size.wal_bytes)]);
            }
        } else if let Some(files) = store.files().filter(|files| files.index.is_some() && !store.is_superseded) {
            self.foreign = foreign_folders(&inventory.state, store);
            if files.health == Health::Sound {
                self.read_entries()?;
            } else {
                self.lost_chats = lost_chats(store, &files.health);
            }
        }
        self.bulk.sort_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
        Ok(())
    }

    fn read_entries(&mut self) -> Result<()> {
        let Some((bytes, _)) = index::load(&self.store.path)? else { return Ok(()) };
        let is_large = bytes.len() as u64 > LARGE_INDEX;
        if !is_large && self.store.unfiled.is_empty() {
            return Ok(());
        }
        let text = json::readable(&bytes);
        let unfiled: HashSet<_> = self.store.unfiled.iter().map(|entry| entry.key.as_str()).collect();
        let mut fields = HashMap::<_, u64>::default();
        for member in Object::parse(&text).map(|index| index.members).unwrap_or_default() {
            if unfiled.contains(&*member.name) && holds_settings(&member.name, member.value.get()) {
                self.with_settings.insert(member.name.to_string());
            }
            for field in Object::of(member.value).filter(|_| is_large).into_iter().flat_map(|entry| entry.members) {
                *fields.entry(field.name).or_default() += (field.key.get().len() + field.value.get().len()) as u64;
            }
        }
        self.bulk = fields.into_iter().map(|(name, bytes)| (name.into_owned(), bytes)).collect();
        Ok(())
    }
}

fn foreign_folders(state: &State, store: &Store) -> HashMap<PathBuf, (PathBuf, bool)> {
    let entries = store.sessions.iter().flat_map(|session| &session.entries).chain(&store.unfiled);
    let files =
        entries.filter_map(|entry| entry.session_file.as_deref()).map(Path::new).filter(|file| file.is_absolute());
    let one_in_each: HashMap<_, _> = files.map(|file| (folder_of(file), file)).collect();
    let foreign = |(folder, file): (&Path, &Path)| {
        state.other_root_of(file).map(|root| (folder.to_owned(), (root.to_owned(), root.exists())))
    };
    one_in_each.into_iter().filter_map(foreign).collect()
}

/// Without an index, a folder of transcripts may never have had one: only a trace or a backup shows that it did.
fn lost_chats(store: &Store, health: &Health) -> usize {
    let clues = Clues::read(store);
    let had_index = *health != Health::Missing || clues.backup.is_some();
    clues.transcripts.iter().filter(|clue| clue.key.as_deref().map_or(had_index, |key| !keys::is_cron(key))).count()
}

pub fn folder_of(file: &Path) -> &Path {
    file.parent().unwrap_or(file)
}

fn folders_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    let mut names: Vec<_> = folders.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    names
}
