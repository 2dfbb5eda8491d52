//! What an event's row holds beyond its text, so that a restore is exact.
//!
//! A `.rows` file has, for each event, one line of JSON and then the
//! `zstd_bytes` of the frame that OpenClaw stored, if it compressed the event.
use std::io::{self, Write};

use rusqlite::Row;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

/// OpenClaw compresses no larger event.
const MAX_COMPRESSED_EVENT: usize = 4 << 20;

#[derive(Serialize, Deserialize)]
pub struct Note<'a> {
    /// Of the event's text: the stored form is only reused for the very same text.
    pub text_hash: u64,
    pub created_at: i64,
    pub utf8_bytes: Option<i64>,
    pub navigation: Option<String>,
    /// `None` for an event without a row in `transcript_event_identities`.
    pub event_id: Option<String>,
    pub idempotency_key: Option<String>,
    pub identity_created_at: Option<i64>,
    zstd_bytes: usize,
    #[serde(skip)]
    pub zstd: Option<&'a [u8]>,
}

pub fn hash(text: &[u8]) -> u64 {
    xxh3_64(text)
}

impl<'a> Note<'a> {
    /// From a row of `Schema::select_events`.
    pub fn of(row: &Row, text: &[u8], zstd: Option<&'a [u8]>) -> rusqlite::Result<Self> {
        Ok(Self {
            text_hash: hash(text),
            created_at: row.get(3)?,
            utf8_bytes: row.get(4)?,
            navigation: row.get(5)?,
            event_id: row.get(6)?,
            idempotency_key: row.get(7)?,
            identity_created_at: row.get(8)?,
            zstd_bytes: zstd.map_or(0, <[u8]>::len),
            zstd,
        })
    }

    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let mut line = Vec::new();
        crate::support::json::push_line(&mut line, self);
        out.write_all(&line)?;
        out.write_all(self.zstd.unwrap_or_default())
    }

    pub fn read_all(mut rows: &'a [u8]) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            let (line, rest) = rows.split_at(memchr::memchr(b'\n', rows)? + 1);
            let note: Self = serde_json::from_slice(line).ok()?;
            let (frame, rest) = rest.split_at_checked(note.zstd_bytes)?;
            rows = rest;
            Some(Self {
                zstd: (!frame.is_empty()).then_some(frame),
                ..note
            })
        })
    }
}

#[derive(Default)]
pub struct Decoder {
    context: Option<zstd::bulk::Decompressor<'static>>,
    text: Vec<u8>,
}

impl Decoder {
    pub fn decode(&mut self, frame: &[u8]) -> io::Result<&[u8]> {
        self.text.clear();
        self.text.reserve(MAX_COMPRESSED_EVENT);
        self.context
            .get_or_insert_default()
            .decompress_to_buffer(frame, &mut self.text)?;
        Ok(&self.text)
    }
}
