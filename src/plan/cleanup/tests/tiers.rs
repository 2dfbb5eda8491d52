//! The default tiers, one on top of the other.
use super::*;
use crate::config::Settings;

fn default_policy<'s>(settings: &'s Settings, jsonl: &str) -> Policy<'s> {
    Policy {
        given: None,
        size_tier: settings.tier_of("main", jsonl.len() as u64),
        token_tiers: settings.tiers_in(Unit::Tokens, "main"),
        has_digest: true,
    }
}

/// `None` where nothing changes.
fn by_default_once(jsonl: &str) -> Option<String> {
    let settings = Settings::default();
    let policy = default_policy(&settings, jsonl);
    let before = transcript::Transcript::read(jsonl.as_bytes()).unwrap();
    let branch = Branch::of(&before);
    Some(written(
        &policy
            .plan(&branch, "chat", &Redaction::default())
            .unwrap()?,
    ))
}

fn by_default(chat: &Conversation) -> Option<Transcript> {
    let after = by_default_once(&chat.jsonl())?;
    assert_eq!(by_default_once(&after), None, "a second cleanup");
    Some(Transcript::parse(&after))
}

/// Each turn has 500 tokens of talk, and about this many of tool output.
fn chat(turns: usize, output_tokens: usize) -> Conversation {
    let mut chat = Conversation::new("chat");
    for turn in 0..turns {
        chat.user(&format!("fact {turn}"))
            .exchange(&[&log_lines(output_tokens * 10 / 3)]);
        chat.assistant(&format!("reply {turn} {}", "word ".repeat(310)));
    }
    chat
}

#[test]
fn nothing_happens_under_the_first_tier_or_for_less_than_a_quarter() {
    assert!(by_default(&chat(5, 3_000)).is_none());
    assert!(by_default(&chat(50, 150)).is_none());
}

#[test]
fn where_shedding_is_enough_every_message_stays_in_the_context() {
    let after = by_default(&chat(30, 3_000)).unwrap();
    assert_eq!((after.context().len(), after.summary()), (120, None));
}

#[test]
fn the_second_tier_cuts_between_turns_and_leaves_the_words_in_the_transcript() {
    let chat = chat(100, 300);
    let after = by_default(&chat).unwrap();
    assert!(
        (22_000..=24_000).contains(&tokens_in(&after)),
        "{}",
        tokens_in(&after)
    );
    assert!(after.digest().unwrap().contains("user: fact 0\n"));
    assert_eq!(after.context().len() % 4, 0);
    let texts = after
        .messages()
        .into_iter()
        .filter(|it| role(it) != "toolResult")
        .map(text_of);
    assert_eq!(
        texts.filter(|text| !text.is_empty()).collect::<Vec<_>>(),
        parsed(&chat).said()
    );
    assert_eq!(after.messages().len(), 200 + after.context().len() / 2);
}

#[test]
fn a_size_tier_keeps_the_conversation_and_not_a_flood_of_failures() {
    let mut chat = Conversation::new("chat");
    chat.tool_turns(55, &[&log_lines(20_000)]);
    for _ in 0..100 {
        fail(chat.user("Are you there?"), "");
    }
    let after = by_default(&chat).unwrap();
    assert_eq!(
        after
            .lines
            .concat()
            .matches("\"stopReason\":\"error\"")
            .count(),
        1
    );
    assert!(after.said().contains(&"answer 32".to_owned()));
    assert!(after.digest().unwrap().contains("user: question 1\n"));
}

#[test]
fn one_endless_turn_is_cut_inside() {
    let mut chat = Conversation::with_turns("chat", 2);
    chat.turn(&[&*log_lines(1_500); 200]);
    let after = by_default(&chat).unwrap();
    assert!(tokens_in(&after) <= 24_000);
    assert_eq!(after.said(), ["question 3", "answer 3"]);
    assert!(after.digest().unwrap().contains("question 2"));
}

#[test]
fn a_forecast_says_that_a_cleanup_acts_just_where_it_does() {
    for (turns, output_tokens) in [
        (10, 300),
        (30, 200),
        (30, 500),
        (30, 3_000),
        (60, 100),
        (90, 100),
        (90, 2_000),
    ] {
        let jsonl = chat(turns, output_tokens).jsonl();
        let before = transcript::Transcript::read(jsonl.as_bytes()).unwrap();
        let forecast = default_policy(&Settings::default(), &jsonl).forecast(&Branch::of(&before));
        let left = by_default_once(&jsonl).map(|after| tokens_in(&Transcript::parse(&after)));
        assert_eq!(
            forecast.is_some(),
            left.is_some(),
            "{turns} turns of {output_tokens}"
        );
    }
}
