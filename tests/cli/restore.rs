//! Undoing cleanups: one session or a whole run, with what arrived since, wherever the folder has gone.
use std::fs;

use serde_json::json;

use crate::common::{
    Chat, Conversation, Home, Run, Snapshot, State, Store, clock,
    conversation::log_lines,
    home::{arg, ids_with, row, text},
    store::KEY,
};

fn chat() -> Conversation {
    let mut conversation = Conversation::new("chat");
    conversation.tool_turns(10, &[&log_lines(3_000)]);
    conversation
}

fn trim(home: &Home, keep: &str) -> String {
    text(&home.json(&["cleanup", "--slim", "--keep", keep])["run"]).to_owned()
}

fn message_count(chat: &Chat) -> usize {
    chat.transcript().messages().len()
}

#[test]
fn the_original_comes_back_by_key_id_prefix_or_run() {
    for (home, chat) in Store::each_with(&chat()) {
        let original = home.state.snapshot().restorable();
        for name in [KEY, "chat", "ch", "--run=last", "--run="] {
            let run = trim(&home, "4");
            let name = if name == "--run=" {
                format!("--run={run}")
            } else {
                name.into()
            };
            assert_eq!(
                ids_with(&home.json(&["restore", &name]), "restored"),
                ["chat"]
            );
            original.assert_same(&home.state.snapshot().restorable());
            chat.assert_sound();
        }
    }
}

#[test]
fn the_report_and_the_audit_line_name_the_session_and_its_source() {
    for (home, _) in Store::each_with(&chat()) {
        let cleanup = home.json(&["cleanup", "--keep", "4"]);
        let report = home.json(&["restore", "chat"]);
        assert!(
            report["dry_run"] == false && report["run"] != cleanup["run"],
            "{report:#}"
        );
        assert!(
            row(&report, "chat")["agent"] == "main" && row(&report, "chat").get("reason").is_some()
        );
        let line = home.state.log("session-archive.jsonl").pop().unwrap();
        let fields = ["action", "status", "session_id", "run"].map(|name| text(&line[name]));
        assert_eq!(
            fields,
            ["restore_session", "success", "chat", text(&report["run"])]
        );
        assert!(
            home.state.root.join(text(&line["restored_from"])).is_file(),
            "{line}"
        );
        assert!(clock::parse(text(&line["timestamp"])).is_some());
    }
}

#[test]
fn a_dry_run_changes_nothing_and_is_logged() {
    for (home, _) in Store::each_with(&chat()) {
        trim(&home, "4");
        let before = home.state.snapshot();
        let report = home.json(&["restore", "chat", "--dry-run"]);
        assert_eq!(
            (ids_with(&report, "restored"), &report["dry_run"]),
            (vec!["chat"], &json!(true))
        );
        before.assert_same(&home.state.snapshot());
        assert_eq!(home.state.log("session-archive.jsonl").len(), 1);
    }
}

#[test]
fn messages_that_arrived_since_follow_the_restored_history() {
    let mut conversation = chat();
    let stored: Vec<_> = Store::each_with(&conversation).collect();
    let since = conversation.continued(|chat| chat.turn(&["output"]));
    for (home, chat) in stored {
        let original = chat.jsonl();
        trim(&home, "4");
        chat.append(&since);
        chat.edit_entry(
            json!({"totalTokens": 500, "totalTokensFresh": true, "label": "set since"}),
        );
        home.json(&["restore", "chat"]);
        assert!(chat.jsonl().starts_with(&original));
        assert_eq!(chat.transcript().context().len(), 44);
        assert_eq!(chat.transcript().said().last().unwrap(), "answer 11");
        assert_eq!(chat.entry()["label"], "set since");
        assert_eq!(
            chat.entry().get("totalTokens"),
            None,
            "neither count describes the joined context"
        );
        chat.assert_sound();
    }
}

