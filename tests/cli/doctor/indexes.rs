//! Locks, indexes and entries, and their repair.
use std::{fs, time::Duration};

use serde_json::{Value, json};

use super::{alarms, assert_healthy, doctor, fix_and_undo, found, run_fix};
use crate::common::{
    Conversation, DAY, HOUR, Home, Session, State, Store, clock, fixture,
    gateway::{Gateway, dead_pid},
    store::KEY,
};

fn home_with_chat() -> (Home, Session) {
    let home = Home::new();
    let session = home.state.add(KEY, &Conversation::with_turns("chat", 2));
    (home, session)
}

#[test]
fn dead_locks_are_removed() {
    let (home, session) = home_with_chat();
    let lock = session.lock_as(Some(dead_pid()), HOUR);
    assert_eq!(
        found(&home, "stale-lock", "warning", "is gone")["session"],
        "chat"
    );
    let nameless = json!({"createdAt": clock::iso(clock::ago(HOUR))}).to_string();
    let of_index = home.state.write(
        home.state.index_path("main").with_extension("json.lock"),
        nameless,
    );
    fix_and_undo(&home);
    assert!(!lock.exists() && !of_index.exists());
}

#[test]
fn a_lock_that_is_held_stays() {
    let (home, session) = home_with_chat();
    let lock = session.lock();
    assert_eq!(doctor(&home, &["--fix"])["findings"], json!([]));
    assert!(lock.exists());
}

#[test]
fn an_entry_without_a_file_goes_unless_it_holds_settings() {
    let (home, session) = home_with_chat();
    fs::remove_file(&session.path).unwrap();
    assert_eq!(
        found(&home, "missing-transcript", "warning", "chat.jsonl")["key"],
        KEY
    );
    let muted = home
        .state
        .add("agent:main:muted", &Conversation::with_turns("muted", 1));
    home.state
        .edit_entry(&muted.key, json!({"sendPolicy": "deny"}));
    fs::remove_file(&muted.path).unwrap();
    fix_and_undo(&home);
    assert_eq!(
        (session.entry(), &muted.entry()["sendPolicy"]),
        (Value::Null, &json!("deny"))
    );
}

#[test]
fn an_entry_is_led_back_to_its_transcript_or_told_of_a_copy() {
    let (home, session) = home_with_chat();
    home.state.edit_entry(
        KEY,
        json!({"sessionFile": session.path.with_file_name("typo.jsonl")}),
    );
    found(&home, "missing-transcript", "error", "its history is in");
    fix_and_undo(&home);
    assert_eq!(session.entry()["sessionFile"], "chat.jsonl");

    fs::rename(&session.path, session.sibling(".bak-1-1700000000000")).unwrap();
    run_fix(
        &home,
        &found(&home, "missing-transcript", "error", "a copy"),
    );
    assert_healthy(&home);
}

#[test]
fn a_database_entry_that_has_lost_its_events_is_named() {
    let home = Home::new();
    home.state
        .database("main")
        .add(KEY, &Conversation::with_turns("chat", 1))
        .execute("DELETE FROM transcript_events");
    found(&home, "missing-transcript", "warning", "no events");
}

#[test]
fn an_archived_session_and_a_first_turn_miss_no_transcript() {
    for (home, chat) in Store::each_with(&Conversation::idle_for("chat", 30 * DAY)) {
        chat.edit_entry(json!({"sendPolicy": "deny"}));
        assert_eq!(home.json(&["archive", KEY])["archived_count"], 1);
        assert_eq!(doctor(&home, &[])["findings"], json!([]));
    }
    let home = Home::new();
    let first = home
        .state
        .add(KEY, &Conversation::aged("chat", Duration::ZERO));
    first.lock();
    fs::remove_file(&first.path).unwrap();
    assert_healthy(&home);

    fs::remove_file(first.sibling(".lock")).unwrap();
    home.state.edit_entry(
        KEY,
        json!({"totalTokens": null, "updatedAt": clock::now() + 60_000}),
    );
    let _gateway = Gateway::started(&home, HOUR);
    assert_healthy(&home);
}

#[test]
fn a_lost_index_is_rebuilt_from_the_traces_that_real_gateways_wrote() {
    for (version, remains) in [
        (fixture::OLD_FILES, Some("")),
        (fixture::NEW_FILES, Some("{}")),
        (fixture::NEW_FILES, None),
    ] {
        let home = Home::with_fixture(version);
        fs::remove_dir_all(home.state.root.join(if version == fixture::OLD_FILES {
            "cron"
        } else {
            "state"
        }))
        .unwrap();
        let sessions =
            ["agent:ops:main", "agent:ops:queue-watch"].map(|key| home.state.session(key));
        let index = home.state.index_path("ops");
        remains
            .map_or_else(|| fs::remove_file(&index), |text| fs::write(&index, text))
            .unwrap();
        found(&home, "bad-index", "error", "finds none of 4 transcripts");
        fix_and_undo(&home);
        for old in sessions {
            let new = home.state.session(&old.key);
            assert_eq!(
                (new.id, new.path.file_name()),
                (old.id, old.path.file_name())
            );
        }
    }
}

