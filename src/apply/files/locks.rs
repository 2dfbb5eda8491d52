//! Takes OpenClaw's file locks, so that a message which arrives waits and then runs on the new file.
use std::{
    io,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use crate::{
    apply::disk::{self, Staged},
    openclaw::{
        state::Owner,
        store::{Attributes, files::lock},
    },
    support::{
        error::{Problem, Result},
        time::Time,
    },
};

/// Leaves a margin within the time for which OpenClaw honours these locks.
const USABLE_FOR: Duration = lock::NAMELESS_FOR.saturating_sub(Duration::from_secs(5));

/// Released when dropped.
pub struct Locks {
    attributes: Attributes,
    content: String,
    since: Instant,
    /// Each lock is a link to this: it appears with its content, and costs a third of a new file.
    template: Option<Staged>,
    held: Vec<PathBuf>,
}

impl Locks {
    pub fn new(owner: Owner) -> Self {
        let content =
            serde_json::json!({ "createdAt": Time::now(), lock::OCM_FIELD: std::process::id() })
                .to_string();
        Self {
            attributes: Attributes::private(owner),
            content,
            since: Instant::now(),
            template: None,
            held: Vec::new(),
        }
    }

    /// Fails as busy where another holds it.
    pub fn take(&mut self, file: &Path) -> Result<()> {
        let path = lock::path_for(file);
        let mut is_taken = self.create(&path)?;
        if !is_taken && lock::inspect(&path).is_some_and(|lock| !lock.is_held()) {
            disk::remove(&path)?;
            is_taken = self.create(&path)?;
        }
        if !is_taken {
            return Err(Problem::busy("the gateway holds its lock"));
        }
        self.held.push(path);
        Ok(())
    }

    /// Call before each step that relies on the locks.
    pub fn still_hold(&self) -> Result<()> {
        if self.since.elapsed() < USABLE_FOR {
            Ok(())
        } else {
            Err(Problem::busy(
                "the disk was too slow to finish while its lock held",
            ))
        }
    }

    fn create(&mut self, path: &Path) -> Result<bool> {
        let fresh = || Staged::holding(self.content.as_bytes(), path, self.attributes);
        let template = self.template.take().map_or_else(fresh, Ok)?;
        let linked = disk::link(self.template.insert(template).temporary_path(), path);
        match linked {
            Ok(()) => Ok(true),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            // Another filesystem, too many links, or none at all.
            Err(_) => {
                self.template = None;
                match fresh()?.create() {
                    Err(_) if path.symlink_metadata().is_ok() => Ok(false),
                    created => created.map(|()| true),
                }
            }
        }
    }
}

impl Drop for Locks {
    fn drop(&mut self) {
        let may_have_passed_on = self.still_hold().is_err();
        for path in self.held.iter().filter(|path| {
            !may_have_passed_on || lock::inspect(path).is_some_and(|lock| lock.is_ocms)
        }) {
            let _ = disk::remove(path);
        }
    }
}
