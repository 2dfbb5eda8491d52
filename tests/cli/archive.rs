//! Which sessions `archive` takes, what stays of them, and how they come back.
use std::{fs, path::PathBuf};

use serde_json::{Value, json};

use crate::common::{
    Chat, Conversation, DAY, HOUR, Home, Snapshot, Store, clock,
    conversation::log_lines,
    home::{ids_with, number, row, text},
    snapshot::{RENEWED_TIMES, files_under},
    state::COUNTERS,
    store::KEY,
};

const LOG: &str = "session-archive.jsonl";

pub fn idle(id: &str) -> Conversation {
    Conversation::idle_for(id, 30 * DAY)
}

pub fn archived_dir(home: &Home) -> PathBuf {
    home.state.sessions_dir("main").join("archived")
}

pub fn packs(home: &Home) -> Vec<PathBuf> {
    let mut files = files_under(&home.state.root);
    files.retain(|file| file.to_str().unwrap().ends_with(".tar.zst"));
    files
}

fn settings() -> Value {
    json!({
        "sendPolicy": "deny", "groupActivation": "mention", "modelOverride": "small-model", "thinkingLevel": "high",
        "deliveryContext": {"channel": "telegram", "to": "42"},
    })
}

/// An unnamed run leaves the chat and says why; a named one takes it.
#[track_caller]
fn assert_spared_until_named(home: &Home, chat: &Chat, why: &str) {
    let report = home.json(&["archive"]);
    let session = row(&report, chat.id());
    assert!(
        session["outcome"] == "skipped" && text(&session["reason"]).contains(why),
        "{session}"
    );
    assert!(chat.has_history());
    assert_eq!(
        ids_with(&home.json(&["archive", chat.id()]), "archived"),
        [chat.id()]
    );
    assert!(!chat.has_history());
}

#[test]
fn the_threshold_is_seven_days_or_as_given_in_days_or_hours() {
    for (home, store) in Store::each() {
        let ages = [
            ("a", 15 * DAY),
            ("b", 7 * DAY + HOUR),
            ("c", 7 * DAY - HOUR),
            ("d", 35 * HOUR),
        ];
        let chats = ages.map(|(id, age)| {
            store.add(
                &home.state,
                &format!("agent:main:{id}"),
                &Conversation::idle_for(id, age),
            )
        });
        for (threshold, days, taken) in [
            ("--threshold=14", 14.0, "a"),
            ("--agent=main", 7.0, "b"),
            ("--threshold=36h", 1.5, "c"),
        ] {
            let report = home.json(&["archive", threshold]);
            assert_eq!(
                (
                    ids_with(&report, "archived"),
                    report["threshold_days"].as_f64()
                ),
                (vec![taken], Some(days))
            );
        }
        assert_eq!(
            chats.each_ref().map(Chat::has_history),
            [false, false, false, true]
        );
    }
}

#[test]
fn later_activity_in_the_index_or_in_the_transcript_keeps_a_session() {
    for (home, store) in Store::each() {
        store
            .add(&home.state, "agent:main:a", &idle("entry-is-newer"))
            .edit_entry(json!({"updatedAt": clock::ago(DAY)}));
        let mut resumed = idle("transcript-is-newer");
        let chat = store.add(&home.state, "agent:main:b", &resumed);
        resumed.time = clock::ago(DAY);
        chat.append(&resumed.continued(|chat| chat.turns(1)));
        assert_eq!(ids_with(&home.json(&["archive"]), "archived"), [""; 0]);
    }
}

#[test]
fn the_report_and_the_audit_line_count_alike_in_a_dry_run_and_a_real_one() {
    for (home, chat) in Store::each_with(&idle("chat")) {
        chat.store()
            .add(&home.state, "agent:main:main", &idle("main-session"));
        for (flag, dry_run) in [("--dry-run", true), ("--agent=main", false)] {
            let before = home.state.snapshot();
            let report = home.json(&["archive", flag]);
            let line = home.state.log(LOG).pop().unwrap();
            let counts = [
                "total_files",
                "archived_count",
                "skipped_count",
                "error_count",
            ];
            assert_eq!(counts.map(|name| number(&report[name])), [2, 1, 1, 0]);
            for name in counts.iter().chain(&["run", "dry_run", "threshold_days"]) {
                assert_eq!(line[name], report[name], "{name}");
            }
            assert!(
                line["action"] == "archive_sessions"
                    && line["status"] == "success"
                    && line["dry_run"] == dry_run
            );
            assert!(clock::parse(text(&line["timestamp"])).is_some());
            assert!(row(&report, "chat")["agent"] == "main" && report["leftovers"] == json!([]));
            assert_eq!(
                (before == home.state.snapshot(), packs(&home).is_empty()),
                (dry_run, dry_run)
            );
        }
    }
}

