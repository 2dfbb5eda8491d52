use crate::common::{
    Conversation, DAY, Home, Run,
    home::{ids_with, text},
};

fn with_config(text: impl AsRef<[u8]>) -> Run {
    let home = Home::new();
    home.state.write("ocm/config.json5", text);
    home.run(&["schedule"])
}

#[test]
fn a_misspelt_key_is_named_with_its_file_and_line() {
    with_config("{\n  treshold: 3 }")
        .exits(1)
        .says("config.json5")
        .says("`treshold`")
        .says("line 2");
    with_config("{agents: {main: {teirs: []}}}")
        .exits(1)
        .says("`teirs`");
    with_config("{schedule: {helth: true}}")
        .exits(1)
        .says("`helth`");
    with_config("{tiers: [{over: '2MB', kep: 5}]}")
        .exits(1)
        .says("`kep`");
}

#[test]
fn values_that_would_do_harm_are_refused() {
    with_config("{tiers: [{over: 2, keep: 50}]}")
        .exits(1)
        .says("needs a unit");
    with_config("{tiers: [{over: '2MB', keep: 0}]}")
        .exits(1)
        .says("nonzero");
    with_config("{job_budgets: {daily: 0}}")
        .exits(1)
        .says("nonzero");
    with_config("{threshold: -1}").exits(1).says("no age");
    with_config("{version: 2}").exits(1).says("`version` 1");
}

#[test]
fn comments_crlf_and_a_bom_change_nothing() {
    with_config("\u{feff}// nightly\r\n{ schedule: { cleanup: '5 4 * * *', }, }\r\n")
        .exits(0)
        .says("daily 04:05");
    with_config("// nothing yet").exits(0).says("Sunday 03:00");
    with_config("").exits(0).says("Sunday 03:00");
}

#[test]
fn a_value_means_the_same_in_quotes_in_capitals_or_with_a_point() {
    for tier in [
        "keep: '10', slim: 'Normal'",
        "keep: 10.0, slim: ' normal '",
        "keep: 10, slim: true",
    ] {
        let home = Home::new();
        home.state
            .add("agent:main:main", &Conversation::with_turns("chat", 20));
        home.state.write(
            "ocm/config.json5",
            format!("{{version: '1', tiers: [{{over: '1kB', {tier}}}]}}"),
        );
        assert_eq!(
            home.json(&["scan"])["sessions"][0]["tier"],
            serde_json::json!({"keep": 10, "slim": "normal"})
        );
    }
    with_config("{schedule: {recover: 'True'}}")
        .exits(0)
        .says("# health");
    with_config("{\n\ntiers: [{over: '2MB', keep: 'ten'}]}")
        .exits(1)
        .says("no count")
        .says("line 3");
}

#[test]
fn a_config_nested_absurdly_deep_or_huge_is_refused() {
    with_config(format!("{{threshold: {}", "[".repeat(1_000_000)))
        .exits(1)
        .says("levels deep");
    with_config("{a:".repeat(1_000_000))
        .exits(1)
        .says("levels deep");
    with_config(" ".repeat(17_000_000))
        .exits(1)
        .says("at most 16");
}

#[test]
fn a_faulty_target_is_not_quoted() {
    let run = with_config("{notify: 'htps://hooks.example/SECRET'}")
        .exits(1)
        .says("`notify`");
    assert!(!run.stderr.contains("SECRET"), "{run}");
    for [command, flag] in [
        ["cleanup", "--notify"],
        ["schedule", "--notify"],
        ["health", "--url"],
    ] {
        let run = Home::new()
            .run(&[command, flag, "htps://hooks.example/SECRET"])
            .exits(2)
            .says(flag);
        assert!(!run.stderr.contains("SECRET"), "{run}");
    }
}

#[test]
fn the_example_in_the_manual_is_a_valid_config() {
    let page = include_str!("../../docs/config.md");
    let example = page
        .split("```json5\n")
        .nth(1)
        .and_then(|rest| rest.split("```").next())
        .unwrap();
    with_config(example).exits(0).says("# health");
}

#[test]
fn tiers_per_agent_rules_and_the_backup_folder_apply_and_flags_win() {
    let home = Home::new();
    let config =
        "{tiers: [{over: '10kB', keep: 10}], agents: {ops: {tiers: [{over: '10kB', keep: 20}]}},
                   leave_alone: ['*:diary'], backup_dir: '~/vault'}";
    home.state.write("ocm/config.json5", config);
    let sessions = [
        ("agent:main:main", "a"),
        ("agent:ops:main", "b"),
        ("agent:main:diary", "c"),
    ]
    .map(|(key, id)| home.state.add(key, &Conversation::with_turns(id, 50)));
    let lengths = || {
        sessions
            .each_ref()
            .map(|session| session.transcript().messages().len())
    };
    assert!(text(&home.json(&["cleanup"])["backup_dir"]).contains("/vault/"));
    assert_eq!(lengths(), [10, 20, 100]);
    assert!(
        text(&home.json(&["cleanup", "--keep", "4", "--backup-dir", "other"])["backup_dir"])
            .contains("/other/")
    );
    assert_eq!(lengths(), [4, 4, 100]);
}

#[test]
fn the_archives_threshold_is_the_flags_else_the_configs_else_the_job_files() {
    let home = Home::new();
    let idle = home
        .state
        .add("agent:main:old", &Conversation::idle_for("idle", 5 * DAY));
    let job = "\u{feff}{ // ours\r\n \"params\": {\"threshold_days\": 3, \"dry_run\": true}}";
    home.state.write("cron/jobs/session-archive.json", job);
    home.run(&["archive"])
        .exits(0)
        .says("would archive")
        .says("session-archive.json");
    assert!(idle.path.exists());
    home.state
        .write("ocm/config.json5", "{threshold: '2weeks'}");
    assert_eq!(home.json(&["archive"])["threshold_days"], 14);
    assert_eq!(
        ids_with(
            &home.json(&["archive", "--threshold", "4", "--no-dry-run"]),
            "archived"
        ),
        ["idle"]
    );
    assert!(!idle.path.exists());
}
