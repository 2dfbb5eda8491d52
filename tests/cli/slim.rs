//! What `cleanup --slim` shortens and what it never touches, on both stores.
use serde_json::{Value, json};

use crate::common::{
    Conversation, Store, Transcript,
    context::{blocks, text_of},
    conversation::{image_block, log_lines, text_block, thinking_block},
    home::{row, text},
    promises::{self, Rule},
};

const NORMAL: &str = "--slim";
const AGGRESSIVE: &str = "--slim=aggressive";

/// Slims on each store, checks every promise and that a second run finds nothing, and yields the result.
fn slimmed(
    conversation: &Conversation,
    flag: &'static str,
) -> impl Iterator<Item = Transcript> + use<> {
    Store::each_with(conversation).map(move |(home, chat)| {
        let before = chat.transcript();
        home.json(&["cleanup", flag]);
        promises::assert_kept(
            &before,
            &chat.transcript(),
            Rule {
                keep: None,
                slims: true,
            },
        );
        assert_eq!(
            row(&home.json(&["cleanup", flag]), chat.id())["outcome"],
            "unchanged"
        );
        chat.assert_sound();
        chat.transcript()
    })
}

/// One turn: the call is message 1 and its result message 2.
fn tool_use(arguments: Value, content: Vec<Value>, details: Value) -> Conversation {
    let mut conversation = Conversation::new("chat");
    let call = conversation.call_block("tool", arguments);
    conversation
        .user("go")
        .assistant_blocks(vec![call.clone()])
        .result(&call, content, details)
        .assistant("done");
    conversation
}

fn with_output(output: &str) -> Conversation {
    tool_use(
        json!({}),
        vec![text_block(output)],
        json!({"exitCode": 3, "aggregated": output}),
    )
}

fn arguments(transcript: &Transcript) -> &Value {
    &blocks(transcript.messages()[1], "toolCall").next().unwrap()["arguments"]
}

/// The marker's wording is free, but it must give the bytes removed, exactly or in kB.
#[track_caller]
fn assert_tells_how_much_went(shortened: &str, original: usize) {
    let removed = (original - shortened.len()) as f64;
    let digits = shortened.replace(',', "");
    let mut figures = digits
        .split(|c: char| !c.is_ascii_digit() && c != '.')
        .filter_map(|word| word.parse::<f64>().ok());
    let is_near = |figure: f64| (figure / removed - 1.0).abs() < 0.05;
    assert!(
        shortened.contains("removed") && figures.any(|n| is_near(n) || is_near(n * 1e3)),
        "{shortened}"
    );
}

#[test]
fn normal_keeps_the_head_and_tail_of_tool_output_in_about_1000_bytes() {
    let output = log_lines(64_000);
    for after in slimmed(&with_output(&output), NORMAL) {
        let left = text_of(after.messages()[2]);
        assert!((700..=1_200).contains(&left.len()), "{} bytes", left.len());
        assert!(
            left.starts_with("line 0000001") && left.contains("line 0002000"),
            "{left}"
        );
        assert_tells_how_much_went(&left, output.len());
    }
}

#[test]
fn aggressive_leaves_one_line_of_about_200_bytes() {
    let output = log_lines(64_000);
    for after in slimmed(&with_output(&output), AGGRESSIVE) {
        let left = text_of(after.messages()[2]);
        assert!(left.len() <= 260 && left.lines().count() == 1, "{left}");
        assert_tells_how_much_went(&left, output.len());
    }
}

#[test]
fn aggressive_after_normal_still_tells_the_whole_amount_removed() {
    let output = log_lines(16_000);
    for (home, chat) in Store::each_with(&with_output(&output)) {
        home.json(&["cleanup", NORMAL]);
        home.json(&["cleanup", AGGRESSIVE]);
        let left = text_of(chat.transcript().messages()[2]);
        assert!(left.len() <= 260, "{left}");
        assert_tells_how_much_went(&left, output.len());
    }
}

#[test]
fn output_in_many_small_blocks_is_slimmed_as_a_whole() {
    let conversation = tool_use(json!({}), vec![text_block(&log_lines(600)); 100], json!({}));
    for after in slimmed(&conversation, NORMAL) {
        assert!(
            text_of(after.messages()[2]).len() <= 1_500,
            "{}",
            text_of(after.messages()[2]).len()
        );
    }
}

