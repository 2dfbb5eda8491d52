//! The default view, which fits a screen of 80 by 24 together with the prompt.
use std::io;

use textwrap::core::display_width;

use super::{
    cells::{percent, tokens},
    cost::{CONVERSATION_HEADINGS, conversation_row},
    drivers::share,
    sessions::{JOB_HEADINGS, SESSION_HEADINGS, job_row, session_row},
    view::StatsView,
};
use crate::{
    report::{
        BOLD, paint,
        table::{sparkline, write_wrapped},
    },
    stats::{
        Saving,
        disk::Share,
        usage::{Spent, dollars},
    },
    support::{
        text::{count, fit, printable, size},
        time::DAY,
    },
};

const LABEL_WIDTH: usize = 10;
/// For the rows of the three tables.
const LIST_ROWS: usize = 8;
const JOB_ROWS: usize = 2;
const TREND_DAYS: u32 = 30;
/// A piped line has no end of its own.
const MOST_PARTS: usize = 6;

impl StatsView<'_> {
    pub fn overview(&mut self, top: Option<usize>) -> io::Result<()> {
        let report = self.report;
        self.drivers()?;
        self.storage()?;
        self.is_started = true;
        let jobs = report.jobs.len().min(JOB_ROWS);
        let rows = if jobs > 0 {
            LIST_ROWS - jobs
        } else {
            LIST_ROWS + 2
        };
        let conversations = report.conversations.rows().len().min(rows.div_ceil(2) + 1);
        if conversations > 0 {
            self.top = top.unwrap_or(conversations);
            self.table(
                &CONVERSATION_HEADINGS,
                report
                    .conversations
                    .rows()
                    .map(|row| conversation_row(row, report)),
            )?;
        }
        if report.totals.sessions > 0 {
            self.top = top.unwrap_or(rows - conversations);
            self.table(
                &SESSION_HEADINGS,
                report.sessions.rows().map(|row| session_row(row, report)),
            )?;
        }
        if jobs > 0 {
            self.top = top.unwrap_or(jobs);
            self.table(&JOB_HEADINGS, report.jobs.iter().map(job_row))?;
        }
        self.note("For more, add --show cost, usage, bytes, sessions, jobs or all.")
    }

    /// What was spent, and on what.
    pub fn drivers(&mut self) -> io::Result<()> {
        let report = self.report;
        self.spent()?;
        if report.totals.spent.calls > 0 {
            let kinds = report.token_kinds.iter().filter(|row| row.tokens > 0);
            self.parts(
                "On",
                "",
                kinds.map(|row| {
                    format!(
                        "{} {}",
                        row.label,
                        row.cost.map_or(tokens(row.tokens), dollars)
                    )
                }),
            )?;
            let sub_agents = report.conversations.of_sub_agents();
            let sources = report.sources.iter().map(|row| {
                let mut part = format!("{} {}", fit(&row.label(), 30), amount(&row.spent));
                if row.source == "chat" && sub_agents.calls > 0 {
                    part += &format!(" (sub-agents {})", amount(&sub_agents));
                }
                part
            });
            self.parts("By", "", sources)?;
        }
        let ratios = &report.totals.ratios;
        let hits = ratios
            .cache_hit_rate
            .map(|rate| format!("cache hits {}", percent(rate)));
        let prompt = ratios.system_prompt_share.zip(ratios.system_prompt_tokens);
        let prompt = prompt.map(|(share, each)| {
            format!(
                "system prompt ~{} ({}; no cleanup shrinks it)",
                percent(share),
                tokens(each)
            )
        });
        self.parts("Requests", "", hits.into_iter().chain(prompt))?;
        let failures = [
            (ratios.failed_replies, ratios.replies, "replies"),
            (ratios.failed_runs, ratios.runs, "job runs"),
        ];
        let failures = failures.into_iter().filter_map(|(failed, all, noun)| {
            Some(format!(
                "{} of {noun} ({} of {})",
                percent(share(failed as u64, all as u64)?),
                count(failed),
                count(all)
            ))
        });
        self.parts("Failed", "", failures)
    }

    fn spent(&mut self) -> io::Result<()> {
        let spending = self.report.spending();
        let used = LABEL_WIDTH + spending.len() + "   30 days".len();
        let days = self
            .env
            .columns
            .unwrap_or(0)
            .saturating_sub(used)
            .min(TREND_DAYS as usize);
        match self.daily_trend(days as u32) {
            Some(trend) => writeln!(
                self.out,
                "{}{spending}  {trend} {days} days",
                label("Spent")
            ),
            None => write_wrapped(self.out, self.env, &label("Spent"), &spending),
        }
    }

    fn storage(&mut self) -> io::Result<()> {
        let report = self.report;
        let shares = report.disk.shares();
        let whole = size(Share::sum(&shares));
        let parts = shares
            .iter()
            .map(|it| format!("{} {}", it.name, size(it.bytes)));
        if shares.is_empty() {
            writeln!(self.out, "{}{whole}", label("Disk"))?;
        }
        self.parts("Disk", &format!("{whole}: "), parts)?;
        if report.savings.tokens_saved > 0 {
            let money = report
                .savings
                .cost_saved
                .map(|it| format!(" ({})", dollars(it)));
            let saved = format!(
                "about {} tokens{} not sent, thanks to cleanups",
                tokens(report.savings.tokens_saved),
                money.unwrap_or_default()
            );
            write_wrapped(self.out, self.env, &label("Saved"), &saved)?;
        }
        let [cleanup, archive] = [report.savings.cleanup, report.savings.archive].map(saving);
        self.parts(
            "To free",
            "",
            [format!("cleanup {cleanup}"), format!("archive {archive}")].into_iter(),
        )
    }

    /// One line with as many of the parts as fit, or nothing where there are none.
    fn parts(
        &mut self,
        heading: &str,
        start: &str,
        mut parts: impl Iterator<Item = String>,
    ) -> io::Result<()> {
        let room = self
            .env
            .columns
            .unwrap_or(usize::MAX)
            .saturating_sub(LABEL_WIDTH);
        let Some(first) = parts.next() else {
            return Ok(());
        };
        let mut line = format!("{start}{}", printable(&first));
        for part in parts.take(MOST_PARTS - 1) {
            let longer = format!("{line}, {}", printable(&part));
            if display_width(&longer) > room {
                break;
            }
            line = longer;
        }
        write_wrapped(self.out, self.env, &label(heading), &line)
    }

    /// The tokens of each of the last `days`; `None` where none were used.
    fn daily_trend(&self, days: u32) -> Option<String> {
        let days_ago = (0..days)
            .rev()
            .map(|ago| self.env.started.minus(ago * DAY).day());
        let trend: Vec<_> = days_ago
            .map(|day| self.report.days.iter().find(|row| row.day == day))
            .map(|row| row.map_or(0.0, |row| row.spent.tokens.total() as f64))
            .collect();
        trend
            .iter()
            .any(|&tokens| tokens > 0.0)
            .then(|| sparkline(&trend))
    }
}

fn label(text: &str) -> String {
    paint(BOLD, &format!("{text:LABEL_WIDTH$}"))
}

/// Dollars, or tokens where nothing has a price.
fn amount(spent: &Spent) -> String {
    if spent.unpriced_calls == spent.calls {
        tokens(spent.tokens.total())
    } else {
        dollars(spent.cost.dollars())
    }
}

fn saving(saving: Saving) -> String {
    match saving.freed {
        0 => size(saving.would_free),
        freed => format!("{} ({} so far)", size(saving.would_free), size(freed)),
    }
}
