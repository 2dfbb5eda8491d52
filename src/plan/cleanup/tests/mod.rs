//! The planner's rules, on bytes in memory. The judge is the code of `tests/common`, which shares nothing with it.
#[allow(dead_code, reason = "the other tests use the rest")]
#[path = "../../../../tests/common"]
mod common {
    pub mod clock;
    pub mod context;
    pub mod conversation;
    pub mod promises;
    pub mod steps;

    pub use context::Transcript;
    pub use conversation::Conversation;
}

mod digest;
mod properties;
mod rescue;
mod shed;
mod slim;
mod tiers;
mod trim;

use common::{
    Conversation, Transcript,
    context::{blocks, role, text_of},
    conversation::{image_block, log_lines, text_block, thinking_block},
    promises,
};
use serde_json::{Value, json};

use super::{Cleanup, Policy, Redaction, Request, plan};
use crate::{
    config::policy::{Rule, Slim, Unit},
    transcript::{self, Branch},
};

const HEARTBEAT: &str =
    "Read HEARTBEAT.md if it exists. If nothing needs attention, reply HEARTBEAT_OK.";

fn keep(most: usize) -> Rule {
    Rule {
        keep: Some(most),
        ..Rule::default()
    }
}

fn max_tokens(most: u64) -> Rule {
    Rule {
        max_tokens: Some(most),
        ..Rule::default()
    }
}

fn slim(level: Slim) -> Rule {
    Rule {
        slim: level,
        ..Rule::default()
    }
}

fn shed() -> Rule {
    Rule {
        shed: true,
        ..Rule::default()
    }
}

fn given(rule: Rule) -> Request<'static> {
    Request {
        rule,
        digest_for: Some("chat"),
        ..Request::default()
    }
}

fn tier(rule: Rule) -> Request<'static> {
    Request {
        is_tier: true,
        ..given(rule)
    }
}

/// The new transcript, which must pass the check and have the size that was foretold.
#[track_caller]
fn written(cleanup: &Cleanup) -> String {
    let mut bytes = Vec::new();
    cleanup.patch.write_to(&mut bytes).unwrap();
    let after = transcript::Transcript::read(&bytes).unwrap();
    let after = Branch::of(&after);
    let text = String::from_utf8(bytes.clone()).unwrap();
    cleanup
        .check(&after)
        .unwrap_or_else(|problem| panic!("{problem}\n{text}"));
    assert_eq!(cleanup.tokens(), after.estimated_tokens());
    text
}

/// `None` where nothing changes.
#[track_caller]
fn clean(jsonl: &str, request: Request) -> Option<String> {
    let before = transcript::Transcript::read(jsonl.as_bytes()).unwrap();
    let branch = Branch::of(&before);
    Some(written(&plan(&branch, request).unwrap()?))
}

/// What a request leaves. The same request again must find nothing to do.
#[track_caller]
fn cleaned_by(chat: &Conversation, request: Request) -> Transcript {
    let after = clean(&chat.jsonl(), request).unwrap_or_else(|| chat.jsonl());
    assert_eq!(clean(&after, request), None, "a second cleanup of\n{after}");
    Transcript::parse(&after)
}

#[track_caller]
fn cleaned(chat: &Conversation, rule: Rule) -> Transcript {
    cleaned_by(chat, given(rule))
}

fn parsed(chat: &Conversation) -> Transcript {
    Transcript::parse(&chat.jsonl())
}

fn tokens_in(transcript: &Transcript) -> u64 {
    let jsonl = transcript.lines.join("\n");
    Branch::of(&transcript::Transcript::read(jsonl.as_bytes()).unwrap()).context_tokens()
}

/// Lets the conversation go on from what a cleanup has left.
fn continue_from(chat: &mut Conversation, left: Transcript) {
    chat.leaf = left.leaf().map(String::from);
    chat.records = left.records;
}

fn fail<'a>(chat: &'a mut Conversation, text: &str) -> &'a mut Conversation {
    let content = Vec::from_iter(Some(text_block(text)).filter(|_| !text.is_empty()));
    chat.message(json!({"role": "assistant", "content": content, "stopReason": "error", "errorMessage": "400"}))
}
