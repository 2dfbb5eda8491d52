//! Decides which tasks are scheduled, when, and with which arguments.
use super::{DUE_WITHIN, Task};
use crate::{
    config::{ArchiveJob, NotifyTarget, ScheduleSettings, Timing, When},
    support::error::Result,
};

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
    /// Only where the config leaves the archive's time to it.
    pub archive_job: Option<&'a ArchiveJob>,
}

impl ScheduleOptions<'_> {
    pub fn recovers(&self) -> bool {
        self.flags.recover || self.settings.recover.0
    }

    /// `None` for a task that is not wanted.
    pub fn when(&self, task: Task) -> Result<Option<When>> {
        let Self {
            flags, settings, ..
        } = self;
        let (by_flag, by_default) = match task {
            Task::Archive => match self.archive_job {
                Some(job) if job.enabled => return Ok(job.when()?.or(Some(task.usual_time()))),
                job => (false, job.is_none()),
            },
            Task::Cleanup => (false, true),
            Task::Health => (flags.health || flags.recover, settings.recover.0),
            Task::Window => (
                flags.window || flags.max_tokens.is_some(),
                settings.max_tokens.is_some(),
            ),
        };
        Ok(match task.timing(settings) {
            Some(Timing::At(when)) => Some(when.clone()),
            Some(Timing::Off) if !by_flag => None,
            None if !by_flag && !by_default => None,
            _ => Some(task.usual_time()),
        })
    }

    pub fn arguments(&self, task: Task) -> Vec<String> {
        let mut budget = None;
        let command = match task {
            // A weekly run outwaits any other, so that a long archive does not cost the cleanup.
            Task::Archive | Task::Cleanup => format!("{task} --queue 12h"),
            Task::Health if self.recovers() => "health --recover".to_owned(),
            Task::Health => "health".to_owned(),
            Task::Window => {
                budget = self
                    .flags
                    .max_tokens
                    .or(self.settings.max_tokens.map(|tokens| tokens.0));
                format!("cleanup --due-within {DUE_WITHIN} --queue 5m")
            }
        };
        self.flags.words(command.split(' '), self.agent, budget)
    }
}

impl ScheduleFlags {
    /// The options that would ask for the same lines again.
    pub fn as_typed(&self, agent: Option<&str>) -> Vec<String> {
        let switches = [
            ("--health", self.health),
            ("--recover", self.recover),
            ("--window", self.window),
        ];
        let given = switches.into_iter().filter(|switch| switch.1);
        self.words(given.map(|switch| switch.0), agent, self.max_tokens)
    }

    fn words<'a>(
        &self,
        first: impl Iterator<Item = &'a str>,
        agent: Option<&str>,
        budget: Option<u64>,
    ) -> Vec<String> {
        let mut words: Vec<_> = first.map(String::from).collect();
        if let Some(tokens) = budget {
            words.extend(["--max-tokens".into(), tokens.to_string()]);
        }
        if let Some(agent) = agent {
            words.extend(["--agent".into(), agent.into()]);
        }
        for target in &self.notify {
            words.extend(["--notify".into(), target.to_string()]);
        }
        words
    }
}
