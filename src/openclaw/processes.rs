//! What Linux shows of other processes, those in containers included. Elsewhere it knows nothing.
use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::Duration,
};

use crate::support::{
    paths::{name_of, paths_in},
    time::Time,
};

/// The kernel reports a hundred ticks a second on every machine.
pub const TICK: Duration = Duration::from_millis(10);

/// The folder of each process.
fn all() -> impl Iterator<Item = PathBuf> {
    paths_in(Path::new("/proc")).filter(|path| name_of(path).parse::<u32>().is_ok())
}

/// When a process started, counted from the boot.
pub fn start_ticks(pid: i32) -> Option<u64> {
    ticks_of(Path::new(&format!("/proc/{pid}")))
}

fn ticks_of(process: &Path) -> Option<u64> {
    let stat = fs::read_to_string(process.join("stat")).ok()?;
    stat.rsplit_once(')')?
        .1
        .split_whitespace()
        .nth(19)?
        .parse()
        .ok()
}

/// Whether a process that started at `ticks` has `pid` in a container.
pub fn is_in_a_container(pid: i32, ticks: u64) -> bool {
    let inner_pid = |process: PathBuf| {
        let status = fs::read_to_string(process.join("status")).ok()?;
        let pids = status.lines().find(|line| line.starts_with("NSpid:"))?;
        pids.split_whitespace().last()?.parse().ok()
    };
    all()
        .filter(|process| ticks_of(process) == Some(ticks))
        .any(|process| inner_pid(process) == Some(pid))
}

/// The root folder of each of a user's OpenClaw processes, which may have a `/tmp` of their own.
pub fn roots_of_openclaw(uid: u32) -> impl Iterator<Item = PathBuf> {
    all()
        .filter(move |process| process.metadata().is_ok_and(|it| it.uid() == uid))
        .filter(|process| {
            fs::read(process.join("comm")).is_ok_and(|name| name.starts_with(b"openclaw"))
        })
        .map(|process| process.join("root"))
}

pub fn booted() -> Option<Time> {
    let stat = fs::read_to_string("/proc/stat").ok()?;
    let seconds = stat.lines().find_map(|line| line.strip_prefix("btime "))?;
    Some(Time::from_number(seconds.parse().ok()?))
}
