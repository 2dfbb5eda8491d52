//! Which messages `cleanup --keep` and `--max-tokens` leave, on both stores.
use serde_json::{Value, json};

use crate::common::{
    Conversation, Home, Store, Transcript,
    context::{blocks, role, text_of},
    conversation::{log_lines, text_block, thinking_block},
    generate::Generator,
    home::{number, row},
    promises::{self, Rule},
    state::COUNTERS,
    store::KEY,
};

/// Trims on each store, checks every promise, and yields what is left.
fn trimmed(conversation: &Conversation, keep: usize) -> impl Iterator<Item = Transcript> + use<> {
    Store::each_with(conversation).map(move |(home, chat)| {
        let before = chat.transcript();
        home.json(&["cleanup", "--keep", &keep.to_string()]);
        promises::assert_kept(&before, &chat.transcript(), Rule::keep(keep));
        chat.assert_sound();
        chat.transcript()
    })
}

fn roles(transcript: &Transcript) -> Vec<&str> {
    transcript.messages().into_iter().map(role).collect()
}

#[test]
fn the_model_case_goes_from_9_2_mb_and_4_040_records_to_at_most_0_18_mb() {
    let mut conversation = Generator::new(Conversation::new("slow"), 4).records(3_990);
    // The longest outputs come last, where they count against the result.
    let output = log_lines((9_200_000 - conversation.jsonl().len()) / 16);
    conversation.tool_turns(8, &[&output]);
    while conversation.records.len() < 4_040 {
        conversation.record("custom", json!({"customType": "model-snapshot"}));
    }
    for (home, chat) in Store::each_with(&conversation) {
        let (original, before) = (chat.jsonl(), chat.transcript());
        let report = home.json(&["cleanup", "--keep", "100", "--slim"]);
        let session = row(&report, "slow");
        assert_eq!(session["records_before"], 4_040);
        assert!(number(&session["bytes_before"]) >= 9_190_000, "{session}");
        assert!(chat.jsonl().len() <= 180_000, "{session}");
        promises::assert_kept(
            &before,
            &chat.transcript(),
            Rule {
                keep: Some(100),
                slims: true,
            },
        );
        home.json(&["restore", "slow"]);
        assert!(chat.jsonl() == original);
    }
}

#[test]
fn the_newest_messages_remain() {
    for after in trimmed(&Conversation::with_turns("chat", 10), 4) {
        assert_eq!(
            after.said(),
            ["question 9", "answer 9", "question 10", "answer 10"]
        );
    }
}

#[test]
fn a_cut_inside_a_turn_keeps_its_question_and_its_newest_whole_exchanges() {
    let mut conversation = Conversation::with_turns("chat", 3);
    for after in trimmed(conversation.turn(&["first", "second", "third"]), 5) {
        let texts: Vec<_> = after.messages().into_iter().map(text_of).collect();
        assert_eq!(texts, ["question 4", "", "third", "answer 4"]);
    }
}

#[test]
fn parallel_calls_stay_with_all_their_results_or_go_with_them() {
    let mut conversation = Conversation::with_turns("chat", 3);
    conversation
        .user("check all three")
        .exchange(&["a", "b", "c"])
        .assistant("all fine");
    for after in trimmed(&conversation, 5) {
        assert_eq!(roles(&after), ["user", "assistant"]);
    }
    for after in trimmed(&conversation, 6) {
        assert_eq!(
            roles(&after),
            [
                "user",
                "assistant",
                "toolResult",
                "toolResult",
                "toolResult",
                "assistant"
            ]
        );
    }
}

#[test]
fn a_limit_too_small_for_a_question_and_an_answer_keeps_both() {
    for after in trimmed(&Conversation::with_turns("chat", 5), 1) {
        assert_eq!(after.said(), ["question 5", "answer 5"]);
    }
}

#[test]
fn unanswered_questions_at_the_end_do_not_push_out_the_last_answer() {
    for after in trimmed(
        Conversation::with_turns("chat", 5)
            .user("hello?")
            .user("anyone?"),
        2,
    ) {
        assert_eq!(
            after.said(),
            ["question 5", "answer 5", "hello?", "anyone?"]
        );
    }
}

#[test]
fn bookkeeping_does_not_count_and_only_what_is_in_force_stays() {
    let mut conversation = Conversation::new("chat");
    conversation
        .model("first-model")
        .thinking_level("low")
        .turns(2)
        .model("second-model")
        .thinking_level("high");
    for _ in 0..6 {
        conversation
            .record(
                "custom",
                json!({"customType": "openclaw:prompt-error", "data": {}}),
            )
            .turns(1);
    }
    for after in trimmed(&conversation, 4) {
        assert_eq!(after.messages().len(), 4);
        assert_eq!(after.thinking_level(), Some("high"));
        let text = after.lines.concat();
        assert!(
            !text.contains("first-model") && !text.contains("\"low\""),
            "{text}"
        );
        assert!(text.matches("prompt-error").count() <= 2, "{text}");
    }
}

