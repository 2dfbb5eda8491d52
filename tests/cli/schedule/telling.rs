//! What scheduled runs say, and how often.
use std::sync::{
    Arc,
    atomic::{AtomicU16, Ordering},
};

use serde_json::json;

use super::*;
use crate::common::{
    Conversation, DAY, HOUR,
    conversation::{log_lines, merge},
    server::{Answer, Server},
};

fn hourly_run(home: &Home) -> Run {
    let run = home.run(&["schedule", "--run", "--quiet"]);
    let_pass(home, HOUR);
    run
}

fn configure(home: &Home, mut config: Value) {
    // So that no Sunday falls within a test.
    for task in ["archive", "summary"] {
        config["schedule"][task] = false.into();
    }
    home.state.write("ocm/config.json5", config.to_string());
}

/// Each message, without its heading.
fn heard(server: &Server) -> Vec<String> {
    let requests = server.requests();
    let texts = requests.iter().map(|request| {
        text(&request.body["summary"])
            .splitn(3, '\n')
            .last()
            .unwrap()
    });
    texts.map(str::to_owned).collect()
}

/// A server, and the status that it answers with.
fn moody(status: u16) -> (Server, Arc<AtomicU16>) {
    let status = Arc::new(AtomicU16::new(status));
    let shared = status.clone();
    (
        Server::new(move |_| Answer::Json(shared.load(Ordering::Relaxed), json!({}))),
        status,
    )
}

#[test]
fn an_error_is_told_once_and_its_end_once_and_a_deaf_target_catches_up_alone() {
    let (home, willing, (deaf, status)) = (Home::new(), Server::willing(), moody(500));
    configure(
        &home,
        json!({"notify": [willing.url, format!("{}/SECRET", deaf.url)]}),
    );
    let session = home
        .state
        .add("agent:main:main", &Conversation::with_turns("chat", 3));
    let sound = session.text();
    session.overwrite(sound.split_once('\n').unwrap().1);

    hourly_run(&home)
        .exits(1)
        .says("missing-header")
        .says("cannot notify");
    let again = hourly_run(&home).exits(1);
    assert_eq!(again.stdout + &again.stderr, "", "cron would mail it");
    schedule(&home, &["--status"])
        .exits(0)
        .says("missing-header");
    assert!(!record(&home, "told").to_string().contains("SECRET"));
    status.store(200, Ordering::Relaxed);
    hourly_run(&home).exits(3);
    session.overwrite(sound);
    hourly_run(&home).exits(0).says("Over: missing-header");
    assert_silent(hourly_run(&home));

    let [error, end] = &heard(&willing)[..] else {
        panic!("{:?}", heard(&willing))
    };
    assert!(
        error.contains("missing-header") && error.contains("doctor --fix"),
        "{error}"
    );
    assert!(end.starts_with("Over: missing-header"), "{end}");
    assert_eq!(heard(&deaf)[2..], heard(&willing));
}

#[test]
fn a_faulty_config_is_told_once() {
    let (home, hook) = (Home::new(), Server::willing());
    configure(&home, json!({"notify": hook.url, "misspelt": 1}));
    hourly_run(&home).exits(1).says("misspelt");
    hourly_run(&home).exits(1);
    configure(&home, json!({"notify": hook.url}));
    hourly_run(&home).exits(0);
    assert_eq!(
        heard(&hook)
            .iter()
            .map(|text| &text[..5])
            .collect::<Vec<_>>(),
        ["Error", "Over:"]
    );
}

#[test]
fn a_gateway_that_stays_down_is_told_once() {
    let (home, hook, (gateway, status)) = (Home::new(), Server::willing(), moody(500));
    configure(
        &home,
        json!({"notify": hook.url, "health": {"url": gateway.url}, "schedule": {"health": true}}),
    );
    hourly_run(&home).exits(3);
    hourly_run(&home).exits(3);
    status.store(200, Ordering::Relaxed);
    hourly_run(&home).exits(0);
    assert_silent(hourly_run(&home));
    let name = gateway.url.strip_prefix("http://").unwrap();
    assert_eq!(
        heard(&hook),
        [
            format!("{name} is down: UNHEALTHY (HTTP 500 Internal Server Error)"),
            format!("Over: {name} was down")
        ]
    );
}

