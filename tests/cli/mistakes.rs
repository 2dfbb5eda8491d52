//! Everyday calls and settings that could cost somebody a backup or a message.
use std::{fs, process::Child};

use serde_json::json;

use crate::{
    archive::{idle, packs},
    common::{
        Conversation, DAY, Home, Run, State, Store,
        conversation::log_lines,
        home::{arg, ids_with, list, row, text},
        snapshot::files_under,
        store::KEY,
    },
};

fn run_of(home: &Home, args: &[&str]) -> String {
    text(&home.json(args)["run"]).to_owned()
}

#[test]
fn state_folders_that_share_a_backup_folder_and_a_run_id_keep_their_own_backups() {
    let home = Home::new();
    let shared = home.state.root.join("ocm/backups");
    let states = [
        home.state.clone(),
        State::at(home.path.join(".openclaw-clone")),
    ];
    let sessions = states.each_ref().map(|state| {
        // Both go on from this id, so they draw the same one.
        state.write("ocm/runs/20990101-000000-000.jsonl.zst", "");
        state.add(KEY, &Conversation::with_turns("chat", 10))
    });
    let original = sessions[1].text();
    let ocm = |state: &State, args: &[&str]| {
        let mut command = home.command(args);
        command.args([
            "--state-dir",
            arg(&state.root),
            "--backup-dir",
            arg(&shared),
        ]);
        command
    };
    let children: [Child; 2] = states
        .each_ref()
        .map(|state| ocm(state, &["cleanup", "--keep", "2"]).spawn().unwrap());
    for child in children {
        Run::from(child.wait_with_output().unwrap()).exits(0);
    }
    assert_eq!(files_under(&shared).len(), 2);
    Run::of(&mut ocm(&states[0], &["archive", "--purge", "0s"])).exits(0);
    assert_eq!(files_under(&shared).len(), 1);
    Run::of(&mut ocm(&states[1], &["restore", "chat"])).exits(0);
    assert_eq!(sessions[1].text(), original);
}

#[test]
fn an_age_that_deletes_refuses_the_unit_m() {
    let home = Home::new();
    home.state.add(KEY, &Conversation::with_turns("chat", 10));
    for age in ["6m", "6 m", "1d 6m"] {
        home.run(&["archive", "--purge", age])
            .exits(2)
            .says("months");
    }
    for age in ["6min", "6months", "6ms"] {
        home.run(&["archive", "--purge", age]).exits(0);
    }
    home.state.write("ocm/config.json5", "{keep_backups: '6m'}");
    home.run(&["cleanup", "--keep", "2"])
        .exits(1)
        .says("months");
    home.json(&["restore", "--run", "last"]);
}

#[test]
fn purging_goes_on_after_a_run_that_was_dated_in_the_future() {
    let home = Home::new();
    home.state.add(KEY, &Conversation::with_turns("chat", 10));
    home.state
        .write("ocm/runs/20990101-000000-000.jsonl.zst", "");
    home.json(&["cleanup", "--keep", "2"]);
    home.state.write("ocm/config.json5", "{keep_backups: '1h'}");
    assert_eq!(home.json(&["cleanup"])["purged"], json!([]));
    home.state
        .write("ocm/config.json5", "{keep_backups: '1ms'}");
    assert_eq!(list(&home.json(&["cleanup"])["purged"]).len(), 1);
}

#[test]
fn a_backup_disk_that_has_gone_is_noticed() {
    let home = Home::new();
    let session = home.state.add(KEY, &Conversation::with_turns("chat", 10));
    let disk = home.path.join("disk");
    home.state.write(
        "ocm/config.json5",
        json!({"backup_dir": disk.join("ocm")}).to_string(),
    );
    home.json(&["cleanup", "--keep", "8"]);
    fs::rename(&disk, home.path.join("unplugged")).unwrap();
    fs::create_dir(&disk).unwrap();
    let before = session.text();
    home.run(&["cleanup", "--keep", "4"])
        .exits(1)
        .says("mount that disk");
    home.run(&["archive", "--purge", "0s"])
        .exits(1)
        .says("mount that disk");
    // 0.1.0 kept no such note.
    fs::remove_file(home.state.root.join("ocm/backup-disks.json")).unwrap();
    home.run(&["cleanup", "--keep", "4"])
        .exits(1)
        .says("mount that disk");
    assert_eq!((session.text(), files_under(&disk)), (before, vec![]));
    fs::rename(home.path.join("unplugged"), &disk).unwrap();
    home.json(&["cleanup", "--keep", "4"]);
}

