//! `<state>/ocm/schedule/TASK.json`: how a task's scheduled runs have gone.
//!
//! The audit logs cannot tell: a run by hand looks the same there, and a run
//! that stops at a faulty config leaves no line.
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{DUE_WITHIN, Task};
use crate::{
    config::{Timing, When, read_json5},
    openclaw::state::State,
    support::{
        text,
        time::{DAY, HOUR, Time},
    },
};

const FORMAT_VERSION: u32 = 1;
const FAILURES_WORTH_A_WARNING: u32 = 2;

#[derive(Debug, Serialize, Deserialize)]
pub struct TaskRecord {
    version: u32,
    /// `None` for a line that was pasted by hand.
    pub when: Option<When>,
    pub installed: Option<Time>,
    /// The options of that `--install`. Another without them would drop lines.
    pub options: Vec<String>,
    pub last_started: Option<Time>,
    /// Still set at the next start, it means that the run was killed.
    pub running: bool,
    pub failures_in_a_row: u32,
}

impl Default for TaskRecord {
    fn default() -> Self {
        Self {
            version: FORMAT_VERSION,
            when: None,
            installed: None,
            options: Vec::new(),
            last_started: None,
            running: false,
            failures_in_a_row: 0,
        }
    }
}

impl TaskRecord {
    pub fn path(state: &State, task: Task) -> PathBuf {
        state.ocm_dir().join(format!("schedule/{task}.json"))
    }

    /// A damaged record counts as none, and the next run replaces it.
    pub fn read(state: &State, task: Task) -> Option<Self> {
        read_json5::<Self>(&Self::path(state, task))
            .ok()
            .flatten()
            .filter(|record| record.version == FORMAT_VERSION)
    }

    /// The run that never came. One missed run of a frequent task is a reboot, not a lapse.
    fn missed(&self, when: &When, now: Time) -> Option<Time> {
        let due = when.next_after(self.last_started.max(self.installed)?)?;
        let patience_ends = when.next_after(due)?.min(due.plus(DAY)).plus(HOUR);
        (now > patience_ends).then_some(due)
    }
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
        .filter_map(|task| lapse(state, task, &TaskRecord::read(state, task)?, now))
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
        let asked_for = matches!(task, Task::Health | Task::Window).then_some(flag.as_str());
        let options = record
            .options
            .iter()
            .map(String::as_str)
            .chain(asked_for.filter(|_| record.installed.is_none()));
        let words: Vec<_> = ["schedule", "--install"]
            .into_iter()
            .chain(options)
            .collect();
        return Some(Lapse {
            check: "schedule-stopped",
            message,
            fix: state.command(&words),
        });
    }
    (record.failures_in_a_row >= FAILURES_WORTH_A_WARNING).then(|| Lapse {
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
