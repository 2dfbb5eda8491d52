//! Changes one record, leaving all its other bytes as they are.
use std::borrow::Cow;

use super::{
    shorten,
    slim::{Slimmer, text_block},
};
use crate::{
    config::policy::Slim,
    support::json::{self, Object, Splices},
    transcript::{Record, Role, block::BlockKind},
};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Edit {
    /// Top-level fields to set to this JSON, or to remove.
    pub fields: Vec<(&'static str, Option<String>)>,
    pub slim: Slim,
    /// A signature is bound to the conversation before it, so it is void once that changes.
    pub drop_signed_thinking: bool,
    /// OpenClaw reads the context's size from `usage`, and would compact on a stale one.
    pub zero_usage: bool,
}

pub struct Edited<'a> {
    pub text: Cow<'a, [u8]>,
    /// Slimming changed something that the model reads.
    pub content_slimmed: bool,
}

impl Edit {
    pub fn slim(slim: Slim) -> Self {
        Self {
            slim,
            ..Self::default()
        }
    }

    /// For a record of a context that has changed, before it or after.
    pub fn void_figures(&mut self, record: &Record, follows_the_change: bool) {
        self.zero_usage = record.is(Role::Assistant);
        self.drop_signed_thinking = record.has_thinking && follows_the_change;
    }

    pub fn apply<'a>(&self, original: &'a [u8]) -> Edited<'a> {
        let unchanged = Edited {
            text: original.into(),
            content_slimmed: false,
        };
        if *self == Self::default() {
            return unchanged;
        }
        let text = json::readable(original);
        let Some(record) = Object::parse(&text) else {
            return unchanged;
        };
        let nested = record
            .object("message")
            .filter(|_| record.get("role").is_none());
        let message = nested.as_ref().unwrap_or(&record);

        let mut splices = Splices::new(&text);
        if !self.fields.is_empty() {
            splices.update(&record, &self.fields);
        }
        let content_slimmed = Slimmer::new(self.slim, &mut splices).is_some_and(|mut slimmer| {
            slimmer.details(message);
            slimmer.content(message)
        });
        if self.drop_signed_thinking {
            drop_thinking(message, is_signed_thinking, &mut splices);
        }
        if let Some(usage) = message.object("usage").filter(|_| self.zero_usage) {
            zero(&usage, &mut splices);
        }
        if splices.count() == 0 {
            unchanged
        } else {
            Edited {
                text: splices.apply(original).into(),
                content_slimmed,
            }
        }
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
    let blocks: Vec<_> = elements
        .iter()
        .map(|element| Object::parse(element))
        .collect();
    let is_gone: Vec<_> = blocks
        .iter()
        .map(|block| block.as_ref().is_some_and(&goes))
        .collect();
    if !is_gone.contains(&true) {
        return Vec::new();
    }
    if is_gone.contains(&false) {
        splices.retain_elements(&elements, |at| !is_gone[at]);
    } else {
        // Providers refuse an empty message.
        let bytes = elements.iter().map(|element| element.len()).sum();
        splices.replace(elements[0], text_block(&shorten::marker_for(bytes, what)));
        splices.retain_elements(&elements, |at| at == 0);
    }
    blocks
        .into_iter()
        .zip(is_gone)
        .filter_map(|(block, is_gone)| block.filter(|_| !is_gone))
        .collect()
}

fn is_signed_thinking(block: &Object) -> bool {
    let has = |name| {
        block
            .string(name)
            .is_some_and(|signature| !signature.is_empty())
    };
    match BlockKind::of(block) {
        BlockKind::Thinking => has("thinkingSignature") || has("signature"),
        kind => kind == BlockKind::RedactedThinking,
    }
}

fn zero(usage: &Object, splices: &mut Splices) {
    splices.update(usage, &[("contextUsage", None::<&str>)]);
    let inner: Vec<_> = usage
        .members
        .iter()
        .filter_map(|member| Object::parse(member.value))
        .collect();
    for member in [usage]
        .into_iter()
        .chain(&inner)
        .flat_map(|object| &object.members)
    {
        if json::number(member.value).is_some_and(|number| number != 0.0) {
            splices.replace(member.value, "0");
        }
    }
}
