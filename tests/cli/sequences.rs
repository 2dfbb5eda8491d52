//! Cleanups, archives, purges and restores in the orders in which they get in each other's way.
use std::fs;

use serde_json::json;

use crate::{
    archive::{archived_dir, begin_anew, idle, packs},
    common::{
        Conversation, DAY, Home, Store, clock,
        conversation::jsonl,
        home::{arg, ids_with, list, row},
        snapshot::files_under,
        store::KEY,
    },
};

#[test]
fn of_two_archived_sessions_of_one_chat_only_the_later_comes_back() {
    let home = Home::new();
    for (id, age) in [("one", 30 * DAY), ("two", 20 * DAY)] {
        home.state.add(KEY, &Conversation::idle_for(id, age));
        home.json(&["archive"]);
    }
    let report = home.json_exiting(3, &["restore", "one", "two"]);
    assert_eq!(
        (ids_with(&report, "restored"), ids_with(&report, "skipped")),
        (vec!["two"], vec!["one"])
    );
    assert_eq!(
        fs::read_to_string(home.state.index_path("main"))
            .unwrap()
            .matches(KEY)
            .count(),
        1
    );
}

#[test]
fn a_side_file_whose_name_is_taken_comes_back_beside_it() {
    let home = Home::new();
    home.state.add(KEY, &idle("chat"));
    let trace = home.state.write_aged(
        home.state
            .sessions_dir("main")
            .join("chat.trajectory.jsonl"),
        "old\n",
        30 * DAY,
    );
    home.json(&["archive", "--no-compress"]);
    fs::write(&trace, "new\n").unwrap();
    home.json(&["restore", "chat"]);
    let traces = files_under(&home.state.sessions_dir("main"))
        .into_iter()
        .filter(|path| arg(path).contains("trajectory"));
    let mut contents: Vec<_> = traces
        .map(|path| fs::read_to_string(path).unwrap())
        .collect();
    contents.sort();
    assert_eq!(contents, ["new\n", "old\n"]);
}

#[test]
fn undoing_a_cleanup_keeps_messages_that_have_gone_into_the_archive_since() {
    let mut conversation = Conversation::aged("chat", 30 * DAY);
    conversation.turns(6);
    for (home, chat) in Store::each_with(&conversation) {
        let mut conversation = conversation.clone();
        let (original, cleanup) = (chat.jsonl(), home.json(&["cleanup", "--keep", "2"]));
        let since = conversation.continued(|chat| chat.turns(2));
        chat.append(&since);
        home.json(&["archive", "chat"]);
        begin_anew(&home, &chat);
        let run = cleanup["run"].as_str().unwrap();
        home.json(&["restore", "--run", run, "--replace"]);
        assert_eq!(
            chat.store().chat(&home.state, KEY).jsonl(),
            original + &jsonl(&since)
        );
    }
}

#[test]
fn the_hint_names_the_run_since_a_chats_conversations_can_share_an_id() {
    for (home, chat) in Store::each_with(&idle("chat")) {
        let run = home.json(&["archive"])["run"].as_str().unwrap().to_owned();
        begin_anew(&home, &chat);
        home.run(&["restore", "--run", &run])
            .exits(3)
            .says(&format!("restore chat --run {run} --replace"));
    }
}

#[test]
fn replace_leaves_the_live_session_alone_when_the_old_one_is_damaged() {
    for (home, chat) in Store::each_with(&idle("chat")) {
        home.json(&["archive"]);
        let fresh = begin_anew(&home, &chat);
        fs::write(&packs(&home)[0], "cut").unwrap();
        home.run(&["restore", "chat", "--replace", "--dry-run"])
            .exits(1);
        home.run(&["restore", "chat", "--replace"])
            .exits(1)
            .says("damaged");
        assert!(fresh.has_history());
    }
}

#[test]
fn a_new_session_in_its_first_turn_keeps_its_key() {
    let home = Home::new();
    home.state.add(KEY, &idle("chat"));
    home.json(&["archive"]);
    home.state.set_entry(
        KEY,
        json!({"sessionId": "fresh", "status": "running", "updatedAt": clock::ago(DAY / 86_400)}),
    );
    home.run(&["restore", "chat"]).exits(3).says("new session");
    assert_eq!(home.state.entry(KEY)["sessionId"], "fresh");
    assert_eq!(
        ids_with(
            &home.json(&["restore", "--run", "last", "--to", "old.jsonl"]),
            "restored"
        ),
        ["chat"]
    );
}

#[test]
fn undoing_a_purged_archive_says_that_it_is_gone() {
    let home = Home::new();
    home.state.add(KEY, &idle("chat"));
    home.json(&["archive"]);
    home.json(&["archive", "--purge", "0s", "--include-archives"]);
    home.run(&["restore", "--run", "last"])
        .exits(1)
        .says("purged");
}

#[test]
fn after_a_purge_restore_does_not_reach_back_and_archive_a_live_chat() {
    let home = Home::new();
    let session = home
        .state
        .add(KEY, Conversation::aged("chat", 30 * DAY).turns(5));
    for step in [
        &["archive"][..],
        &["restore", "chat"],
        &["cleanup", "--keep", "2"],
        &["archive", "--purge", "0s"],
    ] {
        home.json(step);
    }
    home.run(&["restore", "chat"]).exits(2);
    assert!(session.path.exists());
}