#[test]
fn bulk_in_details_goes_even_where_the_output_is_short() {
    let rows: Vec<_> = (0..2_000).map(|row| json!({"row": row})).collect();
    for details in [
        json!({"aggregated": log_lines(40_000)}),
        json!({"table": {"rows": rows}}),
    ] {
        for after in slimmed(
            &tool_use(json!({}), vec![text_block("short")], details),
            NORMAL,
        ) {
            assert!(after.messages()[2]["message"]["details"].to_string().len() < 500);
            assert_eq!(text_of(after.messages()[2]), "short");
        }
    }
}

#[test]
fn an_image_from_a_tool_gives_way_to_a_marker() {
    for after in slimmed(
        &tool_use(
            json!({}),
            vec![image_block(&"QUJD".repeat(10_000))],
            json!({}),
        ),
        NORMAL,
    ) {
        assert_eq!(blocks(after.messages()[2], "image").count(), 0);
        assert_tells_how_much_went(&text_of(after.messages()[2]), 40_000);
    }
}

#[test]
fn an_image_from_the_user_goes_and_the_words_beside_it_stay() {
    let mut conversation = Conversation::new("chat");
    let content = [
        text_block("what is this?"),
        image_block(&"QUJD".repeat(10_000)),
    ];
    conversation
        .message(json!({"role": "user", "content": content}))
        .assistant("a graph");
    for (home, chat) in Store::each_with(&conversation) {
        home.json(&["cleanup", NORMAL]);
        assert!(!chat.jsonl().contains("QUJDQUJD"));
        assert_eq!(
            chat.transcript().messages()[0]["message"]["content"][0],
            content[0]
        );
    }
}

#[test]
fn strings_in_arguments_are_shortened_only_past_the_limit() {
    for (flag, limit) in [(NORMAL, 8_000), (AGGRESSIVE, 500)] {
        let (within, long) = ("w".repeat(limit), "x".repeat(50_000));
        let given = json!({"within": within, "count": 7, "edits": [{"new": long}]});
        for after in slimmed(&tool_use(given, vec![text_block("ok")], json!({})), flag) {
            let left = arguments(&after);
            assert_eq!(
                (text(&left["within"]), &left["count"]),
                (&*within, &json!(7))
            );
            assert!(text(&left["edits"][0]["new"]).len() <= limit + 100);
            assert_tells_how_much_went(text(&left["edits"][0]["new"]), long.len());
        }
    }
}

#[test]
fn what_the_user_and_the_assistant_said_is_never_touched() {
    let speech = log_lines(30_000);
    let mut conversation = with_output(&speech);
    conversation
        .user(&speech)
        .assistant(&speech)
        .message(json!({"role": "user", "content": speech}))
        .assistant("ok");
    for after in slimmed(&conversation, AGGRESSIVE) {
        assert!(after.said() == ["go", "done", &speech, &speech, &speech, "ok"]);
    }
}

#[test]
fn a_cut_never_splits_a_character_or_an_escape() {
    for padding in 0..4 {
        let output = "a".repeat(padding) + &"🦀\"é\\\n\u{1}".repeat(3_000);
        for after in slimmed(&with_output(&output), NORMAL) {
            let left = text_of(after.messages()[2]);
            assert!(
                left.len() < 1_300 && left.contains('🦀') && !left.contains('\u{fffd}'),
                "{left}"
            );
        }
    }
}

#[test]
fn thinking_before_the_first_change_keeps_its_signature() {
    let mut conversation = Conversation::new("chat");
    conversation
        .user("first")
        .assistant_blocks(vec![thinking_block("early", "ZWFybHk="), text_block("one")]);
    conversation.turn(&[&log_lines(9_000)]);
    conversation
        .user("last")
        .assistant_blocks(vec![thinking_block("late", "bGF0ZQ=="), text_block("two")]);
    for after in slimmed(&conversation, NORMAL) {
        let text = after.lines.concat();
        assert!(
            text.contains("ZWFybHk=") && !text.contains("bGF0ZQ=="),
            "{text}"
        );
    }
}

#[test]
fn short_output_is_nothing_to_slim() {
    for (home, chat) in Store::each_with(&with_output("three short words")) {
        let before = chat.jsonl();
        assert_eq!(
            row(&home.json(&["cleanup", AGGRESSIVE]), "chat")["outcome"],
            "unchanged"
        );
        assert_eq!(chat.jsonl(), before);
    }
}

#[test]
fn a_name_after_slim_is_a_session_and_not_a_level() {
    for (home, _) in Store::each_with(&with_output(&log_lines(9_000))) {
        assert_eq!(
            row(&home.json(&["cleanup", NORMAL, "chat"]), "chat")["outcome"],
            "cleaned"
        );
    }
}
