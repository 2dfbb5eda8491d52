//! A writing command that can be run again and again from the same start, and what must hold when it is cut short.
use std::{fs, path::Path, process::Command};

use super::{Chat, Home, Run, Snapshot, snapshot::files_under};

pub struct Trial {
    pub home: Home,
    chats: Vec<Chat>,
    args: Vec<String>,
    old: Outcome,
    new: Outcome,
    /// Whether `restore --run last` has an earlier run to fall back on.
    has_earlier_run: bool,
    may_be_archived: bool,
}

struct Outcome {
    transcripts: Vec<String>,
    files: Snapshot,
}

#[derive(Clone, Copy, Debug)]
pub enum Recovery {
    Undo,
    RunAgain,
}

impl Trial {
    /// Runs the command once undisturbed, to learn what "wholly new" is. It must change every chat.
    pub fn new(home: Home, chats: Vec<Chat>, args: &[&str]) -> Self {
        let has_earlier_run = home.state.root.join("ocm").exists();
        Run::of(home.program("cp").args(["-pR", ".openclaw", "start"])).exits(0);
        let old = Outcome::of(&home, &chats);
        home.run(args).exits(0);
        let new = Outcome::of(&home, &chats);
        assert!(
            old.transcripts
                .iter()
                .zip(&new.transcripts)
                .all(|(old, new)| old != new)
        );
        Self {
            home,
            chats,
            args: args.iter().map(|arg| (*arg).into()).collect(),
            old,
            new,
            has_earlier_run,
            may_be_archived: false,
        }
    }

    /// For a command that archives one session to bring back another: in between, both are in the archive.
    pub fn by_way_of_the_archive(self) -> Self {
        Self {
            may_be_archived: true,
            ..self
        }
    }

    /// Puts the state folder back to the start, and gives the command.
    pub fn restart(&self) -> Command {
        fs::remove_dir_all(&self.home.state.root).unwrap();
        Run::of(self.home.program("cp").args(["-pR", "start", ".openclaw"])).exits(0);
        self.command()
    }

    fn command(&self) -> Command {
        let mut command = self.home.command(&[]);
        command.args(&self.args);
        command
    }

    /// Every session is wholly old or wholly new, and the recovery leads to one of the two for all.
    pub fn assert_recovers(&self, cut_short: &Run, recovery: Recovery) {
        let now = Outcome::of(&self.home, &self.chats);
        for (at, transcript) in now.transcripts.iter().enumerate() {
            let is_whole = [&self.old, &self.new]
                .iter()
                .any(|outcome| outcome.transcripts[at] == *transcript);
            assert!(
                is_whole || (self.may_be_archived && transcript.is_empty()),
                "{} is neither old nor new after {cut_short}",
                self.chats[at].id()
            );
        }
        if cut_short.code == 0 {
            self.new.files.assert_same(&now.files);
        }
        match recovery {
            Recovery::Undo if self.has_earlier_run && now.transcripts == self.old.transcripts => {}
            Recovery::Undo => {
                let undo = self.home.run(&["restore", "--run", "last"]);
                assert!(undo.code == 0 || self.old.files == now.files, "{undo}");
                self.old
                    .files
                    .assert_same(&Outcome::of(&self.home, &self.chats).files);
            }
            Recovery::RunAgain => {
                Run::of(&mut self.command()).exits(0);
                self.new
                    .files
                    .assert_same(&Outcome::of(&self.home, &self.chats).files);
                assert_no_debris(&self.home);
            }
        }
    }
}

impl Outcome {
    fn of(home: &Home, chats: &[Chat]) -> Self {
        let files = home.state.snapshot().restorable().without(is_debris);
        Self {
            transcripts: chats.iter().map(Chat::jsonl).collect(),
            files,
        }
    }
}

fn is_debris(path: &Path) -> bool {
    let name = path.file_name().unwrap().to_string_lossy();
    name.starts_with(".ocm-tmp-") || name.ends_with(".jsonl.lock") || name == "sessions.json.lock"
}

#[track_caller]
pub fn assert_no_debris(home: &Home) {
    let debris: Vec<_> = files_under(&home.state.root)
        .into_iter()
        .filter(|path| is_debris(path))
        .collect();
    assert!(debris.is_empty(), "{debris:?}");
}
