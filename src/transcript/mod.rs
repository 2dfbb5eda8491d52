//! Reads a transcript's bytes into an outline of its records, in one parallel pass.
pub mod block;
mod branch;
pub mod damage;
pub mod estimate;
mod form;
mod line;
mod pairs;
mod record;
mod size;
mod tally;
pub mod typed;

use std::{borrow::Cow, ops::Range};

pub use branch::{Branch, End};
pub use form::{Form, count_records};
pub use pairs::{Pair, pairs};
use rayon::prelude::*;
pub use record::{Id, Kind, Record, Role};

pub use tally::{Sizes, Source, Spend, Tally, Tokens, ToolUse};

use crate::support::{
    error::{Problem, Result},
    json::{self, Object},
    mask,
    text::size,
    time::Time,
};

/// Far above what a model takes or gives, and low enough that no record exhausts memory.
pub const MAX_RECORD_BYTES: usize = 256_000_000;

/// Where the digest begins in a summary.
pub const DIGEST_HEADING: &str = "## Earlier in this chat (ocm digest 1)";

pub const OPENING_CHARS: usize = 100;

pub struct Transcript<'a> {
    /// Without a BOM.
    pub bytes: &'a [u8],
    pub form: Form,
    pub records: Vec<Record>,
    /// Lines that are not JSON objects. OpenClaw skips them too.
    pub unreadable: Vec<Range<usize>>,
    pub tally: Tally,
}

/// The outline of one stretch of a transcript.
#[derive(Default)]
struct Part {
    records: Vec<Record>,
    unreadable: Vec<Range<usize>>,
    tally: Tally,
}

impl Part {
    fn read(bytes: &[u8], spans: impl Iterator<Item = Range<usize>>) -> Result<Self> {
        let mut part = Self::default();
        for span in spans {
            let text = &bytes[span.clone()];
            let cause = if text.len() > MAX_RECORD_BYTES {
                format!(
                    "{}; a record may be {} at most",
                    size(text.len() as u64),
                    size(MAX_RECORD_BYTES as u64)
                )
            } else if let Some(record) = line::read(text, part.records.len(), &mut part.tally) {
                part.records.push(record.placed(span));
                continue;
            } else if json::is_too_deep(&json::readable(text)) {
                json::too_deep()
            } else {
                part.unreadable.push(span);
                continue;
            };
            let message = format!("line {} is {cause}", line_at(bytes, span.start));
            return Err(Problem::new("", message).hint("shorten or remove that line"));
        }
        Ok(part)
    }
}

impl<'a> Transcript<'a> {
    pub fn read(bytes: &'a [u8]) -> Result<Self> {
        let bytes = json::without_bom(bytes);
        let (form, spans) = Form::detect(bytes)?;
        let mut whole = Self {
            bytes,
            form,
            records: Vec::new(),
            unreadable: Vec::new(),
            tally: Tally::default(),
        };
        match spans {
            Some(spans) => whole.add(&spans.chunks(1024).collect::<Vec<_>>(), |spans| {
                Part::read(bytes, spans.iter().cloned())
            })?,
            None => whole.add(&form::stretches(bytes), |stretch| {
                Part::read(bytes, form::lines(bytes, stretch.clone()))
            })?,
        }
        Ok(whole)
    }

    /// Reads stretches in parallel; a limited number at a time, so that no outline is held twice.
    fn add<S: Sync>(
        &mut self,
        stretches: &[S],
        read: impl Fn(&S) -> Result<Part> + Sync,
    ) -> Result<()> {
        for some in stretches.chunks(16 * rayon::current_num_threads()) {
            let parts: Vec<Part> = some.par_iter().map(&read).collect::<Result<_>>()?;
            self.records
                .reserve_exact(parts.iter().map(|part| part.records.len()).sum());
            for part in parts {
                self.tally.append(part.tally, self.records.len());
                self.records.extend(part.records);
                self.unreadable.extend(part.unreadable);
            }
        }
        Ok(())
    }

