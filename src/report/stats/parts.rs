//! The four parts that `--show` prints.
use std::io::{self, Write};

use anstyle::Style;

use super::{
    StatsReport,
    grid::{self, Cell, figure, name},
    rows::{JobRow, SessionRow},
};
use crate::{
    openclaw::jobs::RunStatus,
    report::{DIM, RED, YELLOW, paint},
    stats::{Saving, usage::Spent},
    support::{
        env::Env,
        text::{self, count, size},
    },
};

pub struct View<'v> {
    pub report: &'v StatsReport<'v>,
    pub out: &'v mut dyn Write,
    pub env: &'v Env,
    /// The most rows in a list.
    pub top: usize,
    pub is_started: bool,
}

impl View<'_> {
    /// A blank line goes between tables.
    pub fn table(
        &mut self,
        headings: &[&str],
        rows: impl IntoIterator<Item = Vec<Cell>>,
    ) -> io::Result<()> {
        if std::mem::replace(&mut self.is_started, true) {
            writeln!(self.out)?;
        }
        grid::write(
            self.out,
            self.env.columns,
            headings,
            &rows.into_iter().take(self.top).collect::<Vec<_>>(),
        )
    }

    fn list(
        &mut self,
        headings: &[&str],
        rows: impl ExactSizeIterator<Item = Vec<Cell>>,
    ) -> io::Result<()> {
        let hidden = rows.len().saturating_sub(self.top);
        self.table(headings, rows)?;
        if hidden > 0 {
            self.note(&format!("and {} more; --top 0 shows all", count(hidden)))
        } else {
            Ok(())
        }
    }

    pub fn note(&mut self, note: &str) -> io::Result<()> {
        writeln!(self.out, "{}", paint(DIM, note))
    }

    fn shares(&mut self, heading: &str, shares: &[(&str, u64)]) -> io::Result<()> {
        let whole = shares.iter().map(|(_, bytes)| bytes).sum();
        let row = |&(label, bytes): &(&str, u64)| {
            vec![
                name(label),
                figure(size(bytes)),
                figure(percent(bytes as f64 / whole as f64)),
                Cell::Bar(bytes, whole),
            ]
        };
        if whole == 0 {
            Ok(())
        } else {
            self.list(&[heading, ">SIZE", ">SHARE", ""], shares.iter().map(row))
        }
    }

    pub fn bytes(&mut self) -> io::Result<()> {
        let report = self.report;
        self.shares("ON DISK", &report.places())?;
        self.shares(
            "AGENT",
            &report
                .agents
                .iter()
                .map(|row| (&*row.agent, row.bytes))
                .collect::<Vec<_>>(),
        )?;
        self.shares("IN TRANSCRIPTS", &report.contents())?;
        self.shares(
            "OUTPUT OF TOOL",
            &report
                .tools
                .iter()
                .map(|tool| (&*tool.name, tool.bytes))
                .collect::<Vec<_>>(),
        )?;
        for database in &report.databases {
            let tables = database
                .tables
                .iter()
                .map(|table| (&*table.name, table.bytes));
            let shares = tables.chain([
                ("(free pages)", database.free_bytes),
                ("(write-ahead log)", database.wal_bytes),
            ]);
            self.shares(
                &format!("DATABASE OF {}", text::fit(&database.agent, 20)),
                &largest_first(shares),
            )?;
        }
        let row = |label, saving: Saving| {
            vec![
                figure(label),
                figure(size(saving.would_free)),
                figure(size(saving.freed)),
            ]
        };
        let savings = [
            row("cleanup", report.savings.cleanup),
            row("archive", report.savings.archive),
        ];
        self.table(&["COMMAND", ">WOULD FREE", ">HAS FREED"], savings)
    }

    fn spending(&mut self, heading: &str, rows: Vec<(String, Spent)>) -> io::Result<()> {
        let whole = self.report.totals.spent;
        let row = |(label, spent): (String, Spent)| {
            let used = spent.tokens;
            let amounts = [used.input, used.output, used.cache_read, used.cache_write]
                .map(|amount| figure(tokens(amount)));
            let first = [name(&label), figure(count(spent.calls))];
            first
                .into_iter()
                .chain(amounts)
                .chain([figure(dollars(&spent)), share_bar(&spent, &whole)])
                .collect()
        };
        let headings = [
            heading,
            ">CALLS?",
            ">INPUT",
            ">OUTPUT",
            ">CACHE READ",
            ">WRITE",
            ">COST",
            "",
        ];
        self.list(&headings, rows.into_iter().map(row))
    }

    pub fn usage(&mut self) -> io::Result<()> {
        let report = self.report;
        self.spending(
            "DAY (UTC)",
            report
                .days
                .iter()
                .rev()
                .map(|row| (row.day.clone(), row.spent))
                .collect(),
        )?;
        self.spending(
            "MODEL",
            report
                .models
                .iter()
                .map(|row| (row.model.clone(), row.spent))
                .collect(),
        )?;
        self.spending(
            "SOURCE",
            report
                .sources
                .iter()
                .map(|row| (row.label(), row.spent))
                .collect(),
        )?;
        let mut agents: Vec<_> = report
            .agents
            .iter()
            .map(|row| (row.agent.clone(), row.spent))
            .collect();
        agents.sort_by_key(|(_, spent)| std::cmp::Reverse(spent.weight()));
        self.spending("AGENT", agents)?;
        writeln!(self.out, "\n{}", report.spending())
    }

    pub fn sessions(&mut self) -> io::Result<()> {
        self.list(
            &SESSION_HEADINGS,
            self.report.sessions.rows().map(session_row),
        )?;
        self.note("~ marks an estimate. NEXT TIER: when it outgrows its cleanup tier.")
    }

    pub fn jobs(&mut self) -> io::Result<()> {
        self.list(&JOB_HEADINGS, self.report.jobs.iter().map(job_row))
    }
}

