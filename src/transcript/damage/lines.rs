//! Takes apart a line that is not one JSON record: a torn write, often with the next record stuck to it.
use memchr::memmem;

use crate::{
    support::json::{self, Object, Scanner},
    transcript::{self, Kind, Role, block},
};

/// Inside a string the quotes would be escaped, so this is always structure.
const OPENING: &[u8] = br#"{"type""#;
/// A line with more torn records than this is noise, and trying each would take quadratic time.
const MOST_TEARS: usize = 16;

pub enum Piece<'a> {
    Whole(&'a [u8]),
    /// A torn message of the user or the assistant, closed so that it is JSON again.
    Torn {
        closed: Vec<u8>,
        is_text_cut: bool,
    },
}

pub fn pieces(line: &[u8]) -> Vec<Piece<'_>> {
    let twin = json::readable(line);
    let starts: Vec<_> = memmem::find_iter(line, OPENING)
        .filter(|&at| starts_record(&line[at..]))
        .collect();
    let (mut pieces, mut done, mut tears) = (Vec::new(), 0, 0);
    for (number, &start) in starts.iter().enumerate() {
        if start < done || tears == MOST_TEARS {
            continue;
        }
        if let Some(record) = Scanner::new(&twin[start..]).value() {
            done = start + record.len();
            // A tool's `details` can hold what looks like a record, but then more of the outer one follows.
            let is_nested = matches!(line.get(done), Some(b',' | b']' | b'}'));
            if !is_nested {
                pieces.push(Piece::Whole(&line[start..done]));
            }
        } else {
            done = starts.get(number + 1).copied().unwrap_or(line.len());
            tears += 1;
            pieces.extend(close(&line[start..done]));
        }
    }
    pieces
}

pub fn holds_speech(line: &[u8]) -> bool {
    pieces(line).iter().any(|piece| match piece {
        Piece::Whole(record) => is_speech(record),
        Piece::Torn { .. } => true,
    })
}

/// Content blocks open the same way, but with a type that no record has.
fn starts_record(text: &[u8]) -> bool {
    let type_end = memchr::memchr_iter(b'"', &text[OPENING.len()..text.len().min(48)]).nth(1);
    let alone = type_end.map(|end| [&text[..=OPENING.len() + end], b"}"].concat());
    alone
        .and_then(|record| transcript::outline(&record))
        .is_some_and(|record| record.kind != Kind::Unknown)
}

fn is_speech(record: &[u8]) -> bool {
    transcript::outline(record)
        .is_some_and(|record| record.is(Role::User) || record.is(Role::Assistant))
}

fn close(torn: &[u8]) -> Option<Piece<'static>> {
    // A crash leaves zeros where the data never reached the disk.
    let torn = &torn[..memchr::memchr(0, torn).unwrap_or(torn.len())];
    let text = String::from_utf8_lossy(torn);
    let text = text.trim_end_matches(char::REPLACEMENT_CHARACTER);
    let (mut open, mut in_string, mut escape_at, mut last_comma) = (Vec::new(), false, None, None);
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            _ if escape_at.is_some_and(|escape| at == escape + 1) => {}
            b'\\' => escape_at = Some(at),
            b'"' => in_string = !in_string,
            _ if in_string => {}
            b'{' | b'[' => open.push(if byte == b'{' { b'}' } else { b']' }),
            b'}' | b']' => drop(open.pop()),
            b',' => last_comma = Some((at, open.len())),
            _ => {}
        }
    }
    let quote = if in_string { "\"" } else { "" };
    let mut ends = vec![(text.len(), quote, open.len())];
    if in_string {
        ends.extend(escape_at.map(|at| (at, quote, open.len())));
    }
    ends.extend(last_comma.map(|(at, depth)| (at, "", depth)));
    for (end, quote, depth) in ends {
        let mut closed = [&text[..end], quote].concat().into_bytes();
        closed.extend(open.iter().take(depth).rev());
        if is_speech(&closed) {
            let is_text_cut = last_text_end(&closed)? > end && !quote.is_empty();
            return Some(Piece::Torn {
                closed,
                is_text_cut,
            });
        }
    }
    None
}

/// Where the last thing that a message says ends; `None` where it says nothing.
fn last_text_end(record: &[u8]) -> Option<usize> {
    let twin = json::readable(record);
    let content = Object::parse(&twin)?.object("message")?.get("content")?;
    let texts = json::objects(content)
        .filter(block::is_text)
        .filter_map(|block| block.get("text"))
        .chain([content]);
    let mut said =
        texts.filter(|text| json::string(text).is_some_and(|text| !text.trim().is_empty()));
    said.next_back().map(|text| json::span_in(&twin, text).end)
}
