use std::{
    borrow::Cow,
    io::{self, Write},
    path::PathBuf,
};

use serde::Serialize;

use super::{
    DatabaseSize, GREEN, RED, Report, YELLOW, name_width, paint, purge, table::Table, write_notes,
    write_undo,
};
use crate::{
    apply::archive::purge::Purged,
    config::policy::Rule,
    openclaw::{select::Selected, writing::WriterKind},
    support::{
        env::Env,
        error::Problem,
        json,
        outcome::Outcome,
        text::{self, plural, printable, size},
    },
};

#[derive(Default, Serialize)]
pub struct CleanupReport<'a> {
    pub run: String,
    pub dry_run: bool,
    /// `None` where no backup was made.
    pub backup_dir: Option<PathBuf>,
    pub bytes_before: u64,
    pub bytes_after: u64,
    pub sessions: Vec<CleanedSession<'a>>,
    pub databases: Vec<DatabaseSize>,
    /// One command for each state folder that changed.
    pub undo: Vec<String>,
    pub purged: Vec<Purged>,
    pub notes: Vec<String>,
    pub errors: Vec<Problem>,
}

#[derive(Serialize)]
pub struct CleanedSession<'a> {
    pub agent: &'a str,
    pub id: &'a str,
    /// Its plainest key, else its id.
    pub name: &'a str,
    pub outcome: Outcome,
    pub reason: Option<Cow<'static, str>>,
    pub writer: WriterKind,
    pub bytes_before: u64,
    pub bytes_after: u64,
    pub records_before: Option<usize>,
    pub records_after: Option<usize>,
    pub rule: Option<Rule>,
    pub backup: Option<PathBuf>,
    pub still_over_tier: bool,
}

impl<'a> CleanedSession<'a> {
    pub fn unchanged(one: &Selected<'a>, bytes: u64, records: Option<usize>) -> Self {
        let session = one.session;
        Self {
            writer: one.inventory.writer_of(one.store),
            agent: &session.agent,
            id: &session.id,
            name: session.name(),
            outcome: Outcome::Unchanged,
            reason: None,
            bytes_before: bytes,
            bytes_after: bytes,
            records_before: records,
            records_after: records,
            rule: None,
            backup: None,
            still_over_tier: false,
        }
    }
}

impl CleanupReport<'_> {
    /// Adds the report of one state folder.
    pub fn add(&mut self, mut part: Self) {
        self.backup_dir = self.backup_dir.take().or(part.backup_dir);
        self.sessions.append(&mut part.sessions);
        self.databases.append(&mut part.databases);
        self.undo.append(&mut part.undo);
        self.purged.append(&mut part.purged);
        self.notes.append(&mut part.notes);
        self.errors.append(&mut part.errors);
        self.sum_up();
    }

    pub fn sum_up(&mut self) {
        self.bytes_before = self.sessions.iter().map(|row| row.bytes_before).sum();
        self.bytes_after = self.sessions.iter().map(|row| row.bytes_after).sum();
    }

    fn with(&self, outcome: Outcome) -> impl Iterator<Item = &CleanedSession<'_>> {
        self.sessions
            .iter()
            .filter(move |row| row.outcome == outcome)
    }

    pub fn count(&self, outcome: Outcome) -> usize {
        self.with(outcome).count()
    }

    pub fn summary(&self) -> String {
        if self.count(Outcome::Unchanged) == self.sessions.len() {
            return format!(
                "Nothing to clean in {}.",
                plural(self.sessions.len(), "session")
            );
        }
        let verb = if self.dry_run {
            "Dry run: would clean"
        } else {
            "Cleaned"
        };
        let mut line = match self.count(Outcome::Cleaned) {
            0 => "Cleaned nothing.".to_owned(),
            count => format!(
                "{verb} {}: {} → {}.",
                plural(count, "session"),
                size(
                    self.with(Outcome::Cleaned)
                        .map(|row| row.bytes_before)
                        .sum()
                ),
                size(self.with(Outcome::Cleaned).map(|row| row.bytes_after).sum())
            ),
        };
        for outcome in [Outcome::Unchanged, Outcome::Skipped, Outcome::Failed] {
            if let count @ 1.. = self.count(outcome) {
                line += &format!(" {} {}.", text::count(count), json::word(&outcome));
            }
        }
        line
    }
}

impl Report for CleanupReport<'_> {
    fn errors(&self) -> &[Problem] {
        &self.errors
    }

    fn needs_attention(&self) -> bool {
        self.count(Outcome::Skipped) > 0
    }

    fn render(&self, out: &mut dyn Write, env: &Env) -> io::Result<()> {
        let mut table = Table::new(&["SESSION", ">BEFORE", ">AFTER", ">RECORDS", ""]);
        let mut remarks = Vec::new();
        for row in &self.sessions {
            if row.outcome == Outcome::Skipped || row.still_over_tier {
                remarks.push(format!(
                    "{}: {}",
                    row.name,
                    row.reason.as_deref().unwrap_or_default()
                ));
            }
            let [after, records, result] = match row.outcome {
                Outcome::Unchanged => continue,
                Outcome::Cleaned => [
                    size(row.bytes_after),
                    [row.records_before, row.records_after]
                        .map(|records| text::count(records.unwrap_or(0)))
                        .join(" → "),
                    paint(GREEN, &row.rule.unwrap_or_default().to_string()),
                ],
                Outcome::Skipped => ["".into(), "".into(), paint(YELLOW, "skipped")],
                _ => ["".into(), "".into(), paint(RED, "failed")],
            };
            let name = text::fit(&printable(row.name), name_width(env, 58)).into_owned();
            table.row([name, size(row.bytes_before), after, records, result]);
        }
        if self.count(Outcome::Unchanged) < self.sessions.len() {
            table.write(out)?;
            writeln!(out)?;
        }
        write_notes(out, &remarks)?;
        write_notes(out, &self.notes)?;
        writeln!(out, "{}", self.summary())?;
        DatabaseSize::write_all(&self.databases, out)?;
        purge::write_expired(out, &self.purged, self.dry_run)?;
        if let Some(folder) = &self.backup_dir {
            writeln!(out, "Backup: {}", text::path(folder))?;
        }
        write_undo(out, &self.undo)
    }
}
