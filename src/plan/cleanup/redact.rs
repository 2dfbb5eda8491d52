//! Masks keys, tokens and given text in a whole transcript, but never in what holds its records together.
use std::{borrow::Cow, ops::Range};

use rayon::prelude::*;

use super::digest;
use crate::{
    plan::{patch::Patch, slim::string_values},
    support::{
        json::{self, Object, Splices},
        mask,
    },
    transcript::{Transcript, block},
};

const MASK: &str = "[redacted]";
/// Fields of a record, its message and its blocks that OpenClaw or a provider reads, and no person wrote.
const STRUCTURE: &[&str] = &[
    "type",
    "id",
    "parentId",
    "targetId",
    "appendParentId",
    "appendMode",
    "firstKeptEntryId",
    "fromId",
    "timestamp",
    "customType",
    "role",
    "api",
    "provider",
    "model",
    "modelId",
    "thinkingLevel",
    "stopReason",
    "responseId",
    "idempotencyKey",
    "provenance",
    "toolCallId",
    "toolUseId",
    "tool_call_id",
    "tool_use_id",
    "toolName",
    "name",
    "mimeType",
    "signature",
    "thinkingSignature",
    "textSignature",
    "thoughtSignature",
    "encryptedContent",
    "baseUrlHash",
    "sessionHash",
    "authProfileHash",
];

#[derive(Debug, Default)]
pub struct Redaction {
    pub masks_keys: bool,
    pub texts: Vec<String>,
}

impl Redaction {
    /// Returns whether an unreadable line has something to mask. Any rewrite leaves such lines out.
    pub(super) fn apply(&self, transcript: &Transcript, patch: &mut Patch) -> bool {
        let records = usize::from(transcript.has_header())..transcript.records.len();
        let changed: Vec<_> = records
            .into_par_iter()
            .filter_map(|index| Some((index, self.of_record(transcript.text(index))?)))
            .collect();
        for (index, text) in changed {
            let step = patch.record(index);
            step.text = text.into();
            step.edit.drop_signed_thinking = true;
        }
        transcript.unreadable.iter().any(|span| {
            let line = String::from_utf8_lossy(&transcript.bytes[span.clone()]);
            self.of_text(&line) != line || (self.masks_keys && mask::masked(&line) != line)
        })
    }

    /// Masks the given texts. A mask is never masked again.
    pub(super) fn of_text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut text = Cow::from(text);
        for wanted in &self.texts {
            // OpenAI's arguments are JSON inside a string, and a digest has each message on one line.
            let one_line = wanted.split_whitespace().collect::<Vec<_>>().join(" ");
            let escaped = json::encode(wanted);
            let mut forms = vec![wanted, json::unquoted(&escaped)];
            if one_line.contains(' ') {
                forms.push(&one_line);
            }
            for wanted in forms {
                if text.contains(wanted) {
                    let pieces: Vec<_> = text
                        .split(MASK)
                        .map(|piece| piece.replace(wanted, MASK))
                        .collect();
                    text = pieces.join(MASK).into();
                }
            }
        }
        text
    }

    /// `None` where there is nothing to mask.
    fn of_record(&self, original: &[u8]) -> Option<Vec<u8>> {
        let mut record = Cow::from(original);
        if !self.texts.is_empty() {
            record =
                replaced(&record, |json| self.strings_to_change(json)).map_or(record, Cow::Owned);
        }
        if self.masks_keys {
            record = replaced(&record, keys_in).map_or(record, Cow::Owned);
        }
        (*record != *original).then(|| record.into_owned())
    }

    fn strings_to_change(&self, record: &str) -> Vec<(Range<usize>, String)> {
        let with_digest = Object::parse(record).filter(digest::is_in);
        let summary = with_digest.and_then(|record| record.get("summary"));
        let changes = string_values(record).filter_map(|string| {
            let text = json::string(string)?;
            let masked = if summary == Some(string) {
                digest::with_words_changed(&text, |words| self.of_text(words).into_owned()).into()
            } else {
                self.of_text(&text)
            };
            (masked != text).then(|| (json::span_in(record, string), json::encode(&masked)))
        });
        changes.collect()
    }
}

fn keys_in(record: &str) -> Vec<(Range<usize>, String)> {
    let secrets = mask::secrets(record.as_bytes());
    secrets
        .map(|secret| (secret.range.clone(), secret.mask()))
        .collect()
}

fn replaced(
    original: &[u8],
    find: impl Fn(&str) -> Vec<(Range<usize>, String)>,
) -> Option<Vec<u8>> {
    let text = json::readable(original);
    let changes = find(&text);
    changes.first()?;
    let mut fixed: Vec<_> = fixed_values(&Object::parse(&text)?)
        .iter()
        .map(|value| json::span_in(&text, value))
        .collect();
    fixed.sort_by_key(|span| span.start);
    let mut splices = Splices::new(&text);
    for (span, mask) in changes {
        let next = fixed.partition_point(|fixed| fixed.end <= span.start);
        if fixed.get(next).is_none_or(|fixed| fixed.start >= span.end) {
            splices.replace(text.get(span)?, mask);
        }
    }
    Some(splices.apply(original))
}

/// The record's structure, and the encoded data of images and of reasoning.
fn fixed_values<'a>(record: &Object<'a>) -> Vec<&'a str> {
    let nested = record.object("message");
    let message = nested.as_ref().unwrap_or(record);
    let mut parts = block::blocks(message);
    parts.extend(
        message
            .get("tool_calls")
            .into_iter()
            .flat_map(json::objects),
    );
    parts.extend(message.object("providerReplay"));
    let inner: Vec<_> = parts
        .iter()
        .filter_map(|part| part.object("source").or(part.object("function")))
        .collect();
    let objects = [record]
        .into_iter()
        .chain(&nested)
        .chain(&parts)
        .chain(&inner);
    let members = objects.flat_map(|object| &object.members).filter(|member| {
        let is_encoded = member.name == "data"
            && member.value.starts_with('"')
            && member.value.len() > 200
            && !member.value.contains(' ');
        is_encoded || STRUCTURE.contains(&&*member.name)
    });
    members.map(|member| member.value).collect()
}
