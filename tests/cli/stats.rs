use std::{fs, path::Path};

use serde_json::{Value, json};

use crate::common::{
    Conversation, DAY, HOUR, Home, MINUTE, Run, Store, clock,
    conversation::{image_block, jsonl, log_lines, text_block, thinking_block},
    fixture,
    generate::Generator,
    home::{BINARY, arg, ids, list, number, row, text},
    store::KEY,
};

fn stats(home: &Home) -> Value {
    home.json(&["stats"])
}

fn calls(home: &Home) -> u64 {
    number(&stats(home)["totals"]["calls"])
}

/// Everything that must outlive a cleanup.
fn usage(home: &Home) -> Value {
    let report = stats(home);
    json!([
        report["totals"]["tokens"],
        report["totals"]["cost"],
        report["days"],
        report["models"],
        report["sources"]
    ])
}

fn sum(rows: &Value, field: &str) -> u64 {
    list(rows).iter().map(|row| number(&row[field])).sum()
}

/// A little over the first tier.
fn large(id: &str) -> Conversation {
    let mut conversation = Conversation::new(id);
    conversation.tool_turns(110, &[&log_lines(9_500)]);
    conversation
}

#[test]
fn totals_are_the_sum_of_every_reply_in_either_store() {
    for (home, _) in Store::each_with(&Conversation::with_turns("a", 3)) {
        let totals = &stats(&home)["totals"];
        assert_eq!(
            totals["tokens"],
            json!({"input": 300, "output": 60, "cache_read": 9_360, "cache_write": 0})
        );
        assert_eq!(
            (&totals["cost"], &totals["sessions"], &totals["calls"]),
            (&json!(0.004608), &json!(1), &json!(3))
        );
    }
}

/// The figures are ccusage's, less the checkpoint that it counts twice and plus the compressed data that it misses.
#[test]
fn real_states_have_their_known_totals_and_are_not_written() {
    for (name, input) in fixture::ALL.into_iter().zip([145_909, 222_937, 173_978]) {
        let home = Home::with_fixture(name);
        let before = home.state.snapshot();
        let report = stats(&home);
        assert_eq!(report["totals"]["tokens"]["input"], input, "{name}");
        for rows in ["days", "models", "sources", "agents"] {
            assert_eq!(
                sum(&report[rows], "calls"),
                number(&report["totals"]["calls"]),
                "{name}: {rows}"
            );
        }
        assert_eq!(
            sum(&report["agents"], "bytes"),
            number(&report["totals"]["bytes"])
        );
        assert!(
            before == home.state.snapshot() && !home.state.root.join("ocm").exists(),
            "{name}"
        );
    }
}

#[test]
fn totals_outlive_cleanup_archive_restore_and_purge() {
    for name in fixture::ALL {
        let home = Home::with_fixture_aged(name, 20 * DAY);
        let before = usage(&home);
        let steps: [&[&str]; 7] = [
            &["cleanup", "--keep", "4", "--slim=aggressive"],
            &["restore", "--run", "last"],
            &["cleanup", "--keep", "2"],
            &["archive"],
            &["restore", "--run", "last"],
            &["archive"],
            &["archive", "--purge", "0s", "--include-archives"],
        ];
        for step in steps {
            home.run(step).exits(0);
            assert_eq!(usage(&home), before, "{name}, after {step:?}");
        }
    }
}

#[test]
fn a_reply_that_only_a_checkpoint_holds_outlives_the_archive() {
    let (home, mut chat) = (Home::new(), Conversation::idle_for("a", 30 * DAY));
    let checkpoint = home
        .state
        .add_unindexed("main", "a.checkpoint.1.jsonl", &chat);
    chat.records.truncate(3);
    home.state.add(KEY, &chat);
    home.state.edit_entry(
        KEY,
        json!({"compactionCheckpoints": [{"preCompaction": {"sessionFile": checkpoint}}]}),
    );
    assert_eq!(calls(&home), 3);
    home.run(&["archive"]).exits(0);
    assert!(!checkpoint.exists());
    assert_eq!(calls(&home), 3);
}

