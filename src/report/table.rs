//! Tables and prose that fit the terminal. When piped, names stay whole and there are no drawings.
use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use textwrap::{Options, WordSeparator, WordSplitter, core::display_width};

use super::{BOLD, paint};
use crate::support::{
    env::Env,
    text::{fit, printable},
};

const GAP: usize = 2;
const SHORTEST_TEXT: usize = 16;
const SHORTEST_DRAWING: usize = 6;
const LONGEST_DRAWING: usize = 30;
const DRAWING: Style = AnsiColor::Cyan.on_default();

pub enum Cell {
    /// Kept whole. Text from disk must have passed through `paint` or `text::printable`.
    Whole(String),
    Name(String),
    Words(String),
    /// A part and its whole.
    Bar(u64, u64),
    /// Oldest first. The oldest values go where there is no room for all.
    Trend(Vec<f64>),
}

/// Loses words from its middle where room is short.
pub fn name(text: &str) -> Cell {
    Cell::Name(printable(text).into_owned())
}

/// Runs on over several lines where room is short.
pub fn words(text: &str) -> Cell {
    Cell::Words(printable(text).into_owned())
}

impl From<String> for Cell {
    fn from(text: String) -> Self {
        Self::Whole(text)
    }
}

impl Cell {
    fn width(&self) -> usize {
        match self {
            Self::Whole(text) | Self::Name(text) | Self::Words(text) => display_width(text),
            Self::Bar(..) => LONGEST_DRAWING,
            Self::Trend(values) => values.len().min(LONGEST_DRAWING),
        }
    }

    fn lines(&self, width: usize) -> Vec<String> {
        vec![match self {
            Self::Whole(text) => text.clone(),
            Self::Name(text) => shortened(text, width),
            Self::Words(text) => return wrapped(text, width),
            Self::Bar(0, _) => String::new(),
            Self::Bar(part, whole) => paint(DRAWING, &bar(*part, *whole, width)),
            Self::Trend(values) => sparkline(&values[values.len().saturating_sub(width)..]),
        }]
    }
}

pub struct Table {
    headings: Vec<String>,
    rows: Vec<Vec<Cell>>,
    room: Option<usize>,
}

struct Column {
    at: usize,
    width: usize,
    /// It may shrink to this.
    least: usize,
    is_drawing: bool,
    is_optional: bool,
}

impl Table {
    pub fn new(headings: &[&str]) -> Self {
        Self {
            headings: headings.iter().map(|&text| text.into()).collect(),
            rows: Vec::new(),
            room: None,
        }
    }

    /// A heading that starts with `>` is right-aligned, with its column. One that ends in `?` goes where room is short.
    pub fn within(env: &Env, headings: &[&str]) -> Self {
        Self {
            room: env.columns,
            ..Self::new(headings)
        }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = impl Into<Cell>>) {
        self.rows.push(cells.into_iter().map(Into::into).collect());
    }

    pub fn write(mut self, out: &mut dyn Write) -> io::Result<()> {
        let titles = self.headings.iter();
        let titles = titles.map(|text| match text.trim_matches(['>', '?']) {
            "" => String::new().into(),
            title => paint(BOLD, title).into(),
        });
        self.rows.insert(0, titles.collect());
        let mut columns: Vec<_> = (0..self.headings.len()).map(|at| self.column(at)).collect();
        match self.room {
            Some(room) => squeeze(&mut columns, room),
            None => columns.retain(|column| !column.is_drawing),
        }
        for row in &self.rows {
            let cells = columns.iter().map(|it| row[it.at].lines(it.width));
            let cells: Vec<_> = cells.collect();
            for number in 0..cells.iter().map(Vec::len).fold(0, usize::max) {
                let mut line = String::new();
                for (column, lines) in columns.iter().zip(&cells) {
                    let text = lines.get(number).map_or("", String::as_str);
                    let fill = " ".repeat(column.width.saturating_sub(display_width(text)));
                    if self.headings[column.at].starts_with('>') {
                        line += &format!("{fill}{text}{:GAP$}", "");
                    } else {
                        line += &format!("{text}{fill}{:GAP$}", "");
                    }
                }
                writeln!(out, "{}", line.trim_end())?;
            }
        }
        Ok(())
    }

    fn column(&self, at: usize) -> Column {
        let mut column = Column {
            at,
            width: 0,
            least: 0,
            is_drawing: false,
            is_optional: self.headings[at].ends_with('?'),
        };
        for cell in self.rows.iter().map(|row| &row[at]) {
            let least = match cell {
                Cell::Whole(_) => usize::MAX,
                Cell::Name(_) | Cell::Words(_) => SHORTEST_TEXT,
                Cell::Bar(..) | Cell::Trend(_) => SHORTEST_DRAWING,
            };
            column.is_drawing |= least == SHORTEST_DRAWING;
            column.width = column.width.max(cell.width());
            column.least = column.least.max(cell.width().min(least));
        }
        column
    }
}

/// Drawings and very long text shrink first. Then optional columns go, text shrinks, drawings go, and at last figures.
fn squeeze(columns: &mut Vec<Column>, room: usize) {
    while columns.iter().map(|it| it.width + GAP).sum::<usize>() > room + GAP {
        let widest = (0..columns.len())
            .filter(|&at| columns[at].width > columns[at].least)
            .max_by_key(|&at| (columns[at].is_drawing, columns[at].width));
        let optional = columns.iter().rposition(|column| column.is_optional);
        let drawing = columns.iter().rposition(|column| column.is_drawing);
        match (widest, optional) {
            (Some(at), _) if columns[at].is_drawing || columns[at].width > 2 * SHORTEST_TEXT => {
                columns[at].width -= 1
            }
            (_, Some(at)) => drop(columns.remove(at)),
            (Some(at), None) => columns[at].width -= 1,
            _ if columns.len() <= 2 => return,
            _ => drop(columns.remove(drawing.unwrap_or(columns.len() - 1))),
        }
    }
}

