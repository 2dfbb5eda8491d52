//! Writes text from a transcript so that Markdown shows it as it is: no link, image, HTML or heading comes of it.
use std::io::{self, Write};

use crate::support::text::printable;

/// The lines of a text, each safe for a terminal.
pub fn lines(text: &str) -> impl Iterator<Item = String> {
    text.lines()
        .map(|line| printable(&line.trim_end().replace('\t', "    ")).into_owned())
}

/// For one line.
pub fn escaped(line: &str) -> String {
    let mut escaped = String::with_capacity(line.len());
    let is_a_letter = |c: Option<char>| c.is_some_and(char::is_alphanumeric);
    for (at, c) in line.char_indices() {
        let next = || line[at + 1..].chars().next();
        match c {
            '<' => escaped += "&lt;",
            '&' if is_a_letter(next()) || next() == Some('#') => escaped += "&amp;",
            '_' if is_a_letter(next()) && is_a_letter(line[..at].chars().next_back()) => {
                escaped.push(c)
            }
            '\\' | '`' | '*' | '_' | '[' | '~' | '|' => escaped.extend(['\\', c]),
            // Also after the mark of a list, where a block can start.
            '#' | '>' | '='
                if line[..at]
                    .bytes()
                    .all(|byte| b" -+.)0123456789".contains(&byte)) =>
            {
                escaped.extend(['\\', c])
            }
            '-' if at == 0 && line.bytes().all(|byte| b" -".contains(&byte)) => escaped += "\\-",
            _ => escaped.push(c),
        }
    }
    escaped
}

/// As a quotation. Text that holds code would be hard to read with escapes, so it is fenced.
pub fn write_quoted(out: &mut dyn Write, text: &str) -> io::Result<()> {
    if text.contains("```") {
        return write_fenced(out, text);
    }
    let mut lines = lines(text).peekable();
    while let Some(line) = lines.next() {
        let goes_on = lines.peek().is_some_and(|next| !next.is_empty());
        let words = line.trim_start();
        let indent = &line[..line.len() - words.len()];
        match words {
            "" => writeln!(out, ">")?,
            _ => writeln!(
                out,
                "> {indent}{}{}",
                escaped(words),
                if goes_on { "  " } else { "" }
            )?,
        }
    }
    Ok(())
}

/// In a fence that is longer than any in the text.
pub fn write_fenced(out: &mut dyn Write, text: &str) -> io::Result<()> {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    writeln!(out, "> {fence}text")?;
    lines(text).try_for_each(|line| writeln!(out, "> {line}"))?;
    writeln!(out, "> {fence}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn quoted(text: &str) -> String {
        let mut out = Vec::new();
        write_quoted(&mut out, text).unwrap();
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn markup_stays_text_and_plain_words_stay_plain() {
        assert_eq!(quoted("a_b is #1 - R & D > 2"), "> a_b is #1 - R & D > 2\n");
        assert_eq!(quoted("## User\n\n- # x"), "> \\## User\n>\n> - \\# x\n");
        assert_eq!(
            quoted("![](//x) <img>\n---"),
            "> !\\[](//x) &lt;img>  \n> \\---\n"
        );
        assert_eq!(quoted("````\n<b>"), "> `````text\n> ````\n> <b>\n> `````\n");
    }
}
