//! What slimming shortens, and what it never touches.
use super::*;

/// Slims, checks every promise, and returns the result.
#[track_caller]
fn slimmed(conversation: &Conversation, level: Slim) -> Transcript {
    let after = cleaned(conversation, slim(level));
    promises::assert_kept(
        &parsed(conversation),
        &after,
        promises::Rule {
            keep: None,
            slims: true,
        },
    );
    after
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
    let after = slimmed(&with_output(&output), Slim::Normal);
    let left = text_of(after.messages()[2]);
    assert!((700..=1_200).contains(&left.len()), "{} bytes", left.len());
    assert!(
        left.starts_with("line 0000001") && left.contains("line 0002000"),
        "{left}"
    );
    assert_tells_how_much_went(&left, output.len());
}

#[test]
fn aggressive_leaves_one_line_of_about_200_bytes() {
    let output = log_lines(64_000);
    let after = slimmed(&with_output(&output), Slim::Aggressive);
    let left = text_of(after.messages()[2]);
    assert!(left.len() <= 260 && left.lines().count() == 1, "{left}");
    assert_tells_how_much_went(&left, output.len());
}

#[test]
fn output_in_many_small_blocks_is_slimmed_as_a_whole() {
    let conversation = tool_use(json!({}), vec![text_block(&log_lines(600)); 100], json!({}));
    let after = slimmed(&conversation, Slim::Normal);
    assert!(
        text_of(after.messages()[2]).len() <= 1_500,
        "{}",
        text_of(after.messages()[2]).len()
    );
}

#[test]
fn bulk_in_details_goes_even_where_the_output_is_short() {
    let rows: Vec<_> = (0..2_000).map(|row| json!({"row": row})).collect();
    for details in [
        json!({"aggregated": log_lines(40_000)}),
        json!({"table": {"rows": rows}}),
    ] {
        let after = slimmed(
            &tool_use(json!({}), vec![text_block("short")], details),
            Slim::Normal,
        );
        assert!(after.messages()[2]["message"]["details"].to_string().len() < 500);
        assert_eq!(text_of(after.messages()[2]), "short");
    }
}

#[test]
fn an_image_from_a_tool_gives_way_to_a_marker() {
    let after = slimmed(
        &tool_use(
            json!({}),
            vec![image_block(&"QUJD".repeat(10_000))],
            json!({}),
        ),
        Slim::Normal,
    );
    assert_eq!(blocks(after.messages()[2], "image").count(), 0);
    assert_tells_how_much_went(&text_of(after.messages()[2]), 40_000);
}

#[test]
fn strings_in_arguments_are_shortened_only_past_the_limit() {
    for (level, limit) in [(Slim::Normal, 8_000), (Slim::Aggressive, 500)] {
        let (within, long) = ("w".repeat(limit), "x".repeat(50_000));
        let given = json!({"within": within, "count": 7, "edits": [{"new": long}]});
        let after = slimmed(&tool_use(given, vec![text_block("ok")], json!({})), level);
        let left = arguments(&after);
        assert_eq!(
            (left["within"].as_str().unwrap(), &left["count"]),
            (&*within, &json!(7))
        );
        assert!(left["edits"][0]["new"].as_str().unwrap().len() <= limit + 100);
        assert_tells_how_much_went(left["edits"][0]["new"].as_str().unwrap(), long.len());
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
    let after = slimmed(&conversation, Slim::Aggressive);
    assert!(after.said() == ["go", "done", &speech, &speech, &speech, "ok"]);
}

#[test]
fn a_cut_never_splits_a_character_or_an_escape() {
    for padding in 0..4 {
        let output = "a".repeat(padding) + &"🦀\"é\\\n\u{1}".repeat(3_000);
        let after = slimmed(&with_output(&output), Slim::Normal);
        let left = text_of(after.messages()[2]);
        assert!(
            left.len() < 1_300 && left.contains('🦀') && !left.contains('\u{fffd}'),
            "{left}"
        );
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
    let after = slimmed(&conversation, Slim::Normal);
    let text = after.lines.concat();
    assert!(
        text.contains("ZWFybHk=") && !text.contains("bGF0ZQ=="),
        "{text}"
    );
}

#[test]
fn aggressive_after_normal_still_tells_the_whole_amount_removed() {
    let output = log_lines(16_000);
    let once = clean(&with_output(&output).jsonl(), given(slim(Slim::Normal))).unwrap();
    let twice = clean(&once, given(slim(Slim::Aggressive))).unwrap();
    let left = text_of(Transcript::parse(&twice).messages()[2]);
    assert!(left.len() <= 260, "{left}");
    assert_tells_how_much_went(&left, output.len());
}

#[test]
fn an_image_from_the_user_goes_and_the_words_beside_it_stay() {
    let mut chat = Conversation::new("chat");
    let content = [
        text_block("what is this?"),
        image_block(&"QUJD".repeat(10_000)),
    ];
    chat.message(json!({"role": "user", "content": content}))
        .assistant("a graph");
    let after = cleaned(&chat, slim(Slim::Normal));
    assert!(!after.lines.concat().contains("QUJDQUJD"));
    assert_eq!(after.messages()[0]["message"]["content"][0], content[0]);
}

#[test]
fn short_output_is_nothing_to_slim() {
    assert_eq!(
        clean(
            &with_output("three short words").jsonl(),
            given(slim(Slim::Aggressive))
        ),
        None
    );
}
