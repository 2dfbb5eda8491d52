//! `<state>/ocm/health/SERVICE.json`, which exists while a service is bad and lets the runs count together.
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Service;
use crate::{config::read_json5, openclaw::state::State, support::time::Time};

const FORMAT_VERSION: u32 = 1;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outage {
    version: u32,
    pub since: Time,
    pub last_seen: Time,
    pub restarts: u32,
    pub last_restart: Option<Time>,
    /// The service is back, and nobody has been told yet.
    #[serde(default)]
    pub is_over: bool,
}

impl Outage {
    pub fn beginning(now: Time) -> Self {
        Self {
            version: FORMAT_VERSION,
            since: now,
            last_seen: now,
            restarts: 0,
            last_restart: None,
            is_over: false,
        }
    }

    pub fn over(self) -> Self {
        Self {
            is_over: true,
            ..self
        }
    }

    pub fn path(state: &State, service: &Service) -> PathBuf {
        state
            .ocm_dir()
            .join(format!("health/{:016x}.json", service.fingerprint()))
    }

    /// A damaged record counts as none, which can only put a restart off.
    pub fn read(path: &Path) -> Option<Self> {
        read_json5::<Self>(path)
            .ok()
            .flatten()
            .filter(|outage| outage.version == FORMAT_VERSION)
    }
}
