use std::{
    io::{self, Write},
    path::Path,
};

use foldhash::HashSet;
use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64;

use super::{DIM, GREEN, RED, Report, YELLOW, paint, write_undo};
use crate::{
    env::Env,
    error::{Problem, Result},
    text::{self, plural, printable},
};

/// The text names this many that went well; the JSON has all.
const SHOWN: usize = 20;

#[derive(Default, Serialize)]
pub struct RestoreReport {
    run: String,
    pub dry_run: bool,
    pub sessions: Vec<SessionRow>,
    /// The ids of sessions that `--replace` archived.
    pub displaced: Vec<String>,
    pub undo: Vec<String>,
    pub errors: Vec<Problem>,
    #[serde(skip)]
    pub is_copy: bool,
    #[serde(skip)]
    ids: HashSet<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Fate {
    Restored,
    Skipped,
    Failed,
}

#[derive(Serialize)]
pub struct SessionRow {
    pub agent: String,
    pub id: String,
    pub outcome: Fate,
    pub reason: Option<String>,
    /// The backup or archive.
    pub from: String,
    #[serde(skip)]
    pub needs_attention: bool,
}

impl RestoreReport {
    pub fn new(run: &str, dry_run: bool) -> Self {
        Self { run: run.to_owned(), dry_run, ..Self::default() }
    }

    /// A success can come with a remark.
    pub fn note(&mut self, agent: &str, id: &str, from: &Path, result: Result<Option<String>>) {
        match result {
            Ok(remark) => self.push(agent, id, from, Fate::Restored, remark, false),
            Err(problem) if problem.is_failure() => {
                self.push(agent, id, from, Fate::Failed, Some(problem.reason()), false);
                self.errors.push(problem.in_file(from));
            }
            Err(problem) => self.push(agent, id, from, Fate::Skipped, Some(problem.reason()), true),
        }
    }

    pub fn already(&mut self, agent: &str, id: &str, from: &Path) {
        self.push(agent, id, from, Fate::Skipped, Some("it is already as it was".into()), false);
    }

    /// For a session that has come back from the archive only to be restored further.
    pub fn forget_success(&mut self, id: &str) {
        if self.has_row(id) {
            self.sessions.retain(|row| row.id != id || row.outcome != Fate::Restored);
        }
    }

    pub fn has_row(&self, id: &str) -> bool {
        self.ids.contains(&xxh3_64(id.as_bytes()))
    }

    fn push(
        &mut self,
        agent: &str,
        id: &str,
        from: &Path,
        outcome: Fate,
        reason: Option<String>,
        needs_attention: bool,
    ) {
        self.ids.insert(xxh3_64(id.as_bytes()));
        self.sessions.push(SessionRow {
            agent: agent.to_owned(),
            id: id.to_owned(),
            outcome,
            reason,
            from: from.display().to_string(),
            needs_attention,
        });
    }
}

impl Report for RestoreReport {
    fn errors(&self) -> &[Problem] {
        &self.errors
    }

    fn needs_attention(&self) -> bool {
        self.sessions.iter().any(|row| row.needs_attention)
    }

    fn render(&self, out: &mut dyn Write, _: &Env) -> io::Result<()> {
        let (troubled, fine): (Vec<_>, Vec<_>) =
            self.sessions.iter().partition(|row| row.needs_attention || row.outcome == Fate::Failed);
        for row in fine.iter().take(SHOWN).chain(&troubled) {
            let (word, reason) = match row.outcome {
                Fate::Restored => {
                    (paint(GREEN, if self.dry_run { "would restore" } else { "restored" }), row.reason.as_deref())
                }
                Fate::Skipped => (paint(YELLOW, "skipped "), row.reason.as_deref()),
                Fate::Failed => (paint(RED, "failed  "), None),
            };
            let remark = reason.map(|reason| format!(": {reason}")).unwrap_or_default();
            writeln!(out, "{word}  {}", printable(&format!("{}/{}{remark}", row.agent, row.id)))?;
        }
        if fine.len() > SHOWN {
            writeln!(out, "{}", paint(DIM, &format!("and {} more", text::count(fine.len() - SHOWN))))?;
        }
        let archived = if self.dry_run { "would archive" } else { "archived" };
        self.displaced.iter().try_for_each(|id| writeln!(out, "{archived}  {} to make way", printable(id)))?;
        let verb = match (self.dry_run, self.is_copy) {
            (true, _) => "Dry run: would restore",
            (false, true) => "Copied",
            (false, false) => "Restored",
        };
        writeln!(out, "{verb} {}.", plural(fine.iter().filter(|row| row.outcome == Fate::Restored).count(), "item"))?;
        write_undo(out, &self.undo)
    }
}
