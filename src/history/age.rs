//! Tells how old each run is at least. One run under a wrong clock must neither delete a fresh backup nor stop all purging.
use std::{fs, time::Duration};

use serde::{Deserialize, Serialize};

use super::{Change, RunRecord, started_at};
use crate::support::time::Time;

/// A clock that nobody can set. It counts from a boot, and only Linux names those.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Uptime {
    boot: String,
    millis: u64,
}

impl Uptime {
    pub fn now() -> Option<Self> {
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
        #[cfg(target_os = "linux")]
        let clock = rustix::time::ClockId::Boottime;
        #[cfg(not(target_os = "linux"))]
        let clock = rustix::time::ClockId::Monotonic;
        let since = Duration::try_from(rustix::time::clock_gettime(clock)).ok()?;
        Some(Self {
            boot: boot.trim().to_owned(),
            millis: since.as_millis() as u64,
        })
    }
}

pub struct Clocks {
    pub now: Time,
    /// A time that has certainly come, by the word of an earlier run.
    pub confirmed: Time,
    pub uptime: Option<Uptime>,
}

impl Clocks {
    /// For runs that are oldest first.
    pub fn ages(&self, runs: &[RunRecord]) -> Vec<Duration> {
        let mut of_the_next = Duration::ZERO;
        let mut ages: Vec<_> = Vec::new();
        for run in runs.iter().rev() {
            of_the_next = self.age(run).unwrap_or(of_the_next);
            ages.push(of_the_next);
        }
        ages.reverse();
        ages
    }

    /// `None` for a run that is dated in the future.
    fn age(&self, run: &RunRecord) -> Option<Duration> {
        if let (Some(then), Some(now)) = (&run.uptime, &self.uptime)
            && then.boot == now.boot
        {
            return Some(Duration::from_millis(
                now.millis.saturating_sub(then.millis),
            ));
        }
        // Under a clock that was behind, a run still came after the one before it and after its sessions' messages.
        let last_active = run
            .changes
            .iter()
            .filter_map(Change::rewrite)
            .map(|change| change.last_active);
        let bounds = last_active
            .chain(started_at(&run.id))
            .filter(|time| *time <= self.now);
        let made = bounds.fold(run.started, Time::max);
        if made > self.now {
            None
        } else {
            Some(self.confirmed.min(self.now).since(made))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::support::time::DAY;

    fn day(number: u32) -> Time {
        Time::parse("2027-01-01").unwrap().plus(DAY * number)
    }

    fn run(id: Time, started: Time) -> RunRecord {
        RunRecord {
            id: id.format("%Y%m%d-%H%M%S-%3f"),
            started,
            ..RunRecord::default()
        }
    }

    fn days(now: Time, confirmed: Time, runs: &[RunRecord]) -> Vec<u64> {
        let ages = Clocks {
            now,
            confirmed,
            uptime: None,
        }
        .ages(runs);
        ages.iter()
            .map(|age| age.as_secs() / DAY.as_secs())
            .collect()
    }

    #[test]
    fn a_clock_that_jumps_ahead_makes_nothing_older() {
        assert_eq!(days(day(9000), day(10), &[run(day(10), day(10))]), [0]);
    }

    #[test]
    fn a_run_under_a_clock_that_was_behind_is_no_older_than_the_one_before() {
        let runs = [run(day(8), day(8)), run(day(8), Time(1))];
        assert_eq!(days(day(10), day(10), &runs), [2, 2]);
    }

    #[test]
    fn a_run_dated_in_the_future_ages_with_the_next() {
        let runs = [run(day(9000), day(9000)), run(day(9000), day(5))];
        assert_eq!(days(day(50), day(50), &runs), [45, 45]);
    }

    #[test]
    fn within_one_boot_the_date_does_not_matter() {
        let uptime = |millis| {
            Some(Uptime {
                boot: "boot".into(),
                millis,
            })
        };
        let clocks = Clocks {
            now: day(9000),
            confirmed: day(9000),
            uptime: uptime(5000),
        };
        let runs = [RunRecord {
            uptime: uptime(2000),
            ..run(day(0), day(0))
        }];
        assert_eq!(clocks.ages(&runs), [Duration::from_secs(3)]);
    }
}
