//! Finding the state folder and its sessions as OpenClaw does.
use std::path::Path;

use serde_json::json;

use crate::common::{
    Conversation, Home, Run, State,
    home::{arg, ids, ids_with, list, row},
    store::KEY,
};

/// A home with one session in each folder, whose id is that folder's name.
fn home_with(folders: &[&str]) -> Home {
    let home = Home::bare();
    for folder in folders {
        State::at(home.path.join(folder)).add(
            KEY,
            &Conversation::with_turns(&folder.replace(['.', '/'], ""), 5),
        );
    }
    home
}

fn found(home: &Home, variables: &[(&str, &str)], options: &[&str]) -> Vec<String> {
    let report = Run::of(
        home.command(&["scan", "--json"])
            .args(options)
            .envs(variables.iter().copied()),
    )
    .exits(0)
    .json();
    let mut ids: Vec<_> = ids(&report).into_iter().map(str::to_owned).collect();
    ids.sort();
    ids
}

#[test]
fn the_legacy_folder_is_used_only_where_the_usual_one_is_missing() {
    assert_eq!(
        found(&home_with(&[".openclaw", ".clawdbot"]), &[], &[]),
        ["openclaw"]
    );
    assert_eq!(found(&home_with(&[".clawdbot"]), &[], &[]), ["clawdbot"]);
}

#[test]
fn openclaws_variables_choose_the_folder_and_options_overrule_them() {
    let home = home_with(&[".openclaw", "other/.openclaw", "chosen", "given"]);
    let other = home.path.join("other");
    assert_eq!(
        found(&home, &[("OPENCLAW_HOME", arg(&other))], &[]),
        ["otheropenclaw"]
    );
    assert_eq!(
        found(&home, &[("OPENCLAW_STATE_DIR", "~/chosen")], &[]),
        ["chosen"]
    );
    assert_eq!(
        found(&home, &[("OPENCLAW_STATE_DIR", " ")], &[]),
        ["openclaw"]
    );
    assert_eq!(
        found(
            &home,
            &[("OPENCLAW_STATE_DIR", "~/chosen")],
            &["--state-dir", "given"]
        ),
        ["given"]
    );
}

#[test]
fn a_profile_is_a_suffix_and_the_default_has_none() {
    let home = home_with(&[".openclaw", ".openclaw-work", "unrelated"]);
    assert_eq!(found(&home, &[], &["--profile", "work"]), ["openclaw-work"]);
    assert_eq!(found(&home, &[], &["--profile", "default"]), ["openclaw"]);
    assert_eq!(
        found(&home, &[], &["--all-profiles"]),
        ["openclaw", "openclaw-work"]
    );
}

#[test]
fn all_profiles_are_cleaned_and_restored_in_one_report_each() {
    let home = home_with(&[".openclaw", ".openclaw-work"]);
    let both = ["openclaw", "openclaw-work"];
    assert_eq!(
        ids_with(
            &home.json(&["--all-profiles", "cleanup", "--keep", "2"]),
            "cleaned"
        ),
        both
    );
    assert_eq!(
        ids_with(
            &home.json(&["--all-profiles", "restore", "--run", "last"]),
            "restored"
        ),
        both
    );
}

#[test]
fn with_no_state_folder_the_message_says_where_it_looked() {
    let home = Home::bare();
    let run = home
        .run(&["scan"])
        .says(arg(&home.state.root))
        .says(".clawdbot")
        .says("--state-dir");
    assert_ne!(run.code, 0);
    assert_eq!(
        list(&home.json_exiting(run.code, &["cleanup"])["errors"]).len(),
        1
    );
    assert!(!home.state.root.exists());
}

