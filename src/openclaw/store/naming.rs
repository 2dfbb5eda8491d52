//! What a person calls a session: its name, its channel and its kind.
use serde::Serialize;

use super::{Session, Store};
use crate::{
    openclaw::keys,
    support::json::{self, Object},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum SessionKind {
    Chat,
    /// Of a cron job, a hook or an isolated heartbeat.
    Job,
    SubAgent,
}

impl SessionKind {
    pub fn of_key(key: &str) -> Self {
        match keys::without_agent(key).split_once(':') {
            Some(("cron" | "hook", _)) => Self::Job,
            Some(("subagent", _)) => Self::SubAgent,
            _ if keys::is_heartbeat(key) => Self::Job,
            _ => Self::Chat,
        }
    }

    /// `chat`, `job` or `sub-agent`
    pub fn name(self) -> String {
        json::word(&self)
    }
}

/// The fields that can name a chat, in the order in which OpenClaw's own list prefers them.
const TITLE_FIELDS: [&str; 6] = [
    "label",
    "subject",
    "groupChannel",
    "displayName",
    "autoLabel",
    "origin",
];

/// What an entry says of its chat. Strangers can choose a title, so it is never trusted.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Naming {
    title: Option<Box<str>>,
    /// The place in `TITLE_FIELDS` of the field that gave the title.
    rank: u8,
    channel: Option<Box<str>>,
}

impl Naming {
    /// Takes any field of an entry, as JSON.
    pub(super) fn note(&mut self, name: &str, value: &str) -> Option<()> {
        match name {
            "channel" | "lastChannel" => self.note_channel(value),
            "deliveryContext" => self.note_channel(Object::parse(value)?.get("channel")?),
            "origin" => self.note_title(name, Object::parse(value)?.get("label")?),
            // From 2026.8 on, the route and the origin lie here.
            "delivery" => {
                let delivery = Object::parse(value)?;
                self.note("deliveryContext", delivery.get("context")?);
                self.note("origin", delivery.get("origin")?)
            }
            _ => self.note_title(name, value),
        }
    }

    fn note_channel(&mut self, value: &str) -> Option<()> {
        self.channel = Some(words(value)?);
        Some(())
    }

    fn note_title(&mut self, field: &str, value: &str) -> Option<()> {
        let rank = TITLE_FIELDS.iter().position(|known| *known == field)? as u8;
        let mut title = words(value)?;
        if field == "origin" {
            // It names whoever wrote last, as in `Name (@handle) id:1000`, or else a turn that no person began.
            if matches!(&*title, "heartbeat" | "cron-event" | "exec-event") {
                return None;
            }
            title = title.split(" id:").next()?.into();
        }
        if self.title.is_none() || rank < self.rank {
            self.title = Some(title);
            self.rank = rank;
        }
        Some(())
    }
}

fn words(value: &str) -> Option<Box<str>> {
    let text = json::string(value)?;
    Some(text.trim())
        .filter(|text| !text.is_empty())
        .map(Box::from)
}

impl Store {
    /// The title of the chat with this key, whether or not it has a transcript.
    pub fn title_of(&self, key: &str) -> Option<&str> {
        match self.find(key) {
            Some(session) => session.title(),
            None => self.unfiled_entry(key)?.naming.title.as_deref(),
        }
    }
}

impl Session {
    /// The plainest of its keys, or the key that it once had.
    fn key(&self) -> Option<&str> {
        let key = self.keys().min_by_key(|key| key.len());
        key.or(self.former_key.as_deref())
    }

    /// Its label, its group's title or the name of the person in it. Escape it before it is shown.
    pub fn title(&self) -> Option<&str> {
        let mut entries = self.entries.iter();
        entries.find_map(|entry| entry.naming.title.as_deref())
    }

    /// `main`, its title, its key without the agent, or else its id. Each of these works as a `SESSION`.
    pub fn display_name(&self) -> &str {
        match self.keys().next().map(|_| keys::without_agent(self.name())) {
            // Every direct chat can end up in the main session, so no one person names it.
            Some("main") => "main",
            Some(key) => self.title().unwrap_or(key),
            None => &self.id,
        }
    }

    /// Such as `telegram`.
    pub fn channel(&self) -> Option<&str> {
        let mut entries = self.entries.iter();
        let by_key = self.key().and_then(keys::channel);
        by_key.or_else(|| entries.find_map(|entry| entry.naming.channel.as_deref()))
    }

    /// A transcript that has no key counts as a chat.
    pub fn kind(&self) -> SessionKind {
        self.key().map_or(SessionKind::Chat, SessionKind::of_key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::openclaw::store::Entry;

    fn described(key: &str, entry: &str) -> String {
        let session = Session {
            entries: vec![Entry::parse(key, entry)],
            ..Session::default()
        };
        let channel = session.channel().unwrap_or("-");
        let kind = session.kind().name();
        format!("{} | {channel} | {kind}", session.display_name())
    }

    #[test]
    fn a_session_is_called_what_openclaw_calls_it() {
        let person = r#"{"origin":{"label":"Sam (@sam) id:7"},"lastChannel":"signal"}"#;
        let newer = r#"{"delivery":{"context":{"channel":"slack"},"origin":{"label":"Sam"}}}"#;
        let group = r#"{"displayName":"telegram:g-family","subject":"Family","label":" "}"#;
        for (key, entry, expected) in [
            ("agent:a:direct:7", person, "Sam (@sam) | signal | chat"),
            ("agent:a:main", person, "main | signal | chat"),
            ("agent:a:direct:7", newer, "Sam | slack | chat"),
            (
                "agent:a:telegram:group:-1",
                group,
                "Family | telegram | chat",
            ),
            ("agent:a:irc:work:dm:7", "{}", "irc:work:dm:7 | irc | chat"),
            (
                "agent:a:cron:j",
                r#"{"label":"Cron: news"}"#,
                "Cron: news | - | job",
            ),
            ("agent:a:main:heartbeat", "{}", "main:heartbeat | - | job"),
            ("agent:a:subagent:1", "{}", "subagent:1 | - | sub-agent"),
        ] {
            assert_eq!(described(key, entry), expected);
        }
    }
}