#[test]
fn a_new_record_that_draws_a_trimmed_ones_id_survives_the_undo() {
    let conversation = Conversation::with_turns("chat", 5);
    for (home, chat) in Store::each_with(&conversation) {
        let mut said = chat.transcript().said();
        home.json(&["cleanup", "--keep", "2"]);
        let mut later = conversation.clone().continued(|chat| chat.turns(2));
        let taken = conversation.records[2]["id"].clone();
        later[1]["id"] = taken.clone();
        later[2]["parentId"] = taken;
        chat.append(&later);
        home.json(&["restore", "chat"]);
        said.extend(["question 6", "answer 6", "question 7", "answer 7"].map(String::from));
        assert_eq!(chat.transcript().said(), said);
        chat.assert_sound();
    }
}

#[test]
fn restoring_again_never_archives_what_was_said_since() {
    let conversation = idle("chat");
    for (home, chat) in Store::each_with(&conversation) {
        home.json(&["archive", KEY]);
        home.json(&["restore", KEY]);
        chat.append(&conversation.clone().continued(|chat| chat.turns(1)));
        let before = chat.jsonl();
        home.run(&["restore", KEY]).exits(3).says("gone on since");
        home.run(&["restore", "--run", "last"]).exits(3);
        assert_eq!(chat.jsonl(), before);
    }
}

#[test]
fn undoing_two_cleanups_oldest_first_does_not_trim_again() {
    for (home, chat) in Store::each_with(&Conversation::with_turns("chat", 10)) {
        let original = chat.jsonl();
        let runs = ["8", "4"].map(|keep| run_of(&home, &["cleanup", "--keep", keep]));
        let trimmed = chat.jsonl();
        let undo = run_of(&home, &["restore", "--run", &runs[0]]);
        home.json(&["restore", "--run", &runs[1]]);
        assert_eq!(chat.jsonl(), original);

        // Once that undo is itself undone, both cleanups are in force again.
        home.json(&["restore", "--run", &undo]);
        assert_eq!(chat.jsonl(), trimmed);
        home.json(&["restore", "--run", &runs[1]]);
        assert_eq!(chat.transcript().messages().len(), 8);
    }
}

#[test]
fn an_undo_whose_record_does_not_name_what_it_undid_is_still_known() {
    let home = Home::new();
    let session = home.state.add(KEY, &Conversation::with_turns("chat", 10));
    let original = session.text();
    let runs = ["8", "4"].map(|keep| run_of(&home, &["cleanup", "--keep", keep]));
    let undo = run_of(&home, &["restore", "--run", &runs[0]]);
    // As 0.1.0 wrote it.
    let path = home.state.root.join(format!("ocm/runs/{undo}.jsonl.zst"));
    let record = String::from_utf8(zstd::decode_all(&*fs::read(&path).unwrap()).unwrap()).unwrap();
    let older = record
        .replace("\"undoes\"", "\"later\"")
        .replace("\"uptime\"", "\"later\"");
    assert_eq!(older.matches("\"later\"").count(), 2);
    fs::write(&path, zstd::encode_all(older.as_bytes(), 1).unwrap()).unwrap();

    home.json(&["restore", "--run", &runs[1]]);
    assert_eq!(session.text(), original);
}

#[test]
fn an_undo_reaches_both_agents_that_share_a_session_id() {
    let home = Home::new();
    let sessions = ["agent:main:a", "agent:ops:a"]
        .map(|key| home.state.add(key, &Conversation::with_turns("chat", 5)));
    let originals = sessions.each_ref().map(|session| session.text());
    home.json(&["cleanup", "--keep", "2"]);
    for session in &sessions {
        fs::remove_file(&session.path).unwrap();
    }
    assert_eq!(
        ids_with(&home.json(&["restore", "--run", "last"]), "restored").len(),
        2
    );
    assert_eq!(sessions.map(|session| session.text()), originals);
}

#[test]
fn archive_takes_a_named_path_only_if_it_is_a_transcript_and_brings_that_back() {
    let home = Home::new();
    for name in ["workspace/MEMORY.md", "workspace/data.jsonl"] {
        let path = home.state.write(name, "{\"remember\": true}\n");
        home.run(&["archive", arg(&path)]).exits(3).says("it stays");
        assert!(path.exists());
    }
    let outside = home
        .state
        .write(home.path.join("old/chat.jsonl"), idle("chat").jsonl());
    home.json(&["archive", arg(&outside)]);
    assert!(!outside.exists());
    home.json(&["restore", "--run", "last"]);
    assert!(outside.exists());
}

