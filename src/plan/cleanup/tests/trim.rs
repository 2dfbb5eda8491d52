//! Which messages `--keep` and `--max-tokens` leave.
use super::*;

/// Trims, checks every promise, and returns what is left.
#[track_caller]
fn trimmed(conversation: &Conversation, most: usize) -> Transcript {
    let after = cleaned(conversation, keep(most));
    promises::assert_kept(&parsed(conversation), &after, promises::Rule::keep(most));
    after
}

fn roles(transcript: &Transcript) -> Vec<&str> {
    transcript.messages().into_iter().map(role).collect()
}

#[test]
fn the_newest_messages_remain() {
    let after = trimmed(&Conversation::with_turns("chat", 10), 4);
    assert_eq!(
        after.said(),
        ["question 9", "answer 9", "question 10", "answer 10"]
    );
}

#[test]
fn a_cut_inside_a_turn_keeps_its_question_and_its_newest_whole_exchanges() {
    let mut conversation = Conversation::with_turns("chat", 3);
    let after = trimmed(conversation.turn(&["first", "second", "third"]), 5);
    let texts: Vec<_> = after.messages().into_iter().map(text_of).collect();
    assert_eq!(texts, ["question 4", "", "third", "answer 4"]);
}

#[test]
fn parallel_calls_stay_with_all_their_results_or_go_with_them() {
    let mut conversation = Conversation::with_turns("chat", 3);
    conversation
        .user("check all three")
        .exchange(&["a", "b", "c"])
        .assistant("all fine");
    let after = trimmed(&conversation, 5);
    assert_eq!(roles(&after), ["user", "assistant"]);
    let after = trimmed(&conversation, 6);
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

#[test]
fn a_limit_too_small_for_a_question_and_an_answer_keeps_both() {
    let after = trimmed(&Conversation::with_turns("chat", 5), 1);
    assert_eq!(after.said(), ["question 5", "answer 5"]);
}

#[test]
fn unanswered_questions_at_the_end_do_not_push_out_the_last_answer() {
    let after = trimmed(
        Conversation::with_turns("chat", 5)
            .user("hello?")
            .user("anyone?"),
        2,
    );
    assert_eq!(
        after.said(),
        ["question 5", "answer 5", "hello?", "anyone?"]
    );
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
    let after = trimmed(&conversation, 4);
    assert_eq!(after.messages().len(), 4);
    assert_eq!(after.thinking_level(), Some("high"));
    let text = after.lines.concat();
    assert!(
        !text.contains("first-model") && !text.contains("\"low\""),
        "{text}"
    );
    assert!(text.matches("prompt-error").count() <= 2, "{text}");
}

#[test]
fn a_model_chosen_after_the_last_answer_stays_in_force() {
    let after = trimmed(Conversation::with_turns("chat", 5).model("next-model"), 2);
    assert_eq!(after.model().unwrap().1, "next-model");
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
    let after = trimmed(&conversation, 4);
    assert_eq!(after.own_summary(), "newest summary");
    assert_eq!(after.context().len(), 4);
    assert!(!after.lines.concat().contains("older summary"));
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
    let after = trimmed(&conversation, 4);
    assert_eq!(
        after.said(),
        ["question 4", "answer 4", "question 5", "answer 5"]
    );
}

#[test]
fn messages_that_a_compaction_hid_stay_hidden() {
    let after = trimmed(
        Conversation::with_turns("chat", 10)
            .compaction("summary", None)
            .turns(1),
        8,
    );
    assert_eq!(after.said(), ["question 11", "answer 11"]);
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
    let after = trimmed(&conversation, 6);
    assert_eq!(after.said(), ["done", "question 3", "answer 3"]);
}

#[test]
fn an_abandoned_branch_goes_however_late_it_stands_in_the_file() {
    let mut conversation = Conversation::with_turns("chat", 4);
    let fork = conversation.last_id();
    conversation
        .user("abandoned")
        .assistant("abandoned too")
        .rewind(&fork);
    let after = trimmed(&conversation, 4);
    assert_eq!(
        after.said(),
        ["question 3", "answer 3", "question 4", "answer 4"]
    );
}

#[test]
fn a_side_record_does_not_become_the_leaf() {
    let mut conversation = Conversation::with_turns("chat", 4);
    let aside = json!({"appendMode": "side", "message": {"role": "assistant", "content": [text_block("aside")]}});
    let after = trimmed(conversation.aside("message", aside), 2);
    assert_eq!(after.said(), ["question 4", "answer 4"]);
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
    let after = trimmed(&conversation, 4);
    assert!(
        after
            .context()
            .iter()
            .any(|record| record["content"] == "the deploy is frozen")
    );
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
    let after = trimmed(&conversation, 2);
    assert_eq!(
        after.messages()[1]["message"]["content"],
        json!([text_block("because")])
    );
    assert!(!after.lines.concat().contains("180000"));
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
    let after = trimmed(&conversation, 4);
    assert_eq!(
        blocks(after.messages()[1], "toolCall").collect::<Vec<&Value>>(),
        [&call]
    );
    assert!(!after.lines.concat().contains("msg_1"));
}

#[test]
fn a_message_of_nothing_but_thinking_is_not_left_empty() {
    let mut chat = Conversation::with_turns("chat", 3);
    chat.user("why?")
        .assistant_blocks(vec![thinking_block("hmm", "c2lnbmVk")])
        .turns(1);
    let text = cleaned(&chat, keep(4)).lines.concat();
    assert!(
        !text.contains("c2lnbmVk") && !text.contains("\"content\":[]"),
        "{text}"
    );
}

#[test]
fn reasoning_that_is_not_signed_stays() {
    let mut chat = Conversation::with_turns("chat", 3);
    let blocks = vec![
        thinking_block("Let me see.", "reasoning_content"),
        text_block("yes"),
    ];
    chat.user("so?").assistant_blocks(blocks.clone());
    assert_eq!(
        cleaned(&chat, keep(2)).messages()[1]["message"]["content"],
        json!(blocks)
    );
}

#[test]
fn a_session_that_only_mirrors_deliveries_keeps_its_newest_messages() {
    let mut chat = Conversation::new("chat");
    for number in 1..=164 {
        chat.assistant(&format!("delivery {number}"));
    }
    assert_eq!(
        cleaned(&chat, keep(2)).said(),
        ["delivery 163", "delivery 164"]
    );
    assert_eq!(
        cleaned(chat.user("thanks"), keep(2)).said(),
        ["delivery 164", "thanks"]
    );
}

#[test]
fn a_pile_of_bookkeeping_goes_though_every_message_stays() {
    let mut chat = Conversation::with_turns("chat", 5);
    for run in 0..1_635 {
        chat.record(
            "custom",
            json!({"customType": "openclaw:bootstrap-context:full", "data": {"runId": run}}),
        );
    }
    let after = cleaned(&chat, keep(10));
    assert_eq!((after.messages().len(), after.records.len()), (10, 12));
    assert_eq!(after.records[11]["data"]["runId"], 1_634);
}

#[test]
fn what_the_plugin_leaves_at_the_start_is_nothing_to_clean() {
    let mut chat = Conversation::new("chat");
    chat.reset();
    for _ in 0..16 {
        chat.record("custom", json!({"customType": "ocm-padding"}));
    }
    let rule = Rule {
        shed: true,
        ..keep(10)
    };
    assert_eq!(clean(&chat.turns(5).jsonl(), given(rule)), None);
}

fn with_provider_summary() -> Conversation {
    let mut chat = Conversation::with_turns("chat", 5);
    let call = chat.call_block("exec", json!({}));
    let blocks = vec![
        thinking_block("hmm", "c2lnbmVk"),
        text_block("summed up"),
        call.clone(),
    ];
    chat.user("go on").assistant_blocks(blocks);
    chat.last()["message"]["providerReplay"] =
        json!({"v": 1, "type": "anthropic-compaction", "data": "All so far.", "replayIndex": 2});
    chat.result(&call, vec![text_block("ok")], json!({}))
        .assistant("done")
        .turns(10);
    chat
}

#[test]
fn a_providers_summary_survives_and_keeps_its_place_among_the_blocks() {
    let after = cleaned(&with_provider_summary(), keep(7));
    let texts: Vec<_> = after.messages().into_iter().map(text_of).collect();
    assert_eq!(texts[..4], ["go on", "summed up", "ok", "question 14"]);
    let message = &after.messages()[1]["message"];
    assert_eq!(message["providerReplay"]["replayIndex"], 1);
    assert_eq!(message["content"][1]["type"], "toolCall");
    assert_eq!(after.messages().len(), 7);
}

#[test]
fn a_tier_takes_nothing_that_follows_a_providers_summary() {
    let after = cleaned_by(&with_provider_summary(), tier(keep(7)));
    assert_eq!(
        (after.said()[0].as_str(), after.messages().len()),
        ("go on", 24)
    );
}

fn talk(turns: usize) -> Conversation {
    let mut chat = Conversation::new("chat");
    for turn in 0..turns {
        chat.user(&format!("note {turn}"))
            .assistant(&"word ".repeat(660));
    }
    chat
}

#[test]
fn a_token_budget_keeps_as_much_as_fits_beside_the_digest() {
    let tokens = tokens_in(&cleaned(&talk(40), max_tokens(20_000)));
    assert!((18_500..=20_000).contains(&tokens), "{tokens}");
}

#[test]
fn the_stricter_of_a_count_and_a_token_budget_wins() {
    assert_eq!(
        cleaned(&talk(40), keep(6).and(max_tokens(100_000)))
            .messages()
            .len(),
        6
    );
    assert!(tokens_in(&cleaned(&talk(40), keep(60).and(max_tokens(9_000)))) <= 9_000);
}

#[test]
fn nothing_is_cut_from_a_chat_that_fits_once_it_is_slimmed() {
    let mut chat = Conversation::new("chat");
    chat.tool_turns(80, &[&log_lines(9_000)]).context_tokens = 1_880_000;
    let rule = Rule {
        slim: Slim::Normal,
        ..max_tokens(50_000)
    };
    assert_eq!(cleaned(chat.turns(1), rule).messages().len(), 322);
}

#[test]
fn a_context_that_the_provider_counts_higher_is_cut_in_proportion() {
    let mut chat = Conversation::new("chat");
    for turn in 1..=20 {
        chat.context_tokens = 15_000 + turn * 1_400;
        chat.user("more").assistant(&"word ".repeat(660));
    }
    let tokens = tokens_in(&cleaned(&chat, max_tokens(21_000)));
    assert!((14_000..15_500).contains(&tokens), "{tokens}");
}