#[test]
fn a_model_chosen_after_the_last_answer_stays_in_force() {
    for after in trimmed(Conversation::with_turns("chat", 5).model("next-model"), 2) {
        assert_eq!(after.model().unwrap().1, "next-model");
    }
}

#[test]
fn the_newest_summary_survives_a_cut_that_falls_after_it() {
    let mut conversation = Conversation::with_turns("chat", 2);
    let first_kept = conversation
        .compaction("older summary", None)
        .turns(2)
        .user("kept once")
        .last_id();
    conversation
        .assistant("noted")
        .compaction("newest summary", Some(&first_kept))
        .turns(5);
    for after in trimmed(&conversation, 4) {
        assert_eq!(after.summary(), Some("newest summary"));
        assert_eq!(after.context().len(), 4);
        assert!(!after.lines.concat().contains("older summary"));
    }
}

#[test]
fn a_cut_inside_the_range_that_a_compaction_kept_leaves_the_rest_of_it_in_context() {
    let mut conversation = Conversation::with_turns("chat", 2);
    let first_kept = conversation.user("start of the range").last_id();
    conversation
        .assistant("noted")
        .turns(2)
        .compaction("summary", Some(&first_kept))
        .turns(1);
    for after in trimmed(&conversation, 4) {
        assert_eq!(
            after.said(),
            ["question 4", "answer 4", "question 5", "answer 5"]
        );
    }
}

#[test]
fn messages_that_a_compaction_hid_stay_hidden() {
    for after in trimmed(
        Conversation::with_turns("chat", 10)
            .compaction("summary", None)
            .turns(1),
        8,
    ) {
        assert_eq!(after.said(), ["question 11", "answer 11"]);
    }
}

#[test]
fn a_hidden_question_stays_hidden_when_the_cut_falls_inside_its_turn() {
    let mut conversation = Conversation::with_turns("chat", 2);
    conversation
        .user("hidden question")
        .exchange(&["hidden"])
        .exchange(&["first kept"]);
    let first_kept = conversation.last()["parentId"].as_str().unwrap().to_owned();
    conversation
        .exchange(&["newer"])
        .assistant("done")
        .compaction("summary", Some(&first_kept))
        .turns(1);
    for after in trimmed(&conversation, 6) {
        assert_eq!(after.said(), ["done", "question 3", "answer 3"]);
    }
}

#[test]
fn an_abandoned_branch_goes_however_late_it_stands_in_the_file() {
    let mut conversation = Conversation::with_turns("chat", 4);
    let fork = conversation.last_id();
    conversation
        .user("abandoned")
        .assistant("abandoned too")
        .rewind(&fork);
    for after in trimmed(&conversation, 4) {
        assert_eq!(
            after.said(),
            ["question 3", "answer 3", "question 4", "answer 4"]
        );
    }
}

#[test]
fn a_side_record_does_not_become_the_leaf() {
    let mut conversation = Conversation::with_turns("chat", 4);
    let aside = json!({"appendMode": "side", "message": {"role": "assistant", "content": [text_block("aside")]}});
    for after in trimmed(conversation.aside("message", aside), 2) {
        assert_eq!(after.said(), ["question 4", "answer 4"]);
    }
}

#[test]
fn notes_among_the_kept_messages_stay_in_the_context() {
    let mut conversation = Conversation::with_turns("chat", 5);
    conversation
        .record(
            "custom_message",
            json!({"customType": "reminder", "content": "the deploy is frozen"}),
        )
        .turns(1);
    for after in trimmed(&conversation, 4) {
        assert!(
            after
                .context()
                .iter()
                .any(|record| record["content"] == "the deploy is frozen")
        );
    }
}

#[test]
fn a_trim_clears_the_counters_and_no_other_field_of_the_entry() {
    for (home, chat) in Store::each_with(&Conversation::with_turns("chat", 10)) {
        chat.edit_entry(json!({"contextBudgetStatus": {"route": "fits"}, "sendPolicy": "deny", "futureField": [1]}));
        let mut expected = chat.entry();
        expected
            .as_object_mut()
            .unwrap()
            .retain(|name, _| !COUNTERS.contains(&&**name) && name != "contextBudgetStatus");
        home.json(&["cleanup", "--keep", "4"]);
        assert_eq!(chat.entry(), expected);
    }
}

