//! The result of `ocm schedule`. Without `--install`, stdout is fit to be pasted into a crontab.
use std::io::{self, Write};

use serde::Serialize;

use super::{DIM, Report, YELLOW, paint};
use crate::{
    service::schedule::lines::Line,
    support::{env::Env, error::Problem, text},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Print,
    Install,
    Remove,
    Test,
}

#[derive(Serialize)]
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
    pub fn new(action: Action, dry_run: bool) -> Self {
        Self {
            action,
            dry_run,
            lines: Vec::new(),
            changed: false,
            removed: 0,
            notified: Vec::new(),
            notes: Vec::new(),
            warnings: Vec::new(),
            errors: Vec::new(),
        }
    }

    fn outcome(&self) -> Option<String> {
        let (lines, removed) = (
            text::plural(self.lines.len(), "line"),
            text::plural(self.removed, "line"),
        );
        let replacing = if self.removed > 0 {
            format!(", in place of {removed}")
        } else {
            String::new()
        };
        Some(match (self.action, self.changed, self.dry_run) {
            (Action::Print | Action::Test, ..) => return None,
            (Action::Install, false, _) => "The crontab is already up to date.".to_owned(),
            (Action::Install, true, false) => {
                format!("Installed {lines} in the crontab{replacing}.")
            }
            (Action::Install, true, true) => {
                format!("Dry run: would install {lines} in the crontab{replacing}.")
            }
            (Action::Remove, false, _) => {
                "The crontab has no line for this state folder.".to_owned()
            }
            (Action::Remove, true, false) => format!("Removed {removed} from the crontab."),
            (Action::Remove, true, true) => {
                format!("Dry run: would remove {removed} from the crontab.")
            }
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
