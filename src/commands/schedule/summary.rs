//! The week's summary: the routine changes that scheduled runs have kept quiet about, and what they saved.
use std::collections::BTreeSet;

use crate::{
    cli::stats::StatsArgs,
    commands::{Call, stats},
    history::{self, Change, RunRecord},
    openclaw::{select::covers, state::State},
    report::{Report, stats::StatsReport},
    service::schedule::alarms::TaskResult,
    stats::{Savings, usage::dollars},
    support::{
        error::Result,
        text::{count, plural, size},
        time::DAY,
    },
};

pub fn of_week(call: &Call, flags: &StatsArgs, state: &State) -> Result<TaskResult> {
    // `stats` reports the records that cannot be read.
    let (mut runs, _) = history::read_runs(state);
    runs.retain(|run| call.env.started.since(run.started) <= DAY * 7);
    let changes = changes(&runs, call.agent());
    stats::with_report(call, flags, |report| {
        let mut result = TaskResult::default();
        if !changes.is_empty() || report.savings.tokens_saved > 0 {
            result.events.push("In the last 7 days:".to_owned());
            result.events.extend(saved(&report.savings));
            result.events.extend(changes);
            result.events.extend(figures(report));
        }
        if !result.events.is_empty() && !report.errors().is_empty() {
            let command = state.command(&["stats"]);
            result.events.push(format!(
                "Some files could not be counted; `{command}` names them."
            ));
        }
        result
    })
}

fn changes(runs: &[RunRecord], agent: Option<&str>) -> Vec<String> {
    let mut cleaned = BTreeSet::new();
    let mut cleanups = 0;
    let mut sessions = 0;
    let mut leftovers = 0;
    for run in runs {
        for change in run
            .changes
            .iter()
            .filter(|change| covers(agent, change.agent()))
        {
            match (&*run.command, change) {
                ("cleanup", Change::Rewrite(rewrite)) => {
                    cleaned.insert((&rewrite.agent, &rewrite.id));
                    cleanups += 1;
                }
                ("archive", Change::Archived(moved)) if moved.is_leftover => leftovers += 1,
                ("archive", Change::Archived(_)) => sessions += 1,
                _ => {}
            }
        }
    }
    let mut lines = Vec::new();
    if cleanups > 0 {
        lines.push(format!(
            "Made {} of {}.",
            plural(cleanups, "cleanup"),
            plural(cleaned.len(), "session")
        ));
    }
    if sessions + leftovers > 0 {
        lines.push(format!(
            "Archived {} and {}.",
            plural(sessions, "session"),
            plural(leftovers, "leftover")
        ));
    }
    lines
}

fn saved(savings: &Savings) -> Option<String> {
    if savings.tokens_saved == 0 {
        return None;
    }
    let worth = savings
        .cost_saved
        .map(|cost| format!(", worth {}", dollars(cost)));
    Some(format!(
        "Cleanups saved about {} tokens{}.",
        count(savings.tokens_saved),
        worth.unwrap_or_default()
    ))
}

fn figures(report: &StatsReport) -> Vec<String> {
    let savings = &report.savings;
    let spent = &report.totals.spent;
    let cost = match spent.unpriced_calls {
        _ if spent.calls == 0 => String::new(),
        0 => format!(", for {}", dollars(spent.cost.dollars())),
        unpriced if unpriced == spent.calls => ", with no price recorded".to_owned(),
        _ => format!(", for at least {}", dollars(spent.cost.dollars())),
    };
    vec![
        format!(
            "The agents used {} tokens{cost}.",
            count(spent.tokens.total())
        ),
        format!("Backups take {}.", size(savings.backed_up)),
    ]
}
