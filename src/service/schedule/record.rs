//! `<state>/ocm/schedule/TASK.json`: how a task's scheduled runs have gone.
//!
//! The audit logs cannot tell: a run by hand looks the same there, and a run
//! that stops at a faulty config leaves no line.
use std::{path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};

use super::{Task, options::Planned};
use crate::{
    apply::disk,
    config::{Timing, When},
    openclaw::state::State,
    service::records,
    support::{
        error::Result,
        text,
        time::{DAY, HOUR, MINUTE, Time},
    },
};

const FAILURES_WORTH_A_WARNING: u64 = 2;
const USUAL_GAP: Duration = MINUTE.saturating_mul(10);

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskRecord {
    /// `None` for a task of each run, and for a line that was pasted by hand.
    pub when: Option<When>,
    installed: Option<Time>,
    /// When a run first knew of a task that no `--install` has noted.
    first_seen: Option<Time>,
    /// The options of that `--install` or run. Another without them would drop tasks.
    options: Vec<String>,
    pub is_by_flag: bool,
    pub last_started: Option<Time>,
    /// Still set at the next start, it means that the run was killed.
    pub running: bool,
    pub failures_in_a_row: u64,
}

pub fn folder(state: &State) -> PathBuf {
    state.ocm_dir().join("schedule")
}

fn path(state: &State, task: Task) -> PathBuf {
    folder(state).join(format!("{task}.json"))
}

impl TaskRecord {
    pub fn read(state: &State, task: Task) -> Option<Self> {
        records::read(&path(state, task))
    }

    pub fn write(&self, state: &State, task: Task) -> Result<()> {
        records::write(&path(state, task), self, state)
    }

    pub fn remove(state: &State, task: Task) -> Result<()> {
        disk::remove(&path(state, task))
    }

    /// Takes in how the task is planned now, and returns whether that is new.
    pub fn follow(&mut self, planned: &Planned, options: &[String], now: Time) -> bool {
        let is_new = self.since().is_none();
        if is_new {
            self.first_seen = Some(now);
            self.options = options.to_vec();
        }
        let has_changed = self.when != planned.when || self.is_by_flag != planned.is_by_flag;
        self.when = planned.when.clone();
        self.is_by_flag = planned.is_by_flag;
        is_new || has_changed
    }

    fn since(&self) -> Option<Time> {
        self.last_started.or(self.installed).or(self.first_seen)
    }

    /// A time that has passed where the task is due, or was missed.
    pub fn next_run(&self, task: Task, now: Time) -> Option<Time> {
        let since = self.since().unwrap_or(now);
        let only_looks = matches!(task, Task::Health | Task::Doctor);
        let clock_went_back = since > now.plus(HOUR);
        match &self.when {
            Some(_) if clock_went_back || only_looks && self.last_started.is_none() => Some(now),
            Some(_) if self.running && self.failures_in_a_row == 0 => Some(now),
            Some(when) => when.next_after(since),
            None => Some(now),
        }
    }

    pub fn start(&mut self, now: Time) {
        self.failures_in_a_row += u64::from(self.running);
        self.running = true;
        self.last_started = Some(now);
    }

    /// A run that found something for a person to do has not failed.
    pub fn end(&mut self, has_failed: bool) {
        self.running = false;
        self.failures_in_a_row = if has_failed {
            self.failures_in_a_row + 1
        } else {
            0
        };
    }

    /// The run that never came. One missed run of a frequent task is a reboot, not a lapse.
    fn missed(&self, when: Option<&When>, now: Time) -> Option<Time> {
        let next_after =
            |time: Time| when.map_or(Some(time.plus(USUAL_GAP)), |when| when.next_after(time));
        let due = next_after(self.since().max(self.installed)?)?;
        // How often a loop or somebody's own timer calls is not known.
        let is_own_timer = self.installed.is_none() && self.first_seen.is_some();
        let patience_ends = if is_own_timer {
            due.plus(DAY)
        } else {
            next_after(due)?.min(due.plus(DAY))
        };
        (now > patience_ends.plus(HOUR)).then_some(due)
    }
}

/// `plan` is all that is now scheduled for this state folder.
pub fn note_installed(
    state: &State,
    plan: &[Planned],
    options: &[String],
    now: Time,
) -> Result<()> {
    for task in Task::ALL {
        let Some(planned) = plan.iter().find(|planned| planned.task == task) else {
            TaskRecord::remove(state, task)?;
            continue;
        };
        let mut record = TaskRecord::read(state, task).unwrap_or_default();
        record.follow(planned, options, now);
        record.installed = Some(now);
        record.options = options.to_vec();
        record.write(state, task)?;
    }
    Ok(())
}