#[test]
fn copies_of_a_reply_count_once() {
    let (home, chat) = (Home::new(), Conversation::with_turns("a", 3));
    home.state.add(KEY, &chat);
    for name in [
        "a.jsonl.bak-1-2",
        "a.checkpoint.1.jsonl",
        "a.jsonl.reset.2027",
        "archived/a.jsonl",
    ] {
        home.state.add_unindexed("main", name, &chat);
    }
    let mut fork = chat.clone();
    fork.records[0]["id"] = json!("fork");
    home.state.add_unindexed("ops", "fork.jsonl", fork.turns(1));
    assert_eq!(calls(&home), 4);
}

#[test]
fn a_reply_written_again_under_a_new_id_counts_once() {
    let (home, mut chat) = (Home::new(), Conversation::with_turns("a", 1));
    let message = chat.last()["message"].clone();
    home.state
        .add(KEY, chat.record("message", json!({"message": message})));
    assert_eq!(calls(&home), 1);
}

#[test]
fn like_replies_in_the_same_millisecond_are_not_copies() {
    let (home, start) = (Home::new(), clock::ago(30 * DAY));
    for id in ["a", "a-topic-1", "b"] {
        home.state.add(
            &format!("{KEY}{id}"),
            Conversation::starting(id, start).turns(2),
        );
    }
    assert_eq!(calls(&home), 6);
    home.run(&["archive"]).exits(0);
    assert_eq!(calls(&home), 6);
}

#[test]
fn retired_transcripts_count_and_traces_do_not() {
    let home = Home::new();
    let folder = home.state.sessions_dir("main");
    for name in [
        "a.jsonl.reset.2027",
        "b.jsonl.deleted.2027",
        "archived/c.jsonl",
        "d.trajectory.jsonl",
    ] {
        home.state
            .add_unindexed("main", name, &Conversation::with_turns(name, 1));
    }
    let packed = zstd::encode_all(Conversation::with_turns("e", 1).jsonl().as_bytes(), 1).unwrap();
    home.state
        .write(folder.join("e.jsonl.deleted.2027.zst"), packed);
    home.state
        .write(folder.join("sessions.json.bak.1"), "{\n\"cut off");
    assert_eq!(calls(&home), 4);
}

#[test]
fn a_transcript_in_cold_storage_counts() {
    let home = Home::new();
    let (database, chat) = (
        home.state.database("main"),
        Conversation::with_turns("a", 2),
    );
    database.add(KEY, &chat);
    let event = |record: &Value| json!({"kind": "event", "row": {"seq": 0, "event_json": record.to_string()}});
    let rows: Vec<_> = [json!({"kind": "header"})]
        .into_iter()
        .chain(chat.records.iter().map(event))
        .collect();
    home.state.write(
        "agents/main/sessions/cold/a.jsonl.zst",
        zstd::encode_all(jsonl(&rows).as_bytes(), 1).unwrap(),
    );
    database.execute(
        "DELETE FROM session_transcript_active_events; DELETE FROM transcript_event_identities;
         DELETE FROM transcript_events; INSERT INTO session_transcript_cold_archives
         VALUES ('a', 'g', 'a.jsonl.zst', hex(zeroblob(32)), 5, 900, 90, 4, 1, 'file', NULL)",
    );
    assert_eq!(row(&stats(&home), "a")["calls"], 2);
}

#[test]
fn usage_is_split_by_what_started_the_turn() {
    let (home, mut chat) = (Home::new(), Conversation::new("a"));
    let prompts = [
        "What does [cron:j1 report] do? Read HEARTBEAT.md",
        "[cron:j1 report] Write it.",
        "[cron:j1 report] Write it.",
        "Read HEARTBEAT.md if it exists (workspace context).",
        "System: [07:00] Exec finished\n\nRead HEARTBEAT.md if it exists (workspace context).",
        "[OpenClaw heartbeat poll]",
        "[OpenClaw cron wake]",
    ];
    prompts.iter().fold(&mut chat, |chat, prompt| {
        chat.user(prompt).assistant("done")
    });
    home.state.add("agent:main:main", &chat);
    home.state.add(
        "agent:main:main:heartbeat",
        &Conversation::with_turns("b", 1),
    );
    let mut woken = Conversation::new("c");
    home.state.add(
        "agent:main:cron:j1:run:1",
        woken.user("[OpenClaw heartbeat poll]").assistant("done"),
    );
    home.state.write(
        "cron/jobs.json",
        json!({"jobs": [{"id": "j1", "name": "report"}]}).to_string(),
    );
    let report = stats(&home);
    let source = |row: &Value| {
        format!(
            "{} {} {}",
            text(&row["source"]),
            row["job_name"],
            row["calls"]
        )
    };
    let sources: Vec<_> = list(&report["sources"]).iter().map(source).collect();
    assert_eq!(
        sources,
        [
            "heartbeat null 4",
            "cron \"report\" 3",
            "cron null 1",
            "chat null 1"
        ]
    );
    assert_eq!(report["jobs"][0]["calls"], 3);
}

