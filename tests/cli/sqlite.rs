//! What is particular to the SQLite store: its guards, its schemas, its size on disk.
use std::{fs, path::Path, time::Duration};

use serde_json::json;

use crate::{
    busy::{assert_cleaned, assert_skipped},
    common::{
        Conversation, DAY, Database, HOUR, Home, MINUTE, Snapshot, Transcript, clock,
        conversation::log_lines,
        fixture,
        gateway::Gateway,
        home::{arg, ids, ids_with, list, number, row, text},
        snapshot::files_under,
        store::KEY,
    },
};

fn home_with(conversation: &Conversation) -> (Home, Database) {
    let home = Home::new();
    let database = home.state.database("main");
    database.add(KEY, conversation);
    (home, database)
}

fn home_with_chat() -> (Home, Database) {
    home_with(&Conversation::with_turns("chat", 10))
}

/// Runs a cleanup that must do another agent's session and not `chat`, and returns all that it printed.
#[track_caller]
fn refusal(home: &Home) -> String {
    home.state
        .add("agent:ops:other", &Conversation::with_turns("other", 10));
    let run = home.run(&["cleanup", "--keep", "4", "--wait", "0s", "--json"]);
    assert!(matches!(run.code, 1 | 3), "{run}");
    assert_eq!(ids_with(&run.json(), "cleaned"), ["other"]);
    run.stdout + &run.stderr
}

#[test]
fn scan_gives_the_database_as_path_and_the_uncompressed_size() {
    let home = Home::with_fixture(fixture::SQLITE);
    let database = home.state.database("main");
    let id = database.id_of("agent:main:main");
    assert!(
        database.value::<i64>(
            "SELECT count(event_zstd) FROM transcript_events WHERE session_id = ?",
            [&id]
        ) > 0
    );
    let report = home.json(&["scan"]);
    let (session, bytes) = (row(&report, &id), database.jsonl(&id).len() as u64);
    assert_eq!(
        (&session["store"], &session["path"]),
        (&json!("sqlite"), &json!(database.path))
    );
    assert_eq!(
        (&session["keys"], &session["live"]),
        (&json!(["agent:main:main"]), &json!(true))
    );
    assert!(
        (bytes - number(&session["records"])..=bytes).contains(&number(&session["bytes"])),
        "{session}"
    );
}

#[test]
fn an_earlier_run_of_a_job_is_not_live() {
    let (home, database) = home_with(&Conversation::with_turns("earlier", 10));
    database.add(KEY, &Conversation::with_turns("chat", 10));
    assert_eq!(row(&home.json(&["scan"]), "earlier")["live"], false);
    assert_cleaned(&home, "chat");
}

#[test]
fn a_rewrite_tells_the_gateway_and_keeps_the_sessions_age() {
    let (home, database) = home_with_chat();
    let generation =
        || database.value::<String>("SELECT generation FROM transcript_rewrite_watermarks", []);
    let time = |column: &str, table: &str| {
        database.value::<i64>(&format!("SELECT {column} FROM {table}"), [])
    };
    for args in [&["cleanup", "--keep", "4"][..], &["restore", "chat"]] {
        let before = (
            generation(),
            time("transcript_updated_at", "session_windows"),
            time("updated_at", "session_nodes"),
        );
        home.json(args);
        assert!(generation() != before.0 && generation().len() == 32);
        assert!(time("transcript_updated_at", "session_windows") > before.1);
        assert_eq!(
            time(
                "transcript_observed_at - transcript_updated_at",
                "session_windows"
            ),
            0
        );
        assert!(args[0] == "restore" || time("updated_at", "session_nodes") == before.2);
    }
}

#[test]
fn search_finds_the_kept_messages_and_not_the_trimmed() {
    let (home, database) = home_with_chat();
    assert_cleaned(&home, "chat");
    let search = "SELECT text FROM session_transcript_fts WHERE session_transcript_fts MATCH 'question' ORDER BY rowid";
    assert_eq!(
        database.column::<String>(search, []),
        ["question 9", "question 10"]
    );
}

