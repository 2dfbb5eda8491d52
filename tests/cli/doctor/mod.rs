//! `ocm doctor`. Each check has a test that plants its fault and one that must stay silent.
mod advice;
mod costs;
mod failing;
mod indexes;
mod isolate;
mod jobs;
mod report;
mod screens;
mod state_folder;
mod transcripts;

use serde_json::{Value, json};

use crate::common::{
    Conversation, DAY, Home, Session, clock,
    conversation::{jsonl, merge},
    home::{list, text},
};

const JOB: &str = "daily";
const TOPIC: &str = "agent:main:telegram:group:-100:topic:314";

/// The report, whose exit code must follow from its findings.
#[track_caller]
fn doctor(home: &Home, args: &[&str]) -> Value {
    let run = home.run(&[&["doctor", "--json"], args].concat());
    let report = run.json();
    let has_error = list(&report["findings"])
        .iter()
        .any(|finding| finding["severity"] == "error");
    run.exits(if has_error { 3 } else { 0 });
    report
}

/// The checks of the errors and warnings, sorted.
fn alarms(report: &Value) -> Vec<&str> {
    let alarms = list(&report["findings"])
        .iter()
        .filter(|finding| finding["severity"] != "info");
    let mut checks: Vec<_> = alarms.map(|finding| text(&finding["check"])).collect();
    checks.sort_unstable();
    checks
}

/// The one finding of this check, which must have this severity and evidence.
#[track_caller]
fn found(home: &Home, check: &str, severity: &str, evidence: &str) -> Value {
    let report = doctor(home, &[]);
    let findings: Vec<_> = list(&report["findings"])
        .iter()
        .filter(|finding| finding["check"] == check)
        .collect();
    let [finding] = findings[..] else {
        panic!("not one {check} in {report:#}")
    };
    assert!(
        finding["severity"] == severity && text(&finding["message"]).contains(evidence),
        "{finding:#}"
    );
    finding.clone()
}

#[track_caller]
fn assert_healthy(home: &Home) {
    let report = doctor(home, &[]);
    assert_eq!(alarms(&report), [""; 0], "{report:#}");
}

#[track_caller]
fn assert_silent_on(home: &Home, check: &str) {
    let report = doctor(home, &[]);
    assert!(!alarms(&report).contains(&check), "{report:#}");
}

/// Runs a finding's `fix`, which must succeed.
#[track_caller]
fn run_fix(home: &Home, finding: &Value) {
    crate::common::Run::of(home.program("/bin/sh").args(["-c", text(&finding["fix"])])).exits(0);
}

/// A dry run changes nothing, `--fix` leaves no alarm, a second one has nothing to do, and `restore` gives back every
/// byte or row. The state folder is left repaired.
#[track_caller]
fn fix_and_undo(home: &Home) {
    let has_database = home.state.root.join("agents/main/agent").exists();
    let snapshot = || {
        if has_database {
            home.state.snapshot().restorable()
        } else {
            home.state.snapshot()
        }
    };
    let broken = snapshot();
    assert_eq!(
        doctor(home, &["--fix", "--dry-run"])["repairs"][0]["outcome"],
        "repaired"
    );
    broken.assert_same(&snapshot());

    let report = doctor(home, &["--fix"]);
    assert_eq!(alarms(&report), [""; 0], "{report:#}");
    assert_eq!(doctor(home, &["--fix"])["repairs"], json!([]));
    home.run(&["restore", "--run", text(&report["run"])])
        .exits(0);
    broken.assert_same(&snapshot());
    home.run(&["doctor", "--fix"]).exits(0);
}

/// Five turns of about so many tokens in all.
fn sized(id: &str, tokens: usize) -> Conversation {
    let mut chat = Conversation::new(id);
    for _ in 0..5 {
        chat.user("Report.")
            .assistant(&"word ".repeat(tokens * 33 / 250));
    }
    chat
}

fn topic_of(home: &Home, tokens: usize) -> Session {
    home.state.add(TOPIC, &sized("topic", tokens))
}

/// An isolated daily job with a limit of 300 s, but for `fields`; and its runs, oldest first and a day apart.
fn add_job(home: &Home, fields: Value, runs: &[Value]) {
    let mut job = json!({
        "id": JOB, "name": "daily report", "enabled": true, "schedule": {"kind": "cron", "expr": "0 7 * * *"},
        "sessionTarget": "isolated", "payload": {"kind": "agentTurn", "message": "secret prompt", "timeoutSeconds": 300},
        "delivery": {"mode": "announce", "channel": "telegram", "to": "-100:topic:314"},
    });
    merge(&mut job, fields);
    home.state.write(
        "cron/jobs.json",
        json!({"version": 1, "jobs": [job]}).to_string(),
    );
    let dated = |(at, fields): (usize, &Value)| {
        let mut run = json!({"jobId": JOB, "action": "finished", "runAtMs": clock::ago(DAY * (runs.len() - at) as u32)});
        merge(&mut run, fields.clone());
        run
    };
    home.state.write(
        format!("cron/runs/{JOB}.jsonl"),
        jsonl(&runs.iter().enumerate().map(dated).collect::<Vec<_>>()),
    );
}

fn bound() -> Value {
    json!({"sessionTarget": format!("session:{TOPIC}")})
}

fn ok(seconds: u64) -> Value {
    json!({"status": "ok", "durationMs": seconds * 1000, "summary": "secret report", "deliveryStatus": "delivered"})
}

fn timed_out(seconds: u64) -> Value {
    json!({"status": "error", "error": "cron: job execution timed out", "durationMs": seconds * 1000})
}

fn with(mut object: Value, fields: Value) -> Value {
    merge(&mut object, fields);
    object
}