/// A scheduled task that is not doing its work.
#[derive(Debug)]
pub struct Lapse {
    /// `schedule-stopped` or `schedule-failing`.
    pub check: &'static str,
    pub message: String,
    pub fix: String,
}

/// Empty where nothing was ever scheduled. A timer that has stopped is one lapse, however many tasks wait for it.
pub fn lapses(state: &State, now: Time) -> Vec<Lapse> {
    let records = Task::ALL
        .into_iter()
        .filter_map(|task| Some((task, TaskRecord::read(state, task)?)));
    let records: Vec<_> = records.collect();
    let first_missed = records
        .iter()
        .filter_map(|(task, record)| {
            Some((
                record.missed(time_of(state, *task, record).as_ref(), now)?,
                *task,
                record,
            ))
        })
        .min_by_key(|(due, ..)| *due);
    if let Some((due, task, record)) = first_missed {
        return vec![stopped(state, task, record, due, now)];
    }
    records
        .iter()
        .filter(|(_, record)| record.failures_in_a_row >= FAILURES_WORTH_A_WARNING)
        .map(|(task, record)| Lapse {
            check: "schedule-failing",
            message: format!(
                "the scheduled {task} task has failed {} times in a row; run it by hand to see why",
                record.failures_in_a_row
            ),
            fix: state.command(by_hand(*task)),
        })
        .collect()
}

fn time_of(state: &State, task: Task, record: &TaskRecord) -> Option<When> {
    match (&record.when, task.timing(&state.settings.schedule)) {
        (Some(when), _) | (None, Some(Timing::At(when))) => Some(when.clone()),
        (None, _) => task.usual_time(),
    }
}

pub fn by_hand(task: Task) -> &'static [&'static str] {
    match task {
        Task::Health => &["health"],
        Task::Window => &["cleanup", "--due-within", "15m"],
        Task::Idle | Task::Cleanup => &["cleanup"],
        Task::Archive => &["archive"],
        Task::Doctor => &["doctor"],
        Task::Summary => &["stats"],
    }
}

fn stopped(state: &State, task: Task, record: &TaskRecord, due: Time, now: Time) -> Lapse {
    let last = record.last_started.map_or_else(
        || "has never run".to_owned(),
        |time| format!("last ran {} ago", text::rough(now.since(time))),
    );
    let mut words = vec!["schedule", "--install"];
    words.extend(record.options.iter().map(String::as_str));
    if task == Task::Health && record.options.is_empty() && record.installed.is_none() {
        words.push("--health");
    }
    Lapse {
        check: "schedule-stopped",
        message: format!(
            "the scheduled {task} task {last}, and was due at {}; check that cron, the timer or the loop is running",
            due.minute()
        ),
        fix: state.command(&words),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// On a minute, in every time zone.
    const START: Time = Time(1_800_000_000_000);

    fn first_seen(task: Task, when: &str) -> TaskRecord {
        let planned = Planned {
            task,
            when: when.parse().ok(),
            is_by_flag: false,
        };
        let mut record = TaskRecord::default();
        record.follow(&planned, &[], START);
        record
    }

    /// Runs the task if it is due, and returns whether it was.
    fn run(record: &mut TaskRecord, task: Task, now: Time) -> bool {
        let is_due = record.next_run(task, now).unwrap() <= now;
        if is_due {
            record.start(now);
            record.end(false);
        }
        is_due
    }

    #[test]
    fn a_weekly_task_waits_for_its_day_and_is_made_up_once() {
        let mut record = first_seen(Task::Archive, "0 2 * * 0");
        let after_a_sleep = START.plus(DAY * 30);
        let runs = [START, after_a_sleep, after_a_sleep.plus(MINUTE)]
            .map(|now| run(&mut record, Task::Archive, now));
        assert_eq!(runs, [false, true, false]);
    }

    #[test]
    fn a_timer_that_is_late_by_varying_fractions_skips_and_repeats_nothing() {
        let mut random = fastrand::Rng::with_seed(3);
        let mut record = first_seen(Task::Doctor, "*/5 * * * *");
        let calls =
            (0..500).map(|minute| Time(START.plus(MINUTE * minute).0 + random.i64(0..3000)));
        assert_eq!(
            calls
                .filter(|now| run(&mut record, Task::Doctor, *now))
                .count(),
            100
        );
    }

    #[test]
    fn a_task_that_was_killed_or_ran_in_the_future_is_due() {
        let mut record = first_seen(Task::Archive, "0 2 * * 0");
        record.start(START);
        assert!(run(&mut record, Task::Archive, START.plus(MINUTE)));
        assert!(run(&mut record, Task::Archive, START.minus(DAY * 365)));
    }
}