#[test]
fn since_takes_a_date_or_an_age_and_leaves_sizes_alone() {
    let home = Home::new();
    let mut chat = Conversation::starting("a", clock::parse("2020-03-01T23:00:00Z").unwrap());
    chat.turns(1).time += 2 * HOUR.as_millis() as i64;
    chat.turns(2).time = clock::ago(3 * HOUR);
    home.state.add(KEY, chat.turns(4));
    let whole = stats(&home);
    assert_eq!(
        (&whole["days"][0]["day"], &whole["days"][1]["calls"]),
        (&json!("2020-03-01"), &json!(2))
    );
    for (since, calls) in [
        ("2020-03-02", 6),
        ("2020-03-02T03:00:00+03:00", 6),
        ("7d", 4),
        ("7", 4),
        ("1h", 0),
    ] {
        let totals = &home.json(&["stats", "--since", since])["totals"];
        assert_eq!(
            (number(&totals["calls"]), &totals["bytes"]),
            (calls, &whole["totals"]["bytes"]),
            "{since}"
        );
    }
    home.run(&["stats", "--since", "01/02/2027"])
        .exits(2)
        .says("2027-01-31");
}

#[test]
fn a_session_or_an_agent_narrows_usage_and_keeps_its_own_past() {
    let home = Home::new();
    home.state.add(KEY, &Conversation::with_turns("a", 5));
    home.state
        .add("agent:ops:main", &Conversation::with_turns("b", 3));
    home.state.add_unindexed(
        "ops",
        "c.jsonl.reset.2027",
        &Conversation::with_turns("c", 1),
    );
    home.run(&["cleanup", "--keep", "2"]).exits(0);
    let folder = home.state.sessions_dir("ops");
    let cases: [(&[&str], _, _); 3] = [
        (&[KEY], "a", 5),
        (&["--agent", "ops"], "b", 4),
        (&[arg(&folder)], "b", 4),
    ];
    for (choice, id, calls) in cases {
        let report = home.json(&[&["stats"], choice].concat());
        assert_eq!(
            (ids(&report), number(&report["totals"]["calls"])),
            (vec![id], calls),
            "{choice:?}"
        );
    }
}

#[test]
fn the_dearest_conversations_are_listed_live_or_not_with_cost_by_kind() {
    let home = Home::new();
    let session = home.state.add(KEY, &Conversation::with_turns("live", 2));
    home.state.edit_entry(KEY, json!({"label": "Sam"}));
    let old = Conversation::with_turns("before", 10);
    home.state.write(
        session
            .path
            .with_file_name("before.jsonl.reset.2027-01-02T07-19-03.035Z"),
        old.jsonl(),
    );
    home.state.write(
        session.path.with_file_name("before.trajectory.jsonl"),
        json!({"sessionKey": KEY}).to_string(),
    );
    for _ in 0..2 {
        let report = stats(&home);
        let rows = list(&report["conversations"]).iter();
        let rows: Vec<_> = rows
            .map(|row| json!([row["id"], row["name"], row["state"], row["calls"]]))
            .collect();
        assert_eq!(
            rows,
            [
                json!(["before", "Sam", "reset", 10]),
                json!(["live", "Sam", "live", 2])
            ]
        );
        // 12 replies of 100 new tokens at $3 a million, 20 of output at $15, and 41,520 in all from the cache at $0.30.
        let kinds: Vec<_> = list(&report["token_kinds"])
            .iter()
            .map(|row| json!([row["kind"], row["cost"]]))
            .collect();
        assert_eq!(
            kinds,
            [
                json!(["cache_read", 0.012456]),
                json!(["input", 0.0036]),
                json!(["output", 0.0036]),
                json!(["cache_write", 0.0])
            ]
        );
        assert_eq!(report["totals"]["cache_hit_rate"], 41_520.0 / 42_720.0);
        home.run(&["cleanup", "--keep", "2"]).exits(0);
    }
}

