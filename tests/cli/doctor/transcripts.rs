//! Faults in a transcript, and their repair.
use std::{fs, time::Duration};

use serde_json::{Value, json};

use super::{alarms, assert_healthy, doctor, fix_and_undo, found, run_fix};
use crate::common::{
    Conversation, HOUR, Home, Session, Store,
    context::{blocks, role, text_of},
    conversation::{jsonl, log_lines, merge, text_block, thinking_block},
    store::KEY,
};

const THREE_TURNS: [&str; 6] = [
    "question 1",
    "answer 1",
    "question 2",
    "answer 2",
    "question 3",
    "answer 3",
];

/// Three plain turns in a file, with its lines passed through `damage`.
fn damaged(damage: impl FnOnce(&mut Vec<String>)) -> (Home, Session) {
    let (home, chat) = (Home::new(), Conversation::with_turns("chat", 3));
    let session = home.state.add(KEY, &chat);
    let mut lines = chat
        .jsonl()
        .split_inclusive('\n')
        .map(str::to_owned)
        .collect();
    damage(&mut lines);
    session.overwrite(lines.concat());
    (home, session)
}

/// On both stores: the finding, its repair and undo, and a context with whole pairs that says `said`.
#[track_caller]
fn mended_on_both(
    chat: &Conversation,
    check: &str,
    severity: &str,
    said: &[&str],
    then: impl Fn(&[&Value]),
) {
    for (home, stored) in Store::each_with(chat) {
        assert_eq!(found(&home, check, severity, "")["session"], "chat");
        fix_and_undo(&home);
        stored.assert_sound();
        let transcript = stored.transcript();
        assert_eq!(
            (transcript.said(), transcript.broken_pairs()),
            (said.iter().map(|&text| text.into()).collect(), vec![])
        );
        assert_eq!(stored.entry()["totalTokens"], Value::Null);
        then(&transcript.context());
    }
}

#[track_caller]
fn healthy_on_both(chat: &Conversation) {
    Store::each_with(chat).for_each(|(home, _)| assert_healthy(&home));
}

fn cut_before(line: &mut String, mark: &str) {
    line.truncate(line.find(mark).unwrap());
}

#[test]
fn a_line_that_is_not_json_goes_and_all_others_keep_their_bytes() {
    let mut whole = String::new();
    let (home, session) = damaged(|lines| {
        whole = lines.concat();
        lines.insert(3, "\0\0\0 not json\n".into());
    });
    found(&home, "unreadable-line", "warning", "line 4");
    fix_and_undo(&home);
    assert_eq!(session.text(), whole);
    assert!(session.entry()["totalTokens"].is_number());
}

#[test]
fn a_torn_answer_and_the_record_stuck_to_it_both_come_back() {
    let (home, session) = damaged(|lines| cut_before(&mut lines[2], "kens\""));
    found(&home, "unreadable-line", "error", "line 3");
    fix_and_undo(&home);
    assert_eq!(session.transcript().said(), THREE_TURNS);
}

#[test]
fn blank_lines_and_a_line_that_is_being_written_are_no_fault() {
    let (home, session) = damaged(|lines| {
        lines.insert(2, "\r\n".into());
        cut_before(&mut lines[7], "usage");
    });
    session.lock();
    assert_healthy(&home);
}

#[test]
fn a_file_that_is_no_transcript_is_left_as_it_is() {
    let (home, session) = damaged(|lines| *lines = vec!["some\nother\nfile\n".into()]);
    home.run(&["doctor", "--fix"])
        .exits(1)
        .says("chat.jsonl")
        .says("not JSON records");
    assert_eq!(session.text(), "some\nother\nfile\n");
}

#[test]
fn a_missing_header_is_put_back() {
    let (home, session) = damaged(|lines| drop(lines.remove(0)));
    found(&home, "missing-header", "error", "wipe");
    fix_and_undo(&home);
    let transcript = session.transcript();
    assert_eq!(
        [&transcript.records[0]["type"], &transcript.records[0]["id"]],
        ["session", "chat"]
    );
    assert_eq!(transcript.said(), THREE_TURNS);
}

