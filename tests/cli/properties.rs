//! The promises of `cleanup` and `restore` over generated conversations. `PROPTEST_CASES` runs more of them.
use proptest::{
    prelude::*,
    test_runner::{Config, RngAlgorithm, TestRng, TestRunner},
};

use crate::common::{
    Conversation, Home, Store,
    home::row,
    promises::{self, Rule},
    steps::{Step, step, take},
    store::KEY,
};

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
    hold_on(Store::Files, 30);
}

#[test]
fn cleanup_and_restore_keep_their_promises_on_sqlite() {
    hold_on(Store::Sqlite, 15);
}
