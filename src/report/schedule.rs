//! The result of `ocm schedule`. Without `--install`, stdout is fit to be pasted into a crontab.
use std::io::{self, Write};

use serde::Serialize;

use super::{DIM, Report, YELLOW, paint};
use crate::{
    config::When,
    service::schedule::{Scheduler, Task, lines::Line, options::Planned, systemd::UnitFile},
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
    pub with: Option<Scheduler>,
    pub tasks: Vec<PlannedTask>,
    pub lines: Vec<Line>,
    pub units: Vec<UnitFile>,
    /// Whether the crontab or the timer is, or would be, other than before.
    pub changed: bool,
    /// How many earlier lines made way.
    pub removed: usize,
    pub removed_timers: usize,
    /// The targets that took the trial message.
    pub notified: Vec<String>,
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
    pub errors: Vec<Problem>,
}

#[derive(Serialize)]
pub struct PlannedTask {
    task: Task,
    /// `None` stands for each run.
    when: Option<When>,
}

impl From<&Planned> for PlannedTask {
    fn from(planned: &Planned) -> Self {
        Self {
            task: planned.task,
            when: planned.when.clone(),
        }
    }
}

/// `Sunday 02:00`, or the cron expression where there are no plainer words for it.
pub fn in_words(when: Option<&When>) -> String {
    let Some(expression) = when.map(When::to_string) else {
        return "each run".to_owned();
    };
    let fields: Vec<_> = expression.split(' ').collect();
    let is_number = |field: &str| field.parse::<u8>().is_ok();
    match fields[..] {
        ["0", "*", "*", "*", "*"] => "hourly".to_owned(),
        [minutes, "*", "*", "*", "*"] if minutes.starts_with("*/") => {
            format!("every {} min", &minutes[2..])
        }
        [minute, hour, "*", "*", day @ ("*" | "0")] if is_number(minute) && is_number(hour) => {
            let day = if day == "0" { "Sunday" } else { "daily" };
            format!("{day} {hour:0>2}:{minute:0>2}")
        }
        _ => expression,
    }
}

impl ScheduleReport {
    fn outcome(&self) -> Option<String> {
        let mut gone = Vec::new();
        if self.removed > 0 {
            gone.push(text::plural(self.removed, "crontab line"));
        }
        if self.removed_timers > 0 {
            gone.push(text::plural(self.removed_timers, "timer"));
        }
        let gone = gone.join(" and ");
        let new = match self.with {
            Some(Scheduler::Systemd) => text::plural(self.units.len() / 2, "systemd timer"),
            _ => text::plural(self.lines.len(), "crontab line"),
        };
        let (install, remove) = if self.dry_run {
            ("Dry run: would install", "Dry run: would remove")
        } else {
            ("Installed", "Removed")
        };
        Some(match (self.action, self.changed) {
            (Action::Print | Action::Test, _) => return None,
            (Action::Install, false) => "The schedule is already up to date.".to_owned(),
            (Action::Install, true) if gone.is_empty() => format!("{install} {new}."),
            (Action::Install, true) => format!("{install} {new}, in place of {gone}."),
            (Action::Remove, false) => {
                "There is no line or timer for this state folder.".to_owned()
            }
            (Action::Remove, true) => format!("{remove} {gone}."),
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
        for PlannedTask { task, when } in &self.tasks {
            let line = format!("# {:<8} {}", task.to_string(), in_words(when.as_ref()));
            writeln!(out, "{}", paint(DIM, &line))?;
        }
        for unit in &self.units {
            writeln!(out, "{}", paint(DIM, &format!("# {}", unit.path.display())))?;
            if self.action == Action::Print {
                writeln!(out, "{}", unit.text)?;
            }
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
