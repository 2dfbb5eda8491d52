use std::{fs::File, thread, time::Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::*;
use crate::common::{Conversation, DAY, HOUR, MINUTE, Snapshot, Store};

const RUN: [&str; 2] = ["schedule", "--run"];
const SMALL_TIER: &str = "{tiers: [{over: '10kB', keep: 4}]}";

fn chat(id: &str, age: Duration) -> Conversation {
    let mut conversation = Conversation::aged(id, age);
    conversation.turns(50);
    conversation
}

/// One whose last message is a minute old.
fn lively(id: &str) -> Conversation {
    let mut conversation = chat(id, HOUR);
    conversation.last()["timestamp"] = clock::iso(clock::ago(MINUTE)).into();
    conversation
}

#[test]
fn a_run_cleans_the_quiet_chat_in_silence_and_sunday_takes_the_rest() {
    let home = Home::new();
    home.state.write("ocm/config.json5", SMALL_TIER);
    let quiet = home.state.add("agent:main:quiet", &chat("quiet", HOUR));
    let talking = home.state.add("agent:main:talking", &lively("talking"));
    home.state.edit_entry(
        "agent:main:talking",
        json!({"updatedAt": clock::ago(MINUTE)}),
    );
    clock::set_modified(&talking.path, clock::ago(MINUTE));
    let old = home
        .state
        .add("agent:main:old", &Conversation::idle_for("old", 30 * DAY));

    let due = home.json(&["schedule", "--run", "--dry-run"]);
    assert_eq!(
        tasks(&due, "outcome"),
        ["window due", "idle due", "doctor due"]
    );
    assert!(!home.state.root.join("ocm/schedule").exists());

    assert_silent(home.run(&RUN));
    assert_eq!(quiet.transcript().messages().len(), 4);
    assert_eq!(talking.transcript().messages().len(), 100);
    assert!(old.path.exists());

    let_pass(&home, 20 * DAY);
    let report = home.json(&RUN);
    assert_eq!(
        tasks(&report, "outcome"),
        [
            "window done",
            "idle done",
            "archive done",
            "cleanup done",
            "doctor done",
            "summary done"
        ]
    );
    assert_eq!(talking.transcript().messages().len(), 4);
    assert!(!old.path.exists());
    home.json(&["restore", "--run", text(&report["tasks"][2]["run"])]);
    assert!(old.path.exists());
    assert_eq!(
        tasks(&home.json(&RUN), "outcome")[..2],
        ["window done", "idle done"]
    );
    assert!(old.path.exists(), "what was missed is made up once");
}

#[test]
fn a_task_that_finds_another_ocm_at_work_stays_due() {
    let home = Home::new();
    let old = home
        .state
        .add("agent:main:old", &Conversation::idle_for("old", 30 * DAY));
    assert_silent(home.run(&RUN));
    let_pass(&home, 8 * DAY);
    for (folder, in_other_run) in [("ocm/schedule", true), (".", false)] {
        let other = File::open(home.state.root.join(folder)).unwrap();
        other.lock().unwrap();
        assert_eq!(home.json(&RUN)["in_other_run"], in_other_run);
        assert!(old.path.exists());
    }
    assert_silent(home.run(&RUN));
    assert!(!old.path.exists());
}

#[test]
fn the_budget_trims_only_the_session_of_a_job_about_to_run() {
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

#[test]
fn a_task_that_keeps_being_killed_is_reported_and_lets_the_others_run() {
    let home = Home::new();
    assert_silent(home.run(&RUN));
    let mut killed = record(&home, "idle");
    killed["running"] = true.into();
    killed["failures_in_a_row"] = 1.into();
    home.state
        .write("ocm/schedule/idle.json", killed.to_string());
    let_pass(&home, HOUR);
    let report = home.json_exiting(1, &RUN);
    assert_eq!(tasks(&report, "outcome")[1], "idle failed");
    assert!(tasks(&report, "outcome").contains(&"doctor done".to_owned()));
    home.run(&RUN)
        .exits(0)
        .says("Over: the idle task keeps being killed");
}

#[test]
fn damaged_records_count_as_none() {
    let home = Home::new();
    for name in ["idle", "archive", "told"] {
        home.state.write(
            format!("ocm/schedule/{name}.json"),
            "{\"version\": 1, \"wh\0",
        );
    }
    assert_silent(home.run(&RUN));
    assert_eq!(record(&home, "archive")["when"], "0 2 * * 0");
}

#[test]
fn the_loop_outlasts_a_faulty_config_and_ends_on_a_signal() {
    let home = Home::new();
    home.state.write("ocm/config.json5", "{misspelt: 1}");
    let quiet = home.state.add("agent:main:quiet", &chat("quiet", HOUR));
    let looping = home
        .command(&["schedule", "--run", "--every", "1s", "--quiet"])
        .spawn()
        .unwrap();
    let started = Instant::now();
    let wait_until = |is_done: &dyn Fn() -> bool| {
        while !is_done() && started.elapsed() < MINUTE {
            thread::sleep(Duration::from_millis(50));
        }
    };
    wait_until(&|| home.state.root.join("ocm/schedule/told.json").exists());
    home.state.write("ocm/config.json5", SMALL_TIER);
    wait_until(&|| quiet.transcript().messages().len() == 4);
    // `timeout`, for one, sends two.
    for signal in [Signal::TERM, Signal::INT] {
        kill_process(Pid::from_child(&looping), signal).unwrap();
    }
    let run = Run::from(looping.wait_with_output().unwrap())
        .exits(0)
        .says("misspelt");
    assert_eq!(quiet.transcript().messages().len(), 4, "{run}");
}

#[test]
fn an_idle_run_logs_nothing_and_needs_no_lock() {
    for (home, store) in Store::each() {
        home.state.write("ocm/config.json5", SMALL_TIER);
        store.add(&home.state, "agent:main:quiet", &chat("quiet", HOUR));
        assert_silent(home.run(&RUN));
        assert_silent(home.run(&RUN));
        let snapshot = || {
            Snapshot::of(&home.state.root)
                .without(|path| path.starts_with("ocm/schedule") || path.starts_with("agents"))
        };
        let before = snapshot();
        let other = File::open(&home.state.root).unwrap();
        other.lock().unwrap();
        assert_eq!(
            tasks(&home.json(&RUN), "outcome")[..2],
            ["window done", "idle done"]
        );
        drop(other);
        assert_silent(home.run(&RUN));
        before.assert_same(&snapshot());
    }
}

#[test]
fn a_busy_chat_is_no_news() {
    let home = Home::new();
    home.state.write("ocm/config.json5", SMALL_TIER);
    let busy = home.state.add("agent:main:busy", &chat("busy", HOUR));
    let lock = json!({"pid": std::process::id(), "createdAt": clock::iso(clock::now())});
    fs::write(busy.sibling(".lock"), lock.to_string()).unwrap();
    assert_silent(home.run(&RUN));
    assert_eq!(busy.transcript().messages().len(), 100);
    assert!(!home.state.root.join("logs/session-cleanup.jsonl").exists());
}