#[test]
fn a_torn_index_keeps_its_whole_entries_and_guesses_no_key() {
    let (home, first) = home_with_chat();
    let [muted, _] = ["muted", "new"].map(|id| {
        home.state.add(
            &format!("agent:main:{id}"),
            &Conversation::with_turns(id, 1),
        )
    });
    let (index, entry) = (home.state.index_path("main"), first.entry());
    let backup = json!({&muted.key: super::with(muted.entry(), json!({"sendPolicy": "deny"}))});
    home.state
        .write(index.with_extension("json.bak.1"), backup.to_string());
    let whole = fs::read_to_string(&index).unwrap();
    fs::write(&index, &whole[..whole.find(&muted.key).unwrap() + 40]).unwrap();
    found(&home, "bad-index", "error", "not valid JSON");
    fix_and_undo(&home);
    assert_eq!(
        (first.entry(), &muted.entry()["sendPolicy"]),
        (entry, &json!("deny"))
    );
    assert_eq!(home.state.session("agent:main:recovered:new").id, "new");
}

#[test]
fn an_agent_that_has_no_sessions_or_never_had_an_index_is_sound() {
    let home = Home::new();
    home.state.write_index("main", &json!({}));
    home.state
        .add_unindexed("ops", "chat.jsonl", &Conversation::with_turns("chat", 1));
    assert_healthy(&home);
}

#[test]
fn an_index_beside_a_database_awaits_its_import() {
    let (home, _) = home_with_chat();
    home.state.database("main");
    assert_eq!(
        found(&home, "bad-index", "warning", "not been imported")["fix"],
        "openclaw doctor --fix"
    );
}

#[test]
fn caches_that_bloat_an_index_are_named_and_dropped() {
    let (home, session) = home_with_chat();
    let lean = session.entry();
    home.state.edit_entry(
        KEY,
        json!({"skillsSnapshot": {"prompt": "x".repeat(1_500_000)}}),
    );
    found(&home, "index-bloat", "warning", "skillsSnapshot (1.5 MB)");
    fix_and_undo(&home);
    assert_eq!(session.entry(), lean);
}

#[test]
fn many_lean_entries_are_no_bloat() {
    let (home, session) = home_with_chat();
    let entry = session.entry();
    home.state.write_index(
        "main",
        &(0..4_000)
            .map(|number| (format!("agent:main:{number}"), entry.clone()))
            .collect(),
    );
    assert!(fs::metadata(home.state.index_path("main")).unwrap().len() > 1_500_000);
    assert_healthy(&home);
}

#[test]
fn the_index_of_a_copied_state_folder_is_led_home_and_the_original_is_untouched() {
    let (home, session) = home_with_chat();
    let original = State::at(home.path.join(".openclaw-old"));
    let file = original.add(KEY, &Conversation::with_turns("chat", 2)).path;
    let before = original.snapshot();
    home.state.edit_entry(KEY, json!({"sessionFile": file}));
    found(&home, "profile-mismatch", "warning", ".openclaw-old");
    fs::remove_file(&session.path).unwrap();
    assert_eq!(alarms(&doctor(&home, &["--fix"])), ["profile-mismatch"]);
    run_fix(
        &home,
        &found(&home, "profile-mismatch", "warning", "its only transcript"),
    );
    fix_and_undo(&home);
    assert_eq!(session.entry()["sessionFile"], "chat.jsonl");
    before.assert_same(&original.snapshot());
}

#[test]
fn a_lock_an_index_and_a_transcript_are_repaired_and_undone_together() {
    let (home, mut chat) = (Home::new(), Conversation::with_turns("chat", 3));
    chat.records[3]["parentId"] = json!("gone");
    home.state.add(KEY, &chat).lock_as(Some(dead_pid()), HOUR);
    home.state.edit_entry(
        KEY,
        json!({"sessionFile": "/home/user/.openclaw/agents/main/sessions/chat.jsonl"}),
    );
    assert_eq!(alarms(&doctor(&home, &[])), ["broken-chain", "stale-lock"]);
    fix_and_undo(&home);
}

#[test]
fn the_paths_of_a_container_are_no_fault_and_fix_leaves_them() {
    let (home, _) = home_with_chat();
    let inside = "/home/node/.openclaw";
    home.state
        .configure(json!({"agents": {"defaults": {"workspace": format!("{inside}/workspace")}}}));
    home.state.write("workspace/AGENTS.md", "");
    // A pid means nothing outside its namespace.
    home.state
        .session(KEY)
        .lock_as(Some(dead_pid()), Duration::from_secs(2));
    home.state.edit_entry(
        KEY,
        json!({"sessionFile": format!("{inside}/agents/main/sessions/chat.jsonl")}),
    );

    let before = home.state.snapshot();
    assert_eq!(doctor(&home, &["--fix"])["findings"], json!([]));
    before.assert_same(&home.state.snapshot());
}

#[test]
fn a_path_that_leads_nowhere_is_only_an_error_to_a_gateway_on_this_host() {
    let (home, _) = home_with_chat();
    home.state.edit_entry(
        KEY,
        json!({"sessionFile": "/data/.openclaw/agents/main/sessions/chat.jsonl"}),
    );
    found(&home, "profile-mismatch", "info", "right for a container");
    let _gateway = Gateway::started(&home, HOUR);
    found(&home, "profile-mismatch", "error", "does not exist");
}

#[test]
fn the_entry_of_a_run_or_a_sub_agent_needs_no_transcript() {
    let home = Home::new();
    for key in [
        "agent:main:cron:daily",
        "agent:main:cron:daily:run:1",
        "agent:main:subagent:1",
    ] {
        fs::remove_file(
            home.state
                .add(key, &Conversation::with_turns("gone", 1))
                .path,
        )
        .unwrap();
    }
    assert_eq!(doctor(&home, &[])["findings"], json!([]));
}
