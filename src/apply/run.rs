//! One writing command on one state folder: its id, its record and its backups.
use std::{
    fs::File,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;

use super::{backup::Backups, disk, plugin, tidy};
use crate::{
    history::{Change, FORMAT_VERSION, RecordLine, RunRecord, age::Uptime, frames, ledger},
    openclaw::{inventory::Inventory, state::State},
    support::{
        error::{At, Result},
        json,
        paths::folder_of,
        time::Time,
    },
};

#[derive(Clone)]
pub struct Options {
    pub id: String,
    pub command: &'static str,
    pub dry_run: bool,
    /// How long to wait for busy sessions, in all.
    pub wait: Duration,
}

pub struct Run {
    pub id: String,
    pub dry_run: bool,
    pub state: Arc<State>,
    /// Whether a write through the plugin may hold up the gateway for long. An undo asks first.
    pub may_stall: bool,
    pub(super) wait: Duration,
    pub(super) backups: Backups,

    command: &'static str,
    journal: Mutex<Journal>,
    numbers: AtomicUsize,
    notes: Mutex<Vec<String>>,
}

#[derive(Default)]
struct Journal {
    record: Option<File>,
    ledger: Option<File>,
    recorded: usize,
    withdrawn: usize,
}

impl Run {
    /// Clears what a killed run left. Unless it is a dry run, the caller holds the folder's `StateLock`.
    pub fn begin(options: Options, inventory: &Inventory, backup_root: PathBuf) -> Self {
        let Options {
            id,
            command,
            dry_run,
            wait,
        } = options;
        let backups = Backups::new(backup_root, &id, inventory);
        let run = Self {
            id,
            dry_run,
            state: inventory.state.clone(),
            wait,
            backups,

            command,
            journal: Mutex::default(),
            numbers: AtomicUsize::new(1),
            may_stall: true,
            notes: Mutex::default(),
        };
        let _ = run.unless_dry(|| {
            tidy::after_dead_runs(inventory, &run.backups.root);
            plugin::finish_earlier_writes(inventory);
            Ok(())
        });
        run
    }

    /// Decides a dry run: whatever writes goes through here, and is then left out.
    pub fn unless_dry<T>(&self, write: impl FnOnce() -> Result<T>) -> Result<Option<T>> {
        if self.dry_run {
            Ok(None)
        } else {
            write().map(Some)
        }
    }

    /// Tells the user, once, of something that a writer had to leave.
    pub fn note(&self, note: String) {
        let mut notes = self.notes.lock();
        if !notes.contains(&note) {
            notes.push(note);
        }
    }

    pub fn notes(&self) -> Vec<String> {
        self.notes.lock().clone()
    }

    /// `None` until the run has made a backup.
    pub fn backup_dir(&self) -> Option<PathBuf> {
        self.backups.folder.lock().clone()
    }

    /// A number that nothing else in this run has.
    pub fn next_number(&self) -> usize {
        self.numbers.fetch_add(1, Ordering::Relaxed)
    }

    pub fn ensure_backups_mounted(&self) -> Result<()> {
        self.backups.ensure_mounted()
    }

    pub fn has_changed_anything(&self) -> bool {
        let journal = self.journal.lock();
        journal.recorded > journal.withdrawn
    }

    /// The command that undoes this run, if there is anything to undo.
    pub fn undo_command(&self) -> Option<String> {
        self.has_changed_anything()
            .then(|| self.state.command(&["restore", "--run", &self.id]))
    }

    /// Durably records changes that are about to be made, and returns the number of the first.
    /// `usage` is ledger lines, already packed.
    pub fn record(&self, changes: Vec<Change>, usage: &[u8]) -> Result<usize> {
        let mut journal = self.journal.lock();
        let first = journal.recorded;
        self.append(
            &mut journal.ledger,
            &ledger::path(&self.state, &self.id),
            usage,
        )?;
        let count = changes.len();
        let mut lines = Vec::new();
        if first == 0 && count > 0 {
            lines.push(RecordLine::Run {
                version: FORMAT_VERSION,
                command: self.command.to_owned(),
                started: Time::now(),
                state_dir: self.state.root.clone(),
                uptime: Uptime::now(),
            });
        }
        self.append_lines(
            &mut journal,
            lines
                .into_iter()
                .chain(changes.into_iter().map(RecordLine::Change)),
        )?;
        journal.recorded += count;
        Ok(first)
    }

    /// Notes that recorded changes were not made. Should this fail, undoing them later changes nothing.
    pub fn withdraw(&self, numbers: &[usize]) -> bool {
        let mut journal = self.journal.lock();
        let noted = self.append_lines(
            &mut journal,
            numbers.iter().copied().map(RecordLine::Withdrawn),
        );
        if noted.is_ok() {
            journal.withdrawn += numbers.len();
        }
        noted.is_ok()
    }

    fn append_lines(
        &self,
        journal: &mut Journal,
        lines: impl Iterator<Item = RecordLine>,
    ) -> Result<()> {
        let path = RunRecord::path(&self.state, &self.id);
        let mut text = Vec::new();
        lines.for_each(|line| json::push_line(&mut text, &line));
        self.append(
            &mut journal.record,
            &path,
            &frames::packed_here(&text).at(&path, "write to it")?,
        )
    }

    fn append(&self, log: &mut Option<File>, path: &Path, frames: &[u8]) -> Result<()> {
        // Changes are known by their number, so none may stay that was not counted.
        match log {
            _ if frames.is_empty() => {}
            Some(file) => disk::append(file, path, frames, &[path])?,
            None => {
                let file = disk::open_own(path, self.state.owner)?;
                disk::append(&file, path, frames, &[path, folder_of(path)])?;
                *log = Some(file);
            }
        }
        Ok(())
    }
}

impl Drop for Run {
    /// A run that changed nothing leaves nothing.
    fn drop(&mut self) {
        if !self.has_changed_anything() {
            let _ = self.unless_dry(|| {
                if let Some(folder) = self.backup_dir() {
                    disk::remove_if_empty(&folder);
                }
                disk::remove(&ledger::path(&self.state, &self.id))?;
                disk::remove(&RunRecord::path(&self.state, &self.id))
            });
        }
    }
}
