//! Numbers, names and commands as a person reads them.
use std::{borrow::Cow, path::Path, sync::LazyLock, time::Duration};

use bytesize::ByteSize;

pub fn size(bytes: u64) -> String {
    ByteSize(bytes).display().si().to_string()
}

/// `4,040`
pub fn count(number: impl TryInto<u64>) -> String {
    indicatif::HumanCount(number.try_into().unwrap_or_default()).to_string()
}

/// `1 session`, `2 sessions`
pub fn plural(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or_default();
    match number {
        1 => format!("1 {noun}"),
        _ => format!("{} {noun}s", count(number)),
    }
}

/// A span in its largest whole unit: `3 d`.
pub fn rough(span: Duration) -> String {
    let (unit, name) = [(86_400, "d"), (3600, "h"), (60, "min")]
        .into_iter()
        .find(|(unit, _)| span.as_secs() >= *unit)
        .unwrap_or((1, "s"));
    format!("{} {name}", span.as_secs() / unit)
}

/// An age as the user may have typed it: `7 days`, `36 hours`.
pub fn age(span: Duration) -> String {
    let seconds = span.as_secs_f64().round() as u64;
    let (unit, name) = [(86_400, "day"), (3600, "hour"), (60, "minute")]
        .into_iter()
        .find(|(unit, _)| seconds.is_multiple_of(*unit))
        .unwrap_or((1, "second"));
    plural(seconds / unit, name)
}

/// Escapes what could drive a terminal or reorder a line. For all text that comes from disk.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let mut safe = String::new();
    for c in text.chars() {
        if is_unsafe(c) {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe.into()
}

fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub fn path(path: &Path) -> String {
    printable(&path.to_string_lossy()).into_owned()
}

/// At most `width` characters, cut in the middle: keys and ids differ at their ends.
pub fn fit(text: &str, width: usize) -> Cow<'_, str> {
    let length = text.chars().count();
    if length <= width {
        return text.into();
    }
    let head = width.saturating_sub(1) / 2;
    let mut chars: Vec<_> = text.chars().collect();
    chars.splice(head..length - width.saturating_sub(head + 1), ['…']);
    String::from_iter(chars).into()
}

/// One word of a shell command.
pub fn shell_word(text: &str) -> String {
    let quoter = shlex::Quoter::new().allow_nul(true);
    quoter.quote(text).unwrap_or_default().into()
}

/// The binary may be installed under another name, since OpenClaw Manager also has an `ocm`.
pub static PROGRAM_NAME: LazyLock<String> = LazyLock::new(|| {
    let called = std::env::args_os().next().unwrap_or_default();
    let name = Path::new(&called).file_name();
    name.map_or("ocm".into(), |name| name.to_string_lossy().into())
});

/// Calls the program by its file name in the commands that `text` suggests.
pub fn with_program_name(text: &str) -> String {
    let mut text = text.to_owned();
    for start in ["`", "  ", "<("] {
        text = text.replace(
            &format!("{start}ocm "),
            &format!("{start}{} ", *PROGRAM_NAME),
        );
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::support::time::{DAY, HOUR};

    #[test]
    fn an_age_is_given_in_the_largest_unit_that_divides_it() {
        assert_eq!(age(DAY * 7), "7 days");
        assert_eq!(age(HOUR * 36), "36 hours");
        assert_eq!(age(Duration::from_secs(61)), "61 seconds");
    }

    #[test]
    fn what_could_drive_a_terminal_is_escaped() {
        assert_eq!(printable("é\x1b[2J\n\u{202e}"), r"é\u{1b}[2J\n\u{202e}");
    }

    #[test]
    fn a_long_name_is_cut_in_the_middle() {
        assert_eq!(fit("agent:main:größe", 9), "agen…röße");
        assert_eq!(fit("short", 9), "short");
    }
}