#[test]
fn a_transcript_cut_with_tail_opens_with_a_question_again() {
    let (home, session) = damaged(|lines| drop(lines.drain(..2)));
    assert_eq!(
        alarms(&doctor(&home, &[])),
        ["broken-chain", "missing-header"]
    );
    fix_and_undo(&home);
    let transcript = session.transcript();
    assert_eq!(role(transcript.context()[0]), "user");
    assert_eq!(transcript.said()[1..], THREE_TURNS[1..]);
}

#[test]
fn a_first_question_that_was_never_answered_is_saved_from_the_wipe() {
    let (home, session) = damaged(|lines| lines.truncate(2));
    found(&home, "missing-header", "warning", "no assistant message");
    fix_and_undo(&home);
    assert_eq!(
        session
            .transcript()
            .context()
            .into_iter()
            .map(role)
            .collect::<Vec<_>>(),
        ["user", "assistant"]
    );
}

#[test]
fn a_new_session_and_a_plain_log_need_no_header_or_answer() {
    let (home, _) = damaged(|lines| lines.truncate(1));
    home.state.write(
        "notes.session.json",
        "{\"role\":\"user\",\"content\":\"hi\"}\n",
    );
    assert_healthy(&home);
}

#[test]
fn gaps_cycles_and_lost_parents_are_linked_again() {
    let last = Conversation::with_turns("chat", 3).last_id();
    let (gaps, cycles) = ([json!("gone"), json!("lost")], [json!(last), json!(last)]);
    for (parents, severity) in [
        (gaps, "error"),
        (cycles, "error"),
        ([Value::Null, Value::Null], "warning"),
    ] {
        let (home, mut chat) = (Home::new(), Conversation::with_turns("chat", 3));
        for (at, parent) in [3, 5].into_iter().zip(parents) {
            merge(&mut chat.records[at], json!({"parentId": parent}));
        }
        let session = home.state.add(KEY, &chat);
        found(&home, "broken-chain", severity, "line 6");
        fix_and_undo(&home);
        assert_eq!(session.transcript().said(), THREE_TURNS);
    }
}

#[test]
fn a_null_parent_in_mid_conversation_is_linked_again() {
    let mut chat = Conversation::with_turns("chat", 3);
    chat.records[4]["parentId"] = Value::Null;
    mended_on_both(&chat, "broken-chain", "error", &THREE_TURNS, |_| {});
}

#[test]
fn a_question_that_is_asked_again_is_no_rewritten_copy() {
    let mut chat = Conversation::with_turns("chat", 1);
    chat.leaf = None;
    chat.user("question 1").assistant("answer 1");
    mended_on_both(
        &chat,
        "broken-chain",
        "error",
        &THREE_TURNS[..2].repeat(2),
        |_| {},
    );
}

#[test]
fn a_branch_that_was_left_on_purpose_is_no_broken_chain() {
    let mut chat = Conversation::with_turns("chat", 1);
    let fork = chat.last_id();
    healthy_on_both(chat.turns(2).rewind(&fork).turns(1));
    let mut rewritten = Conversation::with_turns("chat", 1);
    rewritten.leaf = None;
    let question = rewritten.records[1]["message"].clone();
    healthy_on_both(
        rewritten
            .record("message", json!({"message": question}))
            .assistant("answer 1"),
    );
}

#[test]
fn a_result_without_a_call_leaves_the_context() {
    let mut chat = Conversation::with_turns("chat", 1);
    chat.result(
        &json!({"id": "toolu_none", "name": "exec"}),
        vec![text_block("out")],
        json!({}),
    )
    .turns(2);
    mended_on_both(&chat, "orphan-result", "warning", &THREE_TURNS, |context| {
        assert_eq!(context.len(), 6)
    });
}

#[test]
fn a_call_without_a_result_gets_one_and_a_late_result_moves_up() {
    let mut chat = Conversation::new("chat");
    let calls = ["late", "lost"].map(|name| chat.call_block(name, json!({})));
    chat.user("go")
        .assistant_blocks(calls.to_vec())
        .user("well?");
    chat.result(&calls[0], vec![text_block("out")], json!({}))
        .assistant("done");
    for (home, stored) in Store::each_with(&chat) {
        assert_eq!(alarms(&doctor(&home, &[])), ["unanswered-call"; 2]);
        fix_and_undo(&home);
        let transcript = stored.transcript();
        let context = transcript.context();
        assert_eq!((context.len(), transcript.broken_pairs()), (6, vec![]));
        assert_eq!(
            (text_of(context[2]), &context[3]["message"]["isError"]),
            ("out".into(), &json!(true))
        );
    }
}