#[test]
fn a_compaction_made_since_stays_in_force() {
    let mut conversation = chat();
    let stored: Vec<_> = Store::each_with(&conversation).collect();
    let since = conversation.continued(|chat| chat.compaction("made since", None).turns(1));
    for (home, chat) in stored {
        trim(&home, "4");
        chat.append(&since);
        home.json(&["restore", "chat"]);
        assert_eq!(
            (chat.transcript().summary(), message_count(&chat)),
            (Some("made since"), 42)
        );
        assert_eq!(chat.transcript().said(), ["question 11", "answer 11"]);
    }
}

#[test]
fn naming_a_session_undoes_only_its_newest_change() {
    for (home, chat) in Store::each_with(&chat()) {
        trim(&home, "12");
        let between = chat.jsonl();
        trim(&home, "4");
        home.json(&["restore", "chat"]);
        assert_eq!(chat.jsonl(), between);
    }
}

#[test]
fn undoing_an_older_run_keeps_every_message_since_also_those_trimmed_again() {
    let mut conversation = chat();
    let stored: Vec<_> = Store::each_with(&conversation).collect();
    let since = conversation.continued(|chat| chat.turns(5));
    for (home, chat) in stored {
        let first = trim(&home, "4");
        chat.append(&since);
        trim(&home, "2");
        home.json(&["restore", "--run", &first]);
        assert_eq!(
            chat.transcript().said(),
            crate::common::Transcript::parse(&conversation.jsonl()).said()
        );
        chat.assert_sound();
    }
}

#[test]
fn a_restore_can_itself_be_undone() {
    for (home, chat) in Store::each_with(&chat()) {
        trim(&home, "4");
        let trimmed = chat.jsonl();
        home.json(&["restore", "chat"]);
        home.json(&["restore", "--run", "last"]);
        assert_eq!(chat.jsonl(), trimmed);
    }
}

#[test]
fn a_run_is_undone_in_every_agent_and_no_other_run_is() {
    for (home, store) in Store::each() {
        let add = |key, id| store.add(&home.state, key, &Conversation::with_turns(id, 10));
        let chats = [
            add("agent:main:a", "one"),
            add("agent:ops:b", "two"),
            add("agent:main:c", "three"),
        ];
        let run = home.json(&["cleanup", "--keep", "4", "one", "two"]);
        home.json(&["cleanup", "--keep", "4", "three"]);
        assert_eq!(
            ids_with(
                &home.json(&["restore", "--run", text(&run["run"])]),
                "restored"
            ),
            ["one", "two"]
        );
        assert_eq!(chats.each_ref().map(message_count), [20, 20, 4]);
    }
}

#[test]
fn last_passes_over_runs_that_changed_nothing() {
    for (home, chat) in Store::each_with(&chat()) {
        trim(&home, "4");
        trim(&home, "4");
        home.json(&["cleanup", "--keep", "2", "--dry-run"]);
        home.json(&["archive"]);
        home.json(&["restore", "--run", "last"]);
        assert_eq!(message_count(&chat), 40);
    }
}

#[test]
fn to_writes_the_old_transcript_and_changes_nothing_else() {
    for (home, chat) in Store::each_with(&chat()) {
        let original = chat.jsonl();
        trim(&home, "4");
        let before = home.state.snapshot();
        home.json(&["restore", "chat", "--to", "copy.jsonl"]);
        assert_eq!(
            fs::read_to_string(home.path.join("copy.jsonl")).unwrap(),
            original
        );
        before.assert_same(&home.state.snapshot());
    }
}

#[test]
fn to_never_overwrites_a_file() {
    for (home, _) in Store::each_with(&chat()) {
        trim(&home, "4");
        let taken = home.state.write(home.path.join("notes.txt"), "mine");
        assert_ne!(
            home.run(&["restore", "chat", "--to", arg(&taken)])
                .says("notes.txt")
                .code,
            0
        );
        assert_eq!(fs::read_to_string(taken).unwrap(), "mine");
    }
}

