//! Bulk on disk, and the paths in OpenClaw's config.
use std::fs::{self, File};

use serde_json::json;

use super::{assert_healthy, doctor, found, run_fix};
use crate::common::{
    Conversation, DAY, Home, State, clock, conversation::log_lines, home::list, store::KEY,
};

#[test]
fn a_database_full_of_traces_is_cured_by_the_command_named() {
    let home = Home::new();
    let database = home.state.database("main");
    database
        .add("agent:main:main", &Conversation::idle_for("chat", 10 * DAY))
        .add_trace("chat", 120, 100_000, clock::ago(10 * DAY));
    run_fix(
        &home,
        &found(
            &home,
            "database-bloat",
            "warning",
            "trajectory_runtime_events (12.",
        ),
    );
    assert_healthy(&home);
}

#[test]
fn a_database_of_free_pages_is_named() {
    let home = Home::new();
    home.state
        .database("main")
        .execute("CREATE TABLE gone AS SELECT zeroblob(12000000); DROP TABLE gone");
    found(&home, "database-bloat", "warning", "free pages (1");
}

#[test]
fn a_database_that_is_large_with_history_is_no_bloat() {
    let home = Home::new();
    home.state.write("ocm/config.json5", "{tiers: []}");
    home.state.database("main").add(
        KEY,
        Conversation::new("chat")
            .turn(&[&log_lines(6_000_000)])
            .compaction("Logs were read.", None),
    );
    assert_healthy(&home);
}

#[test]
fn leftovers_and_backups_are_named_by_kind_once_they_are_bulky() {
    let home = Home::new();
    let session = home.state.add(KEY, &Conversation::with_turns("chat", 1));
    let leftover = home
        .state
        .write(session.sibling(".bak-1-1700000000000"), "small");
    assert_eq!(doctor(&home, &[])["findings"], json!([]));
    File::create(&leftover)
        .unwrap()
        .set_len(60_000_000)
        .unwrap();
    found(&home, "leftovers", "warning", "backup (60.0 MB)");
    fs::rename(
        leftover,
        home.state.write("ocm/backups/old/chat.jsonl.zst", ""),
    )
    .unwrap();
    let finding = found(&home, "leftovers", "info", "own backups take 60.0 MB");
    assert!(finding["fix"].as_str().unwrap().contains("--purge"));
}

#[test]
fn only_a_workspace_that_no_agent_uses_is_stray() {
    let home = Home::new();
    home.state.configure(json!({"agents": {"list": [
        {"id": "main"}, {"id": "ops"}, {"id": "docs", "workspace": "~/.openclaw/workspace-writing"},
    ]}}));
    fs::create_dir(home.path.join(".openclaw-dev")).unwrap();
    for name in [
        "workspace",
        "workspace-ops",
        "workspace-writing",
        "workspace-dev",
        "workspace-attestations",
    ] {
        home.state.write(format!("{name}/AGENTS.md"), "");
    }
    assert_healthy(&home);
    home.state.write("workspace-docs/MEMORY.md", "");
    run_fix(
        &home,
        &found(&home, "stray-workspace", "warning", "workspace-docs"),
    );
    assert_healthy(&home);
}

#[test]
fn a_config_path_into_another_state_folder_is_a_mismatch_but_a_profiles_own_workspace_is_not() {
    let home = Home::new();
    let profile = State::at(home.path.join(".openclaw-work"));
    profile.configure(json!({"agents": {
        "defaults": {"workspace": "~/.openclaw/workspace-work"},
        "list": [{"id": "main", "workspace": "~/projects"}, {"id": "ops", "agentDir": "~/.openclaw/agents/ops/agent"}],
    }}));
    let report = doctor(&home, &["--profile", "work"]);
    let [finding] = list(&report["findings"]) else {
        panic!("{report:#}")
    };
    assert_eq!(
        [&finding["check"], &finding["agent"]],
        ["profile-mismatch", "ops"]
    );
    let fix = format!(
        "openclaw --profile work config set 'agents.list[1].agentDir' {}/agents/ops/agent",
        profile.root.display()
    );
    assert_eq!(finding["fix"], fix);
}

#[test]
fn whatever_else_fills_the_folder_is_named_but_a_workspace_is_not() {
    let home = Home::new();
    for (path, bytes) in [
        ("logs/gateway.err.log", 600),
        ("logs/commands.log", 1),
        ("workspace/video.mp4", 900),
        ("media/a.png", 5),
    ] {
        File::create(home.state.write(path, ""))
            .unwrap()
            .set_len(bytes * 1_000_000)
            .unwrap();
    }
    let finding = found(
        &home,
        "disk-hog",
        "warning",
        "the largest is gateway.err.log (600.0 MB)",
    );
    assert_eq!(finding["bytes"], 601_000_000);
}