#[test]
fn session_store_moves_the_index_whichever_config_names_it() {
    let config = "// JSON5\n{session: {store: '~/stores/{agentId}/index.json',}, agents: {list: [{id: 'main'}]}}";
    for name in [
        ".openclaw/openclaw.json",
        ".openclaw/clawdbot.json",
        "elsewhere.json5",
    ] {
        let home = Home::new();
        let conversation = Conversation::with_turns("moved", 5);
        let store = home.path.join("stores/main");
        home.state
            .write(store.join("moved.jsonl"), conversation.jsonl());
        let index = home.state.write(
            store.join("index.json"),
            json!({KEY: conversation.entry()}).to_string(),
        );
        let config = home.state.write(home.path.join(name), config);
        let variables = (name == "elsewhere.json5").then_some(("OPENCLAW_CONFIG_PATH", &config));
        let run = |args: &[&str]| {
            Run::of(home.command(args).arg("--json").envs(variables))
                .exits(0)
                .json()
        };
        assert_eq!(row(&run(&["scan"]), "moved")["keys"], json!([KEY]));
        assert_eq!(
            ids_with(&run(&["cleanup", "--keep", "2"]), "cleaned"),
            ["moved"]
        );
        assert!(
            !std::fs::read_to_string(index)
                .unwrap()
                .contains("totalTokens")
        );
    }
}

#[test]
fn the_index_and_not_the_file_name_says_which_session_a_file_is() {
    let home = Home::new();
    home.state.add_as(
        "agent:main:main",
        "before-reset.jsonl",
        &Conversation::with_turns("after-reset", 1),
    );
    home.state.add_as(
        "agent:main:group:topic:7",
        "thread-topic-7.jsonl",
        &Conversation::with_turns("thread", 1),
    );
    assert_eq!(found(&home, &[], &[]), ["after-reset", "thread"]);
}

#[test]
fn an_entry_with_no_session_file_means_the_file_named_after_its_id() {
    let home = Home::new();
    home.state.add(KEY, &Conversation::with_turns("chat", 1));
    home.state.edit_entry(KEY, json!({"sessionFile": null}));
    assert_eq!(row(&home.json(&["scan"]), "chat")["keys"], json!([KEY]));
}

#[test]
fn keys_that_share_a_file_are_one_session_and_all_lose_their_counters() {
    let home = Home::new();
    let keys = ["agent:main:cron:job", "agent:main:cron:job:run:1"];
    home.state.set_entry(
        keys[1],
        home.state
            .add(keys[0], &Conversation::with_turns("shared", 5))
            .entry(),
    );
    let report = home.json(&["scan"]);
    assert_eq!(
        (ids(&report), &row(&report, "shared")["keys"]),
        (vec!["shared"], &json!(keys))
    );
    home.json(&["cleanup", "--keep", "2"]);
    assert!(
        keys.iter()
            .all(|key| home.state.entry(key).get("totalTokens").is_none())
    );
}

#[test]
fn traces_checkpoints_and_backups_are_not_sessions_even_with_no_index() {
    let home = Home::new();
    let conversation = Conversation::with_turns("chat", 5);
    for name in [
        "chat.jsonl",
        "chat.trajectory.jsonl",
        "chat.checkpoint.8c653795-7b09-4b27-a2b9-c38c1c790850.jsonl",
        "chat.acp-stream.jsonl",
        "chat.jsonl.corrupt-1700000000000-ab12.jsonl",
        "chat.jsonl.reset.2026-01-02T07-19-03.035Z",
        "chat.jsonl.deleted.2026-01-02T07-19-03.035Z",
        "chat.jsonl.bak-12-1700000000000",
        "chat.jsonl.pre-doctor-1.bak",
        "archived/older.jsonl",
    ] {
        home.state.add_unindexed("main", name, &conversation);
    }
    assert_eq!(found(&home, &[], &[]), ["chat"]);
    let before = home.state.snapshot();
    home.json(&["cleanup", "--keep", "2"]);
    assert_eq!(
        before.differences(&home.state.snapshot()),
        [Path::new("agents/main/sessions/chat.jsonl")]
    );
}

#[test]
fn a_state_folder_reached_through_a_link_works() {
    let home = home_with(&["disk"]);
    std::os::unix::fs::symlink(home.path.join("disk"), &home.state.root).unwrap();
    let session = home
        .state
        .add("agent:main:linked", &Conversation::with_turns("linked", 5));
    assert_eq!(
        ids_with(&home.json(&["cleanup", "--keep", "2"]), "cleaned"),
        ["disk", "linked"]
    );
    assert!(session.entry().get("totalTokens").is_none());
}
