use std::{fs, io::Write, net::TcpListener, path::PathBuf, thread, time::Duration};

use serde_json::{Value, json};

use crate::common::{
    Home, MINUTE, Run, State, clock,
    home::text,
    server::{Answer, Server},
    snapshot::files_under,
};

/// A gateway that is up while `~/up` exists.
fn gateway(home: &Home) -> Server {
    let up = home.path.join("up");
    let server = Server::new(move |_| {
        if up.exists() {
            Answer::ok()
        } else {
            Answer::HangUp
        }
    });
    home.state
        .configure(json!({"gateway": {"port": server.port}}));
    server
}

/// A Hub whose Space is in `stage` until it is restarted.
fn hub(stage: &'static str) -> Server {
    Server::new(move |seen| {
        let restarted = seen.iter().any(|request| request.line.starts_with("POST"));
        Answer::Json(
            200,
            json!({"stage": if restarted { "RUNNING" } else { stage }}),
        )
    })
}

fn recover_space(home: &Home, hub: &Server) -> Run {
    let mut command = home.command(&[
        "health",
        "--space",
        "acme/bot",
        "--recover",
        "--after",
        "0s",
    ]);
    Run::of(
        command
            .env("HF_ENDPOINT", &hub.url)
            .env("HF_TOKEN", "hf_SECRET"),
    )
}

fn actions(home: &Home) -> Vec<String> {
    home.state
        .log("health-check.jsonl")
        .iter()
        .map(|line| text(&line["action"]).to_owned())
        .collect()
}

fn outage_path(home: &Home) -> PathBuf {
    let files = files_under(&home.state.root.join("ocm/health"));
    files
        .into_iter()
        .find(|path| path.extension().is_some_and(|ending| ending == "json"))
        .unwrap()
}

fn backdate(home: &Home, field: &str, age: Duration) {
    let mut outage: Value = serde_json::from_slice(&fs::read(outage_path(home)).unwrap()).unwrap();
    outage[field] = clock::iso(clock::ago(age)).into();
    fs::write(outage_path(home), outage.to_string()).unwrap();
}

#[test]
fn a_sound_gateway_is_found_at_its_port_and_logged_in_silence() {
    let (home, gateway) = (Home::new(), Server::willing());
    home.state
        .configure(json!({"gateway": {"port": gateway.port}}));
    let run = home.run(&["health", "--quiet"]).exits(0);
    assert_eq!((run.stdout + &run.stderr).as_str(), "");
    assert_eq!(gateway.only_request().line, "GET /healthz");
    let line = &home.state.log("health-check.jsonl")[0];
    assert_eq!(
        (text(&line["action"]), text(&line["status"])),
        ("check", "RUNNING")
    );
    assert!(
        ["timestamp", "run", "job_id", "stage", "detail"]
            .iter()
            .all(|field| line[field].is_string()),
        "{line}"
    );
}

#[test]
fn the_port_variable_goes_before_the_config() {
    let (home, other) = (Home::new(), Server::willing());
    let configured = gateway(&home);
    Run::of(
        home.command(&["health"])
            .env("OPENCLAW_GATEWAY_PORT", other.port.to_string()),
    )
    .exits(0);
    assert!(configured.requests().is_empty());
}

#[test]
fn a_gateway_whose_address_is_unknown_is_not_guessed_at() {
    let home = Home::new();
    home.state.configure(json!({"gateway": {"mode": "remote"}}));
    home.run(&["health"]).exits(1).says("--url");
    State::at(home.path.join(".openclaw-work")).configure(json!({}));
    home.run(&["health", "--profile", "work"])
        .exits(1)
        .says("sets no gateway.port");
}

#[test]
fn a_service_that_hangs_or_answers_an_error_needs_attention() {
    let (home, hanging, failing) = (
        Home::new(),
        Server::new(|_| Answer::Hang),
        Server::new(|_| Answer::Json(500, json!({}))),
    );
    home.run(&["health", "--url", &hanging.url, "--timeout", "200ms"])
        .exits(3)
        .says("no answer in time");
    let run = home
        .run(&[
            "health",
            "--quiet",
            "--url",
            &format!("{}/SECRET?key=SECRET", failing.url),
        ])
        .exits(3)
        .says("500");
    assert!(!format!("{run}{:?}", home.state.log("health-check.jsonl")).contains("SECRET"));
}

