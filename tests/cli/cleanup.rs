//! `cleanup` as a command: tiers, selection, its report, backups and audit lines.
use std::{fs, os::unix::fs::MetadataExt, path::Path};

use serde_json::{Value, json};

use crate::common::{
    Conversation, Home, Run, Snapshot, Store, Transcript, clock,
    context::{role, text_of},
    conversation::log_lines,
    home::{arg, ids_with, list, number, row, text},
    snapshot::{assert_same_bytes, files_under},
    store::KEY,
};

const LOG: &str = "session-cleanup.jsonl";

/// 300 messages, whose oldest pads the transcript to exactly `bytes`.
pub fn sized(id: &str, bytes: usize) -> Conversation {
    let mut conversation = Conversation::new(id);
    conversation
        .user("")
        .assistant("noted")
        .turns(1)
        .tool_turns(74, &[&log_lines(3_200)]);
    let padding = "x".repeat(bytes - conversation.jsonl().len());
    conversation.records[1]["message"]["content"][0]["text"] = json!(padding);
    conversation
}

pub fn backups(home: &Home) -> Vec<std::path::PathBuf> {
    files_under(&home.state.root.join("ocm/backups"))
}

fn longest_output(transcript: &Transcript) -> usize {
    let results = transcript
        .messages()
        .into_iter()
        .filter(|message| role(message) == "toolResult");
    results.map(|result| text_of(result).len()).max().unwrap()
}

#[test]
fn the_config_of_the_changelog_gives_the_size_tiers_of_0_1_0() {
    let tiers = [
        (1_900_000, 300, 3_200..3_201),
        (2_100_000, 200, 3_200..3_201),
        (5_100_000, 100, 700..1_200),
        (10_100_000, 50, 1..260),
    ];
    for (home, store) in Store::each() {
        let add = |bytes: usize| {
            store.add(
                &home.state,
                &format!("agent:main:{bytes}"),
                &sized(&format!("s{bytes}"), bytes),
            )
        };
        let chats = tiers.clone().map(|(bytes, ..)| add(bytes));
        home.state.write("ocm/config.json5", r#"{digest: false, tiers: [
            {over: "2MB", keep: 200}, {over: "5MB", keep: 100, slim: "normal"}, {over: "10MB", keep: 50, slim: "aggressive"}]}"#);
        home.json(&["cleanup"]);
        for (chat, (bytes, messages, output)) in chats.iter().zip(&tiers) {
            assert_eq!(chat.transcript().summary(), None);
            assert_eq!(
                chat.transcript().messages().len(),
                *messages,
                "{bytes} bytes"
            );
            assert!(
                output.contains(&longest_output(&chat.transcript())),
                "{bytes} bytes"
            );
        }
    }
}

#[test]
fn a_rule_replaces_the_tier() {
    let home = Home::new();
    let session = home.state.add(KEY, &sized("large", 5_100_000));
    home.json(&["cleanup", "--keep", "240"]);
    assert_eq!(
        (
            session.transcript().messages().len(),
            longest_output(&session.transcript())
        ),
        (240, 3_200)
    );
}

#[test]
fn slim_alone_drops_no_message_of_a_session_over_a_tier() {
    let home = Home::new();
    let session = home.state.add(KEY, &sized("large", 2_100_000));
    home.json(&["cleanup", "--slim"]);
    assert_eq!(session.transcript().messages().len(), 300);
}

#[test]
fn min_size_narrows_the_selection_in_decimal_units() {
    for (home, store) in Store::each() {
        store.add(&home.state, "agent:main:a", &sized("under", 990_000));
        store.add(&home.state, "agent:main:b", &sized("over", 1_010_000));
        assert_eq!(
            ids_with(
                &home.json(&["cleanup", "--keep", "4", "--min-size", "1MB"]),
                "cleaned"
            ),
            ["over"]
        );
    }
}

#[test]
fn an_unindexed_transcript_is_cleaned_only_when_named() {
    let home = Home::new();
    home.state.add(KEY, &Conversation::with_turns("live", 10));
    let orphan = home.state.add_unindexed(
        "main",
        "orphan.jsonl",
        &Conversation::with_turns("orphan", 10),
    );
    assert_eq!(
        ids_with(&home.json(&["cleanup", "--keep", "4"]), "cleaned"),
        ["live"]
    );
    assert_eq!(
        ids_with(&home.json(&["cleanup", "--keep", "4", "orphan"]), "cleaned"),
        ["orphan"]
    );
    assert_eq!(
        ids_with(
            &home.json(&["cleanup", "--keep", "2", arg(&orphan)]),
            "cleaned"
        ),
        ["orphan"]
    );
}

