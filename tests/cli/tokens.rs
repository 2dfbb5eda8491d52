//! Token tiers and the digest through the binary. Their rules are tested beside the planner.
use std::fs;

use serde_json::json;

use crate::common::{
    Conversation, DAY, HOUR, Home, Store, clock,
    conversation::log_lines,
    generate::Generator,
    home::{BINARY, arg, ids_with, number, row},
    promises::{self, Rule},
    state::COUNTERS,
    store::KEY,
};

/// Each turn has about 500 tokens of talk and 1,000 of tool output.
fn busy(mut chat: Conversation, turns: usize) -> Conversation {
    for turn in 0..turns {
        chat.user(&format!("fact {turn}"))
            .exchange(&[&log_lines(3_300)])
            .assistant(&"word ".repeat(330));
    }
    chat
}

#[test]
fn every_command_gives_the_same_figure_and_a_default_cleanup_can_be_undone() {
    for (home, chat) in Store::each_with(&busy(Conversation::new("chat"), 80)) {
        chat.edit_entry(json!({"totalTokens": 1_880_000}));
        let original = chat.jsonl();
        let figures = || {
            ["scan", "stats"]
                .map(|command| number(&row(&home.json(&[command]), "chat")["context_tokens"]))
        };
        let before = figures();
        let report = home.json(&["cleanup"]);
        let session = row(&report, "chat");
        assert_eq!(before, [number(&session["tokens_before"]); 2]);
        assert_eq!(figures(), [number(&report["tokens_after"]); 2]);
        assert!(before[0] > 115_000 && figures()[0] <= 24_000, "{session}");
        let after = chat.transcript();
        assert_eq!(session["context_from"], after.context()[0]["timestamp"]);
        assert_eq!(session["digest_messages"], 80 - after.context().len() / 4);
        assert!(after.digest().unwrap().contains("user: fact 0\n"));
        chat.assert_sound();

        home.json(&["restore", "chat"]);
        assert!(chat.jsonl() == original);
    }
}

#[test]
fn token_tiers_pass_over_sessions_that_get_no_further_turn() {
    let home = Home::new();
    for (key, id) in [
        ("main", "chat"),
        ("cron:j:run:1", "run"),
        ("cron:j", "isolated"),
        ("subagent:1", "helper"),
    ] {
        home.state.add(
            &format!("agent:main:{key}"),
            &busy(Conversation::new(id), 20),
        );
    }
    assert_eq!(ids_with(&home.json(&["cleanup"]), "cleaned"), ["chat"]);
}

#[test]
fn idle_passes_over_a_chat_that_is_in_use() {
    let home = Home::new();
    home.state
        .add("agent:main:a", &Conversation::idle_for("old", DAY));
    home.state
        .add("agent:main:b", &Conversation::idle_for("new", HOUR));
    assert_eq!(
        ids_with(&home.json(&["cleanup", "--keep=2", "--idle=2h"]), "cleaned"),
        ["old"]
    );
}

#[test]
fn the_config_can_state_token_tiers() {
    let home = Home::new();
    let session = home.state.add(KEY, &busy(Conversation::new("chat"), 10));
    home.state.write(
        "ocm/config.json5",
        r#"{tiers: [{over: "10K Tokens", max_tokens: "5k"}]}"#,
    );
    assert!(number(&home.json(&["cleanup"])["tokens_after"]) <= 5_000);
    assert!(session.transcript().digest().is_some());
}

#[test]
fn a_transcript_that_is_as_it_was_judged_is_not_opened() {
    let home = Home::new();
    let sessions = [("a", 20), ("b", 2)].map(|(id, turns)| {
        home.state.add(
            &format!("agent:main:{id}"),
            &busy(Conversation::new(id), turns),
        )
    });
    let first = home.json(&["cleanup"]);
    for session in &sessions {
        // The same size and time, but any read would show that it is no transcript.
        let modified = fs::metadata(&session.path).unwrap().modified().unwrap();
        fs::write(
            &session.path,
            b"x\n"
                .repeat(session.bytes().len())
                .split_at(session.bytes().len())
                .0,
        )
        .unwrap();
        fs::File::open(&session.path)
            .unwrap()
            .set_modified(modified)
            .unwrap();
    }
    assert_eq!(
        home.json(&["cleanup"])["tokens_before"],
        first["tokens_after"]
    );
    home.run(&["cleanup", "--shed"])
        .exits(1)
        .says("no transcript");
}

