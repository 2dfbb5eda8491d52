//! Owners, modes and times, and files that may not be read or written. They hold as root and not.
use std::{
    fs::{self, Permissions},
    os::unix::{
        fs::{MetadataExt, PermissionsExt, symlink},
        process::CommandExt,
    },
    path::{Path, PathBuf},
};

use serde_json::json;
use walkdir::WalkDir;

use crate::common::{
    Conversation, Home, Run, Snapshot, Store,
    home::{BINARY, ids_with, list, text},
    snapshot::files_under,
    store::KEY,
};

const UNPRIVILEGED: u32 = 65_534;

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Under root, gives the home to another user, as when root's crontab looks after someone's agent.
fn give_away(home: &Home) {
    if is_root() {
        Run::of(home.program("sh").args([
            "-c",
            &format!("PATH=$PATH:/usr/sbin chown -R {UNPRIVILEGED}:{UNPRIVILEGED} ."),
        ]))
        .exits(0);
    }
}

/// Root is refused nothing, so under root the owner runs it, from a copy of the binary that it can reach.
pub fn run_as_owner(home: &Home, args: &[&str]) -> Run {
    if !is_root() {
        return home.run(args);
    }
    Run::of(home.program("cp").args([BINARY, "ocm"])).exits(0);
    give_away(home);
    Run::of(
        home.program(home.path.join("ocm"))
            .args(args)
            .uid(UNPRIVILEGED)
            .gid(UNPRIVILEGED),
    )
}

pub fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

#[test]
fn a_transcript_keeps_its_owner_mode_and_mtime_through_every_command() {
    let home = Home::new();
    let session = home.state.add(KEY, &Conversation::with_turns("chat", 10));
    let index = home.state.index_path("main");
    set_mode(&session.path, 0o664);
    set_mode(&index, 0o640);
    give_away(&home);
    let access = |path: &Path| {
        fs::metadata(path)
            .map(|file| (file.uid(), file.gid(), file.mode()))
            .unwrap()
    };
    let attributes = || {
        (
            access(&session.path),
            access(&index),
            fs::metadata(&session.path).unwrap().modified().unwrap(),
        )
    };
    let before = attributes();
    home.json(&["cleanup", "--keep", "4"]);
    assert_eq!(attributes(), before);
    home.json(&["restore", "chat"]);
    assert_eq!(attributes(), before);
    home.json(&["archive", "chat"]);
    home.json(&["restore", "chat"]);
    assert_eq!(
        (access(&session.path), access(&index)),
        (before.0, before.1)
    );
}

#[test]
fn all_that_ocm_makes_is_private_to_the_owner_of_the_state_folder() {
    for (home, chat) in Store::each_with(&Conversation::with_turns("chat", 10)) {
        chat.store().add(
            &home.state,
            "agent:main:plain",
            &Conversation::with_turns("plain", 1),
        );
        give_away(&home);
        let walk = || {
            WalkDir::new(&home.state.root)
                .into_iter()
                .map(|entry| entry.unwrap().path().to_owned())
        };
        let (known, owner): (Vec<_>, _) = (
            walk().collect(),
            fs::metadata(&home.state.root).unwrap().uid(),
        );
        home.json(&["cleanup", "--keep", "4"]);
        home.json(&["archive", "chat"]);
        home.json(&["archive", "plain", "--no-compress"]);
        let made: Vec<_> = walk().filter(|path| !known.contains(path)).collect();
        assert!(made.len() >= 6, "{made:?}");
        for path in made {
            let file = fs::metadata(&path).unwrap();
            assert_eq!(
                (file.uid(), file.mode() & 0o077),
                (owner, 0),
                "{}",
                path.display()
            );
        }
        run_as_owner(&home, &["restore", "chat"]).exits(0);
    }
}

#[test]
fn what_cannot_be_read_or_written_fails_by_name_and_the_rest_is_done() {
    for (store, path, mode) in [
        (Store::Files, "agents/main/sessions/chat.jsonl", 0o000),
        (Store::Files, "agents/main/sessions", 0o000),
        (Store::Files, "agents/main/sessions", 0o500),
        (
            Store::Sqlite,
            "agents/main/agent/openclaw-agent.sqlite",
            0o000,
        ),
        (
            Store::Sqlite,
            "agents/main/agent/openclaw-agent.sqlite",
            0o400,
        ),
    ] {
        println!("{path} with mode {mode:o}");
        let home = Home::new();
        store.add(&home.state, KEY, &Conversation::with_turns("chat", 10));
        home.state
            .add("agent:ops:other", &Conversation::with_turns("other", 10));
        let (agent, path) = (
            home.state.root.join("agents/main"),
            home.state.root.join(path),
        );
        let before = Snapshot::of(&agent);
        set_mode(&path, mode);
        let run = run_as_owner(&home, &["cleanup", "--keep", "4", "--json"]);
        set_mode(&path, 0o700);
        let report = run.exits(1).json();
        assert_eq!(ids_with(&report, "cleaned"), ["other"]);
        assert!(
            list(&report["errors"])
                .iter()
                .any(|error| Path::new(text(&error["path"])).starts_with(&path)),
            "{report:#}"
        );
        before.assert_same(&Snapshot::of(&agent));
    }
}

