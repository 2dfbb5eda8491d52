//! Finds the stores of a state folder, as OpenClaw does.
use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use foldhash::HashSet;
use rayon::prelude::*;
use walkdir::WalkDir;

use super::{
    busy::{self, Activity, Tail},
    gateway::Gateway,
    jobs::running::{self, RunningJobs},
    places::{DEFAULT_AGENT, Location, Places, workspaces},
    plugin::Plugin,
    select::covers,
    state::State,
    store::{
        Backend, FileKind, INDEX_NAME, OtherFile, Store,
        files::{
            self,
            index::Index,
            listing::{FolderContents, assemble},
        },
        names, sqlite,
    },
};
use crate::support::{
    env::Env,
    error::{Problem, Result},
    paths::name_of,
    time::Time,
};

/// Folders that hold no live transcript, and may hold very many files.
const NOT_SEARCHED: [&str; 5] = [
    "archived",
    "cold",
    "session-sqlite-import-archive",
    "node_modules",
    ".git",
];

/// Everything in one state folder.
pub struct Inventory {
    pub state: Arc<State>,
    pub gateway: Gateway,
    pub plugin: Plugin,
    pub agents: BTreeSet<String>,
    pub stores: Vec<Store>,
    /// An empty store without an index, for a transcript that comes back to a folder of no store.
    pub unindexed: Store,
    /// Stores that could not be listed.
    pub errors: Vec<Problem>,
    pub env: Env,
    only_agent: Option<String>,
    jobs: RunningJobs,
}

impl Inventory {
    /// With `only_agent`, the databases of other agents are not opened.
    pub fn of(state: impl Into<Arc<State>>, env: &Env, only_agent: Option<&str>) -> Self {
        let state = state.into();
        let Places {
            agents,
            indexes,
            with_own_database,
            mut errors,
        } = Places::of(&state, env);
        let plugin = Plugin::of(&state, env);
        let wanted = with_own_database
            .into_par_iter()
            .filter(|agent| covers(only_agent, agent));
        let (databases, file_stores): (Vec<_>, Vec<_>) = rayon::join(
            || {
                wanted
                    .map(|agent| (sqlite::list(&agent, &plugin), agent))
                    .collect()
            },
            || {
                indexes
                    .into_par_iter()
                    .map(|(index, place)| list(index, place))
                    .collect()
            },
        );

        let (mut stores, mut subfolders) = (Vec::new(), Vec::new());
        // A database that cannot be read may still be the live store.
        let on_sqlite: HashSet<_> = databases
            .iter()
            .filter(|(store, _)| !matches!(store, Ok(None)))
            .map(|(_, agent)| agent)
            .collect();
        for listed in file_stores {
            match listed {
                Ok((mut store, below)) => {
                    store.is_superseded = on_sqlite.contains(&store.agent);
                    store
                        .sessions
                        .iter_mut()
                        .for_each(|session| session.live &= !store.is_superseded);
                    stores.push(store);
                    subfolders.extend(below);
                }
                Err(problem) => errors.push(problem),
            }
        }
        keep_borrowed_transcripts_live(&mut stores);
        let loose = loose_stores(&state, env, &stores, subfolders);
        stores.extend(loose);
        for listed in databases
            .into_iter()
            .filter_map(|(listed, _)| listed.transpose())
        {
            listed
                .map(|store| stores.push(store))
                .unwrap_or_else(|problem| errors.push(problem));
        }
        let unindexed = assemble(DEFAULT_AGENT, None, Vec::new(), Index::none(), Vec::new());
        Self {
            gateway: Gateway::of(&state, env).beside(&stores),
            plugin,
            state,
            agents,
            stores,
            unindexed,
            errors,
            env: env.clone(),
            only_agent: only_agent.map(str::to_owned),
            jobs: RunningJobs::default(),
        }
    }

    /// After a step has changed the state folder.
    pub fn list_again(&mut self) {
        self.stores = Vec::new();
        *self = Self::of(self.state.clone(), &self.env, self.only_agent.as_deref());
    }

    /// Whether OpenClaw would move a transcript from this folder into a database.
    pub fn imports_from(&self, folder: &Path) -> bool {
        self.stores.iter().any(|store| {
            store.database().is_some()
                && folder.starts_with(self.state.root.join("agents").join(&store.agent))
        })
    }

    /// Fails as busy where a turn may be in flight.
    pub fn ensure_idle(&self, activity: &Activity, tail: Tail) -> Result<()> {
        let cause = busy::reason(activity, tail, &self.gateway, Time::now());
        cause.map_or(Ok(()), |cause| Err(Problem::busy(cause)))?;
        self.ensure_no_job_runs(activity.keys())
    }

