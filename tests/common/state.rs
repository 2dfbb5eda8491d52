//! Writes and reads a state folder as OpenClaw lays it out.
use std::{
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
    time::Duration,
};

use serde_json::{Value, json};

use super::{
    Conversation, Database, Snapshot, Transcript, clock,
    conversation::{jsonl, merge},
};

/// The entry fields that go stale when the context changes.
pub const COUNTERS: [&str; 6] = [
    "totalTokens",
    "totalTokensFresh",
    "inputTokens",
    "outputTokens",
    "cacheRead",
    "cacheWrite",
];

#[derive(Clone)]
pub struct State {
    pub root: PathBuf,
}

impl State {
    pub fn at(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    pub fn sessions_dir(&self, agent: &str) -> PathBuf {
        self.root.join("agents").join(agent).join("sessions")
    }

    pub fn index_path(&self, agent: &str) -> PathBuf {
        self.sessions_dir(agent).join("sessions.json")
    }

    /// Writes a file, and the folders above it. A relative path starts at the state folder.
    pub fn write(&self, path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, bytes).unwrap();
        path
    }

    pub fn write_aged(
        &self,
        path: impl AsRef<Path>,
        bytes: impl AsRef<[u8]>,
        age: Duration,
    ) -> PathBuf {
        let path = self.write(path, bytes);
        clock::set_modified(&path, clock::ago(age));
        path
    }

    pub fn configure(&self, openclaw: Value) {
        self.write("openclaw.json", openclaw.to_string());
    }

    /// A transcript and its entry. The agent is the key's: `agent:<agent>:…`.
    pub fn add(&self, key: &str, conversation: &Conversation) -> Session {
        self.add_as(key, &format!("{}.jsonl", conversation.id), conversation)
    }

    pub fn add_as(&self, key: &str, file_name: &str, conversation: &Conversation) -> Session {
        let path = self.add_unindexed(agent_of(key), file_name, conversation);
        let mut entry = conversation.entry();
        entry["sessionFile"] = json!(path);
        self.set_entry(key, entry);
        Session {
            state: self.clone(),
            key: key.into(),
            id: conversation.id.clone(),
            path,
        }
    }

    pub fn add_unindexed(
        &self,
        agent: &str,
        file_name: &str,
        conversation: &Conversation,
    ) -> PathBuf {
        let path = self.write(
            self.sessions_dir(agent).join(file_name),
            conversation.jsonl(),
        );
        clock::set_modified(&path, conversation.time);
        path
    }

    /// The session that `key` names in a file store.
    pub fn session(&self, key: &str) -> Session {
        let entry = self.entry(key);
        let field = |name: &str| {
            entry[name]
                .as_str()
                .unwrap_or_else(|| panic!("{key} has no {name}"))
                .to_owned()
        };
        Session {
            state: self.clone(),
            key: key.into(),
            id: field("sessionId"),
            path: field("sessionFile").into(),
        }
    }

    pub fn index(&self, agent: &str) -> Value {
        fs::read(self.index_path(agent))
            .map_or(json!({}), |bytes| serde_json::from_slice(&bytes).unwrap())
    }

    pub fn write_index(&self, agent: &str, index: &Value) {
        self.write(
            self.index_path(agent),
            serde_json::to_string_pretty(index).unwrap(),
        );
    }

    /// `Null` where the index has no such key.
    pub fn entry(&self, key: &str) -> Value {
        self.index(agent_of(key))[key].clone()
    }

    /// Replaces an entry; `Null` removes it.
    pub fn set_entry(&self, key: &str, entry: Value) {
        let mut index = self.index(agent_of(key));
        merge(&mut index, json!({key: entry}));
        self.write_index(agent_of(key), &index);
    }

    /// Sets these fields of an entry; a null removes one.
    pub fn edit_entry(&self, key: &str, fields: Value) {
        let mut entry = self.entry(key);
        merge(&mut entry, fields);
        self.set_entry(key, entry);
    }

    /// The agent's SQLite store; an empty one of schema 23 is made where there is none.
    pub fn database(&self, agent: &str) -> Database {
        Database::of(self, agent)
    }

    /// The lines of an audit log, such as `session-cleanup.jsonl`.
    pub fn log(&self, name: &str) -> Vec<Value> {
        let log = fs::read_to_string(self.root.join("logs").join(name)).unwrap_or_default();
        log.lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    /// Everything that is OpenClaw's: all but `ocm/`, `logs/` and `archived/`.
    pub fn snapshot(&self) -> Snapshot {
        Snapshot::of(&self.root).without(|path| {
            path.starts_with("ocm")
                || path.starts_with("logs")
                || path.iter().any(|part| part == "archived")
        })
    }
}

/// A session of a file store.
#[derive(Clone)]
pub struct Session {
    pub state: State,
    pub key: String,
    pub id: String,
    pub path: PathBuf,
}

impl Session {
    pub fn bytes(&self) -> Vec<u8> {
        fs::read(&self.path).unwrap()
    }

    pub fn text(&self) -> String {
        fs::read_to_string(&self.path).unwrap()
    }

    pub fn transcript(&self) -> Transcript {
        Transcript::parse(&self.text())
    }

    pub fn entry(&self) -> Value {
        self.state.entry(&self.key)
    }

    /// A file beside the transcript: `.lock` gives `<id>.jsonl.lock`.
    pub fn sibling(&self, suffix: &str) -> PathBuf {
        format!("{}{suffix}", self.path.display()).into()
    }

    /// Replaces the content and keeps the mtime, so that the session stays idle.
    pub fn overwrite(&self, bytes: impl AsRef<[u8]>) {
        let modified = fs::metadata(&self.path).unwrap().modified().unwrap();
        fs::write(&self.path, bytes).unwrap();
        File::open(&self.path)
            .unwrap()
            .set_modified(modified)
            .unwrap();
    }

    pub fn append(&self, records: &[Value]) {
        File::options()
            .append(true)
            .open(&self.path)
            .unwrap()
            .write_all(jsonl(records).as_bytes())
            .unwrap();
    }
}

pub fn agent_of(key: &str) -> &str {
    key.split(':').nth(1).expect("a key reads agent:<agent>:…")
}
