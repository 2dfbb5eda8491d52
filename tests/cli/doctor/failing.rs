//! Chats and jobs that fail or are stuck.
use std::time::Duration;

use serde_json::{Value, json};

use super::{
    JOB, TOPIC, add_job, alarms, assert_healthy, bound, doctor, fix_and_undo, found, ok, run_fix,
    timed_out,
};
use crate::common::{
    Conversation, DAY, HOUR, Home, MINUTE, Store, clock,
    conversation::{log_lines, merge},
    gateway::Gateway,
    home::text,
    store::KEY,
};

pub const AUTH: &str =
    r#"401: {"error":{"message":"invalid x-api-key","type":"authentication_error"}}"#;
pub const OVERFLOW: &str = "400 prompt is too long: 226000 tokens > 200000 maximum";

pub fn fail(chat: &mut Conversation, error: &str) {
    let stub = json!({"stopReason": "error", "errorMessage": error, "usage": {"totalTokens": 0}});
    merge(
        &mut chat.assistant_blocks(Vec::new()).last()["message"],
        stub,
    );
}

pub fn failing(mut chat: Conversation, turns: usize, error: &str) -> Conversation {
    for _ in 0..turns {
        fail(chat.user("Are you there?"), error);
    }
    chat
}

pub fn failed(error: &str) -> Value {
    json!({"status": "error", "error": error, "durationMs": 2000})
}

#[test]
fn a_chat_whose_newest_turns_failed_is_an_error_with_its_class_count_and_start() {
    for (error, class, step) in [
        (AUTH, "auth", "openclaw configure"),
        (
            "429 rate_limit_error: secret words",
            "quota",
            "openclaw status",
        ),
        ("Connection error.", "network", "openclaw models"),
        ("the moon is wrong", "other", "openclaw logs"),
    ] {
        let chat = failing(Conversation::with_turns("chat", 2), 3, error);
        for (home, _) in Store::each_with(&chat) {
            let finding = found(&home, "chat-failing", "error", "its last 3 turns failed");
            assert_eq!(
                (&finding["class"], &finding["since"]),
                (&json!(class), &chat.records[5]["timestamp"])
            );
            assert!(
                text(&finding["fix"]).starts_with(step) && !finding.to_string().contains("secret"),
                "{finding}"
            );
            assert_eq!(doctor(&home, &["--fix"])["repairs"], json!([]));
        }
    }
}

#[test]
fn a_failure_that_is_over_or_was_wanted_raises_no_alarm() {
    let broken = || failing(Conversation::with_turns("chat", 1), 2, AUTH);
    let mut stopped = Conversation::with_turns("chat", 1);
    fail(stopped.user("wait"), "Request was aborted");
    stopped.last()["message"]["stopReason"] = json!("aborted");
    for chat in [
        broken().turns(1),
        broken().assistant("from the fallback model"),
        broken().reset(),
        &mut stopped,
    ] {
        let home = Home::new();
        home.state.add(KEY, chat);
        assert_healthy(&home);
    }
    let home = Home::new();
    home.state.add("agent:main:subagent:1", &broken());
    assert_healthy(&home);
}

#[test]
fn an_outage_is_over_once_the_same_model_has_answered_elsewhere() {
    let home = Home::new();
    home.state
        .add(KEY, &failing(Conversation::with_turns("chat", 1), 2, AUTH));
    home.state.add(
        "agent:main:before",
        &Conversation::idle_for("before", 5 * HOUR),
    );
    home.state
        .add("agent:ops:main", &Conversation::idle_for("other-key", HOUR));
    found(&home, "chat-failing", "error", "auth, HTTP 401");
    home.state
        .add("agent:main:after", &Conversation::idle_for("after", HOUR));
    found(&home, "chat-failing", "warning", "answered elsewhere since");
}

