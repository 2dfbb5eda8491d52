//! The end of a scheduled run: each target hears what it has not heard yet, and the monitor is pinged.
use serde::Serialize;

use crate::{
    commands::Call,
    config::NotifyTarget,
    openclaw::{secrets::Secrets, state::State},
    report::schedule_run::{RunReport, TaskRow},
    service::{
        notify::{self, Notification},
        schedule::{
            alarms::{Alarm, News},
            memory::Memory,
        },
    },
    support::{error::Problem, time::Time},
};

/// What a webhook gets.
#[derive(Serialize)]
struct Body<'a> {
    #[serde(flatten)]
    news: &'a News,
    tasks: &'a [TaskRow],
    errors: &'a [Problem],
}

pub fn has_targets(given: &[NotifyTarget], state: &State) -> bool {
    !notify::targets(given, &[state]).is_empty()
}

pub fn tell(
    call: &Call,
    given: &[NotifyTarget],
    state: &State,
    memory: &mut Memory,
    events: &[String],
    report: &mut RunReport,
) {
    let now = Time::now();
    let mut open = memory.alarms();
    let mut undelivered = Vec::new();
    for (target, _) in notify::targets(given, &[state]) {
        let listener = memory.listener(target);
        listener.queue(events);
        let (news, after) = listener.news(&open, now);
        let lines = news.lines();
        let delivered = if lines.is_empty() {
            Ok(())
        } else {
            let body = Body {
                news: &news,
                tasks: &report.tasks,
                errors: &report.errors,
            };
            notify::deliver(
                target,
                &Notification::new("schedule", &[state], &body, lines, &[]),
                state,
                &call.env,
            )
        };
        match delivered {
            Ok(()) => *listener = after,
            // The next run tries again.
            Err(problem) => undelivered.push(problem),
        }
    }
    if let Some(monitor) = &state.settings.schedule.ping {
        let has_failed = !report.errors.is_empty() || !undelivered.is_empty();
        undelivered
            .extend(notify::ping(&monitor.0, has_failed, &Secrets::new(state, &call.env)).err());
    }

    report.open = open.iter().map(|alarm| alarm.text.clone()).collect();
    report.open.sort();
    report.open.dedup();

    open.extend(undelivered.iter().map(Alarm::of_problem));
    (report.news, memory.output) = memory.output.news(&open, now);
    report.errors.extend(undelivered);
}
