//! The four parts that `--show` prints.
use std::io::{self, Write};

use super::{
    StatsReport,
    rows::{JobRow, SessionStats},
};
use crate::{
    openclaw::jobs::RunStatus,
    report::{
        DIM, RED, YELLOW, paint,
        table::{Cell, Table, name},
    },
    stats::{disk::Share, usage::Spent},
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
        let mut table = Table::within(self.env, headings);
        for row in rows.into_iter().take(self.top) {
            table.row(row);
        }
        table.write(self.out)
    }

    fn list(
        &mut self,
        headings: &[&str],
        rows: impl ExactSizeIterator<Item = Vec<Cell>>,
    ) -> io::Result<()> {
        let hidden = rows.len().saturating_sub(self.top);
        self.table(headings, rows)?;
        if hidden > 0 {
            self.note(&format!("and {} more; --top 0 shows all", count(hidden)))?;
        }
        Ok(())
    }

    pub fn note(&mut self, note: &str) -> io::Result<()> {
        writeln!(self.out, "{}", paint(DIM, note))
    }

    fn shares(&mut self, heading: &str, shares: &[Share]) -> io::Result<()> {
        let whole = Share::sum(shares);
        if whole == 0 {
            return Ok(());
        }
        let rows = shares.iter().map(|share| {
            vec![
                name(&share.name),
                size(share.bytes).into(),
                percent(share.bytes as f64 / whole as f64).into(),
                Cell::Bar(share.bytes, whole),
            ]
        });
        self.list(&[heading, ">SIZE", ">SHARE", ""], rows)
    }

    pub fn bytes(&mut self) -> io::Result<()> {
        let report = self.report;
        self.shares("ON DISK", &report.places())?;
        let agents = report.agents.iter().map(|row| (&row.agent, row.bytes));
        self.shares("AGENT", &Share::largest_first(agents))?;
        self.shares("IN TRANSCRIPTS", &report.contents())?;
        self.shares("OUTPUT OF TOOL", &report.tools)?;
        for database in &report.disk.databases {
            self.shares(
                &format!("DATABASE OF {}", text::fit(&database.agent, 20)),
                &database.parts(),
            )?;
        }
        let savings = [
            ("cleanup", report.savings.cleanup),
            ("archive", report.savings.archive),
        ];
        let rows = savings.map(|(command, it)| {
            vec![
                name(command),
                size(it.would_free).into(),
                size(it.freed).into(),
            ]
        });
        self.table(&["COMMAND", ">WOULD FREE", ">HAS FREED"], rows)
    }

    fn spending(
        &mut self,
        heading: &str,
        rows: impl ExactSizeIterator<Item = (impl AsRef<str>, Spent)>,
    ) -> io::Result<()> {
        let whole = self.report.totals.spent;
        let rows = rows.map(|(label, spent)| {
            let used = spent.tokens;
            let mut row = vec![name(label.as_ref()), count(spent.calls).into()];
            row.extend(
                [used.input, used.output, used.cache_read, used.cache_write]
                    .map(|amount| tokens(amount).into()),
            );
            row.extend([dollars(&spent).into(), share_bar(&spent, &whole)]);
            row
        });
        self.list(
            &[
                heading,
                ">CALLS?",
                ">INPUT",
                ">OUTPUT",
                ">CACHE READ",
                ">WRITE",
                ">COST",
                "",
            ],
            rows,
        )
    }

    pub fn usage(&mut self) -> io::Result<()> {
        let StatsReport {
            days,
            models,
            sources,
            agents,
            ..
        } = self.report;
        self.spending("DAY (UTC)", days.iter().rev().map(|it| (&it.day, it.spent)))?;
        self.spending("MODEL", models.iter().map(|it| (&it.model, it.spent)))?;
        self.spending("SOURCE", sources.iter().map(|it| (it.label(), it.spent)))?;
        let mut agents: Vec<_> = agents.iter().map(|it| (&it.agent, it.spent)).collect();
        agents.sort_by_key(|(_, spent)| std::cmp::Reverse(spent.weight()));
        self.spending("AGENT", agents.into_iter())?;
        writeln!(self.out, "\n{}", self.report.spending())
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
    pub(super) fn places(&self) -> Vec<Share> {
        let storage = &self.disk.storage;
        Share::largest_first([
            ("live", storage.live),
            ("leftovers", storage.leftover),
            ("side files", storage.side_files),
            ("indexes", storage.indexes),
            ("other tables", storage.database_other),
            ("archives", storage.archived),
            ("backups", storage.backed_up),
        ])
    }

    pub(super) fn contents(&self) -> Vec<Share> {
        let kinds = &self.kinds;
        Share::largest_first([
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

pub const SESSION_HEADINGS: [&str; 10] = [
    "SESSION",
    ">SIZE",
    ">CONTEXT",
    ">FULL",
    "?",
    ">TURNS",
    ">S/TURN",
    ">GROWTH?",
    ">NEXT TIER",
    ">COST?",
];

pub fn session_row(row: SessionStats) -> Vec<Cell> {
    let label = if row.live {
        row.name.to_owned()
    } else {
        format!("{} (old)", row.id)
    };
    let mark = if row.context_is_estimate == Some(true) {
        "~"
    } else {
        ""
    };
    vec![
        name(&label),
        size(row.bytes).into(),
        or_dash(row.context_tokens.map(|it| format!("{mark}{}", tokens(it)))),
        or_dash(row.window_share.map(|share| match share {
            0.8.. => paint(RED, &percent(share)),
            0.5.. => paint(YELLOW, &percent(share)),
            _ => percent(share),
        })),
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
        or_dash(row.days_to_next_tier.map(|days| match days {
            1000.. => "years".into(),
            _ => format!("in {days} d"),
        })),
        dollars(&row.spent).into(),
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
    let ran = row
        .history
        .iter()
        .filter(|run| run.outcome != RunStatus::Skipped);
    let last = ran.clone().next_back();
    let off = if row.enabled { "" } else { " (off)" };
    vec![
        name(&format!("{}{off}", row.name)),
        name(row.target.as_deref().unwrap_or("-")),
        or_dash(row.session_bytes.map(size)),
        count(row.runs).into(),
        red_if(row.timeouts > 0, count(row.timeouts)).into(),
        or_dash(
            last.and_then(|run| Some(red_if(run.outcome != RunStatus::Ok, seconds(run.seconds?)))),
        ),
        Cell::Trend(ran.filter_map(|run| run.seconds).collect()),
        or_dash(row.timeout_seconds.map(seconds)),
        dollars(&row.spent).into(),
        name(&row.schedule),
    ]
}

fn red_if(is_bad: bool, text: String) -> String {
    if is_bad { paint(RED, &text) } else { text }
}

/// Of the cost, or of the tokens where nothing has a price.
pub fn share_bar(part: &Spent, whole: &Spent) -> Cell {
    match whole.cost.millionths() {
        0 => Cell::Bar(part.tokens.total(), whole.tokens.total()),
        cost => Cell::Bar(part.cost.millionths(), cost),
    }
}

fn or_dash(text: Option<String>) -> Cell {
    text.unwrap_or_else(|| "-".into()).into()
}

/// `950`, `12.8k`, `128k`, `1.5M`
pub fn tokens(amount: u64) -> String {
    for (unit, name) in [(1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")] {
        let scaled = amount as f64 / unit;
        if scaled >= 0.9995 {
            return format!("{scaled:.*}{name}", usize::from(scaled < 99.95));
        }
    }
    amount.to_string()
}

pub fn dollars(spent: &Spent) -> String {
    let cents = spent.cost.millionths().saturating_add(5_000) / 10_000;
    format!("${}.{:02}", count(cents / 100), cents % 100)
}

fn seconds(seconds: f64) -> String {
    format!("{seconds:.*} s", usize::from(seconds < 9.95))
}

fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}
