//! The plugin as far as no gateway is needed: installing it, what is said without it, and reading what it leaves.
//! tests/gateway has its writes.
use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::{Value, json};

use crate::common::{
    Conversation, DAY, Database, Home, clock,
    home::{Run, ids, row, text},
    store::KEY,
};

const FILES: &str = "extensions/ocm";

fn home_with_chat() -> (Home, Database) {
    let home = Home::new();
    let database = home.state.database("main");
    database.add(KEY, Conversation::aged("chat", 30 * DAY).turns(10));
    (home, database)
}

fn status(home: &Home) -> Value {
    home.json_exiting(3, &["plugin", "status"])["gateways"][0].clone()
}

/// As a gateway does that runs this version of the plugin, and is then killed.
fn announce(home: &Home, version: &str) {
    let presence = json!({"plugin": version, "openclaw": "2027.1.1", "instance": "i"});
    home.state
        .write("ocm/jobs/gateway.json", presence.to_string());
}

/// The rows of a write through the plugin whose old rows are not dropped yet.
fn append_as_plugin(database: &Database, kept: &[Value]) {
    let time = clock::iso(clock::ago(29 * DAY));
    let cut =
        json!({"type": "reset", "id": format!("ocm-cut-{}", kept.len() + 1), "timestamp": time});
    let padding = json!({"type": "custom", "customType": "ocm-padding", "id": "ocm-padding-0", "timestamp": time});
    let mut records = [&[cut, padding], kept].concat();
    let mut parent = database.transcript("chat").records.last().unwrap()["id"].clone();
    for record in &mut records {
        record["id"] = format!("{}~ocm0badc0de", text(&record["id"])).into();
        record["parentId"] = std::mem::replace(&mut parent, record["id"].clone());
    }
    database.append("chat", &records);
}

#[test]
fn without_openclaw_install_writes_private_files_and_names_the_step_that_is_left() {
    let (home, _) = home_with_chat();
    assert_eq!(status(&home)["status"], "not-installed");
    home.run(&["plugin", "install", "--dry-run"]).exits(0);
    assert!(!home.state.root.join(FILES).exists());

    home.run(&["plugin", "install"])
        .exits(3)
        .says("openclaw plugins enable ocm");
    let index = home.state.root.join(FILES).join("index.js");
    assert_eq!(
        fs::metadata(&index).unwrap().permissions().mode() & 0o777,
        0o600
    );
    assert!(text(&status(&home)["step"]).contains("start the gateway"));

    home.run(&["plugin", "remove"]).exits(0).says("Removed");
    assert!(!home.state.root.join(FILES).exists());
}

#[test]
fn an_install_that_openclaw_refuses_gives_its_reason_and_leaves_nothing() {
    let (home, _) = home_with_chat();
    let path = home.script(
        "openclaw",
        r#"test -f "$3/work.js" && echo "plugins are switched off" >&2; exit 1"#,
    );
    Run::of(home.command(&["plugin", "install"]).env("PATH", path))
        .exits(1)
        .says("plugins are switched off");
    for folder in [FILES, "ocm/plugin"] {
        assert!(!home.state.root.join(folder).exists());
    }
}

#[test]
fn a_file_store_needs_none_and_another_plugin_of_that_name_is_left() {
    let home = Home::new();
    home.state.add(KEY, &Conversation::with_turns("chat", 2));
    home.run(&["plugin", "install"])
        .exits(0)
        .says("need no plugin");
    home.run(&["plugin", "status"])
        .exits(3)
        .says("need no plugin");
    assert!(!home.state.root.join(FILES).exists());

    let (home, _) = home_with_chat();
    let manifest = home
        .state
        .write(format!("{FILES}/openclaw.plugin.json"), "{}");
    for action in ["install", "remove"] {
        home.run(&["plugin", action])
            .exits(1)
            .says("another plugin");
    }
    assert_eq!(fs::read(manifest).unwrap(), b"{}");
}

#[test]
fn a_plugin_of_another_version_is_noticed_and_given_no_job() {
    let (home, database) = home_with_chat();
    home.state.write("ocm/config.json5", "{writer: 'plugin'}");
    announce(&home, "earlier");
    let before = database.rows();
    assert_eq!(status(&home)["status"], "other-version");
    home.run(&["cleanup", "--keep", "4"])
        .exits(1)
        .says("plugin install");
    assert_eq!(database.rows(), before);
}