#[test]
fn a_session_still_over_its_tier_is_reported_with_the_flag_that_helps() {
    let home = Home::new();
    home.state.add(
        KEY,
        Conversation::new("heavy").tool_turns(10, &[&log_lines(120_000)]),
    );
    home.run(&["cleanup", "--keep", "38"])
        .exits(0)
        .says("--slim");
}

#[test]
fn the_report_gives_the_figures_of_the_store() {
    for (home, chat) in Store::each_with(&Conversation::with_turns("chat", 10)) {
        let bytes_before = chat.jsonl().len();
        let report = home.json(&["cleanup", "--keep", "4"]);
        let session = row(&report, "chat");
        // A SQLite store has no line ends to count.
        let line_ends = |records: usize| {
            if chat.store() == Store::Sqlite {
                records
            } else {
                0
            }
        };
        for (name, bytes, records) in [
            ("bytes_before", bytes_before, 21),
            ("bytes_after", chat.jsonl().len(), 6),
        ] {
            assert!(
                (bytes - line_ends(records)..=bytes).contains(&(number(&session[name]) as usize)),
                "{name} {bytes}: {session}"
            );
            assert_eq!(report[name], session[name]);
        }
        let figures = ["agent", "outcome", "records_before", "records_after"]
            .map(|name| session[name].clone());
        assert_eq!(
            figures,
            [json!("main"), json!("cleaned"), json!(21), json!(6)]
        );
        assert!(session.get("reason").is_some() && !text(&report["run"]).is_empty());
        assert_eq!(
            (&report["dry_run"], &report["errors"]),
            (&json!(false), &json!([]))
        );
    }
}

#[test]
fn a_dry_run_gives_the_same_figures_and_changes_nothing() {
    for (home, _) in
        Store::each_with(Conversation::new("chat").tool_turns(10, &[&log_lines(4_000)]))
    {
        let before = home.state.snapshot();
        let dry = home.json(&["cleanup", "--keep", "6", "--slim", "--dry-run"]);
        before.assert_same(&home.state.snapshot());
        assert!(backups(&home).is_empty());
        let real = home.json(&["cleanup", "--keep", "6", "--slim"]);
        assert_eq!(dry["dry_run"], true);
        for name in [
            "outcome",
            "bytes_before",
            "bytes_after",
            "records_before",
            "records_after",
        ] {
            assert_eq!(row(&dry, "chat")[name], row(&real, "chat")[name], "{name}");
        }
    }
}

#[test]
fn the_same_command_again_changes_nothing_and_makes_no_backup() {
    for (home, _) in
        Store::each_with(Conversation::new("chat").tool_turns(10, &[&log_lines(4_000)]))
    {
        home.json(&["cleanup", "--keep", "7", "--slim"]);
        let (before, made) = (home.state.snapshot(), backups(&home));
        assert_eq!(
            row(&home.json(&["cleanup", "--keep", "7", "--slim"]), "chat")["outcome"],
            "unchanged"
        );
        before.assert_same(&home.state.snapshot());
        assert_eq!((backups(&home), made.is_empty()), (made, false));
    }
}

#[test]
fn a_session_with_nothing_to_do_is_not_even_rewritten() {
    let home = Home::new();
    let session = home.state.add(KEY, &Conversation::with_turns("chat", 2));
    let inodes = || {
        [&session.path, &home.state.index_path("main")]
            .map(|path| fs::metadata(path).unwrap().ino())
    };
    let before = inodes();
    home.json(&["cleanup", "--keep", "4", "--slim"]);
    assert_eq!(inodes(), before);
}

#[test]
fn the_backup_is_the_original_as_plain_zstd() {
    let home = Home::new();
    let session = home.state.add(KEY, &Conversation::with_turns("chat", 10));
    let original = session.bytes();
    let report = home.json(&["cleanup", "--keep", "4"]);
    let backup = Path::new(text(&row(&report, "chat")["backup"]));
    assert!(
        backup.starts_with(text(&report["backup_dir"]))
            && backup.starts_with(home.state.root.join("ocm"))
    );
    assert_same_bytes(
        original,
        zstd::decode_all(&*fs::read(backup).unwrap()).unwrap(),
    );
}

#[test]
fn backups_go_where_backup_dir_says_and_are_found_there() {
    for (home, chat) in Store::each_with(&Conversation::with_turns("chat", 10)) {
        let (original, elsewhere) = (chat.jsonl(), home.path.join("other disk"));
        home.json(&["cleanup", "--keep", "4", "--backup-dir", arg(&elsewhere)]);
        assert!(backups(&home).is_empty() && !files_under(&elsewhere).is_empty());
        home.json(&["restore", "chat"]);
        assert_eq!(chat.jsonl(), original);
    }
}

