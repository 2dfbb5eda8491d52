//! Mends what a provider has refused, and shortens a pasted message that overflows the window.
use foldhash::HashMap;
use serde_json::json;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Patch, blocks::edit_message};
use crate::{
    plan::{edit, shorten},
    support::json::{self, Object, Splices},
    transcript::{
        Branch, Id, Role, block,
        damage::{
            self, Flaw,
            refusal::{self, PLAIN_REASONING, Refusal, SIGNATURE_FIELDS},
        },
    },
};

/// What is left of a pasted message, in bytes.
const PASTE_KEPT: usize = 8_000;

pub fn mend<'t>(branch: &Branch<'t>) -> Option<Patch<'t>> {
    let refusal = Refusal::of(branch)?;
    let found = refusal.find(branch);
    if found.is_empty() {
        return None;
    }
    let mut patch = Patch::of(branch.transcript);
    for (position, flaw) in found {
        if flaw == Flaw::RefusedId {
            renumber(branch, position, &mut patch);
            continue;
        }
        edit_message(
            patch.record(branch.path[position]),
            |message, splices| match flaw {
                Flaw::AbortedCall => drop(edit::drop_blocks(
                    message,
                    "a tool call",
                    block::is_call,
                    splices,
                )),
                Flaw::RefusedImage => drop(edit::drop_blocks(
                    message,
                    "images",
                    refusal::is_image,
                    splices,
                )),
                Flaw::RefusedName => rename(message, splices),
                Flaw::BlankText => fill(message, splices),
                Flaw::MissingReasoning => add_reasoning(message, splices),
                _ => drop_reasoning(message, &refusal, splices),
            },
        );
    }
    Some(patch)
}

/// Gives each call of a message a new id, and so its result. Twins are answered in their order.
fn renumber(branch: &Branch, position: usize, patch: &mut Patch) {
    let index = branch.path[position];
    let seed = xxh3_64_with_seed(branch.transcript.text(index), index as u64);
    let mut new_ids = HashMap::<Id, Vec<String>>::default();
    edit_message(patch.record(index), |message, splices| {
        let calls = block::blocks(message).into_iter().filter(block::is_call);
        for (number, call) in calls.rev().enumerate() {
            // Nine letters and digits suit every provider.
            let id = format!(
                "\"{:09x}\"",
                xxh3_64_with_seed(&number.to_le_bytes(), seed) >> 28
            );
            splices.update(&call, &[("id", Some(&id))]);
            new_ids.entry(Id::of(call.get("id"))).or_default().push(id);
        }
    });
    let later = (position + 1..branch.path.len()).filter(|&at| branch.record(at).is_message());
    for result in later.take_while(|&at| branch.record(at).is(Role::ToolResult)) {
        edit_message(patch.record(branch.path[result]), |message, splices| {
            let old = message.get("toolCallId").or(message.get("toolUseId"));
            if let Some(id) = new_ids.get_mut(&Id::of(old)).and_then(Vec::pop) {
                splices.update(message, &[("toolCallId", Some(id)), ("toolUseId", None)]);
            }
        });
    }
}

fn rename(message: &Object, splices: &mut Splices) {
    let calls = block::blocks(message).into_iter().filter(block::is_call);
    let names = calls.filter_map(|call| call.get("name"));
    for name in names.chain(message.get("toolName")) {
        let plain = refusal::plain_name(&json::string(name).unwrap_or_default());
        splices.replace(name, json::encode(&plain));
    }
}

fn fill(message: &Object, splices: &mut Splices) {
    if block::blocks(message).iter().all(refusal::is_blank) {
        let content = json!([{"type": "text", "text": "[ocm: this message was empty]"}]);
        splices.update(message, &[("content", Some(content.to_string()))]);
    } else {
        edit::drop_blocks(message, "text", refusal::is_blank, splices);
    }
}

fn add_reasoning(message: &Object, splices: &mut Splices) {
    let reasoning = json!({"type": "thinking", "thinking": "[ocm: this reasoning is missing]", "thinkingSignature": PLAIN_REASONING});
    if let Some(content) = message.get("content") {
        splices.replace(&content[..1], format!("[{reasoning},"));
    }
}

fn drop_reasoning(message: &Object, refusal: &Refusal, splices: &mut Splices) {
    let goes = |block: &Object| refusal.rejects_thinking(block);
    edit::drop_blocks(message, "thinking", goes, splices);
    for block in block::blocks(message).iter().filter(|block| !goes(block)) {
        splices.update(block, &SIGNATURE_FIELDS.map(|field| (field, None::<&str>)));
    }
}

pub fn shorten_pasted<'t>(branch: &Branch<'t>) -> Patch<'t> {
    let mut patch = Patch::of(branch.transcript);
    for index in damage::pasted_messages(branch) {
        edit_message(patch.record(index), |message, splices| {
            let blocks = block::blocks(message);
            let texts = blocks.iter().filter_map(|block| block.get("text"));
            for value in texts.chain(message.get("content")) {
                if let Some(text) = json::string(value).filter(|text| text.len() > PASTE_KEPT) {
                    splices.replace(
                        value,
                        json::encode(&shorten::head_and_tail(&text, PASTE_KEPT)),
                    );
                }
            }
        });
    }
    patch
}
