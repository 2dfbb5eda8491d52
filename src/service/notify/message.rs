//! The words of a notification, and the body that a webhook gets.
use std::path::Path;

use serde::Serialize;

use crate::{
    openclaw::state::State,
    support::{error::Problem, mask, text, time::Time},
};

/// With these, the longest message is a handful of Telegram's.
const MOST_NEWS: usize = 150;
const MOST_ERRORS: usize = 10;

#[derive(Serialize)]
pub struct Notification<'a, R> {
    command: &'a str,
    time: Time,
    host: String,
    state_dirs: Vec<String>,
    pub summary: String,
    #[serde(flatten)]
    report: &'a R,
}

impl<'a, R> Notification<'a, R> {
    pub fn new(
        command: &'a str,
        states: &[&State],
        report: &'a R,
        news: Vec<String>,
        errors: &[Problem],
    ) -> Self {
        let time = Time::now();
        let host = rustix::system::uname()
            .nodename()
            .to_string_lossy()
            .into_owned();
        let state_dirs: Vec<_> = states.iter().map(|state| text::path(&state.root)).collect();
        let errors = errors
            .iter()
            .map(|problem| match Path::new(&problem.path).file_name() {
                Some(file) => format!("Error: {}: {}", file.display(), problem.reason()),
                None => format!("Error: {}", problem.reason()),
            });
        let mut summary = format!(
            "ocm {command}, {}\n{}: {}",
            time.minute(),
            text::printable(&host),
            state_dirs.join(", ")
        );
        for line in [
            at_most(MOST_ERRORS, errors.collect()),
            at_most(MOST_NEWS, news),
        ]
        .concat()
        {
            summary = summary + "\n" + &text::printable(&mask::masked(&line));
        }
        Self {
            command,
            time,
            host,
            state_dirs,
            summary,
            report,
        }
    }
}

fn at_most(most: usize, mut lines: Vec<String>) -> Vec<String> {
    if lines.len() > most {
        let left_out = lines.split_off(most).len();
        lines.push(format!("… and {} more", text::count(left_out)));
    }
    lines
}

/// Cuts between lines, and inside a line only where it is too long alone.
/// `most` counts UTF-16 units, which are never fewer than characters.
pub fn parts(mut text: &str, most: usize) -> Vec<&str> {
    let mut parts = Vec::new();
    while !text.is_empty() {
        let mut units = 0;
        let overflow = text.char_indices().find(|(_, c)| {
            units += c.len_utf16();
            units > most
        });
        let end = overflow.map_or(text.len(), |(at, _)| text[..at].rfind('\n').unwrap_or(at));
        parts.push(&text[..end]);
        text = text[end..].trim_start_matches('\n');
    }
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    const MOST_UNITS: usize = 4096;

    #[test]
    fn long_text_is_cut_between_lines_and_loses_nothing() {
        let text = vec!["😀".repeat(100); 50].join("\n");
        let parts = parts(&text, MOST_UNITS);
        assert_eq!(parts.len(), 3);
        assert!(
            parts
                .iter()
                .all(|part| part.encode_utf16().count() <= MOST_UNITS)
        );
        assert_eq!(parts.join("\n"), text);
    }

    #[test]
    fn a_line_over_the_limit_is_cut_between_characters() {
        let text = format!("a{}", "😀".repeat(3000));
        let parts = parts(&text, MOST_UNITS);
        assert_eq!(parts[0].encode_utf16().count(), MOST_UNITS - 1);
        assert_eq!(parts.concat(), text);
    }
}
