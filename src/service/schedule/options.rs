//! Decides which tasks are scheduled, when, and with which arguments.
use super::{DUE_WITHIN, Task};
use crate::{
    config::{ArchiveJob, NotifyTarget, ScheduleSettings, Timing, When},
    support::error::Result,
};

/// A weekly run outwaits any other, so that a long archive does not cost the cleanup.
const WEEKLY_QUEUE: &str = "12h";
/// The window gives up before its next run begins.
const WINDOW_QUEUE: &str = "5m";

/// What the command line asks of the schedule.
pub struct ScheduleFlags {
    pub health: bool,
    pub recover: bool,
    pub window: bool,
    pub max_tokens: Option<u64>,
    pub notify: Vec<NotifyTarget>,
}

pub struct ScheduleOptions<'a> {
    pub flags: &'a ScheduleFlags,
    pub agent: Option<&'a str>,
    pub settings: &'a ScheduleSettings,
    pub archive_job: Option<&'a ArchiveJob>,
}

impl ScheduleOptions<'_> {
    pub fn recovers(&self) -> bool {
        self.flags.recover || self.settings.recover.0
    }

    /// The job file, where it and not the config has the say on the archive's line.
    pub fn deciding_job(&self) -> Option<&ArchiveJob> {
        self.archive_job.filter(|_| self.settings.archive.is_none())
    }

    /// `None` for a task that is not wanted.
    pub fn when(&self, task: Task) -> Result<Option<When>> {
        let (by_flag, unless_off) = match task {
            Task::Archive | Task::Cleanup => (false, true),
            Task::Health => (
                self.flags.health || self.flags.recover,
                self.settings.recover.0,
            ),
            Task::Window => (
                self.flags.window || self.flags.max_tokens.is_some(),
                self.settings.max_tokens.is_some(),
            ),
        };
        if let (Task::Archive, Some(job)) = (task, self.deciding_job()) {
            return if job.enabled {
                Ok(job.when()?.or(Some(task.usual_time())))
            } else {
                Ok(None)
            };
        }
        Ok(match task.timing(self.settings) {
            Some(Timing::At(when)) => Some(when.clone()),
            Some(Timing::Usual) => Some(task.usual_time()),
            Some(Timing::Off) => by_flag.then(|| task.usual_time()),
            None => (by_flag || unless_off).then(|| task.usual_time()),
        })
    }

    pub fn arguments(&self, task: Task) -> Vec<String> {
        let fixed: &[&str] = match task {
            Task::Archive => &["archive", "--queue", WEEKLY_QUEUE],
            Task::Cleanup => &["cleanup", "--queue", WEEKLY_QUEUE],
            Task::Health if self.recovers() => &["health", "--recover"],
            Task::Health => &["health"],
            Task::Window => &[
                "cleanup",
                "--due-within",
                DUE_WITHIN,
                "--queue",
                WINDOW_QUEUE,
            ],
        };
        let budget = self
            .flags
            .max_tokens
            .or(self.settings.max_tokens.map(|tokens| tokens.0))
            .filter(|_| task == Task::Window);
        fixed
            .iter()
            .map(|&word| word.to_owned())
            .chain(valued_options(self.flags, self.agent, budget))
            .collect()
    }
}

/// The options that would ask for the same lines again.
pub fn options(flags: &ScheduleFlags, agent: Option<&str>) -> Vec<String> {
    let switches = [
        ("--health", flags.health),
        ("--recover", flags.recover),
        ("--window", flags.window),
    ];
    let given = switches
        .into_iter()
        .filter(|(_, is_given)| *is_given)
        .map(|(switch, _)| switch.to_owned());
    given
        .chain(valued_options(flags, agent, flags.max_tokens))
        .collect()
}

fn valued_options(
    flags: &ScheduleFlags,
    agent: Option<&str>,
    budget: Option<u64>,
) -> impl Iterator<Item = String> {
    let budget = budget.map(|tokens| ["--max-tokens".to_owned(), tokens.to_string()]);
    let agent = agent.map(|agent| ["--agent".to_owned(), agent.to_owned()]);
    let targets = flags
        .notify
        .iter()
        .map(|target| ["--notify".to_owned(), target.to_string()]);
    budget.into_iter().chain(agent).chain(targets).flatten()
}