#[test]
fn a_job_that_no_gateway_takes_is_withdrawn() {
    let (home, _) = home_with_chat();
    announce(
        &home,
        text(&home.json_exiting(3, &["plugin", "status"])["version"]),
    );
    assert_eq!(status(&home)["status"], "silent");
    assert_eq!(
        fs::read_dir(home.state.root.join("ocm/jobs"))
            .unwrap()
            .count(),
        1
    );
}

#[test]
fn a_later_schema_is_read_without_the_columns_and_tables_that_reading_does_not_need() {
    let (home, database) = home_with_chat();
    let before = home.json(&["stats"])["totals"]["tokens"].clone();
    let triggers: Vec<String> = database.column("SELECT name FROM sqlite_schema WHERE type = 'trigger' OR (type = 'index' AND sql LIKE '%entry_valid%')", []);
    for name in triggers {
        database.execute(&format!(
            "DROP TRIGGER IF EXISTS {name}; DROP INDEX IF EXISTS {name}"
        ));
    }
    database.execute(
        "PRAGMA foreign_keys = OFF; PRAGMA user_version = 42; DROP TABLE transcript_event_identities; DROP TABLE transcript_rewrite_watermarks;
         DROP TABLE session_transcript_index_state; ALTER TABLE session_nodes RENAME entry_valid TO validity;
         ALTER TABLE session_nodes RENAME status TO phase; ALTER TABLE transcript_events RENAME created_at TO made_at",
    );
    assert_eq!(row(&home.json(&["scan"]), "chat")["records"], 21);
    assert_eq!(home.json(&["stats"])["totals"]["tokens"], before);
    home.run(&["cleanup", "--keep", "4"])
        .exits(1)
        .says("plugin install");
}

#[test]
fn tables_that_are_not_understood_are_an_error_and_never_no_sessions() {
    for change in [
        "ALTER TABLE transcript_events RENAME TO events; ALTER TABLE session_nodes RENAME TO nodes; ALTER TABLE session_windows RENAME TO windows",
        "ALTER TABLE transcript_events RENAME event_json TO body",
        "PRAGMA ignore_check_constraints = ON; UPDATE transcript_events SET event_json = NULL WHERE seq = 3",
        "DELETE FROM transcript_events",
    ] {
        let (home, database) = home_with_chat();
        database.edit_entry(KEY, json!({"totalTokens": 900, "totalTokensFresh": true}));
        database.execute(&format!("PRAGMA user_version = 42; {change}"));
        for command in ["scan", "stats", "cleanup"] {
            home.run(&[command])
                .exits(1)
                .says("does not understand")
                .says("plugin install");
        }
    }
}

#[test]
fn a_later_release_with_no_store_here_is_an_error_and_never_no_sessions() {
    for (release, code) in [("2026.9.6", 0), ("2026.10.1", 1), ("2027.1.1-beta.2", 1)] {
        let home = Home::new();
        home.state
            .configure(json!({"meta": {"lastTouchedVersion": release}}));
        let run = home.run(&["scan"]).exits(code);
        assert_eq!(run.stderr.contains("plugin install"), code == 1, "{run}");
        home.state.database("main");
        home.run(&["scan"]).exits(0);
    }
}

#[test]
fn rows_that_wait_to_be_dropped_are_no_part_of_the_session_and_sql_can_take_over() {
    let (home, database) = home_with_chat();
    let kept = database.transcript("chat").records[15..].to_vec();
    append_as_plugin(&database, &kept);
    assert_eq!(row(&home.json(&["scan"]), "chat")["records"], 7);

    let report = home.json(&["cleanup", "--keep", "4", "--no-digest"]);
    assert_eq!(row(&report, "chat")["writer"], "sql");
    home.run(&["restore", "chat"]).exits(0);
    let ids_of = |records: &[Value]| -> Vec<_> {
        records.iter().map(|record| record["id"].clone()).collect()
    };
    assert_eq!(
        ids_of(&database.transcript("chat").records[1..]),
        ids_of(&kept)
    );
    database.assert_sound();
}

#[test]
fn a_session_that_the_plugin_has_emptied_is_not_listed() {
    let (home, database) = home_with_chat();
    append_as_plugin(&database, &[]);
    assert!(ids(&home.json(&["scan"])).is_empty());
}