#[test]
fn what_sub_agents_spent_is_told_apart_from_the_chat() {
    let home = Home::new();
    home.state.add(KEY, &Conversation::with_turns("chat", 2));
    assert!(!home.run(&["stats"]).stdout.contains("sub-agents"));
    home.state
        .add("agent:main:subagent:a", &Conversation::with_turns("a", 30));
    let dearest = &stats(&home)["conversations"][0];
    let cost = dearest["cost"].as_f64().unwrap();
    home.run(&["stats"])
        .says(&format!("(sub-agents ${cost:.2})"));
}

#[test]
fn a_figure_that_the_transcript_cannot_give_is_left_out() {
    let home = Home::new();
    let mut chat = Conversation::new("chat");
    chat.user(&"word ".repeat(6_600)).assistant("Read.").last()["message"]["usage"] =
        json!({"input": 9_000});
    let session = Store::Files.add(&home.state, KEY, &chat);
    session.edit_entry(json!({"agentHarnessId": "codex"}));
    let report = stats(&home);
    assert_eq!(report["totals"]["system_prompt_share"], Value::Null);
    assert_eq!(report["sessions"][0]["window_share"], Value::Null);
}

#[test]
fn a_missing_or_negative_price_is_no_price() {
    let home = Home::new();
    let mut chat = Conversation::with_turns("a", 1);
    chat.last()["message"]["usage"]["cost"] = json!({"total": 0});
    home.state.add(KEY, &chat);
    assert!(
        !home
            .run(&["stats", "--show", "all"])
            .says("no price recorded")
            .stdout
            .contains('$')
    );
    chat.turns(1).last()["message"]["usage"]["cost"] = json!({"input": -109, "total": -109});
    chat.turns(1).last()["message"]["usage"]["cost"] = json!({"total": 2.5});
    home.state.add(KEY, &chat);
    let totals = &stats(&home)["totals"];
    assert_eq!(
        (&totals["cost"], &totals["unpriced_calls"]),
        (&json!(2.5), &json!(2))
    );
}

#[test]
fn sessions_sort_by_what_is_asked_and_show_their_failures_and_largest_results() {
    let home = Home::new();
    home.state.add(
        "agent:main:large",
        Conversation::new("large").turn(&[&log_lines(9_000), &log_lines(33_000)]),
    );
    home.state
        .add("agent:main:dear", &Conversation::with_turns("dear", 9));
    let mut failing = Conversation::aged("failing", MINUTE);
    failing.turns(2).last()["message"]["stopReason"] = json!("error");
    failing.turns(1).last()["message"]["stopReason"] = json!("aborted");
    home.state.add("agent:main:failing", &failing);
    for (by, first) in [
        ("size", "large"),
        ("context", "large"),
        ("cost", "dear"),
        ("tokens", "dear"),
        ("failed", "failing"),
        ("active", "failing"),
    ] {
        assert_eq!(
            home.json(&["stats", "--sort", by])["sessions"][0]["id"],
            first,
            "{by}"
        );
    }
    let report = stats(&home);
    assert_eq!(
        (
            &report["totals"]["failed_replies"],
            &report["totals"]["replies"]
        ),
        (&json!(1), &json!(15))
    );
    let largest = &report["largest_results"][0];
    assert!(
        largest["tool"] == "exec" && (9_500..10_500).contains(&number(&largest["tokens"])),
        "{largest}"
    );
}

#[test]
fn every_byte_of_the_state_folder_is_counted_once() {
    let home = Home::with_fixture(fixture::NEW_FILES);
    let files = [
        ("logs/a.log", "logs"),
        ("media/in/a.png", "media"),
        ("browser/x/Cache/y.db", "browser"),
        ("tmp/a", "temporary"),
        ("mine/logs/a", "other"),
        ("agents/main/sessions/cold/a.zst", "cold-storage"),
    ];
    for (path, _) in files {
        home.state.write(path, "x".repeat(5_000));
    }
    let report = stats(&home);
    for (path, kind) in files {
        let is_it = |place: &Value| {
            place["kind"] == kind && place["largest"].as_str().unwrap().ends_with(path)
        };
        assert!(
            list(&report["places"]).iter().any(is_it),
            "{path}: {:#}",
            report["places"]
        );
    }
    let entries = walkdir::WalkDir::new(&home.state.root)
        .into_iter()
        .flatten();
    let on_disk: u64 = entries
        .filter(|it| it.file_type().is_file())
        .map(|it| fs::metadata(it.path()).unwrap().len())
        .sum();
    assert_eq!(
        report["storage"]
            .as_object()
            .unwrap()
            .values()
            .map(number)
            .sum::<u64>(),
        on_disk
    );
    assert!(
        report["other_databases"][0]["tables"]
            .to_string()
            .contains("cron_run_logs")
    );
}

