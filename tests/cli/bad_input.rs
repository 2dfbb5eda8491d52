//! Damaged transcripts and indexes: cleaned, or refused with a reason, and never at the cost of another session.
use std::{fs, os::unix::fs::symlink};

use serde_json::{Value, json};

use crate::common::{
    Conversation, Home, Run, Session, Transcript,
    conversation::log_lines,
    home::{ids_with, list, row, text},
    snapshot::assert_same_bytes,
    store::KEY,
};

const TRIM: [&str; 5] = ["cleanup", "--keep", "4", "--slim", "--json"];
const NEWEST: [&str; 4] = ["question 9", "answer 9", "question 10", "answer 10"];

fn nested(levels: usize) -> String {
    format!(
        r#"{{"type":"custom","id":"deep","data":{}{}}}"#,
        "[".repeat(levels),
        "]".repeat(levels)
    )
}

fn healthy() -> String {
    Conversation::with_turns("chat", 10).jsonl()
}

/// The session `chat` with this content, beside a healthy one.
fn planted(content: impl AsRef<[u8]>) -> (Home, Session) {
    let home = Home::new();
    home.state
        .add("agent:main:other", &Conversation::with_turns("other", 10));
    let session = home.state.add(KEY, &Conversation::with_turns("chat", 10));
    session.overwrite(content);
    (home, session)
}

/// The cleaned text; a restore must give back the damage too.
#[track_caller]
fn cleaned(content: impl AsRef<[u8]>) -> String {
    let (home, session) = planted(&content);
    assert_eq!(
        ids_with(&home.run(&TRIM).exits(0).json(), "cleaned"),
        ["chat", "other"]
    );
    let cleaned = session.text();
    home.json(&["restore", "chat"]);
    assert_same_bytes(content, session.bytes());
    cleaned
}

/// The report of a run that failed on `chat` alone and left it whole.
#[track_caller]
fn refusal(home: &Home, session: &Session) -> Value {
    let before = (session.bytes(), session.entry());
    let report = home.run(&TRIM).exits(1).json();
    assert_eq!(
        (ids_with(&report, "failed"), ids_with(&report, "cleaned")),
        (vec!["chat"], vec!["other"])
    );
    assert!(!text(&row(&report, "chat")["reason"]).is_empty());
    let [error] = list(&report["errors"]) else {
        panic!("{report:#}")
    };
    assert!(
        text(&error["path"]).ends_with("chat.jsonl")
            && !text(&error["message"]).contains("question"),
        "{error}"
    );
    assert!((session.bytes(), session.entry()) == before);
    report
}

#[track_caller]
fn assert_refused_for_doctor(conversation: &Conversation) {
    let (home, session) = planted(conversation.jsonl());
    refusal(&home, &session);
    home.run(&["cleanup", "--keep", "4"])
        .exits(1)
        .says("doctor --fix");
}

/// For input where either outcome is right: refused and left whole, or cleaned and restorable.
#[track_caller]
fn assert_nothing_is_lost(content: &[u8]) {
    let (home, session) = planted(content);
    home.json(&["scan"]);
    let report = home.run(&TRIM).json();
    assert_eq!(row(&report, "other")["outcome"], "cleaned");
    match text(&row(&report, "chat")["outcome"]) {
        "cleaned" => drop(home.json(&["restore", "chat"])),
        outcome => assert_eq!(
            list(&report["errors"]).len(),
            usize::from(outcome == "failed")
        ),
    }
    assert_same_bytes(content, session.bytes());
}

#[test]
fn crlf_is_kept() {
    let left = cleaned(healthy().replace('\n', "\r\n"));
    assert_eq!(
        (left.matches("\r\n").count(), left.matches('\n').count()),
        (6, 6)
    );
    assert_eq!(Transcript::parse(&left).said(), NEWEST);
}

#[test]
fn a_rewrite_drops_a_bom_blank_lines_and_a_torn_last_line_and_ends_with_a_newline() {
    let whole = healthy();
    let expected = cleaned(&whole);
    let torn = format!("{whole}{{\"type\":\"message\",\"id\":\"torn\",\"message\":{{\"role\":\"us");
    for content in [
        format!("\u{feff}{whole}"),
        whole.replace('\n', "\n\n \t\n"),
        torn,
        whole.trim_end().into(),
    ] {
        assert_eq!(cleaned(content), expected);
    }
}

#[test]
fn a_line_torn_inside_a_character_is_dropped_too() {
    let content = [
        healthy().as_bytes(),
        b"{\"type\":\"message\",\"text\":\"\xf0\x9f",
    ]
    .concat();
    assert_eq!(Transcript::parse(&cleaned(content)).said(), NEWEST);
}

#[test]
fn a_lone_surrogate_keeps_its_bytes_and_does_not_stop_a_slim() {
    let mut conversation = Conversation::with_turns("chat", 9);
    conversation
        .user("cut HALF")
        .exchange(&[&format!("HALF{}HALF", log_lines(9_000))])
        .assistant("HALF seen");
    let left = cleaned(conversation.jsonl().replace("HALF", "\\ud83d"));
    assert!(
        left.contains(r"cut \ud83d") && left.contains(r"\ud83d seen") && left.len() < 4_000,
        "{left}"
    );
}