#[test]
fn nothing_changes_where_no_backup_can_be_written() {
    for (home, _) in Store::each_with(&Conversation::with_turns("chat", 10)) {
        let (folder, before) = (home.path.join("sealed"), home.state.snapshot());
        fs::create_dir(&folder).unwrap();
        set_mode(&folder, 0o500);
        run_as_owner(&home, &["cleanup", "--keep", "4", "--backup-dir", "sealed"])
            .exits(1)
            .says("sealed");
        before.assert_same(&home.state.snapshot());
    }
}

/// A file and a folder of root's, in a home that is another user's.
fn with_roots_own(home: &Home) -> PathBuf {
    give_away(home);
    let secret = home.state.write(
        home.path.join("roots/secret.jsonl"),
        Conversation::with_turns("secret", 9).jsonl(),
    );
    set_mode(&secret, 0o600);
    secret
}

#[test]
#[ignore = "needs root"]
fn root_follows_no_link_or_config_to_what_the_owner_cannot_touch() {
    for trap in [
        "ocm",
        "logs",
        "agents/ops/sessions",
        "ocm/config.json5",
        "openclaw.json",
    ] {
        let home = Home::new();
        home.state.add(KEY, &Conversation::with_turns("chat", 10));
        let (trap, roots) = (home.state.root.join(trap), home.path.join("roots"));
        match trap.extension() {
            Some(ending) if ending == "json5" => drop(
                home.state
                    .write(&trap, json!({"backup_dir": roots}).to_string()),
            ),
            Some(_) => home
                .state
                .configure(json!({"session": {"store": roots.join("sessions.json")}})),
            None => {
                fs::create_dir_all(trap.parent().unwrap()).unwrap();
                symlink(&roots, &trap).unwrap();
            }
        }
        with_roots_own(&home);
        let before = Snapshot::of(&roots);
        for args in [
            &["cleanup", "--keep", "2"][..],
            &["archive", "--threshold", "0"],
            &["doctor", "--fix"],
        ] {
            let run = home.run(args);
            assert!(
                args[0] != "cleanup" || run.code == 1,
                "{}: {run}",
                trap.display()
            );
        }
        before.assert_same(&Snapshot::of(&roots));
        let copies = files_under(&home.state.root)
            .into_iter()
            .filter(|path| path.to_str().unwrap().contains("secret"));
        assert_eq!(copies.count(), 0, "{}", trap.display());
    }
}

#[test]
#[ignore = "needs root"]
fn root_looks_after_a_folder_that_its_owner_cannot_reach_and_keeps_its_own_commands() {
    for (home, chat) in Store::each_with(&Conversation::with_turns("chat", 10)) {
        let original = chat.jsonl();
        give_away(&home);
        std::os::unix::fs::chown(&home.path, Some(0), Some(0)).unwrap();
        set_mode(&home.path, 0o700);
        let report = home.json(&["cleanup", "--keep", "2"]);
        assert_eq!(
            fs::metadata(text(&report["backup_dir"])).unwrap().uid(),
            UNPRIVILEGED
        );
        home.json(&["restore", "--run", "last"]);
        assert_eq!(chat.jsonl(), original);

        let port = std::net::TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap();
        let url = format!("http://{port}");
        home.run(&[
            "health",
            "--url",
            &url,
            "--after",
            "0s",
            "--confirm",
            "1s",
            "--recover",
            "id -u > who",
        ]);
        assert_eq!(fs::read_to_string(home.path.join("who")).unwrap(), "0\n");
    }
}

#[test]
#[ignore = "takes root"]
fn root_becomes_the_owner_of_the_sessions_where_the_folders_above_are_its_own() {
    let home = Home::new();
    let session = home.state.add(KEY, &crate::archive::idle("chat"));
    let roots_own = home.path.join("roots-own");
    fs::create_dir(&roots_own).unwrap();
    set_mode(&roots_own, 0o700);
    set_mode(&home.path, 0o755);
    set_mode(&home.state.root, 0o777);
    symlink(&roots_own, session.path.with_file_name("archived")).unwrap();
    let give = format!("chown -R {UNPRIVILEGED} .openclaw/agents/main");
    Run::of(home.program("sh").args(["-c", &give])).exits(0);
    home.run(&["archive"]).exits(1).says("Permission denied");
    assert!(session.path.exists() && files_under(&roots_own).is_empty());
}
