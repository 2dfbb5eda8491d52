//! The files beside the transcripts: which `archive` takes, and what `--purge` deletes.
use std::{fs, path::PathBuf, thread, time::Duration};

use serde_json::{Value, json};

use crate::{
    archive::{idle, packs},
    cleanup::backups,
    common::{
        Conversation, DAY, Home, Snapshot, Store, clock,
        generate::Generator,
        home::{arg, ids_with, list, number, text},
        store::KEY,
    },
};

const CHECKPOINT: &str = "checkpoint.8c653795-7b09-4b27-a2b9-c38c1c790850.jsonl";

/// A home whose one session is in use.
fn home_in_use() -> Home {
    let home = Home::new();
    home.state.add(KEY, &Conversation::with_turns("chat", 3));
    home
}

fn plant(home: &Home, name: &str, age: Duration) -> PathBuf {
    let id = name.split('.').next().unwrap();
    home.state.add_unindexed(
        "main",
        name,
        Conversation::idle_for(id, age).user(name).assistant("ok"),
    )
}

fn plant_one_of_each_kind(home: &Home, age: Duration) -> Vec<PathBuf> {
    let (stamp, time) = (clock::file_stamp(clock::ago(age)), clock::ago(age));
    let names = [
        "orphan.jsonl".into(),
        format!("a.jsonl.reset.{stamp}"),
        format!("b.jsonl.deleted.{stamp}"),
        format!("chat.jsonl.bak-12-{time}"),
        format!("chat.jsonl.bak.{stamp}"),
        "chat.jsonl.pre-doctor-branch-repair.bak".into(),
        format!("sessions.json.bak.{time}"),
        format!("chat.{CHECKPOINT}"),
        "gone.trajectory.jsonl".into(),
        "gone.trajectory-path.json".into(),
    ];
    names.iter().map(|name| plant(home, name, age)).collect()
}

fn remaining(paths: &[PathBuf]) -> Vec<&PathBuf> {
    paths.iter().filter(|path| path.exists()).collect()
}

#[test]
fn old_leftovers_of_every_kind_go_and_come_back_exactly() {
    let home = home_in_use();
    let (leftovers, original) = (
        plant_one_of_each_kind(&home, 30 * DAY),
        home.state.snapshot(),
    );
    let (dry, report) = (
        home.json(&["archive", "--dry-run"]),
        home.json(&["archive"]),
    );
    assert_eq!(remaining(&leftovers), Vec::<&PathBuf>::new());
    assert_eq!(dry["leftovers"], report["leftovers"]);
    assert!(
        list(&report["leftovers"]).len() >= leftovers.len() - 1,
        "{report:#}"
    );
    for leftover in list(&report["leftovers"]) {
        let path = PathBuf::from(text(&leftover["path"]));
        let bytes = original.files[path.strip_prefix(&home.state.root).unwrap()].len() as u64;
        assert!(
            number(&leftover["bytes"]) == bytes && !text(&leftover["kind"]).is_empty(),
            "{leftover}"
        );
    }
    home.json(&["restore", "--run", "last"]);
    original.assert_same(&home.state.snapshot());
}

#[test]
fn young_leftovers_stay() {
    let home = home_in_use();
    let leftovers = plant_one_of_each_kind(&home, 6 * DAY);
    home.json(&["archive"]);
    assert_eq!(remaining(&leftovers).len(), leftovers.len());
}

#[test]
fn side_files_stay_with_a_session_in_use_and_go_with_it() {
    let home = home_in_use();
    let side_files = [CHECKPOINT, "trajectory.jsonl", "trajectory-path.json"]
        .map(|end| plant(&home, &format!("chat.{end}"), 30 * DAY));
    home.state.edit_entry(
        KEY,
        json!({"compactionCheckpoints": [{"preCompaction": {"sessionFile": side_files[0]}}]}),
    );
    for (args, left) in [
        (&["archive"][..], 3),
        (&["archive", "chat"], 0),
        (&["restore", "chat"], 3),
    ] {
        home.json(args);
        assert_eq!(remaining(&side_files).len(), left, "after {args:?}");
    }
}

#[test]
fn a_file_of_unknown_kind_is_left_and_reported_and_openclaws_own_folders_are_left() {
    let home = home_in_use();
    let names = [
        "mystery.dat",
        ".usage-cost-cache.json",
        "skills-prompts/ab.txt",
        "cold/old.jsonl",
    ];
    let files = names.map(|name| plant(&home, name, 30 * DAY));
    home.run(&["archive"]).exits(0).says("mystery.dat");
    assert_eq!(remaining(&files).len(), files.len());
}