#[test]
fn an_11_mb_record_is_slimmed() {
    let left = cleaned(
        Conversation::with_turns("chat", 9)
            .turn(&[&log_lines(5_500_000)])
            .jsonl(),
    );
    assert!(
        left.len() < 4_000 && Transcript::parse(&left).said() == NEWEST[2..],
        "{left:.4000}"
    );
}

#[test]
fn a_line_that_is_no_record_loses_nothing_wherever_it_stands() {
    let nested = nested(9_999);
    let wrong_types = br#"{"type":"message","id":7,"parentId":{},"message":{"role":3,"content":[null,1,{"type":[]}]}}"#;
    let whole = healthy();
    for line in [
        &b"not json"[..],
        b"{\"text\":\"\xff\xfe\"}",
        b"\0\0\0\0",
        b"null",
        b"[]",
        b"{}",
        wrong_types,
        nested.as_bytes(),
    ] {
        for at in [1, 19, 21] {
            let mut lines: Vec<_> = whole.split('\n').map(str::as_bytes).collect();
            lines.insert(at, line);
            assert_nothing_is_lost(&lines.join(&b'\n'));
        }
    }
}

#[test]
fn invalid_utf8_inside_a_kept_message_loses_nothing() {
    let mut content = healthy().replace("answer 10", "answer #").into_bytes();
    *content.iter_mut().find(|byte| **byte == b'#').unwrap() = 0xff;
    assert_nothing_is_lost(&content);
}

#[test]
fn files_with_no_conversation_lose_nothing() {
    let mut unanswered = Conversation::new("chat");
    (0..9).for_each(|_| drop(unanswered.user("anyone?").last_id()));
    let noise: Vec<u8> = (0..50_000u32)
        .map(|at| (at.wrapping_mul(0x9e37_79b1) >> 24) as u8)
        .collect();
    for content in [
        b"".to_vec(),
        b"\n".to_vec(),
        Conversation::new("chat").jsonl().into(),
        unanswered.jsonl().into(),
        noise,
    ] {
        assert_nothing_is_lost(&content);
    }
}

#[test]
fn an_id_used_twice_loses_nothing() {
    let mut conversation = Conversation::with_turns("chat", 10);
    conversation.records.push(conversation.records[18].clone());
    assert_nothing_is_lost(conversation.jsonl().as_bytes());
}

#[test]
fn a_parent_cycle_is_refused() {
    let mut conversation = Conversation::with_turns("chat", 10);
    conversation.records[17]["parentId"] = json!(conversation.last_id());
    assert_refused_for_doctor(&conversation);
}

#[test]
fn a_missing_header_is_refused() {
    let mut conversation = Conversation::with_turns("chat", 10);
    conversation.records.remove(0);
    assert_refused_for_doctor(&conversation);
}

#[test]
fn a_broken_chain_that_hides_messages_is_refused() {
    let mut conversation = Conversation::with_turns("chat", 10);
    conversation.records[19]["parentId"] = json!("gone");
    assert_refused_for_doctor(&conversation);
}

#[test]
fn a_linked_transcript_is_refused_and_stays_a_link() {
    let (home, session) = planted(healthy());
    let target = home.path.join("elsewhere.jsonl");
    fs::rename(&session.path, &target).unwrap();
    symlink(&target, &session.path).unwrap();
    refusal(&home, &session);
    assert!(session.path.is_symlink());
}

#[test]
fn the_other_name_of_a_hard_linked_transcript_keeps_its_content() {
    let (home, session) = planted(healthy());
    let (original, other_name) = (session.bytes(), home.path.join("snapshot.jsonl"));
    fs::hard_link(&session.path, &other_name).unwrap();
    assert_eq!(row(&home.run(&TRIM).json(), "other")["outcome"], "cleaned");
    assert_same_bytes(original, fs::read(other_name).unwrap());
}

#[test]
fn a_pipe_a_folder_or_a_looping_link_with_a_transcripts_name_stops_nothing() {
    let (home, session) = planted(healthy());
    let folder = home.state.sessions_dir("main");
    fs::remove_file(&session.path).unwrap();
    Run::of(home.program("mkfifo").arg(&session.path)).exits(0);
    fs::create_dir(folder.join("folder.jsonl")).unwrap();
    symlink(&home.state.root, folder.join("loop")).unwrap();
    assert_eq!(
        row(&home.run(&["scan", "--json"]).json(), "other")["records"],
        21
    );
    assert_eq!(ids_with(&home.run(&TRIM).json(), "cleaned"), ["other"]);
}

#[test]
fn an_entry_whose_transcript_is_gone_stops_nothing() {
    let (home, session) = planted(healthy());
    fs::remove_file(&session.path).unwrap();
    assert_eq!(
        ids_with(&home.run(&TRIM).exits(0).json(), "cleaned"),
        ["other"]
    );
}

