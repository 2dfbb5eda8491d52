//! Finds the gateway of a state folder by its locks, without taking any.
use std::{
    fs::File,
    path::{Path, PathBuf},
};

use rustix::process::{Flock, FlockType, fcntl_getlk};

use super::{state::State, store::files::lock};
use crate::support::{
    env::Env,
    paths::{name_of, paths_in, real},
    time::Time,
};

#[derive(Debug, Clone, Copy, Default)]
pub struct Gateway {
    /// `None` where no live gateway was found, which does not prove that there is none.
    pub started: Option<Time>,
    /// Known for certain, but only for the versions that use SQLite.
    pub holds_state: bool,
    /// It writes the index from a cache, without a lock. Those are the versions whose lock names their port.
    pub caches_index: bool,
}

impl Gateway {
    pub fn of(state: &State, env: &Env) -> Self {
        let locks_in = |temporary: &Path| -> Vec<PathBuf> {
            let folder = temporary.join(format!("openclaw-{}", state.owner.uid));
            paths_in(&folder)
                .filter(|path| name_of(path).starts_with("gateway."))
                .collect()
        };
        let own = locks_in(&state.root.join("tmp"));
        let holds_state = own
            .iter()
            .filter(|path| name_of(path).ends_with(".lock.sqlite"))
            .any(|path| is_write_locked(path));

        let is_for_this_state = |lock: &lock::Lock| {
            lock.config_path.as_deref().map(real) == Some(real(&state.config_path))
        };
        let read = |path: PathBuf| {
            name_of(&path)
                .ends_with(".lock")
                .then(|| lock::inspect(&path))
                .flatten()
        };
        let shared = env
            .var("TMPDIR")
            .into_iter()
            .chain(["/tmp"])
            .flat_map(|folder| locks_in(Path::new(folder)));
        let locks = own
            .into_iter()
            .filter_map(read)
            .filter(|_| holds_state)
            .chain(shared.filter_map(read).filter(is_for_this_state));
        let oldest = locks
            .filter(lock::Lock::holder_lives)
            .min_by_key(|lock| lock.created);
        Self {
            caches_index: oldest.as_ref().is_some_and(|lock| lock.has_port),
            started: oldest.map(|lock| lock.created),
            holds_state,
        }
    }
}

fn is_write_locked(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| {
        matches!(
            fcntl_getlk(&file, &Flock::from(FlockType::ReadLock)),
            Ok(Some(_))
        )
    })
}