#[test]
fn nothing_from_before_a_reset_comes_back() {
    let mut conversation = Conversation::with_turns("chat", 5);
    conversation
        .compaction("summary before the reset", None)
        .turns(3)
        .reset()
        .turns(2);
    for (keep, sent) in [("2", 2), ("4", 4), ("8", 4)] {
        let (home, database) = home_with(&conversation);
        assert_eq!(
            ids_with(
                &home.json(&["cleanup", "--keep", keep, "--no-digest"]),
                "cleaned"
            ),
            ["chat"]
        );
        let after = database.transcript("chat");
        assert_eq!(
            (after.summary(), after.context().len()),
            (None, sent),
            "--keep {keep}"
        );
        database.assert_sound();
    }
}

#[test]
fn a_message_excluded_from_the_context_stays_excluded() {
    let mut conversation = Conversation::with_turns("chat", 9);
    conversation.user("for the log only").last()["message"]["excludeFromContext"] = json!(true);
    let (home, database) = home_with(conversation.turns(1));
    home.json(&["cleanup", "--keep", "5"]);
    let eligible =
        "SELECT context_eligible FROM session_transcript_active_events ORDER BY active_position";
    assert_eq!(database.column::<i64>(eligible, []), [1, 1, 1, 0, 1, 1]);
}

#[test]
fn work_that_the_gateway_has_in_hand_makes_a_session_busy() {
    let (now, soon) = (clock::now(), clock::now() + 60_000);
    for in_hand in [
        "UPDATE session_windows SET status = 'running'".into(),
        format!("UPDATE session_windows SET transcript_updated_at = {soon}"),
        format!(
            "INSERT INTO session_pending_inputs VALUES (1, 'i', '{KEY}', 'chat', 'k', 'r', 'h', '{{}}', 'g', 'queued', {now}, NULL)"
        ),
        format!(
            "INSERT INTO context_engine_turn_outbox VALUES ('k', 'e', NULL, 'chat', '{{}}', 0, NULL, NULL, {now})"
        ),
    ] {
        println!("{in_hand}");
        let (home, database) = home_with(Conversation::aged("chat", MINUTE).turns(10));
        let _gateway = Gateway::started(&home, HOUR);
        database.execute(&in_hand);
        let before = database.rows();
        assert_skipped(&home, "chat");
        assert_eq!(database.rows(), before);
    }
}

#[test]
fn the_quiet_period_is_waited_out() {
    let (home, _) = home_with(Conversation::aged("chat", Duration::from_millis(300)).turns(10));
    let _gateway = Gateway::started(&home, HOUR);
    assert_eq!(
        ids_with(&home.json(&["cleanup", "--keep", "4"]), "cleaned"),
        ["chat"]
    );
}

#[test]
fn a_session_that_is_not_safe_to_write_is_left_with_a_reason() {
    let cold = "INSERT INTO session_transcript_cold_archives
        VALUES ('chat', 'g', 'chat.zst', hex(zeroblob(32)), 21, 9000, 900, 20, 1, 'file', NULL);
        DELETE FROM session_transcript_fts_rows; DELETE FROM transcript_events";
    let held = |field: &str| {
        format!(
            "UPDATE session_nodes SET entry_json = json_set(entry_json, '$.{field}', 'codex'); UPDATE session_nodes SET entry_valid = 1"
        )
    };
    for (damage, reason) in [
        (
            "UPDATE session_transcript_index_state SET needs_rebuild = 1",
            "index",
        ),
        (
            "UPDATE session_transcript_index_state SET indexed_seq = 3",
            "index",
        ),
        ("UPDATE session_nodes SET entry_valid = 0", "entry"),
        (cold, "cold"),
        (&held("agentHarnessId"), "runtime"),
        (&held("claudeCliSessionId"), "runtime"),
    ] {
        let (home, database) = home_with_chat();
        database.execute(damage);
        let before = database.rows();
        let report = home
            .run(&["cleanup", "chat", "--keep", "4", "--wait", "0s", "--json"])
            .json();
        assert!(
            row(&report, "chat")["reason"]
                .as_str()
                .is_some_and(|given| given.contains(reason)),
            "{damage}: {report:#}"
        );
        assert_eq!(database.rows(), before);
    }
}

#[test]
fn a_newer_schema_is_read_but_not_written() {
    let (home, database) = home_with(Conversation::aged("chat", 30 * DAY).turns(10));
    database.execute("PRAGMA user_version = 97; UPDATE schema_meta SET schema_version = 97");
    let before = database.rows();
    assert_eq!(row(&home.json(&["scan"]), "chat")["records"], 21);
    let said = refusal(&home);
    assert!(
        said.contains("97") && said.contains("plugin install"),
        "{said}"
    );
    home.run(&["archive"]).exits(1).says("97");
    assert_eq!(database.rows(), before);
}

