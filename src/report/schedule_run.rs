//! The result of `ocm schedule --run`. Cron mails whatever is printed, so only what is new is.
use std::{
    io::{self, Write},
    path::PathBuf,
};

use serde::Serialize;

use super::{Report, complain};
use crate::{
    cli::Global,
    openclaw::state::State,
    service::schedule::{
        Task,
        alarms::{Alarm, News},
    },
    support::{env::Env, error::Problem, exit::Exit, json, text::printable},
};

#[derive(Default, Serialize)]
pub struct RunReport {
    action: &'static str,
    dry_run: bool,
    /// An earlier run is still at work, so this one did nothing.
    pub in_other_run: bool,
    /// Those that were due.
    pub tasks: Vec<TaskRow>,
    #[serde(flatten)]
    pub news: News,
    /// Everything that is wrong at present, told or not.
    pub open: Vec<String>,
    pub errors: Vec<Problem>,
}

#[derive(Serialize)]
pub struct TaskRow {
    state_dir: PathBuf,
    pub task: Task,
    pub outcome: TaskOutcome,
    pub change: Option<String>,
    pub run: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum TaskOutcome {
    Done,
    /// It found something for a person to do.
    Attention,
    Failed,
    /// Another `ocm` was at work, or this one was stopped. It is still due.
    Postponed,
    /// In a dry run.
    Due,
}

impl TaskRow {
    pub fn new(state: &State, task: Task, outcome: TaskOutcome) -> Self {
        Self {
            state_dir: state.root.clone(),
            task,
            outcome,
            change: None,
            run: None,
        }
    }
}

impl RunReport {
    pub fn new(dry_run: bool) -> Self {
        Self {
            action: "run",
            dry_run,
            ..Self::default()
        }
    }

    /// Adds the report of one state folder.
    pub fn add(&mut self, part: Self) {
        self.in_other_run |= part.in_other_run;
        self.tasks.extend(part.tasks);
        self.news.new.extend(part.news.new);
        self.news.ended.extend(part.news.ended);
        self.open.extend(part.open);
        self.errors.extend(part.errors);
    }

    pub fn show(&self, global: &Global, env: &Env) -> Exit {
        if global.json || !global.quiet {
            return super::show(self, global, env);
        }
        // A failure that lasts sets the exit code of every run, and is printed by the first.
        let _ = self.write_findings(&mut anstream::stdout(), &self.news.new);
        let mut exit = Exit::attention_if(self.needs_attention());
        for problem in &self.errors {
            if self.dry_run || self.news.new.contains(&Alarm::of_problem(problem).text) {
                complain(problem);
            }
            exit = exit.max(problem.exit());
        }
        exit
    }

    /// Failures are left to stderr.
    fn write_findings(&self, out: &mut dyn Write, lines: &[String]) -> io::Result<()> {
        let failures: Vec<_> = self
            .errors
            .iter()
            .map(|problem| Alarm::of_problem(problem).text)
            .collect();
        for line in lines.iter().filter(|line| !failures.contains(line)) {
            writeln!(out, "{}", printable(line))?;
        }
        for title in &self.news.ended {
            writeln!(out, "Over: {}", printable(title))?;
        }
        Ok(())
    }
}

impl Report for RunReport {
    fn errors(&self) -> &[Problem] {
        &self.errors
    }

    fn needs_attention(&self) -> bool {
        self.tasks
            .iter()
            .any(|row| row.outcome == TaskOutcome::Attention)
    }

    fn render(&self, out: &mut dyn Write, env: &Env) -> io::Result<()> {
        let is_watched = env.columns.is_some() || self.dry_run;
        if !is_watched {
            return self.write_findings(out, &self.news.new);
        }
        if self.in_other_run {
            writeln!(out, "An earlier run is still at work.")?;
        }
        for row in &self.tasks {
            let outcome = row
                .change
                .clone()
                .unwrap_or_else(|| json::word(&row.outcome));
            writeln!(out, "{:<8} {outcome}", row.task.to_string())?;
        }
        self.write_findings(out, &self.open)
    }
}