#[test]
fn an_archive_comes_back_to_where_the_sessions_have_moved() {
    let home = Home::new();
    let set_store = |folder: &str| {
        home.state.configure(
            json!({"session": {"store": home.state.root.join(folder).join("sessions.json")}}),
        )
    };
    let conversation = idle("chat");
    home.state
        .write_aged("first/chat.jsonl", conversation.jsonl(), 30 * DAY);
    home.state.write(
        "first/sessions.json",
        json!({KEY: conversation.entry()}).to_string(),
    );
    set_store("first");
    home.json(&["archive"]);
    let index = home.state.write("second/sessions.json", "{}");
    set_store("second");
    home.json(&["restore", KEY]);
    assert_eq!(
        fs::read_to_string(index.with_file_name("chat.jsonl")).unwrap(),
        conversation.jsonl()
    );
    assert_eq!(row(&home.json(&["scan"]), "chat")["keys"], json!([KEY]));
}

#[test]
fn what_looks_like_a_transcript_in_a_workspace_stays() {
    let home = Home::new();
    home.state.write("projects/app/.git/HEAD", "");
    let desk = home.state.root.join("desk");
    home.state
        .configure(json!({"agents": {"defaults": {"workspace": desk}}}));
    let content = idle("chat").jsonl();
    let paths = [
        "projects/app/fixtures/a.session.json",
        "workspace/b.session.json",
        "workspace-ops/c.session.json",
        "desk/d.session.json",
    ]
    .map(|path| home.state.write_aged(path, &content, 30 * DAY));
    home.json(&["cleanup", "--keep", "2"]);
    home.json(&["archive"]);
    assert!(
        paths
            .iter()
            .all(|path| fs::read_to_string(path).unwrap() == content)
    );
}

#[test]
fn a_chat_that_the_agent_recalls_by_default_keeps_its_words_and_loses_its_bulk() {
    let mut conversation = Conversation::aged("chat", 30 * DAY);
    conversation.tool_turns(3, &[&log_lines(50_000)]);
    let home = Home::new();
    home.state.configure(json!({}));
    let chat = Store::Sqlite.add(&home.state, KEY, &conversation);
    Store::Sqlite.add(&home.state, "agent:main:telegram:group:7", &idle("group"));
    let (original, said) = (chat.jsonl(), chat.transcript().said());
    let report = home.json(&["archive"]);
    assert_eq!(ids_with(&report, "archived"), ["group"]);
    assert!(text(&row(&report, "chat")["reason"]).contains("memory search"));
    assert_eq!(chat.transcript().said(), said);
    assert!(chat.jsonl().len() < original.len() / 10);
    home.json(&["restore", "--run", "last"]);
    assert_eq!(chat.jsonl(), original);
}

#[test]
fn the_main_session_is_spared_whatever_main_key_says() {
    for (home, store) in Store::each() {
        home.state
            .configure(json!({"session": {"mainKey": "home", "dmScope": "per-peer"}}));
        store.add(&home.state, "agent:main:main", &idle("real"));
        store.add(&home.state, "agent:main:home", &idle("configured"));
        assert_eq!(
            ids_with(&home.json(&["archive"]), "skipped"),
            ["configured", "real"]
        );
    }
}

#[test]
fn finished_sub_agents_leave_the_index_with_or_without_a_transcript() {
    let home = Home::new();
    let route = json!({"deliveryContext": {"channel": "telegram", "to": "42"}, "status": "done"});
    for id in ["one", "two"] {
        let key = format!("agent:main:subagent:{id}");
        home.state.add(&key, &idle(id));
        home.state.edit_entry(&key, route.clone());
    }
    fs::remove_file(home.state.sessions_dir("main").join("two.jsonl")).unwrap();
    home.json(&["archive"]);
    assert_eq!(home.state.index("main"), json!({}));
    home.json(&["restore", "--run", "last"]);
    assert_eq!(home.state.index("main").as_object().unwrap().len(), 2);
}