#[test]
fn the_call_of_a_crashed_turn_is_answered_also_behind_a_leaf_record() {
    let mut chat = Conversation::with_turns("chat", 1);
    let call = chat.call_block("exec", json!({}));
    let open = chat.user("go").assistant_blocks(vec![call]).last_id();
    chat.rewind(&open);
    mended_on_both(
        &chat,
        "unanswered-call",
        "warning",
        &["question 1", "answer 1", "go"],
        |_| {},
    );
}

#[test]
fn a_result_added_in_format_1_keeps_the_compaction_in_its_place() {
    let (home, mut chat) = (Home::new(), Conversation::new("chat"));
    let call = chat.call_block("exec", json!({}));
    chat.turns(1)
        .user("go")
        .assistant_blocks(vec![call])
        .turns(1)
        .compaction("so far", None)
        .turns(1);
    chat.records
        .iter_mut()
        .skip(1)
        .for_each(|record| merge(record, json!({"id": null, "parentId": null})));
    merge(&mut chat.records[0], json!({"version": null}));
    merge(
        &mut chat.records[7],
        json!({"firstKeptEntryId": null, "firstKeptEntryIndex": 3}),
    );
    let session = home.state.add(KEY, &chat);
    fix_and_undo(&home);
    let records = session.transcript().records;
    assert_eq!(
        (role(&records[5]), records[5].get("id")),
        ("toolResult", None)
    );
    assert_eq!(records[8]["firstKeptEntryIndex"], 3);
}

#[test]
fn a_call_that_is_still_running_or_was_aborted_needs_no_result() {
    let mut running = Conversation::aged("chat", Duration::from_secs(20));
    let call = running.call_block("exec", json!({}));
    healthy_on_both(
        running
            .turns(1)
            .user("go")
            .assistant_blocks(vec![call.clone()]),
    );
    let mut aborted = Conversation::new("chat");
    aborted.user("go").assistant_blocks(vec![call]).last()["message"]["stopReason"] =
        json!("aborted");
    healthy_on_both(aborted.turns(1));
}

#[test]
fn a_call_that_ran_without_arguments_is_made_whole() {
    let mut chat = Conversation::new("chat");
    chat.turn(&["out"]);
    merge(
        &mut chat.records[2]["message"]["content"][0],
        json!({"arguments": null}),
    );
    mended_on_both(
        &chat,
        "malformed-call",
        "warning",
        &THREE_TURNS[..2],
        |context| {
            assert_eq!(
                (
                    &context[1]["message"]["content"][0]["arguments"],
                    text_of(context[2])
                ),
                (&json!({}), "out".into())
            );
        },
    );
}

#[test]
fn a_half_written_call_goes_with_its_result_and_the_words_beside_it_stay() {
    let mut chat = Conversation::new("chat");
    let mut call = chat.call_block("exec", json!({}));
    call["partialJson"] = json!("{\"comm");
    chat.user("go")
        .assistant_blocks(vec![text_block("on it"), call.clone()])
        .last()["message"]["stopReason"] = json!("error");
    chat.result(&call, vec![text_block("missing")], json!({}))
        .user("again");
    chat.assistant_blocks(vec![
        text_block("now"),
        json!({"type": "toolCall", "name": "exec", "arguments": {}}),
    ]);
    mended_on_both(
        &chat,
        "malformed-call",
        "warning",
        &["go", "on it", "again", "now"],
        |context| {
            assert!(
                context
                    .iter()
                    .all(|record| blocks(record, "toolCall").count() == 0
                        && role(record) != "toolResult")
            );
            assert_eq!(context[3]["message"]["stopReason"], "stop");
        },
    );
}

fn thinking(signatures: &[&str]) -> Conversation {
    let mut chat = Conversation::new("chat");
    for signature in signatures {
        chat.user("go")
            .assistant_blocks(vec![thinking_block("hmm", signature), text_block("done")]);
    }
    chat
}

fn thoughts(context: &[&Value]) -> Vec<usize> {
    let answers = context.iter().filter(|record| role(record) == "assistant");
    answers
        .map(|record| blocks(record, "thinking").count())
        .collect()
}

