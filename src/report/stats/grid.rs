//! Tables that fit the terminal: names are shortened, and drawings take what room is left.
//! When piped, names stay whole and there are no drawings.
use std::io::{self, Write};

use anstyle::{AnsiColor, Style};

use crate::{
    report::{
        paint,
        table::{Table, bar},
    },
    support::text::{fit, printable},
};

const GAP: usize = 2;
const SHORTEST_NAME: usize = 14;
const SHORTEST_DRAWING: usize = 6;
const LONGEST_DRAWING: usize = 30;
const DRAWING: Style = AnsiColor::Cyan.on_default();

pub enum Cell {
    /// Text from disk, which may be shortened.
    Name(String),
    Figure(String, Style),
    /// A part and its whole.
    Bar(u64, u64),
    /// Oldest first. The oldest values go where there is no room for all.
    Trend(Vec<f64>),
    Blank,
}

pub fn name(text: &str) -> Cell {
    Cell::Name(printable(text).into_owned())
}

pub fn figure(text: impl Into<String>) -> Cell {
    Cell::Figure(text.into(), Style::new())
}

impl Cell {
    fn is_drawing(&self) -> bool {
        matches!(self, Self::Bar(..) | Self::Trend(_))
    }

    fn width(&self) -> usize {
        match self {
            Self::Name(text) | Self::Figure(text, _) => text.chars().count(),
            Self::Bar(..) => LONGEST_DRAWING,
            Self::Trend(values) => values.len().min(LONGEST_DRAWING),
            Self::Blank => 0,
        }
    }

    fn drawn(&self, width: usize) -> String {
        match self {
            Self::Name(text) => fit(text, width).into_owned(),
            Self::Figure(text, style) => paint(*style, text),
            Self::Bar(part, whole) => paint(DRAWING, &bar(*part, *whole, width)),
            Self::Trend(values) => sparkline(&values[values.len().saturating_sub(width)..]),
            Self::Blank => String::new(),
        }
    }
}

/// Scaled from zero, so that a steady series looks steady.
pub fn sparkline(values: &[f64]) -> String {
    const LEVELS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let highest = values.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    let level = |value: &f64| LEVELS[((value / highest * 7.0).ceil() as usize).min(7)];
    paint(DRAWING, &values.iter().map(level).collect::<String>())
}

struct Column {
    at: usize,
    width: usize,
    /// It may shrink to this.
    least: usize,
}

/// Headings are as for [`Table::new`]. A column whose heading ends in `?` is left out where room is short.
pub fn write(
    out: &mut dyn Write,
    terminal: Option<usize>,
    headings: &[&str],
    rows: &[Vec<Cell>],
) -> io::Result<()> {
    let heading = |at: usize| headings[at].trim_end_matches('?');
    let column = |at: usize| {
        let cells = || rows.iter().map(move |row| &row[at]);
        let title = heading(at).trim_start_matches('>').chars().count();
        let width = cells().map(Cell::width).fold(title, usize::max);
        let least = if cells().any(Cell::is_drawing) {
            terminal.map(|_| SHORTEST_DRAWING)?
        } else if cells().any(|cell| matches!(cell, Cell::Name(_))) {
            SHORTEST_NAME
        } else {
            width
        };
        Some(Column {
            at,
            width,
            least: least.clamp(title, width),
        })
    };
    let mut columns: Vec<_> = (0..headings.len()).filter_map(column).collect();
    if let Some(room) = terminal {
        let is_drawing = |at: usize| rows.iter().any(|row| row[at].is_drawing());
        squeeze(&mut columns, room, is_drawing, |at| {
            headings[at].ends_with('?')
        });
    }

    let mut table = Table::new(
        &columns
            .iter()
            .map(|column| heading(column.at))
            .collect::<Vec<_>>(),
    );
    for row in rows {
        table.row(
            columns
                .iter()
                .map(|column| row[column.at].drawn(column.width)),
        );
    }
    table.write(out)
}

/// Drawings shrink first, then optional columns go, then names shrink, then drawings go, and at last figures.
fn squeeze(
    columns: &mut Vec<Column>,
    room: usize,
    is_drawing: impl Fn(usize) -> bool,
    is_optional: impl Fn(usize) -> bool,
) {
    let widest = |columns: &[Column], drawing: bool| {
        let can_shrink = |&at: &usize| {
            columns[at].width > columns[at].least && is_drawing(columns[at].at) == drawing
        };
        (0..columns.len())
            .filter(can_shrink)
            .max_by_key(|&at| columns[at].width)
    };
    while columns
        .iter()
        .map(|column| column.width + GAP)
        .sum::<usize>()
        > room + GAP
    {
        let long_name = widest(columns, false).filter(|&at| columns[at].width > 2 * SHORTEST_NAME);
        if let Some(at) = widest(columns, true).or(long_name) {
            columns[at].width -= 1;
        } else if let Some(at) = columns.iter().rposition(|column| is_optional(column.at)) {
            columns.remove(at);
        } else if let Some(at) = widest(columns, false) {
            columns[at].width -= 1;
        } else if let Some(at) = columns.iter().rposition(|column| is_drawing(column.at)) {
            columns.remove(at);
        } else if columns.len() > 2 {
            columns.pop();
        } else {
            return;
        }
    }
}
