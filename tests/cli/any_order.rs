//! Random sequences of chatting and every writing command: each message stays live or retrievable.
use std::{collections::BTreeSet, fs};

use fastrand::Rng;
use serde_json::json;

use crate::common::{
    Chat, Conversation, DAY, Home, Session, Store, clock,
    context::text_of,
    home::{list, text},
    snapshot::files_under,
    store::KEY,
};

struct World {
    home: Home,
    store: Store,
    rng: Rng,
    /// The time of the newest record.
    time: i64,
    said: Vec<String>,
    runs: Vec<String>,
    steps: Vec<String>,
}

impl World {
    fn entry(&self) -> serde_json::Value {
        match self.store {
            Store::Files => self.home.state.entry(KEY),
            Store::Sqlite => self.home.state.database("main").entry(KEY),
        }
    }

    fn live(&self) -> Option<Chat> {
        let entry = self.entry();
        let chat = match self.store {
            _ if entry.is_null() => return None,
            Store::Files => {
                let name = format!("{}.jsonl", text(&entry["sessionId"]));
                let path = self.home.state.sessions_dir("main").join(name);
                let (state, key, id) = (
                    self.home.state.clone(),
                    KEY.into(),
                    text(&entry["sessionId"]).into(),
                );
                Chat::File(Session {
                    state,
                    key,
                    id,
                    path,
                })
            }
            Store::Sqlite => self.store.chat(&self.home.state, KEY),
        };
        Some(chat).filter(|chat| chat.has_history())
    }

    fn turn(&mut self, conversation: &mut Conversation) {
        for role in ["question", "answer"] {
            let words = format!("{role} <{}>", self.said.len());
            match role {
                "question" => conversation.user(&words),
                _ => conversation.assistant(&words),
            };
            self.said.push(words);
        }
        self.time = conversation.time;
    }

    /// As a gateway does, it draws ids that only the live transcript is known not to have.
    fn chat(&mut self) {
        let Some(chat) = self.live() else {
            return self.begin();
        };
        let transcript = chat.transcript();
        let mut more = Conversation::starting("more", self.time);
        more.records.truncate(0);
        for _ in 0..self.rng.usize(1..4) {
            self.turn(&mut more);
        }
        let mut taken: BTreeSet<_> = transcript
            .records
            .iter()
            .map(|record| record["id"].to_string())
            .collect();
        let mut parent = json!(transcript.append_parent());
        for record in &mut more.records {
            let mut ids = std::iter::repeat_with(|| json!(format!("{:08x}", self.rng.u32(..200))));
            record["id"] = ids.find(|id| taken.insert(id.to_string())).unwrap();
            record["parentId"] = std::mem::replace(&mut parent, record["id"].clone());
        }
        chat.append(&more.records);
    }

    fn begin(&mut self) {
        let mut conversation =
            Conversation::starting(&format!("session{}", self.said.len()), self.time);
        self.turn(&mut conversation);
        self.store.add(&self.home.state, KEY, &conversation);
    }

    fn reset(&mut self) {
        if let Some(Chat::File(session)) = self.live() {
            let retired = session.sibling(&format!(".reset.{}", clock::file_stamp(self.time)));
            fs::rename(&session.path, retired).unwrap();
        }
        self.begin();
    }

    fn ocm(&mut self, args: &[&str]) {
        self.steps.push(args.join(" "));
        // The store shows no turn in flight once its times are a little old.
        if self.store == Store::Sqlite {
            let then = clock::ago(DAY);
            self.home.state.database("main").execute(&format!(
                "UPDATE session_windows SET transcript_updated_at = {then}"
            ));
            if !self.entry().is_null() {
                self.home
                    .state
                    .database("main")
                    .edit_entry(KEY, json!({"updatedAt": then}));
            }
        }
        let run = self.home.run(&[args, &["--json", "--wait", "0s"]].concat());
        // There may be nothing to restore yet, and a chat that has moved on is not overwritten.
        if run.code != 2 {
            assert!([0, 3].contains(&run.code), "{:#?}\n{run}", self.steps);
            let report = run.json();
            if report["undo"]
                .as_array()
                .is_some_and(|undo| !undo.is_empty())
            {
                self.runs.push(text(&report["run"]).to_owned());
            }
        }
    }

