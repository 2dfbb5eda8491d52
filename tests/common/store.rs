//! One face for both stores, so that a promise is tested once and holds for each.
use serde_json::Value;

use super::{Conversation, Database, Home, Session, State, Transcript, state::agent_of};

/// An ordinary chat: not a main session, so `archive` takes it.
pub const KEY: &str = "agent:main:telegram:direct:42";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Store {
    Files,
    Sqlite,
}

impl Store {
    /// A new home for each store. It prints the store, so that a failure shows which it was.
    pub fn each() -> impl Iterator<Item = (Home, Self)> {
        [Self::Files, Self::Sqlite]
            .into_iter()
            .inspect(|store| println!("store: {store:?}"))
            .map(|store| (Home::new(), store))
    }

    /// As [`Self::each`], with `conversation` stored under [`KEY`].
    pub fn each_with(conversation: &Conversation) -> impl Iterator<Item = (Home, Chat)> + use<> {
        let conversation = conversation.clone();
        Self::each().map(move |(home, store)| {
            let chat = store.add(&home.state, KEY, &conversation);
            (home, chat)
        })
    }

    pub fn add(self, state: &State, key: &str, conversation: &Conversation) -> Chat {
        match self {
            Self::Files => drop(state.add(key, conversation)),
            Self::Sqlite => drop(state.database(agent_of(key)).add(key, conversation)),
        }
        self.chat(state, key)
    }

    /// The session that `key` names now.
    pub fn chat(self, state: &State, key: &str) -> Chat {
        match self {
            Self::Files => Chat::File(state.session(key)),
            Self::Sqlite => {
                let database = state.database(agent_of(key));
                Chat::Rows {
                    id: database.id_of(key),
                    key: key.into(),
                    database,
                }
            }
        }
    }
}

#[derive(Clone)]
pub enum Chat {
    File(Session),
    Rows {
        database: Database,
        key: String,
        id: String,
    },
}

impl Chat {
    pub fn store(&self) -> Store {
        if matches!(self, Self::File(_)) {
            Store::Files
        } else {
            Store::Sqlite
        }
    }

    pub fn id(&self) -> &str {
        match self {
            Self::File(Session { id, .. }) | Self::Rows { id, .. } => id,
        }
    }

    /// Empty where the session is not in its store.
    pub fn jsonl(&self) -> String {
        match self {
            Self::File(session) if !session.path.exists() => String::new(),
            Self::File(session) => session.text(),
            Self::Rows { database, id, .. } => database.jsonl(id),
        }
    }

    pub fn transcript(&self) -> Transcript {
        Transcript::parse(&self.jsonl())
    }

    pub fn has_history(&self) -> bool {
        !self.transcript().messages().is_empty()
    }

    pub fn entry(&self) -> Value {
        match self {
            Self::File(session) => session.entry(),
            Self::Rows { database, key, .. } => database.entry(key),
        }
    }

    pub fn edit_entry(&self, fields: Value) {
        match self {
            Self::File(session) => session.state.edit_entry(&session.key, fields),
            Self::Rows { database, key, .. } => database.edit_entry(key, fields),
        }
    }

    pub fn append(&self, records: &[Value]) {
        match self {
            Self::File(session) => session.append(records),
            Self::Rows { database, id, .. } => database.append(id, records),
        }
    }

    /// Asserts that a gateway can go on writing to it.
    #[track_caller]
    pub fn assert_sound(&self) {
        match self {
            Self::File(session) => assert!(session.text().ends_with('\n'), "no final newline"),
            Self::Rows { database, .. } => database.assert_sound(),
        }
    }
}