#[test]
fn a_trim_drops_signed_thinking_and_clears_the_context_usage() {
    let mut conversation = Conversation::with_turns("chat", 3);
    conversation.user("why?").assistant_blocks(vec![
        thinking_block("hmm", "c2lnbmVk"),
        text_block("because"),
    ]);
    conversation.last()["message"]["usage"]["contextUsage"] =
        json!({"state": "available", "totalTokens": 180_000});
    for after in trimmed(&conversation, 2) {
        assert_eq!(
            after.messages()[1]["message"]["content"],
            json!([text_block("because")])
        );
        assert!(!after.lines.concat().contains("180000"));
    }
}

#[test]
fn a_message_of_nothing_but_thinking_is_not_left_empty() {
    let mut conversation = Conversation::with_turns("chat", 3);
    conversation
        .user("why?")
        .assistant_blocks(vec![thinking_block("hmm", "c2lnbmVk")])
        .turns(1);
    for (home, chat) in Store::each_with(&conversation) {
        home.json(&["cleanup", "--keep", "4"]);
        assert!(
            !chat.jsonl().contains("c2lnbmVk") && !chat.jsonl().contains("\"content\":[]"),
            "{}",
            chat.jsonl()
        );
    }
}

#[test]
fn openai_reasoning_goes_with_its_text_signature_and_leaves_the_call_ids() {
    let mut conversation = Conversation::with_turns("chat", 3);
    let call = json!({"type": "toolCall", "id": "call_1|fc_1", "name": "exec", "arguments": {}});
    let text = json!({"type": "text", "text": "looking", "textSignature": "msg_1"});
    conversation.user("look").assistant_blocks(vec![
        thinking_block("", r#"{"id":"rs_1"}"#),
        text,
        call.clone(),
    ]);
    conversation.last()["message"]["api"] = json!("openai-responses");
    conversation
        .result(&call, vec![text_block("seen")], json!({}))
        .assistant("done");
    for after in trimmed(&conversation, 4) {
        assert_eq!(
            blocks(after.messages()[1], "toolCall").collect::<Vec<&Value>>(),
            [&call]
        );
        assert!(!after.lines.concat().contains("msg_1"));
    }
}

#[test]
fn spacing_escapes_numbers_and_unknown_fields_keep_their_bytes() {
    let odd =
        r#""future" : { "big":12345678901234567890123, "exact":1.50, "text":"caf\u00e9 \/" }"#;
    let home = Home::new();
    let mut conversation = Conversation::with_turns("chat", 4);
    conversation
        .record("future_type", json!({"payload": 1}))
        .turns(1);
    let session = home.state.add(KEY, &conversation);
    session.overwrite(conversation.jsonl().replace(
        "{\"type\":\"message\",",
        &format!("{{{odd},\"type\":\"message\","),
    ));
    home.json(&["cleanup", "--keep", "4"]);
    assert_eq!(session.text().matches(odd).count(), 4);
    assert!(session.text().contains("future_type"));
}

#[test]
fn a_token_budget_keeps_as_much_as_fits() {
    let mut conversation = Conversation::new("chat");
    let words = "every word here is one token or so ".repeat(115);
    for _ in 0..40 {
        conversation.user(&words).assistant(&words);
    }
    for (home, chat) in Store::each_with(&conversation) {
        let before = chat.transcript();
        home.json(&["cleanup", "--max-tokens", "20000"]);
        // About 1,000 tokens a message; the margin allows for any sensible estimate.
        let kept = chat.transcript().messages().len();
        assert!((12..=22).contains(&kept), "{kept} messages");
        promises::assert_kept(&before, &chat.transcript(), Rule::keep(kept));
        assert_eq!(
            row(&home.json(&["cleanup", "--max-tokens", "20000"]), "chat")["outcome"],
            "unchanged"
        );
    }
}

#[test]
fn the_stricter_of_a_count_and_a_token_budget_wins() {
    for (home, chat) in Store::each_with(&Conversation::with_turns("chat", 20)) {
        home.json(&["cleanup", "--max-tokens", "100000", "--keep", "6"]);
        assert_eq!(chat.transcript().messages().len(), 6);
    }
}

#[test]
fn a_context_that_the_provider_counted_over_the_budget_is_trimmed_in_proportion() {
    let home = Home::new();
    let session = home.state.add(KEY, &Conversation::with_turns("chat", 20));
    home.state.edit_entry(KEY, json!({"totalTokens": 100_000}));
    for _ in 0..2 {
        home.json(&["cleanup", "--max-tokens", "50000"]);
        assert!((16..=22).contains(&session.transcript().messages().len()));
    }
}
