//! A session's rows as JSON Lines, and what each holds beyond its text, so that a restore is exact.
//!
//! A `.rows` file has, for each event, one line of JSON and then the
//! `zstd_bytes` of the frame that OpenClaw stored, if it compressed the event.
//! A frame that can be made again from the text is left out, or a backup would hold the event twice.
use std::{
    borrow::Cow,
    io::{self, Write},
};

use rusqlite::Row;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::copies::{self, TAG};
use crate::support::{bytes::Bytes, spool::Spool};

/// OpenClaw compresses no larger event.
const MAX_COMPRESSED_EVENT: usize = 4 << 20;

#[derive(Clone, Serialize, Deserialize)]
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
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_frame_left_out: bool,
    zstd_bytes: usize,
    #[serde(skip)]
    zstd: Option<&'a [u8]>,
}

pub fn hash(text: &[u8]) -> u64 {
    xxh3_64(text)
}

/// With OpenClaw's settings.
fn frame_of(text: &[u8]) -> io::Result<Vec<u8>> {
    let mut compressor = zstd::bulk::Compressor::new(1)?;
    compressor.include_checksum(true)?;
    compressor.compress(text)
}

impl<'a> Note<'a> {
    /// From a row of `Schema::select_events`.
    pub fn of(row: &Row, text: &[u8], zstd: Option<&'a [u8]>) -> rusqlite::Result<Self> {
        let is_frame_left_out =
            zstd.is_some_and(|frame| frame_of(text).is_ok_and(|again| again == frame));
        let zstd = zstd.filter(|_| !is_frame_left_out);
        Ok(Self {
            text_hash: hash(text),
            created_at: row.get(3)?,
            utf8_bytes: row.get(4)?,
            navigation: row.get(5)?,
            event_id: row.get(6)?,
            idempotency_key: row.get(7)?,
            identity_created_at: row.get(8)?,
            is_frame_left_out,
            zstd_bytes: zstd.map_or(0, <[u8]>::len),
            zstd,
        })
    }

    /// For an event that reads back as `text`, which is not what is stored: see [`super::copies`].
    fn for_copy(self, text: &[u8]) -> Self {
        let plain = |id: String| {
            id.rsplit_once(TAG)
                .map_or(id.clone(), |(plain, _)| plain.to_owned())
        };
        Self {
            text_hash: hash(text),
            utf8_bytes: self.utf8_bytes.map(|_| text.len() as i64),
            navigation: None,
            event_id: self.event_id.map(plain),
            is_frame_left_out: false,
            zstd_bytes: 0,
            zstd: None,
            ..self
        }
    }

    /// What OpenClaw had stored for this text. `None` where the text is to be stored as it is.
    pub fn frame(&self, text: &[u8]) -> Option<Cow<'a, [u8]>> {
        if self.is_frame_left_out {
            return frame_of(text).ok().map(Cow::Owned);
        }
        self.zstd.map(Cow::Borrowed)
    }

    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let mut line = Vec::new();
        crate::support::json::push_line(&mut line, self);
        out.write_all(&line)?;
        out.write_all(self.zstd.unwrap_or_default())
    }

    /// The first note, and the rest.
    pub fn split_off(rows: &'a [u8]) -> Option<(Self, &'a [u8])> {
        let (line, rest) = rows.split_at(memchr::memchr(b'\n', rows)? + 1);
        let mut note: Self = serde_json::from_slice(line).ok()?;
        let (frame, rest) = rest.split_at_checked(note.zstd_bytes)?;
        if !frame.is_empty() {
            note.zstd = Some(frame);
        }
        Some((note, rest))
    }
}

/// Collects the rows of `Schema::select_events`.
#[derive(Default)]
pub struct Collector {
    decoder: Decoder,
    copies: copies::CopyReader,
    transcript: Spool,
    notes: Option<Spool>,
    /// The first row and its note, which stay when all else before a cut goes.
    header: (Vec<u8>, Vec<u8>),
    records: usize,
}

impl Collector {
    pub fn new(with_notes: bool) -> Self {
        Self {
            notes: with_notes.then(Spool::default),
            ..Self::default()
        }
    }

    pub fn add(&mut self, row: &Row) -> io::Result<()> {
        let column = |at: usize| row.get_ref(at).ok()?.as_bytes_or_null().ok()?;
        let compressed = column(2);
        let stored = match compressed {
            Some(frame) => self.decoder.decode(frame)?,
            None => column(1).ok_or_else(|| io::Error::other("it is stored in an unknown way"))?,
        };
        if memchr::memchr(b'\n', stored).is_some() {
            return Err(io::Error::other("it is not one line of JSON"));
        }
        let text = match self.copies.read(stored) {
            copies::Row::Record(text) => text,
            copies::Row::Padding => return Ok(()),
            copies::Row::CutRows { .. } => return self.keep_only_header(),
        };
        self.transcript.write_all(&text)?;
        self.transcript.write_all(b"\n")?;
        self.records += 1;
        if self.records == 1 {
            self.header.0 = [&text[..], b"\n"].concat();
        }
        let Some(notes) = &mut self.notes else {
            return Ok(());
        };
        let mut note = Note::of(row, stored, compressed).map_err(io::Error::other)?;
        if let Cow::Owned(text) = &text {
            note = note.for_copy(text);
        }
        if self.records == 1 {
            note.write(&mut self.header.1)?;
        }
        note.write(notes)
    }

    fn keep_only_header(&mut self) -> io::Result<()> {
        self.records = self.records.min(1);
        self.transcript = Spool::default();
        self.transcript.write_all(&self.header.0)?;
        if let Some(notes) = &mut self.notes {
            *notes = Spool::default();
            notes.write_all(&self.header.1)?;
        }
        Ok(())
    }

    /// The transcript and the notes. The plugin empties a session down to its header.
    pub fn finish(self, is_empty: bool) -> io::Result<(Bytes, Option<Bytes>)> {
        let finish = |spool: Spool| {
            if is_empty {
                Ok(Bytes::Owned(Vec::new()))
            } else {
                spool.finish()
            }
        };
        Ok((
            finish(self.transcript)?,
            self.notes.map(finish).transpose()?,
        ))
    }
}

#[derive(Default)]
struct Decoder {
    context: Option<zstd::bulk::Decompressor<'static>>,
    text: Vec<u8>,
}

impl Decoder {
    fn decode(&mut self, frame: &[u8]) -> io::Result<&[u8]> {
        self.text.clear();
        self.text.reserve(MAX_COMPRESSED_EVENT);
        self.context
            .get_or_insert_default()
            .decompress_to_buffer(frame, &mut self.text)?;
        Ok(&self.text)
    }
}
