//! The result of `ocm schedule --status`.
use std::{
    io::{self, Write},
    path::PathBuf,
};

use serde::Serialize;

use super::{
    BOLD, Report, paint,
    schedule::in_words,
    table::{Table, write_wrapped},
};
use crate::{
    config::When,
    openclaw::state::State,
    service::schedule::{Scheduler, Task, record::TaskRecord},
    support::{env::Env, error::Problem, json, text, time::Time},
};

#[derive(Default, Serialize)]
#[serde(tag = "action", rename = "status")]
pub struct StatusReport {
    pub installed: Vec<Installed>,
    pub tasks: Vec<TaskStatus>,
    /// What the last runs found wrong.
    pub open: Vec<String>,
    pub warnings: Vec<String>,
    pub errors: Vec<Problem>,
}

#[derive(Serialize)]
pub struct Installed {
    pub with: Scheduler,
    /// The crontab line, or the timer's file.
    pub entry: String,
}

#[derive(Serialize)]
pub struct TaskStatus {
    state_dir: PathBuf,
    task: Task,
    /// `None` stands for each run.
    when: Option<When>,
    last_run: Option<Time>,
    outcome: Option<LastOutcome>,
    /// The first run from this time on does it.
    next_run: Option<Time>,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum LastOutcome {
    Done,
    Failed,
    /// Still running, or killed.
    Unfinished,
}

impl TaskStatus {
    pub fn new(state: &State, task: Task, record: &TaskRecord, now: Time) -> Self {
        let outcome = if record.running {
            LastOutcome::Unfinished
        } else if record.failures_in_a_row > 0 {
            LastOutcome::Failed
        } else {
            LastOutcome::Done
        };
        Self {
            state_dir: state.root.clone(),
            task,
            when: record.when.clone(),
            last_run: record.last_started,
            outcome: record.last_started.map(|_| outcome),
            next_run: record.next_run(task, now),
        }
    }

    fn cells(&self, now: Time) -> [String; 5] {
        let last = self.last_run.map_or("never".to_owned(), |time| {
            format!("{} ago", text::rough(now.since(time)))
        });
        let next = match self.next_run {
            Some(time) if time > now => format!("in {}", text::rough(time.since(now))),
            Some(_) => "next run".to_owned(),
            None => "never".to_owned(),
        };
        let outcome = self.outcome.as_ref().map(json::word).unwrap_or_default();
        [
            self.task.to_string(),
            in_words(self.when.as_ref()),
            last,
            outcome,
            next,
        ]
    }
}

impl Report for StatusReport {
    fn errors(&self) -> &[Problem] {
        &self.errors
    }

    fn render(&self, out: &mut dyn Write, env: &Env) -> io::Result<()> {
        for Installed { with, entry } in &self.installed {
            writeln!(out, "{}: {}", json::word(with), text::printable(entry))?;
        }
        if self.installed.is_empty() && self.errors.is_empty() {
            writeln!(out, "No crontab line or timer is installed.")?;
        }
        let folders: Vec<_> = self
            .tasks
            .chunk_by(|one, next| one.state_dir == next.state_dir)
            .collect();
        for tasks in &folders {
            writeln!(out)?;
            if folders.len() > 1 {
                writeln!(out, "{}", paint(BOLD, &text::path(&tasks[0].state_dir)))?;
            }
            let mut table = Table::new(&["TASK", "WHEN", "LAST", "", "NEXT"]);
            for task in *tasks {
                table.row(task.cells(env.started));
            }
            table.write(out)?;
        }
        if !self.open.is_empty() || !self.warnings.is_empty() {
            writeln!(out)?;
        }
        for line in &self.open {
            write_wrapped(out, env, "", line)?;
        }
        for warning in &self.warnings {
            write_wrapped(out, env, "Warning: ", warning)?;
        }
        Ok(())
    }
}