#[test]
fn an_archive_is_a_plain_tar_in_zstd_and_both_indexes_are_updated() {
    let home = Home::new();
    let session = home.state.add(KEY, &idle("chat"));
    let original = session.text();
    home.json(&["archive"]);
    let [pack] = &packs(&home)[..] else {
        panic!("{:?}", packs(&home))
    };
    let mut tar = tar::Archive::new(zstd::Decoder::new(fs::File::open(pack).unwrap()).unwrap());
    tar.unpack(home.path.join("unpacked")).unwrap();
    let unpacked = Snapshot::of(&home.path.join("unpacked")).files;
    assert!(
        unpacked
            .iter()
            .any(|(path, bytes)| path.ends_with("chat.jsonl") && bytes == original.as_bytes())
    );
    assert!(
        pack.starts_with(archived_dir(&home))
            && !session.path.exists()
            && session.entry().is_null()
    );
    let catalogue: Value = serde_json::from_slice(
        &fs::read(archived_dir(&home).join("archived_sessions.json")).unwrap(),
    )
    .unwrap();
    assert!(catalogue.to_string().contains(KEY), "{catalogue}");
}

#[test]
fn no_compress_leaves_plain_jsonl() {
    for (home, chat) in Store::each_with(&idle("chat")) {
        let original = chat.jsonl();
        home.json(&["archive", "--no-compress"]);
        let is_copy = |(path, bytes): (&PathBuf, &Vec<u8>)| {
            path.extension().is_some_and(|end| end == "jsonl") && bytes == original.as_bytes()
        };
        assert!(!chat.has_history() && Snapshot::of(&home.state.root).files.iter().any(is_copy));
        home.json(&["restore", "chat"]);
        assert_eq!(chat.jsonl(), original);
    }
}

#[test]
fn a_muted_chat_stays_muted_without_its_history_counters_or_cached_bulk() {
    for (home, chat) in Store::each_with(&idle("chat")) {
        chat.edit_entry(settings());
        chat.edit_entry(json!({"skillsSnapshot": {"prompt": log_lines(20_000)}, "systemPromptReport": {"chars": 9}}));
        let original = home.state.snapshot().restorable();
        home.json(&["archive"]);
        let entry = chat.entry();
        assert!(
            settings()
                .as_object()
                .unwrap()
                .iter()
                .all(|(name, value)| entry[name] == *value),
            "{entry}"
        );
        let dropped =
            COUNTERS
                .iter()
                .chain(&["skillsSnapshot", "systemPromptReport", "archivedAt"]);
        assert!(
            dropped.into_iter().all(|name| entry.get(name).is_none()) && !chat.has_history(),
            "{entry:.600}"
        );
        assert_eq!(
            ids_with(&home.json(&["archive"]), "archived"),
            [""; 0],
            "what stays is not archived again"
        );
        home.json(&["restore", KEY]);
        original.assert_same(&home.state.snapshot().restorable());
    }
}

#[test]
fn a_setting_changed_while_archived_outlasts_the_restore() {
    for (home, chat) in Store::each_with(&idle("chat")) {
        chat.edit_entry(settings());
        home.json(&["archive"]);
        chat.edit_entry(json!({"sendPolicy": "allow"}));
        home.json(&["restore", "chat"]);
        assert!(
            chat.has_history() && chat.entry()["sendPolicy"] == "allow",
            "{}",
            chat.entry()
        );
    }
}

#[test]
fn a_main_session_is_spared() {
    for (home, store) in Store::each() {
        assert_spared_until_named(
            &home,
            &store.add(&home.state, "agent:main:main", &idle("chat")),
            "main",
        );
    }
}

#[test]
fn a_main_session_under_another_main_key_is_spared() {
    let home = Home::new();
    home.state
        .configure(json!({"session": {"mainKey": "desk"}}));
    assert_spared_until_named(
        &home,
        &Store::Files.add(&home.state, "agent:main:desk", &idle("chat")),
        "main",
    );
}

#[test]
fn a_pinned_session_is_spared() {
    for (home, chat) in Store::each_with(&idle("chat")) {
        chat.edit_entry(json!({"pinnedAt": clock::ago(40 * DAY)}));
        assert_spared_until_named(&home, &chat, "pinned");
    }
}

