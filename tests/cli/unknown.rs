//! What cannot be read is unknown, not absent.
use std::fs;

use serde_json::json;

use crate::{
    archive::idle,
    common::{
        Conversation, Home, MINUTE, Run, State, Store,
        home::{ids, ids_with},
        store::KEY,
    },
    ownership::{run_as_owner, set_mode},
};

#[test]
fn a_folder_that_cannot_be_listed_is_an_error() {
    for (folder, command) in [
        ("agents", "scan"),
        ("agents", "stats"),
        ("agents", "cleanup"),
        ("agents/main", "archive"),
        ("agents/main/agent", "scan"),
    ] {
        let home = Home::new();
        Store::Sqlite.add(&home.state, KEY, &idle("chat"));
        let folder = home.state.root.join(folder);
        set_mode(&folder, 0o000);
        let run = run_as_owner(&home, &[command]);
        set_mode(&folder, 0o700);
        run.exits(1).says("Permission denied");
    }
}

#[test]
fn a_link_to_a_disk_that_is_not_there_is_an_error() {
    let home = Home::new();
    fs::create_dir_all(home.state.root.join("agents/main")).unwrap();
    std::os::unix::fs::symlink(home.path.join("disk"), home.state.sessions_dir("main")).unwrap();
    home.run(&["scan"]).exits(1).says("cannot follow the link");
}

#[test]
fn with_a_torn_or_empty_list_of_jobs_any_session_may_be_busy() {
    for content in ["", r#"{"jobs": [{"id": "repo"#] {
        let home = Home::new();
        let session = home.state.add(KEY, &idle("chat"));
        let original = session.text();
        home.state.write("cron/jobs.json", content);
        home.run(&["cleanup", "--keep", "2"])
            .exits(3)
            .says("jobs.json");
        home.run(&["archive"]).exits(1).says("jobs.json");
        assert_eq!(session.text(), original);
    }
}

#[test]
fn without_its_index_archive_takes_no_session() {
    for is_kept_beside in [true, false] {
        let home = Home::new();
        let session = home.state.add("agent:main:main", &idle("chat"));
        let index = home.state.index_path("main");
        if is_kept_beside {
            fs::rename(&index, index.with_extension("json.bak")).unwrap();
        } else {
            fs::remove_file(&index).unwrap();
            home.state.configure(json!({}));
        }
        home.run(&["archive", "--threshold", "0"])
            .exits(3)
            .says("may be in use");
        assert!(session.path.exists());
    }
}

#[test]
fn included_files_and_variables_lead_to_the_store() {
    let home = Home::new();
    let data = State::at(home.path.join("data"));
    data.add(KEY, &idle("chat"));
    home.state
        .configure(json!({"$include": ["parts/base.json5"], "session": {"dmScope": "per-peer"}}));
    home.state.write(
        "parts/base.json5",
        "{session: {$include: './session.json5'}}",
    );
    home.state.write(
        "parts/session.json5",
        "{store: '${DATA}/agents/{agentId}/sessions/sessions.json'}",
    );
    home.run(&["scan"]).exits(1).says("needs ${DATA}");
    let scan = Run::of(home.command(&["scan", "--json"]).env("DATA", &data.root));
    assert_eq!(ids(&scan.exits(0).json()), ["chat"]);
    home.state
        .write(".env", format!("DATA={}\r\n", data.root.display()));
    assert_eq!(ids(&home.json(&["scan"])), ["chat"]);

    home.state
        .write("parts/session.json5", "{$include: './session.json5'}");
    home.run(&["scan"]).exits(1).says("circle");
    fs::remove_file(home.state.root.join("parts/session.json5")).unwrap();
    home.run(&["scan"]).exits(1).says("session.json5");
}

#[test]
fn a_store_elsewhere_takes_the_database_with_it() {
    for (store, database) in [
        (
            "agents/{agentId}/sessions/sessions.json",
            "agents/main/agent/openclaw-agent.sqlite",
        ),
        ("{agentId}/sessions.json", "main/openclaw-agent.sqlite"),
        ("{agentId}.json", "main.sqlite"),
        ("all.sqlite", "all.main.sqlite"),
    ] {
        let home = Home::new();
        let data = home.path.join("data");
        home.state
            .configure(json!({"session": {"store": data.join(store)}}));
        home.run(&["scan"]).exits(1).says("not there");
        Store::Sqlite.add(&home.state, KEY, &Conversation::with_turns("chat", 5));
        let usual = home.state.database("main").path;
        home.state
            .write(data.join(database), fs::read(&usual).unwrap());
        fs::remove_file(usual).unwrap();
        assert_eq!(
            ids_with(&home.json(&["cleanup", "--keep", "2"]), "cleaned"),
            ["chat"],
            "{store}"
        );
    }
}

#[test]
fn a_broken_config_of_openclaws_does_not_block_an_undo() {
    for (home, chat) in Store::each_with(&Conversation::with_turns("chat", 5)) {
        let original = chat.jsonl();
        home.json(&["cleanup", "--keep", "2"]);
        home.state.write("openclaw.json", "{\"gateway\": ");
        home.run(&["cleanup"]).exits(1).says("openclaw.json");
        home.json(&["restore", "--run", "last"]);
        assert_eq!(chat.jsonl(), original);
    }
}

#[test]
fn a_config_that_is_empty_or_no_object_is_broken_and_no_index_is_made_up_for_it() {
    for content in ["", "[]"] {
        let home = Home::new();
        home.state.add(KEY, &idle("chat"));
        fs::remove_file(home.state.index_path("main")).unwrap();
        home.state.write("openclaw.json", content);
        home.run(&["cleanup"]).exits(1).says("openclaw.json");
        home.run(&["doctor", "--fix"])
            .exits(3)
            .says("openclaw.json");
        assert!(!home.state.index_path("main").exists());
    }
}

#[test]
fn jobs_on_a_volume_that_is_not_here_may_be_bound_to_any_session() {
    let home = Home::new();
    let session = home.state.add(KEY, &idle("chat"));
    let store = home.path.join("volume/cron/jobs.json");
    home.state.configure(json!({"cron": {"store": store}}));
    home.run(&["archive"]).exits(1).says("cron.store");
    assert!(session.path.exists());
}

#[test]
fn a_lock_that_cannot_be_read_is_held() {
    let gateways = "tmp/openclaw-1000/gateway.abcd.lock";
    let sessions = "agents/main/sessions/chat.jsonl.lock";
    for (store, lock, closed) in [
        (Store::Files, sessions, sessions),
        (Store::Sqlite, gateways, gateways),
        (Store::Sqlite, gateways, "tmp/openclaw-1000"),
    ] {
        let home = Home::new();
        let chat = store.add(&home.state, KEY, &idle("chat"));
        let original = chat.jsonl();
        home.state.write_aged(lock, "{}", 2 * MINUTE);
        let closed = home.state.root.join(closed);
        set_mode(&closed, 0o000);
        let run = run_as_owner(&home, &["cleanup", "--keep", "2", "--wait", "0s"]);
        set_mode(&closed, 0o700);
        run.exits(3);
        assert_eq!(chat.jsonl(), original);
    }
}
