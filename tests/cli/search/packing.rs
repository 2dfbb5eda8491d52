//! `archive` packs a chat's backups together, and all that reads or deletes backups goes on working.
use std::{fs, path::PathBuf};

use super::{column, hits};
use crate::common::{
    Chat, Conversation, DAY, Home, Run, Store, clock,
    generate::Generator,
    home::{arg, list, text},
    snapshot::files_under,
};

const MAIN: &str = "agent:main:main";

/// A main session, which `archive` leaves in its place, that goes on and is cleaned again and again.
pub struct Daily {
    pub home: Home,
    chat: Chat,
    conversation: Conversation,
    /// Each cleanup's run, and the transcript before it.
    runs: Vec<(String, String)>,
    flags: Vec<String>,
}

impl Daily {
    pub fn on(store: Store) -> Self {
        let home = Home::new();
        let mut conversation = Conversation::aged("daily", 2 * DAY);
        let chat = store.add(&home.state, MAIN, conversation.turns(1));
        Self {
            home,
            chat,
            conversation,
            runs: Vec::new(),
            flags: Vec::new(),
        }
    }

    pub fn clean(&mut self, times: usize) {
        for _ in 0..times {
            self.chat
                .append(&self.conversation.continued(|chat| chat.turns(2)));
            self.clean_once(&["--keep", "4"]);
        }
    }

    fn clean_once(&mut self, rule: &[&str]) {
        if let Chat::File(session) = &self.chat {
            clock::set_modified(&session.path, self.conversation.time);
        }
        let before = self.chat.jsonl();
        let flags: Vec<_> = self.flags.iter().map(String::as_str).collect();
        let report = self
            .home
            .json(&[&["cleanup", "daily"], rule, &flags].concat());
        self.runs.push((text(&report["run"]).to_owned(), before));
    }

    /// The backups and the records of runs.
    pub fn stored_files(&self) -> Vec<PathBuf> {
        let folders = ["ocm/backups", "ocm/runs"].map(|folder| self.home.state.root.join(folder));
        folders
            .iter()
            .filter(|folder| folder.exists())
            .flat_map(|folder| files_under(folder))
            .collect()
    }

    fn said(&self) -> Vec<String> {
        let turns = 1..=2 * self.runs.len() + 1;
        turns
            .flat_map(|turn| [format!("question {turn}"), format!("answer {turn}")])
            .collect()
    }

    #[track_caller]
    pub fn assert_all_is_shown(&self) {
        assert_eq!(
            column(&self.home.json(&["show", MAIN])["messages"], "text"),
            self.said()
        );
    }

    #[track_caller]
    pub fn assert_undoes_all(&self) {
        self.home.json(&["restore", "--run", &self.runs[0].0]);
        let shown = self.home.json(&["show", MAIN]);
        assert!(
            list(&shown["messages"])
                .iter()
                .all(|message| message["in_context"] == true),
            "{shown}"
        );
        assert_eq!(column(&shown["messages"], "text"), self.said());
        assert_eq!(self.chat.transcript().messages().len(), self.said().len());
        self.chat.assert_sound();
    }
}

