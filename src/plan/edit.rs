//! Changes one record, leaving all its other bytes as they are.
use std::borrow::Cow;

use super::{
    shorten,
    slim::{Slimmer, text_block},
};
use crate::{
    config::policy::Slim,
    support::json::{self, Object, Splices},
    transcript::{
        Record, Role,
        block::{BlockKind, is_text},
    },
};

const REASONING_FIELDS: [&str; 4] = [
    "reasoning_content",
    "reasoning",
    "reasoning_text",
    "reasoning_details",
];

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Edit {
    /// Top-level fields to set to this JSON, or to remove.
    pub fields: Vec<(&'static str, Option<String>)>,
    pub slim: Slim,
    /// A signature is bound to the conversation before it, so it is void once that changes.
    pub drop_signed_thinking: bool,
    /// OpenClaw reads the context's size from `usage`, and would compact on a stale one.
    pub zero_usage: bool,
    /// For a reply that has left the context, and stays only to be searched.
    pub keep_only_text: bool,
}

pub struct Edited<'a> {
    pub text: Cow<'a, [u8]>,
    /// Slimming changed something that the model reads.
    pub content_slimmed: bool,
}

impl Edit {
    /// For a record of a context that has changed, before it or after.
    pub fn void_figures(&mut self, record: &Record, follows_the_change: bool) {
        self.zero_usage = record.is(Role::Assistant);
        self.drop_signed_thinking |= record.has_thinking && follows_the_change;
    }

    pub fn apply<'a>(&self, original: &'a [u8]) -> Edited<'a> {
        let mut edited = Edited {
            text: original.into(),
            content_slimmed: false,
        };
        if *self == Self::default() {
            return edited;
        }
        let text = json::readable(original);
        let Some(record) = Object::parse(&text) else {
            return edited;
        };
        let nested = record.object("message");
        let message = match &nested {
            Some(message) if record.get("role").is_none() => message,
            _ => &record,
        };

        let mut splices = Splices::new(&text);
        if !self.fields.is_empty() {
            splices.update(&record, &self.fields);
        }
        if let Some(mut slimmer) = Slimmer::new(self.slim, &mut splices) {
            slimmer.details(message);
            edited.content_slimmed = slimmer.content(message);
        }
        if self.keep_only_text {
            drop_blocks(
                message,
                "a tool call",
                |block| !is_text(block),
                &mut splices,
            );
        } else if self.drop_signed_thinking {
            drop_thinking(message, is_signed_thinking, &mut splices);
        }
        if self.zero_usage
            && let Some(usage) = message.object("usage")
        {
            zero(&usage, &mut splices);
        }
        if splices.count() > 0 {
            edited.text = splices.apply(original).into();
        }
        edited
    }
}

pub(super) fn drop_thinking(
    message: &Object,
    goes: impl Fn(&Object) -> bool,
    splices: &mut Splices,
) {
    // OpenAI refuses a message id whose reasoning is gone.
    for block in drop_blocks(message, "thinking", goes, splices) {
        splices.update(&block, &[("textSignature", None::<&str>)]);
    }
}

/// Returns the blocks that stay, where any has gone.
pub(super) fn drop_blocks<'a>(
    message: &Object<'a>,
    what: &str,
    goes: impl Fn(&Object) -> bool,
    splices: &mut Splices,
) -> Vec<Object<'a>> {
    let elements = message
        .get("content")
        .and_then(json::elements)
        .unwrap_or_default();
    let is_gone: Vec<_> = elements
        .iter()
        .map(|element| Object::parse(element).as_ref().is_some_and(&goes))
        .collect();
    if !is_gone.contains(&true) {
        return Vec::new();
    }
    // A provider's summary names its place among the blocks.
    if let Some(place) = message
        .object("providerReplay")
        .and_then(|it| it.get("replayIndex"))
        && let Some(before) = json::number(place)
    {
        let staying = is_gone.iter().take(before as usize).filter(|gone| !**gone);
        splices.replace(place, staying.count().to_string());
    }
    if is_gone.contains(&false) {
        splices.retain_elements(&elements, |at| !is_gone[at]);
    } else {
        // Providers refuse an empty message.
        let bytes = elements.iter().map(|element| element.len()).sum();
        splices.replace(elements[0], text_block(&shorten::marker_for(bytes, what)));
        splices.retain_elements(&elements, |at| at == 0);
    }
    elements
        .into_iter()
        .filter_map(Object::parse)
        .filter(|block| !goes(block))
        .collect()
}

fn is_signed_thinking(block: &Object) -> bool {
    match BlockKind::of(block) {
        BlockKind::Thinking => ["thinkingSignature", "signature"].iter().any(|name| {
            block
                .string(name)
                // DeepSeek and its like sign nothing: this names the field in which they need the reasoning back.
                .is_some_and(|signature| {
                    !signature.is_empty() && !REASONING_FIELDS.contains(&&*signature)
                })
        }),
        kind => kind == BlockKind::RedactedThinking,
    }
}

fn zero(usage: &Object, splices: &mut Splices) {
    splices.update(usage, &[("contextUsage", None::<&str>)]);
    for member in &usage.members {
        let inner = Object::parse(member.value).map(|object| object.members);
        for figure in inner.iter().flatten().chain([member]) {
            if json::number(figure.value).is_some_and(|number| number != 0.0) {
                splices.replace(figure.value, "0");
            }
        }
    }
}
