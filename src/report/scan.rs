use std::{
    collections::BTreeMap,
    io::{self, Write},
    path::{Path, PathBuf},
};

use serde::Serialize;

use super::{
    BOLD, DIM, RED, Report, YELLOW, name_width, paint,
    table::{Table, bar},
    write_notes,
};
use crate::{
    config::policy::{Rule, Slim},
    openclaw::{
        select::Selected,
        store::{FileKind, StoreKind},
    },
    plan::archive::Verdict,
    support::{
        env::Env,
        error::Problem,
        text::{self, plural, printable, size},
        time::Time,
    },
};

#[derive(Default, Serialize)]
pub struct ScanReport<'a> {
    pub state_dirs: Vec<PathBuf>,
    pub sessions: Vec<ScannedSession<'a>>,
    pub leftovers: Vec<ScannedFile<'a>>,
    pub notes: Vec<String>,
    pub errors: Vec<Problem>,
    /// How many of the sessions the table shows.
    #[serde(skip)]
    pub shown: usize,
    /// To clean, and to archive.
    #[serde(skip)]
    pub commands: [String; 2],
}

#[derive(Serialize)]
pub struct ScannedSession<'a> {
    agent: &'a str,
    id: &'a str,
    keys: Vec<&'a str>,
    store: StoreKind,
    path: &'a Path,
    live: bool,
    bytes: u64,
    /// `None` where the transcript could not be read.
    pub records: Option<usize>,
    last_active: Time,
    pub tier: Option<Rule>,
    side_bytes: u64,
    would_archive: bool,
    /// Why `archive` would pass over it although it is idle.
    spared: Option<String>,
    #[serde(skip)]
    name: &'a str,
}

#[derive(Serialize)]
pub struct ScannedFile<'a> {
    pub agent: &'a str,
    pub kind: FileKind,
    pub path: std::borrow::Cow<'a, str>,
    pub bytes: u64,
    pub would_archive: bool,
}

impl<'a> ScannedSession<'a> {
    pub fn new(one: &Selected<'a>, verdict: Verdict) -> Self {
        let session = one.session;
        Self {
            agent: &session.agent,
            id: &session.id,
            keys: session.keys().collect(),
            store: one.store.kind(),
            path: &session.path,
            live: session.live,
            bytes: session.bytes,
            records: None,
            last_active: session.last_active(),
            tier: None,
            side_bytes: session.side_files.iter().map(|file| file.bytes).sum(),
            would_archive: verdict == Verdict::Take,
            spared: match verdict {
                Verdict::Spared(reason) => Some(reason),
                _ => None,
            },
            name: session.name(),
        }
    }

    fn advice(&self) -> String {
        match self.tier {
            _ if self.would_archive => paint(DIM, "archive"),
            Some(rule) => paint(
                if rule.slim == Slim::None { YELLOW } else { RED },
                &rule.to_string(),
            ),
            None if self.live => String::new(),
            None => paint(DIM, "not live"),
        }
    }
}

impl Report for ScanReport<'_> {
    fn errors(&self) -> &[Problem] {
        &self.errors
    }

    fn render(&self, out: &mut dyn Write, env: &Env) -> io::Result<()> {
        let total = |rows: &[ScannedSession]| size(rows.iter().map(|row| row.bytes).sum());
        let folders = Vec::from_iter(self.state_dirs.iter().map(|folder| text::path(folder)));
        writeln!(
            out,
            "{}, {}, in {}",
            plural(self.sessions.len(), "session"),
            total(&self.sessions),
            folders.join(", ")
        )?;
        if !self.sessions.is_empty() {
            writeln!(out)?;
            self.table(env).write(out)?;
        }
        let rest = &self.sessions[self.shown..];
        if !rest.is_empty() {
            let line = format!(
                "and {} smaller, {} in all (--all shows them)",
                text::count(rest.len()),
                total(rest)
            );
            writeln!(out, "{}", paint(DIM, &line))?;
        }
        writeln!(out)?;
        self.write_other_files(out)?;
        write_notes(out, &self.notes)?;

        let mut over = Vec::new();
        let mut idle = Vec::from_iter(
            self.leftovers
                .iter()
                .filter(|file| file.would_archive)
                .map(|file| file.bytes),
        );
        for row in &self.sessions {
            over.extend(row.tier.map(|_| row.bytes));
            if row.would_archive {
                idle.push(row.bytes + row.side_bytes);
            }
        }
        advise(out, "trim", &over, "session", &self.commands[0])?;
        advise(out, "take", &idle, "idle item", &self.commands[1])?;
        if over.is_empty() && idle.is_empty() {
            writeln!(out, "Nothing is over a tier or old enough to archive.")?;
        }
        Ok(())
    }
}

fn advise(
    out: &mut dyn Write,
    verb: &str,
    sizes: &[u64],
    noun: &str,
    command: &str,
) -> io::Result<()> {
    if sizes.is_empty() {
        return Ok(());
    }
    writeln!(
        out,
        "To {verb} {} ({}): {}",
        plural(sizes.len(), noun),
        size(sizes.iter().sum()),
        paint(BOLD, command)
    )
}

impl ScanReport<'_> {
    fn table(&self, env: &Env) -> Table {
        let mut table = Table::new(&["SESSION", ">SIZE", "", ">RECORDS", ">IDLE", "ADVICE"]);
        for row in &self.sessions[..self.shown] {
            let name = if row.keys.is_empty() {
                format!("{}/{}", row.agent, row.id)
            } else {
                row.name.to_owned()
            };
            table.row([
                text::fit(&printable(&name), name_width(env, 60)).into_owned(),
                size(row.bytes),
                if env.columns.is_some() {
                    bar(row.bytes, self.sessions[0].bytes, 8)
                } else {
                    String::new()
                },
                row.records.map_or("?".into(), text::count),
                text::rough(env.started.since(row.last_active)),
                row.advice(),
            ]);
        }
        table
    }

    fn write_other_files(&self, out: &mut dyn Write) -> io::Result<()> {
        let side: u64 = self.sessions.iter().map(|row| row.side_bytes).sum();
        if side > 0 {
            writeln!(out, "Their traces and checkpoints: {}", size(side))?;
        }
        let mut kinds = BTreeMap::<_, (usize, u64)>::new();
        for file in &self.leftovers {
            let kind = kinds.entry(file.kind).or_default();
            kind.0 += 1;
            kind.1 += file.bytes;
        }
        let kinds: Vec<_> = kinds
            .iter()
            .map(|(kind, (count, bytes))| {
                format!("{} {} ({})", text::count(*count), kind.name(), size(*bytes))
            })
            .collect();
        if !kinds.is_empty() {
            writeln!(out, "Leftover files: {}", kinds.join(", "))?;
        }
        Ok(())
    }
}
