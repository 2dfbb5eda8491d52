//! Where a notification goes.
use std::{fmt, str::FromStr};

use crate::support::http::Url;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum NotifyTarget {
    Telegram(Chat),
    Webhook(Url),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Chat {
    /// A number, or the `@name` of a public chat.
    pub id: String,
    pub topic: Option<u32>,
}

impl Chat {
    fn parse(text: &str) -> Option<Self> {
        let (id, topic) = match text.split_once(":topic:") {
            Some((id, topic)) => (id, Some(topic.parse().ok()?)),
            None => (text, None),
        };
        let is_valid = match id.strip_prefix('@') {
            Some(name) => {
                !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            }
            None => id.parse::<i64>().is_ok(),
        };
        is_valid.then(|| Self {
            id: id.to_owned(),
            topic,
        })
    }
}

impl FromStr for NotifyTarget {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let target = match text.trim().strip_prefix("telegram:") {
            Some(chat) => Chat::parse(chat).map(Self::Telegram),
            None => text.parse().ok().map(Self::Webhook),
        };
        target.ok_or_else(|| {
            "expected telegram:CHAT_ID, telegram:CHAT_ID:topic:N or an http(s) address".to_owned()
        })
    }
}

/// Safe to show: a webhook appears as its host alone.
impl fmt::Display for NotifyTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Telegram(Chat { id, topic: None }) => write!(f, "telegram:{id}"),
            Self::Telegram(Chat {
                id,
                topic: Some(topic),
            }) => write!(f, "telegram:{id}:topic:{topic}"),
            Self::Webhook(url) => write!(f, "the webhook at {url}"),
        }
    }
}
