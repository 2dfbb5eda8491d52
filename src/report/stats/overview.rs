//! The default view, which fits a screen of 80 by 24 together with the prompt.
use std::io;

use super::{
    grid::{Cell, figure, name, sparkline},
    parts::{
        JOB_HEADINGS, SESSION_HEADINGS, View, dollars, job_row, session_row, share_bar, tokens,
    },
};
use crate::{
    report::{BOLD, paint},
    stats::Saving,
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
        // Here a session's name matters more than its growth, which `--show sessions` always has.
        let headings = SESSION_HEADINGS.map(|heading| {
            if heading == ">GROWTH" {
                ">GROWTH?"
            } else {
                heading
            }
        });
        self.table(&headings, report.sessions.rows().map(session_row))?;
        if jobs > 0 {
            self.top = top.unwrap_or(jobs);
            self.table(&JOB_HEADINGS, report.jobs.iter().map(job_row))?;
        }
        self.note("~ marks an estimate. For more, add --show bytes, usage, sessions, jobs or all.")
    }

    fn summary(&mut self) -> io::Result<()> {
        let (report, totals) = (self.report, &self.report.totals);
        let (all, live, bytes) = (
            count(totals.sessions),
            count(totals.live_sessions),
            size(totals.bytes),
        );
        let (agents, jobs) = (
            plural(report.agents.len(), "agent"),
            plural(report.jobs.len(), "job"),
        );
        self.line(
            "Sessions",
            &format!("{all} ({live} live) hold {bytes}; {agents}, {jobs}"),
        )?;
        self.line("Disk", &self.places())?;

        let saving = |saving: Saving| match saving.freed {
            0 => size(saving.would_free),
            freed => format!("{} ({} so far)", size(saving.would_free), size(freed)),
        };
        let (cleanup, archive) = (
            saving(report.savings.cleanup),
            saving(report.savings.archive),
        );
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
        let mut line = size(places.iter().map(|(_, bytes)| bytes).sum());
        for (at, (place, bytes)) in places.iter().enumerate() {
            let part = format!(
                "{} {place} {}",
                if at == 0 { ':' } else { ',' },
                size(*bytes)
            );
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
        let used = |ago: u32| {
            let day = self.env.started.minus(ago * DAY).day();
            self.report
                .days
                .iter()
                .find(|row| row.day == day)
                .map_or(0.0, |row| row.spent.tokens.total() as f64)
        };
        let trend: Vec<_> = (0..days).rev().map(used).collect();
        if trend.iter().all(|&tokens| tokens == 0.0) {
            String::new()
        } else {
            format!("  {} {days} days", sparkline(&trend))
        }
    }

    fn shares_side_by_side(&mut self) -> io::Result<()> {
        let (report, totals) = (self.report, &self.report.totals);
        let contents = report.contents();
        let row = |at: usize| {
            let content = contents.get(at).map(|&(label, bytes)| {
                [
                    name(label),
                    figure(size(bytes)),
                    Cell::Bar(bytes, totals.bytes),
                ]
            });
            let source = report.sources.get(at).map(|row| {
                let (used, bar) = (
                    tokens(row.spent.tokens.total()),
                    share_bar(&row.spent, &totals.spent),
                );
                [
                    name(&row.label()),
                    figure(used),
                    figure(dollars(&row.spent)),
                    bar,
                ]
            });
            let (content, source) = (
                content.unwrap_or([const { Cell::Blank }; 3]),
                source.unwrap_or([const { Cell::Blank }; 4]),
            );
            content.into_iter().chain(source).collect()
        };
        let headings = ["CONTENT", ">SIZE", "", "SOURCE", ">TOKENS", ">COST", ""];
        self.table(
            &headings,
            (0..contents.len().max(report.sources.len())).map(row),
        )
    }
}
