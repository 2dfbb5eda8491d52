//! A new transcript as a stream of old records and their edits. It is rendered
//! a stretch at a time, so neither it nor its steps have to fit in memory.
use std::{
    borrow::Cow,
    io::{self, Write},
};

use rayon::prelude::*;

use super::edit::Edit;
use crate::transcript::{Form, Transcript};

const STRETCH_RECORDS: usize = 2048;

#[derive(Clone)]
pub struct Step<'a> {
    pub text: Cow<'a, [u8]>,
    pub edit: Edit,
}

impl<'a> Step<'a> {
    pub fn copy(from: &Transcript<'a>, index: usize) -> Self {
        Self {
            text: from.text(index).into(),
            edit: Edit::default(),
        }
    }

    pub fn new(text: Vec<u8>) -> Self {
        Self {
            text: text.into(),
            edit: Edit::default(),
        }
    }

    /// Sets a top-level field to this JSON.
    pub fn set(&mut self, name: &'static str, json: impl Into<String>) {
        self.edit.fields.push((name, Some(json.into())));
    }

    pub fn remove(&mut self, name: &'static str) {
        self.edit.fields.push((name, None));
    }
}

/// What stands around and between the records.
pub struct Layout<'a> {
    opening: &'a [u8],
    separator: &'a [u8],
    closing: &'a [u8],
}

impl<'a> Layout<'a> {
    pub const LINES: Self = Self {
        opening: b"",
        separator: b"\n",
        closing: b"\n",
    };

    /// The form and the line ends of `model`.
    pub fn of(model: &Transcript<'a>) -> Self {
        let bytes = model.bytes;
        if let (Form::Array, Some(first), Some(last)) =
            (model.form, model.records.first(), model.records.last())
        {
            let second = model.records.get(1).unwrap_or(first);
            let separator = match bytes.get(first.span().end..second.span().start) {
                Some(between) if between.trim_ascii() == b"," => between,
                _ => b",",
            };
            return Self {
                opening: &bytes[..first.span().start],
                separator,
                closing: &bytes[last.span().end..],
            };
        }
        match memchr::memchr(b'\n', bytes) {
            Some(end) if bytes[..end].ends_with(b"\r") => Self {
                opening: b"",
                separator: b"\r\n",
                closing: b"\r\n",
            },
            _ => Self::LINES,
        }
    }

    pub fn write<'s>(
        &self,
        mut steps: impl Iterator<Item = Step<'s>>,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let mut out = io::BufWriter::with_capacity(1 << 18, out);
        out.write_all(self.opening)?;
        let mut separator: &[u8] = b"";
        loop {
            let stretch: Vec<_> = steps.by_ref().take(STRETCH_RECORDS).collect();
            if stretch.is_empty() {
                break;
            }
            let texts: Vec<_> = stretch
                .par_iter()
                .with_min_len(32)
                .map(|step| step.edit.apply(&step.text).text)
                .collect();
            for text in texts {
                out.write_all(separator)?;
                out.write_all(&text)?;
                separator = self.separator;
            }
        }
        out.write_all(self.closing)?;
        out.flush()
    }
}
