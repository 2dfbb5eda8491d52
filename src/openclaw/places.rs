//! Works out where OpenClaw keeps each agent's index, transcripts and database.
use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use foldhash::HashSet;

use super::{
    jobs::configured_agents,
    state::{State, is_state_folder},
    store::INDEX_NAME,
};
use crate::support::{
    env::Env,
    error::{Problem, Result},
    json::typed::text,
    paths::{exists, folder_of, in_real_folder, list_folder, name_of, paths_in, real},
};

pub const DEFAULT_AGENT: &str = "main";
const DATABASE_NAME: &str = "openclaw-agent.sqlite";
/// Up to this release, OpenClaw keeps sessions nowhere but in files and SQLite.
const LAST_LOCAL_RELEASE: [u32; 3] = [2026, 9, 6];

/// Whether the release that last wrote the config may keep sessions in a database server.
pub fn may_be_elsewhere(state: &State) -> bool {
    let release = text(&state.openclaw["meta"]["lastTouchedVersion"]).unwrap_or_default();
    let numbers = release.split(['.', '-']).take(3);
    numbers
        .map_while(|number| number.parse::<u32>().ok())
        .gt(LAST_LOCAL_RELEASE)
}

#[derive(Default)]
pub struct Places {
    /// Those that have a folder or, with `session.store`, are in the config.
    pub agents: BTreeSet<String>,
    pub indexes: BTreeMap<PathBuf, Location>,
    /// The agents whose place for a database is no other's.
    pub with_own_database: Vec<String>,
    /// Places that could not be looked at.
    pub errors: Vec<Problem>,
}

/// What an index covers. `session.store` can give all agents the same one.
#[derive(Default)]
pub struct Location {
    pub agents: Vec<String>,
    pub folders: Vec<PathBuf>,
}

impl Places {
    pub fn of(state: &State, env: &Env) -> Self {
        let template = text(&state.openclaw["session"]["store"]);
        let mut places = Self::default();
        places.add_agents(state, template.is_some());
        let mut claimed = HashSet::default();
        for agent in places.agents.clone() {
            let added = places.add(state, env, &agent, &mut claimed);
            places.errors.extend(added.err());
        }
        if let Some(template) = template {
            let fixed = template.split("{agentId}").next().unwrap_or_default();
            let file = inside_this_state(state, env, &format!("{fixed}_"));
            places
                .errors
                .extend(ensure_folder_is_here(state, "session.store", &file).err());
        }
        // From before OpenClaw had agents.
        let legacy = state.root.join("sessions");
        if legacy.is_dir() && claimed.insert(real(&legacy)) {
            let place = places.indexes.entry(legacy.join(INDEX_NAME)).or_default();
            place.agents.push(DEFAULT_AGENT.to_owned());
            place.folders.push(legacy);
        }
        places
    }

    fn add_agents(&mut self, state: &State, from_config_too: bool) {
        match list_folder(&state.root.join("agents")) {
            Ok(paths) => {
                let folders = paths.iter().filter(|path| !path.is_file());
                self.agents.extend(
                    folders.filter_map(|path| Some(path.file_name()?.to_str()?.to_owned())),
                );
            }
            Err(problem) => self.errors.push(problem),
        }
        if from_config_too || (self.agents.is_empty() && may_be_elsewhere(state)) {
            let configured = configured_agents(&state.openclaw)
                .into_iter()
                .map(|(id, _)| id);
            self.agents.extend(configured.filter(|id| {
                id.chars()
                    .all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'))
            }));
            self.agents.insert(DEFAULT_AGENT.to_owned());
        }
    }

