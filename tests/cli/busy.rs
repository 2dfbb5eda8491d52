//! Sessions in mid-turn are waited for and then skipped; crashed turns are not.
use std::{fs, process, thread, time::Duration};

use serde_json::json;

use crate::common::{
    Conversation, DAY, HOUR, Home, MINUTE, Run, Session, Store, clock,
    gateway::{Gateway, dead_pid, wait_until},
    home::{ids_with, row, text},
    store::KEY,
};

const TRIM_AT_ONCE: [&str; 5] = ["cleanup", "--keep", "4", "--wait", "0s"];

fn home_with_chat() -> (Home, Session) {
    let home = Home::new();
    let session = home.state.add(KEY, &Conversation::with_turns("chat", 10));
    (home, session)
}

/// The three ways in which a transcript can end in mid-turn.
fn open_tails(age: Duration) -> [Conversation; 3] {
    let mut asked = Conversation::aged("chat", age);
    asked.turns(10).user("still there?");
    let mut answered = asked.clone();
    answered.exchange(&["output"]);
    let mut called = answered.clone();
    called.records.pop();
    [asked, called, answered]
}

#[track_caller]
pub fn assert_skipped(home: &Home, id: &str) {
    let report = home.json_exiting(3, &TRIM_AT_ONCE);
    assert_eq!(ids_with(&report, "skipped"), [id]);
    assert!(!text(&row(&report, id)["reason"]).is_empty());
}

#[track_caller]
pub fn assert_cleaned(home: &Home, id: &str) {
    assert_eq!(ids_with(&home.json(&TRIM_AT_ONCE), "cleaned"), [id]);
}

#[test]
fn a_locked_session_is_skipped_with_its_lock_intact_and_the_rest_are_done() {
    for pid in [Some(process::id()), None] {
        let (home, session) = home_with_chat();
        let other = home
            .state
            .add("agent:main:other", &Conversation::with_turns("other", 10));
        let lock = session.lock_as(pid, Duration::ZERO);
        let before = (session.text(), session.entry(), fs::read(&lock).unwrap());
        assert_skipped(&home, "chat");
        assert_eq!(
            (session.text(), session.entry(), fs::read(&lock).unwrap()),
            before
        );
        assert_eq!(other.transcript().messages().len(), 4);
    }
}

#[test]
fn a_stale_lock_is_no_obstacle() {
    for (pid, age) in [
        (Some(dead_pid()), HOUR),
        (None, HOUR),
        (Some(process::id()), 25 * HOUR),
    ] {
        let (home, session) = home_with_chat();
        session.lock_as(pid, age);
        assert_cleaned(&home, "chat");
    }
}

#[test]
fn a_live_process_keeps_its_lock_past_half_an_hour() {
    let (home, session) = home_with_chat();
    session.lock_as(Some(process::id()), 2 * HOUR);
    home.run(&["cleanup", "--keep", "2", "--wait", "0s"])
        .exits(3);
}

#[cfg(target_os = "linux")]
#[test]
fn a_lock_whose_pid_was_recycled_is_stale() {
    let (home, session) = home_with_chat();
    let holder =
        json!({"pid": process::id(), "createdAt": clock::iso(clock::ago(HOUR)), "starttime": 1});
    home.state
        .write(session.sibling(".lock"), holder.to_string());
    assert_cleaned(&home, "chat");
}

#[test]
fn a_turn_that_ends_within_the_wait_is_cleaned_with_its_reply() {
    let home = Home::new();
    let mut conversation = Conversation::with_turns("chat", 10);
    let session = home.state.add(KEY, conversation.user("still there?"));
    let lock = session.lock();
    let waiting = home.command(&["cleanup", "--keep", "2"]).spawn().unwrap();
    thread::sleep(Duration::from_millis(300));
    session.append(&conversation.continued(|chat| chat.assistant("yes")));
    fs::remove_file(lock).unwrap();
    Run::from(waiting.wait_with_output().unwrap()).exits(0);
    assert_eq!(session.transcript().said(), ["still there?", "yes"]);
}

#[test]
fn an_open_tail_under_a_live_gateway_is_busy() {
    for conversation in open_tails(5 * MINUTE) {
        let home = Home::new();
        let session = home.state.add(KEY, &conversation);
        let _gateway = Gateway::started(&home, 20 * MINUTE);
        assert_skipped(&home, "chat");
        assert_eq!(session.text(), conversation.jsonl());
    }
}

#[test]
fn a_crashed_turn_is_idle_once_older_than_the_gateway_or_an_hour() {
    for (age, gateway_age) in [(5 * MINUTE, MINUTE), (2 * HOUR, DAY)] {
        for (home, chat) in open_tails(age).iter().flat_map(Store::each_with) {
            chat.edit_entry(json!({"status": "running"}));
            let _gateway = Gateway::started(&home, gateway_age);
            assert_cleaned(&home, "chat");
        }
    }
}

#[test]
fn a_running_status_on_a_session_just_written_is_busy() {
    for (home, chat) in
        Store::each_with(Conversation::aged("chat", Duration::from_secs(5)).turns(10))
    {
        chat.edit_entry(json!({"status": "running"}));
        let _gateway = Gateway::started(&home, HOUR);
        assert_skipped(&home, "chat");
    }
}

