//! Makes an edit of the index stick beside OpenClaw 2026.7, which takes no lock on it.
//!
//! That gateway may have read the index just before the edit, and then writes over it. It also renames its new
//! index into place and only later notes the mtime to cache it under, so an edit in between hides behind its cache.
use std::{
    fs::File,
    io,
    os::unix::fs::MetadataExt,
    path::Path,
    thread::sleep,
    time::{Duration, Instant},
};

use crate::{
    openclaw::{gateway::Gateway, store::files::Stamp},
    support::{
        error::{Problem, ProblemKind, Result},
        time::Time,
    },
};

const SETTLES_IN: Duration = Duration::from_millis(300);
/// The longest stall of the gateway, between its rename and its note, that is provided for.
const LONGEST_STALL: Duration = Duration::from_secs(3);
/// The transcripts' locks are held meanwhile, and 2026.4 gives up on a message after 10 s of that.
const PATIENCE: Duration = Duration::from_secs(4);
const LOOK_EVERY: Duration = Duration::from_millis(20);
const NUDGE_EVERY: Duration = Duration::from_millis(2);

/// Calls `edit` until it has nothing left to do, or its index is still in place once the gateway has had its
/// chance to write. `edit` returns the stamp of what it has written. Returns whether it has written at all.
pub fn edit_until_it_sticks(
    gateway: &Gateway,
    index: &Path,
    mut edit: impl FnMut() -> Result<Option<Stamp>>,
) -> Result<bool> {
    let started = Instant::now();
    let quiet_for = || Time::now().since(Stamp::at(index).map(Stamp::time).unwrap_or_default());
    while gateway.caches_index && quiet_for() < SETTLES_IN && started.elapsed() < PATIENCE / 2 {
        sleep(LOOK_EVERY);
    }
    let mut has_written = false;
    loop {
        let at_risk_for = LONGEST_STALL.saturating_sub(quiet_for()).max(SETTLES_IN);
        let is_last_try = started.elapsed() > PATIENCE;
        let ours = match edit() {
            Err(problem) if problem.kind == ProblemKind::Busy && !is_last_try => {
                sleep(LOOK_EVERY);
                continue;
            }
            Err(problem) => return Err(problem),
            Ok(None) => return Ok(has_written),
            Ok(Some(ours)) => ours,
        };
        has_written = true;
        if gateway.caches_index {
            let _ = nudge(index, ours, at_risk_for);
        }
        if Stamp::at(index).is_some_and(|now| {
            (now.inode, now.bytes) == (ours.inode, ours.bytes) && now.modified <= ours.modified
        }) {
            return Ok(true);
        }
        if is_last_try {
            return Err(Problem::busy("the gateway keeps writing the index"));
        }
        // A turn that is starting tries again once when its entry changes. A second change just then would fail it.
        sleep(SETTLES_IN);
    }
}

/// Keeps changing the mtime, so that whichever the gateway notes is soon out of date. It ends once the gateway has
/// written again. The mtime goes backwards, since a later one would look like such a write.
fn nudge(index: &Path, ours: Stamp, span: Duration) -> io::Result<()> {
    let file = File::open(index)?;
    let started = Instant::now();
    let metadata = file.metadata()?;
    let mut modified = metadata.modified()?;
    while metadata.ino() == ours.inode && started.elapsed() < span && file.metadata()?.nlink() > 0 {
        modified -= Duration::from_micros(10);
        file.set_modified(modified)?;
        sleep(NUDGE_EVERY);
    }
    Ok(())
}
