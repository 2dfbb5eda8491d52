//! A gateway that sees the state folder at another path, and whose processes or locks cannot be seen.
use std::{fs, path::Path, time::Duration};

use serde_json::json;

use crate::{
    archive::idle,
    common::{
        Conversation, HOUR, Home, Run, Snapshot, State, Store, clock,
        gateway::{Gateway, dead_pid, wait_until},
        home::{arg, ids, ids_with},
        store::KEY,
    },
};

const INSIDE: &str = "/home/gateway-user/.openclaw";

fn path_inside(id: &str) -> String {
    format!("{INSIDE}/agents/main/sessions/{id}.jsonl")
}

#[test]
fn a_restored_entry_never_gets_the_hosts_path() {
    for has_neighbour in [true, false] {
        let home = Home::new();
        let mut chats = vec![(KEY, "chat-topic-7")];
        chats.extend(has_neighbour.then_some(("agent:main:main", "other")));
        for (key, name) in chats {
            home.state.add_as(
                key,
                &format!("{name}.jsonl"),
                &idle(name.trim_end_matches("-topic-7")),
            );
            home.state
                .edit_entry(key, json!({"sessionFile": path_inside(name)}));
        }
        clock::set_modified(&home.state.index_path("main"), clock::ago(HOUR));
        home.json(&["archive"]);
        clock::set_modified(&home.state.index_path("main"), clock::ago(HOUR));
        home.json(&["restore", KEY]);
        let expected = if has_neighbour {
            path_inside("chat-topic-7")
        } else {
            "chat-topic-7.jsonl".into()
        };
        assert_eq!(home.state.entry(KEY)["sessionFile"], expected);
    }
}

#[test]
fn an_index_repair_is_undone_although_the_gateway_has_written_since() {
    let home = Home::new();
    home.state
        .add("agent:main:main", &Conversation::with_turns("main", 2));
    let lost = home.state.add(KEY, &Conversation::with_turns("lost", 2));
    fs::remove_file(&lost.path).unwrap();
    let before = lost.entry();
    home.run(&["doctor", "--fix"]);
    assert_ne!(lost.entry(), before);
    home.state
        .edit_entry("agent:main:main", json!({"label": "later"}));
    home.json(&["restore", "--run", "last"]);
    assert_eq!(lost.entry(), before);
    assert_eq!(home.state.entry("agent:main:main")["label"], "later");
}

#[test]
fn a_young_lock_is_held_although_its_process_cannot_be_seen() {
    let home = Home::new();
    let session = home.state.add(KEY, &Conversation::with_turns("chat", 5));
    let lock = session.lock_as(Some(dead_pid()), Duration::from_secs(2));
    home.run(&["cleanup", "--keep", "2", "--wait", "0s"])
        .exits(3);
    home.run(&["doctor", "--fix"]).exits(0);
    assert!(lock.exists());
    session.lock_as(Some(dead_pid()), HOUR);
    home.json(&["cleanup", "--keep", "2", "--wait", "0s"]);
}

/// The files of a database in use, without the locks on them: what a host sees of a virtual machine.
fn seen_from_the_host(journal_mode: &str) -> Home {
    let inside = Home::new();
    Store::Sqlite.add(&inside.state, KEY, &Conversation::with_turns("chat", 5));
    let gateway = inside.state.database("main").connect();
    gateway
        .execute_batch(&format!(
            "PRAGMA journal_mode = {journal_mode}; PRAGMA cache_size = 1; CREATE TABLE committed (x);
             BEGIN; INSERT INTO committed VALUES (zeroblob(500000))"
        ))
        .unwrap();
    let host = Home::bare();
    assert!(
        host.program("cp")
            .arg("-R")
            .args([&inside.state.root, &host.state.root])
            .status()
            .unwrap()
            .success()
    );
    let lock = json!({"pid": 7, "createdAt": clock::iso(clock::ago(HOUR)), "startTime": 1, "configPath": format!("{INSIDE}/openclaw.json")});
    host.state
        .write("tmp/openclaw-1000/gateway.state.lock", lock.to_string());
    host.state
        .write("tmp/openclaw-1000/gateway.state.lock.sqlite", "");
    host
}

#[test]
fn no_command_changes_a_byte_of_a_database_whose_gateway_is_out_of_sight() {
    for mode in ["WAL", "DELETE"] {
        let home = seen_from_the_host(mode);
        let agents = home.state.root.join("agents");
        let before = Snapshot::of(&agents);
        for command in ["scan", "stats", "doctor"] {
            home.run(&[command]);
        }
        for args in [
            &["cleanup", "--keep", "2"][..],
            &["archive", "--threshold", "0"],
        ] {
            assert_ne!(home.run(args).code, 0);
        }
        before.assert_same(&Snapshot::of(&agents));
    }
}

#[test]
fn the_refusal_names_the_lock_and_ends_with_it() {
    let home = seen_from_the_host("WAL");
    assert_eq!(ids(&home.json(&["scan"])), ["chat"]);
    home.run(&["cleanup", "--keep", "2"])
        .exits(3)
        .says("gateway.state.lock");
    fs::remove_file(home.state.root.join("tmp/openclaw-1000/gateway.state.lock")).unwrap();
    assert_eq!(
        ids_with(&home.json(&["cleanup", "--keep", "2"]), "cleaned"),
        ["chat"]
    );
}

#[test]
fn the_lock_of_a_crashed_gateway_or_of_a_copys_original_holds_nothing_back() {
    let home = Home::new();
    let original = State::at(home.path.join("original"));
    original.configure(json!({}));
    Store::Sqlite.add(&home.state, KEY, &Conversation::with_turns("chat", 9));
    for (keep, pid, root) in [
        ("6", dead_pid(), &home.state.root),
        ("2", std::process::id(), &original.root),
    ] {
        let lock = json!({"pid": pid, "createdAt": clock::iso(clock::now()), "configPath": root.join("openclaw.json")});
        home.state
            .write("tmp/openclaw-0/gateway.state.lock", lock.to_string());
        assert_eq!(
            ids_with(&home.json(&["cleanup", "--keep", keep]), "cleaned"),
            ["chat"]
        );
    }
}

#[test]
fn an_index_edit_that_a_gateway_under_launchd_writes_over_is_made_again() {
    let home = Home::new();
    home.state.add(KEY, &Conversation::with_turns("chat", 5));
    let _gateway = Gateway::started(&home, HOUR).caching_the_index();
    // Under launchd its temporary folder is inside the state folder, and it has no other lock.
    let folder = |root: &Path| {
        fs::read_dir(root.join("tmp"))
            .unwrap()
            .next()
            .unwrap()
            .unwrap()
            .path()
    };
    fs::remove_dir_all(folder(&home.path)).unwrap();
    fs::remove_file(folder(&home.state.root).join("gateway.state.lock.sqlite")).unwrap();

    let index = home.state.index_path("main");
    let stale = fs::read(&index).unwrap();
    let cleanup = home
        .command(&[
            "cleanup",
            "--keep",
            "2",
            "--state-dir",
            arg(&home.state.root),
        ])
        .spawn()
        .unwrap();
    wait_until(|| fs::read(&index).unwrap() != stale);
    fs::rename(home.state.write("stale.json", &stale), &index).unwrap();
    Run::from(cleanup.wait_with_output().unwrap()).exits(0);
    assert!(home.state.entry(KEY)["totalTokens"].is_null());
}
