use std::{fs, os::unix::fs::symlink, thread};

use serde_json::json;

use super::*;
use crate::common::{
    Conversation, DAY, HOUR, State,
    home::{BINARY, arg},
    server::Server,
};

/// As 0.1.0 installed them.
fn released_lines(home: &Home) -> String {
    let program = shlex::try_quote(BINARY).unwrap();
    let folder = format!(
        "--queue 12h --quiet --state-dir {}",
        home.state.root.display()
    );
    format!(
        "0 2 * * 0 {program} archive {folder} --scheduled archive\n0 3 * * 0 {program} cleanup {folder} --scheduled cleanup\n"
    )
}

#[test]
fn by_default_it_prints_the_tasks_and_one_line_and_writes_nothing() {
    let home = Home::new();
    let printed = schedule(&home, &[])
        .exits(0)
        .stdout
        .replace(BINARY, "ocm")
        .replace(arg(&home.path), "~");
    insta::assert_snapshot!(printed, @r"
    # window   each run
    # idle     each run
    # archive  Sunday 02:00
    # cleanup  Sunday 03:00
    # doctor   hourly
    # summary  Sunday 03:00
    */10 * * * * ocm schedule --quiet --state-dir ~/.openclaw --run
    ");
    assert!(!home.path.join("crontab").exists() && !home.state.root.join("ocm").exists());
}

#[test]
fn flags_and_the_config_choose_the_tasks_and_their_times() {
    let home = Home::new();
    let configure = |schedule: &str| {
        home.state.write(
            "ocm/config.json5",
            format!("{{schedule: {{doctor: false, summary: false, archive: false, {schedule}}}}}"),
        )
    };
    configure("cleanup: '15 4 * * WED', window: false");
    assert_eq!(
        tasks(&home.json(&["schedule"]), "when"),
        ["idle -", "cleanup 15 4 * * wed"]
    );

    configure("cleanup: false, health: false");
    assert!(
        tasks(&home.json(&["schedule"]), "when").is_empty(),
        "no cleanup means none in the pauses either"
    );
    let report = home.json(&[
        "schedule",
        "--health",
        "--max-tokens",
        "9000",
        "--notify",
        "telegram:5",
    ]);
    assert_eq!(tasks(&report, "when"), ["health */30 * * * *", "window -"]);
    assert!(
        text(&report["lines"][0]["line"])
            .contains(" --health --max-tokens 9000 --notify telegram:5 ")
    );

    configure("health: '*/2 * * * *'");
    assert_eq!(home.json(&["schedule"])["lines"][0]["when"], "*/2 * * * *");
}

#[test]
fn a_time_that_cron_would_not_take_is_refused() {
    let home = Home::new();
    for time in [
        "0 0 3 * * 0",
        "0 3 L * *",
        "0 3 * * 5#2",
        "0 3 ? * 0",
        "61 3 * * 0",
        "0 3 30 2 *",
        "@reboot",
        "@daily\nid",
    ] {
        home.state.write(
            "ocm/config.json5",
            json!({"schedule": {"cleanup": time}}).to_string(),
        );
        home.run(&["schedule"]).exits(1).says("no crontab time");
    }
}

#[test]
fn the_archive_job_file_times_or_disables_the_archive_unless_the_config_does() {
    let home = Home::new();
    let job = |text: &str| home.state.write("cron/jobs/session-archive.json", text);
    job("{\r\n // weekly\r\n \"schedule\": \"30 1 * * 6\", \"tool\": \"session_archive\"}");
    home.run(&["schedule"])
        .says("archive  30 1 * * 6")
        .says("session-archive.json supplies");
    job(r#"{"schedule": {"kind": "cron", "expr": "45 1 * * 6"}}"#);
    home.run(&["schedule"]).says("archive  45 1 * * 6");
    job(r#"{"enabled": false}"#);
    assert_eq!(
        tasks(&home.json(&["schedule"]), "when")[2],
        "cleanup 0 3 * * 0"
    );
    home.state
        .write("ocm/config.json5", "{schedule: {archive: '@daily'}}");
    home.run(&["schedule"]).says("archive  @daily");
}

#[test]
fn install_and_remove_can_be_repeated_and_touch_only_this_folders_lines() {
    let home = Home::new();
    State::at(home.path.join(".openclaw-work")).configure(json!({}));
    let mine = "MAILTO=me\n\n# mine \r\n0 1 * * * ocm cleanup --keep 5";
    fs::write(home.path.join("crontab"), mine).unwrap();
    schedule(&home, &["--install", "--profile", "work"]).exits(0);
    let others = crontab(&home);
    assert!(others.starts_with(&format!("{mine}\n*/10 ")), "{others}");

    schedule(&home, &["--install", "--dry-run"])
        .exits(0)
        .says("would install 1 crontab line");
    assert_eq!(crontab(&home), others);
    fs::write(
        home.path.join("crontab"),
        others.clone() + &released_lines(&home),
    )
    .unwrap();
    schedule(&home, &["--status"])
        .exits(0)
        .says("--scheduled archive")
        .says("replaces them");
    schedule(&home, &["--install", "--health"])
        .exits(0)
        .says("in place of 2 crontab lines");
    schedule(&home, &["--install", "--health"])
        .exits(0)
        .says("already up to date");
    assert_eq!(
        crontab(&home)
            .strip_prefix(&others)
            .unwrap()
            .lines()
            .count(),
        1
    );

    home.state.write("ocm/config.json5", "{misspelt: 1}");
    schedule(&home, &["--remove"])
        .exits(0)
        .says("Removed 1 crontab line");
    schedule(&home, &["--remove"])
        .exits(0)
        .says("no line or timer");
    assert_eq!(crontab(&home), others);
}

#[test]
fn the_status_shows_the_line_and_each_tasks_last_and_next_run() {
    let home = Home::new();
    schedule(&home, &["--status"])
        .exits(0)
        .says("No crontab line or timer is installed.");
    schedule(&home, &["--install"]).exits(0);
    assert_silent(run_line(&home, &crontab(&home)));
    let status = schedule(&home, &["--status", "--json"]).exits(0).json();
    assert_eq!(
        status["installed"],
        json!([{"with": "cron", "entry": crontab(&home).trim()}])
    );
    assert_eq!(
        tasks(&status, "outcome"),
        [
            "window done",
            "idle done",
            "archive -",
            "cleanup -",
            "doctor done",
            "summary -"
        ]
    );
    let next = clock::parse(text(&status["tasks"][2]["next_run"])).unwrap();
    let next = chrono::DateTime::from_timestamp_millis(next).unwrap();
    assert_eq!(next.format("%a %T%.3f").to_string(), "Sun 02:00:00.000");
    schedule(&home, &["--status"])
        .says("Sunday 02:00")
        .says("never");
}

#[test]
fn a_crontab_that_cannot_be_read_is_not_overwritten() {
    let home = Home::new();
    let unreadable =
        r#"[ "$1" = -l ] && { echo "Permission denied" >&2; exit 1; }; cat > "$HOME/crontab""#;
    schedule_with(&home, unreadable, &["--install"])
        .exits(1)
        .says("Permission denied");
    assert!(!home.path.join("crontab").exists());
    let unwritable = r#"[ "$1" = -l ] || { echo "bad minute" >&2; exit 1; }"#;
    schedule_with(&home, unwritable, &["--install"])
        .exits(1)
        .says("bad minute");
    assert!(!home.state.root.join("ocm").exists());
}

#[test]
fn a_line_runs_in_silence_whatever_the_paths_hold_and_the_program_is_called() {
    let (home, gateway) = (Home::new(), Server::willing());
    let state = State::at(home.path.join(r#"100% it's "é" $HOME `id` \% \\ #;\"#));
    state.configure(json!({"gateway": {"port": gateway.port}}));
    let program = state.root.join("claw maint");
    symlink(BINARY, &program).unwrap();
    let mut install = home.program(&program);
    install.args([
        "schedule",
        "--install",
        "--health",
        "--state-dir",
        arg(&state.root),
    ]);
    Run::of(install.env("PATH", home.script("crontab", CRONTAB))).exits(0);

    let installed = crontab(&home);
    assert!(installed.contains("claw maint"), "{installed}");
    let run = run_line(&home, installed.lines().last().unwrap()).exits(0);
    assert_eq!((run.stdout + &run.stderr).as_str(), "");
    assert_eq!(state.log("health-check.jsonl").len(), 1);
    schedule(&home, &["--remove", "--state-dir", arg(&state.root)]).exits(0);
    assert_eq!(crontab(&home), "");
}

#[test]
fn a_path_that_cannot_stand_in_a_crontab_is_refused() {
    let home = Home::new();
    for (name, cause) in [
        ("a\n* * * * * id".to_owned(), "line break"),
        (vec!["%".repeat(200); 3].join("/"), "shorter path"),
    ] {
        let root = home.path.join(name);
        fs::create_dir_all(&root).unwrap();
        schedule(&home, &["--install", "--state-dir", arg(&root)])
            .exits(1)
            .says(cause);
    }
    assert!(!home.path.join("crontab").exists());
}

#[test]
fn the_health_line_finds_openclaw_and_its_config_without_this_shell() {
    let home = Home::new();
    let config = home.state.write("elsewhere.json", "{}");
    let mut command = home.command(&["schedule", "--recover", "--json"]);
    let report = Run::of(
        command
            .env("PATH", home.script("openclaw", ""))
            .env("OPENCLAW_CONFIG_PATH", &config),
    )
    .json();
    let line = text(&report["lines"][0]["line"]);
    assert!(
        line.contains(&format!(" PATH={}/bin:/usr/bin:/bin ", home.path.display())),
        "{line}"
    );
    assert!(
        line.contains(&format!(" OPENCLAW_CONFIG_PATH={} ", config.display())),
        "{line}"
    );
}

#[test]
fn no_secret_reaches_the_crontab() {
    let home = Home::new();
    let config = json!({
        "notify": ["https://hooks.example/SECRET", "telegram:5"],
        "health": {"url": "https://bot.example/?key=SECRET", "restart_command": "restart --key SECRET"},
    });
    home.state.write("ocm/config.json5", config.to_string());
    home.state
        .configure(json!({"channels": {"telegram": {"botToken": "1:SECRET"}}}));
    schedule(&home, &["--install", "--recover"]).exits(0);
    schedule(
        &home,
        &["--install", "--notify", "https://hooks.example/SECRET"],
    )
    .exits(2)
    .says("config.json5");
    assert!(!crontab(&home).contains("SECRET"));
}

#[test]
fn the_released_lines_started_together_both_do_their_work_in_silence() {
    let home = Home::new();
    home.state
        .write("ocm/config.json5", "{tiers: [{over: '10kB', keep: 4}]}");
    let large = home
        .state
        .add("agent:main:main", &Conversation::with_turns("large", 50));
    let idle = home
        .state
        .add("agent:main:old", &Conversation::idle_for("idle", 30 * DAY));
    let lines = released_lines(&home);
    thread::scope(|scope| {
        for line in lines.lines() {
            scope.spawn(|| {
                let run = run_line(&home, line).exits(0);
                assert_eq!((run.stdout + &run.stderr).as_str(), "");
            });
        }
    });
    assert_eq!(large.transcript().messages().len(), 4);
    assert!(!idle.path.exists());
}

#[test]
fn a_released_archive_line_rests_while_the_job_file_is_disabled() {
    let home = Home::new();
    let idle = home
        .state
        .add("agent:main:old", &Conversation::idle_for("idle", 30 * DAY));
    let lines = released_lines(&home);
    home.state
        .write("cron/jobs/session-archive.json", r#"{"enabled": false}"#);
    run_line(&home, lines.lines().next().unwrap()).exits(0);
    assert!(idle.path.exists());
}

#[test]
fn doctor_notices_a_schedule_that_has_stopped_even_after_a_cleanup_by_hand() {
    let home = Home::new();
    schedule(&home, &["--install", "--window", "--notify", "telegram:5"]).exits(0);
    let_pass(&home, HOUR);
    assert!(lapses(&home).is_empty());

    let_pass(&home, 3 * HOUR);
    home.run(&["cleanup"]).exits(0);
    let [lapse] = &lapses(&home)[..] else {
        panic!("{:?}", lapses(&home))
    };
    assert_eq!(
        (text(&lapse["check"]), text(&lapse["severity"])),
        ("schedule-stopped", "warning")
    );
    assert!(
        text(&lapse["fix"]).ends_with("schedule --install --window --notify telegram:5"),
        "{lapse}"
    );

    run_line(&home, &crontab(&home)).exits(0);
    assert!(lapses(&home).is_empty());
    let_pass(&home, 9 * DAY);
    assert_eq!(lapses(&home).len(), 1);
    schedule(&home, &["--remove"]).exits(0);
    assert!(lapses(&home).is_empty());
}

#[test]
fn doctor_notices_pasted_lines_that_keep_failing_or_being_killed() {
    let home = Home::new();
    let lines = released_lines(&home);
    let line = lines.lines().last().unwrap();
    let config = home.state.write("ocm/config.json5", "{misspelt: 1}");
    run_line(&home, line).exits(1);
    fs::remove_file(config).unwrap();
    assert!(lapses(&home).is_empty());

    let other_run = fs::File::open(&home.state.root).unwrap();
    other_run.lock().unwrap();
    for failures in [1, 2] {
        let mut queued = home
            .command(&["cleanup", "--scheduled", "cleanup"])
            .spawn()
            .unwrap();
        while record(&home, "cleanup")["running"] != true
            || record(&home, "cleanup")["failures_in_a_row"] != failures
        {
            assert!(queued.try_wait().unwrap().is_none());
            thread::sleep(Duration::from_millis(10));
        }
        queued.kill().unwrap();
        queued.wait().unwrap();
    }
    drop(other_run);
    assert_eq!(lapses(&home)[0]["check"], "schedule-failing");
    run_line(&home, line).exits(0);
    assert!(lapses(&home).is_empty());
}

#[test]
fn the_lines_of_a_state_folder_that_is_gone_can_still_be_removed() {
    let home = Home::new();
    schedule(&home, &["--install"]).exits(0);
    fs::remove_dir_all(&home.state.root).unwrap();
    schedule(&home, &["--remove", "--state-dir", arg(&home.state.root)])
        .exits(0)
        .says("Removed 1 crontab line");
    assert_eq!(crontab(&home), "");
}

#[test]
fn a_health_line_that_could_never_find_its_service_is_warned_of() {
    let home = Home::new();
    home.state
        .write("ocm/config.json5", "{health: {url: 'localhost/healthz'}}");
    schedule(&home, &["--health"])
        .exits(0)
        .says("every health check would fail: health.url");
}
