//! `<state>/ocm/schedule/told.json`: what is wrong at present, and who has heard of it.
use std::{collections::BTreeMap, path::PathBuf};

use serde::{Deserialize, Serialize};

use super::{
    Task,
    alarms::{Alarm, Listener},
    record,
};
use crate::{
    apply::disk, config::NotifyTarget, openclaw::state::State, service::records,
    support::error::Result,
};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// What the last run of each task found.
    pub open: BTreeMap<Task, Vec<Alarm>>,
    /// What keeps the tasks from being planned, such as a faulty config.
    pub faults: Vec<Alarm>,
    /// Whoever reads the output, such as cron's mail.
    pub output: Listener,
    /// By a hash of the target, whose address may be a secret.
    targets: BTreeMap<String, Listener>,
}

fn path(state: &State) -> PathBuf {
    record::folder(state).join("told.json")
}

impl Memory {
    pub fn read(state: &State) -> Self {
        records::read(&path(state)).unwrap_or_default()
    }

    pub fn write(&self, state: &State) -> Result<()> {
        records::write(&path(state), self, state)
    }

    pub fn remove(state: &State) -> Result<()> {
        disk::remove(&path(state))
    }

    pub fn alarms(&self) -> Vec<Alarm> {
        self.faults
            .iter()
            .chain(self.open.values().flatten())
            .cloned()
            .collect()
    }

    pub fn listener(&mut self, target: &NotifyTarget) -> &mut Listener {
        let address = match target {
            NotifyTarget::Telegram(_) => target.to_string(),
            NotifyTarget::Webhook(url) => url.uri().to_string(),
        };
        let hash = xxhash_rust::xxh3::xxh3_64(address.as_bytes());
        self.targets.entry(format!("{hash:016x}")).or_default()
    }
}