#[test]
fn a_cleanup_changes_the_transcript_and_the_index_and_leaves_no_other_file() {
    let home = Home::new();
    home.state.add(KEY, &Conversation::with_turns("chat", 10));
    let index_modified = || {
        fs::metadata(home.state.index_path("main"))
            .unwrap()
            .modified()
            .unwrap()
    };
    clock::set_modified(&home.state.index_path("main"), clock::ago(clock::HOUR));
    let (before, cached_at) = (home.state.snapshot(), index_modified());
    home.json(&["cleanup", "--keep", "4"]);
    let changed = [
        "agents/main/sessions/chat.jsonl",
        "agents/main/sessions/sessions.json",
    ]
    .map(Path::new);
    assert_eq!(before.differences(&home.state.snapshot()), changed);
    assert!(
        index_modified() > cached_at,
        "the gateway's cache needs a new mtime"
    );
}

#[test]
fn the_table_shows_sizes_the_backup_and_a_command_that_undoes_it() {
    let home = Home::bare();
    let state = crate::common::State::at(home.path.join("my state"));
    let session = state.add(KEY, &sized("chat", 2_100_000));
    let original = session.bytes();
    let run = home
        .run(&["cleanup", "--state-dir", arg(&state.root)])
        .exits(0)
        .says("2.1 MB")
        .says("ocm/backups");
    let line = run
        .stdout
        .lines()
        .find(|line| line.contains(" restore "))
        .expect("an undo command");
    let undo = &line[line
        .find(crate::common::home::BINARY)
        .expect("the binary as it was called")..];
    Run::of(home.program("sh").args(["-c", undo])).exits(0);
    assert_same_bytes(original, session.bytes());
}

#[test]
fn a_good_quiet_run_prints_nothing() {
    for (home, chat) in Store::each_with(&Conversation::with_turns("chat", 10)) {
        for args in [
            &["cleanup", "--keep", "4"][..],
            &["restore", "chat"],
            &["archive", "chat"],
        ] {
            let before = chat.jsonl();
            let run = Run::of(home.command(args).arg("--quiet")).exits(0);
            assert_eq!((&*run.stdout, &*run.stderr), ("", ""));
            assert_ne!(chat.jsonl(), before);
        }
    }
}

#[test]
fn the_audit_log_has_a_line_for_the_session_and_one_for_the_run() {
    for (home, _) in Store::each_with(&Conversation::with_turns("chat", 10)) {
        for dry_run in [true, false] {
            let report = home.json(&[
                "cleanup",
                "--keep",
                "4",
                if dry_run { "--dry-run" } else { "chat" },
            ]);
            let lines: Vec<Value> = home
                .state
                .log(LOG)
                .into_iter()
                .filter(|line| line["run"] == report["run"])
                .collect();
            let actions: Vec<_> = lines.iter().map(|line| text(&line["action"])).collect();
            assert_eq!(actions, ["cleanup_session", "cleanup_sessions"]);
            for line in &lines {
                assert!(clock::parse(text(&line["timestamp"])).is_some());
                assert_eq!(
                    (&line["status"], &line["dry_run"]),
                    (&json!("success"), &json!(dry_run))
                );
                assert_eq!(
                    (&line["bytes_before"], &line["bytes_after"]),
                    (&report["bytes_before"], &report["bytes_after"])
                );
            }
            for name in ["id", "records_before", "records_after", "backup"] {
                assert_eq!(lines[0][name], row(&report, "chat")[name], "{name}");
            }
        }
    }
}

#[test]
fn the_audit_status_tells_a_partial_run_from_a_failed_one() {
    let home = Home::new();
    home.state
        .add("agent:main:good", &Conversation::with_turns("good", 10));
    let mut headless = Conversation::with_turns("bad", 10);
    headless.records.remove(0);
    home.state.add("agent:main:bad", &headless);
    for (selection, status) in [("--agent=main", "partial"), ("bad", "error")] {
        assert_eq!(
            list(&home.json_exiting(1, &["cleanup", "--keep", "4", selection])["errors"]).len(),
            1
        );
        assert_eq!(home.state.log(LOG).last().unwrap()["status"], status);
    }
}

#[test]
fn logs_hold_nothing_that_was_said() {
    for (home, _) in Store::each_with(&Conversation::with_turns("chat", 10)) {
        home.json(&["cleanup", "--keep", "4"]);
        home.json(&["archive", "chat"]);
        home.json(&["restore", "chat"]);
        let logs = Snapshot::of(&home.state.root.join("logs")).files;
        assert_eq!(logs.len(), 2);
        assert!(
            logs.values()
                .all(|log| !String::from_utf8_lossy(log).contains("question"))
        );
    }
}