#[test]
fn a_purge_of_one_agent_leaves_the_backups_of_another() {
    let home = Home::new();
    home.state
        .add("agent:main:a", &Conversation::with_turns("a", 5));
    home.state
        .add("agent:ops:b", &Conversation::with_turns("main", 5));
    home.json(&["cleanup", "--keep", "2"]);
    assert_eq!(
        list(&home.json(&["archive", "--purge", "0s", "--agent", "main"])["purged"]).len(),
        1
    );
    assert_eq!(
        ids_with(&home.json(&["restore", "agent:ops:b"]), "restored"),
        ["main"]
    );
}

#[test]
fn backups_on_another_disk_outlive_a_purge_without_that_disk_and_a_purge_of_a_copy() {
    let home = Home::new();
    let session = home.state.add(KEY, &Conversation::with_turns("chat", 5));
    let (original, disk, moved) = (
        session.text(),
        home.path.join("disk"),
        home.path.join("moved"),
    );
    home.json(&["cleanup", "--keep", "2", "--backup-dir", arg(&disk)]);
    let copy = home.path.join("copy");
    assert!(
        home.program("cp")
            .arg("-R")
            .args([&home.state.root, &copy])
            .status()
            .unwrap()
            .success()
    );
    home.json(&["archive", "--purge", "0s", "--state-dir", arg(&copy)]);
    fs::rename(&disk, &moved).unwrap();
    home.json(&["archive", "--purge", "0s"]);
    home.json(&["restore", "chat", "--backup-dir", arg(&moved)]);
    assert_eq!(session.text(), original);
}

#[test]
fn a_damaged_catalogue_keeps_its_whole_items() {
    let home = Home::new();
    for id in ["one", "two"] {
        home.state.add(&format!("agent:main:{id}"), &idle(id));
    }
    home.json(&["archive"]);
    let catalogue = archived_dir(&home).join("archived_sessions.json");
    let whole = fs::read(&catalogue).unwrap();
    fs::write(&catalogue, &whole[..whole.len() - 40]).unwrap();
    home.state.add("agent:main:three", &idle("three"));
    home.run(&["archive"]).exits(1).says("damaged");
    assert_eq!(
        ids_with(&home.json(&["restore", "one", "three"]), "restored").len(),
        2
    );
}

#[test]
fn an_index_that_archive_has_emptied_is_still_sound() {
    let home = Home::new();
    home.state.add(KEY, &idle("chat"));
    home.state
        .add_unindexed("main", "young.jsonl", &Conversation::with_turns("young", 2));
    home.json(&["archive"]);
    assert_eq!(row(&home.json(&["scan"]), "young")["live"], false);
    home.run(&["doctor"]).exits(0);
}

#[test]
fn a_transcript_that_another_agents_entry_names_is_not_archived() {
    let home = Home::new();
    home.state
        .add("agent:main:main", &Conversation::with_turns("own", 1));
    let path = home
        .state
        .add_unindexed("main", "lent.jsonl", &idle("lent"));
    home.state.set_entry(
        "agent:ops:main",
        json!({"sessionId": "lent", "sessionFile": path}),
    );
    home.json(&["archive"]);
    assert!(path.exists());
}

#[test]
fn a_branch_without_an_answer_is_not_all_that_a_trim_leaves() {
    let mut conversation = Conversation::new("chat");
    let question = conversation.user("first").last_id();
    conversation.assistant("one").turns(5).rewind(&question);
    let home = Home::new();
    let session = home.state.add(KEY, &conversation);
    assert_eq!(
        row(&home.json(&["cleanup", "--keep", "6"]), "chat")["outcome"],
        "unchanged"
    );
    assert_eq!(session.text(), conversation.jsonl());
}

#[test]
fn undoing_keeps_what_has_changed_around_a_messages_array_and_joins_no_other_conversation() {
    let document = |model: &str, said: &[&str]| {
        let turn = |(at, text): (usize, &&str)| json!({"role": if at % 2 == 0 { "user" } else { "assistant" }, "content": text});
        let system = json!({"role": "system", "content": "be brief"});
        let messages: Vec<_> = [system]
            .into_iter()
            .chain(said.iter().enumerate().map(turn))
            .collect();
        json!({"model": model, "messages": messages}).to_string()
    };
    let home = Home::new();
    let path = home.state.write(
        "notes.session.json",
        document("a", &["q1", "a1", "q2", "a2"]),
    );
    let run = home.json(&["cleanup", "--keep", "2"])["run"]
        .as_str()
        .unwrap()
        .to_owned();

    fs::write(&path, document("a", &["other", "talk"])).unwrap();
    home.run(&["restore", "--run", &run]).exits(3);
    fs::write(&path, document("b", &["q2", "a2", "q3", "a3"])).unwrap();
    home.json(&["restore", "--run", &run]);
    assert_eq!(
        fs::read_to_string(path).unwrap(),
        document("b", &["q1", "a1", "q2", "a2", "q3", "a3"])
    );
}

#[test]
fn a_turn_that_only_its_entry_shows_holds_back_both_archive_and_restore() {
    let home = Home::new();
    home.state.add(KEY, &idle("chat"));
    let turn = json!({"restartRecoveryDeliveryRunId": "run", "updatedAt": clock::ago(DAY / 86_400), "sendPolicy": "allow"});
    home.state.edit_entry(KEY, turn.clone());
    home.run(&["archive", "chat", "--wait", "0s"]).exits(3);
    home.state.edit_entry(
        KEY,
        json!({"restartRecoveryDeliveryRunId": null, "updatedAt": clock::ago(30 * DAY)}),
    );
    home.json(&["archive", "chat"]);
    home.state.edit_entry(KEY, turn);
    home.run(&["restore", "chat", "--wait", "0s"])
        .exits(3)
        .says("busy");
}