#[test]
fn a_turn_that_failed_before_it_reached_the_model_counts() {
    for (home, chat) in Store::each_with(Conversation::with_turns("chat", 1).user("Hello?")) {
        assert_healthy(&home);
        chat.edit_entry(
            json!({"status": "failed", "lastRunError": "No API key found for provider"}),
        );
        found(&home, "chat-failing", "error", "(auth)");
    }
}

#[test]
fn a_refused_history_is_mended_and_then_rewound_if_that_was_not_enough() {
    let mut chat = Conversation::with_turns("chat", 2);
    chat.user("").assistant("NO_REPLY");
    let mut chat = failing(chat, 2, "400 text content blocks must be non-empty");
    let home = Home::new();
    let session = home.state.add(KEY, &chat);
    found(&home, "chat-failing", "error", "a blank text");
    fix_and_undo(&home);
    found(&home, "chat-failing", "info", "nothing has been tried yet");

    chat.time = clock::now();
    session.append(&chat.continued(|chat| {
        fail(chat.user("And now?"), "400 no");
        chat
    }));
    assert!(
        text(&found(&home, "chat-failing", "error", "newest 4 turns")["fix"])
            .contains("--rewind 4")
    );
}

#[test]
fn one_huge_pasted_message_is_shortened_only_where_its_chat_is_named() {
    let mut chat = Conversation::with_turns("chat", 3);
    fail(
        chat.user(&format!(
            "Read this: {} What went wrong?",
            log_lines(900_000)
        )),
        OVERFLOW,
    );
    for (home, stored) in Store::each_with(&failing(chat, 1, OVERFLOW)) {
        let finding = found(&home, "chat-failing", "error", "were pasted in");
        assert_eq!(doctor(&home, &["--fix"])["repairs"], json!([]));
        run_fix(&home, &finding);
        assert_healthy(&home);
        let left = stored.jsonl();
        assert!(
            left.len() < 20_000
                && ["question 1", "Read this", "What went wrong?"]
                    .iter()
                    .all(|it| left.contains(it))
        );
        home.run(&["restore", "--run", "last"]).exits(0);
        found(&home, "chat-failing", "error", "overflow");
    }
}

#[test]
fn a_summary_that_says_nothing_is_taken_back() {
    let mut chat = Conversation::with_turns("chat", 5);
    chat.compaction(
        "## Decisions\nNo prior history.\n\n## Open TODOs\nNone.",
        None,
    )
    .turns(1);
    for (home, _) in Store::each_with(&chat) {
        found(&home, "empty-summary", "warning", "forgotten 5 turns");
        fix_and_undo(&home);
        assert!(home.json(&["stats"])["sessions"][0]["context_bytes"].as_u64() > Some(3_000));
    }
    let home = Home::new();
    home.state.add(
        KEY,
        Conversation::with_turns("chat", 5)
            .compaction("## Decisions\nUse port 80.\n## TODOs\nNone.", None),
    );
    assert_healthy(&home);
}

#[test]
fn a_job_whose_newest_runs_failed_is_one_error_and_fails_the_preflight() {
    let home = Home::new();
    let runs = [
        ok(9),
        timed_out(300),
        failed("model not found"),
        failed("model not found"),
    ];
    add_job(&home, json!({"state": {"consecutiveErrors": 99}}), &runs);
    assert_eq!(alarms(&doctor(&home, &[])), ["job-failing"]);
    let finding = found(&home, "job-failing", "error", "its last 3 runs failed");
    assert_eq!(
        (&finding["class"], &finding["failures"]),
        (&json!("model"), &json!(99))
    );
    home.run(&["doctor", "--job", JOB])
        .exits(3)
        .says("`openclaw models set MODEL`, then `openclaw cron run daily`");
    add_job(&home, json!({"payload": {"model": "gone/away"}}), &runs);
    home.run(&["doctor"])
        .says("`openclaw cron edit daily --model MODEL`");
    add_job(&home, json!({}), &[failed(AUTH), ok(9)]);
    assert_healthy(&home);
}