#[test]
fn with_an_unusable_index_every_transcript_is_live_and_the_index_is_left_as_it_is() {
    for index in [
        "",
        "{\"agent:main:other\": {\"sessionId\": \"ot",
        "[]",
        "\0\0\0",
    ] {
        let (home, _) = planted(healthy());
        let path = home.state.write(home.state.index_path("main"), index);
        assert_eq!(
            row(&home.run(&["scan", "--json"]).json(), "chat")["live"],
            true,
            "{index:?}"
        );
        assert_eq!(
            ids_with(&home.run(&TRIM).json(), "cleaned"),
            ["chat", "other"],
            "{index:?}"
        );
        assert_eq!(fs::read_to_string(path).unwrap(), index);
    }
}

#[test]
fn odd_entries_and_spellings_in_the_index_keep_their_bytes() {
    let (home, _) = planted(healthy());
    let path = home.state.index_path("main");
    let odd =
        r#""agent:main:odd": {"sessionId": 7, "label": "cut \ud83d", "n": 1.50}, "null": null,"#;
    home.state.write(
        &path,
        format!(
            "\u{feff}{{{odd}{}",
            &fs::read_to_string(&path).unwrap()[1..]
        ),
    );
    assert_eq!(
        ids_with(&home.run(&TRIM).exits(0).json(), "cleaned"),
        ["chat", "other"]
    );
    let index = fs::read_to_string(path).unwrap();
    assert!(
        index.contains(odd) && !index.contains("totalTokens"),
        "{index}"
    );
}

/// Found by fuzzing: the reset's `firstKeptEntryId` would name the earlier record that shares its id.
#[test]
fn a_trim_that_a_duplicate_id_would_spoil_is_discarded() {
    let message = |id: &str, role: &str| {
        format!(r#"{{"type":"message","id":"{id}","message":{{"role":"{role}","content":"x"}}}}"#)
    };
    let reset = r#"{"type":"reset","id":"twice","firstKeptEntryId":"gone"}"#.to_owned();
    let lines = [
        message("a", "user"),
        message("b", "assistant"),
        message("twice", "user"),
        message("c", "assistant"),
        reset,
    ];
    let (home, text) = (
        Home::new(),
        format!(
            "{{\"type\":\"session\",\"id\":\"chat\"}}\n{}\n",
            lines.join("\n")
        ),
    );
    let path = home.state.write("agents/main/sessions/chat.jsonl", &text);
    home.run(&["cleanup", "--keep", "2"])
        .exits(1)
        .says("discarded");
    assert_eq!(fs::read_to_string(path).unwrap(), text);
}

#[test]
fn a_record_past_the_limit_of_size_or_nesting_is_refused_and_left_whole() {
    let huge = format!(
        r#"{{"type":"custom","data":"{}"}}"#,
        "x".repeat(256_000_000)
    );
    let deep = nested(1_000_000);
    for (content, cause) in [
        (
            healthy() + &huge,
            "line 22 is 256.0 MB; a record may be 256.0 MB at most",
        ),
        (
            healthy() + &deep,
            "line 22 is nested over 10,000 levels deep",
        ),
        (
            format!("{deep}\n{}", healthy()),
            "line 1 is nested over 10,000 levels deep",
        ),
        (
            format!("[{deep}]"),
            "line 1 is nested over 10,000 levels deep",
        ),
    ] {
        let home = Home::new();
        let [chat, other] = ["chat", "other"].map(|id| {
            home.state.add(
                &format!("agent:main:{id}"),
                &Conversation::with_turns(id, 10),
            )
        });
        chat.overwrite(&content);
        home.run(&TRIM).exits(1).says("chat.jsonl").says(cause);
        assert!(chat.text() == content && other.transcript().said() == NEWEST);
    }
}

#[test]
fn an_index_past_the_limit_of_nesting_is_refused_and_never_rebuilt() {
    let home = Home::new();
    home.state.add(KEY, &Conversation::with_turns("chat", 10));
    home.state.write(
        home.state.index_path("main"),
        format!(r#"{{"{KEY}":{}}}"#, nested(1_000_000)),
    );
    let before = home.state.snapshot();
    for args in [
        &TRIM[..],
        &["archive", "--threshold", "0"],
        &["doctor", "--fix"],
    ] {
        home.run(args)
            .exits(1)
            .says("sessions.json: it is nested over 10,000 levels deep");
    }
    before.assert_same(&home.state.snapshot());
}

#[test]
fn a_cleanup_says_that_it_has_dropped_lines_that_are_no_records() {
    let home = Home::new();
    home.state
        .add(KEY, &Conversation::with_turns("chat", 10))
        .overwrite(healthy() + "not json\n{\"torn\n");
    home.run(&["cleanup", "--keep", "4"])
        .exits(0)
        .says("2 unreadable lines left out");
}

#[test]
fn old_mac_line_ends_are_named_as_the_cause() {
    let home = Home::new();
    home.state
        .add(KEY, &Conversation::with_turns("chat", 10))
        .overwrite(healthy().replace('\n', "\r"));
    for args in [&TRIM[..], &["scan"], &["stats"]] {
        home.run(args)
            .exits(1)
            .says("chat.jsonl: its lines end in a bare CR");
    }
}
