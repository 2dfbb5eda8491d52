//! The audit logs in `<state>/logs/`: one JSON object a line, free of conversation text.
use serde::Serialize;

use super::disk;
use crate::{error::Result, state::State, time::Time};

const FORMAT_VERSION: u32 = 1;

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
        Self { log, run, lines: Vec::new() }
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
        let line = Line { timestamp: Time::now(), action, status, run: self.run, version: FORMAT_VERSION, fields };
        crate::json::push_line(&mut self.lines, &line);
    }

    pub fn write(self, state: &State) -> Result<()> {
        let path = state.logs_dir().join(self.log.file_name());
        disk::append(&disk::open_own(&path, state.owner)?, &path, &self.lines)
    }
}