#[test]
fn a_verdict_holds_until_the_chat_goes_on() {
    let mut conversation = busy(Conversation::new("chat"), 20);
    let turns = conversation.clone();
    let later = conversation.continued(|chat| chat.tool_turns(20, &[&log_lines(5_000)]));
    for (home, chat) in Store::each_with(&turns) {
        let verdicts = || fs::read(home.state.root.join("ocm/judged.json")).unwrap();
        home.json(&["cleanup"]);
        let first = verdicts();
        assert_eq!(ids_with(&home.json(&["cleanup"]), "unchanged"), ["chat"]);
        assert_eq!(first, verdicts(), "the cleaned transcript was judged anew");
        chat.append(&later);
        assert_eq!(ids_with(&home.json(&["cleanup"]), "cleaned"), ["chat"]);
    }
}

#[test]
fn stats_counts_what_the_calls_after_a_cleanup_did_not_send() {
    let mut conversation = busy(Conversation::new("chat"), 20);
    let home = Home::new();
    let session = home.state.add(KEY, &conversation);
    let report = home.json(&["cleanup"]);
    assert_eq!(home.json(&["stats"])["savings"]["tokens_saved"], 0);
    conversation.time = clock::now();
    conversation.context_tokens = 30_000;
    session.append(&conversation.continued(|chat| chat.turns(3)));
    let removed = number(&report["tokens_before"]) - number(&report["tokens_after"]);
    assert_eq!(
        home.json(&["stats"])["savings"]["tokens_saved"],
        3 * removed
    );
    home.run(&["stats"]).says("not sent, thanks to cleanups");
}

#[test]
fn a_rewind_needs_a_session_and_can_be_undone_as_can_a_redaction() {
    for (home, chat) in Store::each_with(&Conversation::with_turns("chat", 3)) {
        let original = chat.jsonl();
        home.run(&["cleanup", "--rewind", "1"]).exits(2);
        home.run(&["cleanup", "--redact-text", " "]).exits(2);
        home.json(&[
            "cleanup",
            "chat",
            "--rewind",
            "1",
            "--redact-text",
            "question",
        ]);
        assert_eq!(
            chat.transcript().said(),
            ["[redacted] 1", "answer 1", "[redacted] 2", "answer 2"]
        );
        chat.assert_sound();
        home.json(&["restore", "chat"]);
        assert!(chat.jsonl() == original);
    }
}

#[test]
fn a_name_after_slim_is_a_session_and_not_a_level() {
    let home = Home::new();
    home.state.add(KEY, &busy(Conversation::new("chat"), 1));
    assert_eq!(
        ids_with(&home.json(&["cleanup", "--slim", "chat"]), "cleaned"),
        ["chat"]
    );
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

fn household() -> Home {
    let home = Home::new();
    for (key, id, turns, fields) in [
        ("main:main", "a", 90, json!({"lastChannel": "whatsapp"})),
        (
            "main:telegram:group:-1001234567890:topic:314",
            "b",
            25,
            json!({"subject": "家族のチャット"}),
        ),
        ("main:telegram:direct:7284463765", "c", 3, json!({})),
        (
            "ops:cron:9a4cb0f1-3ec6-494a-a110-f3e2296f4e5a",
            "d",
            30,
            json!({"label": "Cron: the morning report on every queue"}),
        ),
        (
            "ops:subagent:2fa9faf6-2536-443c-885a-bbf5ad47a1d8",
            "e",
            8,
            json!({}),
        ),
    ] {
        let key = format!("agent:{key}");
        home.state.add(
            &key,
            &busy(Conversation::starting(id, clock::ago(HOUR * 7 / 2)), turns),
        );
        home.state.edit_entry(&key, fields);
    }
    home
}

fn assert_report(name: &str, home: &Home, columns: u16, args: &[&str]) {
    let printed = home
        .on_terminal(columns, args)
        .replace(arg(&home.path), "~")
        .replace(BINARY, "ocm");
    assert!(
        printed
            .lines()
            .all(|line| line.chars().count() <= columns.into()),
        "{printed}"
    );
    let filters = vec![
        (r"\d{8}-\d{6}-[\w-]+", "[RUN]"),
        (r"\d{4}-\d\d-\d\d \d\d:\d\d", "YYYY-MM-DD hh:mm"),
        (r"\d{4}-\d\d-\d\d", "YYYY-MM-DD"),
    ];
    insta::with_settings!({filters => filters, omit_expression => true}, {
        insta::assert_snapshot!(format!("{name}-{columns}"), printed);
    });
}

#[test]
fn the_reports_fit_80_and_120_columns() {
    for columns in [80, 120] {
        let home = household();
        assert_report("scan", &home, columns, &["scan"]);
        let direct = [
            "cleanup",
            "telegram:direct:7284463765",
            "--keep=4",
            "--dry-run",
            "--verbose",
        ];
        assert_report("digest", &home, columns, &direct);
        assert_report("cleanup", &home, columns, &["cleanup"]);
    }
}
