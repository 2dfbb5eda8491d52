//! `<state>/ocm/health/SERVICE.json`, which exists while a service is bad and lets the runs count together.
use std::{
    fs::{File, TryLockError},
    path::PathBuf,
};

use super::{Service, outage::Outage};
use crate::{
    apply::disk,
    openclaw::state::State,
    service::records,
    support::error::{At, Result},
};

fn path(state: &State, service: &Service) -> PathBuf {
    let whole = match service {
        Service::Gateway(url) | Service::Address(url, _) => &url.uri().to_string(),
        Service::Space(space) => &space.id,
    };
    // An address may hold a secret.
    let hash = xxhash_rust::xxh3::xxh3_64(whole.as_bytes());
    state.ocm_dir().join(format!("health/{hash:016x}.json"))
}

pub fn outage(state: &State, service: &Service) -> Option<Outage> {
    records::read(&path(state, service))
}

/// The right to change one service's record, and so to restart it.
pub struct Watch<'a> {
    state: &'a State,
    path: PathBuf,
    _lock: File,
}

impl<'a> Watch<'a> {
    /// `None` while another check holds it. The sessions' lock is not taken, so no cleanup delays a check.
    pub fn take(state: &'a State, service: &Service) -> Result<Option<Self>> {
        let path = path(state, service);
        let lock_path = path.with_extension("lock");
        let lock = disk::open_own(&lock_path, state.owner)?;
        match lock.try_lock() {
            Ok(()) => Ok(Some(Self {
                state,
                path,
                _lock: lock,
            })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).at(&lock_path, "lock it"),
        }
    }

    pub fn record(&self, outage: Option<&Outage>) -> Result<()> {
        match outage {
            Some(outage) => records::write(&self.path, outage, self.state),
            None => disk::remove(&self.path),
        }
    }
}