#[test]
fn an_unusable_index_makes_no_session_an_orphan() {
    for index in ["", "{\"agent:main:main\": {\"sessionId\": \"ch"] {
        let home = Home::new();
        let files = [
            home.state.add("agent:main:main", &idle("chat")).path,
            plant(&home, &format!("chat.{CHECKPOINT}"), 30 * DAY),
        ];
        let path = home.state.write(home.state.index_path("main"), index);
        assert_eq!(
            ids_with(&home.run(&["archive", "--json"]).json(), "archived"),
            [""; 0]
        );
        assert_eq!(
            (remaining(&files).len(), &*fs::read_to_string(path).unwrap()),
            (2, index)
        );
    }
}

#[test]
fn forty_near_identical_copies_cost_little_more_than_one_and_each_comes_back_alone() {
    let home = home_in_use();
    let mut conversation = Generator::new(Conversation::aged("chat", 30 * DAY), 5).bytes(600_000);
    let mut content = conversation.jsonl();
    let one = zstd::bulk::compress(content.as_bytes(), 1).unwrap().len() as u64;
    let mut copy = |number: u64| {
        content +=
            &crate::common::conversation::jsonl(&conversation.continued(|chat| chat.turns(1)));
        let name = format!("chat.jsonl.bak-12-{}", 1_700_000_000_000 + number);
        (
            home.state.write_aged(
                home.state.sessions_dir("main").join(name),
                &content,
                30 * DAY,
            ),
            content.clone(),
        )
    };
    let copies: Vec<_> = (0..40).map(&mut copy).collect();
    home.json(&["archive"]);
    let packed: u64 = packs(&home)
        .iter()
        .map(|pack| fs::metadata(pack).unwrap().len())
        .sum();
    assert!(
        (1..2 * one).contains(&packed),
        "{packed} bytes, where one copy takes {one}"
    );
    home.json(&["restore", arg(&copies[17].0)]);
    assert!(fs::read_to_string(&copies[17].0).unwrap() == copies[17].1);
    assert_eq!(copies.iter().filter(|(path, _)| path.exists()).count(), 1);
}

#[test]
fn a_file_that_has_taken_a_leftovers_name_is_not_overwritten() {
    let home = home_in_use();
    let path = plant(&home, "sessions.json.bak.1", 30 * DAY);
    home.json(&["archive"]);
    fs::write(&path, "written since").unwrap();
    assert_ne!(home.run(&["restore", "--run", "last"]).code, 0);
    assert_eq!(fs::read_to_string(path).unwrap(), "written since");
}

/// Homes with a backup of `chat`, an archive of `stored`, and the idle session `idle`, all over a second old.
fn homes_to_purge() -> Vec<Home> {
    let prepare = |(home, store): (Home, Store)| {
        for id in ["chat", "stored", "idle"] {
            store.add(&home.state, &format!("agent:main:{id}"), &idle(id));
        }
        home.json(&["cleanup", "--keep", "2", "chat"]);
        home.json(&["archive", "stored"]);
        home
    };
    let homes = Store::each().map(prepare).collect();
    thread::sleep(Duration::from_millis(1_100));
    homes
}

#[test]
fn purge_deletes_old_backups_reports_them_and_does_nothing_else() {
    for home in homes_to_purge() {
        let (all, sessions, made) = (
            Snapshot::of(&home.state.root),
            home.state.snapshot(),
            backups(&home),
        );
        home.json(&["archive", "--purge", "1d", "--include-archives"]);
        let dry: Value = home.json(&["archive", "--purge", "1s", "--dry-run"]);
        assert!(
            all.differences(&Snapshot::of(&home.state.root))
                .iter()
                .all(|path| path.starts_with("logs"))
        );
        for report in [dry, home.json(&["archive", "--purge", "1s"])] {
            assert!(
                report
                    .to_string()
                    .contains(made[0].file_name().unwrap().to_str().unwrap()),
                "{report:#}"
            );
        }
        assert!(backups(&home).is_empty());
        sessions.assert_same(&home.state.snapshot());
        assert_ne!(home.run(&["restore", "chat"]).code, 0);
        assert_eq!(
            ids_with(&home.json(&["restore", "stored"]), "restored"),
            ["stored"]
        );
    }
}

#[test]
fn purge_takes_archives_too_only_when_asked() {
    for home in homes_to_purge() {
        home.json(&["archive", "--purge", "1s", "--include-archives"]);
        assert!(packs(&home).is_empty());
        assert!(
            !home
                .json(&["archive", "--list"])
                .to_string()
                .contains("stored")
        );
    }
}