#[test]
fn a_run_that_was_imported_beside_its_own_task_counts_once() {
    let home = Home::with_fixture(fixture::SQLITE);
    let before = stats(&home)["jobs"].clone();
    let database =
        rusqlite::Connection::open(home.state.root.join("state/openclaw.sqlite")).unwrap();
    let twins = "CREATE TEMP TABLE twins AS SELECT * FROM task_runs WHERE runtime = 'cron';
        UPDATE twins SET task_id = 'bare:' || task_id, started_at = started_at + 3, detail_json = NULL;
        INSERT INTO task_runs SELECT * FROM twins";
    database.execute_batch(twins).unwrap();
    let histories =
        |jobs: &Value| Vec::from_iter(list(jobs).iter().map(|job| job["history"].clone()));
    assert!(sum(&before, "runs") > 0);
    assert_eq!(histories(&stats(&home)["jobs"]), histories(&before));
}

#[test]
fn what_lies_before_a_compaction_is_size_but_not_context() {
    let (home, mut chat) = (Home::new(), Conversation::new("a"));
    home.state.add(
        KEY,
        chat.tool_turns(5, &[&log_lines(10_000)])
            .compaction("so far", None),
    );
    home.state.edit_entry(KEY, json!({"totalTokens": null}));
    let session = &stats(&home)["sessions"][0];
    assert!(
        number(&session["bytes"]) > 100_000 && number(&session["context_bytes"]) < 500,
        "{session}"
    );
    assert!(number(&session["context_tokens"]) < 20, "{session}");
}

#[test]
fn pace_and_growth_come_from_the_records_times() {
    let (home, mut chat) = (Home::new(), Conversation::aged("a", 10 * DAY));
    chat.pace = 4_000;
    let old = chat.tool_turns(2, &["ok"]).jsonl().len() as u64;
    chat.time = clock::ago(DAY);
    chat.tool_turns(3, &[&log_lines(100_000)]).pace = HOUR.as_millis() as i64;
    let bytes = home.state.add(KEY, chat.turns(1)).bytes().len() as u64;
    let session = &stats(&home)["sessions"][0];
    assert_eq!(
        (&session["turns"], &session["seconds_per_turn"]),
        (&json!(6), &json!(12.0))
    );
    let rate = (bytes - old) / 7;
    assert_eq!(
        (
            number(&session["bytes_per_day"]),
            number(&session["next_tier_bytes"])
        ),
        (rate, 2_000_000)
    );
    assert_eq!(
        session["days_to_next_tier"],
        (2_000_000 - bytes).div_ceil(rate)
    );
}

#[test]
fn bytes_are_split_by_kind_and_tool() {
    let (home, mut chat) = (Home::new(), Conversation::new("a"));
    let filler = |thousands: usize| "x".repeat(thousands * 1_000);
    let call = chat.call_block("browser", json!({"script": filler(2)}));
    chat.user(&filler(1))
        .assistant_blocks(vec![thinking_block(&filler(3), "s"), call.clone()]);
    chat.result(
        &call,
        vec![text_block(&filler(4)), image_block(&filler(5))],
        json!({"page": filler(6)}),
    );
    home.state.add(KEY, &chat);
    let report = stats(&home);
    let kinds = [
        "conversation",
        "tool_calls",
        "thinking",
        "tool_output",
        "images",
        "details",
    ];
    assert_eq!(
        kinds.map(|kind| number(&report["kinds"][kind]) / 1_000),
        [1, 2, 3, 4, 5, 6]
    );
    assert_eq!(
        report["kinds"]
            .as_object()
            .unwrap()
            .values()
            .map(number)
            .sum::<u64>(),
        chat.jsonl().len() as u64
    );
    assert_eq!(
        report["tools"],
        json!([{"name": "browser", "bytes": report["kinds"]["tool_output"]}])
    );
}