impl StatsReport<'_> {
    pub(super) fn places(&self) -> Vec<(&'static str, u64)> {
        let storage = &self.storage;
        largest_first([
            ("live", storage.live),
            ("leftovers", storage.leftover),
            ("side files", storage.side_files),
            ("indexes", storage.indexes),
            ("other tables", storage.database_other),
            ("archives", storage.archived),
            ("backups", storage.backed_up),
        ])
    }

    pub(super) fn contents(&self) -> Vec<(&'static str, u64)> {
        let kinds = &self.kinds;
        largest_first([
            ("conversation", kinds.conversation),
            ("tool calls", kinds.tool_calls),
            ("tool output", kinds.tool_output),
            ("tool details", kinds.details),
            ("thinking", kinds.thinking),
            ("images", kinds.images),
            ("structure", kinds.structure),
        ])
    }

    /// `1.2M tokens, $3.40 since 2027-01-31`
    pub(super) fn spending(&self) -> String {
        let since = self.since.map_or("in all".to_owned(), |since| {
            format!("since {}", since.format("%F %R"))
        });
        format!(
            "{} tokens, {} {since}",
            tokens(self.totals.spent.tokens.total()),
            dollars(&self.totals.spent)
        )
    }
}

fn largest_first<'a>(shares: impl IntoIterator<Item = (&'a str, u64)>) -> Vec<(&'a str, u64)> {
    let mut shares: Vec<_> = shares.into_iter().filter(|(_, bytes)| *bytes > 0).collect();
    shares.sort_by_key(|(_, bytes)| std::cmp::Reverse(*bytes));
    shares
}

pub const SESSION_HEADINGS: [&str; 10] = [
    "SESSION",
    ">SIZE",
    ">CONTEXT",
    ">FULL",
    "?",
    ">TURNS",
    ">S/TURN",
    ">GROWTH",
    ">NEXT TIER",
    ">COST?",
];