#[test]
fn a_session_is_spared_while_an_enabled_job_is_bound_to_it() {
    for target in ["session:watch", "session:agent:main:watch"] {
        for enabled in [true, false] {
            let home = Home::new();
            let chat = Store::Files.add(&home.state, "agent:main:watch", &idle("chat"));
            let job = json!({"id": "j1", "name": "monthly", "agentId": "main", "enabled": enabled, "sessionTarget": target});
            home.state.write(
                "cron/jobs.json",
                json!({"version": 1, "jobs": [job]}).to_string(),
            );
            if enabled {
                assert_spared_until_named(&home, &chat, "monthly");
            } else {
                assert_eq!(ids_with(&home.json(&["archive"]), "archived"), ["chat"]);
            }
        }
    }
}

#[test]
fn transcripts_that_memory_search_reads_are_spared_in_that_agent_only() {
    let home = Home::new();
    let search =
        json!({"sources": ["memory", "sessions"], "experimental": {"sessionMemory": true}});
    home.state.configure(
        json!({"agents": {"list": [{"id": "main", "memorySearch": search}, {"id": "ops"}]}}),
    );
    let (read, unread) = (
        Store::Files.add(&home.state, KEY, &idle("chat")),
        home.state.add("agent:ops:a", &idle("other")),
    );
    let retired = home.state.add_unindexed(
        "main",
        "old.jsonl.reset.2020-01-02T07-19-03.035Z",
        &idle("old"),
    );
    assert_spared_until_named(&home, &read, "memory");
    assert!(retired.exists() && !unread.path.exists());
}

#[test]
fn entries_of_finished_cron_runs_go_with_or_without_a_file_and_come_back() {
    let home = Home::new();
    home.state
        .add("agent:main:cron:job:run:1", &idle("with-file"));
    fs::remove_file(
        home.state
            .add("agent:main:cron:job:run:2", &idle("without-file"))
            .path,
    )
    .unwrap();
    home.state.edit_entry(
        "agent:main:cron:job:run:1",
        json!({"deliveryContext": {"channel": "telegram"}}),
    );
    let original = home.state.snapshot().restorable();
    home.json(&["archive"]);
    assert_eq!(home.state.index("main"), json!({}));
    home.json(&["restore", "--run", "last"]);
    original.assert_same(&home.state.snapshot().restorable());
}

#[test]
fn a_file_stays_while_any_of_its_keys_is_in_use_and_then_all_keys_go_and_return_together() {
    let home = Home::new();
    let session = home.state.add("agent:main:a", &idle("shared"));
    home.state.set_entry("agent:main:b", session.entry());
    home.state
        .edit_entry("agent:main:b", json!({"updatedAt": clock::ago(DAY)}));
    let original = home.state.snapshot().restorable();
    assert_eq!(ids_with(&home.json(&["archive"]), "archived"), [""; 0]);
    home.json(&["archive", "--threshold", "12h"]);
    assert_eq!(home.state.index("main"), json!({}));
    home.json(&["restore", "agent:main:b"]);
    original.assert_same(&home.state.snapshot().restorable());
}

#[test]
fn a_restored_session_has_fresh_times_and_the_next_run_leaves_it() {
    for (home, chat) in Store::each_with(&idle("4a1b-chat")) {
        let (original, began) = (chat.jsonl(), clock::now() as u64);
        home.json(&["archive"]);
        assert_eq!(
            ids_with(&home.json(&["restore", "4a1"]), "restored"),
            ["4a1b-chat"]
        );
        assert!(
            RENEWED_TIMES
                .iter()
                .all(|name| number(&chat.entry()[name]) >= began),
            "{}",
            chat.entry()
        );
        assert_eq!(ids_with(&home.json(&["archive"]), "archived"), [""; 0]);
        assert_eq!(chat.jsonl(), original);
        chat.assert_sound();
    }
}

#[test]
fn undoing_a_restore_puts_the_session_back_in_the_archive() {
    let home = Home::new();
    let chat = Store::Files.add(&home.state, KEY, &idle("chat"));
    home.json(&["archive"]);
    for (undo, is_back) in [("chat", true), ("--run=last", false), ("chat", true)] {
        home.json(&["restore", undo]);
        assert_eq!(chat.has_history(), is_back, "after restore {undo}");
    }
}

