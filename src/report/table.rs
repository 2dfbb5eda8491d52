//! Borderless tables and bars.
use std::io::{self, Write};

use tabled::{
    builder::Builder,
    settings::{Alignment, Padding, Style, object::Columns},
};

use super::{BOLD, paint};

pub struct Table {
    rows: Builder,
    right_aligned: Vec<usize>,
}

impl Table {
    /// A heading that starts with `>` is right-aligned, with its column.
    pub fn new(headings: &[&str]) -> Self {
        let mut rows = Builder::new();
        rows.push_record(
            headings
                .iter()
                .map(|heading| paint(BOLD, heading.trim_start_matches('>'))),
        );
        Self {
            rows,
            right_aligned: (0..headings.len())
                .filter(|&column| headings[column].starts_with('>'))
                .collect(),
        }
    }

    /// Text from disk must have passed through `paint` or `text::printable`.
    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        self.rows.push_record(cells);
    }

    pub fn write(self, out: &mut dyn Write) -> io::Result<()> {
        let mut table = self.rows.build();
        table.with(Style::empty()).with(Padding::new(0, 2, 0, 0));
        for column in self.right_aligned {
            table.modify(Columns::one(column), Alignment::right());
        }
        table
            .to_string()
            .lines()
            .try_for_each(|line| writeln!(out, "{}", line.trim_end()))
    }
}

/// `part` as a share of `whole`, at most `width` cells long.
pub fn bar(part: u64, whole: u64, width: usize) -> String {
    const PARTIAL: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];
    let eighths =
        (part.min(whole) as f64 / whole.max(1) as f64 * (width * 8) as f64).ceil() as usize;
    "█".repeat(eighths / 8) + PARTIAL[eighths % 8]
}