    pub fn text(&self, index: usize) -> &'a [u8] {
        &self.bytes[self.records[index].span()]
    }

    /// Looks closely at one record.
    pub fn inspect<T>(&self, index: usize, look: impl FnOnce(&Object) -> Option<T>) -> Option<T> {
        look(&Object::parse(&json::readable(self.text(index)))?)
    }

    /// A top-level field of a record, as JSON.
    pub fn field(&self, index: usize, name: &str) -> Option<String> {
        let original = self.text(index);
        let text = json::readable(original);
        let span = json::span_in(&text, Object::parse(&text)?.get(name)?);
        Some(String::from_utf8_lossy(&original[span]).into())
    }

    pub fn has_header(&self) -> bool {
        self.records
            .first()
            .is_some_and(|record| record.kind == Kind::Header)
    }

    pub fn session_id(&self) -> Option<String> {
        self.version()?;
        self.inspect(0, |header| header.string("id").map(Cow::into_owned))
    }

    /// OpenClaw's format version; `None` without a header.
    pub fn version(&self) -> Option<u32> {
        if !self.has_header() {
            return None;
        }
        Some(
            self.inspect(0, |header| json::number(header.get("version")?))
                .unwrap_or(1.0) as u32,
        )
    }

    /// From format 4 on a transcript lives in a database, where OpenClaw is more forgiving.
    pub fn is_in_database_format(&self) -> bool {
        self.version() >= Some(4)
    }

    /// Whether `parentId` orders the records. Format 1 and plain records are in file order.
    pub fn is_linked(&self) -> bool {
        self.version().is_none_or(|version| version >= 2)
            && self
                .records
                .iter()
                .any(|record| record.parent != Id::ABSENT)
    }

    pub fn message_count(&self) -> usize {
        self.messages_before(self.records.len())
    }

    pub fn messages_before(&self, index: usize) -> usize {
        self.records[..index]
            .iter()
            .filter(|record| record.is_message())
            .count()
    }

    pub fn started(&self) -> Option<Time> {
        self.records.iter().find_map(|record| record.at.known())
    }

    pub fn last_active(&self) -> Time {
        self.records
            .iter()
            .map(|record| record.at)
            .max()
            .unwrap_or_default()
    }

    pub fn line_at(&self, offset: usize) -> usize {
        line_at(self.bytes, offset)
    }

    pub fn line_of(&self, index: usize) -> usize {
        self.line_at(self.records[index].span().start)
    }

    /// The start of the first thing the user said, to recognise the conversation by.
    pub fn opening(&self) -> String {
        let first = self.records.iter().position(|record| record.is(Role::User));
        let typed = first.and_then(|index| typed::of(self, index).into_iter().next());
        let said = typed
            .map(|typed| typed.text)
            .or_else(|| Some(self.said(first?)));
        mask::masked(estimate::start_of(&said.unwrap_or_default(), 1000))
            .split_whitespace()
            .flat_map(|word| " ".chars().chain(word.chars()))
            .skip(1)
            .take(OPENING_CHARS)
            .collect()
    }

    /// The text blocks of a message, joined by newlines.
    pub fn said(&self, index: usize) -> String {
        let said = self.inspect(index, |record| {
            let content = record
                .object("message")
                .map_or(record.get("content"), |message| message.get("content"))?;
            if let Some(text) = json::string(content) {
                return Some(text.trim().to_owned());
            }
            let blocks = json::objects(content).filter(block::is_text);
            Some(
                blocks
                    .filter_map(|block| block.string("text"))
                    .filter(|text| !text.trim().is_empty())
                    .collect::<Vec<_>>()
                    .join("\n"),
            )
        });
        said.unwrap_or_default()
    }
}

/// The outline of a single record.
pub fn outline(text: &[u8]) -> Option<Record> {
    line::read(text, 0, &mut Tally::default())
}

fn line_at(bytes: &[u8], offset: usize) -> usize {
    memchr::memchr_iter(b'\n', &bytes[..offset]).count() + 1
}
