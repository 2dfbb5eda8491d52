//! `--fix --isolate`, with a script in the place of `openclaw`.
use std::fs;

use serde_json::json;

use super::{JOB, TOPIC, add_job, assert_healthy, bound, timed_out, topic_of, with};
use crate::common::{Home, Run, fixture, home::arg};

const ISOLATE: [&str; 3] = ["doctor", "--fix", "--isolate"];

fn home_with_bound_job() -> Home {
    let home = Home::new();
    topic_of(&home, 40_000);
    add_job(
        &home,
        bound(),
        &[with(timed_out(300), json!({"sessionKey": TOPIC}))],
    );
    home
}

/// Runs `ocm` with an `openclaw` whose gateway keeps its jobs in `store`, and which runs `on_edit`.
fn run(home: &Home, store: &str, on_edit: &str, args: &[&str]) -> Run {
    let script = format!(
        r#"[ "$2" = status ] && exec echo "[plugins] ready {{\"storePath\": \"{store}/cron/jobs.json\"}}"
        printf '%s|' "$OPENCLAW_STATE_DIR$OPENCLAW_GATEWAY_URL" "$@" >> ~/edits; echo >> ~/edits; {on_edit}"#
    );
    let path = home.script("openclaw", &script);
    Run::of(
        home.command(args)
            .env("PATH", path)
            .env("OPENCLAW_GATEWAY_URL", "elsewhere"),
    )
}

fn run_at_home(home: &Home, args: &[&str]) -> Run {
    let edit = r#"cd "$OPENCLAW_STATE_DIR/cron" 2>/dev/null || exit 0
        sed "s/\"sessionTarget\":\"[^\"]*\"/\"sessionTarget\":\"$5\"/" jobs.json > new && mv new jobs.json"#;
    run(home, "$OPENCLAW_STATE_DIR", edit, args)
}

/// Each call's arguments. It must have been made for this state folder.
fn edits(home: &Home) -> Vec<String> {
    let edits = fs::read_to_string(home.path.join("edits")).unwrap_or_default();
    edits
        .lines()
        .map(|line| line.strip_prefix(arg(&home.state.root)).unwrap().to_owned())
        .collect()
}

#[test]
fn a_bound_job_is_moved_and_restore_moves_it_back() {
    let home = home_with_bound_job();
    let before = home.state.snapshot();
    run_at_home(&home, &["doctor", "--fix"]).exits(3);
    run_at_home(&home, &[&ISOLATE[..], &["--dry-run"]].concat())
        .exits(3)
        .says("would repair job daily report");
    assert_eq!(edits(&home), [""; 0]);

    run_at_home(&home, &ISOLATE).exits(0);
    assert_eq!(edits(&home), ["|cron|edit|daily|--session|isolated|"]);
    assert_healthy(&home);
    run_at_home(&home, &["restore", "--run", "last"]).exits(0);
    assert_eq!(
        edits(&home)[1],
        format!("|cron|edit|daily|--session|session:{TOPIC}|")
    );
    before.assert_same(&home.state.snapshot());
}

#[test]
fn a_report_that_took_the_sessions_route_still_takes_it() {
    let home = Home::with_fixture(fixture::SQLITE);
    let jobs = rusqlite::Connection::open(home.state.root.join("state/openclaw.sqlite")).unwrap();
    jobs.execute(
        "UPDATE cron_jobs SET job_json = json_set(job_json, '$.delivery.mode', 'announce')",
        [],
    )
    .unwrap();
    run_at_home(&home, &ISOLATE).exits(0);
    let [edit] = &edits(&home)[..] else {
        panic!("not one edit")
    };
    assert!(
        edit.ends_with("|--session|isolated|--session-key|queue-watch|"),
        "{edit}"
    );
}

#[test]
fn without_openclaw_the_command_is_printed_and_an_id_stays_text() {
    let home = home_with_bound_job();
    add_job(&home, with(bound(), json!({"id": "-x; touch $HOME"})), &[]);
    let run = Run::of(home.command(&ISOLATE).env("PATH", "/nonexistent")).exits(3);
    run.says("openclaw cron edit --session isolated -- '-x; touch $HOME'");
}

#[test]
fn the_gateway_of_another_state_folder_is_never_edited() {
    let home = home_with_bound_job();
    run(&home, "/home/user/.openclaw", "", &ISOLATE)
        .exits(1)
        .says("keeps its jobs in /home/user/.openclaw");
    assert_eq!(edits(&home), [""; 0]);
}

#[test]
fn an_edit_that_failed_leaves_nothing_to_undo() {
    let home = home_with_bound_job();
    let failed = run(
        &home,
        "$OPENCLAW_STATE_DIR",
        "echo secret; exit 1",
        &[&ISOLATE[..], &["--json"]].concat(),
    )
    .exits(1);
    assert_eq!(failed.json()["undo"], json!([]));
    assert!(
        !failed
            .says("openclaw cron edit daily --session isolated")
            .to_string()
            .contains("secret")
    );
}

#[test]
fn a_job_with_a_budget_is_only_moved_when_it_is_named() {
    let home = home_with_bound_job();
    home.state
        .write("ocm/config.json5", "{job_budgets: {daily: 50000}}");
    run_at_home(&home, &ISOLATE).exits(3);
    assert_eq!(edits(&home), [""; 0]);
    run_at_home(&home, &[&ISOLATE[..], &["--job", JOB]].concat()).exits(0);
    assert_eq!(edits(&home).len(), 1);
}

#[test]
fn a_job_that_was_edited_since_is_not_moved_back() {
    let home = home_with_bound_job();
    run_at_home(&home, &ISOLATE).exits(0);
    add_job(&home, json!({"sessionTarget": "session:other"}), &[]);
    run_at_home(&home, &["restore", "--run", "last"])
        .exits(3)
        .says("changed or removed since");
    assert_eq!(edits(&home).len(), 1);
}
