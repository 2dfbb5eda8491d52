//! `--show bytes`: what fills the disk.
use std::io;

use super::{StatsReport, cells::percent, view::StatsView};
use crate::{
    report::table::{Cell, name, words},
    stats::disk::{Share, table_name},
    support::{
        paths::name_of,
        text::{self, count, size},
    },
};

const NOTABLE_BYTES: u64 = 100_000;
const TABLES_LISTED: usize = 5;

impl StatsView<'_> {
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
}

impl StatsReport<'_> {
    fn contents(&self) -> Vec<Share> {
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
}
