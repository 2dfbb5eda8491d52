//! The report as a whole: its order, its grouping and its scope.
use serde_json::{Value, json};

use super::{alarms, doctor};
use crate::common::{
    Conversation, HOUR, Home, Store, fixture,
    home::{arg, list},
};

fn with_gap(id: &str) -> Conversation {
    let mut chat = Conversation::with_turns(id, 2);
    chat.records[3]["parentId"] = json!("gone");
    chat
}

#[test]
fn a_healthy_state_folder_has_no_finding_and_is_left_as_it_is() {
    for (home, _) in Store::each_with(Conversation::new("chat").tool_turns(3, &["out"])) {
        let before = home.state.snapshot();
        assert_eq!(doctor(&home, &[])["findings"], json!([]));
        home.run(&["doctor", "--fix"])
            .exits(0)
            .says("No errors or warnings in 1 session");
        assert_eq!(home.run(&["doctor", "--quiet"]).exits(0).stdout, "");
        before.assert_same(&home.state.snapshot());
    }
}

#[test]
fn a_real_gateways_folder_raises_no_false_alarm_where_it_was_written_or_mounted_elsewhere() {
    for version in fixture::ALL.into_iter().chain(fixture::OLDER_SCHEMAS) {
        let home = Home::with_fixture(version);
        assert_only_the_planted_job_alarms(&doctor(&home, &[]));
        let mount = home.path.join("mount");
        std::fs::rename(&home.state.root, &mount).unwrap();
        assert_only_the_planted_job_alarms(&doctor(&home, &["--state-dir", arg(&mount)]));
    }
}

#[track_caller]
fn assert_only_the_planted_job_alarms(report: &Value) {
    assert_ne!(report["sessions_checked"], 0);
    for finding in list(&report["findings"]) {
        let is_planted = finding["job_name"] == "queue-watch";
        assert!(is_planted || finding["severity"] == "info", "{finding:#}");
    }
}

#[test]
fn the_worst_comes_first_and_800_of_a_kind_make_one_line() {
    let home = Home::new();
    let session = home
        .state
        .add("agent:main:\u{1b}[2Jchat", &with_gap("chat"));
    for number in 0..800 {
        home.state.write_aged(
            session.path.with_file_name(format!("{number}.jsonl.lock")),
            "{}",
            HOUR,
        );
    }
    let run = home.run(&["doctor"]).exits(3).says("800 of these");
    assert!(
        run.stdout
            .lines()
            .nth(2)
            .is_some_and(|line| line.starts_with("error"))
            && run.stdout.lines().count() < 10
            && !run.stdout.contains('\u{1b}'),
        "{run}"
    );
    assert_eq!(
        home.run(&["doctor", "--all"])
            .stdout
            .matches("stale-lock")
            .count(),
        800
    );

    let report = doctor(&home, &[]);
    assert_eq!(list(&report["findings"]).len(), 801);
    for field in [
        "check", "severity", "agent", "session", "job", "message", "fix",
    ] {
        assert!(
            list(&report["findings"])
                .iter()
                .all(|finding| finding.get(field).is_some()),
            "{field}"
        );
    }
}

#[test]
fn a_name_or_an_agent_narrows_the_checks_and_the_repairs() {
    let home = Home::new();
    for (key, id) in [
        ("agent:main:a", "a"),
        ("agent:main:b", "b"),
        ("agent:ops:c", "c"),
    ] {
        home.state.add(key, &with_gap(id));
    }
    doctor(&home, &["--fix", "agent:main:a"]);
    doctor(&home, &["--fix", "--agent", "ops"]);
    let report = doctor(&home, &[]);
    assert_eq!(
        (alarms(&report), &report["findings"][0]["session"]),
        (vec!["broken-chain"], &json!("b"))
    );
}

#[test]
fn a_file_that_cannot_be_read_is_an_error_and_the_rest_is_still_repaired() {
    let home = Home::new();
    home.state.add("agent:main:a", &with_gap("a"));
    home.state
        .add("agent:main:b", &with_gap("b"))
        .overwrite(b"\xFF\xFEa\0");

    let report = home.json_exiting(1, &["doctor", "--fix"]);
    assert_eq!(
        (
            list(&report["errors"]).len(),
            &report["repairs"][0]["outcome"]
        ),
        (1, &json!("repaired"))
    );
}

#[test]
fn flags_that_make_no_sense_together_are_a_wrong_call() {
    let home = Home::new();
    for args in [
        &["--isolate"][..],
        &["--max-tokens", "5"],
        &["--job", "a", "chat"],
    ] {
        home.run(&[&["doctor"], args].concat()).exits(2);
    }
}

#[test]
fn a_broken_config_is_a_finding_and_the_rest_is_still_repaired() {
    let home = Home::new();
    home.state.add("agent:main:a", &with_gap("a"));
    home.state.write("workspace-ops/AGENTS.md", "");
    home.state.write("openclaw.json", "{agents: [");
    assert_eq!(alarms(&doctor(&home, &[])), ["bad-config", "broken-chain"]);
    assert_eq!(alarms(&doctor(&home, &["--fix"])), ["bad-config"]);
}

#[test]
fn no_cleanup_is_advised_for_a_mirror_or_a_store_that_cannot_be_written() {
    let large = super::sized("chat", 170_000);
    for (home, chat) in Store::each_with(&large) {
        assert_eq!(alarms(&doctor(&home, &[])), ["context-full"]);
        chat.edit_entry(json!({"agentHarnessId": "codex"}));
        assert_eq!(doctor(&home, &[])["findings"], json!([]));
    }
    let home = Home::new();
    home.state.write("ocm/config.json5", "{writer: 'plugin'}");
    Store::Sqlite.add(
        &home.state,
        "agent:main:small",
        &Conversation::with_turns("small", 1),
    );
    super::found(&home, "cannot-write", "info", "plugin");
    Store::Sqlite.add(&home.state, "agent:main:large", &large);
    super::found(&home, "cannot-write", "warning", "plugin");
    let fix = super::found(&home, "context-full", "warning", "")["fix"].to_string();
    assert!(
        fix.starts_with("\"First") && fix.contains("plugin install"),
        "{fix}"
    );
}