#[test]
fn a_databases_tables_add_up_to_its_file() {
    let home = Home::new();
    home.state
        .database("main")
        .add(KEY, &Conversation::with_turns("a", 2))
        .add_trace("a", 50, 20_000, clock::now());
    let database = &stats(&home)["databases"][0];
    assert_eq!(database["tables"][0]["name"], "trajectory_runtime_events");
    let (listed, file) = (
        sum(&database["tables"], "bytes"),
        number(&database["bytes"]),
    );
    assert!(
        (file * 9 / 10..=file).contains(&listed),
        "{listed} of {file}"
    );
}

#[test]
fn what_would_be_freed_is_what_is_then_freed() {
    for (home, store) in Store::each() {
        home.state
            .configure(json!({"session": {"dmScope": "per-channel-peer"}}));
        store.add(&home.state, "agent:main:main", &large("a"));
        let idle = store
            .add(&home.state, KEY, &Conversation::idle_for("b", 30 * DAY))
            .jsonl()
            .len() as u64;
        let expected = stats(&home)["savings"].clone();
        let cleanup = home.json(&["cleanup"]);
        let trimmed = number(&cleanup["bytes_before"]) - number(&cleanup["bytes_after"]);
        assert!(trimmed > 1_000_000);
        assert_eq!(
            expected["cleanup"],
            json!({"would_free": trimmed, "freed": 0})
        );
        assert_eq!(expected["archive"], json!({"would_free": idle, "freed": 0}));

        home.run(&["archive"]).exits(0);
        let report = stats(&home);
        assert_eq!(
            report["savings"]["cleanup"],
            json!({"would_free": 0, "freed": trimmed})
        );
        assert!((idle..idle * 2).contains(&number(&report["savings"]["archive"]["freed"])));
        assert!(
            number(&report["storage"]["archived"]) > 0
                && number(&report["storage"]["backed_up"]) > 0
        );
        home.run(&["restore", "a", "b"]).exits(0);
        assert_eq!(stats(&home)["savings"]["cleanup"], expected["cleanup"]);
        assert_eq!(stats(&home)["savings"]["archive"]["freed"], 0);
    }
}

#[test]
fn in_a_large_store_what_would_be_freed_is_estimated_closely() {
    let home = Home::new();
    for (number, bytes) in [5_500_000, 2_500_000, 400_000, 300_000]
        .into_iter()
        .chain([1; 30])
        .enumerate()
    {
        let conversation = Generator::new(Conversation::new(&format!("s{number}")), number as u64);
        home.state
            .add(&format!("agent:main:s{number}"), &conversation.bytes(bytes));
    }
    let estimate = number(&stats(&home)["savings"]["cleanup"]["would_free"]);
    let cleanup = home.json(&["cleanup", "--dry-run"]);
    let freed = number(&cleanup["bytes_before"]) - number(&cleanup["bytes_after"]);
    assert!(estimate.abs_diff(freed) < freed / 30, "{estimate}, {freed}");
}

#[test]
fn an_unreadable_file_is_named_and_the_rest_is_counted() {
    let home = Home::new();
    home.state.add(KEY, &Conversation::with_turns("a", 2));
    home.state
        .add("agent:main:main", &Conversation::new("b"))
        .overwrite(b"\xFF\xFE{\0");
    home.state
        .write("agents/main/sessions/c.jsonl.deleted.2027.zst", "not zstd");
    let report = home.json_exiting(1, &["stats"]);
    let names: Vec<_> = list(&report["errors"])
        .iter()
        .map(|error| Path::new(text(&error["path"])).file_name())
        .collect();
    assert_eq!(
        names,
        ["b.jsonl", "c.jsonl.deleted.2027.zst"].map(|name| Some(name.as_ref()))
    );
    assert_eq!(
        (
            &report["totals"]["calls"],
            &row(&report, "b")["context_tokens"]
        ),
        (&json!(2), &Value::Null)
    );
}

#[test]
fn an_empty_state_folder_has_zeros_and_empty_lists() {
    let home = Home::new();
    let report = stats(&home);
    assert!(
        ["agents", "sessions", "jobs", "days"]
            .iter()
            .all(|rows| report[rows] == json!([])),
        "{report}"
    );
    home.run(&["stats"]).exits(0).says("0 tokens, $0.00");
    home.run(&["stats", "--show", "all"])
        .exits(0)
        .says("0 tokens, $0.00");
}

