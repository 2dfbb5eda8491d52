//! `--show cost` and `--show usage`: where tokens and money went.
use std::io;

use super::{
    StatsReport,
    cells::{or_dash, price, tokens},
    drivers::ConversationRow,
    view::StatsView,
};
use crate::{
    report::table::{Cell, name, write_wrapped},
    stats::usage::{Spent, dollars},
    support::{
        json,
        text::{count, plural},
    },
};

impl StatsView<'_> {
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
}

impl StatsReport<'_> {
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

/// Of the cost, or of the tokens where nothing has a price.
fn share_bar(part: &Spent, whole: &Spent) -> Cell {
    match whole.cost.millionths() {
        0 => Cell::Bar(part.tokens.total(), whole.tokens.total()),
        cost => Cell::Bar(part.cost.millionths(), cost),
    }
}
