//! After `forget`, nothing holds a chat's text, and every other chat is as it was.
use std::{fs, path::PathBuf};

use serde_json::json;

use super::{OTHER_KEY, clean_thrice, column, hits};
use crate::common::{
    Chat, Conversation, DAY, Home, Run, Snapshot, Store, clock,
    conversation::log_lines,
    home::{arg, list, number, text},
    snapshot::files_under,
    store::KEY,
};

const WORD: &str = "marzipan";

/// The files that hold the word, packed or not.
pub fn holders(home: &Home) -> Vec<PathBuf> {
    let mut files = files_under(&home.state.root);
    files.retain(|path| {
        let stored = fs::read(path).unwrap();
        let content = zstd::decode_all(&stored[..]).unwrap_or(stored);
        memchr::memmem::find(&content, WORD.as_bytes()).is_some()
    });
    files
}

fn private(id: &str) -> Conversation {
    let mut chat = Conversation::aged(id, 30 * DAY);
    chat.user(&format!("my {WORD} recipe"))
        .exchange(&[&log_lines(2_000)])
        .assistant("noted")
        .turns(3);
    chat.user(&format!("more {WORD}")).assistant("noted");
    chat
}

/// A chat with backups, a leftover and a trace, archived in one pack with another chat, which is given back with its first text.
pub struct Scene {
    pub home: Home,
    other: Chat,
    original: String,
    first_run: String,
}

impl Scene {
    pub fn on(store: Store) -> Self {
        let home = Home::new();
        // Else OpenClaw searches private chats, and `archive` leaves their words in place.
        home.state
            .configure(json!({"session": {"dmScope": "per-channel-peer"}}));
        let mut conversation = private("chat");
        let chat = store.add(&home.state, KEY, &conversation);
        let other = store.add(
            &home.state,
            OTHER_KEY,
            Conversation::aged("chat2", 30 * DAY).turns(5),
        );
        let original = other.jsonl();
        let sessions = home.state.sessions_dir("main");
        home.state.write_aged(
            sessions.join("chat.jsonl.bak-1-1700000000000"),
            conversation.jsonl(),
            30 * DAY,
        );
        match store {
            Store::Files => drop(home.state.write_aged(
                sessions.join("chat.trajectory.jsonl"),
                WORD,
                30 * DAY,
            )),
            Store::Sqlite => {
                let database = home.state.database("main");
                database.add_trace("chat", 2, 100, clock::ago(30 * DAY));
                database.execute(&format!(
                    "UPDATE trajectory_runtime_events SET event_json = '\"{WORD}\"'"
                ));
            }
        }
        let first_run = text(&home.json(&["cleanup", "--keep", "8"])["run"]).to_owned();
        clean_thrice(&home, &chat, &mut conversation);
        home.json(&["archive"]);
        home.state.write(
            sessions.join("chat.jsonl.deleted.2026-12-01T00-00-00.000Z"),
            conversation.jsonl(),
        );
        assert!(!chat.has_history() && !other.has_history() && holders(&home).len() > 5);
        Self {
            home,
            other,
            original,
            first_run,
        }
    }

    #[track_caller]
    pub fn assert_the_other_chat_comes_back(&self) {
        self.home
            .json(&["restore", "chat2", "--run", &self.first_run]);
        assert_eq!(self.other.jsonl(), self.original);
    }
}

#[test]
fn it_only_lists_until_it_gets_yes_and_then_no_file_holds_the_text() {
    for store in [Store::Files, Store::Sqlite] {
        let scene = Scene::on(store);
        let home = &scene.home;
        let snapshot = || Snapshot::of(&home.state.root).without(|path| path.starts_with("logs"));
        let tokens = || home.json(&["stats"])["totals"]["tokens"].clone();
        let (before, spent) = (snapshot(), tokens());
        let listed = home.json(&["forget", KEY]);
        assert!(
            listed["dry_run"] == true && number(&listed["bytes"]) > 0,
            "{listed}"
        );
        before.assert_same(&snapshot());

        let done = home.json(&["forget", KEY, "--yes"]);
        assert_eq!(done["removed"], listed["removed"]);
        assert_eq!(holders(home), [] as [PathBuf; 0], "{store:?}");
        assert_eq!(hits(home, &[WORD]), [""; 0]);
        assert_eq!(tokens(), spent);
        for pack in crate::archive::packs(home) {
            Run::of(home.program("tar").args(["--zstd", "-tf"]).arg(pack))
                .exits(0)
                .says("chat2.jsonl");
        }
        scene.assert_the_other_chat_comes_back();
    }
}

#[test]
fn the_live_transcript_and_the_memory_files_stay_and_are_named() {
    for (home, chat) in Store::each_with(&private("chat")) {
        home.state.write("workspace/MEMORY.md", WORD);
        home.json(&["cleanup", "--keep", "2"]);
        if chat.store() == Store::Sqlite {
            home.state
                .database("main")
                .add_trace("chat", 2, 100, clock::ago(DAY));
        }
        let live = chat.jsonl();
        home.run(&["forget", "chat", "--yes"])
            .exits(0)
            .says("the live transcript")
            .says("MEMORY.md");
        assert_eq!(chat.jsonl(), live);
        chat.assert_sound();
        let found = home.json(&["search", WORD]);
        assert_eq!(column(&found["hits"], "source"), ["live", "digest"]);
        assert_eq!(home.json(&["forget", "chat"])["removed"], json!([]));
    }
}

