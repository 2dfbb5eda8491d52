//! `ocm schedule`. The crontab is a file in the scratch home, and `systemctl` a script that notes its calls.
mod cron;
mod run;
mod systemd;
mod telling;

use std::{fs, time::Duration};

use serde_json::Value;

use crate::common::{
    Home, Run, clock,
    home::{list, text},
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

/// Each task of a report, with one of its fields.
fn tasks(report: &Value, field: &str) -> Vec<String> {
    let rows = list(&report["tasks"]).iter();
    rows.map(|row| {
        format!(
            "{} {}",
            text(&row["task"]),
            row[field].as_str().unwrap_or("-")
        )
    })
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

/// Moves all that is known of the runs into the past.
fn let_pass(home: &Home, span: Duration) {
    for file in fs::read_dir(home.state.root.join("ocm/schedule")).unwrap() {
        let path = file.unwrap().path();
        let mut record: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        for field in ["installed", "first_seen", "last_started"] {
            if let Some(time) = record[field].as_str().and_then(clock::parse) {
                record[field] = clock::iso(time - span.as_millis() as i64).into();
            }
        }
        fs::write(path, record.to_string()).unwrap();
    }
}

#[track_caller]
fn assert_silent(run: Run) {
    let run = run.exits(0);
    assert_eq!((run.stdout + &run.stderr).as_str(), "");
}
