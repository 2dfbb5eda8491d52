use std::{fs, os::unix::fs::symlink, thread, time::Duration};

use serde_json::{Value, json};

use crate::common::{
    Conversation, DAY, Home, MINUTE, Run, State, clock,
    home::{BINARY, arg, list, text},
    server::Server,
};

const CRONTAB: &str = r#"case "$1" in
-l) cat "$HOME/crontab" 2>/dev/null || { echo "no crontab for you" >&2; exit 1; } ;;
-) cat > "$HOME/crontab" ;;
*) exit 64 ;;
esac"#;

/// Runs `ocm schedule` with a `crontab` program that keeps its table in `~/crontab`.
fn schedule(home: &Home, args: &[&str]) -> Run {
    schedule_with(home, CRONTAB, args)
}

fn schedule_with(home: &Home, crontab: &str, args: &[&str]) -> Run {
    Run::of(
        home.command(&["schedule"])
            .args(args)
            .env("PATH", home.script("crontab", crontab)),
    )
}

fn crontab(home: &Home) -> String {
    fs::read_to_string(home.path.join("crontab")).unwrap()
}

fn times(report: &Value) -> Vec<String> {
    list(&report["lines"])
        .iter()
        .map(|line| format!("{} {}", text(&line["task"]), text(&line["when"])))
        .collect()
}

/// Runs a line as Debian's cron does: a backslash escapes `%` and itself, and a bare `%` ends the command.
fn run_line(home: &Home, line: &str) -> Run {
    let mut characters = line.splitn(6, ' ').last().unwrap().chars().peekable();
    let mut command = String::new();
    while let Some(next) = characters.next_if(|&next| next != '%') {
        command.push(
            characters
                .next_if(|after| next == '\\' && "%\\".contains(*after))
                .unwrap_or(next),
        );
    }
    Run::of(home.program("/bin/sh").arg("-c").arg(command))
}

#[test]
fn by_default_it_prints_the_two_sunday_lines_and_writes_nothing() {
    let home = Home::new();
    let folder = format!(
        "--queue 12h --quiet --state-dir {}",
        home.state.root.display()
    );
    let program = shlex::try_quote(BINARY).unwrap();
    let expected = format!(
        "0 2 * * 0 {program} archive {folder} --scheduled archive\n0 3 * * 0 {program} cleanup {folder} --scheduled cleanup\n"
    );
    assert_eq!(schedule(&home, &[]).exits(0).stdout, expected);
    assert!(!home.path.join("crontab").exists() && !home.state.root.join("ocm").exists());
}