#[test]
fn packed_backups_are_listed_searched_copied_and_undone_and_open_with_tar() {
    for store in [Store::Files, Store::Sqlite] {
        let mut daily = Daily::on(store);
        for times in [9, 2] {
            daily.clean(times);
            daily
                .home
                .run(&["archive"])
                .exits(0)
                .says("Packed the backups");
        }
        let packs = daily.stored_files();
        assert_eq!(
            packs.len(),
            if store == Store::Files { 2 } else { 3 },
            "{packs:?}"
        );
        daily.clean(2);
        let home = &daily.home;
        daily.assert_all_is_shown();
        assert_eq!(hits(home, &["\"answer 7\""]), ["answer 7"]);
        let listed = home.json(&["restore", "--list"]);
        let paths = column(&listed["sessions"], "path");
        assert!(paths.len() == 13 && paths.iter().all(|path| fs::exists(path).unwrap()));
        assert_eq!(
            list(&home.json(&["restore", "--list", "--grep", "question 20"])["sessions"]).len(),
            4
        );

        let (run, before) = &daily.runs[5];
        home.json(&["restore", "--run", run, "--to", "copy.jsonl"]);
        assert_eq!(
            fs::read_to_string(home.path.join("copy.jsonl")).unwrap(),
            *before
        );
        let by_hand = Run::of(home.program("tar").args([
            "--zstd",
            "-xOf",
            paths[12],
            &format!("{run}.jsonl"),
        ]));
        assert_eq!(by_hand.exits(0).stdout, *before);

        daily.assert_undoes_all();
        let restored = daily.chat.jsonl();
        home.json(&["restore", "--run", &daily.runs[0].0]);
        assert_eq!(daily.chat.jsonl(), restored);
    }
}

#[test]
fn many_cleanups_with_nothing_said_in_between_are_undone_to_the_byte() {
    for store in [Store::Files, Store::Sqlite] {
        let mut daily = Daily::on(store);
        daily
            .chat
            .append(&daily.conversation.continued(|chat| chat.turns(11)));
        for keep in (2..=20).rev().step_by(2) {
            daily.clean_once(&["--keep", &keep.to_string()]);
        }
        daily.home.json(&["archive"]);
        daily.home.json(&["restore", "--run", &daily.runs[0].0]);
        assert_eq!(daily.chat.jsonl(), daily.runs[0].1);
    }
}

#[test]
fn packed_backups_take_at_most_twice_the_room_of_the_conversation_compressed_once() {
    let mut daily = Daily::on(Store::Files);
    let mut whole = daily.chat.jsonl();
    for round in 0..21 {
        daily.conversation.records.clear();
        daily.conversation = Generator::new(daily.conversation.clone(), round).bytes(60_000);
        whole += &daily.conversation.jsonl();
        daily.chat.append(&daily.conversation.records);
        daily.clean_once(&["--keep", "100", "--slim"]);
    }
    let room = |daily: &Daily| {
        daily
            .stored_files()
            .iter()
            .map(|path| fs::metadata(path).unwrap().len())
            .sum::<u64>()
    };
    let once = zstd::encode_all(whole.as_bytes(), 3).unwrap().len() as u64;
    assert!(room(&daily) > 2 * once);
    daily.home.json(&["archive"]);
    assert!(room(&daily) <= 2 * once, "{} for {once}", room(&daily));
}

#[test]
fn a_purge_takes_the_old_backups_out_of_a_pack_and_forget_the_rest() {
    let mut daily = Daily::on(Store::Files);
    daily.clean(5);
    std::thread::sleep(std::time::Duration::from_secs(3));
    let pause_ended = std::time::Instant::now();
    daily.clean(4);
    let home = &daily.home;
    home.json(&["archive"]);
    home.json(&[
        "archive",
        "--purge",
        &format!("{}ms", pause_ended.elapsed().as_millis() + 2900),
    ]);
    let listed = home.json(&["restore", "--list"]);
    assert_eq!(
        column(&listed["sessions"], "run").last(),
        Some(&&*daily.runs[5].0)
    );
    for (phrase, source) in [("\"answer 9\"", "digest"), ("\"answer 10\"", "backup")] {
        let found = home.json(&["search", phrase]);
        assert_eq!(column(&found["hits"], "source"), [source]);
    }
    daily.assert_all_is_shown();
    for pack in daily.stored_files() {
        let names = Run::of(home.program("tar").args(["--zstd", "-tf"]).arg(pack))
            .exits(0)
            .stdout;
        assert_eq!(names.lines().count(), 4, "{names}");
    }
    home.json(&["forget", MAIN, "--yes"]);
    assert_eq!(daily.stored_files(), [] as [PathBuf; 0]);
}

