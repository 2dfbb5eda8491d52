//! The promises of a cleanup, over seeded random conversations. `PROPTEST_CASES` runs more of them.
use proptest::{
    prelude::*,
    test_runner::{Config, RngAlgorithm, TestRng, TestRunner},
};

use super::{
    common::steps::{self, Step},
    *,
};

pub fn hold<S: Strategy>(cases: u32, strategy: S, check: impl Fn(S::Value)) {
    let cases = std::env::var("PROPTEST_CASES").map_or(cases, |cases| cases.parse().unwrap());
    let config = Config {
        cases,
        failure_persistence: None,
        max_shrink_iters: 500,
        ..Config::default()
    };
    let mut runner =
        TestRunner::new_with_rng(config, TestRng::from_seed(RngAlgorithm::ChaCha, &[7; 32]));
    let outcome = runner.run(&strategy, |case| {
        check(case);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

fn level() -> impl Strategy<Value = Slim> {
    prop::sample::select(vec![Slim::None, Slim::Normal, Slim::Aggressive])
}

#[test]
fn keep_and_slim_keep_every_promise() {
    let cases = (
        prop::collection::vec(steps::step(), 0..14),
        prop::option::weighted(0.85, 1..30usize),
        level(),
    );
    hold(400, cases, |(steps, keep, level)| {
        let mut chat = Conversation::with_turns("chat", 1);
        steps.iter().fold(&mut chat, steps::take);
        let after = cleaned(
            &chat,
            Rule {
                keep,
                ..slim(level)
            },
        );
        promises::assert_kept(
            &parsed(&chat),
            &after,
            promises::Rule {
                keep,
                slims: level != Slim::None,
            },
        );
    });
}

#[derive(Debug, Clone)]
enum Event {
    Usual(Step),
    Typed,
    Heartbeat { tells: bool },
    Failure,
    Reset,
    Cleanup { rule: Rule, is_tier: bool },
}

fn event() -> impl Strategy<Value = Event> {
    let rule = (
        prop::option::weighted(0.3, 1..30usize),
        prop::option::weighted(0.6, 1_200..6_000u64),
        level(),
        any::<bool>(),
    );
    let rule = rule.prop_map(|(keep, max_tokens, level, shed)| Rule {
        keep,
        max_tokens,
        shed,
        ..slim(level)
    });
    prop_oneof![
        16 => steps::step().prop_map(Event::Usual),
        6 => Just(Event::Typed),
        5 => any::<bool>().prop_map(|tells| Event::Heartbeat { tells }),
        2 => Just(Event::Failure),
        1 => Just(Event::Reset),
        6 => (rule, any::<bool>()).prop_map(|(rule, is_tier)| Event::Cleanup { rule, is_tier }),
    ]
}

#[test]
fn no_run_of_cleanups_makes_the_context_forget_a_typed_message() {
    hold(250, prop::collection::vec(event(), 0..30), |events| {
        let mut chat = Conversation::with_turns("chat", 1);
        let mut has_reset = false;
        for (number, event) in events.into_iter().enumerate() {
            match event {
                // OpenClaw never branches off behind a reset.
                Event::Usual(Step::Branch { .. }) if has_reset => &mut chat,
                Event::Usual(step) => steps::take(&mut chat, &step),
                Event::Typed => chat
                    .user(&format!("fact {number}."))
                    .exchange(&[&log_lines(3_000)])
                    .assistant("noted"),
                Event::Heartbeat { tells } => chat
                    .user(HEARTBEAT)
                    .exchange(&["checked"])
                    .assistant(if tells { "news" } else { "HEARTBEAT_OK" }),
                Event::Failure => fail(chat.user("there?"), ""),
                Event::Reset => {
                    has_reset = true;
                    chat.reset().turns(1)
                }
                Event::Cleanup { rule, is_tier } => {
                    let after = cleaned_by(
                        &chat,
                        Request {
                            is_tier,
                            ..given(rule)
                        },
                    );
                    assert_remembers(&parsed(&chat), &after, rule);
                    continue_from(&mut chat, after);
                    // A branch needs an answer to go back to.
                    chat.turns(1)
                }
            };
        }
    });
}

fn assert_remembers(before: &Transcript, after: &Transcript, rule: Rule) {
    let facts = |transcript: &Transcript| {
        let said = transcript.said().join("\n") + transcript.digest().unwrap_or_default();
        (0..30)
            .filter(|number| said.contains(&format!("fact {number}.")))
            .collect::<Vec<_>>()
    };
    assert_eq!(
        facts(before),
        facts(after),
        "the typed messages that the model is sent"
    );
    assert_eq!(before.own_summary(), after.own_summary());
    assert_eq!(before.thinking_level(), after.thinking_level());
    assert_eq!(before.broken_pairs(), after.broken_pairs());
    if after.lines != before.lines && after.context().len() > 4 {
        assert!(
            rule.max_tokens.is_none_or(|most| tokens_in(after) <= most),
            "{} tokens",
            tokens_in(after)
        );
    }
    if rule.keep.is_none() && rule.max_tokens.is_none() {
        let typed = |transcript: &Transcript| {
            transcript
                .messages()
                .into_iter()
                .filter(|it| role(it) == "user" && text_of(it) != HEARTBEAT)
                .count()
        };
        assert_eq!(
            typed(before),
            typed(after),
            "shedding removed a typed message"
        );
    }
}
