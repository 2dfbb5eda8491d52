//! `<state>/ocm/schedule/TASK.json`: how a task's scheduled runs have gone.
//!
//! The audit logs cannot tell: a run by hand looks the same there, and a run
//! that stops at a faulty config leaves no line.
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{DUE_WITHIN, Task, lines::Line};
use crate::{
    apply::disk,
    config::{Timing, When},
    openclaw::state::State,
    service::records,
    support::{
        error::Result,
        exit::Exit,
        text,
        time::{DAY, HOUR, Time},
    },
};

const FAILURES_WORTH_A_WARNING: u64 = 2;

#[derive(Default, Serialize, Deserialize)]
struct TaskRecord {
    /// `None` for a line that was pasted by hand.
    when: Option<When>,
    installed: Option<Time>,
    /// The options of that `--install`. Another without them would drop lines.
    options: Vec<String>,
    last_started: Option<Time>,
    /// Still set at the next start, it means that the run was killed.
    running: bool,
    failures_in_a_row: u64,
}

impl TaskRecord {
    /// The run that never came. One missed run of a frequent task is a reboot, not a lapse.
    fn missed(&self, when: &When, now: Time) -> Option<Time> {
        let due = when.next_after(self.last_started.max(self.installed)?)?;
        let patience_ends = when.next_after(due)?.min(due.plus(DAY)).plus(HOUR);
        (now > patience_ends).then_some(due)
    }
}

fn path(state: &State, task: Task) -> PathBuf {
    state.ocm_dir().join(format!("schedule/{task}.json"))
}

fn update(state: &State, task: Task, change: impl FnOnce(&mut TaskRecord)) -> Result<()> {
    let path = path(state, task);
    let mut record = records::read(&path).unwrap_or_default();
    change(&mut record);
    records::write(&path, record, state)
}

/// `lines` are all that the crontab now holds for this state folder.
pub fn note_installed(state: &State, lines: &[Line], options: &[String], now: Time) -> Result<()> {
    for task in Task::ALL {
        match lines.iter().find(|line| line.task == task) {
            Some(line) => update(state, task, |record| {
                record.when = Some(line.when.clone());
                record.installed = Some(now);
                record.options = options.to_vec();
            })?,
            None => disk::remove(&path(state, task))?,
        }
    }
    Ok(())
}

pub fn note_start(state: &State, task: Task, now: Time) -> Result<()> {
    update(state, task, |record| {
        record.failures_in_a_row += u64::from(record.running);
        record.running = true;
        record.last_started = Some(now);
    })
}

/// A run that found something for a person to do has still done its work.
pub fn note_end(state: &State, task: Task, exit: Exit) -> Result<()> {
    update(state, task, |record| {
        record.running = false;
        record.failures_in_a_row += 1;
        if exit < Exit::Failed {
            record.failures_in_a_row = 0;
        }
    })
}

/// A scheduled task that is not doing its work.
#[derive(Debug)]
pub struct Lapse {
    /// `schedule-stopped` or `schedule-failing`.
    pub check: &'static str,
    pub message: String,
    pub fix: String,
}

/// Empty where nothing was ever scheduled.
pub fn lapses(state: &State, now: Time) -> Vec<Lapse> {
    Task::ALL
        .into_iter()
        .filter_map(|task| lapse(state, task, &records::read(&path(state, task))?, now))
        .collect()
}

fn lapse(state: &State, task: Task, record: &TaskRecord, now: Time) -> Option<Lapse> {
    let when = match (&record.when, task.timing(&state.settings.schedule)) {
        (Some(when), _) | (None, Some(Timing::At(when))) => when.clone(),
        (None, _) => task.usual_time(),
    };
    if let Some(due) = record.missed(&when, now) {
        let last = record.last_started.map_or_else(
            || "has never run".to_owned(),
            |time| format!("last ran {} ago", text::rough(now.since(time))),
        );
        let due = due.minute();
        let message = format!(
            "the scheduled {task} ({when}) {last}, and was due at {due}; check that cron is running and the machine is awake then"
        );
        let flag = format!("--{task}");
        let mut words = vec!["schedule", "--install"];
        words.extend(record.options.iter().map(String::as_str));
        if record.installed.is_none() && matches!(task, Task::Health | Task::Window) {
            words.push(&flag);
        }
        return Some(Lapse {
            check: "schedule-stopped",
            message,
            fix: state.command(&words),
        });
    }
    if record.failures_in_a_row < FAILURES_WORTH_A_WARNING {
        return None;
    }
    Some(Lapse {
        check: "schedule-failing",
        message: format!(
            "the scheduled {task} has failed {} times in a row; run it by hand to see why",
            record.failures_in_a_row
        ),
        fix: match task {
            Task::Window => state.command(&["cleanup", "--due-within", DUE_WITHIN]),
            _ => state.command(&[&task.to_string()]),
        },
    })
}
