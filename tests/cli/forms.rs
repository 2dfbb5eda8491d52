//! Transcripts in other forms than today's JSONL: each is cleaned and written back in its own.
use std::{fs, path::PathBuf};

use serde_json::{Value, json};

use crate::common::{
    Conversation, DAY, Home, Transcript,
    conversation::{jsonl, log_lines, merge},
    home::{ids_with, list},
    store::KEY,
};

#[derive(Clone, Copy, Debug)]
enum Form {
    Lines,
    Array,
    PrettyArray,
    Object,
    PrettyObject,
}

impl Form {
    const ALL: [Self; 5] = [
        Self::Lines,
        Self::Array,
        Self::PrettyArray,
        Self::Object,
        Self::PrettyObject,
    ];

    fn write(self, records: &[Value]) -> String {
        let object =
            json!({"title": "kept as it is", "messages": records, "meta": {"messages": 0}});
        match self {
            Self::Lines => jsonl(records),
            Self::Array => json!(records).to_string(),
            Self::PrettyArray => format!("{:#}\n", json!(records)),
            Self::Object => object.to_string(),
            Self::PrettyObject => format!("{object:#}\n"),
        }
    }

    fn read(self, text: &str) -> Vec<Value> {
        match self {
            Self::Lines => Transcript::parse(text).records,
            Self::Array | Self::PrettyArray => serde_json::from_str(text).unwrap(),
            Self::Object | Self::PrettyObject => {
                list(&serde_json::from_str::<Value>(text).unwrap()["messages"]).to_vec()
            }
        }
    }
}

/// Six turns of four messages each.
fn anthropic(output: &str) -> Vec<Value> {
    let turn = |turn| {
        let id = format!("toolu_{turn}");
        [
            json!({"role": "user", "content": format!("question {turn}")}),
            json!({"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": "exec", "input": {}}]}),
            json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": output}]}),
            json!({"role": "assistant", "content": [{"type": "text", "text": format!("answer {turn}")}]}),
        ]
    };
    (1..=6).flat_map(turn).collect()
}

/// Six turns of four messages each.
fn openai(output: &str) -> Vec<Value> {
    let turn = |turn| {
        let call = json!({"id": format!("call_{turn}"), "type": "function", "function": {"name": "exec", "arguments": "{}"}});
        [
            json!({"role": "user", "content": format!("question {turn}")}),
            json!({"role": "assistant", "content": null, "tool_calls": [call]}),
            json!({"role": "tool", "tool_call_id": call["id"], "content": output}),
            json!({"role": "assistant", "content": format!("answer {turn}")}),
        ]
    };
    (1..=6).flat_map(turn).collect()
}

fn home_with(name: &str, content: &str) -> (Home, PathBuf) {
    let home = Home::new();
    let path = home.state.write_aged(name, content, DAY);
    (home, path)
}

/// Cleans one file, checks that a restore gives it back, and returns its cleaned text.
fn cleaned(name: &str, content: &str, rule: &[&str]) -> String {
    let (home, path) = home_with(name, content);
    assert_eq!(
        ids_with(&home.json(&[&["cleanup"], rule].concat()), "cleaned").len(),
        1
    );
    let cleaned = fs::read_to_string(&path).unwrap();
    home.json(&["restore", "--run", "last"]);
    assert_eq!(fs::read_to_string(&path).unwrap(), content);
    cleaned
}

#[test]
fn each_form_is_trimmed_and_keeps_its_layout_and_what_surrounds_the_messages() {
    for records in [anthropic("output"), openai("output")] {
        for form in Form::ALL {
            // Seven would start at a call, so its question is kept and its exchange goes.
            let expected = [&records[16..17], &records[19..]].concat();
            let left = cleaned(
                "notes/deep/chat.session.json",
                &form.write(&records),
                &["--keep", "7"],
            );
            assert_eq!(left, form.write(&expected), "{form:?}");
        }
    }
}

#[test]
fn each_form_is_slimmed() {
    for records in [anthropic(&log_lines(9_000)), openai(&log_lines(9_000))] {
        for form in Form::ALL {
            let left = form.read(&cleaned(
                "chat.session.json",
                &form.write(&records),
                &["--slim"],
            ));
            assert_eq!((left.len(), &left[..2]), (24, &records[..2]), "{form:?}");
            assert!(
                (700..1_400).contains(&left[2].to_string().len()),
                "{form:?}: {}",
                left[2]
            );
        }
    }
}

#[test]
fn each_form_may_hold_openclaws_own_records() {
    for form in Form::ALL {
        let content = form.write(&Conversation::with_turns("chat", 6).records);
        let left = Transcript::parse(&jsonl(&form.read(&cleaned(
            "chat.session.json",
            &content,
            &["--keep", "2"],
        ))));
        assert_eq!(
            (left.said(), left.records.len()),
            (vec!["question 6".into(), "answer 6".into()], 4),
            "{form:?}"
        );
    }
}

