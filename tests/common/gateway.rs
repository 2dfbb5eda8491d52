//! The signs that a running gateway leaves, given by the test's own process.
use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::PathBuf,
    process::{self, Command},
    thread,
    time::{Duration, Instant},
};

use rusqlite::Connection;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{Home, Session, clock};

/// Looks alive, to either store, until it is dropped.
pub struct Gateway {
    lock_files: [PathBuf; 2],
    _state_lock: Connection,
}

impl Gateway {
    /// A snapshot of the state folder ends it for a SQLite store: closing a file drops a process's locks on it.
    pub fn started(home: &Home, ago: Duration) -> Self {
        let config = home.state.root.join("openclaw.json");
        let folder = format!("tmp/openclaw-{}", fs::metadata(&home.path).unwrap().uid());
        let hash = Sha256::digest(config.to_str().unwrap());
        let name: String = hash[..4].iter().map(|byte| format!("{byte:02x}")).collect();
        let holder = json!({"pid": process::id(), "createdAt": clock::iso(clock::ago(ago)), "configPath": config});
        let in_tmp = home.path.join(&folder).join(format!("gateway.{name}.lock"));
        let in_state = home.state.root.join(&folder).join("gateway.state.lock");
        let lock_files =
            [in_tmp, in_state].map(|path| home.state.write_aged(path, holder.to_string(), ago));
        let connection = Connection::open(lock_files[1].with_extension("lock.sqlite")).unwrap();
        connection
            .execute_batch("PRAGMA journal_mode = MEMORY; BEGIN EXCLUSIVE")
            .unwrap();
        Self {
            lock_files,
            _state_lock: connection,
        }
    }

    /// As OpenClaw 2026.7, which names its port in its lock and writes the index from a cache.
    pub fn caching_the_index(self) -> Self {
        for path in &self.lock_files {
            let mut holder = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
            super::conversation::merge(&mut holder, json!({"port": 18789}));
            fs::write(path, holder.to_string()).unwrap();
        }
        self
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        self.lock_files
            .iter()
            .for_each(|path| drop(fs::remove_file(path)));
    }
}

impl Session {
    /// Takes the write lock as a gateway does for a turn. Remove the returned file to release it.
    pub fn lock(&self) -> PathBuf {
        self.lock_as(Some(process::id()), Duration::ZERO)
    }

    pub fn lock_as(&self, pid: Option<u32>, age: Duration) -> PathBuf {
        let mut holder = json!({"createdAt": clock::iso(clock::ago(age))});
        super::conversation::merge(&mut holder, json!({"pid": pid}));
        self.state
            .write_aged(self.sibling(".lock"), holder.to_string(), age)
    }
}

pub fn dead_pid() -> u32 {
    let mut child = Command::new("true").spawn().unwrap();
    child.wait().unwrap();
    child.id()
}

/// Polls for what another process is about to do. The deadline only keeps a broken run from hanging.
#[track_caller]
pub fn wait_until(mut happened: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(25);
    while !happened() {
        assert!(Instant::now() < deadline, "it never happened");
        thread::sleep(Duration::from_millis(2));
    }
}
