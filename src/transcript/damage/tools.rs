//! Tool calls and results in the context that a provider would refuse as they are.
use crate::{
    support::json::Object,
    transcript::{
        Branch, Id, Role,
        block::{SCRATCH_FIELDS, blocks, is_call},
        pairs,
    },
};

/// By position on the branch.
#[derive(Default)]
pub struct BrokenPairs {
    pub orphans: Vec<usize>,
    pub open: Vec<OpenCall>,
}

/// A call whose result does not follow it at once.
pub struct OpenCall {
    pub id: Id,
    pub position: usize,
    /// The last message of its exchange, after which the result belongs.
    pub exchange_end: usize,
    pub late_result: Option<usize>,
}

impl BrokenPairs {
    pub fn of(branch: &Branch) -> Self {
        let messages = branch
            .context()
            .filter(|&at| branch.record(at).is_message());
        let messages: Vec<_> = messages.collect();
        let exchanges = messages.chunk_by(|_, &next| branch.record(next).is(Role::ToolResult));
        let ends: Vec<_> = exchanges.map(|it| it[it.len() - 1]).collect();
        let mut broken = Self::default();
        for pair in pairs(branch, messages.iter().copied()) {
            let Some(position) = pair.call else {
                broken.orphans.extend(pair.result);
                continue;
            };
            let exchange_end = ends[ends.partition_point(|&end| end < position)];
            // An aborted or failed message is never sent, and a call without an id is malformed instead.
            let needs_result = !branch.record(position).is_failed && pair.id.is_set();
            if needs_result && pair.result.is_none_or(|result| result > exchange_end) {
                broken.open.push(OpenCall {
                    id: pair.id,
                    position,
                    exchange_end,
                    late_result: pair.result,
                });
            }
        }
        broken
    }
}

/// The positions of the messages that hold one.
pub fn with_malformed_calls(branch: &Branch) -> Vec<usize> {
    let suspects = branch
        .context()
        .filter(|&at| branch.record(at).has_malformed_call);
    suspects
        .filter(|&at| {
            let found = branch.transcript.inspect(branch.path[at], |record| {
                blocks(&record.object("message")?)
                    .iter()
                    .position(|it| is_malformed(it, branch.record(at).awaits_tools))
            });
            found.is_some()
        })
        .collect()
}

pub fn is_named(call: &Object) -> bool {
    ["id", "name"]
        .iter()
        .all(|field| call.string(field).is_some_and(|text| !text.is_empty()))
}

pub fn has_arguments(call: &Object) -> bool {
    call.object("arguments")
        .or_else(|| call.object("input"))
        .is_some()
}

/// `is_finished`: the message stopped in order to use its tools.
pub fn is_malformed(block: &Object, is_finished: bool) -> bool {
    let is_half_written = SCRATCH_FIELDS.iter().any(|field| {
        let Some(scratch) = block.string(field) else {
            return false;
        };
        // OpenAI's transports leave the scratch field on a finished call, and OpenClaw expects that.
        let is_openais =
            *field == "partialArgs" || block.string("id").is_some_and(|id| id.contains('|'));
        !(is_finished
            && is_openais
            && (scratch.trim().is_empty() || Object::parse(&scratch).is_some()))
    });
    is_call(block) && (!is_named(block) || !has_arguments(block) || is_half_written)
}
