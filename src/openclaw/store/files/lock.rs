//! Reads OpenClaw's lock files: `<transcript>.lock`, `sessions.json.lock` and the gateway's own.
use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use rustix::process::{Pid, test_kill_process};

use super::Stamp;
use crate::support::{
    json::{self, Object},
    paths::with_ending,
    time::Time,
};

/// How long OpenClaw honours a lock that names no process.
pub const NAMELESS_FOR: Duration = Duration::from_secs(30);
/// How long it honours one whose process is alive.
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
    start_ticks: Option<u64>,
}

pub fn path_for(file: &Path) -> PathBuf {
    with_ending(file, ".lock")
}

/// `None` where there is no lock.
pub fn inspect(path: &Path) -> Option<Lock> {
    let modified = Stamp::at(path)?.time();
    let text = fs::read_to_string(path).unwrap_or_default();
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
            None => age < NAMELESS_FOR,
            // This run's own lock holds back only others.
            Some(pid) if self.is_ocms => {
                pid as u32 != std::process::id() && age < NAMELESS_FOR && self.holder_lives()
            }
            Some(pid) => {
                self.holder_lives()
                    && (age < HELD_AT_MOST || self.start_ticks.and(start_ticks(pid)).is_some())
            }
        }
    }

    /// False also where the pid has since gone to another process.
    pub fn holder_lives(&self) -> bool {
        let exists = |pid| {
            matches!(
                test_kill_process(pid),
                Ok(()) | Err(rustix::io::Errno::PERM)
            )
        };
        let is_recycled = || {
            self.start_ticks
                .zip(self.pid.and_then(start_ticks))
                .is_some_and(|(locked, actual)| locked != actual)
        };
        self.pid.and_then(Pid::from_raw).is_some_and(exists) && !is_recycled()
    }
}

/// Field 22 of `/proc/PID/stat`. OpenClaw only records it where that file exists.
fn start_ticks(pid: i32) -> Option<u64> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    stat.rsplit_once(')')?
        .1
        .split_whitespace()
        .nth(19)?
        .parse()
        .ok()
}
