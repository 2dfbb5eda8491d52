use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::transcript::{
    Role,
    damage::{Flaw, chain::Break},
};

const SUBJECT: Subject = Subject {
    id: "chat",
    is_indexed: true,
    shortens_pasted: false,
    reopens_history: false,
};

fn user(text: &str) -> Value {
    json!({"role": "user", "content": [{"type": "text", "text": text}]})
}

fn reply(stop: &str, content: Value) -> Value {
    json!({"role": "assistant", "content": content, "api": "anthropic-messages", "model": "claude", "stopReason": stop})
}

fn answer(text: &str) -> Value {
    reply("stop", json!([{"type": "text", "text": text}]))
}

fn call(id: &str) -> Value {
    json!({"type": "toolCall", "id": id, "name": "exec", "arguments": {}})
}

fn result(id: &str) -> Value {
    json!({"role": "toolResult", "toolCallId": id, "toolName": "exec", "content": [{"type": "text", "text": "out"}]})
}

/// A header, then a line for each message or other record.
fn lines(messages: &[Value]) -> Vec<String> {
    let mut lines = vec![format!(
        "{}\n",
        json!({"type": "session", "version": 3, "id": "chat"})
    )];
    for (at, message) in messages.iter().enumerate() {
        let parent = at.checked_sub(1).map(|before| format!("r{before}"));
        let mut record = json!({"type": "message", "id": format!("r{at}"), "parentId": parent, "message": message});
        if let Some(kind) = message.get("type") {
            record["type"] = kind.clone();
        }
        lines.push(format!("{record}\n"));
    }
    lines
}

fn two_turns() -> Vec<String> {
    lines(&[user("one"), answer("uno"), user("two"), answer("dos tres")])
}

fn flaws(bytes: impl AsRef<[u8]>) -> Vec<Flaw> {
    let transcript = Transcript::read(bytes.as_ref()).unwrap();
    let faults = damage::find(&Branch::of(&transcript), true);
    faults.iter().map(|fault| fault.flaw).collect()
}

/// The repair, which must keep its promises.
fn repaired(bytes: impl AsRef<[u8]>) -> String {
    let old = Transcript::read(bytes.as_ref()).unwrap();
    let before = Branch::of(&old);
    let Some(repair) = plan(&before, SUBJECT).unwrap() else {
        return String::from_utf8_lossy(bytes.as_ref()).into_owned();
    };
    let new = Transcript::read(&repair.transcript).unwrap();
    check(&before, &new, SUBJECT).unwrap();
    String::from_utf8_lossy(&repair.transcript).into_owned()
}

/// What the user and the assistant say in the context.
fn said(text: &str) -> Vec<String> {
    let transcript = Transcript::read(text.as_bytes()).unwrap();
    let branch = Branch::of(&transcript);
    let spoken = branch
        .context()
        .filter(|&at| !branch.record(at).is(Role::ToolResult));
    let said = spoken.map(|at| transcript.said(branch.path[at]));
    said.filter(|text| !text.is_empty()).collect()
}

#[test]
fn a_message_torn_in_its_text_keeps_its_words_and_says_so() {
    for colon in ["\":", "\": "] {
        let text = two_turns().concat().replace("\":", colon);
        let torn = &text[..text.find(" tres").unwrap()];
        assert_eq!(flaws(torn), [Flaw::TornMessage]);
        assert_eq!(
            said(&repaired(torn))[3],
            "dos [ocm: the rest of this message was lost]"
        );
    }
}

#[test]
fn a_record_torn_at_any_byte_costs_no_other_message() {
    let lines = lines(&[
        user("one"),
        answer("uno"),
        user("café \"\\\u{1}"),
        answer("dos"),
    ]);
    let before = lines[..3].concat();
    for length in 1..lines[3].len() {
        let torn = [
            before.as_bytes(),
            &lines[3].as_bytes()[..length],
            lines[4].as_bytes(),
        ];
        let said = said(&repaired(torn.concat()));
        assert_eq!(
            [&said[0], &said[1], &said[said.len() - 1]],
            ["one", "uno", "dos"]
        );
    }
}

