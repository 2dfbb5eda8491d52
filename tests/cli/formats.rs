//! What a released `ocm` has stored keeps opening. `fixtures/format-1` is never regenerated.
use std::fs;

use serde_json::json;

use crate::common::{
    Conversation, Home, fixture,
    home::{ids_with, list},
    snapshot::{assert_same_bytes, files_under},
    store::KEY,
};

const STORED: &str = "format-1";
const BOUND: &str = "agents/ops/sessions/1f7a673a-9836-43ae-b1c8-af9355cba420.jsonl";
const SCRATCH: &str = "b99ac7ff-573e-433b-bd8a-26cc2d5259a7";
const CRON_RUN: &str = "7058d946-6282-4a84-9753-5ce318e95b72";

/// Byte for byte, since its records hold digests.
fn home_with_format_1() -> Home {
    let home = Home::new();
    for source in files_under(&fixture::path(STORED)) {
        let name = source
            .strip_prefix(fixture::path(STORED))
            .unwrap()
            .to_str()
            .unwrap()
            .replace(".sqlite.zst", ".sqlite");
        home.state
            .write(&name, fixture::read(&format!("{STORED}/{name}")));
    }
    home
}

#[test]
fn backups_and_archives_of_format_1_come_back_whole() {
    let (home, original) = (home_with_format_1(), Home::new());
    let database = "agents/main/agent/openclaw-agent.sqlite";
    original.state.write(
        database,
        fixture::read(&format!("{}/{database}", fixture::SQLITE)),
    );
    assert_eq!(
        list(&home.json(&["restore", "--list"])["sessions"]).len(),
        6
    );

    assert_eq!(
        ids_with(
            &home.json(&["restore", "--run", "20270102-095827-179"]),
            "restored"
        )
        .len(),
        2
    );
    home.json(&["restore", CRON_RUN]);
    assert_same_bytes(
        fixture::read(&format!("{}/{BOUND}", fixture::NEW_FILES)),
        fs::read(home.state.root.join(BOUND)).unwrap(),
    );
    for id in [SCRATCH, CRON_RUN] {
        assert_eq!(
            home.state.database("main").jsonl(id),
            original.state.database("main").jsonl(id)
        );
    }
    home.state.database("main").assert_sound();
}

#[test]
fn a_ledger_of_format_1_still_gives_the_totals_from_before_its_runs() {
    let tokens =
        json!({"input": 151_093, "output": 1_917, "cache_read": 135_672, "cache_write": 0});
    assert_eq!(
        home_with_format_1().json(&["stats"])["totals"]["tokens"],
        tokens
    );
}

#[test]
fn a_later_format_is_named_and_never_overwritten() {
    let home = Home::new();
    home.state.add(KEY, &Conversation::with_turns("chat", 1));
    let later = r#"{"format":"ocm-archive","version":2,"items":{"other":"shape"}}"#;
    let catalogue = home.state.write(
        "agents/main/sessions/archived/archived_sessions.json",
        later,
    );
    home.state.write(
        "ocm/runs/20270101-000000-000.jsonl.zst",
        zstd::encode_all(&br#"{"run":{"version":2}}"#[..], 1).unwrap(),
    );
    home.run(&["archive", "chat"]).exits(1).says("newer ocm");
    assert_eq!(fs::read_to_string(catalogue).unwrap(), later);
    assert_eq!(
        home.run(&["restore", "--list"])
            .exits(1)
            .stderr
            .matches("newer ocm")
            .count(),
        2
    );
}
