//! The default view, which fits a screen of 80 by 24 together with the prompt.
use std::io;

use super::parts::{
    JOB_HEADINGS, SESSION_HEADINGS, View, dollars, job_row, session_row, share_bar, tokens,
};
use crate::{
    report::{
        BOLD, paint,
        table::{Cell, name, sparkline},
    },
    stats::{Saving, disk::Share},
    support::{
        text::{count, plural, size},
        time::DAY,
    },
};

const LABEL_WIDTH: usize = 10;
const SHARE_ROWS: usize = 4;
const JOB_ROWS: usize = 3;
/// For sessions and jobs, with the jobs' heading and the blank line above it.
const LIST_LINES: usize = 9;
const TREND_DAYS: u32 = 30;

impl View<'_> {
    pub fn overview(&mut self, top: Option<usize>) -> io::Result<()> {
        let report = self.report;
        self.summary()?;
        if report.totals.sessions == 0 && report.jobs.is_empty() && report.sources.is_empty() {
            return Ok(());
        }
        self.is_started = true;
        self.top = SHARE_ROWS;
        self.shares_side_by_side()?;

        let jobs = report.jobs.len().min(JOB_ROWS);
        self.top = top.unwrap_or(LIST_LINES - if jobs > 0 { jobs + 2 } else { 0 });
        self.table(&SESSION_HEADINGS, report.sessions.rows().map(session_row))?;
        if jobs > 0 {
            self.top = top.unwrap_or(jobs);
            self.table(&JOB_HEADINGS, report.jobs.iter().map(job_row))?;
        }
        self.note("~ marks an estimate. For more, add --show bytes, usage, sessions, jobs or all.")
    }

    fn summary(&mut self) -> io::Result<()> {
        let report = self.report;
        let sessions = format!(
            "{} ({} live) hold {}; {}, {}",
            count(report.totals.sessions),
            count(report.totals.live_sessions),
            size(report.totals.bytes),
            plural(report.agents.len(), "agent"),
            plural(report.jobs.len(), "job")
        );
        self.line("Sessions", &sessions)?;
        self.line("Disk", &self.places())?;
        let [cleanup, archive] = [report.savings.cleanup, report.savings.archive].map(saving);
        self.line("To free", &format!("cleanup {cleanup}, archive {archive}"))?;
        let spending = report.spending();
        let room = self.env.columns.map_or(0, |columns| {
            columns.saturating_sub(LABEL_WIDTH + spending.len() + "   30 days".len())
        });
        self.line(
            "Spent",
            &(spending + &self.daily_trend(TREND_DAYS.min(room as u32))),
        )
    }

    /// The whole, then as many of its largest parts as fit.
    fn places(&self) -> String {
        let places = self.report.places();
        let room = self
            .env
            .columns
            .unwrap_or(usize::MAX)
            .saturating_sub(LABEL_WIDTH);
        let mut line = size(Share::sum(&places));
        for (at, place) in places.iter().enumerate() {
            let mark = if at == 0 { ':' } else { ',' };
            let part = format!("{mark} {} {}", place.name, size(place.bytes));
            if line.len() + part.len() > room {
                break;
            }
            line += &part;
        }
        line
    }

    fn line(&mut self, label: &str, text: &str) -> io::Result<()> {
        writeln!(
            self.out,
            "{}{text}",
            paint(BOLD, &format!("{label:LABEL_WIDTH$}"))
        )
    }

    /// The tokens of each of the last `days`; nothing where none were used.
    fn daily_trend(&self, days: u32) -> String {
        let days_ago = (0..days)
            .rev()
            .map(|ago| self.env.started.minus(ago * DAY).day());
        let trend: Vec<_> = days_ago
            .map(|day| self.report.days.iter().find(|row| row.day == day))
            .map(|row| row.map_or(0.0, |row| row.spent.tokens.total() as f64))
            .collect();
        if trend.iter().all(|&tokens| tokens == 0.0) {
            String::new()
        } else {
            format!("  {} {days} days", sparkline(&trend))
        }
    }

    fn shares_side_by_side(&mut self) -> io::Result<()> {
        let report = self.report;
        let contents = report.contents();
        let mut rows = Vec::new();
        for at in 0..contents.len().max(report.sources.len()) {
            let mut row = Vec::new();
            if let Some(it) = contents.get(at) {
                row.extend([
                    name(&it.name),
                    size(it.bytes).into(),
                    Cell::Bar(it.bytes, report.totals.bytes),
                ]);
            }
            row.resize_with(3, || name(""));
            if let Some(it) = report.sources.get(at) {
                row.extend([
                    name(&it.label()),
                    tokens(it.spent.tokens.total()).into(),
                    dollars(&it.spent).into(),
                    share_bar(&it.spent, &report.totals.spent),
                ]);
            }
            row.resize_with(7, || name(""));
            rows.push(row);
        }
        self.table(
            &["CONTENT", ">SIZE", "", "SOURCE", ">TOKENS", ">COST", ""],
            rows,
        )
    }
}

fn saving(saving: Saving) -> String {
    match saving.freed {
        0 => size(saving.would_free),
        freed => format!("{} ({} so far)", size(saving.would_free), size(freed)),
    }
}