#[test]
fn a_record_quoted_in_a_torn_line_does_not_join_the_conversation() {
    let whole = two_turns().concat();
    let quoted = json!({"type": "message", "message": user("from another chat")});
    assert_eq!(
        repaired(format!(
            "{whole}{{\"type\":\"custom\",\"data\":[{quoted},\n"
        )),
        whole
    );
}

#[test]
fn a_missing_newline_or_pretty_printing_is_put_right() {
    let whole = two_turns().concat();
    assert_eq!(flaws(whole.trim_end()), [Flaw::NoFinalNewline]);
    assert_eq!(repaired(whole.trim_end()), whole);

    let records = whole.lines().map(|line| line.parse::<Value>().unwrap());
    let pretty: String = records.map(|record| format!("{record:#}\n")).collect();
    assert_eq!(flaws(&pretty), [Flaw::NotLines]);
    assert_eq!(said(&repaired(pretty)), said(&whole));
}

#[test]
fn each_break_of_the_chain_is_named_and_linked_again() {
    for (parent, kind) in [
        (r#""parentId":"gone","#, Break::Gap),
        (r#""parentId":"r3","#, Break::Cycle),
        (r#""parentId":null,"#, Break::NewRoot),
        ("", Break::NoParent),
    ] {
        let broken = two_turns().concat().replace(r#""parentId":"r1","#, parent);
        assert_eq!(flaws(&broken), [Flaw::Chain(kind)]);
        assert_eq!(said(&repaired(broken)), ["one", "uno", "two", "dos tres"]);
    }
}

#[test]
fn what_only_looks_broken_is_no_fault() {
    let mut finished = call("call_1|fc_1");
    finished["partialJson"] = json!("{}");
    let mut unsigned = reply("stop", json!([{"type": "thinking", "thinking": "hm"}]));
    unsigned["model"] = json!("qwen3");
    let compaction = json!({"type": "compaction"});
    for messages in [
        vec![
            user("go"),
            reply("toolUse", json!([finished])),
            result("call_1|fc_1"),
        ],
        vec![user("go"), unsigned],
        vec![
            user("go"),
            reply("aborted", json!([call("a")])),
            user("stop"),
        ],
        vec![
            user("go"),
            result("none"),
            compaction,
            user("on"),
            answer("done"),
        ],
    ] {
        assert_eq!(flaws(lines(&messages).concat()), [], "{messages:?}");
    }
}

#[test]
fn half_a_character_counts_only_where_it_is_sent() {
    let whole = two_turns().concat();
    assert_eq!(flaws(whole.replace("one", r"\ud83d\ude00 \\ud83d")), []);
    assert_eq!(
        flaws(whole.replace(r#""api""#, r#""details":"\ud83d","api""#)),
        []
    );
    assert_eq!(
        said(&repaired(whole.replace("one", r"cut \ud83d")))[0],
        "cut \u{fffd}"
    );
}

fn any_message() -> impl Strategy<Value = Value> {
    let id = || prop::sample::select(vec!["a", "b", "c"]);
    let stop = prop::sample::select(vec!["toolUse", "aborted", "error"]);
    let calls = prop::collection::vec(id().prop_map(call), 1..3);
    prop_oneof![
        "[a-z]{8}".prop_map(|text| user(&text)),
        "[a-z]{8}".prop_map(|text| answer(&text)),
        (stop, calls).prop_map(|(stop, calls)| reply(stop, calls.into())),
        id().prop_map(result),
        Just(reply(
            "stop",
            json!([{"type": "thinking", "thinking": "hm"}])
        )),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 500, rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_conversation_with_a_line_gone_is_mended_in_one_go(
        messages in prop::collection::vec(any_message(), 2..12),
        gone: prop::sample::Index,
    ) {
        let mut lines = lines(&messages);
        lines.remove(gone.index(lines.len()));
        let once = repaired(lines.concat());
        prop_assert_eq!(flaws(&once), []);
        prop_assert_eq!(repaired(&once), once);
    }
}

fn refused(said: &str) -> Value {
    let mut reply = reply("error", json!([]));
    reply["errorMessage"] = said.into();
    reply
}

fn text(said: &str) -> Value {
    json!({"type": "text", "text": said})
}

/// These messages between two good turns, then a question that the provider refuses in these words.
fn after_refusal(middle: &[Value], words: &str) -> String {
    let start = [user("one"), answer("uno"), user("two")];
    lines(
        &[
            &start[..],
            middle,
            &[answer("dos"), user("three"), refused(words)],
        ]
        .concat(),
    )
    .concat()
}

#[test]
fn what_a_provider_refuses_is_mended_and_is_no_flaw_before_that() {
    let calls = |blocks: Value| reply("toolUse", blocks);
    let named = json!({"type": "toolCall", "id": "a", "name": "mcp.files/read", "arguments": {}});
    let signed = json!({"type": "toolCall", "id": "a", "name": "exec", "arguments": {}, "thoughtSignature": "c2ln"});
    let item = json!({"type": "thinking", "thinking": "", "thinkingSignature": "rs1"});
    let image =
        json!({"role": "user", "content": [text("look"), {"type": "image", "data": "AAAA"}]});
    #[rustfmt::skip]
    let cases = [
        (vec![reply("aborted", json!([call("a")])), result("a")], "400 unexpected tool_use_id found in tool_result blocks: a", "toolCallId"),
        (vec![calls(json!([call("e:2"), call("e:2")])), result("e:2"), result("e:2")], "400 tool call id e:2 is duplicated", "\"e:2"),
        (vec![calls(json!([call("a")])), result("a"), calls(json!([call("a"), call("b")])), result("a"), result("b")], "400 `tool_use` ids must be unique", "\"b\""),
        (vec![calls(json!([call("e:2")])), result("e:2")], "400 messages.1.content.0.tool_use.id: String should match pattern", "e:2"),
        (vec![calls(json!([call("toolu_1")])), result("toolu_1")], "400 Tool call id was x but must be a-z, A-Z, 0-9, with a length of 9", "toolu_1"),
        (vec![calls(json!([named])), result("a")], "400 Invalid 'input[3].name': string does not match pattern", "mcp.files"),
        (vec![answer("hm"), user(" ")], "Validation error: The text field in the ContentBlock object is blank.", "\" \""),
        (vec![calls(json!([text(""), call("a")])), result("a")], "400 text content blocks must be non-empty", "\"\""),
        (vec![calls(json!([signed])), result("a")], "400 INVALID_ARGUMENT: Thought signature is not valid.", "thoughtSignature"),
        (vec![calls(json!([item, call("call_1|fc_1")])), result("call_1|fc_1")], "404 Item with id 'rs_1' not found", "fc_1"),
        (vec![reply("stop", json!([item, text("hm")]))], "400 invalid_encrypted_content", "rs1"),
        (vec![reply("stop", json!([item, text("hm")]))], "400 the request is malformed", "rs1"),
        (vec![answer("hm"), image], "400 Could not process image", "AAAA"),
    ];
    for (middle, words, gone) in cases {
        assert_eq!(
            flaws(after_refusal(&middle, "401 invalid x-api-key")),
            [],
            "{words}"
        );
        let broken = after_refusal(&middle, words);
        let mended = repaired(&broken);
        assert!(
            broken.contains(gone) && !mended.contains(gone),
            "{words}\n{mended}"
        );
    }
}

#[test]
fn twin_calls_keep_their_own_results() {
    let output =
        |said: &str| json!({"role": "toolResult", "toolCallId": "a", "content": [text(said)]});
    let twins = [
        reply("toolUse", json!([call("a"), call("a")])),
        output("first"),
        output("second"),
    ];
    let mended = repaired(after_refusal(&twins, "400 tool call id a is duplicated"));
    let records: Vec<Value> = mended
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let calls = &records[4]["message"]["content"];
    assert_ne!(calls[0]["id"], calls[1]["id"]);
    for (number, said) in ["first", "second"].into_iter().enumerate() {
        let result = &records[5 + number]["message"];
        assert_eq!(
            (&result["toolCallId"], &result["content"][0]["text"]),
            (&calls[number]["id"], &json!(said))
        );
    }
}

#[test]
fn a_call_gets_the_reasoning_that_its_provider_demands() {
    let middle = [reply("toolUse", json!([call("a")])), result("a")];
    let words = "400 The `reasoning_content` in the thinking mode must be passed back to the API.";
    assert!(
        repaired(after_refusal(&middle, words))
            .contains(r#""thinkingSignature":"reasoning_content""#)
    );
}
