//! Random conversations, with compactions, branches and bookkeeping.
use proptest::prelude::*;
use serde_json::json;

use super::{
    Conversation, Transcript,
    context::role,
    conversation::{log_lines, text_block, thinking_block},
};

#[derive(Clone, Debug)]
pub enum Step {
    /// Each exchange lists the output sizes of its parallel calls.
    Turn {
        exchanges: Vec<Vec<usize>>,
        thinks: bool,
    },
    UnansweredQuestion,
    /// Keeps from this many messages back; with 0 it names itself.
    Compaction(usize),
    /// Goes back this many answers, with or without a `leaf` record.
    Branch {
        back: usize,
        announced: bool,
    },
    Model(u8),
    ThinkingLevel(u8),
    Bookkeeping,
    Note,
    SideRecord,
}

pub fn step() -> impl Strategy<Value = Step> {
    let outputs = prop::collection::vec(prop_oneof![Just(20), Just(600), Just(3_000)], 1..4);
    prop_oneof![
        12 => (prop::collection::vec(outputs, 0..4), any::<bool>()).prop_map(|(exchanges, thinks)| Step::Turn { exchanges, thinks }),
        1 => Just(Step::UnansweredQuestion),
        2 => (0..8usize).prop_map(Step::Compaction),
        2 => (0..3usize, any::<bool>()).prop_map(|(back, announced)| Step::Branch { back, announced }),
        1 => (0..3u8).prop_map(Step::Model),
        1 => (0..3u8).prop_map(Step::ThinkingLevel),
        1 => Just(Step::Bookkeeping),
        1 => Just(Step::Note),
        1 => Just(Step::SideRecord),
    ]
}

/// The ids of the branch's messages that `wanted` accepts, newest first.
fn recent(conversation: &Conversation, wanted: impl Fn(&serde_json::Value) -> bool) -> Vec<String> {
    let transcript = Transcript {
        records: conversation.records.clone(),
        lines: Vec::new(),
    };
    let branch = transcript.branch().into_iter().rev();
    branch
        .filter(|record| wanted(record))
        .map(|record| record["id"].as_str().unwrap().to_owned())
        .collect()
}

pub fn take<'a>(conversation: &'a mut Conversation, step: &Step) -> &'a mut Conversation {
    match step {
        Step::Turn { exchanges, thinks } => {
            conversation.user("question");
            for sizes in exchanges {
                let outputs: Vec<_> = sizes.iter().map(|size| log_lines(*size)).collect();
                conversation.exchange(&outputs.iter().map(String::as_str).collect::<Vec<_>>());
            }
            let thinking = thinks.then(|| thinking_block("hmm", "c2lnbmVk"));
            conversation
                .assistant_blocks(thinking.into_iter().chain([text_block("answer")]).collect())
        }
        Step::UnansweredQuestion => conversation.user("anyone?"),
        Step::Compaction(back) => {
            let starts = recent(conversation, |record| {
                matches!(role(record), "user" | "assistant")
            });
            let summary = format!("summary {}", conversation.records.len());
            conversation.compaction(
                &summary,
                back.checked_sub(1)
                    .and_then(|back| starts.get(back))
                    .map(|id| &**id),
            )
        }
        Step::Branch { back, announced } => {
            let answers = recent(conversation, |record| {
                record["message"]["stopReason"] == "stop"
            });
            let fork = &answers[*back.min(&(answers.len() - 1))];
            if *announced {
                return conversation.rewind(fork);
            }
            conversation.leaf = Some(fork.clone());
            conversation.turns(1)
        }
        Step::Model(number) => conversation.model(&format!("model-{number}")),
        Step::ThinkingLevel(level) => {
            conversation.thinking_level(["off", "low", "high"][usize::from(*level)])
        }
        Step::Bookkeeping => conversation.record(
            "custom",
            json!({"customType": "model-snapshot", "data": {}}),
        ),
        Step::Note => conversation.record(
            "custom_message",
            json!({"customType": "note", "content": "a note"}),
        ),
        Step::SideRecord => conversation.aside(
            "custom",
            json!({"customType": "delivery", "appendMode": "side"}),
        ),
    }
}