#[test]
fn a_mirror_is_not_cleaned_but_can_be_archived() {
    let engine = json!({"plugins": {"slots": {"contextEngine": "lossless-claw"}}});
    for (config, entry) in [
        (engine, json!({})),
        (json!({}), json!({"agentHarnessId": "codex"})),
        (json!({}), json!({"cliSessionIds": {"claude-cli": "1"}})),
        (json!({}), json!({"acp": {"backend": "acpx"}})),
    ] {
        for (home, chat) in Store::each_with(&idle("chat")) {
            home.state.configure(config.clone());
            chat.edit_entry(entry.clone());
            home.run(&["scan"]).exits(0).says("only a mirror");
            home.run(&["cleanup", "chat", "--keep", "2"])
                .exits(3)
                .says("only a mirror");
            home.run(&["cleanup", "chat", "--keep", "2", "--redact"])
                .exits(3);
            assert_eq!(
                ids_with(&home.json(&["archive", "chat"]), "archived"),
                ["chat"]
            );
        }
    }
    for (home, chat) in Store::each_with(&idle("chat")) {
        chat.edit_entry(json!({"agentHarnessId": "pi"}));
        assert_eq!(
            ids_with(&home.json(&["cleanup", "--keep", "2"]), "cleaned"),
            ["chat"]
        );
    }
}

#[test]
fn an_interrupted_input_or_a_blocked_turn_does_not_keep_a_session_busy() {
    let home = Home::new();
    Store::Sqlite.add(&home.state, KEY, &Conversation::with_turns("chat", 5));
    let database = home.state.database("main");
    database.execute(
        r#"DROP TABLE IF EXISTS session_pending_inputs; DROP TABLE IF EXISTS context_engine_turn_outbox;
           CREATE TABLE session_pending_inputs (session_id, state);
           CREATE TABLE context_engine_turn_outbox (session_id, payload_json);
           INSERT INTO session_pending_inputs VALUES ('chat', 'queued');
           INSERT INTO context_engine_turn_outbox VALUES ('chat', '{"state":"blocked"}')"#,
    );
    home.run(&["cleanup", "--keep", "2", "--wait", "0s"])
        .exits(3);
    database.execute("UPDATE session_pending_inputs SET state = 'interrupted'");
    home.json(&["cleanup", "--keep", "2", "--wait", "0s"]);
}

#[test]
fn a_refused_write_leaves_no_pack_ledger_or_backup() {
    let home = Home::new();
    Store::Sqlite.add(&home.state, KEY, &idle("chat"));
    let writer = home.state.database("main").connect();
    writer.execute_batch("BEGIN IMMEDIATE").unwrap();
    home.run(&["archive", "chat"]).exits(1);
    let mut left = files_under(&home.state.root.join("ocm"));
    left.retain(|path| path.extension().is_some_and(|ending| ending == "zst"));
    assert_eq!((left, packs(&home)), (vec![], vec![]));
}

#[test]
fn restore_takes_a_display_name_or_a_pattern() {
    for (home, chat) in Store::each_with(&Conversation::with_turns("chat", 5)) {
        chat.edit_entry(json!({"label": "Book club"}));
        let original = chat.jsonl();
        for name in ["book club", "telegram:*"] {
            home.json(&["cleanup", name, "--keep", "2"]);
            home.json(&["restore", name]);
            assert_eq!(chat.jsonl(), original);
        }
    }
}

#[test]
fn undoing_an_old_restore_never_archives_what_a_later_one_brought_back() {
    let conversation = idle("chat");
    let home = Home::new();
    let chat = Store::Files.add(&home.state, KEY, &conversation);
    home.json(&["archive", KEY]);
    let first = run_of(&home, &["restore", KEY]);
    chat.append(&conversation.clone().continued(|chat| chat.turns(1)));
    home.json(&["archive", KEY]);
    home.json(&["restore", KEY]);
    home.run(&["restore", "--run", &first]).exits(3);
    assert!(chat.has_history());
}

#[test]
fn a_copy_comes_from_the_backup_of_a_session_that_is_back_from_the_archive() {
    let home = Home::new();
    let original = home.state.add(KEY, &idle("chat")).text();
    home.json(&["cleanup", "--keep", "2"]);
    home.json(&["archive", KEY]);
    home.json(&["restore", KEY]);
    home.json(&["restore", KEY, "--to", "old.jsonl"]);
    assert_eq!(
        fs::read_to_string(home.path.join("old.jsonl")).unwrap(),
        original
    );
}

#[test]
fn a_restore_that_trims_again_says_so() {
    let home = Home::new();
    home.state.add(KEY, &idle("chat"));
    let cleanup = run_of(&home, &["cleanup", "--keep", "2"]);
    home.json(&["restore", KEY]);
    home.run(&["restore", KEY])
        .exits(0)
        .says(&format!("run {cleanup} is in force again"));
}