#[test]
fn redacting_and_then_forgetting_leaves_a_leaked_key_nowhere() {
    let mut leaky = Conversation::new("leaky");
    leaky
        .user(&format!("use ghp_{}", format!("{WORD}1").repeat(4)))
        .assistant("done")
        .turns(3);
    for (home, chat) in Store::each_with(&leaky) {
        home.json(&["cleanup", "leaky", "--redact"]);
        assert!(!holders(&home).is_empty());
        home.json(&["forget", "leaky", "--yes"]);
        assert_eq!(holders(&home), [] as [PathBuf; 0]);
        assert!(chat.jsonl().contains("use [masked GitHub token]"));
    }
}

#[test]
fn a_key_means_every_session_of_the_chat_and_an_id_just_one() {
    for version in ["2026.4.23", "2026.7.35"] {
        for is_archived in [false, true] {
            let home = Home::with_fixture_aged(version, 30 * DAY);
            let said = || home.json(&["show", "agent:ops:main"])["messages"].clone();
            let before = said();
            let sessions = column(&before, "session");
            let (old, new) = (sessions[0], sessions[sessions.len() - 1]);
            if is_archived {
                home.json(&["archive"]);
                home.json(&["archive", "agent:ops:main"]);
            }
            let listed = home.json(&["forget", "agent:ops:main"]);
            assert_eq!(column(&listed["sessions"], "id").len(), 2, "{listed:#}");

            home.json(&["forget", old, "--yes"]);
            let after = said();
            assert!(
                !list(&after).is_empty() && column(&after, "session").iter().all(|id| *id == new)
            );
            for path in files_under(&home.state.root.join("agents")) {
                let stored = fs::read(&path).unwrap();
                let content = zstd::decode_all(&stored[..]).unwrap_or(stored);
                let said = json!(before[0]["text"]).to_string();
                assert!(
                    !String::from_utf8_lossy(&content).contains(said.trim_matches('"')),
                    "{version}: {path:?}"
                );
            }
            if is_archived {
                home.json(&["restore", new]);
            }
        }
    }
}

#[test]
fn a_backup_disk_that_is_not_mounted_is_named_and_the_same_command_finishes_later() {
    let home = Home::new();
    let session = home.state.add(KEY, &private("chat"));
    let (disk, away) = (home.path.join("disk"), home.path.join("away"));
    home.json(&["cleanup", "--keep", "2", "--backup-dir", arg(&disk)]);
    fs::remove_file(session.path).unwrap();
    home.state.set_entry(KEY, json!(null));
    fs::rename(&disk, &away).unwrap();
    home.run(&["forget", KEY, "--yes"])
        .exits(3)
        .says(arg(&disk));
    assert_eq!(holders(&home), [] as [PathBuf; 0]);

    fs::rename(&away, &disk).unwrap();
    home.json(&["forget", KEY, "--yes"]);
    assert_eq!(files_under(&disk), [] as [PathBuf; 0]);
}

#[test]
fn forgetting_in_a_copy_of_the_state_folder_spares_the_originals_backups() {
    let home = Home::new();
    home.state.add(KEY, &private("chat"));
    let disk = home.path.join("disk");
    home.json(&["cleanup", "--keep", "2", "--backup-dir", arg(&disk)]);
    Run::of(home.program("cp").args(["-pR", ".openclaw", "copy"])).exits(0);
    home.run(&["forget", KEY, "--yes", "--state-dir", "copy"])
        .exits(0)
        .says("forget the chat there");
    assert_eq!(hits(&home, &["recipe"]).len(), 1);
}

#[test]
fn copies_that_no_list_names_go_too_and_those_of_other_chats_stay() {
    let scene = Scene::on(Store::Files);
    let home = &scene.home;
    fs::remove_dir_all(home.state.root.join("ocm/runs")).unwrap();
    fs::remove_file(crate::archive::archived_dir(home).join("archived_sessions.json")).unwrap();
    home.json(&["forget", "chat", "--yes"]);
    assert_eq!(holders(home), [] as [PathBuf; 0]);
    let [pack] = &crate::archive::packs(home)[..] else {
        panic!("not one pack")
    };
    Run::of(home.program("tar").args(["--zstd", "-tf"]).arg(pack))
        .exits(0)
        .says("chat2.jsonl");
    assert_eq!(files_under(&home.state.root.join("ocm/backups")).len(), 1);
}

#[test]
fn a_transcript_that_no_entry_names_and_a_plain_archive_go() {
    let home = Home::new();
    home.state
        .add(OTHER_KEY, &Conversation::with_turns("other", 1));
    home.state.add(KEY, &private("plain"));
    home.json(&["archive", "--no-compress"]);
    home.state
        .add_unindexed("main", "orphan.jsonl", &private("orphan"));
    home.json(&["forget", "plain", "orphan", "--yes"]);
    assert_eq!(holders(&home), [] as [PathBuf; 0]);
}
