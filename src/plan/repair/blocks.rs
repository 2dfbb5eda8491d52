//! Mends single messages: malformed calls, bad thinking and half characters.
use foldhash::HashSet;

use super::Patch;
use crate::{
    plan::{draft::Step, edit},
    support::json::{self, Object, Splices},
    transcript::{
        Branch, Id, Record, block,
        damage::{self, thinking, tools},
        pairs,
    },
};

pub fn mend<'t>(branch: &Branch<'t>) -> Option<Patch<'t>> {
    let (calls, thoughts) = (tools::with_malformed_calls(branch), thinking::find(branch));
    let surrogates = damage::with_lone_surrogates(branch);
    if calls.is_empty() && thoughts.is_empty() && surrogates.is_empty() {
        return None;
    }
    let mut patch = Patch::of(branch.transcript);
    let answered: HashSet<_> = pairs(branch, branch.context())
        .into_iter()
        .filter_map(|pair| pair.result.and(pair.call).map(|call| (call, pair.id)))
        .collect();
    for position in calls {
        let was_answered = |call: &Object| answered.contains(&(position, Id::of(call.get("id"))));
        edit_message(patch.record(branch.path[position]), |message, splices| {
            mend_calls(message, branch.record(position), was_answered, splices);
        });
    }
    for (index, _) in thoughts {
        edit_message(patch.record(index), |message, splices| {
            edit::drop_thinking(message, block::is_thinking, splices)
        });
    }
    for index in surrogates {
        let text = patch.record(index).text.to_mut();
        for at in json::lone_surrogates(text).collect::<Vec<_>>() {
            text[at..][..REPLACEMENT.len()].copy_from_slice(REPLACEMENT);
        }
    }
    Some(patch)
}

const REPLACEMENT: &[u8] = br"\ufffd";

pub fn edit_message(step: &mut Step, change: impl FnOnce(&Object, &mut Splices)) {
    let twin = json::readable(&step.text);
    let Some(message) = Object::parse(&twin).and_then(|record| record.object("message")) else {
        return;
    };
    let mut splices = Splices::new(&twin);
    change(&message, &mut splices);
    step.text = splices.apply(&step.text).into();
}

/// A call that ran is made whole, so that its result stays. Any other never happened, and goes.
fn mend_calls(
    message: &Object,
    record: &Record,
    was_answered: impl Fn(&Object) -> bool,
    splices: &mut Splices,
) {
    let is_malformed = |block: &Object| tools::is_malformed(block, record.awaits_tools);
    let goes = |block: &Object| {
        is_malformed(block) && (record.is_failed || !tools::is_named(block) || !was_answered(block))
    };
    let blocks = block::blocks(message);
    for call in blocks
        .iter()
        .filter(|block| is_malformed(block) && !goes(block))
    {
        let mut changes = block::SCRATCH_FIELDS.map(|field| (field, None)).to_vec();
        if !tools::has_arguments(call) {
            let mut texts = ["arguments"]
                .iter()
                .chain(&block::SCRATCH_FIELDS)
                .filter_map(|field| call.string(field));
            let written =
                texts.find_map(|text| serde_json::from_str::<serde_json::Map<_, _>>(&text).ok());
            changes.push((
                "arguments",
                Some(json::encode(&written.unwrap_or_default())),
            ));
        }
        splices.update(call, &changes);
    }
    edit::drop_blocks(message, "a tool call", goes, splices);
    let mut calls = blocks.iter().filter(|it| block::is_call(it));
    if record.awaits_tools && calls.all(goes) {
        splices.update(message, &[("stopReason", Some(r#""stop""#.to_owned()))]);
    }
}