#[test]
fn scan_counts_records_and_not_lines() {
    for form in Form::ALL {
        let (home, _) = home_with("chat.session.json", &form.write(&openai("output")));
        assert_eq!(
            home.json(&["scan"])["sessions"][0]["records"],
            24,
            "{form:?}"
        );
    }
}

#[test]
fn a_message_added_to_a_json_document_since_survives_a_restore() {
    let (records, since) = (
        openai("output"),
        [
            json!({"role": "user", "content": "since"}),
            json!({"role": "assistant", "content": "yes"}),
        ],
    );
    for form in Form::ALL {
        let (home, path) = home_with("chat.session.json", &form.write(&records));
        home.json(&["cleanup", "--keep", "4"]);
        home.state
            .write_aged(&path, form.write(&[&records[20..], &since].concat()), DAY);
        home.json(&["restore", "--run", "last"]);
        assert_eq!(
            form.read(&fs::read_to_string(path).unwrap()),
            [&records[..], &since].concat(),
            "{form:?}"
        );
    }
}

#[test]
fn a_system_prompt_outlasts_a_trim() {
    let records = [
        vec![json!({"role": "system", "content": "be brief"})],
        openai("output"),
    ]
    .concat();
    let left = Form::Array.read(&cleaned(
        "chat.session.json",
        &Form::Array.write(&records),
        &["--keep", "5"],
    ));
    assert_eq!((&left[0], left.last()), (&records[0], records.last()));
}

#[test]
fn slimmed_openai_arguments_are_still_json() {
    let mut records = openai("output");
    let arguments = "/tool_calls/0/function/arguments";
    *records[1].pointer_mut(arguments).unwrap() =
        json!(json!({"path": "a.txt", "text": log_lines(30_000)}).to_string());
    let left = Form::Lines.read(&cleaned(
        "chat.session.json",
        &jsonl(&records),
        &["--slim=aggressive"],
    ));
    let left = left[1].pointer(arguments).unwrap().as_str().unwrap();
    assert!(
        left.len() < 1_000 && serde_json::from_str::<Value>(left).unwrap()["path"] == "a.txt",
        "{left}"
    );
}

#[test]
fn a_session_underscore_file_of_plain_messages_needs_no_header() {
    let records = anthropic("output");
    assert_eq!(
        cleaned(
            "agents/main/sessions/session_2026_01.jsonl",
            &jsonl(&records),
            &["--keep", "4"]
        ),
        jsonl(&records[20..])
    );
}

#[test]
fn a_session_json_file_is_live_beside_an_index_that_does_not_name_it() {
    let (home, _) = home_with(
        "agents/main/chat.session.json",
        &Form::Array.write(&openai("output")),
    );
    home.state.add(KEY, &Conversation::with_turns("indexed", 1));
    assert_eq!(
        ids_with(&home.json(&["cleanup", "--keep", "4"]), "cleaned").len(),
        1
    );
}

#[test]
fn version_1_is_trimmed_in_file_order_and_gains_no_ids() {
    let mut conversation = Conversation::new("old");
    conversation
        .thinking_level("high")
        .tool_turns(5, &["output"]);
    merge(&mut conversation.records[0], json!({"version": null}));
    conversation.records[1..]
        .iter_mut()
        .for_each(|record| merge(record, json!({"id": null, "parentId": null})));
    let left = Transcript::parse(&cleaned(
        "agents/main/sessions/old.jsonl",
        &conversation.jsonl(),
        &["--keep", "4"],
    ));
    assert_eq!(
        (left.said(), left.thinking_level()),
        (vec!["question 5".into(), "answer 5".into()], Some("high"))
    );
    assert!(
        left.records[1..]
            .iter()
            .all(|record| record.get("id").or(record.get("parentId")).is_none())
    );
}

#[test]
fn a_version_1_compaction_goes_on_naming_the_same_first_kept_record() {
    let mut conversation = Conversation::with_turns("old", 6);
    conversation
        .record(
            "compaction",
            json!({"summary": "so far", "firstKeptEntryIndex": 11}),
        )
        .turns(1);
    merge(&mut conversation.records[0], json!({"version": null}));
    conversation.records[1..]
        .iter_mut()
        .for_each(|record| merge(record, json!({"id": null, "parentId": null})));
    let left = Transcript::parse(&cleaned(
        "agents/main/sessions/old.jsonl",
        &conversation.jsonl(),
        &["--keep", "6"],
    ));
    let first_kept = left.boundary().unwrap()["firstKeptEntryIndex"]
        .as_u64()
        .unwrap();
    assert_eq!(left.records[first_kept as usize], conversation.records[11]);
}

#[test]
fn a_json_document_that_is_cut_off_or_no_transcript_is_left_whole() {
    let whole = Form::PrettyObject.write(&openai("output"));
    for content in [
        &whole[..whole.len() / 2],
        r#"{"cookies": [], "origins": []}"#,
        "42",
    ] {
        let (home, path) = home_with("browser.session.json", content);
        let run = home.run(&["cleanup", "--keep", "2", "--json"]);
        assert_eq!(ids_with(&run.json(), "cleaned"), [""; 0]);
        assert_eq!(fs::read_to_string(path).unwrap(), content);
    }
}
