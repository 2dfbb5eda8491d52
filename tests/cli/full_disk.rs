//! A really full filesystem. These tests mount one, which needs root on Linux, so they only run when asked for.
use std::{
    fs::{self, File},
    io::Write,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use crate::{
    archive::idle,
    common::{
        Conversation, DAY, Home, Run, Session, Store,
        conversation::log_lines,
        interruption::assert_no_debris,
        prose::Prose,
        snapshot::{assert_same_bytes, files_under},
        store::KEY,
    },
    mishaps::about_1_mb,
};

/// A tmpfs of 8 MB, unmounted when dropped.
struct SmallDisk(PathBuf);

impl SmallDisk {
    fn mount(at: &Path) -> Self {
        Run::of(
            Command::new("mount")
                .args(["-t", "tmpfs", "-o", "size=8m", "tmpfs"])
                .arg(at),
        )
        .exits(0);
        Self(at.to_owned())
    }

    fn fill(&self, but_for: u64) -> PathBuf {
        let path = self.0.join("filler");
        let mut filler = File::create(&path).unwrap();
        while filler.write_all(&[1; 4_096]).is_ok() {}
        filler
            .set_len(filler.metadata().unwrap().len() - but_for)
            .unwrap();
        path
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg(&self.0).status();
    }
}

#[test]
#[ignore = "mounts a tmpfs"]
fn on_a_full_disk_nothing_is_lost_and_the_message_says_how_much_room_is_needed() {
    for (args, free) in [
        (&["cleanup", "--keep", "4"][..], 0),
        (&["cleanup", "--keep", "4"], 100_000),
        (&["archive"], 100_000),
    ] {
        for (home, store) in Store::each() {
            let disk = SmallDisk::mount(&home.state.root);
            store.add(&home.state, KEY, &about_1_mb());
            let before = home.state.snapshot().restorable();
            let filler = disk.fill(free);
            let run = home.run(args).exits(1);
            fs::remove_file(filler).unwrap();
            before.assert_same(&home.state.snapshot().restorable());
            assert!(
                run.stderr.contains(" kB") || run.stderr.contains(" MB"),
                "{run}"
            );
            assert!(
                store == Store::Sqlite || run.stderr.contains("--backup-dir"),
                "{run}"
            );
            home.json(args);
        }
    }
}

#[test]
#[ignore = "mounts a tmpfs"]
fn a_backup_dir_on_another_disk_lets_a_nearly_full_one_be_cleaned() {
    for (home, store) in Store::each() {
        let disk = SmallDisk::mount(&home.state.root);
        let noise = Prose(fastrand::Rng::with_seed(8)).encoded(1_000_000);
        let chat = store.add(
            &home.state,
            KEY,
            Conversation::new("chat").turn(&[&noise]).turns(5),
        );
        // Room for SQLite's log, but not for the backup.
        let (original, filler) = (chat.jsonl(), disk.fill(400_000));
        home.run(&["cleanup", "--keep", "4"]).exits(1);
        home.json(&["cleanup", "--keep", "4", "--slim", "--backup-dir", "roomy"]);
        assert!(chat.transcript().messages().len() <= 4);
        fs::remove_file(filler).unwrap();
        home.json(&["restore", "chat"]);
        assert_same_bytes(original, chat.jsonl());
    }
}

const ELSEWHERE: [&str; 2] = ["--backup-dir", "roomy"];

/// A large and a small session on a disk without one free block.
fn brimful(large: &Conversation) -> (Home, SmallDisk, [Session; 2]) {
    let home = Home::new();
    let disk = SmallDisk::mount(&home.state.root);
    let sessions = [
        home.state.add(KEY, large),
        home.state.add("agent:main:b", &idle("small")),
    ];
    disk.fill(0);
    (home, disk, sessions)
}

#[track_caller]
fn assert_nothing_parked(home: &Home) {
    let files = [
        files_under(&home.state.root),
        files_under(&home.path.join("roomy")),
    ]
    .concat();
    let parked: Vec<_> = files
        .iter()
        .filter(|path| path.is_symlink() || path.parent().unwrap().ends_with("parked"))
        .collect();
    assert!(parked.is_empty(), "{parked:?}");
}

#[test]
#[ignore = "mounts a tmpfs"]
fn a_backup_dir_on_another_disk_is_enough_where_no_block_is_free() {
    for args in [&["cleanup", "--keep", "2"][..], &["archive"]] {
        let (home, disk, sessions) = brimful(&about_1_mb());
        let before = home
            .state
            .snapshot()
            .restorable()
            .without(|path| path.ends_with("filler"));
        home.json(&[args, &ELSEWHERE].concat());
        assert!(sessions.iter().all(|session| !session.path.exists() || session.transcript().messages().len() <= 4));
        assert_nothing_parked(&home);
        assert_no_debris(&home);
        fs::remove_file(disk.0.join("filler")).unwrap();
        home.json(&["restore", "--run", "last"]);
        before.assert_same(&home.state.snapshot().restorable());
    }
}

#[test]
#[ignore = "mounts a tmpfs"]
fn a_parked_transcript_that_its_cleanup_does_not_fit_beside_comes_back() {
    let (home, _disk, _) = brimful(
        Conversation::with_turns("chat", 1)
            .user(&log_lines(500_000))
            .assistant("Read."),
    );
    let before = home.state.snapshot();
    home.run(&[&["cleanup", KEY, "--keep", "2"][..], &ELSEWHERE].concat())
        .exits(1)
        .says("room");
    assert_nothing_parked(&home);
    before.assert_same(&home.state.snapshot());
}

#[cfg(debug_assertions)]
#[test]
#[ignore = "mounts a tmpfs"]
fn a_run_cut_short_at_any_point_of_parking_loses_nothing() {
    let mut conversation = Conversation::new("chat");
    conversation.turn(&[&log_lines(100_000)]).turns(2);
    for (args, kind) in [
        (&["cleanup", KEY, "--keep", "2"][..], "die"),
        (&["cleanup", KEY, "--keep", "2"], "error"),
        (&["archive", KEY], "die"),
    ] {
        let args = [args, &ELSEWHERE].concat();
        let mut was_seen_parked = false;
        for point in 1.. {
            let (home, disk, [large, _]) = brimful(&conversation);
            let original = large.bytes();
            let run = Run::of(
                home.command(&args)
                    .env("MAINTENANCE_FAULT", format!("{point}:{kind}")),
            );
            if !run.stderr.contains("injected fault") {
                break;
            }
            println!("{args:?} at {point}:{kind}");
            was_seen_parked |= large.path.is_symlink();
            let is_changed = !large.path.exists() || large.bytes() != original;
            assert!(
                !is_changed || args[0] == "archive" || large.transcript().messages().len() <= 4,
                "{run}"
            );
            fs::remove_file(disk.0.join("filler")).unwrap();
            let undo: &[&str] = if is_changed {
                &["restore", "--run", "last"]
            } else {
                &["cleanup", "--min-size", "1GB"]
            };
            home.json(&[undo, &ELSEWHERE].concat());
            assert_same_bytes(&original, large.bytes());
            home.json(&[&["cleanup", "--min-size", "1GB"][..], &ELSEWHERE].concat());
            assert!(!large.path.is_symlink());
            assert_no_debris(&home);
        }
        assert!(was_seen_parked || kind == "error");
    }
}

#[test]
#[ignore = "mounts a tmpfs"]
fn a_session_whose_bulk_is_its_trace_is_archived_where_no_block_is_free() {
    let home = Home::new();
    let disk = SmallDisk::mount(&home.state.root);
    let session = home.state.add(KEY, &idle("chat"));
    home.state.write_aged(
        "agents/main/sessions/chat.trajectory.jsonl",
        about_1_mb().jsonl(),
        30 * DAY,
    );
    disk.fill(0);
    home.run(&[&["archive", "--no-compress"][..], &ELSEWHERE].concat())
        .exits(1)
        .says("about 1.")
        .says("--no-compress");
    home.json(&[&["archive"][..], &ELSEWHERE].concat());
    assert!(!session.path.exists());
    assert_nothing_parked(&home);
}

#[test]
#[ignore = "mounts a tmpfs"]
fn root_parks_nothing_where_the_owner_cannot_follow() {
    let (home, _disk, _) = brimful(&about_1_mb());
    Run::of(
        Command::new("chown")
            .args(["-R", "65534:65534"])
            .arg(&home.state.root),
    )
    .exits(0);
    fs::set_permissions(&home.path, fs::Permissions::from_mode(0o700)).unwrap();
    home.run(&[&["cleanup", "--keep", "2"][..], &ELSEWHERE].concat())
        .exits(1)
        .says("Permission denied");
    assert_nothing_parked(&home);
}
