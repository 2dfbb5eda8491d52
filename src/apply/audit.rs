//! The audit logs in `<state>/logs/`: one JSON object a line, free of conversation text.
//!
//! A full log moves into a compressed file beside it. Writers take turns by
//! `flock`, and the log is emptied in place, so nobody appends to a file that has left.
use std::{
    fs::File,
    io::{self, Seek},
    os::unix::fs::FileExt,
    path::Path,
};

use serde::Serialize;

use super::disk::{self, Writing};
use crate::{
    openclaw::{
        state::{Owner, State},
        store::Attributes,
    },
    support::{
        error::{At, Result},
        outcome::Outcome,
        paths::folder_of,
        time::Time,
    },
};

const FORMAT_VERSION: u32 = 1;
const FULL_BYTES: u64 = 5_000_000;

#[derive(Debug, Clone, Copy)]
pub enum Log {
    Cleanup,
    Archive,
    Health,
}

impl Log {
    pub fn file_name(self) -> &'static str {
        match self {
            Self::Cleanup => "session-cleanup.jsonl",
            Self::Archive => "session-archive.jsonl",
            Self::Health => "health-check.jsonl",
        }
    }
}

/// The `status` of a line that sums up a run.
pub fn status(done: usize, not_done: usize) -> &'static str {
    match (done, not_done) {
        (_, 0) => "success",
        (0, _) => "error",
        _ => "partial",
    }
}

/// Lines of one run, written together.
pub struct Audit<'a> {
    log: Log,
    run: &'a str,
    lines: Vec<u8>,
}

impl<'a> Audit<'a> {
    pub fn new(log: Log, run: &'a str) -> Self {
        Self {
            log,
            run,
            lines: Vec::new(),
        }
    }

    /// `fields` must serialize as an object.
    pub fn add(&mut self, action: &str, status: &str, fields: impl Serialize) {
        #[derive(Serialize)]
        struct Line<'a, T> {
            timestamp: Time,
            action: &'a str,
            status: &'a str,
            run: &'a str,
            version: u32,
            #[serde(flatten)]
            fields: T,
        }
        let line = Line {
            timestamp: Time::now(),
            action,
            status,
            run: self.run,
            version: FORMAT_VERSION,
            fields,
        };
        crate::support::json::push_line(&mut self.lines, &line);
    }

    /// The line of one session or file. `row` must serialize as an object.
    pub fn add_row(&mut self, action: &str, outcome: Outcome, dry_run: bool, row: impl Serialize) {
        #[derive(Serialize)]
        struct Fields<T> {
            dry_run: bool,
            #[serde(flatten)]
            row: T,
        }
        self.add(action, outcome.status(), Fields { dry_run, row });
    }

    pub fn write(mut self, state: &State) -> Result<()> {
        let path = state.logs_dir().join(self.log.file_name());
        let log = disk::open_own(&path, state.owner)?;
        log.lock().at(&path, "lock it")?;
        if log.metadata().at(&path, "read it")?.len() >= FULL_BYTES {
            // A disk too full for this must not stop the run that frees it. The next run tries again.
            let _ = compress_and_empty(&log, &path, state.owner);
        }
        if ends_mid_line(&log).at(&path, "read it")? {
            self.lines.insert(0, b'\n');
        }
        disk::append(&log, &path, &self.lines, &[])
    }
}

/// A crash between the two steps leaves the lines in both files, never in neither.
fn compress_and_empty(log: &File, path: &Path, owner: Owner) -> Result<()> {
    let folder = folder_of(path);
    let target = path.with_extension(format!(
        "{}.jsonl.zst",
        Time::now().format("%Y%m%dT%H%M%S%3fZ")
    ));
    let written = compress(log, Writing::new_in(folder)?).at(&target, "write it")?;
    let staged = written.finish(&target, Attributes::private(owner))?;
    staged.sync()?;
    staged.create()?;
    disk::sync(folder)?;
    disk::empty(log, path)
}

fn compress(mut log: &File, into: Writing) -> io::Result<Writing> {
    let mut encoder = zstd::Encoder::new(into, zstd::DEFAULT_COMPRESSION_LEVEL)?;
    encoder.include_checksum(true)?;
    log.rewind()?;
    io::copy(&mut log, &mut encoder)?;
    encoder.finish()
}

fn ends_mid_line(log: &File) -> io::Result<bool> {
    let mut last = [b'\n'];
    if let Some(offset) = log.metadata()?.len().checked_sub(1) {
        log.read_exact_at(&mut last, offset)?;
    }
    Ok(last != [b'\n'])
}
