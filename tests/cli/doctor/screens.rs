//! What `doctor` and `stats` print at 80 and 120 columns, and that no other report is too wide.
use std::fs::File;

use serde_json::json;

use super::{
    TOPIC, add_job, bound,
    failing::{AUTH, failing},
    ok, timed_out,
};
use crate::common::{Conversation, Home, clock, conversation::log_lines};

/// A main chat that fails on its key, a group that its job has outgrown, a dear chat of the past and a large log.
fn troubled() -> Home {
    let home = Home::new();
    let start = clock::parse("2020-03-01T09:00:00Z").unwrap();
    let chat = |id: &str, hour: i64| Conversation::starting(id, start + hour * 3_600_000);
    let mut main = chat("home", 3);
    main.turns(4).user("").assistant("NO_REPLY");
    let main = home.state.add("agent:main:main", &failing(main, 3, AUTH));
    let mut group = chat("topic", 1);
    for _ in 0..12 {
        group.context_tokens += 9_000;
        group
            .user("[cron:daily daily report] go")
            .exchange(&[&log_lines(30_000)])
            .assistant("Done.");
    }
    home.state.add(TOPIC, &group);
    home.state
        .edit_entry(TOPIC, json!({"subject": "家族 and the morning reports"}));
    let mut torn = chat("torn", 2);
    torn.turns(3).records[3]["parentId"] = json!("gone");
    home.state
        .add("agent:main:whatsapp:direct:+15550100", &torn);
    let mut past = chat("3f6c1a52-8d07-4b9e-a1c4-5e2d7b90f318", 0);
    past.context_tokens = 150_000;
    home.state.write(
        main.path
            .with_file_name("past.jsonl.reset.2020-03-01T10-00-00.000Z"),
        past.turns(60).jsonl(),
    );
    add_job(&home, bound(), &[ok(40), ok(150), timed_out(300)]);
    File::create(home.state.write("logs/gateway.err.log", ""))
        .unwrap()
        .set_len(600_000_000)
        .unwrap();
    home
}

#[track_caller]
fn screen(home: &Home, code: i32, columns: u16, args: &[&str]) -> String {
    let screen = home.on_terminal_exiting(code, columns, args);
    // A path is one word, and is never cut.
    let lines = screen
        .lines()
        .filter(|line| !line.contains(home.path.to_str().unwrap()));
    let widths = lines.map(unicode_width::UnicodeWidthStr::width);
    assert!(
        widths.max() <= Some(columns.into()),
        "ocm {args:?} at {columns}:\n{screen}"
    );
    screen
}

#[test]
fn doctor_and_stats_at_80_and_120_columns() {
    let home = troubled();
    let mut settings = insta::Settings::clone_current();
    // The index holds the path of the scratch folder.
    settings.add_filter(r"session lists +[\d.]+ k?B", "session lists SIZE");
    let _settings = settings.bind_to_scope();
    for columns in [80, 120] {
        for (name, code, args) in [
            ("doctor", 3, &["doctor"][..]),
            (
                "preflight",
                3,
                &["doctor", "--job", "daily", "--max-tokens", "50k"],
            ),
            ("fix", 3, &["doctor", "--fix", "--dry-run", "whatsapp:*"]),
            ("stats", 0, &["stats"]),
            ("stats_all", 0, &["stats", "--show", "all", "--top", "4"]),
        ] {
            let screen = screen(&home, code, columns, args);
            assert!(
                matches!(name, "stats_all" | "preflight") || screen.lines().count() < 24,
                "{screen}"
            );
            insta::assert_snapshot!(format!("{name}_{columns}"), screen);
        }
    }
}

#[test]
fn archive_and_restore_at_80_and_120_columns() {
    let mut settings = insta::Settings::clone_current();
    settings.add_filter(r"\d{8}-\d{6}-\d{3}", "YYYYMMDD-HHMMSS-mmm");
    settings.add_filter(r"20(2[1-9]|[3-9]\d)-\d\d-\d\d( \d\d:\d\d)?", "TODAY");
    settings.add_filter(r" +[\d.]+ k?B\b", " SIZE");
    settings.add_filter(r" +[\d,]+ (d|s)\b", " AGE");
    settings.add_filter(r"/\S*ocm-test-\S*", "PATH");
    let _settings = settings.bind_to_scope();
    for columns in [80, 120] {
        let home = troubled();
        let calls = [
            &["archive"][..],
            &["archive", "--list"],
            &["cleanup", "--quiet"],
            &["restore", "--list"],
            &["restore", "--run", "last"],
            &["archive", "--purge", "30d"],
        ];
        let screens = calls.map(|args| {
            format!(
                "$ ocm {}\n{}",
                args.join(" "),
                screen(&home, 0, columns, args)
            )
        });
        insta::assert_snapshot!(format!("archive_and_restore_{columns}"), screens.join("\n"));
    }
}
