//! Keeps the records by which `doctor` sees whether the schedule works.
use super::{Task, TaskRecord, lines::Line};
use crate::{
    apply::disk,
    openclaw::state::State,
    support::{error::Result, exit::Exit, time::Time},
};

/// `lines` are all that the crontab now holds for this state folder.
pub fn note_installed(state: &State, lines: &[Line], options: &[String], now: Time) -> Result<()> {
    Task::ALL
        .into_iter()
        .try_for_each(|task| match lines.iter().find(|line| line.task == task) {
            Some(line) => update(state, task, |record| {
                record.when = Some(line.when.clone());
                record.installed = Some(now);
                record.options = options.to_vec();
            }),
            None => disk::remove(&TaskRecord::path(state, task)),
        })
}

pub fn note_start(state: &State, task: Task, now: Time) -> Result<()> {
    update(state, task, |record| {
        record.failures_in_a_row = record
            .failures_in_a_row
            .saturating_add(record.running.into());
        record.running = true;
        record.last_started = Some(now);
    })
}

/// A run that found something for a person to do has still done its work.
pub fn note_end(state: &State, task: Task, exit: Exit) -> Result<()> {
    update(state, task, |record| {
        record.running = false;
        record.failures_in_a_row = if exit >= Exit::Failed {
            record.failures_in_a_row.saturating_add(1)
        } else {
            0
        };
    })
}

fn update(state: &State, task: Task, change: impl FnOnce(&mut TaskRecord)) -> Result<()> {
    let mut record = TaskRecord::read(state, task).unwrap_or_default();
    change(&mut record);
    disk::replace_own_json(&TaskRecord::path(state, task), &record, state.owner)
}
