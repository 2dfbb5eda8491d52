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
    apply::{
        archive::purge::{Purge, Purged},
        run::Options,
    },
    config::policy::Rule,
    openclaw::store::Session,
    support::{
        env::Env,
        error::Problem,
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
    pub sessions: Vec<SessionRow<'a>>,
    pub databases: Vec<DatabaseSize>,
    /// One command for each state folder that changed.
    pub undo: Vec<String>,
    pub purged: Vec<Purged>,
    pub notes: Vec<String>,
    pub errors: Vec<Problem>,
}

#[derive(Serialize)]
pub struct SessionRow<'a> {
    pub agent: &'a str,
    pub id: &'a str,
    /// Its plainest key, else its id.
    pub name: &'a str,
    pub outcome: Outcome,
    pub reason: Option<Cow<'static, str>>,
    pub bytes_before: u64,
    pub bytes_after: u64,
    pub records_before: Option<usize>,
    pub records_after: Option<usize>,
    pub rule: Option<Rule>,
    pub backup: Option<PathBuf>,
    pub still_over_tier: bool,
}

impl<'a> SessionRow<'a> {
    pub fn unchanged(session: &'a Session, bytes: u64, records: Option<usize>) -> Self {
        Self {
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
    pub fn new(options: &Options) -> Self {
        Self {
            run: options.id.clone(),
            dry_run: options.dry_run,
            ..Self::default()
        }
    }

    /// Adds the report of one state folder.
    pub fn add(&mut self, mut part: Self) {
        self.backup_dir = self.backup_dir.take().or(part.backup_dir);

        if self.sessions.is_empty() {
            self.sessions = part.sessions;
        } else {
            self.sessions.append(&mut part.sessions);
        }
        self.databases.append(&mut part.databases);
        self.undo.append(&mut part.undo);
        self.purged.append(&mut part.purged);
        self.notes.append(&mut part.notes);
        self.errors.append(&mut part.errors);
        self.sum_up();
    }

    pub fn add_purge(&mut self, mut purge: Purge) {
        self.purged.append(&mut purge.purged);
        self.errors.append(&mut purge.errors);
    }

    pub fn sum_up(&mut self) {
        self.bytes_before = self.sessions.iter().map(|row| row.bytes_before).sum();
        self.bytes_after = self.sessions.iter().map(|row| row.bytes_after).sum();
    }

    pub fn count(&self, outcome: Outcome) -> usize {
        self.sessions
            .iter()
            .filter(|row| row.outcome == outcome)
            .count()
    }

    pub fn summary(&self) -> String {
        let cleaned = || {
            self.sessions
                .iter()
                .filter(|row| row.outcome == Outcome::Cleaned)
        };
        let (before, after): (u64, u64) = (
            cleaned().map(|row| row.bytes_before).sum(),
            cleaned().map(|row| row.bytes_after).sum(),
        );
        let verb = if self.dry_run {
            "Dry run: would clean"
        } else {
            "Cleaned"
        };
        let others = [
            (Outcome::Unchanged, "unchanged"),
            (Outcome::Skipped, "skipped"),
            (Outcome::Failed, "failed"),
        ];
        let others = others
            .iter()
            .filter(|(outcome, _)| self.count(*outcome) > 0)
            .map(|(outcome, word)| format!(" {} {word}.", text::count(self.count(*outcome))));
        match cleaned().count() {
            0 if self.count(Outcome::Unchanged) == self.sessions.len() => {
                format!(
                    "Nothing to clean in {}.",
                    plural(self.sessions.len(), "session")
                )
            }
            0 => others.fold("Cleaned nothing.".to_owned(), |line, part| line + &part),
            count => others.fold(
                format!(
                    "{verb} {}: {} → {}.",
                    plural(count, "session"),
                    size(before),
                    size(after)
                ),
                |line, part| line + &part,
            ),
        }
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
        for row in self
            .sessions
            .iter()
            .filter(|row| row.outcome != Outcome::Unchanged)
        {
            let name = text::fit(&printable(row.name), name_width(env, 58)).into_owned();
            let records = row
                .records_before
                .zip(row.records_after)
                .map(|(before, after)| format!("{} → {}", text::count(before), text::count(after)));
            table.row(match row.outcome {
                Outcome::Cleaned => [
                    name,
                    size(row.bytes_before),
                    size(row.bytes_after),
                    records.unwrap_or_default(),
                    paint(GREEN, &row.rule.unwrap_or_default().to_string()),
                ],
                Outcome::Skipped => [
                    name,
                    size(row.bytes_before),
                    String::new(),
                    String::new(),
                    paint(YELLOW, "skipped"),
                ],
                _ => [
                    name,
                    size(row.bytes_before),
                    String::new(),
                    String::new(),
                    paint(RED, "failed"),
                ],
            });
        }
        if self.count(Outcome::Unchanged) < self.sessions.len() {
            table.write(out)?;
            writeln!(out)?;
        }
        let remarked = self
            .sessions
            .iter()
            .filter(|row| row.outcome == Outcome::Skipped || row.still_over_tier);
        write_notes(
            out,
            &remarked
                .map(|row| {
                    format!(
                        "{}: {}",
                        row.name,
                        row.reason.as_deref().unwrap_or_default()
                    )
                })
                .collect::<Vec<_>>(),
        )?;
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
