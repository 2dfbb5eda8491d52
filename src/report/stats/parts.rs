//! The parts that `--show` prints.
use std::io::{self, Write};

use super::{
    StatsReport,
    drivers::{ConversationRow, share},
    rows::{JobRow, SessionStats},
};
use crate::{
    openclaw::jobs::RunStatus,
    report::{
        DIM, RED, YELLOW, paint,
        table::{Cell, Table, name, words, write_wrapped},
    },
    stats::{
        disk::{Share, table_name},
        usage::{Spent, dollars},
    },
    support::{
        env::Env,
        json,
        paths::name_of,
        text::{self, count, plural, size},
    },
};

const NOTABLE_BYTES: u64 = 100_000;
const TABLES_LISTED: usize = 5;

pub struct StatsView<'v> {
    pub report: &'v StatsReport<'v>,
    pub out: &'v mut dyn Write,
    pub env: &'v Env,
    /// The most rows in a list.
    pub top: usize,
    pub is_started: bool,
}

impl StatsView<'_> {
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
        write!(self.out, "{DIM}")?;
        write_wrapped(self.out, self.env, "", note)?;
        write!(self.out, "{DIM:#}")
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
        self.shares("ON DISK", &report.disk.shares())?;
        self.places()?;
        let agents = report.agents.iter().map(|row| (&row.agent, row.bytes));
        self.shares("AGENT", &Share::largest_first(agents))?;
        self.shares("IN TRANSCRIPTS", &report.contents())?;
        self.shares("OUTPUT OF TOOL", &report.tools)?;
        for database in report
            .disk
            .databases
            .iter()
            .chain(&report.disk.other_databases)
        {
            let owner = database.agent.as_deref().unwrap_or(name_of(&database.path));
            let mut parts = database.parts();
            for part in &mut parts {
                part.name = table_name(&part.name);
            }
            // A database has dozens of tables that are all but empty.
            let top = self.top;
            if report.flags.top.is_none() {
                self.top = TABLES_LISTED;
            }
            self.shares(&format!("DATABASE OF {}", text::fit(owner, 20)), &parts)?;
            self.top = top;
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

    fn places(&mut self) -> io::Result<()> {
        let report = self.report;
        // Settings and keys are not what fills a disk.
        let places = report
            .disk
            .places
            .iter()
            .filter(|it| it.bytes >= NOTABLE_BYTES);
        let rows = places.map(|place| {
            let path = place.path.strip_prefix(report.root).unwrap_or(&place.path);
            vec![
                name(&path.to_string_lossy()),
                size(place.bytes).into(),
                count(place.files).into(),
                words(place.cleared_by),
            ]
        });
        let rows: Vec<_> = rows.collect();
        if rows.is_empty() {
            return Ok(());
        }
        self.list(
            &[
                "NOT OCM'S TO DELETE",
                ">SIZE",
                ">FILES?",
                "HOW IT IS CLEARED",
            ],
            rows.into_iter(),
        )
    }

    pub fn cost(&mut self) -> io::Result<()> {
        let report = self.report;
        let total = report.totals.spent;
        let conversations = report.conversations.rows();
        self.list(
            &CONVERSATION_HEADINGS,
            conversations.map(|row| conversation_row(row, report)),
        )?;
        let kinds = report.token_kinds.iter().map(|row| {
            let bar = match row.cost {
                Some(cost) => Cell::Bar((cost * 1e6) as u64, total.cost.millionths()),
                None => Cell::Bar(row.tokens, total.tokens.total()),
            };
            vec![
                name(row.label),
                tokens(row.tokens).into(),
                or_dash(row.cost.map(dollars)),
                bar,
            ]
        });
        self.table(&["KIND OF TOKEN", ">TOKENS", ">COST", ""], kinds)?;
        let itemised: f64 = report.token_kinds.iter().filter_map(|row| row.cost).sum();
        if total.cost.dollars() - itemised >= 0.01 {
            let rest = dollars(total.cost.dollars() - itemised);
            self.note(&format!("{rest} was recorded without its kinds."))?;
        }
        if !report.largest_results.is_empty() {
            let results = report.largest_results.iter().map(|row| {
                let result = row.result;
                vec![
                    name(&result.tool),
                    tokens(result.tokens.into()).into(),
                    name(&report.label(row.agent, row.name)),
                    or_dash(result.time.map(|time| time.day())),
                    name(if result.in_context { "yes" } else { "no" }),
                ]
            });
            self.list(
                &["LARGEST TOOL RESULT", ">TOKENS", "IN", "ON?", "STILL SENT"],
                results,
            )?;
        }
        writeln!(self.out)?;
        self.drivers()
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
            row.extend([price(&spent).into(), share_bar(&spent, &whole)]);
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
        writeln!(self.out)?;
        write_wrapped(self.out, self.env, "", &self.report.spending())
    }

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

impl StatsReport<'_> {
    /// A chat's name, with its agent where there are several. The start of a UUID will do for a `SESSION`.
    pub(super) fn label(&self, agent: &str, name: &str) -> String {
        let is_uuid = name.len() == 36
            && name
                .bytes()
                .all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
        let name = if is_uuid { &name[..8] } else { name };
        if self.agents.len() > 1 && agent != "main" {
            format!("{name} ({agent})")
        } else {
            name.to_owned()
        }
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
            ("OpenClaw's bookkeeping", kinds.structure),
        ])
    }

    /// `1.2M tokens, $3.40 since 2027-01-31`
    pub(super) fn spending(&self) -> String {
        let since = self.since.map_or("in all".to_owned(), |since| {
            format!("since {}", since.format("%F %R"))
        });
        let spent = &self.totals.spent;
        let used = tokens(spent.tokens.total());
        match spent.unpriced_calls {
            0 => format!("{used} tokens, {} {since}", dollars(spent.cost.dollars())),
            all if all == spent.calls => format!("{used} tokens {since}; no price recorded"),
            some => format!(
                "{used} tokens, {} {since}; no price recorded for {}",
                dollars(spent.cost.dollars()),
                plural(some, "call")
            ),
        }
    }
}

pub const CONVERSATION_HEADINGS: [&str; 7] = [
    "DEAREST CONVERSATION",
    "STATE",
    "LAST REPLY?",
    ">CALLS?",
    ">TOKENS",
    ">COST",
    "",
];

pub fn conversation_row(row: ConversationRow, report: &StatsReport) -> Vec<Cell> {
    vec![
        name(&report.label(row.agent, row.name)),
        json::word(&row.state).into(),
        or_dash(row.last_reply.map(|time| time.day())),
        count(row.spent.calls).into(),
        tokens(row.spent.tokens.total()).into(),
        price(&row.spent).into(),
        share_bar(&row.spent, &report.totals.spent),
    ]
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

/// Of the cost, or of the tokens where nothing has a price.
fn share_bar(part: &Spent, whole: &Spent) -> Cell {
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

/// `$3.40+` lacks the calls that have no price.
fn price(spent: &Spent) -> String {
    match spent.unpriced_calls {
        _ if spent.calls == 0 => "-".into(),
        0 => dollars(spent.cost.dollars()),
        all if all == spent.calls => "no price".into(),
        _ => dollars(spent.cost.dollars()) + "+",
    }
}

fn seconds(seconds: f64) -> String {
    format!("{seconds:.*} s", usize::from(seconds < 9.95))
}

pub fn percent(share: f64) -> String {
    if share > 0.0 && share < 0.005 {
        "<1%".into()
    } else {
        format!("{:.0}%", share * 100.0)
    }
}
