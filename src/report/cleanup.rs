use std::{
    borrow::Cow,
    io::{self, Write},
    path::PathBuf,
};

use serde::Serialize;

use super::{
    DIM, DatabaseSize, GREEN, RED, Report, YELLOW, append, paint, purge,
    stats::tokens,
    table::{self, Cell, Table, write_wrapped},
    write_undo,
};
use crate::{
    apply::archive::purge::Purged,
    config::policy::Rule,
    history::judged::Figures,
    openclaw::{select::Selected, writing::WriterKind},
    plan::cleanup::Digest,
    support::{
        env::Env,
        error::Problem,
        json,
        outcome::Outcome,
        text::{self, plural, size},
        time::Time,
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
    /// Of the sessions that were read.
    pub tokens_before: u64,
    pub tokens_after: u64,
    pub sessions: Vec<CleanedSession<'a>>,
    pub databases: Vec<DatabaseSize>,
    /// One command for each state folder that changed.
    pub undo: Vec<String>,
    pub purged: Vec<Purged>,
    pub notes: Vec<String>,
    pub errors: Vec<Problem>,
    #[serde(skip)]
    pub is_verbose: bool,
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
    pub tokens_before: Option<u64>,
    pub tokens_after: Option<u64>,
    /// The time of the oldest message left in the context.
    pub context_from: Option<Time>,
    /// How many typed messages this cleanup adds to the digest.
    pub digest_messages: usize,
    pub rule: Option<Rule>,
    pub backup: Option<PathBuf>,
    pub still_over_tier: bool,
    /// It was skipped for a turn in flight, which passes by itself.
    #[serde(skip)]
    pub is_busy: bool,
    /// The JSON also goes to logs and webhooks, which never get what was said.
    #[serde(skip)]
    pub digest: Option<Box<Digest>>,
    #[serde(skip)]
    pub display_name: &'a str,
}

impl<'a> CleanedSession<'a> {
    pub fn unchanged(one: &Selected<'a>, figures: Option<Figures>) -> Self {
        let session = one.session;
        let records = figures.map(|it| it.records).or(session.records);
        Self {
            agent: &session.agent,
            id: &session.id,
            name: session.name(),
            outcome: Outcome::Unchanged,
            reason: None,
            writer: one.inventory.writer_of(one.store),
            bytes_before: session.bytes,
            bytes_after: session.bytes,
            records_before: records,
            records_after: records,
            tokens_before: figures.map(|it| it.tokens),
            tokens_after: figures.map(|it| it.tokens),
            context_from: figures.and_then(|it| it.context_from),
            digest_messages: 0,
            rule: None,
            backup: None,
            still_over_tier: false,
            is_busy: false,
            digest: None,
            display_name: session.display_name(),
        }
    }

    /// Where the context will start, and what the digest takes.
    fn digest_remark(&self, dry_run: bool) -> Option<String> {
        let digest = self.digest.as_ref();
        let rule = self.rule?;
        if self.outcome != Outcome::Cleaned
            || (digest.is_none() && rule.keep.is_none() && rule.max_tokens.is_none())
        {
            return None;
        }
        let [runs, go] = if dry_run {
            ["would run", "would go"]
        } else {
            ["runs", "went"]
        };
        let mut parts = Vec::from_iter(
            self.context_from
                .map(|from| format!("the context {runs} from {}", from.minute())),
        );
        if let Some(digest) = digest {
            let older = if digest.is_full {
                ", and older ones no longer fit"
            } else {
                ""
            };
            parts.push(format!(
                "{} {go} into the digest{older}",
                plural(digest.added, "typed message")
            ));
        }
        (!parts.is_empty()).then(|| format!("{}: {}.", self.display_name, parts.join("; ")))
    }
}

impl CleanupReport<'_> {
    /// Adds the report of one state folder.
    pub fn add(&mut self, mut part: Self) {
        self.backup_dir = self.backup_dir.take().or(part.backup_dir);
        append(&mut self.sessions, part.sessions);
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
        self.tokens_before = self
            .sessions
            .iter()
            .filter_map(|row| row.tokens_before)
            .sum();
        self.tokens_after = self
            .sessions
            .iter()
            .filter_map(|row| row.tokens_after)
            .sum();
    }

    fn with(&self, outcome: Outcome) -> impl Iterator<Item = &CleanedSession<'_>> {
        self.sessions
            .iter()
            .filter(move |row| row.outcome == outcome)
    }

    pub fn count(&self, outcome: Outcome) -> usize {
        self.with(outcome).count()
    }

    fn total_cleaned(&self, figure: fn(&CleanedSession) -> Option<u64>) -> u64 {
        self.with(Outcome::Cleaned).filter_map(figure).sum()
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
                "{verb} {}: {} → {} tokens, {} → {}.",
                plural(count, "session"),
                tokens(self.total_cleaned(|row| row.tokens_before)),
                tokens(self.total_cleaned(|row| row.tokens_after)),
                size(self.total_cleaned(|row| Some(row.bytes_before))),
                size(self.total_cleaned(|row| Some(row.bytes_after))),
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

impl CleanupReport<'_> {
    fn table(&self, env: &Env) -> Table {
        let has_agents = self
            .sessions
            .iter()
            .any(|row| row.agent != self.sessions[0].agent);
        let mut headings = vec!["SESSION", ">TOKENS", ">SIZE", "RULE"];
        if has_agents {
            headings.insert(1, "AGENT");
        }
        let mut table = Table::within(env, &headings);
        for row in self
            .sessions
            .iter()
            .filter(|row| row.outcome != Outcome::Unchanged)
        {
            // A script needs the key, and has room for it.
            let name = if env.columns.is_some() {
                row.display_name
            } else {
                row.name
            };
            let mut cells = vec![table::name(name)];
            if has_agents {
                cells.push(table::name(row.agent));
            }
            let figures =
                [row.tokens_before, row.tokens_after].map(|it| it.map(tokens).unwrap_or_default());
            let figures = match row.outcome {
                Outcome::Cleaned => [
                    figures.join(" → "),
                    [row.bytes_before, row.bytes_after].map(size).join(" → "),
                    paint(GREEN, &row.rule.unwrap_or_default().to_string()),
                ],
                Outcome::Skipped => [
                    String::new(),
                    size(row.bytes_before),
                    paint(YELLOW, "skipped"),
                ],
                _ => [String::new(), size(row.bytes_before), paint(RED, "failed")],
            };
            cells.extend(figures.map(Cell::from));
            table.row(cells);
        }
        table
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
        if self.count(Outcome::Unchanged) < self.sessions.len() {
            self.table(env).write(out)?;
            writeln!(out)?;
        }
        let note = paint(YELLOW, "note:") + " ";
        for row in &self.sessions {
            if let Some(remark) = row.digest_remark(self.dry_run) {
                write_wrapped(out, env, "", &remark)?;
            }
            if let Some(digest) = row.digest.as_ref().filter(|_| self.is_verbose) {
                for line in digest.text.lines() {
                    write_wrapped(out, env, &paint(DIM, "  │ "), line)?;
                }
                writeln!(out)?;
            }
            if let Some(reason) = row
                .reason
                .as_ref()
                .filter(|_| row.outcome == Outcome::Skipped || row.still_over_tier)
            {
                write_wrapped(out, env, &note, &format!("{}: {reason}", row.name))?;
            }
        }
        for text in &self.notes {
            write_wrapped(out, env, &note, text)?;
        }
        write_wrapped(out, env, "", &self.summary())?;
        DatabaseSize::write_all(&self.databases, out)?;
        purge::write_expired(out, &self.purged, self.dry_run)?;
        if let Some(folder) = &self.backup_dir {
            writeln!(out, "Backup: {}", text::path(folder))?;
        }
        write_undo(out, &self.undo)
    }
}