#[test]
fn a_state_folder_and_its_copy_pack_into_one_backup_folder_without_touching_each_other() {
    let mut daily = Daily::on(Store::Files);
    let disk = daily.home.path.join("disk");
    daily.flags = vec!["--backup-dir".into(), arg(&disk).into()];
    daily.clean(9);
    let home = &daily.home;
    Run::of(home.program("cp").args(["-pR", ".openclaw", "copy"])).exits(0);
    home.json(&["archive", "--state-dir", "copy"]);
    assert_eq!(files_under(&disk).len(), 9);
    home.json(&["archive"]);
    assert_eq!(files_under(&disk).len(), 1);
    assert_eq!(
        hits(home, &["\"answer 1\"", "--state-dir", "copy"]),
        ["answer 1"]
    );
    home.json(&["archive", "--purge", "0s", "--state-dir", "copy"]);
    daily.assert_all_is_shown();

    fs::rename(&disk, home.path.join("moved")).unwrap();
    assert_eq!(
        hits(home, &["\"answer 1\"", "--backup-dir", "moved"]),
        ["answer 1"]
    );
}

#[test]
fn a_damaged_pack_is_named_and_never_added_to() {
    let mut daily = Daily::on(Store::Files);
    daily.clean(8);
    daily.home.json(&["archive"]);
    let pack = files_under(&daily.home.state.root.join("ocm/backups")).remove(0);
    let whole = fs::read(&pack).unwrap();
    fs::write(&pack, &whole[..whole.len() / 2]).unwrap();
    daily.clean(1);
    let home = &daily.home;
    home.run(&["archive"])
        .exits(1)
        .says("it is damaged")
        .says(arg(&pack));
    let live = daily.chat.jsonl();
    home.run(&["restore", "--run", &daily.runs[0].0])
        .exits(1)
        .says("it is damaged");
    assert_eq!(daily.chat.jsonl(), live);
    fs::write(&pack, whole).unwrap();
    daily.assert_undoes_all();
}

#[test]
fn a_pack_that_is_missing_or_out_of_reach_is_not_taken_for_an_empty_one() {
    let mut daily = Daily::on(Store::Files);
    daily.clean(8);
    let home = &daily.home;
    home.json(&["archive"]);
    let pack = files_under(&home.state.root.join("ocm/backups")).remove(0);
    let folder = pack.parent().unwrap();
    fs::rename(folder, home.path.join("away")).unwrap();
    for command in [&["search", "17"][..], &["show", MAIN]] {
        let run = home.run(command).exits(3).says("question 17");
        assert_eq!(run.stderr.matches("are missing").count(), 1, "{run}");
    }

    // Unlike a mode, this stops root too.
    std::os::unix::fs::symlink(folder, folder).unwrap();
    for command in [&["search", "question"][..], &["forget", MAIN, "--yes"]] {
        home.run(command).exits(1).says(arg(folder));
    }
    fs::remove_file(folder).unwrap();
    home.json(&["archive", "--purge", "0s"]);
    home.run(&["search", "question"]).exits(0);
}

#[test]
fn a_backup_does_not_hold_an_event_twice_where_openclaw_has_compressed_it() {
    let home = Home::with_fixture_aged("2026.9.6", DAY);
    let compressed = "SELECT event_zstd FROM transcript_events WHERE event_zstd IS NOT NULL";
    let frames = || {
        home.state
            .database("main")
            .column::<Vec<u8>>(compressed, [])
    };
    let mut before = frames();
    home.json(&["cleanup", MAIN, "--keep", "2"]);
    for backup in files_under(&home.state.root.join("ocm/backups")) {
        let content = zstd::decode_all(&*fs::read(backup).unwrap()).unwrap();
        for frame in &before {
            assert_eq!(memchr::memmem::find(&content, frame), None);
        }
    }
    home.json(&["restore", "--run", "last"]);
    let mut after = frames();
    before.sort();
    after.sort();
    assert!(!before.is_empty() && before == after);
}