#[test]
fn a_cleanup_can_be_undone_after_the_session_was_archived_and_restored() {
    let home = Home::new();
    let chat = Store::Files.add(&home.state, KEY, &idle("chat"));
    let (original, cleanup) = (chat.jsonl(), home.json(&["cleanup", "--keep", "2"]));
    home.json(&["archive"]);
    home.json(&["restore", "chat"]);
    home.json(&["restore", "--run", text(&cleanup["run"])]);
    assert_eq!(chat.jsonl(), original);
}

/// What a gateway does when a message reaches an archived chat: a new file, or new rows in the same window.
pub fn begin_anew(home: &Home, archived: &Chat) -> Chat {
    let mut fresh = Conversation::new(if archived.store() == Store::Files {
        "fresh"
    } else {
        archived.id()
    });
    fresh.user("a fresh start").assistant("hello").records[1]["id"] = json!("fresh-1");
    fresh.records[2]["parentId"] = json!("fresh-1");
    fresh.records[2]["id"] = json!("fresh-2");
    if archived.store() == Store::Files {
        return Store::Files.add(&home.state, KEY, &fresh);
    }
    archived.append(&fresh.records);
    archived.clone()
}

#[test]
fn a_chat_that_began_anew_is_replaced_only_on_request_and_neither_session_is_lost() {
    for (home, old) in Store::each_with(&idle("chat")) {
        old.edit_entry(settings());
        let original = old.jsonl();
        home.json(&["archive"]);
        let fresh = begin_anew(&home, &old);
        let (fresh_text, before) = (fresh.jsonl(), home.state.snapshot().restorable());
        home.run(&["restore", "chat"]).exits(3).says("--replace");
        before.assert_same(&home.state.snapshot().restorable());

        home.json(&["restore", "chat", "--replace"]);
        assert_eq!(old.store().chat(&home.state, KEY).jsonl(), original);
        home.json(&["restore", "--run", "last"]);
        assert_eq!(old.store().chat(&home.state, KEY).jsonl(), fresh_text);
        home.json(&["restore", "chat", "--to", "old.jsonl"]);
        assert_eq!(
            fs::read_to_string(home.path.join("old.jsonl")).unwrap(),
            original
        );
    }
}

#[test]
fn both_lists_show_key_date_and_opening_and_grep_narrows_them() {
    let mut trip = Conversation::aged("trip", 30 * DAY);
    trip.user("plan the trip")
        .assistant("where to?")
        .user("say \"Lisbon\"")
        .assistant("booked");
    for (home, chat) in Store::each_with(&trip) {
        chat.store()
            .add(&home.state, "agent:main:unrelated", &idle("other"));
        home.json(&["archive"]);
        for command in ["archive", "restore"] {
            let day = &clock::iso(trip.time)[..10];
            home.run(&[command, "--list"])
                .exits(0)
                .says("telegram:direct:42")
                .says(day)
                .says("plan the trip")
                .says("unrelated");
            let found = home
                .json(&[command, "--list", "--grep", "\"Lisbon\""])
                .to_string();
            assert!(
                found.contains(KEY) && !found.contains("unrelated"),
                "{found}"
            );
        }
    }
}

#[test]
fn what_an_earlier_script_archived_is_listed_and_restored_and_its_catalogue_survives() {
    for catalogue in [
        r#"{"archived": [{"note": "from the old script"}]}"#,
        r#"["from the old script"]"#,
        "from the old script",
    ] {
        let home = Home::new();
        home.state.add(KEY, &idle("chat"));
        let earlier = idle("earlier");
        home.state
            .add_unindexed("main", "archived/earlier.jsonl", &earlier);
        home.state.write(
            archived_dir(&home).join("archived_sessions.json"),
            catalogue,
        );
        home.json(&["archive"]);
        home.run(&["archive", "--list"])
            .exits(0)
            .says("earlier")
            .says("telegram:direct:42");
        home.json(&["restore", "earlier"]);
        assert_eq!(
            fs::read_to_string(home.state.sessions_dir("main").join("earlier.jsonl")).unwrap(),
            earlier.jsonl()
        );
        let kept = Snapshot::of(&archived_dir(&home)).files;
        assert!(
            kept.values()
                .any(|bytes| String::from_utf8_lossy(bytes).contains("from the old script")),
            "{catalogue}"
        );
    }
}

#[test]
fn a_damaged_archive_is_named_and_spoils_no_other() {
    for (home, store) in Store::each() {
        let [damaged, whole] = ["damaged", "whole"]
            .map(|id| store.add(&home.state, &format!("agent:main:{id}"), &idle(id)));
        home.json(&["archive", "damaged"]);
        let pack = packs(&home).remove(0);
        home.json(&["archive", "whole"]);
        fs::write(&pack, &fs::read(&pack).unwrap()[..100]).unwrap();
        home.run(&["restore", "damaged"])
            .exits(1)
            .says(pack.file_name().unwrap().to_str().unwrap());
        home.run(&["archive", "--list", "--grep", "question"])
            .says("agent:main:whole");
        home.json(&["restore", "whole"]);
        assert!(whole.has_history() && !damaged.has_history());
    }
}

