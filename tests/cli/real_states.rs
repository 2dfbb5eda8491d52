//! The state folders that real gateways wrote, and the sample, through each command and back.
use serde_json::Value;

use crate::common::{
    DAY, Home, Run, Store, fixture,
    home::{arg, ids_with, list, row, text},
    promises::{self, Rule},
};

const MAIN: &str = "agent:main:main";

fn each_gateways_folder(age: std::time::Duration) -> impl Iterator<Item = (Home, Store)> {
    fixture::ALL
        .into_iter()
        .chain(fixture::OLDER_SCHEMAS)
        .map(move |name| {
            println!("fixture: {name}");
            let store = if [fixture::OLD_FILES, fixture::NEW_FILES].contains(&name) {
                Store::Files
            } else {
                Store::Sqlite
            };
            (Home::with_fixture_aged(name, age), store)
        })
}

#[test]
fn scan_counts_the_records_of_the_main_session() {
    for (home, store) in each_gateways_folder(DAY) {
        let main = store.chat(&home.state, MAIN);
        assert_eq!(
            row(&home.json(&["scan"]), main.id())["records"],
            main.transcript().records.len()
        );
    }
}

#[test]
fn every_live_session_is_cleaned_as_promised_and_restored_exactly() {
    for keep in [3, 10, 40] {
        for (home, store) in each_gateways_folder(DAY) {
            let original = home.state.snapshot().restorable();
            let scan = home.json(&["scan"]);
            let live = list(&scan["sessions"])
                .iter()
                .filter(|session| session["live"] == true);
            let chat_of = |session: &Value| store.chat(&home.state, text(&session["keys"][0]));
            let chats: Vec<_> = live
                .map(chat_of)
                .map(|chat| (chat.transcript(), chat))
                .collect();
            let report = home.json(&["cleanup", "--slim", "--keep", &keep.to_string()]);
            assert_eq!(
                row(&report, store.chat(&home.state, MAIN).id())["outcome"],
                "cleaned"
            );
            for (before, chat) in chats {
                promises::assert_kept(
                    &before,
                    &chat.transcript(),
                    Rule {
                        keep: Some(keep),
                        slims: true,
                    },
                );
                chat.assert_sound();
            }
            home.json(&["restore", "--run", "last"]);
            original.assert_same(&home.state.snapshot().restorable());
        }
    }
}

#[test]
fn archive_takes_old_cron_runs_but_no_main_or_bound_session_and_restore_gives_all_back() {
    for (home, store) in each_gateways_folder(30 * DAY) {
        let original = home.state.snapshot().restorable();
        let report = home.json(&["archive"]);
        assert!(!ids_with(&report, "archived").is_empty(), "{report:#}");
        let scan = home.json(&["scan"]);
        let keys = list(&scan["sessions"])
            .iter()
            .flat_map(|session| list(&session["keys"]))
            .map(text);
        let bound = keys
            .clone()
            .find(|key| key.ends_with(":queue-watch"))
            .expect("the bound session stays");
        for key in [MAIN, bound] {
            assert!(store.chat(&home.state, key).has_history(), "{key}");
            store.chat(&home.state, key).assert_sound();
        }
        home.json(&["restore", "--run", "last"]);
        original.assert_same(&home.state.snapshot().restorable());
    }
}

#[test]
fn a_named_main_session_is_archived_with_its_side_files_and_comes_back_exactly() {
    for (home, store) in each_gateways_folder(DAY) {
        let (original, main) = (
            home.state.snapshot().restorable(),
            store.chat(&home.state, MAIN),
        );
        home.json(&["archive", MAIN]);
        assert!(!main.has_history());
        assert!(
            !home
                .state
                .snapshot()
                .files
                .keys()
                .any(|path| arg(path).contains(main.id()))
        );
        home.json(&["restore", MAIN]);
        original.assert_same(&home.state.snapshot().restorable());
    }
}

#[test]
fn a_plain_copy_of_the_sample_has_one_session_to_clean() {
    let home = Home::bare();
    Run::of(
        home.program("cp")
            .args(["-R", arg(&fixture::path("sample")), ".openclaw"]),
    )
    .exits(0);
    let original = home.state.snapshot().restorable();
    assert_eq!(ids_with(&home.json(&["cleanup"]), "cleaned").len(), 1);
    home.json(&["restore", "--run", "last"]);
    original.assert_same(&home.state.snapshot().restorable());
}

/// Up to 2026.9.1, a chat without one fails for good after its next reset.
#[test]
fn with_the_oldest_schema_an_archived_chat_keeps_its_header() {
    let home = Home::with_fixture_aged(fixture::OLDER_SCHEMAS[0], 30 * DAY);
    let chat = Store::Sqlite.chat(&home.state, MAIN);
    let original = chat.jsonl();
    home.json(&["archive", MAIN]);
    assert_eq!(chat.jsonl().lines().next(), original.lines().next());
    assert!(!chat.has_history());
    assert!(!home.run(&["scan", "--json"]).stdout.contains(chat.id()));
    chat.assert_sound();
    home.json(&["restore", MAIN]);
    assert_eq!(chat.jsonl(), original);
}
