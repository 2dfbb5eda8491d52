//! The promises of `cleanup` and `restore` over generated conversations. `PROPTEST_CASES` runs more of them.
use proptest::{
    prelude::*,
    test_runner::{Config, RngAlgorithm, TestRng, TestRunner},
};
use serde_json::json;

use crate::common::{
    Conversation, Home, Store, Transcript,
    context::role,
    conversation::{log_lines, text_block, thinking_block},
    home::row,
    promises::{self, Rule},
    store::KEY,
};

#[derive(Clone, Debug)]
enum Step {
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

fn step() -> impl Strategy<Value = Step> {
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

fn take<'a>(conversation: &'a mut Conversation, step: &Step) -> &'a mut Conversation {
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

#[derive(Clone, Debug)]
struct Case {
    steps: Vec<Step>,
    keep: Option<usize>,
    slim: Option<&'static str>,
    turns_since: usize,
}

fn case() -> impl Strategy<Value = Case> {
    let slim = prop_oneof![
        Just(None),
        Just(Some("--slim")),
        Just(Some("--slim=aggressive"))
    ];
    (
        prop::collection::vec(step(), 0..14),
        prop::option::weighted(0.85, 1..30usize),
        slim,
        0..3usize,
    )
        .prop_map(|(steps, keep, slim, turns_since)| Case {
            steps,
            keep,
            slim,
            turns_since,
        })
}

fn check(store: Store, case: &Case) {
    let mut conversation = Conversation::with_turns("chat", 1);
    case.steps.iter().fold(&mut conversation, take);
    let home = Home::new();
    let chat = store.add(&home.state, KEY, &conversation);
    let (original, before) = (home.state.snapshot().restorable(), chat.transcript());
    let keep = case.keep.map(|keep| format!("--keep={keep}"));
    let cleanup: Vec<_> = ["cleanup", "chat"]
        .into_iter()
        .chain(keep.as_deref())
        .chain(case.slim)
        .collect();

    let was_cleaned = row(&home.json(&cleanup), "chat")["outcome"] == "cleaned";
    let after = chat.transcript();
    promises::assert_kept(
        &before,
        &after,
        Rule {
            keep: case.keep,
            slims: case.slim.is_some(),
        },
    );
    assert_eq!(was_cleaned, before.lines != after.lines);
    chat.assert_sound();
    assert_eq!(
        row(&home.json(&cleanup), "chat")["outcome"],
        "unchanged",
        "the same command again"
    );
    if !was_cleaned {
        return;
    }

    if case.turns_since == 0 {
        home.json(&["restore", "chat"]);
        return original.assert_same(&home.state.snapshot().restorable());
    }
    conversation.leaf = after.leaf().map(str::to_owned);
    chat.append(&conversation.continued(|chat| chat.turns(case.turns_since)));
    home.json(&["restore", "chat"]);
    let restored = chat.transcript();
    assert_eq!(restored.lines[..before.lines.len()], before.lines);
    assert_eq!(
        restored.context().len(),
        before.context().len() + 2 * case.turns_since
    );
    chat.assert_sound();
}

fn hold_on(store: Store, cases: u32) {
    let cases = std::env::var("PROPTEST_CASES").map_or(cases, |cases| cases.parse().unwrap());
    let config = Config {
        cases,
        failure_persistence: None,
        max_shrink_iters: 200,
        ..Config::default()
    };
    let mut runner = TestRunner::new_with_rng(
        config,
        TestRng::from_seed(RngAlgorithm::ChaCha, &[store as u8; 32]),
    );
    let outcome = runner.run(&case(), |case| {
        check(store, &case);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

#[test]
fn cleanup_and_restore_keep_their_promises_on_files() {
    hold_on(Store::Files, 120);
}

#[test]
fn cleanup_and_restore_keep_their_promises_on_sqlite() {
    hold_on(Store::Sqlite, 25);
}
