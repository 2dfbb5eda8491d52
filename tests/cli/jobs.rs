use serde_json::{Value, json};

use crate::common::{
    Conversation, HOUR, Home, MINUTE, Store, clock,
    conversation::{jsonl, log_lines, merge},
    fixture,
    home::{ids, ids_with, list, number, row, text},
    store::KEY,
};

/// An agent turn that is bound to [`KEY`] and runs in five minutes.
fn job(name: &str, fields: Value) -> Value {
    let mut job = json!({
        "id": format!("id-{name}"), "name": name, "enabled": true, "sessionTarget": format!("session:{KEY}"),
        "schedule": {"kind": "every", "everyMs": 86_400_000}, "payload": {"kind": "agentTurn", "message": "Report."},
        "state": {"nextRunAtMs": clock::now() + 5 * MINUTE.as_millis() as i64},
    });
    merge(&mut job, fields);
    job
}

fn write_jobs(home: &Home, jobs: &[Value]) {
    home.state.write(
        "cron/jobs.json",
        json!({"version": 1, "jobs": jobs}).to_string(),
    );
}

fn listed(home: &Home, name: &str) -> Value {
    let report = home.json(&["stats"]);
    list(&report["jobs"])
        .iter()
        .find(|job| job["name"] == name)
        .unwrap_or_else(|| panic!("{report}"))
        .clone()
}

/// About 1,100 tokens a turn.
fn wordy(id: &str) -> Conversation {
    let mut conversation = Conversation::new(id);
    conversation.tool_turns(20, &[&log_lines(4_000)]);
    conversation
}

fn context_tokens(home: &Home, id: &str) -> u64 {
    number(&row(&home.json(&["stats"]), id)["context_tokens"])
}

#[test]
fn the_bound_job_and_its_timeout_are_found_in_every_real_store() {
    for (name, (runs, limit)) in fixture::ALL.into_iter().zip([(4, 5.0), (4, 5.0), (5, 8.0)]) {
        let home = Home::with_fixture(name);
        let job = listed(&home, "queue-watch");
        assert_eq!(
            (&job["session_key"], &job["bound"]),
            (&json!("agent:ops:queue-watch"), &json!(true)),
            "{name}"
        );
        assert_eq!(
            [&job["runs"], &job["timeouts"], &job["timeout_seconds"]],
            [&json!(runs), &json!(1), &json!(limit)]
        );
        assert_eq!(job["history"][3]["outcome"], "timed-out", "{name}");
        let cleaned = home.json(&["cleanup", "--job", "queue", "--max-tokens", "3000"]);
        assert_eq!(
            ids_with(&cleaned, "cleaned"),
            [text(&job["session"])],
            "{name}"
        );
        assert_eq!(ids(&cleaned).len(), 1);
    }
}

#[test]
fn a_target_is_resolved_as_openclaw_resolves_it() {
    let home = Home::new();
    home.state.configure(
        json!({"session": {"mainKey": "home"}, "agents": {"list": [{"id": "a"}, {"id": "Ops", "default": true}]}}),
    );
    let cases = [
        (
            json!({"sessionTarget": "session:Queue"}),
            json!("agent:ops:queue"),
        ),
        (
            json!({"sessionTarget": " Session: queue", "agentId": "A"}),
            json!("agent:a:queue"),
        ),
        (
            json!({"sessionTarget": "session:agent:a:queue"}),
            json!("agent:a:queue"),
        ),
        (
            json!({"sessionTarget": "session:main"}),
            json!("agent:ops:home"),
        ),
        (json!({"sessionTarget": "main"}), json!("agent:ops:home")),
        (
            json!({"sessionTarget": "main", "sessionKey": "agent:ops:chat"}),
            json!("agent:ops:chat"),
        ),
        (
            json!({"sessionTarget": "current", "sessionKey": "chat"}),
            json!("agent:ops:chat"),
        ),
        (
            json!({"sessionTarget": null, "sessionKey": "chat"}),
            json!("agent:ops:chat"),
        ),
        (
            json!({"sessionTarget": "isolated", "sessionKey": "chat"}),
            Value::Null,
        ),
        (json!({"sessionTarget": "session:"}), Value::Null),
        (json!({"payload": {"kind": "command"}}), Value::Null),
    ];
    for (fields, key) in cases {
        write_jobs(&home, &[job("j", fields.clone())]);
        assert_eq!(listed(&home, "j")["session_key"], key, "{fields}");
    }
}