/// Keys and paths differ at their ends, so the middle goes. A word is only cut where too little would be left.
fn shortened(text: &str, width: usize) -> String {
    if display_width(text) <= width {
        return text.to_owned();
    }
    // No terminal is wider, and a name from disk can have any length.
    let text = fit(text, 1000);
    for breaks in [" :/", " :/-"] {
        let words = text.split_inclusive(|it| breaks.contains(it));
        let by_words = ends_of(words.collect(), width);
        if display_width(&by_words) > width / 3 {
            return by_words;
        }
    }
    ends_of(text.split_inclusive(|_| true).collect(), width)
}

fn ends_of(mut pieces: Vec<&str>, width: usize) -> String {
    let mut at = 0;
    while pieces.iter().copied().map(display_width).sum::<usize>() >= width.max(1) {
        at = (pieces.len() - 1) / 2;
        pieces.remove(at);
    }
    pieces.insert(at, "…");
    pieces.concat()
}

fn wrapped(text: &str, width: usize) -> Vec<String> {
    let options = Options::new(width)
        .word_separator(WordSeparator::AsciiSpace)
        .break_words(false)
        .word_splitter(WordSplitter::NoHyphenation);
    let lines = textwrap::wrap(text, options);
    lines.into_iter().map(String::from).collect()
}

/// Escapes `text` and writes it after `label`, which may be painted. Further lines start below its first word.
pub fn write_wrapped(out: &mut dyn Write, env: &Env, label: &str, text: &str) -> io::Result<()> {
    let indent = display_width(label);
    let room = env.columns.unwrap_or(usize::MAX).saturating_sub(indent);
    let lines = wrapped(&printable(text), room);
    writeln!(out, "{label}{}", lines.join(&format!("\n{:indent$}", "")))
}

/// As [`write_wrapped`], but each line ends in a backslash, so that a shell takes them as one command.
pub fn write_command(out: &mut dyn Write, env: &Env, label: &str, command: &str) -> io::Result<()> {
    let indent = display_width(label);
    let room = env
        .columns
        .unwrap_or(usize::MAX)
        .saturating_sub(indent + " \\".len());
    let command = printable(command);
    let mut lines = vec![String::new()];
    let mut word = String::new();
    for piece in command.split_inclusive(' ') {
        word += piece;
        // A space between quotes belongs to its word.
        if shlex::split(&word).is_none() {
            continue;
        }
        match lines.last_mut() {
            Some(line)
                if line.is_empty()
                    || display_width(line) + display_width(word.trim_end()) <= room =>
            {
                *line += &word
            }
            _ => lines.push(word.clone()),
        }
        word.clear();
    }
    writeln!(
        out,
        "{label}{}{word}",
        lines.join(&format!("\\\n{:indent$}", ""))
    )
}

/// `part` as a share of `whole`, at most `width` cells long.
pub fn bar(part: u64, whole: u64, width: usize) -> String {
    const PARTIAL: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];
    let eighths =
        (part.min(whole) as f64 / whole.max(1) as f64 * (width * 8) as f64).ceil() as usize;
    "█".repeat(eighths / 8) + PARTIAL[eighths % 8]
}

/// Scaled from zero, so that a steady series looks steady.
pub fn sparkline(values: &[f64]) -> String {
    const LEVELS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let highest = values.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    let level = |value: &f64| LEVELS[((value / highest * 7.0).ceil() as usize).min(7)];
    paint(DRAWING, &values.iter().map(level).collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drawn(room: Option<usize>) -> String {
        let mut table = Table::new(&["CHAT", ">SIZE", "", "KIND?", "WHY"]);
        table.room = room;
        table.row([
            name("家族のチャット telegram:group:-1001234567890:topic:314"),
            "12.5 MB".to_owned().into(),
            Cell::Bar(1, 2),
            "sub-agent".to_owned().into(),
            words("the well-known job daily-report is bound to it\u{1b}[2J"),
        ]);
        let mut out = Vec::new();
        table.write(&mut out).unwrap();
        anstream::adapter::strip_str(&String::from_utf8(out).unwrap()).to_string()
    }

    #[test]
    fn no_line_is_wider_than_the_terminal_and_prose_keeps_its_words() {
        for room in 45..160 {
            let table = drawn(Some(room));
            assert!(table.lines().all(|it| display_width(it) <= room), "{table}");
            for word in ["well-known", "daily-report", r"it\u{1b}[2J", "12.5 MB"] {
                assert!(table.contains(word), "{table}");
            }
        }
    }

    #[test]
    fn a_piped_table_has_whole_names_and_no_drawings() {
        let table = drawn(None);
        assert!(table.contains("-1001234567890") && !table.contains(['█', '…']));
    }

    #[test]
    fn a_name_loses_whole_words_unless_it_is_one_word() {
        let key = "agent:main:telegram:direct:7284463765";
        assert_eq!(shortened(key, 24), "agent:…direct:7284463765");
        assert_eq!(shortened("0123456789abcdef", 7), "012…def");
    }
}