    /// `claimed` has the folders and databases that are another agent's already.
    fn add(
        &mut self,
        state: &State,
        env: &Env,
        agent: &str,
        claimed: &mut HashSet<PathBuf>,
    ) -> Result<()> {
        exists(&state.root.join("agents").join(agent))?;
        if claimed.insert(real(&database_of(state, env, agent)?)) {
            self.with_own_database.push(agent.to_owned());
        }
        let stores = stores_of(state, env, agent);
        let mut folders = Vec::new();
        for folder in stores.iter().map(|store| folder_of(store)) {
            if exists(folder)? && claimed.insert(real(folder)) {
                folders.push(folder.to_owned());
            }
        }
        let index = if is_database(&stores[0]) {
            stores[0].with_file_name(INDEX_NAME)
        } else {
            stores[0].to_owned()
        };
        if !folders.is_empty() || index.exists() {
            let place = self.indexes.entry(index).or_default();
            place.agents.push(agent.to_owned());
            place.folders.extend(folders);
        }
        Ok(())
    }
}

fn is_database(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "sqlite")
}

/// The agent's `session.store`, and the usual one.
fn stores_of(state: &State, env: &Env, agent: &str) -> [PathBuf; 2] {
    let usual = state
        .root
        .join("agents")
        .join(agent)
        .join("sessions")
        .join(INDEX_NAME);
    let template = text(&state.openclaw["session"]["store"]);
    let configured = template
        .map(|template| inside_this_state(state, env, &template.replace("{agentId}", agent)));
    [configured.unwrap_or(usual.clone()), usual]
}

/// Where OpenClaw 2026.8 and later keep an agent's sessions. It need not exist.
/// Of agents that share a store, one has the plain name and each other has its own beside it.
pub fn database_of(state: &State, env: &Env, agent: &str) -> Result<PathBuf> {
    let [plain, usual] = stores_of(state, env, agent).map(|store| database_for(&store));
    for path in [plain.with_extension(format!("{agent}.sqlite")), plain] {
        if exists(&path)? {
            return Ok(path);
        }
    }
    Ok(usual)
}

fn database_for(store: &Path) -> PathBuf {
    let folder = folder_of(store);
    let is_in_agents = name_of(folder) == "sessions"
        && folder
            .ancestors()
            .nth(2)
            .is_some_and(|above| name_of(above) == "agents");
    if is_database(store) {
        store.to_owned()
    } else if name_of(store) != INDEX_NAME {
        store.with_extension("sqlite")
    } else if is_in_agents {
        folder.with_file_name("agent").join(DATABASE_NAME)
    } else {
        folder.join(DATABASE_NAME)
    }
}

/// The config of a copied or moved state folder still names the original, which must not be touched.
/// That of a gateway in a container names the folder as it is seen from there.
pub fn inside_this_state(state: &State, env: &Env, configured: &str) -> PathBuf {
    let path = state.configured_path(configured, env);
    let path = in_real_folder(&path).unwrap_or(path);
    if let Some(other) = state.other_root_of(&path)
        && let Ok(rest) = path.strip_prefix(other)
        && (is_state_folder(other) || (!other.exists() && state.root.join("agents").is_dir()))
    {
        return state.root.join(rest);
    }
    path
}

/// Where agents keep their own files, of which none is a transcript whatever it is called.
pub fn workspaces(state: &State, env: &Env) -> Vec<PathBuf> {
    let agents = configured_agents(&state.openclaw).into_iter();
    let settings = agents
        .map(|(_, agent)| agent)
        .chain([&state.openclaw["agents"]["defaults"]]);
    let configured = settings.filter_map(|agent| text(&agent["workspace"]));
    let usual =
        paths_in(&state.root).filter(|path| name_of(path).split('-').next() == Some("workspace"));
    configured
        .map(|path| inside_this_state(state, env, path))
        .chain(usual)
        .collect()
}

/// A store outside the state folder may lie on a volume that only the gateway has.
pub fn ensure_folder_is_here(state: &State, setting: &str, store: &Path) -> Result<()> {
    let folder = folder_of(store);
    if store.starts_with(&state.root) || folder.is_dir() {
        return Ok(());
    }
    let message = format!(
        "its {setting} leads to {}, which is not there",
        folder.display()
    );
    Err(Problem::new(&state.config_path, message)
        .hint("mount that folder, or run ocm where the gateway runs"))
}