#[test]
fn no_name_in_the_index_makes_archive_touch_a_file_outside_the_state_folder() {
    let home = Home::new();
    let outside = home.state.write_aged(
        home.path.join("outside/notes.jsonl"),
        idle("notes").jsonl(),
        30 * DAY,
    );
    let session = home.state.add(KEY, &idle("chat"));
    let checkpoints = json!([{"preCompaction": {"sessionFile": outside}}]);
    home.state
        .edit_entry(KEY, json!({"compactionCheckpoints": checkpoints}));
    home.state.write_aged(
        session.path.with_extension("trajectory-path.json"),
        json!({"runtimeFile": outside}).to_string(),
        30 * DAY,
    );
    let up = "../../../../outside/notes";
    for (key, id, file) in [
        ("a", "a", json!(outside)),
        ("b", "b", json!(format!("{up}.jsonl"))),
        ("c", up, json!(null)),
    ] {
        let key = format!("agent:main:{key}");
        home.state.set_entry(&key, idle(id).entry());
        home.state.edit_entry(&key, json!({"sessionFile": file}));
    }
    let elsewhere = || Snapshot::of(&home.path).without(|path| path.starts_with(".openclaw"));
    let before = elsewhere();
    for args in [
        &["cleanup", "--keep", "2"][..],
        &["archive"],
        &["restore", "--run", "last"],
    ] {
        home.run(args);
        before.assert_same(&elsewhere());
    }
    assert!(session.path.exists() && !packs(&home).is_empty());
}

/// Edits a text file, compressed or not, and tells whether it held `old`.
fn replace_in(path: &std::path::Path, old: &str, new: &str) -> bool {
    let bytes = fs::read(path).unwrap();
    let opened = zstd::decode_all(&*bytes).ok();
    let Ok(text) = String::from_utf8(opened.clone().unwrap_or(bytes)) else {
        return false;
    };
    let edited = text.replace(old, new).into_bytes();
    if text.contains(old) {
        fs::write(
            path,
            if opened.is_some() {
                zstd::encode_all(&*edited, 1).unwrap()
            } else {
                edited
            },
        )
        .unwrap();
    }
    text.contains(old)
}

#[test]
fn no_name_in_ocms_own_records_makes_restore_write_outside_the_state_folder() {
    for change in [&["cleanup", "--keep", "2"][..], &["archive"]] {
        let home = Home::new();
        home.state.add(KEY, &idle("chat"));
        home.json(change);
        let own = [
            files_under(&home.state.root.join("ocm")),
            files_under(&archived_dir(&home)),
        ]
        .concat();
        let edited = own
            .iter()
            .filter(|path| replace_in(path, "chat.jsonl\"", "../../../../escaped.jsonl\""));
        assert!(edited.count() > 0, "no record names the file");
        home.run(&["restore", "--run", "last"]);
        assert!(
            files_under(&home.path)
                .iter()
                .all(|path| path.starts_with(&home.state.root))
        );
    }
}

#[test]
fn old_rows_leave_a_database_and_it_shrinks() {
    let home = Home::new();
    let database = home.state.database("main");
    database.add("agent:main:cron:job", &idle("old-run")).add(
        "agent:main:cron:job",
        &Conversation::with_turns("new-run", 1),
    );
    database.add_trace("old-run", 100, 10_000, clock::ago(30 * DAY));
    database.add_trace("new-run", 100, 10_000, clock::ago(30 * DAY));
    database.add_trace("new-run", 3, 100, clock::ago(DAY));
    let (original, size) = (database.rows(), database.bytes_on_disk());
    assert_eq!(ids_with(&home.json(&["archive"]), "archived"), ["old-run"]);
    let rows = |id| {
        ["transcript_events", "trajectory_runtime_events"].map(|table| database.count(table, id))
    };
    assert_eq!((rows("old-run"), rows("new-run")), ([0, 0], [3, 3]));
    assert!(
        database.bytes_on_disk() + 1_900_000 < size,
        "{size} to {}",
        database.bytes_on_disk()
    );
    database.assert_sound();
    home.json(&["restore", "--run", "last"]);
    assert!(database.rows() == original);
}
