//! `scan`: what is here, largest first, with nothing written.
use serde_json::json;

use crate::{
    cleanup::sized,
    common::{
        Conversation, DAY, Home, Snapshot, Store, clock, fixture,
        home::{ids, list, number, row, text},
        store::KEY,
    },
};

#[test]
fn a_session_has_every_documented_field() {
    let conversation = Conversation::with_turns("chat", 3);
    let home = Home::new();
    let session = home.state.add(KEY, &conversation);
    let report = home.json(&["scan"]);
    let expected = json!({
        "agent": "main", "id": "chat", "keys": [KEY], "store": "file", "path": session.path, "live": true,
        "bytes": session.bytes().len(), "records": 7, "tier": null,
    });
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(row(&report, "chat").get(name), Some(value), "{name}");
    }
    let last_active = clock::parse(text(&row(&report, "chat")["last_active"])).unwrap();
    assert_eq!(last_active / 1_000, conversation.time / 1_000);
    assert_eq!(
        (&report["leftovers"], &report["errors"]),
        (&json!([]), &json!([]))
    );
}

#[test]
fn sessions_of_every_agent_come_largest_first() {
    for (home, store) in Store::each() {
        for (key, id, turns) in [
            ("agent:main:a", "small", 1),
            ("agent:ops:b", "large", 9),
            ("agent:main:c", "middle", 4),
        ] {
            store.add(&home.state, key, &Conversation::with_turns(id, turns));
        }
        assert_eq!(ids(&home.json(&["scan"])), ["large", "middle", "small"]);
    }
}

#[test]
fn a_tier_begins_one_byte_over_its_decimal_size() {
    let tier = |keep, slim| json!({"keep": keep, "slim": slim});
    let (first, second, third) = (
        tier(200, "none"),
        tier(100, "normal"),
        tier(50, "aggressive"),
    );
    let home = Home::new();
    let session = home.state.add(KEY, &Conversation::with_turns("chat", 1));
    let start = session.text();
    for (limit, at, over) in [
        (2_000_000, &json!(null), &first),
        (5_000_000, &first, &second),
        (10_000_000, &second, &third),
    ] {
        for (bytes, expected) in [(limit, at), (limit + 1, over)] {
            session.overwrite(start.replace(
                "question 1",
                &"x".repeat(bytes + "question 1".len() - start.len()),
            ));
            let report = home.json(&["scan"]);
            assert_eq!(
                (
                    number(&row(&report, "chat")["bytes"]),
                    &row(&report, "chat")["tier"]
                ),
                (bytes as u64, expected)
            );
        }
    }
}

#[test]
fn the_table_names_the_problem_session_and_the_next_command() {
    let home = Home::new();
    home.state.add(KEY, &sized("chat", 2_100_000));
    let run = home
        .run(&["scan"])
        .exits(0)
        .says("telegram:direct:42")
        .says("2.1 MB")
        .says("cleanup");
    assert!(!run.stdout.contains('\x1b'), "no colour in a pipe");
}

#[test]
fn an_unindexed_transcript_is_not_live() {
    let home = Home::new();
    home.state.add(KEY, &Conversation::with_turns("chat", 1));
    home.state.add_unindexed(
        "main",
        "orphan.jsonl",
        &Conversation::with_turns("orphan", 1),
    );
    let report = home.json(&["scan"]);
    assert_eq!(
        (
            &row(&report, "orphan")["live"],
            &row(&report, "orphan")["keys"]
        ),
        (&json!(false), &json!([]))
    );
}

#[test]
fn a_leftover_has_its_agent_kind_path_and_size() {
    let home = Home::new();
    let session = home.state.add(KEY, &Conversation::with_turns("chat", 1));
    let backup = home.state.write_aged(
        session.sibling(".bak-77-1700000000000"),
        "0123456789",
        30 * DAY,
    );
    let report = home.json(&["scan"]);
    let [leftover] = list(&report["leftovers"]) else {
        panic!("{report:#}")
    };
    assert_eq!(
        (&leftover["agent"], &leftover["path"], &leftover["bytes"]),
        (&json!("main"), &json!(backup), &json!(10))
    );
    assert!(!text(&leftover["kind"]).is_empty());
}

#[test]
fn an_empty_state_folder_is_nothing_to_do() {
    for command in ["scan", "cleanup", "archive"] {
        assert_eq!(Home::new().json(&[command])["sessions"], json!([]));
    }
}

#[test]
fn scanning_writes_nothing() {
    for name in fixture::ALL {
        let home = Home::with_fixture(name);
        let before = Snapshot::of(&home.path);
        home.json(&["scan"]);
        home.run(&["scan"]).exits(0).says("agent:main:main");
        before.assert_same(&Snapshot::of(&home.path));
    }
}

#[test]
fn control_characters_from_disk_never_reach_the_terminal() {
    let home = Home::new();
    home.state.add(
        "agent:main:\x1b[31mred\x07",
        &Conversation::with_turns("chat", 5),
    );
    for args in [
        &["scan"][..],
        &["cleanup", "--keep", "2"],
        &["archive", "chat"],
        &["restore", "--list"],
    ] {
        let run = home.run(args).exits(0).says("red");
        assert!(!run.stdout.contains(['\x1b', '\x07']), "{run}");
    }
}