#[test]
fn a_tls_fault_is_no_reason_to_restart() {
    let (home, listener) = (Home::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("https://{}", listener.local_addr().unwrap());
    let check = home
        .command(&[
            "health",
            "--url",
            &url,
            "--recover",
            "true",
            "--after",
            "0s",
        ])
        .spawn()
        .unwrap();
    let (mut plain_http, _) = listener.accept().unwrap();
    plain_http
        .write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n")
        .unwrap();
    Run::from(check.wait_with_output().unwrap())
        .exits(3)
        .says("TLS_ERROR");
    assert_eq!(actions(&home), ["check"]);
}

#[test]
fn a_restart_comes_only_after_ten_bad_minutes_counted_across_runs() {
    let home = Home::new();
    let _gateway = gateway(&home);
    let recover = ["health", "--recover", "touch up"];
    assert_eq!(
        home.json_exiting(3, &recover)["checks"][0]["recovery"],
        "waiting"
    );
    backdate(&home, "since", 9 * MINUTE);
    home.run(&recover).exits(3).says("too soon");
    backdate(&home, "since", 11 * MINUTE);
    home.run(&["health"]).exits(3);
    home.run(&["health", "--recover", "touch up", "--dry-run"])
        .exits(3)
        .says("would be restarted");
    assert!(!home.path.join("up").exists());

    assert_eq!(home.json(&recover)["checks"][0]["recovery"], "succeeded");
    assert_eq!(
        actions(&home)[4..],
        ["check", "recovery_triggered", "recovery_success"]
    );

    fs::remove_file(home.path.join("up")).unwrap();
    home.run(&recover).exits(3).says("too soon");
}

#[test]
fn a_restart_that_does_not_help_is_not_repeated_at_once() {
    let home = Home::new();
    let _gateway = gateway(&home);
    let recover = [
        "health",
        "--recover",
        "echo >> restarts",
        "--after",
        "0s",
        "--confirm",
        "1s",
    ];
    let restarts = || fs::read(home.path.join("restarts")).unwrap().len();
    assert_eq!(
        home.json_exiting(3, &recover)["checks"][0]["recovery"],
        "failed"
    );
    assert_eq!(
        actions(&home),
        ["check", "recovery_triggered", "recovery_failed"]
    );
    assert_eq!(
        home.json_exiting(3, &recover)["checks"][0]["recovery"],
        "backing_off"
    );
    assert_eq!(restarts(), 1);
    backdate(&home, "last_restart", 31 * MINUTE);
    home.run(&recover).exits(3);
    assert_eq!(restarts(), 2);
}

#[test]
fn a_failing_command_is_reported_without_its_words_or_output() {
    let home = Home::new();
    let _gateway = gateway(&home);
    let run = home.run(&[
        "health",
        "--after",
        "0s",
        "--recover",
        "echo SECRET; echo SECRET >&2; exit 7",
    ]);
    let run = run.exits(1).says("exit status: 7");
    assert_eq!(actions(&home).last().unwrap(), "recovery_failed");
    assert!(!format!("{run}{:?}", home.state.log("health-check.jsonl")).contains("SECRET"));
}

#[test]
fn with_no_command_openclaw_restarts_the_gateway_of_that_profile() {
    let home = Home::new();
    let _gateway = gateway(&home);
    let root = home.path.join(".openclaw-work");
    fs::rename(&home.state.root, &root).unwrap();
    let path = home.script(
        "openclaw",
        r#"echo "$* $OPENCLAW_PROFILE $OPENCLAW_STATE_DIR" > call; touch up"#,
    );
    Run::of(
        home.command(&["health", "--profile", "work", "--recover", "--after", "0s"])
            .env("PATH", path),
    )
    .exits(0);
    let call = fs::read_to_string(home.path.join("call")).unwrap();
    assert_eq!(
        call.trim(),
        format!("gateway restart work {}", root.display())
    );
}

#[test]
fn the_configs_command_runs_only_with_recover() {
    let home = Home::new();
    let _gateway = gateway(&home);
    home.state.write(
        "ocm/config.json5",
        "{health: {restart_command: 'touch up', after: '0s'}}",
    );
    home.run(&["health"]).exits(3);
    home.run(&["health", "--recover"])
        .exits(0)
        .says("It was restarted");
}

#[test]
fn two_checks_at_once_restart_once() {
    let home = Home::new();
    let _gateway = gateway(&home);
    let recover = ["health", "--recover", "echo >> restarts", "--after", "0s"];
    let first = home.command(&recover).spawn().unwrap();
    while !home.path.join("restarts").exists() {
        thread::sleep(Duration::from_millis(10));
    }
    assert_eq!(
        home.json_exiting(3, &recover)["checks"][0]["recovery"],
        "in_other_run"
    );
    fs::write(home.path.join("up"), "").unwrap();
    Run::from(first.wait_with_output().unwrap()).exits(0);
    assert_eq!(fs::read(home.path.join("restarts")).unwrap().len(), 1);
}

#[test]
fn an_outage_and_its_end_are_notified_and_a_quiet_day_is_not() {
    let (home, webhook) = (Home::new(), Server::willing());
    let _gateway = gateway(&home);
    let check = ["health", "--notify", &webhook.url];
    home.run(&check).exits(3);
    fs::write(home.path.join("up"), "").unwrap();
    home.run(&check).exits(0);
    home.run(&check).exits(0);
    let [down, back] = &webhook.requests()[..] else {
        panic!("{:#?}", webhook.requests())
    };
    assert_eq!(down.body["checks"][0]["status"], "UNREACHABLE");
    assert!(text(&back.body["summary"]).contains("It is back"));
}

#[test]
fn a_crashed_or_stuck_space_is_restarted_with_its_token() {
    for stage in ["RUNTIME_ERROR", "BUILDING"] {
        let (home, hub) = (Home::new(), hub(stage));
        recover_space(&home, &hub).exits(0);
        let requests = hub.requests();
        let (look, restart) = (
            "GET /api/spaces/acme/bot/runtime",
            "POST /api/spaces/acme/bot/restart",
        );
        assert_eq!(
            requests
                .iter()
                .map(|request| &request.line)
                .collect::<Vec<_>>(),
            [look, restart, look]
        );
        assert!(
            requests
                .iter()
                .all(|request| request.headers["authorization"] == "Bearer hf_SECRET")
        );
        let statuses: Vec<_> = home
            .state
            .log("health-check.jsonl")
            .iter()
            .map(|line| line["status"].clone())
            .collect();
        assert_eq!(statuses, [stage, stage, "RUNNING"]);
    }
}

#[test]
fn a_space_that_is_paused_starting_or_beyond_a_restart_is_left_alone() {
    for (stage, code) in [
        ("PAUSED", 0),
        ("SLEEPING", 0),
        ("APP_STARTING", 0),
        ("BUILD_ERROR", 3),
        ("NEW_STAGE", 3),
    ] {
        let hub = hub(stage);
        recover_space(&Home::new(), &hub).exits(code).says(stage);
        assert!(hub.only_request().line.starts_with("GET"));
    }
}

#[test]
fn a_hub_that_refuses_is_a_failure_and_no_reason_to_restart() {
    let hub = Server::new(|_| Answer::Json(401, json!({"error": "hf_SECRET is invalid"})));
    let run = recover_space(&Home::new(), &hub)
        .exits(1)
        .says("401")
        .says("HF_TOKEN");
    assert!(hub.only_request().line.starts_with("GET"));
    assert!(!run.to_string().contains("SECRET"));
}

#[test]
fn the_end_of_an_outage_is_told_again_until_it_has_arrived() {
    let home = Home::new();
    let _gateway = gateway(&home);
    let hook = Server::new(|seen| {
        if seen.len() == 1 {
            Answer::HangUp
        } else {
            Answer::ok()
        }
    });
    home.run(&["health"]).exits(3);
    fs::write(home.path.join("up"), "").unwrap();
    for code in [1, 0, 0] {
        home.run(&["health", "--notify", &hook.url]).exits(code);
    }
    let told: Vec<_> = hook
        .requests()
        .iter()
        .map(|request| text(&request.body["summary"]).contains("It is back"))
        .collect();
    assert_eq!(told, [true, true]);
}
