//! What the checks of one service leave on disk: the outage record and the log.
use std::{
    fs::{File, TryLockError},
    path::PathBuf,
};

use serde_json::json;

use super::{Outage, Reading, Service};
use crate::{
    apply::{
        audit::{Audit, Log},
        disk,
    },
    openclaw::state::State,
    support::error::{At, Result},
};

/// The right to change one service's record, and so to restart it.
pub struct Watch<'a> {
    state: &'a State,
    path: PathBuf,
    _lock: File,
}

impl<'a> Watch<'a> {
    /// `None` while another check holds it. The sessions' lock is not taken, so no cleanup delays a check.
    pub fn take(state: &'a State, service: &Service) -> Result<Option<Self>> {
        let path = Outage::path(state, service);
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
            Some(outage) => disk::replace_own_json(&self.path, outage, self.state.owner),
            None => disk::remove(&self.path),
        }
    }
}

pub fn log(
    state: &State,
    run: &str,
    action: &str,
    service: &str,
    reading: &Reading,
    dry_run: bool,
) -> Result<()> {
    let mut audit = Audit::new(Log::Health, run);
    let fields = json!({ "job_id": service, "stage": reading.status, "detail": reading.detail, "dry_run": dry_run });
    audit.add(action, &reading.status, fields);
    audit.write(state)
}