pub fn session_row(row: SessionRow) -> Vec<Cell> {
    let session = row.selected.session;
    let label = if row.live {
        session.name().to_owned()
    } else {
        format!("{} (old)", session.id)
    };
    let mark = if row.context_is_estimate == Some(true) {
        "~"
    } else {
        ""
    };
    let fullness = row.window_share.unwrap_or_default();
    let style = [(0.8, RED), (0.5, YELLOW)]
        .into_iter()
        .find(|(from, _)| fullness >= *from)
        .map(|(_, style)| style);
    vec![
        name(&label),
        figure(size(row.bytes)),
        or_dash(
            row.context_tokens
                .map(|context| format!("{mark}{}", tokens(context))),
        ),
        row.window_share.map_or(or_dash(None), |share| {
            Cell::Figure(percent(share), style.unwrap_or_default())
        }),
        Cell::Bar(
            row.context_tokens.unwrap_or(0),
            row.context_window.unwrap_or(0),
        ),
        or_dash(row.turns.map(count)),
        or_dash(row.seconds_per_turn.map(seconds)),
        or_dash(
            row.bytes_per_day
                .filter(|&bytes| bytes > 0)
                .map(|bytes| format!("{}/d", size(bytes))),
        ),
        or_dash(row.days_to_next_tier.map(|days| {
            if days > 999 {
                "years".into()
            } else {
                format!("in {days} d")
            }
        })),
        figure(dollars(&row.spent)),
    ]
}

pub const JOB_HEADINGS: [&str; 10] = [
    "JOB",
    "TARGET",
    ">SESSION",
    ">RUNS",
    ">TIMEOUTS",
    ">LAST",
    "TREND",
    ">LIMIT?",
    ">COST?",
    "SCHEDULE?",
];

pub fn job_row(row: &JobRow) -> Vec<Cell> {
    let ran = || {
        row.history
            .iter()
            .filter(|run| run.outcome != RunStatus::Skipped)
    };
    let red_if = |is_bad: bool| if is_bad { RED } else { Style::new() };
    let last = ran().next_back().and_then(|run| {
        Some(Cell::Figure(
            seconds(run.seconds?),
            red_if(run.outcome != RunStatus::Ok),
        ))
    });
    vec![
        name(&format!(
            "{}{}",
            row.name,
            if row.enabled { "" } else { " (off)" }
        )),
        name(row.target.as_deref().unwrap_or("-")),
        or_dash(row.session_bytes.map(size)),
        figure(count(row.runs)),
        Cell::Figure(count(row.timeouts), red_if(row.timeouts > 0)),
        last.unwrap_or(or_dash(None)),
        Cell::Trend(ran().filter_map(|run| run.seconds).collect()),
        or_dash(row.timeout_seconds.map(seconds)),
        figure(dollars(&row.spent)),
        name(&row.schedule),
    ]
}

/// Of the cost, or of the tokens where nothing has a price.
pub fn share_bar(part: &Spent, whole: &Spent) -> Cell {
    let microdollars = |spent: &Spent| (spent.cost.dollars() * 1e6) as u64;
    match microdollars(whole) {
        0 => Cell::Bar(part.tokens.total(), whole.tokens.total()),
        cost => Cell::Bar(microdollars(part), cost),
    }
}

fn or_dash(text: Option<String>) -> Cell {
    figure(text.unwrap_or_else(|| "-".into()))
}

/// `950`, `12.8k`, `128k`, `1.5M`
pub fn tokens(amount: u64) -> String {
    let units = [(1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")]
        .map(|(unit, name)| (amount as f64 / unit, name));
    match units.into_iter().find(|(scaled, _)| *scaled >= 0.9995) {
        Some((scaled, unit)) => format!("{scaled:.*}{unit}", usize::from(scaled < 99.95)),
        None => amount.to_string(),
    }
}

pub fn dollars(spent: &Spent) -> String {
    let cents = (spent.cost.dollars() * 100.0).round() as u64;
    format!("${}.{:02}", count(cents / 100), cents % 100)
}

fn seconds(seconds: f64) -> String {
    format!("{seconds:.*} s", usize::from(seconds < 9.95))
}

fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}