#[test]
fn a_turn_that_finished_seconds_ago_is_idle() {
    for (home, _) in Store::each_with(Conversation::aged("chat", Duration::from_secs(10)).turns(10))
    {
        let _gateway = Gateway::started(&home, HOUR);
        assert_cleaned(&home, "chat");
    }
}

#[test]
fn a_failure_outranks_a_skip_in_the_exit_code() {
    let (home, session) = home_with_chat();
    session.lock();
    let mut headless = Conversation::with_turns("bad", 10);
    headless.records.remove(0);
    home.state.add("agent:main:bad", &headless);
    assert_eq!(
        ids_with(&home.json_exiting(1, &TRIM_AT_ONCE), "skipped"),
        ["chat"]
    );
}

#[test]
fn a_quiet_run_still_speaks_of_a_skipped_session() {
    let (home, session) = home_with_chat();
    session.lock();
    Run::of(home.command(&TRIM_AT_ONCE).arg("--quiet"))
        .exits(3)
        .says("telegram:direct:42");
}

#[test]
fn archive_and_restore_skip_a_locked_session_too() {
    let (home, session) = home_with_chat();
    assert_cleaned(&home, "chat");
    session.lock();
    let before = home.state.snapshot();
    for command in ["archive", "restore"] {
        assert_eq!(
            ids_with(
                &home.json_exiting(3, &[command, "chat", "--wait", "0s"]),
                "skipped"
            ),
            ["chat"]
        );
        before.assert_same(&home.state.snapshot());
    }
}

#[test]
fn a_second_ocm_gives_up_after_its_queue_time_and_says_why() {
    let (home, session) = home_with_chat();
    let idle = home
        .state
        .add("agent:main:idle", &Conversation::with_turns("idle", 10));
    let lock = session.lock();
    let first = home.command(&["cleanup", "--keep", "4"]).spawn().unwrap();
    wait_until(|| idle.transcript().messages().len() == 4);
    let second = home.run(&["cleanup", "idle", "--keep", "2", "--queue", "0s"]);
    let reader = home.run(&["scan"]);
    fs::remove_file(lock).unwrap();
    Run::from(first.wait_with_output().unwrap()).exits(0);
    second.exits(1).says("another ocm");
    reader.exits(0);
    assert_eq!(idle.transcript().messages().len(), 4);
}

#[test]
fn runs_started_together_take_turns() {
    for (home, chat) in Store::each_with(&Conversation::with_turns("chat", 10)) {
        let original = chat.jsonl();
        let children = [(); 4].map(|()| {
            home.command(&["cleanup", "--keep", "4", "--json"])
                .spawn()
                .unwrap()
        });
        let reports =
            children.map(|child| Run::from(child.wait_with_output().unwrap()).exits(0).json());
        assert_eq!(
            reports
                .iter()
                .flat_map(|report| ids_with(report, "cleaned"))
                .count(),
            1
        );
        home.json(&["restore", "--run", "last"]);
        assert_eq!(chat.jsonl(), original);
    }
}

fn bind_job(home: &Home, state: serde_json::Value) {
    let job = json!({"id": "report", "schedule": "0 * * * *", "sessionTarget": format!("session:{KEY}"), "state": state});
    home.state
        .write("cron/jobs.json", json!({"jobs": [job]}).to_string());
}

#[test]
fn a_session_is_busy_for_as_long_as_the_scheduler_shows_its_job_running() {
    let (home, _) = home_with_chat();
    for (running_since, code) in [(MINUTE, 3), (2 * HOUR, 0)] {
        bind_job(&home, json!({"runningAtMs": clock::ago(running_since)}));
        home.run(&["cleanup", "--keep", "4", "--wait", "0s"])
            .exits(code);
    }
}

#[test]
fn a_session_is_busy_just_before_its_job_is_due() {
    let (home, _) = home_with_chat();
    for (due_in_millis, code) in [(2_500, 3), (60_000, 0)] {
        bind_job(
            &home,
            json!({"nextRunAtMs": clock::ago(Duration::ZERO) + due_in_millis}),
        );
        home.run(&["cleanup", "--keep", "4", "--wait", "0s"])
            .exits(code);
    }
}

#[test]
fn a_job_that_starts_while_the_index_settles_finds_its_entry_as_it_was() {
    let (home, session) = home_with_chat();
    let _gateway = Gateway::started(&home, HOUR).caching_the_index();
    let (index, original) = (
        home.state.index_path("main"),
        (session.entry(), session.text()),
    );
    bind_job(&home, json!({}));
    // An index from the future does not settle, so the run waits here, after its first look at the jobs.
    clock::set_modified(&index, clock::ago(Duration::ZERO) + 60_000);
    let child = home
        .command(&["cleanup", "--keep", "4", "--wait", "0s"])
        .spawn()
        .unwrap();
    wait_until(|| home.state.root.join("ocm/runs").exists());
    bind_job(&home, json!({"runningAtMs": clock::ago(Duration::ZERO)}));
    clock::set_modified(&index, clock::ago(MINUTE));
    Run::from(child.wait_with_output().unwrap()).exits(3);
    assert_eq!((session.entry(), session.text()), original);
}