    pub fn ensure_no_job_runs<'k>(&self, keys: impl Iterator<Item = &'k str>) -> Result<()> {
        self.ensure_no_job_within(keys, running::NEAR)
    }

    /// Also fails as busy where one is due that soon.
    pub fn ensure_no_job_within<'k>(
        &self,
        keys: impl Iterator<Item = &'k str>,
        soon: Duration,
    ) -> Result<()> {
        let since =
            self.jobs
                .running_since(&self.state, &self.env, &keys.collect::<Vec<_>>(), soon)?;
        let is_running =
            since.is_some_and(|since| busy::is_recent(since, &self.gateway, Time::now()));
        if is_running {
            Err(Problem::busy("a cron job is running in it, or is about to"))
        } else {
            Ok(())
        }
    }

    /// Adds the folder of a transcript, or a folder, that the user has named and no store covers.
    pub fn add_named(&mut self, path: &Path) -> Result<()> {
        let folder = if path.is_dir() {
            path
        } else {
            path.parent().unwrap_or(path)
        };
        let is_known = |store: &Store| {
            store
                .sessions
                .iter()
                .map(|session| &session.path)
                .chain([&store.path])
                .any(|known| known.starts_with(path))
        };
        let is_listed = |store: &Store| store.is_indexed() && store.has_folder(folder);
        if self
            .stores
            .iter()
            .any(|store| is_known(store) || is_listed(store))
        {
            return Ok(());
        }
        let index = folder.join(INDEX_NAME);
        let mut files = FolderContents::of(&[folder.to_owned()], INDEX_NAME)?.files;
        // Nothing else in a folder that is not OpenClaw's is a leftover.
        files.retain(|file| {
            file.path == path || (path == folder && file.kind == FileKind::Transcript)
        });
        files
            .iter_mut()
            .filter(|file| file.kind == FileKind::Unknown)
            .for_each(|file| file.kind = FileKind::Transcript);
        let mut store = assemble(
            &agent_of(&self.state, path),
            Some(index.clone()),
            vec![folder.to_owned()],
            Index::read(&index)?,
            files,
        );
        store.unfiled.clear();
        if let Backend::Files(files) = &mut store.backend {
            files.is_named = true;
        }
        self.stores.push(store);
        Ok(())
    }
}

fn list(index_path: PathBuf, place: Location) -> Result<(Store, Vec<PathBuf>)> {
    let (index, listing) = rayon::join(
        || Index::read(&index_path),
        || FolderContents::of(&place.folders, name_of(&index_path)),
    );
    let FolderContents { files, subfolders } = listing?;
    let agent = place
        .agents
        .iter()
        .find(|agent| *agent == DEFAULT_AGENT)
        .unwrap_or(&place.agents[0]);
    let mut store = assemble(agent, Some(index_path), place.folders, index?, files);
    if place.agents.len() > 1 {
        for session in &mut store.sessions {
            if let Some(agent) = session.entries.first().and_then(|entry| entry.agent()) {
                session.agent = agent.to_owned();
            }
        }
    }
    Ok((store, subfolders))
}

/// An entry may name a transcript in another agent's folder, whose own index does not.
fn keep_borrowed_transcripts_live(stores: &mut [Store]) {
    let borrowed: HashSet<_> = stores
        .iter()
        .filter(|store| !store.is_superseded)
        .flat_map(|store| &store.unfiled)
        .map(files::transcript_name)
        .collect();
    let mut found = HashSet::default();
    for session in stores
        .iter_mut()
        .flat_map(|store| &mut store.sessions)
        .filter(|session| !session.live)
    {
        if borrowed.contains(name_of(&session.path)) {
            (session.live, session.is_borrowed) = (true, true);
            found.insert(name_of(&session.path).to_owned());
        }
    }
    if !found.is_empty() {
        stores.iter_mut().for_each(|store| {
            store
                .unfiled
                .retain(|entry| !found.contains(&files::transcript_name(entry)))
        });
    }
}

/// Transcripts outside the stores' folders, as one store without an index for each agent.
fn loose_stores(
    state: &State,
    env: &Env,
    stores: &[Store],
    subfolders: Vec<PathBuf>,
) -> Vec<Store> {
    let mut others = workspaces(state, env);
    others.retain(|folder| *folder != state.root);
    others.push(state.ocm_dir());
    let listed: HashSet<&Path> = stores
        .iter()
        .flat_map(Store::folders)
        .chain(&others)
        .map(PathBuf::as_path)
        .collect();
    // A git tree is somebody's project, whatever its files are called.
    let is_searched = |path: &Path| {
        !listed.contains(path)
            && !NOT_SEARCHED.contains(&name_of(path))
            && (path == state.root || !path.join(".git").exists())
    };
    let is_transcript = |path: &Path| {
        let name = name_of(path);
        let is_numbered = name.starts_with("session_")
            && FileKind::of(name, INDEX_NAME) == Some(FileKind::Transcript);
        let is_by_an_agent = || {
            path.ancestors().nth(2) == Some(&state.root.join("agents"))
                || path.parent() == Some(&state.root)
        };
        (names::is_loose_transcript(name) || (is_numbered && is_by_an_agent()))
            && path.to_str().is_some()
    };

    let roots = subfolders
        .iter()
        .filter(|folder| folder.starts_with(&state.root))
        .chain([&state.root]);
    let walks = roots.flat_map(|root| {
        WalkDir::new(root)
            .into_iter()
            .filter_entry(|entry| !entry.file_type().is_dir() || is_searched(entry.path()))
    });
    let mut by_agent = BTreeMap::<String, Vec<OtherFile>>::new();
    for path in walks
        .flatten()
        .filter(|entry| !entry.file_type().is_dir() && is_transcript(entry.path()))
        .map(|entry| entry.into_path())
    {
        if let Ok(metadata) = fs::symlink_metadata(&path) {
            by_agent
                .entry(agent_of(state, &path))
                .or_default()
                .push(OtherFile::new(FileKind::Transcript, path, &metadata));
        }
    }
    by_agent
        .into_iter()
        .map(|(agent, files)| assemble(&agent, None, Vec::new(), Index::none(), files))
        .collect()
}

fn agent_of(state: &State, path: &Path) -> String {
    let folder = path.parent().and_then(|folder| {
        folder
            .strip_prefix(state.root.join("agents"))
            .ok()?
            .iter()
            .next()?
            .to_str()
    });
    folder.unwrap_or(DEFAULT_AGENT).to_owned()
}
