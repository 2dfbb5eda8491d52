//! Numbers, names and commands as a person reads them.
use std::{borrow::Cow, path::Path, sync::LazyLock, time::Duration};

use bytesize::ByteSize;

use super::time::{DAY, HOUR, MINUTE};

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
    format!(
        "{} {noun}{}",
        count(number),
        if number == 1 { "" } else { "s" }
    )
}

/// A span in its largest whole unit: `3 d`.
pub fn rough(span: Duration) -> String {
    let units = [(DAY, "d"), (HOUR, "h"), (MINUTE, "min")];
    match units.iter().find(|(unit, _)| span >= *unit) {
        Some((unit, name)) => format!("{} {name}", span.as_secs() / unit.as_secs()),
        None => format!("{} s", span.as_secs()),
    }
}

/// An age as the user may have typed it: `7 days`, `36 hours`.
pub fn age(span: Duration) -> String {
    let seconds = span.as_secs_f64().round() as u64;
    let units = [(DAY, "day"), (HOUR, "hour"), (MINUTE, "minute")]
        .map(|(unit, name)| (unit.as_secs(), name));
    let (unit, name) = units
        .into_iter()
        .find(|(unit, _)| seconds.is_multiple_of(*unit))
        .unwrap_or((1, "second"));
    plural(seconds / unit, name)
}

/// Escapes what could drive a terminal or reorder a line. For all text that comes from disk.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let escape = |c: char| {
        if is_unsafe(c) {
            c.escape_default().to_string()
        } else {
            c.to_string()
        }
    };
    text.chars().map(escape).collect::<String>().into()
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
    let tail = width.saturating_sub(head + 1);
    text.chars()
        .take(head)
        .chain(['…'])
        .chain(text.chars().skip(length - tail))
        .collect::<String>()
        .into()
}

/// One word of a shell command.
pub fn shell_word(text: &str) -> String {
    shlex::Quoter::new()
        .allow_nul(true)
        .quote(text)
        .map_or_else(|_| String::new(), Cow::into_owned)
}

/// The binary may be installed under another name, since OpenClaw Manager also has an `ocm`.
pub static PROGRAM_NAME: LazyLock<String> = LazyLock::new(|| {
    let called = std::env::args_os().next().unwrap_or_default();
    Path::new(&called)
        .file_name()
        .map_or("ocm".into(), |name| name.to_string_lossy().into_owned())
});

/// Calls the program by its file name in the commands that `text` suggests.
pub fn with_program_name(text: &str) -> String {
    ["`", "  ", "<("]
        .iter()
        .fold(text.to_owned(), |text, start| {
            text.replace(
                &format!("{start}ocm "),
                &format!("{start}{} ", *PROGRAM_NAME),
            )
        })
}
