//! The result of `ocm schedule`. Without `--install`, stdout is fit to be pasted into a crontab.
use std::io::{self, Write};

use serde::Serialize;

use super::{DIM, Report, YELLOW, paint};
use crate::{
    service::schedule::lines::Line,
    support::{env::Env, error::Problem, text},
};

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    #[default]
    Print,
    Install,
    Remove,
    Test,
}

#[derive(Default, Serialize)]
pub struct ScheduleReport {
    pub action: Action,
    pub dry_run: bool,
    pub lines: Vec<Line>,
    /// Whether the crontab is, or would be, other than before.
    pub changed: bool,
    /// How many earlier lines made way.
    pub removed: usize,
    /// The targets that took the trial message.
    pub notified: Vec<String>,
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
    pub errors: Vec<Problem>,
}

impl ScheduleReport {
    fn outcome(&self) -> Option<String> {
        let lines = text::plural(self.lines.len(), "line");
        let removed = text::plural(self.removed, "line");
        let replacing = if self.removed > 0 {
            format!(", in place of {removed}")
        } else {
            String::new()
        };
        let (install, remove) = if self.dry_run {
            ("Dry run: would install", "Dry run: would remove")
        } else {
            ("Installed", "Removed")
        };
        Some(match (self.action, self.changed) {
            (Action::Print | Action::Test, _) => return None,
            (Action::Install, false) => "The crontab is already up to date.".to_owned(),
            (Action::Install, true) => format!("{install} {lines} in the crontab{replacing}."),
            (Action::Remove, false) => "The crontab has no line for this state folder.".to_owned(),
            (Action::Remove, true) => format!("{remove} {removed} from the crontab."),
        })
    }
}

impl Report for ScheduleReport {
    fn errors(&self) -> &[Problem] {
        &self.errors
    }

    fn render(&self, out: &mut dyn Write, _: &Env) -> io::Result<()> {
        for note in &self.notes {
            writeln!(out, "{}", paint(DIM, &format!("# {note}")))?;
        }
        for line in &self.lines {
            writeln!(out, "{}", text::printable(&line.text))?;
        }
        if let Some(outcome) = self.outcome() {
            writeln!(out, "{outcome}")?;
        }
        for target in &self.notified {
            writeln!(out, "Sent a trial message to {target}.")?;
        }
        for warning in &self.warnings {
            writeln!(out, "{}", paint(YELLOW, &format!("# Warning: {warning}")))?;
        }
        Ok(())
    }
}