#[test]
fn hand_written_jobs_are_read_and_the_archives_settings_are_no_job() {
    let home = Home::new();
    let list = "\u{feff}// mine\r\n[{name: 'sweep', schedule: '0 3 * * *', tool: 'exec', enabled: 'False',},]\r\n";
    home.state.write("cron/jobs.json", list);
    home.state.write(
        "cron/jobs/Digest.JSON",
        r#"{"schedule": "@daily", "tool": "digest", "note": "\ud83d"}"#,
    );
    home.state.write(
        "cron/jobs/session-archive.json",
        r#"{"schedule": "0 2 * * 0", "tool": "archive"}"#,
    );
    let jobs = &home.json(&["stats"])["jobs"];
    let summary = |job: &Value| {
        format!(
            "{} {} {}",
            text(&job["name"]),
            text(&job["schedule"]),
            job["enabled"]
        )
    };
    assert_eq!(
        self::list(jobs).iter().map(summary).collect::<Vec<_>>(),
        ["Digest @daily true", "sweep 0 3 * * * false"]
    );
    assert!(
        text(&jobs[0]["next_run"]).ends_with("T00:00:00.000Z") && jobs[1]["next_run"].is_null(),
        "{jobs}"
    );
}

#[test]
fn the_next_run_follows_the_jobs_time_zone() {
    let home = Home::new();
    let at_nine =
        |zone| json!({"state": {}, "schedule": {"kind": "cron", "expr": "0 9 * * *", "tz": zone}});
    write_jobs(
        &home,
        &[
            job("india", at_nine("asia/kolkata")),
            job("nowhere", at_nine("Mars/Olympus")),
        ],
    );
    assert!(text(&listed(&home, "india")["next_run"]).ends_with("T03:30:00.000Z"));
    assert_eq!(listed(&home, "nowhere")["next_run"], Value::Null);
}

#[test]
fn a_broken_job_file_is_named_and_the_other_jobs_still_count() {
    let home = Home::new();
    home.state.add(KEY, &wordy("a"));
    write_jobs(&home, &[job("report", json!({}))]);
    home.state.write("cron/jobs/cut.json", "{\"schedule\":");
    home.run(&["stats"])
        .exits(1)
        .says("cut.json")
        .says("report");
    home.run(&["cleanup", "--job", "cut"])
        .exits(1)
        .says("cut.json");
    assert_eq!(
        ids_with(
            &home.json_exiting(1, &["cleanup", "--due-within", "15m", "--keep", "4"]),
            "cleaned"
        ),
        ["a"]
    );
}

#[test]
fn a_run_log_in_another_form_is_named() {
    let home = Home::new();
    write_jobs(&home, &[job("report", json!({}))]);
    let run = json!({"ts": "2027-01-02 07:00:00", "status": "OK", "durationMs": "1500"});
    home.state.write(
        "cron/runs/id-report.jsonl",
        format!("\u{feff}{run}\r\n\r\n{run}"),
    );
    let read = json!({"started": "2027-01-02T06:59:58.500Z", "seconds": 1.5, "outcome": "ok"});
    assert_eq!(listed(&home, "report")["history"], json!([read, read]));
    for other in [json!([run]).to_string(), format!("{run:#}")] {
        home.state.write("cron/runs/id-report.jsonl", other);
        home.run(&["stats"])
            .exits(1)
            .says("id-report.jsonl")
            .says("one object a line");
    }
}

#[test]
fn a_job_is_trimmed_to_the_flag_else_to_its_budget() {
    for (home, store) in Store::each() {
        store.add(&home.state, KEY, &wordy("a"));
        store.add(&home.state, "agent:main:main", &wordy("b"));
        write_jobs(&home, &[job("report", json!({}))]);
        assert_eq!(
            row(
                &home.json(&["cleanup", "--job", "report", "--dry-run"]),
                "a"
            )["rule"]["shed"],
            true
        );

        home.state
            .write("ocm/config.json5", "{job_budgets: {Report: 5000}}");
        assert_eq!(
            ids(&home.json(&["cleanup", "--job", "id-report", "--max-tokens", "10000"])),
            ["a"]
        );
        assert!((8_500..=10_000).contains(&context_tokens(&home, "a")));
        home.run(&["cleanup", "--job", "rep"]).exits(0);
        assert!((3_500..=5_000).contains(&context_tokens(&home, "a")));
    }
}

#[test]
fn jobs_that_share_a_session_get_the_smallest_budget() {
    let home = Home::new();
    home.state.add(KEY, &wordy("a"));
    write_jobs(
        &home,
        &["loose", "tight", "none"].map(|name| job(name, json!({}))),
    );
    home.state.write(
        "ocm/config.json5",
        "{job_budgets: {loose: 9000, tight: 3000}}",
    );
    assert_eq!(ids(&home.json(&["cleanup", "--due-within", "15m"])), ["a"]);
    assert!((1_500..=3_000).contains(&context_tokens(&home, "a")));
}

