use std::path::PathBuf;

use serde_json::json;

use super::*;
use crate::common::{State, home::arg};

const SYSTEMCTL: &str = r#"echo "$*" >> "$HOME/calls""#;
const LOGINCTL: &str = r#"case "$*" in
*enable-linger*) : > "$HOME/lingers" ;;
*) [ -e "$HOME/lingers" ] && echo Linger=yes || echo Linger=no ;;
esac"#;

fn with_systemd() -> Home {
    let home = Home::new();
    home.script("systemctl", SYSTEMCTL);
    home.script("loginctl", LOGINCTL);
    home
}

fn without_cron(home: &Home, args: &[&str]) -> Run {
    Run::of(
        home.command(&["schedule"])
            .args(args)
            .env("PATH", home.path.join("bin")),
    )
}

fn units(home: &Home) -> Vec<PathBuf> {
    let files = fs::read_dir(home.path.join(".config/systemd/user"))
        .into_iter()
        .flatten();
    files.map(|file| file.unwrap().path()).collect()
}

#[test]
fn where_there_is_no_cron_a_timer_is_installed_and_lingers() {
    let home = with_systemd();
    without_cron(&home, &["--install", "--dry-run"])
        .exits(0)
        .says("would install 1 systemd timer");
    assert!(units(&home).is_empty() && !home.path.join("calls").exists());
    let report = without_cron(&home, &["--install", "--json"])
        .exits(0)
        .json();
    assert_eq!(
        (&report["with"], &report["warnings"]),
        (&json!("systemd"), &json!([]))
    );
    assert!(units(&home).len() == 2 && home.path.join("lingers").exists());
    without_cron(&home, &["--install"])
        .exits(0)
        .says("already up to date");
    without_cron(&home, &["--status"])
        .exits(0)
        .says("systemd: ");
    without_cron(&home, &["--remove"])
        .exits(0)
        .says("Removed 1 timer");
    assert!(units(&home).is_empty());
    let calls = fs::read_to_string(home.path.join("calls")).unwrap();
    assert!(
        calls.contains("--user enable --now ocm-schedule-")
            && calls.contains("--user disable --now "),
        "{calls}"
    );
}

#[test]
fn each_scheduler_takes_the_place_of_the_other() {
    let home = with_systemd();
    schedule(&home, &["--install"]).exits(0);
    schedule(&home, &["--install", "--with", "systemd"])
        .exits(0)
        .says("in place of 1 crontab line");
    schedule(&home, &["--install"])
        .exits(0)
        .says("already up to date");
    assert_eq!(crontab(&home), "");
    schedule(&home, &["--install", "--with", "cron"])
        .exits(0)
        .says("in place of 1 timer");
    assert!(units(&home).is_empty());
}

#[test]
fn a_systemd_that_does_not_answer_changes_nothing_and_refused_lingering_is_a_warning() {
    let home = with_systemd();
    home.script("loginctl", "exit 1");
    home.script("systemctl", "echo 'Failed to connect to bus' >&2; exit 1");
    schedule(&home, &["--install"]).exits(0);
    schedule(&home, &["--install", "--with", "systemd"])
        .exits(1)
        .says("Failed to connect to bus")
        .says("--every");
    assert!(units(&home).is_empty() && !crontab(&home).is_empty());
    home.script("systemctl", SYSTEMCTL);
    schedule(&home, &["--install", "--with", "systemd"])
        .exits(0)
        .says("sudo loginctl enable-linger");
}

#[test]
#[ignore = "needs systemd-analyze"]
fn systemd_accepts_the_units_and_reads_any_path_as_it_is() {
    let home = with_systemd();
    let state = State::at(home.path.join(r#"100%h it's "é" $HOME \n ;"#));
    state.configure(json!({}));
    without_cron(
        &home,
        &["--install", "--recover", "--state-dir", arg(&state.root)],
    )
    .exits(0);
    let verify = |level| {
        let mut command = home.program("systemd-analyze");
        command
            .env("XDG_RUNTIME_DIR", home.path.join("tmp"))
            .env("SYSTEMD_LOG_LEVEL", level);
        Run::of(command.args(["--user", "verify"]).args(units(&home)))
    };
    assert_silent(verify("warning"));
    // Its dump quotes the words for a shell. `$$` only becomes `$` when the unit starts.
    let dump = verify("debug").stdout;
    let line = dump
        .lines()
        .find_map(|line| line.trim().strip_prefix("Command Line: "))
        .unwrap();
    let words = shlex::split(line).unwrap();
    assert_eq!(words[words.len() - 2].replace("$$", "$"), arg(&state.root));
}

#[test]
#[ignore = "needs root"]
fn root_keeps_the_timer_and_the_crontab_and_the_owner_gets_the_records() {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};

    const OWNER: u32 = 65_534;
    let (home, theirs) = (with_systemd(), Home::new());
    fs::set_permissions(&home.path, fs::Permissions::from_mode(0o700)).unwrap();
    fs::set_permissions(&theirs.path, fs::Permissions::from_mode(0o755)).unwrap();
    chown(&theirs.state.root, Some(OWNER), Some(OWNER)).unwrap();
    let call = |args: &[&str]| {
        schedule(
            &home,
            &[args, &["--state-dir", arg(&theirs.state.root)]].concat(),
        )
        .exits(0)
    };
    let owner_of = |path: &std::path::Path| fs::metadata(path).unwrap().uid();

    call(&["--install", "--with", "systemd"]);
    assert_eq!(
        units(&home)
            .iter()
            .map(|unit| owner_of(unit))
            .collect::<Vec<_>>(),
        [0, 0]
    );
    call(&["--status"]).says("systemd: ");
    call(&["--install", "--with", "cron"]).says("in place of 1 timer");
    assert_silent(run_line(&home, &crontab(&home)));
    let made = crate::common::snapshot::files_under(&theirs.state.root);
    assert!(
        made.len() >= 6
            && made
                .iter()
                .all(|path| owner_of(&theirs.state.root.join(path)) == OWNER),
        "{made:?}"
    );
    call(&["--remove"]).says("Removed 1 crontab line");
}