#[test]
fn a_job_that_fails_in_its_own_session_is_not_also_a_failing_chat() {
    let home = Home::new();
    let mut chat = Conversation::with_turns("topic", 1);
    fail(chat.user("[cron:daily report] go"), AUTH);
    home.state.add(TOPIC, &chat);
    add_job(&home, bound(), &[failed("LLM request failed.")]);
    assert_eq!(
        alarms(&doctor(&home, &[])),
        ["job-bound-session", "job-failing"]
    );
    found(&home, "job-failing", "error", "auth");
}

#[test]
fn a_job_is_stuck_where_the_gateway_passes_it_over_or_has_switched_it_off() {
    let home = Home::new();
    add_job(
        &home,
        json!({"state": {"nextRunAtMs": clock::ago(2 * DAY)}}),
        &[],
    );
    found(
        &home,
        "job-stuck",
        "info",
        "nothing shows that the gateway has run",
    );
    home.state.add(KEY, &Conversation::with_turns("chat", 1));
    found(&home, "job-stuck", "warning", "2 d ago");
    let _gateway = Gateway::started(&home, 3 * HOUR);
    found(&home, "job-stuck", "error", "2 d ago");
    add_job(
        &home,
        json!({"state": {"nextRunAtMs": clock::ago(2 * DAY), "runningAtMs": clock::ago(MINUTE)}}),
        &[],
    );
    assert_healthy(&home);

    let state =
        json!({"consecutiveErrors": 10, "autoDisabled": {"reason": "consecutive-failures"}});
    add_job(
        &home,
        json!({"enabled": false, "state": state}),
        &[failed(AUTH)],
    );
    assert_eq!(
        found(&home, "job-stuck", "error", "off after 10 failed runs")["fix"],
        "openclaw cron enable daily"
    );
}

#[test]
fn a_lock_that_a_live_process_has_held_for_hours_blocks_the_chat() {
    let home = Home::new();
    let session = home.state.add(KEY, &Conversation::idle_for("chat", DAY));
    let lock = session.lock_as(Some(std::process::id() as _), 20 * HOUR);
    assert_eq!(
        found(&home, "session-stuck", "error", "for 20 h")["session"],
        "chat"
    );
    doctor(&home, &["--fix"]);
    assert!(lock.exists());
}

#[test]
fn rows_and_claims_that_block_a_chat_are_named_once_they_are_old() {
    let input = |state: &str, age: Duration| {
        format!(
            "DROP TABLE IF EXISTS session_pending_inputs; CREATE TABLE session_pending_inputs AS
            SELECT 'chat' AS session_id, '{state}' AS state, {} AS accepted_at",
            clock::ago(age)
        )
    };
    let home = Home::new();
    let chat = Store::Sqlite.add(&home.state, KEY, &Conversation::with_turns("chat", 1));
    let database = home.state.database("main");
    database.execute(&input("queued", MINUTE));
    assert_healthy(&home);
    database.execute(&input("queued", DAY));
    found(&home, "session-stuck", "error", "1 message accepted");
    database.execute(&input("interrupted", DAY));
    found(&home, "session-stuck", "warning", "cut off by a restart");
    database.execute(&input("cancelled", DAY));
    assert_healthy(&home);
    chat.edit_entry(json!({"restartRecoveryDeliveryRunId": "run"}));
    found(&home, "session-stuck", "warning", "still claims it");
    chat.edit_entry(
        json!({"restartRecoveryDeliveryRunId": null, "mainRestartRecovery": {"tombstone": {}}}),
    );
    found(&home, "session-stuck", "error", "gave up");
    chat.edit_entry(json!({"mainRestartRecovery": null}));
    database.execute(
        r#"DROP TABLE IF EXISTS context_engine_turn_outbox; CREATE TABLE context_engine_turn_outbox AS
        SELECT 'chat' AS session_id, '{"state":"blocked"}' AS payload_json, 1 AS created_at"#,
    );
    found(&home, "session-stuck", "warning", "context engine");
}