#[test]
fn a_known_version_whose_tables_have_changed_is_not_written() {
    for change in [
        "ALTER TABLE transcript_events ADD COLUMN checksum TEXT",
        "CREATE TRIGGER count_deletes AFTER DELETE ON transcript_events BEGIN UPDATE memory_index_state SET revision = 1; END",
        "CREATE TABLE reactions (session_id TEXT, seq INTEGER,
            FOREIGN KEY (session_id, seq) REFERENCES transcript_events ON DELETE CASCADE)",
    ] {
        let (home, database) = home_with_chat();
        database.execute(change);
        let before = database.rows();
        assert!(refusal(&home).contains("schema"), "{change}");
        assert_eq!(database.rows(), before);
    }
}

#[test]
fn a_new_table_that_has_nothing_to_do_with_transcripts_is_no_obstacle() {
    let (home, database) = home_with_chat();
    database.execute("CREATE TABLE plugin_notes (note TEXT)");
    assert_cleaned(&home, "chat");
}

#[test]
fn a_locked_database_is_left_and_the_rest_done() {
    let (home, database) = home_with_chat();
    let (before, writer) = (database.rows(), database.connect());
    writer.execute_batch("BEGIN IMMEDIATE").unwrap();
    assert_eq!(ids(&home.json(&["scan"])), ["chat"]);
    assert!(refusal(&home).contains("lock"));
    assert_eq!(database.rows(), before);
}

#[test]
fn a_corrupt_database_is_named_and_left_and_the_rest_done() {
    let damages: [fn(&mut Vec<u8>); 3] = [
        |bytes| bytes[..16].fill(b'x'),
        |bytes| bytes.truncate(20_000),
        |bytes| bytes[4_096..].fill(0xff),
    ];
    for damage in damages {
        let (home, database) = home_with_chat();
        let mut bytes = fs::read(&database.path).unwrap();
        damage(&mut bytes);
        fs::write(&database.path, &bytes).unwrap();
        assert!(refusal(&home).contains(arg(&database.path)));
        assert_eq!(ids(&home.json_exiting(1, &["scan"])), ["other"]);
        assert!(fs::read(&database.path).unwrap() == bytes);
    }
}

#[test]
fn a_compressed_row_that_does_not_open_fails_its_session() {
    let home = Home::with_fixture(fixture::SQLITE);
    let database = home.state.database("main");
    database.execute(
        "UPDATE transcript_events SET event_zstd = x'28b52ffd00' WHERE event_zstd IS NOT NULL",
    );
    let before = database.rows();
    let report = home.json_exiting(1, &["cleanup", "--keep", "4", "agent:main:main"]);
    assert_eq!(
        (
            ids_with(&report, "failed").len(),
            list(&report["errors"]).len()
        ),
        (1, 1)
    );
    assert_eq!(database.rows(), before);
}

#[test]
fn a_backup_holds_its_own_session_and_no_credentials() {
    let (home, database) = home_with_chat();
    database.add(
        "agent:main:other",
        Conversation::new("other")
            .user("another chat's words")
            .assistant("ok"),
    );
    database.execute(
        "INSERT INTO auth_profile_store VALUES ('primary', '{\"key\":\"made-up-api-key\"}', 1)",
    );
    home.json(&["cleanup", "--keep", "4"]);
    let opened = |bytes: Vec<u8>| zstd::decode_all(&*bytes).unwrap_or(bytes);
    let saved: Vec<u8> = Snapshot::of(&home.state.root.join("ocm"))
        .files
        .into_values()
        .flat_map(opened)
        .collect();
    let saved = String::from_utf8_lossy(&saved);
    assert!(
        saved.contains("question 1")
            && !saved.contains("made-up-api-key")
            && !saved.contains("another chat")
    );
}

#[test]
fn freed_space_goes_back_to_the_disk_and_the_report_shows_both_sizes() {
    let (home, database) =
        home_with(Conversation::new("chat").tool_turns(40, &[&log_lines(50_000)]));
    let before = database.bytes_on_disk();
    let run = home.run(&["cleanup", "--keep", "4", "--slim"]).exits(0);
    assert!(
        database.bytes_on_disk() + 4_000_000 < before,
        "{before} to {}",
        database.bytes_on_disk()
    );
    run.says(&format!("{:.1} MB", before as f64 / 1e6));
}

