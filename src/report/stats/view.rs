//! What every part of the report is written with.
use std::io::{self, Write};

use super::StatsReport;
use crate::{
    report::{
        DIM,
        table::{Cell, Table, write_wrapped},
    },
    support::{env::Env, text::count},
};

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

    pub fn list(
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
}
