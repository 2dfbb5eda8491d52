//! `--show sessions` and `--show jobs`: a row for each.
use std::io;

use super::{
    StatsReport,
    cells::{or_dash, percent, price, tokens},
    drivers::share,
    rows::{JobRow, SessionStats},
    view::StatsView,
};
use crate::{
    openclaw::jobs::RunStatus,
    report::{
        RED, YELLOW, paint,
        table::{Cell, name},
    },
    support::text::{count, size},
};

impl StatsView<'_> {
    pub fn sessions(&mut self) -> io::Result<()> {
        let report = self.report;
        self.list(
            &SESSION_HEADINGS,
            report.sessions.rows().map(|row| session_row(row, report)),
        )?;
        self.note("~ marks an estimate. A wider terminal, or a pipe, gets more columns.")
    }

    pub fn jobs(&mut self) -> io::Result<()> {
        self.list(&JOB_HEADINGS, self.report.jobs.iter().map(job_row))
    }
}

/// Where room is short, the optional columns go from the right.
pub const SESSION_HEADINGS: [&str; 12] = [
    "SESSION",
    ">SIZE",
    ">CONTEXT",
    ">FULL",
    ">COST",
    ">FAILED?",
    ">TURNS?",
    ">S/TURN?",
    "CHANNEL?",
    "KIND?",
    ">NEXT TIER?",
    ">GROWTH?",
];

pub fn session_row(row: SessionStats, report: &StatsReport) -> Vec<Cell> {
    let old = if row.live { "" } else { " (old)" };
    let mark = if row.context_is_estimate == Some(true) {
        "~"
    } else {
        ""
    };
    vec![
        name(&(report.label(row.agent, row.name) + old)),
        size(row.bytes).into(),
        or_dash(row.context_tokens.map(|it| format!("{mark}{}", tokens(it)))),
        or_dash(row.window_share.map(|share| match share {
            0.8.. => paint(RED, &percent(share)),
            0.5.. => paint(YELLOW, &percent(share)),
            _ => percent(share),
        })),
        price(&row.spent).into(),
        failed_share(row.failed_replies.unwrap_or(0), row.replies.unwrap_or(0)),
        or_dash(row.turns.map(count)),
        or_dash(row.seconds_per_turn.map(seconds)),
        name(row.channel.unwrap_or("-")),
        row.kind.name().into(),
        or_dash(row.days_to_next_tier.map(|days| match days {
            1000.. => "years".into(),
            _ => format!("in {days} d"),
        })),
        or_dash(
            row.bytes_per_day
                .filter(|&bytes| bytes > 0)
                .map(|bytes| format!("{}/d", size(bytes))),
        ),
    ]
}

fn failed_share(failed: usize, all: usize) -> Cell {
    or_dash(share(failed as u64, all as u64).map(|share| red_if(failed > 0, percent(share))))
}

pub const JOB_HEADINGS: [&str; 11] = [
    "JOB",
    ">RUNS",
    ">FAILED",
    ">TIMEOUTS",
    ">LAST",
    "TREND",
    ">COST",
    "TARGET?",
    ">LIMIT?",
    ">SESSION?",
    "SCHEDULE?",
];

pub fn job_row(row: &JobRow) -> Vec<Cell> {
    let ran = row
        .history
        .iter()
        .filter(|run| run.outcome != RunStatus::Skipped);
    let last = ran.clone().next_back();
    let off = if row.enabled { "" } else { " (off)" };
    vec![
        name(&format!("{}{off}", row.name)),
        count(row.runs).into(),
        failed_share(row.timeouts + row.failures, row.ran()),
        red_if(row.timeouts > 0, count(row.timeouts)).into(),
        or_dash(
            last.and_then(|run| Some(red_if(run.outcome != RunStatus::Ok, seconds(run.seconds?)))),
        ),
        Cell::Trend(ran.filter_map(|run| run.seconds).collect()),
        price(&row.spent).into(),
        name(row.target.as_deref().unwrap_or("-")),
        or_dash(row.timeout_seconds.map(seconds)),
        or_dash(row.session_bytes.map(size)),
        name(&row.schedule),
    ]
}

fn red_if(is_bad: bool, text: String) -> String {
    if is_bad { paint(RED, &text) } else { text }
}

fn seconds(seconds: f64) -> String {
    format!("{seconds:.*} s", usize::from(seconds < 9.95))
}