#[test]
fn rows_still_in_the_log_of_an_open_connection_are_read_and_the_log_is_never_replaced() {
    use std::os::unix::fs::MetadataExt;
    let home = Home::new();
    let database = home.state.database("main");
    let gateway = database.connect();
    gateway
        .execute_batch("SELECT count(*) FROM session_nodes")
        .unwrap();
    database.add(KEY, &Conversation::with_turns("chat", 10));
    let inodes = || {
        ["sqlite", "sqlite-wal", "sqlite-shm"].map(|end| {
            fs::metadata(database.path.with_extension(end))
                .unwrap()
                .ino()
        })
    };
    let before = inodes();
    assert_cleaned(&home, "chat");
    assert_eq!(inodes(), before);
    assert_eq!(
        gateway.query_row("SELECT count(*) FROM transcript_events", [], |row| row
            .get(0)),
        Ok(6)
    );
}

#[test]
fn beside_a_database_the_files_are_not_live() {
    let (home, _) = home_with_chat();
    let file = home.state.add(
        "agent:main:not-imported",
        &Conversation::with_turns("file", 10),
    );
    let (report, before) = (home.json(&["scan"]), file.text());
    assert_eq!(
        (&row(&report, "chat")["live"], &row(&report, "file")["live"]),
        (&json!(true), &json!(false))
    );
    home.run(&["scan"]).exits(0).says("openclaw doctor --fix");
    assert_cleaned(&home, "chat");
    assert_eq!(file.text(), before);
}

#[test]
fn no_command_puts_a_file_where_the_importer_looks() {
    let (home, database) = home_with_chat();
    for args in [
        &["cleanup", "--keep", "4"][..],
        &["archive", "chat", "--no-compress"],
        &["restore", "chat"],
    ] {
        home.json(args);
        assert_eq!(
            files_under(&home.state.root.join("agents")),
            [Path::new(&database.path)]
        );
    }
}

#[test]
fn after_the_move_to_sqlite_a_file_backup_comes_out_only_with_to() {
    let home = Home::new();
    let conversation = Conversation::with_turns("chat", 10);
    home.state.add(KEY, &conversation);
    home.json(&["cleanup", "--keep", "4"]);
    fs::remove_dir_all(home.state.sessions_dir("main")).unwrap();
    home.state.database("main").add(KEY, &conversation);
    let (before, run) = (
        home.state.database("main").jsonl("chat"),
        home.run(&["restore", "chat"]),
    );
    assert!(files_under(&home.state.sessions_dir("main")).is_empty());
    assert_eq!(home.state.database("main").jsonl("chat"), before);
    assert_ne!(run.says("--to").code, 0);
    home.json(&["restore", "chat", "--to", "out.jsonl"]);
    assert_eq!(
        fs::read_to_string(home.path.join("out.jsonl")).unwrap(),
        conversation.jsonl()
    );
}

#[test]
fn to_writes_compressed_rows_as_plain_lines() {
    let home = Home::with_fixture(fixture::SQLITE);
    let database = home.state.database("main");
    let original = database.transcript(&database.id_of("agent:main:main"));
    let report = home.json(&["cleanup", "--keep", "4", "agent:main:main"]);
    home.json(&[
        "restore",
        text(&report["sessions"][0]["id"]),
        "--to",
        "out.jsonl",
    ]);
    assert_eq!(
        Transcript::parse(&fs::read_to_string(home.path.join("out.jsonl")).unwrap()).lines,
        original.lines
    );
}

#[test]
fn a_very_large_restore_asks_for_a_stopped_gateway_before_changing_anything() {
    let (home, database) = home_with(&Conversation::with_turns("chat", 7_500));
    assert_cleaned(&home, "chat");
    let gateway = Gateway::started(&home, HOUR);
    assert_ne!(
        home.run(&["restore", "chat", "--wait", "5s"])
            .says("stop")
            .code,
        0
    );
    assert_eq!(database.count("transcript_events", "chat"), 6);
    drop(gateway);
    home.json(&["restore", "chat"]);
    assert_eq!(database.count("transcript_events", "chat"), 15_001);
}
