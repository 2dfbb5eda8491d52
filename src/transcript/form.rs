//! Tells the forms of transcript apart, and finds the records in each.
use std::ops::Range;

use memchr::{memchr, memchr_iter};
use rayon::prelude::*;

use crate::support::{
    error::{Problem, Result},
    json::{self, Scanner},
};

/// Large enough to be worth a thread, small enough to share out evenly.
const STRETCH_BYTES: usize = 1 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// JSON Lines.
    Lines,
    /// One record after another, each over several lines, as `jq .` prints them.
    Pretty,
    /// A JSON array, alone or as the `messages` of an object.
    Array,
}

type Spans = Vec<Range<usize>>;

impl Form {
    /// The records' spans, in portions that can be read side by side.
    pub fn records_by_stretch(
        bytes: &[u8],
    ) -> Result<Vec<Box<dyn Iterator<Item = Range<usize>> + Send + '_>>> {
        Ok(match Self::detect(bytes)? {
            (_, Some(spans)) => spans
                .chunks(256)
                .map(|some| Box::new(Vec::from(some).into_iter()) as _)
                .collect(),
            _ => stretches(bytes)
                .into_iter()
                .map(|stretch| Box::new(lines(bytes, stretch)) as _)
                .collect(),
        })
    }
    /// With the records' spans, except for JSON Lines, which are split as they are read.
    pub(super) fn detect(bytes: &[u8]) -> Result<(Self, Option<Spans>)> {
        if bytes.starts_with(b"\xFF\xFE") || bytes.starts_with(b"\xFE\xFF") {
            return Err(
                Problem::new("", "it is saved as UTF-16, which OpenClaw cannot read")
                    .hint("save it as UTF-8"),
            );
        }
        let content = bytes.trim_ascii();
        let first_line = memchr(b'\n', content).map(|end| &content[..end]);
        if first_line.is_some_and(|line| json::is_valid(&json::readable(line))) {
            return Ok((Self::Lines, None));
        }

        let ends_in_cr = |end: usize| json::is_valid(&json::readable(&content[..end]));
        if first_line.is_none() && memchr(b'\r', content).is_some_and(ends_in_cr) {
            return Err(
                Problem::new("", "its lines end in a bare CR, which OpenClaw cannot read")
                    .hint("save it with LF line ends"),
            );
        }
        let text = json::readable(bytes);
        let mut scanner = Scanner::new(&text);
        match (listed_records(&mut scanner, &text), scanner.is_at_end()) {
            (Some(Some(records)), true) => Ok((Self::Array, Some(records))),
            // Its first line is damaged, or its only one.
            (whole, _)
                if !content.starts_with(b"[") && (whole.is_none() || first_line.is_none()) =>
            {
                Ok((Self::Lines, None))
            }
            _ => {
                let values = serde_json::Deserializer::from_str(&text)
                    .into_iter::<&serde_json::value::RawValue>();
                let spans = values.map(|value| {
                    Ok(json::span_in(
                        &text,
                        value.map_err(|error| not_json(&error))?.get(),
                    ))
                });
                Ok((Self::Pretty, Some(spans.collect::<Result<_>>()?)))
            }
        }
    }
}

/// Consumes one value, and gives the elements of an array or of an object's `messages`. `None` where it is not JSON.
fn listed_records(scanner: &mut Scanner, text: &str) -> Option<Option<Spans>> {
    if scanner.peek()? != b'{' {
        return elements(scanner, text);
    }
    let mut records = None;
    scanner.members(|name, scanner| {
        if name != "messages" {
            return scanner.skip();
        }
        records = elements(scanner, text)?;
        Some(())
    })?;
    Some(records)
}

fn elements(scanner: &mut Scanner, text: &str) -> Option<Option<Spans>> {
    let elements = json::elements(scanner.value()?);
    Some(elements.map(|all| all.iter().map(|one| json::span_in(text, one)).collect()))
}

fn not_json(error: &serde_json::Error) -> Problem {
    Problem::new("", format!("it is not valid JSON: {error}"))
        .hint("mend it there, or put back a whole copy")
}

/// Splits at line ends, for parallel reading.
pub(super) fn stretches(bytes: &[u8]) -> Spans {
    let mut stretches = Vec::new();
    let mut start = 0;
    while start < bytes.len() {
        let least = (start + STRETCH_BYTES).min(bytes.len());
        let end = memchr(b'\n', &bytes[least..]).map_or(bytes.len(), |newline| least + newline + 1);
        stretches.push(start..end);
        start = end;
    }
    stretches
}

/// The lines of a stretch that are not blank, without the white space around them.
pub(super) fn lines(bytes: &[u8], stretch: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let (offset, mut start) = (stretch.start, stretch.start);
    let ends = memchr_iter(b'\n', &bytes[stretch.clone()])
        .map(move |end| offset + end)
        .chain([stretch.end]);
    ends.filter_map(move |end| {
        let line = bytes.get(start..end)?.trim_ascii_start();
        start = end + 1;
        let from = end - line.len();
        (!line.is_empty()).then(|| from..from + line.trim_ascii_end().len())
    })
}

/// Counts records without parsing them, so a damaged line that still looks like one is counted.
pub fn count_records(bytes: &[u8]) -> Result<usize> {
    let bytes = json::without_bom(bytes);
    let is_record = |line: &Range<usize>| bytes[line.start] == b'{' && bytes[line.end - 1] == b'}';
    Ok(match Form::detect(bytes)? {
        (_, Some(spans)) => spans.len(),
        _ => stretches(bytes)
            .into_par_iter()
            .map(|stretch| lines(bytes, stretch).filter(is_record).count())
            .sum(),
    })
}