#[test]
fn the_monitor_hears_of_every_run_and_of_a_failure() {
    let (home, monitor) = (Home::new(), Server::willing());
    configure(
        &home,
        json!({"schedule": {"ping": format!("{}/uuid?a=1", monitor.url)}}),
    );
    home.run(&["schedule", "--test"])
        .exits(0)
        .says("the monitor");
    assert_silent(hourly_run(&home));
    home.state.write(
        "agents/main/agent/openclaw-agent.sqlite",
        "not a database, but long enough to be taken for one",
    );
    hourly_run(&home).exits(1);
    let lines: Vec<_> = monitor
        .requests()
        .into_iter()
        .map(|request| request.line)
        .collect();
    assert_eq!(
        lines,
        ["GET /uuid?a=1", "GET /uuid?a=1", "GET /uuid/fail?a=1"]
    );
}

fn refused(id: &str) -> Conversation {
    let mut conversation = Conversation::aged(id, HOUR);
    conversation.turns(2).user("Are you there?").assistant("");
    let refusal =
        json!({"content": [], "stopReason": "error", "errorMessage": "401 invalid x-api-key"});
    merge(&mut conversation.last()["message"], refusal);
    conversation
}

#[test]
fn an_outage_that_stops_one_chat_after_another_is_one_message_and_its_end_another() {
    let (home, hook) = (Home::new(), Server::willing());
    configure(&home, json!({"notify": hook.url}));
    for id in ["first", "second"] {
        home.state.add(&format!("agent:main:{id}"), &refused(id));
        hourly_run(&home).exits(3);
    }
    home.state.add(
        "agent:main:third",
        Conversation::aged("third", HOUR / 2).turns(1),
    );
    hourly_run(&home).exits(0);
    let [outage, end] = &heard(&hook)[..] else {
        panic!("{:?}", heard(&hook))
    };
    assert!(
        outage.starts_with("chat-failing") && outage.contains("401"),
        "{outage}"
    );
    assert_eq!(end, "Over: turns and jobs were failing (auth)");
}

#[test]
fn a_day_over_budget_is_told_once_and_has_no_end() {
    let (home, hook) = (Home::new(), Server::willing());
    configure(
        &home,
        json!({"notify": hook.url, "daily_budget": "1k tokens"}),
    );
    let mut conversation = Conversation::starting("chat", clock::now());
    home.state.add("agent:main:main", conversation.turns(10));
    hourly_run(&home).says("over-spend");
    hourly_run(&home);
    configure(&home, json!({"notify": hook.url}));
    assert_silent(hourly_run(&home));
    assert!(text(&hook.only_request().body["summary"]).contains("over the daily budget of 1,000"));
}

#[test]
fn routine_changes_wait_for_the_weeks_summary() {
    let (home, hook) = (Home::new(), Server::willing());
    let config = json!({"notify": hook.url, "tiers": [{"over": "10kB", "keep": 4}]});
    home.state.write("ocm/config.json5", config.to_string());
    home.state
        .add("agent:main:old", &Conversation::idle_for("old", 30 * DAY));
    let mut conversation = Conversation::aged("chat", HOUR);
    let chat = home.state.add(
        "agent:main:main",
        conversation.tool_turns(20, &[&log_lines(2_000)]),
    );
    assert_silent(home.run(&["schedule", "--run"]));
    assert!(hook.requests().is_empty());
    conversation.time = clock::now();
    chat.append(&conversation.continued(|more| more.turns(1)));
    let_pass(&home, 7 * DAY);
    assert_silent(home.run(&["schedule", "--run"]));
    assert_silent(home.run(&["schedule", "--run"]));
    let [summary] = &heard(&hook)[..] else {
        panic!("{:?}", heard(&hook))
    };
    let lines: Vec<_> = summary.lines().collect();
    assert!(
        lines[1].starts_with("Cleanups saved about ") && lines[1].contains(" tokens, worth "),
        "{summary}"
    );
    assert_eq!(
        lines[2..4],
        [
            "Made 1 cleanup of 1 session.",
            "Archived 1 session and 0 leftovers."
        ]
    );
    assert!(summary.contains(" tokens, for $0."), "{summary}");
}
