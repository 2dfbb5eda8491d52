//! Naming sessions, and calls that are wrong.
use crate::common::{
    Conversation, Home, Store, Transcript,
    home::{arg, ids, ids_with},
};

fn three_sessions(home: &Home, store: Store) {
    for (key, id) in [
        ("agent:main:alpha", "4a1b-one"),
        ("agent:main:beta", "4a2c-two"),
        ("agent:ops:gamma", "9f00"),
    ] {
        store.add(&home.state, key, &Conversation::with_turns(id, 5));
    }
}

#[test]
fn a_key_an_id_or_a_unique_prefix_names_a_session() {
    for (home, store) in Store::each() {
        three_sessions(&home, store);
        for name in ["agent:main:alpha", "4a1b-one", "4a1"] {
            assert_eq!(ids(&home.json(&["scan", name])), ["4a1b-one"]);
        }
        let report = home.json(&["cleanup", "--keep", "2", "4a1", "9f", "agent:main:alpha"]);
        assert_eq!(
            (ids_with(&report, "cleaned"), ids(&report).len()),
            (vec!["4a1b-one", "9f00"], 2)
        );
    }
}

#[test]
fn a_whole_id_wins_over_a_longer_one_that_starts_with_it() {
    for (home, store) in Store::each() {
        store.add(
            &home.state,
            "agent:main:a",
            &Conversation::with_turns("chat", 1),
        );
        store.add(
            &home.state,
            "agent:main:b",
            &Conversation::with_turns("chat-2", 1),
        );
        assert_eq!(ids(&home.json(&["scan", "chat"])), ["chat"]);
    }
}

#[test]
fn a_path_names_a_transcript_or_all_in_a_folder() {
    let home = Home::new();
    three_sessions(&home, Store::Files);
    assert_eq!(
        ids(&home.json(&["scan", ".openclaw/agents/main/sessions/4a2c-two.jsonl"])),
        ["4a2c-two"]
    );
    let report = home.json(&[
        "cleanup",
        "--keep",
        "2",
        arg(&home.state.sessions_dir("main")),
    ]);
    assert_eq!(ids_with(&report, "cleaned"), ["4a1b-one", "4a2c-two"]);
}

#[test]
fn a_lone_transcript_is_cleaned_and_restored_with_no_state_folder_at_all() {
    let home = Home::bare();
    let original = Conversation::with_turns("lone", 5).jsonl();
    let path = home
        .state
        .write(home.path.join("downloads/lone.jsonl"), &original);
    let read = || std::fs::read_to_string(&path).unwrap();
    home.json(&["cleanup", "--keep", "2", arg(&path)]);
    assert_eq!(
        Transcript::parse(&read()).said(),
        ["question 5", "answer 5"]
    );
    home.json(&["restore", arg(&path)]);
    assert_eq!(read(), original);
}

#[test]
fn agent_narrows_before_or_after_the_subcommand() {
    for (home, store) in Store::each() {
        three_sessions(&home, store);
        assert_eq!(ids(&home.json(&["--agent", "ops", "scan"])), ["9f00"]);
        assert_eq!(
            ids(&home.json(&["cleanup", "--keep", "2", "--agent", "ops"])),
            ["9f00"]
        );
    }
}

#[test]
fn an_unknown_or_ambiguous_name_lists_near_matches_and_changes_nothing() {
    for (home, store) in Store::each() {
        three_sessions(&home, store);
        let before = home.state.snapshot();
        home.run(&["scan", "agent:main:alhpa"])
            .exits(2)
            .says("agent:main:alpha");
        home.run(&["cleanup", "--keep", "2", "9f00", "4a"])
            .exits(2)
            .says("4a1b-one")
            .says("4a2c-two");
        home.run(&["archive", "9f00", "nothing-like-it"])
            .exits(2)
            .says("nothing-like-it");
        home.run(&["restore", "nothing-like-it"])
            .exits(2)
            .says("nothing-like-it");
        home.run(&["cleanup", "--keep", "2", "--agent", "opps"])
            .exits(2)
            .says("opps");
        before.assert_same(&home.state.snapshot());
    }
}

#[test]
fn a_wrong_call_exits_2_with_a_message_and_changes_nothing() {
    let home = Home::new();
    three_sessions(&home, Store::Files);
    let before = home.state.snapshot();
    for call in [
        "",
        "tidy",
        "scan --profile a --state-dir b",
        "cleanup --keep many",
        "cleanup --keep=-1",
        "cleanup --slim=harsh",
        "cleanup --min-size huge",
        "cleanup --max-tokens lots",
        "cleanup --wait soon",
        "archive --threshold never",
        "archive --include-archives",
        "archive --purge 30d --list",
        "restore",
        "restore no-such-session",
    ] {
        let run = home.run(&call.split_whitespace().collect::<Vec<_>>());
        assert!(
            run.code == 2 && run.stdout.is_empty() && !run.stderr.is_empty(),
            "ocm {call}: {run}"
        );
    }
    before.assert_same(&home.state.snapshot());
}

#[test]
fn a_display_name_main_or_a_pattern_names_sessions() {
    for (home, store) in Store::each() {
        for (key, id, subject) in [
            ("agent:main:main", "home", ""),
            ("agent:ops:main", "work", ""),
            ("agent:main:telegram:group:-1", "family", "Família / Casa"),
            ("agent:main:telegram:group:-2", "impostor", "main"),
            ("agent:main:slack:channel:c1", "other", "fam"),
        ] {
            let chat = store.add(&home.state, key, &Conversation::with_turns(id, 1));
            chat.edit_entry(serde_json::json!({ "subject": subject }));
        }
        for (call, expected) in [
            (&["main"][..], &["home"][..]),
            (&["main", "--agent", "ops"], &["work"]),
            (&["FAMÍLIA / casa"], &["family"]),
            (&["slack:channel:c1"], &["other"]),
            (&["telegram:*"], &["family", "impostor"]),
            (&["agent:*:main"], &["home", "work"]),
        ] {
            let report = home.json(&[&["scan"], call].concat());
            let mut found = ids(&report);
            found.sort_unstable();
            assert_eq!(found, expected, "{call:?}");
        }
        home.run(&["scan", "fam"]).exits(2).says("ambiguous");
        home.run(&["scan", "discord:*"]).exits(2).says("no session");
    }
}

#[test]
fn a_pattern_does_not_archive_what_only_its_name_would() {
    let home = Home::new();
    three_sessions(&home, Store::Files);
    assert!(ids_with(&home.json(&["archive", "*"]), "archived").is_empty());
}