#[test]
fn the_list_shows_key_run_and_opening_and_grep_searches_what_was_trimmed() {
    for (home, chat) in Store::each_with(&chat()) {
        chat.store().add(
            &home.state,
            "agent:main:travel",
            Conversation::new("trip")
                .user("book Lisbon")
                .assistant("ok")
                .turns(5),
        );
        let run = trim(&home, "4");
        let before = Snapshot::of(&home.state.root);
        home.run(&["restore", "--list"])
            .exits(0)
            .says("telegram:direct:42")
            .says(&run)
            .says("question 1");
        let found = home
            .run(&["restore", "--list", "--grep", "Lisbon"])
            .exits(0)
            .says("travel");
        assert!(!found.stdout.contains("telegram"), "{found}");
        before.assert_same(&Snapshot::of(&home.state.root));
    }
}

#[test]
fn a_new_session_under_the_old_file_name_is_not_overwritten() {
    let home = Home::new();
    home.state.add(KEY, &chat());
    trim(&home, "4");
    let newer = home.state.add_as(
        KEY,
        "chat.jsonl",
        &Conversation::with_turns("after-reset", 1),
    );
    let before = (newer.text(), newer.entry());
    home.run(&["restore", "--run", "last"])
        .exits(3)
        .says("--to");
    assert_eq!((newer.text(), newer.entry()), before);
}

#[test]
fn a_transcript_deleted_since_comes_back_from_its_backup() {
    let home = Home::new();
    let session = home.state.add(KEY, &chat());
    let original = session.text();
    trim(&home, "4");
    fs::remove_file(&session.path).unwrap();
    home.json(&["restore", "chat"]);
    assert_eq!(session.text(), original);
}

#[test]
fn backups_and_archives_survive_moving_the_state_folder() {
    for change in [&["cleanup", "--keep", "4"][..], &["archive", "chat"]] {
        for (home, chat) in Store::each_with(&chat()) {
            let (original, moved) = (chat.jsonl(), State::at(home.path.join("moved")));
            home.json(change);
            fs::rename(&home.state.root, &moved.root).unwrap();
            home.json(&["restore", "chat", "--state-dir", "moved"]);
            assert_eq!(transcript_in(&moved, chat.store()), original);
            assert!(!home.state.root.exists());
            if change[0] == "archive" && chat.store() == Store::Files {
                assert_eq!(moved.entry(KEY)["sessionFile"], "chat.jsonl");
            }
        }
    }
}

#[test]
fn working_on_a_copy_never_touches_the_original() {
    for (home, chat) in Store::each_with(&chat()) {
        let whole = chat.jsonl();
        trim(&home, "12");
        let (original, copy) = (
            Snapshot::of(&home.state.root),
            State::at(home.path.join("copy")),
        );
        Run::of(home.program("cp").args(["-pR", ".openclaw", "copy"])).exits(0);
        let on_copy = |args: &[&str]| home.json(&[args, &["--state-dir", "copy"]].concat());
        assert_eq!(
            ids_with(&on_copy(&["restore", "--run", "last"]), "restored"),
            ["chat"]
        );
        assert_eq!(transcript_in(&copy, chat.store()), whole);
        assert_eq!(
            ids_with(&on_copy(&["cleanup", "--keep", "2"]), "cleaned"),
            ["chat"]
        );
        assert_eq!(
            ids_with(&on_copy(&["archive", "chat"]), "archived"),
            ["chat"]
        );
        original.assert_same(&Snapshot::of(&home.state.root));
    }
}

/// By place, as the index of a moved or copied folder still leads to the old one.
fn transcript_in(state: &State, store: Store) -> String {
    match store {
        Store::Files => fs::read_to_string(state.sessions_dir("main").join("chat.jsonl")).unwrap(),
        Store::Sqlite => state.database("main").jsonl("chat"),
    }
}
