use std::io::{self, Write};

use serde::Serialize;

use super::{
    DIM, GREEN, RED, Report, YELLOW, paint, table::write_wrapped, write_notes, write_undo,
};
use crate::{
    apply::restore::outcomes::Outcomes,
    support::{
        env::Env,
        error::Problem,
        outcome::Outcome,
        text::{self, plural, printable},
    },
};

/// The text names this many that went well; the JSON has all.
const SHOWN: usize = 20;

#[derive(Default, Serialize)]
pub struct RestoreReport {
    pub run: String,
    pub dry_run: bool,
    #[serde(flatten)]
    pub outcomes: Outcomes,
    pub undo: Vec<String>,
    pub notes: Vec<String>,
    #[serde(skip)]
    pub is_copy: bool,
}

impl Report for RestoreReport {
    fn errors(&self) -> &[Problem] {
        &self.outcomes.errors
    }

    fn needs_attention(&self) -> bool {
        self.outcomes
            .sessions
            .iter()
            .any(|row| row.outcome == Outcome::Skipped)
    }

    fn render(&self, out: &mut dyn Write, env: &Env) -> io::Result<()> {
        let (troubled, fine): (Vec<_>, Vec<_>) = self
            .outcomes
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
            write_wrapped(
                out,
                env,
                &format!("{word}  "),
                &format!("{}/{}{remark}", row.agent, row.id),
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
        self.outcomes
            .displaced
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
        write_notes(out, env, &self.notes)?;
        write_undo(out, &self.undo)
    }
}
