//! Keeps OpenClaw 2026.7 from hiding an edit of the index behind its cache.
//!
//! It renames its new index into place, and only later notes the mtime to cache it under. An edit in between
//! gets the old entries cached under its own mtime: turns then fail, and the next write undoes the edit.
use std::{
    fs::File,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::mpsc::{self, RecvTimeoutError, Sender},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::{
    openclaw::{gateway::Gateway, store::files::Stamp},
    support::time::Time,
};

const SETTLES_IN: Duration = Duration::from_millis(300);
/// The longest stall of the gateway, between its rename and its note, that is provided for.
const LONGEST_STALL: Duration = Duration::from_secs(3);
const NUDGE_EVERY: Duration = Duration::from_millis(2);

/// Dropping it waits until no edit can be hidden any more.
#[derive(Default)]
pub struct CacheGuard(Mutex<HashMap<PathBuf, Nudging>>);

/// A thread that stops when the sender is dropped.
type Nudging = (Sender<()>, JoinHandle<()>);

impl CacheGuard {
    /// Runs `edit` in a lull of the gateway's writes, if one comes within `patience`.
    pub fn around<T>(
        &self,
        gateway: Gateway,
        index: &Path,
        patience: Duration,
        edit: impl FnOnce() -> T,
    ) -> T {
        if !gateway.caches_index {
            return edit();
        }
        let written = || Stamp::at(index).map(Stamp::time).unwrap_or_default();
        let started = Instant::now();
        while Time::now().since(written()) < SETTLES_IN && started.elapsed() < patience {
            thread::sleep(Duration::from_millis(20));
        }
        let earlier = self.0.lock().remove(index).map(|(stop, thread)| {
            drop(stop);
            let _ = thread.join();
        });
        let (before, at_risk_for) = (
            Stamp::at(index),
            LONGEST_STALL.saturating_sub(Time::now().since(written())),
        );
        let result = edit();
        if (earlier.is_some() || Stamp::at(index) != before)
            && let Ok(file) = File::open(index)
        {
            let (stop, stopped) = mpsc::channel();
            let goes_on =
                move || stopped.recv_timeout(NUDGE_EVERY) == Err(RecvTimeoutError::Timeout);
            let nudging =
                thread::Builder::new().spawn(move || drop(nudge(&file, at_risk_for, goes_on)));
            self.0.lock().extend(
                nudging
                    .ok()
                    .map(|thread| (index.to_owned(), (stop, thread))),
            );
        }
        result
    }
}

/// Keeps changing the mtime, so that whichever the gateway notes is soon out of date. It ends once the gateway has
/// written again. The mtime goes backwards, since a later one would look like such a write.
fn nudge(file: &File, span: Duration, goes_on: impl Fn() -> bool) -> std::io::Result<()> {
    let (started, mut modified) = (Instant::now(), file.metadata()?.modified()?);
    while started.elapsed() < span && goes_on() && file.metadata()?.nlink() > 0 {
        modified -= Duration::from_micros(10);
        file.set_modified(modified)?;
    }
    Ok(())
}

impl Drop for CacheGuard {
    fn drop(&mut self) {
        for (_, (_keeps_going, thread)) in self.0.get_mut().drain() {
            let _ = thread.join();
        }
    }
}
