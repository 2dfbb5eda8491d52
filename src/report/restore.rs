use std::{
    io::{self, Write},
    path::Path,
};

use foldhash::HashMap;
use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64;

use super::{DIM, GREEN, RED, Report, YELLOW, paint, write_undo};
use crate::support::{
    env::Env,
    error::{Problem, Result},
    outcome::Outcome,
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
    /// The newest row of each id, by its hash.
    rows: HashMap<u64, usize>,
}

#[derive(Serialize)]
pub struct SessionRow {
    pub agent: String,
    pub id: String,
    pub outcome: Outcome,
    pub reason: Option<String>,
    /// The backup or archive.
    pub from: String,
}

impl RestoreReport {
    pub fn new(run: &str, dry_run: bool) -> Self {
        Self {
            run: run.to_owned(),
            dry_run,
            ..Self::default()
        }
    }

    /// A success can come with a remark.
    pub fn note(&mut self, agent: &str, id: &str, from: &Path, result: Result<Option<String>>) {
        match result {
            Ok(remark) => self.push(agent, id, from, Outcome::Restored, remark),
            Err(problem) => {
                self.push(
                    agent,
                    id,
                    from,
                    Outcome::of(&problem),
                    Some(problem.reason()),
                );
                self.errors
                    .extend(problem.is_failure().then(|| problem.in_file(from)));
            }
        }
    }

    /// As [`Self::note`], in place of the row of a session that has come back from the archive only to be restored further.
    pub fn note_further(
        &mut self,
        agent: &str,
        id: &str,
        from: &Path,
        result: Result<Option<String>>,
    ) {
        let earlier = self.row_of(id).filter(|&at| {
            self.sessions[at].outcome == Outcome::Restored && self.sessions[at].agent == agent
        });
        self.note(agent, id, from, result);
        if let Some(at) = earlier {
            self.sessions.swap_remove(at);
            self.rows.insert(xxh3_64(id.as_bytes()), at);
        }
    }

    pub fn already(&mut self, agent: &str, id: &str, from: &Path) {
        self.push(
            agent,
            id,
            from,
            Outcome::AlreadyRestored,
            Some("it is already as it was".into()),
        );
    }

    pub fn row_of(&self, id: &str) -> Option<usize> {
        self.rows.get(&xxh3_64(id.as_bytes())).copied()
    }

    fn push(
        &mut self,
        agent: &str,
        id: &str,
        from: &Path,
        outcome: Outcome,
        reason: Option<String>,
    ) {
        self.rows
            .insert(xxh3_64(id.as_bytes()), self.sessions.len());
        let (agent, id, from) = (agent.to_owned(), id.to_owned(), from.display().to_string());
        self.sessions.push(SessionRow {
            agent,
            id,
            outcome,
            reason,
            from,
        });
    }
}

impl Report for RestoreReport {
    fn errors(&self) -> &[Problem] {
        &self.errors
    }

    fn needs_attention(&self) -> bool {
        self.sessions
            .iter()
            .any(|row| row.outcome == Outcome::Skipped)
    }

    fn render(&self, out: &mut dyn Write, _: &Env) -> io::Result<()> {
        let (troubled, fine): (Vec<_>, Vec<_>) = self
            .sessions
            .iter()
            .partition(|row| matches!(row.outcome, Outcome::Skipped | Outcome::Failed));
        for row in fine.iter().take(SHOWN).chain(&troubled) {
            let (word, reason) = match row.outcome {
                Outcome::Restored => (
                    paint(
                        GREEN,
                        if self.dry_run {
                            "would restore"
                        } else {
                            "restored"
                        },
                    ),
                    row.reason.as_deref(),
                ),
                Outcome::Failed => (paint(RED, "failed  "), None),
                _ => (paint(YELLOW, "skipped "), row.reason.as_deref()),
            };
            let remark = reason
                .map(|reason| format!(": {reason}"))
                .unwrap_or_default();
            writeln!(
                out,
                "{word}  {}",
                printable(&format!("{}/{}{remark}", row.agent, row.id))
            )?;
        }
        if fine.len() > SHOWN {
            writeln!(
                out,
                "{}",
                paint(
                    DIM,
                    &format!("and {} more", text::count(fine.len() - SHOWN))
                )
            )?;
        }
        let archived = if self.dry_run {
            "would archive"
        } else {
            "archived"
        };
        self.displaced
            .iter()
            .try_for_each(|id| writeln!(out, "{archived}  {} to make way", printable(id)))?;
        let verb = match (self.dry_run, self.is_copy) {
            (true, _) => "Dry run: would restore",
            (false, true) => "Copied",
            (false, false) => "Restored",
        };
        writeln!(
            out,
            "{verb} {}.",
            plural(
                fine.iter()
                    .filter(|row| row.outcome == Outcome::Restored)
                    .count(),
                "item"
            )
        )?;
        write_undo(out, &self.undo)
    }
}