#[test]
fn flags_and_the_config_choose_the_tasks_and_their_times() {
    let home = Home::new();
    home.state.write(
        "ocm/config.json5",
        "{schedule: {archive: false, cleanup: '15 4 * * WED', health: false}}",
    );
    assert_eq!(times(&home.json(&["schedule"])), ["cleanup 15 4 * * wed"]);
    let report = home.json(&[
        "schedule",
        "--health",
        "--max-tokens",
        "9000",
        "--notify",
        "telegram:5",
    ]);
    assert_eq!(
        times(&report)[1..],
        ["health */30 * * * *", "window */10 * * * *"]
    );
    let window = text(&report["lines"][2]["line"]);
    assert!(
        window
            .contains("cleanup --due-within 15m --queue 5m --max-tokens 9000 --notify telegram:5"),
        "{window}"
    );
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
        .says("30 1 * * 6 /")
        .says("session-archive.json supplies");
    job(r#"{"schedule": {"kind": "cron", "expr": "45 1 * * 6"}}"#);
    home.run(&["schedule"]).says("45 1 * * 6 /");
    job(r#"{"enabled": false}"#);
    assert_eq!(times(&home.json(&["schedule"])), ["cleanup 0 3 * * 0"]);
    home.state
        .write("ocm/config.json5", "{schedule: {archive: '@daily'}}");
    assert_eq!(times(&home.json(&["schedule"]))[0], "archive @daily");
}

#[test]
fn install_and_remove_can_be_repeated_and_touch_only_this_folders_lines() {
    let home = Home::new();
    State::at(home.path.join(".openclaw-work")).configure(json!({}));
    fs::write(
        home.path.join("crontab"),
        "MAILTO=me\n\n# mine \r\n0 1 * * * ocm cleanup --keep 5",
    )
    .unwrap();
    schedule(&home, &["--install", "--profile", "work"]).exits(0);
    let others = crontab(&home);
    assert!(
        others.starts_with("MAILTO=me\n\n# mine \r\n0 1 * * * ocm cleanup --keep 5\n0 2 "),
        "{others}"
    );

    schedule(&home, &["--install", "--dry-run"])
        .exits(0)
        .says("would install 2 lines");
    assert_eq!(crontab(&home), others);
    schedule(&home, &["--install", "--health"])
        .exits(0)
        .says("Installed 3 lines");
    schedule(&home, &["--install", "--health"])
        .exits(0)
        .says("already up to date");
    schedule(&home, &["--install"])
        .exits(0)
        .says("in place of 3 lines");
    assert_eq!(
        crontab(&home)
            .strip_prefix(&others)
            .unwrap()
            .lines()
            .count(),
        2
    );

    home.state.write("ocm/config.json5", "{misspelt: 1}");
    schedule(&home, &["--remove"])
        .exits(0)
        .says("Removed 2 lines");
    schedule(&home, &["--remove"])
        .exits(0)
        .says("no line for this state folder");
    assert_eq!(crontab(&home), others);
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
    let line = text(&report["lines"][2]["line"]);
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
fn the_weekly_lines_started_together_both_do_their_work_in_silence() {
    let home = Home::new();
    home.state
        .write("ocm/config.json5", "{tiers: [{over: '10kB', keep: 4}]}");
    let large = home
        .state
        .add("agent:main:main", &Conversation::with_turns("large", 50));
    let idle = home
        .state
        .add("agent:main:old", &Conversation::idle_for("idle", 30 * DAY));
    let lines = schedule(&home, &[]).stdout;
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
fn an_installed_archive_line_rests_while_the_job_file_is_disabled() {
    let home = Home::new();
    let idle = home
        .state
        .add("agent:main:old", &Conversation::idle_for("idle", 30 * DAY));
    let lines = schedule(&home, &[]).stdout;
    home.state
        .write("cron/jobs/session-archive.json", r#"{"enabled": false}"#);
    run_line(&home, lines.lines().next().unwrap()).exits(0);
    assert!(idle.path.exists());
}

#[test]
fn the_window_line_trims_only_the_session_of_a_job_about_to_run() {
    let home = Home::new();
    let [bound, other] = ["bound", "other"].map(|id| {
        home.state.add(
            &format!("agent:main:{id}"),
            &Conversation::with_turns(id, 200),
        )
    });
    let job = json!({
        "id": "report", "enabled": true, "sessionTarget": "session:agent:main:bound",
        "schedule": {"kind": "cron", "expr": "*/5 * * * *"}, "payload": {"kind": "agentTurn", "message": "report"},
    });
    home.state.write(
        "cron/jobs.json",
        json!({"version": 1, "jobs": [job]}).to_string(),
    );
    let lines = schedule(&home, &["--max-tokens", "500"]).stdout;
    let run = run_line(&home, lines.lines().last().unwrap()).exits(0);
    assert_eq!((run.stdout + &run.stderr).as_str(), "");
    assert!(bound.transcript().messages().len() < 400);
    assert_eq!(other.transcript().messages().len(), 400);
}

fn lapses(home: &Home) -> Vec<Value> {
    let report = home.json(&["doctor"]);
    list(&report["findings"])
        .iter()
        .filter(|finding| text(&finding["check"]).starts_with("schedule-"))
        .cloned()
        .collect()
}

fn record(home: &Home, task: &str) -> Value {
    serde_json::from_slice(
        &fs::read(home.state.root.join(format!("ocm/schedule/{task}.json"))).unwrap(),
    )
    .unwrap()
}

fn backdate_install(home: &Home, task: &str, age: Duration) {
    let mut record = record(home, task);
    record["installed"] = clock::iso(clock::ago(age)).into();
    home.state
        .write(format!("ocm/schedule/{task}.json"), record.to_string());
}

#[test]
fn doctor_notices_a_schedule_that_has_stopped_even_after_a_run_by_hand() {
    let home = Home::new();
    schedule(&home, &["--install", "--recover", "--notify", "telegram:5"]).exits(0);
    backdate_install(&home, "cleanup", DAY);
    backdate_install(&home, "health", 80 * MINUTE);
    assert!(lapses(&home).is_empty());

    backdate_install(&home, "cleanup", 9 * DAY);
    home.run(&["cleanup"]).exits(0);
    let [lapse] = &lapses(&home)[..] else {
        panic!("{:?}", lapses(&home))
    };
    assert_eq!(
        (text(&lapse["check"]), text(&lapse["severity"])),
        ("schedule-stopped", "warning")
    );
    assert!(
        text(&lapse["fix"]).ends_with("schedule --install --recover --notify telegram:5"),
        "{lapse}"
    );

    run_line(&home, crontab(&home).lines().nth(1).unwrap()).exits(0);
    assert!(lapses(&home).is_empty());
    backdate_install(&home, "health", 130 * MINUTE);
    assert_eq!(lapses(&home).len(), 1);
    schedule(&home, &["--remove"]).exits(0);
    assert!(lapses(&home).is_empty());
}

#[test]
fn doctor_notices_pasted_lines_that_keep_failing_or_being_killed() {
    let home = Home::new();
    let lines = schedule(&home, &[]).stdout;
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
        .says("Removed 2 lines");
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