    fn live_messages(&self) -> Vec<String> {
        self.live().map_or(Vec::new(), |chat| {
            chat.transcript()
                .messages()
                .into_iter()
                .map(text_of)
                .collect()
        })
    }

    fn step(&mut self) {
        let keep = self.rng.usize(2..8).to_string();
        match self.rng.usize(..14) {
            0..4 => {
                self.steps.push("chat".into());
                self.chat();
            }
            4 => {
                self.steps.push("reset".into());
                self.reset();
            }
            5 | 6 => self.ocm(&["cleanup", "--keep", &keep]),
            7 => self.ocm(&["archive", "--threshold", "0"]),
            8 => {
                if let Some(Chat::File(session)) = self.live() {
                    session.overwrite(session.text() + "{\"torn\n");
                }
                self.ocm(&["doctor", "--fix"]);
                self.chat();
            }
            9 => self.ocm(&["restore", KEY]),
            10 => self.ocm(&["restore", KEY, "--replace"]),
            _ => self.undo_any(),
        }
    }

    /// What is said after the newest run is later than whatever is undone, so it must stay in the chat.
    fn undo_any(&mut self) {
        let Some(run) = self.rng.choice(&self.runs).cloned() else {
            return;
        };
        self.steps.push("chat".into());
        // As a gateway dates it: later than the run.
        self.time = self.time.max(clock::now());
        self.chat();
        let newest = self.said.last().unwrap().clone();
        self.ocm(&["restore", "--run", &run]);
        assert!(
            self.live_messages().contains(&newest),
            "{newest} left the chat after {:#?}",
            self.steps
        );
    }

    /// All that `zstd -d` and the store give, without `ocm`.
    fn stored_text(&self) -> String {
        let mut bytes = Vec::new();
        for path in files_under(&self.home.state.root) {
            match path.extension().and_then(|ending| ending.to_str()) {
                Some("sqlite") => {
                    let database = self.home.state.database("main");
                    for id in
                        database.column::<String>("SELECT session_id FROM session_windows", [])
                    {
                        bytes.extend(database.jsonl(&id).into_bytes());
                    }
                }
                _ if path.ends_with("archived_sessions.json")
                    || path.parent().unwrap().ends_with("runs") => {}
                Some("zst") => {
                    bytes.extend(zstd::decode_all(&fs::read(path).unwrap()[..]).unwrap())
                }
                _ => bytes.extend(fs::read(path).unwrap()),
            }
        }
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

fn hold_every_message(store: Store) {
    let seeds = std::env::var("SEQUENCES").map_or(6, |count| count.parse().unwrap());
    for seed in 0..seeds {
        println!("seed {seed}");
        let mut world = World {
            home: Home::new(),
            store,
            rng: Rng::with_seed(seed),
            time: clock::ago(30 * DAY),
            said: Vec::new(),
            runs: Vec::new(),
            steps: Vec::new(),
        };
        world.begin();
        for _ in 0..25 {
            world.step();
            let live = world.live_messages();
            assert_eq!(
                BTreeSet::from_iter(&live).len(),
                live.len(),
                "a message is doubled after {:#?}",
                world.steps
            );
            if let Some(chat) = world.live() {
                chat.assert_sound();
                assert_eq!(
                    chat.transcript().said(),
                    live,
                    "a message is off the branch after {:#?}",
                    world.steps
                );
            }
        }
        let stored = world.stored_text();
        let shown = world
            .home
            .json(&["search", "question", "answer", "--limit", "1000"]);
        let shown: Vec<_> = list(&shown["hits"])
            .iter()
            .map(|hit| text(&hit["text"]))
            .collect();
        for words in &world.said {
            assert!(
                stored.contains(&format!("\"{words}\"")),
                "{words} is lost after {:#?}",
                world.steps
            );
            assert!(
                shown.contains(&words.as_str()),
                "{words} is not found after {:#?}",
                world.steps
            );
        }
    }
}

#[test]
fn in_files() {
    hold_every_message(Store::Files);
}

#[test]
fn in_a_database() {
    hold_every_message(Store::Sqlite);
}
