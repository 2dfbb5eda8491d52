//! How long a service has been bad, and when it is restarted.
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Condition;
use crate::support::time::{DAY, MINUTE, Time};

const FIRST_BACKOFF: Duration = MINUTE.saturating_mul(30);
const LONGEST_BACKOFF: Duration = DAY;
/// Two bad checks further apart than this say nothing of the time between them.
const LONGEST_GAP: Duration = DAY.saturating_mul(2);

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outage {
    pub since: Time,
    last_seen: Time,
    pub restarts: u32,
    pub last_restart: Option<Time>,
    /// The service is back, and nobody has been told yet.
    #[serde(default)]
    pub is_over: bool,
}

impl Outage {
    fn beginning(now: Time) -> Self {
        Self {
            since: now,
            last_seen: now,
            ..Self::default()
        }
    }

    pub fn over(self) -> Self {
        Self {
            is_over: true,
            ..self
        }
    }
}

/// The outage that a check at `now` leaves on record.
pub fn outage_after(earlier: Option<Outage>, condition: Condition, now: Time) -> Option<Outage> {
    match condition {
        Condition::Up => earlier.map(Outage::over),
        Condition::Resting => None,
        // A crash loop passes through these, and must not start the count afresh.
        Condition::Starting | Condition::Unknown => earlier,
        Condition::Down | Condition::Broken => {
            let mut outage = earlier
                .filter(|outage| {
                    !outage.is_over
                        && outage.last_seen <= now
                        && now.since(outage.last_seen) <= LONGEST_GAP
                })
                .unwrap_or(Outage::beginning(now));
            outage.last_seen = now;
            Some(outage)
        }
    }
}

pub fn restart_due(outage: &Outage, after: Duration) -> Time {
    let doublings = 2u32.saturating_pow(outage.restarts.saturating_sub(1));
    let backoff = FIRST_BACKOFF.saturating_mul(doublings).min(LONGEST_BACKOFF);
    outage
        .last_restart
        .map_or(outage.since.plus(after), |restart| restart.plus(backoff))
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Time = Time(1_800_000_000_000);

    #[test]
    fn each_vain_restart_doubles_the_wait_up_to_a_day() {
        let minutes = [1, 2, 3, 6, 7, 500].map(|restarts| {
            let mut outage = Outage::beginning(START);
            outage.restarts = restarts;
            outage.last_restart = Some(START);
            restart_due(&outage, MINUTE).since(START).as_secs() / 60
        });
        assert_eq!(minutes, [30, 60, 120, 960, 1440, 1440]);
    }

    #[test]
    fn a_bad_check_of_long_ago_or_from_the_future_does_not_count() {
        for now in [START.plus(DAY * 30), START.minus(DAY)] {
            let outage = outage_after(Some(Outage::beginning(START)), Condition::Down, now);
            assert_eq!(outage, Some(Outage::beginning(now)));
        }
    }

    #[test]
    fn a_start_between_two_crashes_keeps_the_count() {
        let starting = outage_after(
            Some(Outage::beginning(START)),
            Condition::Starting,
            START.plus(MINUTE),
        );
        let crashed = outage_after(starting, Condition::Down, START.plus(MINUTE * 2));
        assert_eq!(crashed.map(|outage| outage.since), Some(START));
    }
}