#[test]
fn with_no_budget_the_tiers_apply() {
    let home = Home::new();
    home.state.add(KEY, &wordy("a"));
    write_jobs(&home, &[job("report", json!({}))]);
    home.state
        .write("ocm/config.json5", "{tiers: [{over: '100kB', keep: 8}]}");
    home.run(&["cleanup", "--due-within", "15m"]).exits(0);
    assert_eq!(home.state.session(KEY).transcript().messages().len(), 8);
}

#[test]
fn due_within_takes_the_jobs_that_are_about_to_run() {
    let home = Home::new();
    let in_an_hour = clock::now() + HOUR.as_millis() as i64;
    let cases = [
        ("soon", json!({})),
        (
            "once",
            json!({"schedule": {"kind": "at", "atMs": clock::ago(MINUTE)}, "state": {"nextRunAtMs": clock::ago(MINUTE)}}),
        ),
        (
            "overdue",
            json!({"state": {"nextRunAtMs": clock::ago(MINUTE)}}),
        ),
        ("often", json!({"state": {}, "schedule": "*/5 * * * *"})),
        (
            "interval",
            json!({"state": {}, "schedule": {"everyMs": 3_600_000, "anchorMs": clock::ago(110 * MINUTE)}}),
        ),
        ("later", json!({"state": {"nextRunAtMs": in_an_hour}})),
        (
            "once",
            json!({"state": {}, "schedule": {"kind": "at", "at": clock::iso(in_an_hour)}}),
        ),
        ("off", json!({"enabled": false})),
        ("beat", json!({"payload": {"kind": "heartbeat"}})),
        ("spared", json!({})),
    ];
    let jobs = cases.map(|(name, mut fields)| {
        home.state.add(
            &format!("agent:main:{name}"),
            &Conversation::with_turns(name, 5),
        );
        fields["sessionTarget"] = json!(format!("session:{name}"));
        job(name, fields)
    });
    write_jobs(&home, &jobs);
    home.state
        .write("ocm/config.json5", "{leave_alone: ['*:spared']}");
    let both = home.json(&[
        "cleanup",
        "--due-within",
        "15m",
        "--job",
        "soon",
        "--job",
        "later",
        "--keep",
        "2",
        "-n",
    ]);
    assert_eq!(ids(&both), ["soon"]);
    let report = home.json(&["cleanup", "--due-within", "15m", "--keep", "2"]);
    assert_eq!(
        ids_with(&report, "cleaned"),
        ["interval", "often", "overdue", "soon"]
    );
}

#[test]
fn with_no_job_due_nothing_is_trimmed_or_said() {
    let home = Home::new();
    home.state.add(KEY, &wordy("a"));
    write_jobs(&home, &[job("report", json!({}))]);
    let before = home.state.snapshot();
    let run = home
        .run(&[
            "cleanup",
            "--due-within",
            "1m",
            "--max-tokens",
            "100",
            "--quiet",
        ])
        .exits(0);
    assert_eq!(run.stdout + &run.stderr, "");
    home.run(&["cleanup", "--due-within", "1m", "--keep", "2"])
        .exits(0)
        .says("No job is due within 1 min");
    assert!(before == home.state.snapshot());
}

#[test]
fn an_isolated_job_is_only_trimmed_once_it_keeps_reusing_a_session() {
    let home = Home::new();
    home.state.add("agent:main:cron:id-report", &wordy("a"));
    write_jobs(
        &home,
        &[job("report", json!({"sessionTarget": "isolated"}))],
    );
    let log = |ids: [&str; 3]| {
        let runs = ids.map(|id| json!({"ts": clock::ago(HOUR), "action": "finished", "status": "ok", "sessionId": id}));
        home.state
            .write("cron/runs/id-report.jsonl", jsonl(&runs) + "{\"torn");
    };
    log(["x", "y", "a"]);
    home.run(&["cleanup", "--job", "report", "--keep", "2"])
        .exits(0)
        .says("not bound to a session");
    log(["a", "a", "a"]);
    assert_eq!(
        ids_with(
            &home.json(&["cleanup", "--job", "report", "--keep", "2"]),
            "cleaned"
        ),
        ["a"]
    );
}

#[test]
fn an_unknown_or_ambiguous_job_is_a_wrong_call() {
    let home = Home::new();
    write_jobs(
        &home,
        &["daily-report", "daily-digest"].map(|name| job(name, json!({}))),
    );
    home.run(&["cleanup", "--job", "dialy-report"])
        .exits(2)
        .says("no job matches")
        .says("daily-report");
    home.run(&["cleanup", "--job", "daily"])
        .exits(2)
        .says("2 jobs");
    home.run(&["cleanup", "--job", "daily-report", KEY])
        .exits(2);
    home.run(&["cleanup", "--job", "daily-report"])
        .exits(0)
        .says("no history yet");
}
