//! Tells the forms of transcript apart, and finds the records in each.
use std::ops::Range;

use memchr::{memchr, memchr_iter};
use rayon::prelude::*;
use serde::de::IgnoredAny;

use crate::{
    error::{Problem, Result},
    json::{self, Object, Raw},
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
    /// With the records' spans, except for JSON Lines, which are split as they are read.
    pub(super) fn detect(bytes: &[u8]) -> Result<(Self, Option<Spans>)> {
        if bytes.starts_with(b"\xFF\xFE") || bytes.starts_with(b"\xFE\xFF") {
            return Err(Problem::new("", "it is saved as UTF-16, which OpenClaw cannot read").hint("save it as UTF-8"));
        }
        let content = bytes.trim_ascii();
        let mut values = serde_json::Deserializer::from_slice(content).into_iter::<IgnoredAny>();
        let is_array = content.starts_with(b"[");
        let first = match values.next() {
            Some(Ok(_)) => &content[..values.byte_offset()],
            Some(Err(error)) if is_array => return Err(not_json(&error)),
            _ => return Ok((Self::Lines, None)),
        };
        let is_alone = first.len() == content.len();
        let is_one_line = memchr(b'\n', first).is_none();
        if is_one_line && !is_alone {
            return Ok((Self::Lines, None));
        }

        let text = json::readable(bytes);
        let spans =
            |records: Vec<&Raw>| Some(records.iter().map(|record| json::span_in(&text, record.get())).collect());
        let wrapped = || json::elements(Object::parse(&text).ok()?.get("messages")?);
        if let Some(records) =
            is_alone.then(|| if is_array { serde_json::from_str(&text).ok() } else { wrapped() }).flatten()
        {
            return Ok((Self::Array, spans(records)));
        }
        if is_one_line {
            return Ok((Self::Lines, None));
        }
        let records = serde_json::Deserializer::from_str(&text).into_iter().collect::<Result<_, _>>();
        Ok((Self::Pretty, spans(records.map_err(|error| not_json(&error))?)))
    }
}

fn not_json(error: &serde_json::Error) -> Problem {
    Problem::new("", format!("it is not valid JSON: {error}")).hint("mend it there, or put back a whole copy")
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
    let ends = memchr_iter(b'\n', &bytes[stretch.clone()]).map(move |end| offset + end).chain([stretch.end]);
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
        _ => stretches(bytes).into_par_iter().map(|stretch| lines(bytes, stretch).filter(is_record).count()).sum(),
    })
}
