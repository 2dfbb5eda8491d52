//! Finds the gateway of a state folder by its locks, without taking any.
use std::{
    fs::File,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::Duration,
};

use rustix::process::{Flock, FlockType, fcntl_getlk};

use super::{
    processes,
    state::State,
    store::{
        Store,
        files::lock::{self, Lock},
    },
};
use crate::support::{
    env::Env,
    error::{Problem, Result},
    paths::{folder_of, list_folder, name_of, paths_in, real, with_ending},
    time::Time,
};

/// The longest that a gateway takes from its start to its lock.
const STARTS_WITHIN: Duration = Duration::from_secs(300);

#[derive(Debug, Clone, Default)]
pub struct Gateway {
    /// `None` where no live gateway was found, which does not prove that there is none.
    pub started: Option<Time>,
    /// Known for certain, but only for the versions that use SQLite.
    pub holds_state: bool,
    /// It knows the state folder by the same path as `ocm` does.
    pub is_native: bool,
    /// It may write the index from a cache, without a lock. Those are the versions whose lock names their port.
    pub caches_index: bool,
    /// The lock file of a gateway that may be running where its locks do not reach us, as in a virtual machine.
    pub out_of_sight: Option<PathBuf>,
}

impl Gateway {
    pub fn of(state: &State, env: &Env) -> Self {
        let own = locks_in(&state.root.join("tmp"));
        let holds_state = own
            .iter()
            .any(|(path, _)| is_write_locked(&with_ending(path, ".sqlite")));
        let is_for_this_state =
            |lock: &Lock| lock.config_path.as_deref().map(real) == Some(real(&state.config_path));
        let shared = env
            .var("TMPDIR")
            .into_iter()
            .chain(["/tmp"])
            .flat_map(|folder| locks_in(Path::new(folder)));
        let shared: Vec<_> = shared.filter(|(_, lock)| is_for_this_state(lock)).collect();
        // A copy of a state folder has the original's locks.
        let own: Vec<_> = own
            .into_iter()
            .filter(|(_, lock)| holds_state || is_for_this_state(lock) || !is_seen_from_here(lock))
            .collect();

        let locks = own.iter().chain(&shared).map(|(_, lock)| lock);
        let mut live: Vec<_> = locks.filter(|lock| lock.holder_lives()).cloned().collect();
        if live.is_empty() && !holds_state {
            live = in_containers(state);
        }
        let oldest = live.into_iter().min_by_key(|lock| lock.created);
        let unseen = own
            .iter()
            .find(|(_, lock)| !holds_state && may_run_unseen(lock));
        Self {
            caches_index: oldest
                .as_ref()
                .map_or(unseen.is_some(), |lock| lock.has_port),
            is_native: oldest.as_ref().is_some_and(is_for_this_state),
            started: oldest.map(|lock| lock.created),
            holds_state,
            out_of_sight: unseen.map(|(path, _)| path.clone()),
        }
    }

    /// Entries that name a folder which is not there betray a gateway in a container, of whatever version.
    pub fn beside(mut self, stores: &[Store]) -> Self {
        self.caches_index |=
            self.started.is_none() && stores.iter().any(Store::is_seen_at_another_path);
        self
    }

    /// Two writers that cannot see each other's locks corrupt a database.
    pub fn ensure_in_sight(&self) -> Result<()> {
        let Some(lock) = &self.out_of_sight else {
            return Ok(());
        };
        let message = "a gateway may be running in a virtual machine or a container whose locks cannot be seen from here";
        let hint = format!(
            "run ocm where the gateway runs, or stop the gateway; if it has crashed, delete {}",
            lock.display()
        );
        Err(Problem::new("", message).hint(hint).needing_attention())
    }
}

/// A container's user can have another id than it has on the host, so every user's folder counts.
fn locks_in(temporary: &Path) -> Vec<(PathBuf, Lock)> {
    let is_for_a_user = |name: &str| {
        name.strip_prefix("openclaw-")
            .is_some_and(|uid| uid.parse::<u32>().is_ok())
    };
    let is_a_lock =
        |path: &PathBuf| name_of(path).starts_with("gateway.") && name_of(path).ends_with(".lock");
    // A folder that cannot be listed counts as a lock that cannot be read.
    let mut paths = Vec::new();
    for folder in paths_in(temporary).filter(|folder| is_for_a_user(name_of(folder))) {
        match list_folder(&folder) {
            Ok(files) => paths.extend(files.into_iter().filter(is_a_lock)),
            Err(_) => paths.push(folder),
        }
    }
    if temporary.is_dir() && temporary.read_dir().is_err() {
        paths.push(temporary.to_owned());
    }
    let locks = paths
        .into_iter()
        .map(|path| Some((path.clone(), lock::inspect(&path)?)));
    locks.flatten().collect()
}

/// The locks of gateways that have a `/tmp` of their own, and this state folder at whatever path.
fn in_containers(state: &State) -> Vec<Lock> {
    let identity = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
    let ours = identity(folder_of(&state.config_path));
    let mut found = Vec::new();
    for root in processes::roots_of_openclaw(state.owner.uid) {
        for (_, lock) in locks_in(&root.join("tmp")) {
            if let Some(config) = lock
                .config_path
                .as_deref()
                .and_then(|path| path.strip_prefix("/").ok())
                && identity(&root.join(folder_of(config))) == ours
                && lock.holder_lives()
            {
                found.push(lock);
            }
        }
    }
    found
}

fn is_seen_from_here(lock: &Lock) -> bool {
    let config = lock.config_path.as_deref();
    !lock.is_unreadable && config.is_none_or(|config| folder_of(config).exists())
}

/// A gateway removes its lock file when it stops. One that is left is a crashed gateway's only if it was taken on this machine.
fn may_run_unseen(lock: &Lock) -> bool {
    let is_from_another_machine = match (processes::booted(), lock.machine_booted()) {
        // No virtual machine is older than its host.
        (Some(ours), Some(theirs)) => {
            lock.created > ours && theirs.since(ours).max(ours.since(theirs)) > STARTS_WITHIN
        }
        _ => false,
    };
    lock.holder_lives() || !is_seen_from_here(lock) || is_from_another_machine
}

fn is_write_locked(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| {
        matches!(
            fcntl_getlk(&file, &Flock::from(FlockType::ReadLock)),
            Ok(Some(_))
        )
    })
}
