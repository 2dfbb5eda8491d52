//! Decides which tasks are scheduled, when, and with which arguments.
use std::time::Duration;

use super::Task;
use crate::{
    config::{ArchiveJob, NotifyTarget, Timing, When},
    openclaw::state::State,
    support::{
        error::Result,
        time::{MINUTE, Time},
    },
};

const USUAL_MINUTES: u64 = 10;
/// By then most providers have dropped their prompt cache, so a cleanup costs nothing.
const USUAL_IDLE: Duration = MINUTE.saturating_mul(5);

/// What the command line asks of the schedule.
#[derive(Default)]
pub struct ScheduleFlags {
    pub health: bool,
    pub recover: bool,
    pub window: bool,
    pub max_tokens: Option<u64>,
    pub notify: Vec<NotifyTarget>,
    pub agent: Option<String>,
    /// The time between two runs of a loop.
    pub every: Option<Duration>,
}

impl ScheduleFlags {
    /// The options that would ask for the same again. None of them is a secret.
    pub fn as_typed(&self) -> Vec<String> {
        let switches = [
            ("--health", self.health),
            ("--recover", self.recover),
            ("--window", self.window),
        ];
        let given = switches.into_iter().filter(|switch| switch.1);
        let mut words: Vec<_> = given.map(|switch| switch.0.to_owned()).collect();
        if let Some(tokens) = self.max_tokens {
            words.extend(["--max-tokens".into(), tokens.to_string()]);
        }
        if let Some(agent) = &self.agent {
            words.extend(["--agent".into(), agent.clone()]);
        }
        for target in &self.notify {
            if let NotifyTarget::Telegram(_) = target {
                words.extend(["--notify".into(), target.to_string()]);
            }
        }
        words
    }
}

#[derive(Debug, Clone)]
pub struct Planned {
    pub task: Task,
    /// `None` stands for each run.
    pub when: Option<When>,
    /// Only a flag asks for it, so a call without that flag does not know of it.
    pub is_by_flag: bool,
}

pub struct ScheduleOptions<'a> {
    flags: &'a ScheduleFlags,
    state: &'a State,
    /// Only where the config leaves the archive's time to it.
    pub archive_job: Option<ArchiveJob>,
}

impl<'a> ScheduleOptions<'a> {
    pub fn new(flags: &'a ScheduleFlags, state: &'a State) -> Self {
        Self {
            flags,
            state,
            archive_job: None,
        }
    }

    /// Where the archive's job file is faulty, the other tasks can still be planned.
    pub fn read_archive_job(&mut self) -> Result<()> {
        if self.state.settings.schedule.archive.is_none()
            && let Some(job) = ArchiveJob::load(&self.state.root)?
        {
            job.when()?;
            self.archive_job = Some(job);
        }
        Ok(())
    }

    pub fn recovers(&self) -> bool {
        self.flags.recover || self.state.settings.schedule.recover.0
    }

    pub fn plan(&self) -> Vec<Planned> {
        Task::ALL
            .into_iter()
            .filter_map(|task| self.planned(task))
            .collect()
    }

    fn planned(&self, task: Task) -> Option<Planned> {
        let settings = &self.state.settings.schedule;
        // Whoever has turned the cleanup off wants none, weekly or not.
        let cleans = !matches!(settings.cleanup, Some(Timing::Off));
        let job = self.archive_job.as_ref().filter(|_| task == Task::Archive);
        let by_default = match task {
            Task::Health => settings.recover.0,
            Task::Window => cleans || settings.max_tokens.is_some(),
            Task::Idle => cleans,
            Task::Archive => job.is_none_or(|job| job.enabled),
            Task::Cleanup | Task::Doctor | Task::Summary => true,
        };
        let by_flag = match task {
            Task::Health => self.flags.health || self.flags.recover,
            Task::Window => self.flags.window || self.flags.max_tokens.is_some(),
            _ => false,
        };
        let timing = task.timing(settings);
        let by_config = timing.map_or(by_default, |timing| !matches!(timing, Timing::Off));
        if !by_config && !by_flag {
            return None;
        }
        let when = match timing {
            Some(Timing::At(when)) => Some(when.clone()),
            _ => job.and_then(|job| job.when().ok()?).or(task.usual_time()),
        };
        Some(Planned {
            task,
            when,
            is_by_flag: !by_config,
        })
    }

    /// The minutes between two calls by a timer: fewer than usual where a task is due more often.
    pub fn minutes(&self, now: Time) -> u64 {
        let times = self.plan().into_iter().filter_map(|planned| planned.when);
        let gaps = times.filter_map(|when| {
            let next = when.next_after(now)?;
            let after = when.next_after(next)?;
            Some(
                after
                    .since(next)
                    .max(when.next_after(after)?.since(after))
                    .as_secs()
                    / 60,
            )
        });
        gaps.fold(USUAL_MINUTES, u64::min).max(1)
    }

    pub fn idle_after(&self) -> Duration {
        self.state
            .settings
            .schedule
            .idle_after
            .map_or(USUAL_IDLE, |span| span.0)
    }

    /// The command that does a task. The next run is never far off, so none waits long.
    pub fn arguments(&self, task: Task) -> Vec<String> {
        let command = match task {
            Task::Health if self.recovers() => "health --recover".to_owned(),
            Task::Health | Task::Doctor => task.to_string(),
            Task::Window => {
                // Further than the time between two runs.
                let ahead = self
                    .flags
                    .every
                    .unwrap_or_default()
                    .as_secs()
                    .max(USUAL_MINUTES * 60)
                    .saturating_mul(3)
                    / 2;
                let configured = self
                    .state
                    .settings
                    .schedule
                    .max_tokens
                    .map(|tokens| tokens.0);
                let budget = self
                    .flags
                    .max_tokens
                    .or(configured)
                    .map(|tokens| format!(" --max-tokens {tokens}"));
                format!(
                    "cleanup --due-within {ahead}s --wait 5s --queue 0s{}",
                    budget.unwrap_or_default()
                )
            }
            Task::Idle => format!(
                "cleanup --idle {}s --wait 0s --queue 0s",
                self.idle_after().as_secs()
            ),
            Task::Archive | Task::Cleanup => format!("{task} --queue 0s"),
            Task::Summary => "stats --since 7d".to_owned(),
        };
        command.split(' ').map(String::from).collect()
    }
}
