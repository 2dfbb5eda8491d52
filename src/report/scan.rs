use std::{
    collections::BTreeMap,
    io::{self, Write},
    path::{Path, PathBuf},
};

use serde::Serialize;

use super::{
    BOLD, DIM, RED, Report, YELLOW, paint,
    stats::tokens,
    table::{self, Cell, Table, write_wrapped},
};
use crate::{
    config::policy::{Rule, Slim},
    history::judged::Figures,
    openclaw::{
        select::Selected,
        store::{FileKind, SessionKind, StoreKind},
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

    /// To clean, and to archive.
    #[serde(skip)]
    pub commands: [String; 2],
}

#[derive(Serialize)]
pub struct ScannedSession<'a> {
    agent: &'a str,
    id: &'a str,
    keys: Vec<&'a str>,
    display_name: &'a str,
    channel: Option<&'a str>,
    kind: SessionKind,
    store: StoreKind,
    path: &'a Path,
    live: bool,
    bytes: u64,
    /// `None` where the transcript could not be read.
    records: Option<usize>,
    last_active: Time,
    context_tokens: Option<u64>,
    tier: Option<TierFields>,
    /// All of the tier's rule.
    rule: Option<Rule>,
    side_bytes: u64,
    would_archive: bool,
    /// Why `archive` would pass over it although it is idle.
    spared: Option<String>,
    #[serde(skip)]
    pub is_shown: bool,
}

#[derive(Serialize)]
struct TierFields {
    keep: Option<usize>,
    slim: Slim,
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
            display_name: session.display_name(),
            channel: session.channel(),
            kind: session.kind(),
            store: one.store.kind(),
            path: &session.path,
            live: session.live,
            bytes: session.bytes,
            records: None,
            last_active: session.last_active(),
            context_tokens: None,
            tier: None,
            rule: None,
            side_bytes: session.side_files.iter().map(|file| file.bytes).sum(),
            would_archive: verdict == Verdict::Take,
            spared: match verdict {
                Verdict::Spared(reason) => Some(reason),
                _ => None,
            },
            is_shown: false,
        }
    }

    pub fn set_figures(&mut self, figures: Figures) {
        self.records = Some(figures.records);
        self.context_tokens = Some(figures.tokens);
    }

    pub fn set_rule(&mut self, rule: Option<Rule>) {
        self.rule = rule;
        self.tier = rule.map(|rule| TierFields {
            keep: rule.keep,
            slim: rule.slim,
        });
        self.is_shown |= rule.is_some();
    }

    fn advice(&self) -> String {
        match self.rule {
            _ if self.would_archive => paint(DIM, "archive"),
            Some(rule) => {
                let trims = rule.keep.is_some() || rule.max_tokens.is_some();
                let shown = Rule {
                    shed: rule.shed && !trims,
                    ..rule
                };
                paint(
                    if rule.slim == Slim::None { YELLOW } else { RED },
                    &shown.to_string(),
                )
            }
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
        let folders = Vec::from_iter(
            self.state_dirs
                .iter()
                .map(|folder| folder.to_string_lossy()),
        );
        let total = size(self.sessions.iter().map(|row| row.bytes).sum());
        let count = plural(self.sessions.len(), "session");
        write_wrapped(
            out,
            env,
            "",
            &format!("{count}, {total}, in {}", folders.join(", ")),
        )?;
        if !self.sessions.is_empty() {
            writeln!(out)?;
            self.table(env).write(out)?;
        }
        let rest: Vec<_> = self.sessions.iter().filter(|row| !row.is_shown).collect();
        if !rest.is_empty() {
            let line = format!(
                "and {} smaller, {} in all (--all shows them)",
                text::count(rest.len()),
                size(rest.iter().map(|row| row.bytes).sum())
            );
            writeln!(out, "{}", paint(DIM, &line))?;
        }
        writeln!(out)?;
        self.write_other_files(out, env)?;
        for note in &self.notes {
            write_wrapped(out, env, &(paint(YELLOW, "note:") + " "), note)?;
        }
        let mut idle = Vec::from_iter(
            self.leftovers
                .iter()
                .filter(|file| file.would_archive)
                .map(|file| file.bytes),
        );
        for row in &self.sessions {
            if row.would_archive {
                idle.push(row.bytes + row.side_bytes);
            }
        }
        let over: Vec<_> = self
            .sessions
            .iter()
            .filter(|row| row.rule.is_some())
            .collect();
        if !over.is_empty() {
            writeln!(
                out,
                "To clean {} ({} tokens, {}): {}",
                plural(over.len(), "session"),
                tokens(over.iter().filter_map(|row| row.context_tokens).sum()),
                size(over.iter().map(|row| row.bytes).sum()),
                paint(BOLD, &self.commands[0])
            )?;
        }
        if !idle.is_empty() {
            writeln!(
                out,
                "To take {} ({}): {}",
                plural(idle.len(), "idle item"),
                size(idle.iter().sum()),
                paint(BOLD, &self.commands[1])
            )?;
        }
        if over.is_empty() && idle.is_empty() {
            writeln!(out, "Nothing is over a tier or old enough to archive.")?;
        }
        Ok(())
    }
}

impl ScanReport<'_> {
    fn table(&self, env: &Env) -> Table {
        let mut rows: Vec<_> = self.sessions.iter().filter(|row| row.is_shown).collect();
        // Only a live session's tokens will be sent again.
        rows.sort_by_key(|row| std::cmp::Reverse(row.context_tokens.filter(|_| row.live)));
        let has_agents = rows.iter().any(|row| row.agent != rows[0].agent);
        let most = rows
            .iter()
            .filter_map(|row| row.context_tokens)
            .max()
            .unwrap_or(0);
        let mut headings = vec![
            "SESSION", "KIND", ">TOKENS", "?", ">SIZE", ">IDLE?", "ADVICE",
        ];
        if has_agents {
            headings.insert(1, "AGENT");
        }
        // A script needs the key, and has room for it.
        if env.columns.is_none() {
            headings.push("KEY");
        }
        let mut table = Table::within(env, &headings);
        for row in rows {
            let mut cells = vec![table::name(row.display_name)];
            if has_agents {
                cells.push(table::name(row.agent));
            }
            let kind = match row.channel {
                Some(channel) if row.kind == SessionKind::Chat => {
                    format!("{} chat", text::fit(&printable(channel), 12))
                }
                _ => row.kind.name(),
            };
            cells.extend([
                kind.into(),
                row.context_tokens.map_or("?".into(), tokens).into(),
                Cell::Bar(row.context_tokens.unwrap_or(0), most),
                size(row.bytes).into(),
                text::rough(env.started.since(row.last_active)).into(),
                row.advice().into(),
            ]);
            if env.columns.is_none() {
                cells.push(table::name(
                    row.keys.iter().min_by_key(|key| key.len()).unwrap_or(&""),
                ));
            }
            table.row(cells);
        }
        table
    }

    fn write_other_files(&self, out: &mut dyn Write, env: &Env) -> io::Result<()> {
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
            write_wrapped(out, env, "Leftover files: ", &kinds.join(", "))?;
        }
        Ok(())
    }
}