/// Many sessions and jobs, with long names, and with escape codes wherever text comes from disk.
fn crowded() -> Home {
    let home = Home::new();
    let key =
        |topic: usize| format!("agent:main:telegram:group:-1001234567890:\u{1b}[2J:topic:{topic}");
    let mut jobs = Vec::new();
    for topic in 0..25 {
        let mut chat = Conversation::new(&format!("s{topic}"));
        let call = chat.call_block("\u{202e}tool", json!({}));
        chat.user(&format!("[cron:j{topic} x] go"))
            .assistant_blocks(vec![call.clone()]);
        chat.result(&call, vec![text_block(&log_lines(20_000))], json!({}))
            .assistant("done");
        chat.last()["message"]["model"] = json!("model\u{9b}2J");
        home.state.add(&key(topic), &chat);
        let name = format!("a job with a very long name\u{7}\n{topic}");
        jobs.push(json!({"id": format!("j{topic}"), "name": name, "sessionTarget": format!("session:{}", key(topic))}));
    }
    home.state
        .write("cron/jobs.json", json!({"jobs": jobs}).to_string());
    let run = |at: u32| json!({"ts": clock::ago(at * MINUTE), "status": "ok", "durationMs": 60_000 - at * 1_000});
    home.state.write(
        "cron/runs/j0.jsonl",
        jsonl(&(1..50).map(run).collect::<Vec<_>>()),
    );
    home
}

fn assert_harmless(output: &str) {
    assert!(
        !output.contains(|c: char| c == '\u{202e}' || (c.is_control() && c != '\n')),
        "{output:?}"
    );
}

#[test]
fn piped_output_is_plain_and_keeps_names_whole() {
    let home = crowded();
    let all = home
        .run(&["stats", "--show", "all"])
        .exits(0)
        .says("-1001234567890")
        .says("and 5 more")
        .stdout;
    assert_harmless(&all);
    assert!(!all.contains(['█', '▁']), "{all}");
    assert_eq!(
        home.run(&["stats", "--show", "jobs", "--top", "0"])
            .stdout
            .lines()
            .count(),
        26
    );
}

#[test]
fn on_a_terminal_the_overview_fits_one_screen_and_no_line_wraps() {
    let home = crowded();
    for columns in [80, 120] {
        let overview = home.on_terminal(columns, &["stats"]);
        assert!(
            overview.lines().count() < 24 && overview.contains('█'),
            "{overview}"
        );
        let all = home.on_terminal(columns, &["stats", "--show", "all"]);
        assert!(all.contains("███"), "{all}");
        for screen in [overview, all] {
            assert_harmless(&screen);
            assert!(
                screen
                    .lines()
                    .all(|line| line.chars().count() <= columns.into()),
                "{screen}"
            );
        }
    }
}

#[test]
fn the_manuals_recipes_give_what_it_says() {
    let home = Home::new();
    let path = home.script("ocm", &format!("exec '{BINARY}' \"$@\""));
    let shell = |line: &str| {
        Run::of(
            home.program("/bin/sh")
                .args(["-c", line])
                .env("PATH", &path),
        )
    };
    assert_eq!(shell("command -v jq").code, 0, "this test needs jq");
    let mut old = Conversation::starting("a", clock::parse("2020-03-01T12:00:00Z").unwrap());
    home.state.add(
        KEY,
        old.user("[cron:j1 report] go")
            .exchange(&["ok"])
            .assistant("done"),
    );
    home.state.edit_entry(KEY, json!({"contextTokens": 4_000}));
    let recent = Conversation::with_turns("b", 1);
    home.state.add("agent:main:main", &recent);
    let state = json!({"lastRunAtMs": old.time, "lastRunStatus": "error", "lastError": "cron: job execution timed out"});
    let job = json!({"id": "j1", "name": "report", "sessionTarget": format!("session:{KEY}"), "state": state});
    home.state
        .write("cron/jobs.json", json!({"jobs": [job]}).to_string());

    let page =
        fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/stats.md")).unwrap();
    let recipes = page
        .lines()
        .filter(|line| line.starts_with("ocm ") && line.contains("| jq"));
    let printed: Vec<_> = recipes
        .map(|recipe| shell(recipe).exits(0).stdout.trim().to_owned())
        .collect();
    let days = format!(
        "\"2020-03-01\",2,0.003036\n\"{}\",1,0.0015",
        &clock::iso(recent.time)[..10]
    );
    assert_eq!(printed, ["0.0015", KEY, "report\t1", "exec", &days]);
}
