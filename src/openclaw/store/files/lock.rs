//! Reads OpenClaw's lock files: `<transcript>.lock`, `sessions.json.lock` and the gateway's own.
use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use rustix::{
    io::Errno,
    process::{Pid, test_kill_process},
};

use super::Stamp;
use crate::{
    openclaw::processes,
    support::{
        json::{self, Object},
        paths::{found, with_ending},
        time::{DAY, Time},
    },
};

/// How long OpenClaw honours a lock that names no process.
pub const NAMELESS_FOR: Duration = Duration::from_secs(30);
/// After this, OpenClaw itself takes any lock for stale.
const HELD_AT_MOST: Duration = Duration::from_secs(30 * 60);
/// `ocm` names itself in this field. Under `pid`, OpenClaw would steal the lock from a process that is not its own.
pub const OCM_FIELD: &str = "ocmPid";

#[derive(Debug, Clone)]
pub struct Lock {
    pub pid: Option<i32>,
    pub is_ocms: bool,
    pub created: Time,
    /// Of the gateway's lock.
    pub config_path: Option<PathBuf>,
    pub has_port: bool,
    /// Then anyone may hold it.
    pub is_unreadable: bool,
    start_ticks: Option<u64>,
}

pub fn path_for(file: &Path) -> PathBuf {
    with_ending(file, ".lock")
}

/// `None` where there is no lock.
pub fn inspect(path: &Path) -> Option<Lock> {
    let modified = Stamp::at(path)?.time();
    let bytes = found(fs::read(path)).transpose()?;
    let text = json::readable(bytes.as_deref().unwrap_or_default());
    let fields = Object::parse(&text);
    let field = |name| fields.as_ref()?.get(name);
    let number = |name| field(name).and_then(json::number);
    Some(Lock {
        pid: number("pid")
            .or(number(OCM_FIELD))
            .map(|pid| pid as i32)
            .filter(|&pid| pid > 0),
        is_ocms: field(OCM_FIELD).is_some(),
        created: field("createdAt").and_then(json::time).unwrap_or(modified),
        config_path: field("configPath")
            .and_then(json::string)
            .map(|path| PathBuf::from(&*path)),
        has_port: field("port").is_some(),
        is_unreadable: bytes.is_err(),
        start_ticks: number("starttime")
            .or(number("startTime"))
            .map(|ticks| ticks as u64),
    })
}

pub fn is_held(path: &Path) -> bool {
    inspect(path).is_some_and(|lock| lock.is_held())
}

impl Lock {
    pub fn is_held(&self) -> bool {
        let age = Time::now().since(self.created);
        match self.pid {
            None if self.is_unreadable => age < HELD_AT_MOST,
            None => age < NAMELESS_FOR,
            // This run's own lock holds back only others.
            Some(pid) if self.is_ocms => {
                pid as u32 != std::process::id() && age < NAMELESS_FOR && self.holder_lives()
            }
            Some(_) => match self.holder() {
                Holder::Alive => true,
                Holder::Likely => age < DAY,
                Holder::Unseen => age < HELD_AT_MOST,
            },
        }
    }

    pub fn holder_lives(&self) -> bool {
        !matches!(self.holder(), Holder::Unseen)
    }

    fn holder(&self) -> Holder {
        let Some(pid) = self.pid else {
            return Holder::Unseen;
        };
        let here = processes::start_ticks(pid);
        match self.start_ticks {
            Some(ticks) if here == Some(ticks) || processes::is_in_a_container(pid, ticks) => {
                Holder::Alive
            }
            Some(_) if here.is_some() => Holder::Unseen,
            _ => match Pid::from_raw(pid).map(test_kill_process) {
                Some(Ok(()) | Err(Errno::PERM)) => Holder::Likely,
                _ => Holder::Unseen,
            },
        }
    }

    /// When the machine that it was taken on had booted, give or take its holder's start.
    pub fn machine_booted(&self) -> Option<Time> {
        let ticks = self.start_ticks?.try_into().ok()?;
        Some(self.created.minus(processes::TICK * ticks))
    }
}

enum Holder {
    Alive,
    /// A process has its pid, and nothing tells whether it is the same one.
    Likely,
    /// It is dead, or in a container or a virtual machine that cannot be seen from here.
    Unseen,
}