#[test]
fn thinking_with_a_bad_signature_goes_and_so_does_what_was_signed_after_it() {
    for (signature, severity) in [("", "warning"), ("EqQB…redacted", "error")] {
        let said = ["go", "done"].repeat(3);
        mended_on_both(
            &thinking(&["c2ln", signature, "c2ln"]),
            "bad-signature",
            severity,
            &said,
            |context| {
                assert_eq!(thoughts(context), [1, 0, 0]);
            },
        );
    }
}

#[test]
fn thinking_that_the_provider_refused_goes_until_it_accepts_again() {
    let mut chat = thinking(&["c2ln"]);
    let refusal = json!({"stopReason": "error", "errorMessage": "400 Invalid `signature` in `thinking` block"});
    merge(
        &mut chat.user("more").assistant_blocks(vec![]).last()["message"],
        refusal,
    );
    mended_on_both(
        &chat,
        "bad-signature",
        "error",
        &["go", "done", "more"],
        |context| {
            assert_eq!(thoughts(context), [0, 0]);
        },
    );
    healthy_on_both(chat.turns(1));
}

#[test]
fn half_a_character_is_replaced() {
    let (home, session) = damaged(|lines| lines[1] = lines[1].replace("question 1", r"cut \ud83d"));
    found(&home, "lone-surrogate", "warning", "line 2");
    fix_and_undo(&home);
    assert_eq!(session.transcript().said()[0], "cut \u{fffd}");
}

#[test]
fn a_session_over_a_tier_or_near_its_window_is_cured_by_the_command_named() {
    let mut chat = Conversation::new("chat");
    chat.tool_turns(30, &[&log_lines(20_000)]);
    for (home, stored) in Store::each_with(&chat) {
        stored.edit_entry(json!({"contextTokens": 1_000_000, "totalTokens": 2_000_000}));
        assert_healthy(&home);
        found(&home, "oversized", "info", "over the tier of 20,000 tokens");
        stored.edit_entry(json!({"contextTokens": 128_000}));
        found(&home, "context-full", "error", "no turn fits");
        stored.edit_entry(json!({"contextTokens": 230_000}));
        let full = found(&home, "context-full", "warning", "30 turns");
        home.state
            .write("ocm/config.json5", "{tiers: [{over: '1MB', keep: 10}]}");
        found(&home, "oversized", "warning", "over the tier of 1.0 MB");
        run_fix(&home, &full);
        assert_healthy(&home);
    }
}

#[test]
fn a_busy_session_is_skipped_and_one_that_no_turn_reaches_is_passed_over() {
    let (home, session) = damaged(|lines| drop(lines.remove(3)));
    let (broken, lock) = (session.text(), session.lock());
    home.state
        .write_aged(session.path.with_file_name("retired.jsonl"), &broken, HOUR);
    let report = home.json_exiting(3, &["doctor", "--fix", "--wait", "0s"]);
    assert_eq!(
        (&report["repairs"][0]["outcome"], session.text()),
        (&json!("skipped"), broken)
    );
    fs::remove_file(lock).unwrap();
    assert_eq!(alarms(&doctor(&home, &["--fix"])), [""; 0]);
    assert_eq!(alarms(&doctor(&home, &["retired"])), ["broken-chain"]);
}

#[test]
fn a_repair_is_logged_and_backed_up_and_its_undo_keeps_later_messages() {
    let (home, session) = damaged(|lines| drop(lines.remove(3)));
    let broken = session.bytes();
    let report = doctor(&home, &["--fix", "--backup-dir", "elsewhere"]);
    let log = home.state.log("session-cleanup.jsonl");
    assert_eq!(
        [&log[0]["action"], &log[0]["status"], &log[0]["run"]],
        [&json!("repair_session"), &json!("success"), &report["run"]]
    );
    let backup = log[0]["backup"].as_str().unwrap();
    assert!(backup.contains("/elsewhere/"), "{backup}");
    assert_eq!(
        zstd::decode_all(&*fs::read(backup).unwrap()).unwrap(),
        broken
    );

    let later = Conversation::with_turns("chat", 3).continued(|chat| chat.turns(1));
    session.append(&later);
    home.run(&["restore", KEY]).exits(0);
    assert_eq!(session.bytes(), [broken, jsonl(&later).into()].concat());
}
