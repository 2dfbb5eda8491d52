//! A conversation as one list: each message once, in order, in its fullest form.
use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64;

use super::{
    copies::{Conversation, Place},
    joiner::Joiner,
    message::{Detail, Speaker},
};
use crate::support::{
    bytes::Bytes,
    error::{Problem, Result},
    time::Time,
};

pub struct Message {
    /// The one that it has in the newest copy.
    pub id: String,
    pub role: Speaker,
    pub time: Time,
    /// A person's name, or a tool's.
    pub sender: Option<String>,
    pub is_prompt: bool,
    pub in_context: bool,
    /// The number of the newest copy that has it in full.
    pub source: usize,
    /// All that is left of it is its line in a digest, which gives only its day.
    pub is_excerpt: bool,
    /// Its number in the order of reading.
    pub number: usize,
    /// Never before that of the message ahead of it, whatever its own time says.
    pub(super) order: Time,
    pub(super) last_seen_in: usize,
    pub(super) text: Range<usize>,
    pub(super) said_bytes: usize,
}

impl Message {
    pub fn has_traffic(&self) -> bool {
        self.text.len() > self.said_bytes
    }
}

pub struct View {
    pub messages: Vec<Message>,
    /// The copies that could not be read.
    pub problems: Vec<Problem>,
    pub(super) texts: Bytes,
    pub(super) excerpts: String,
    /// The hash of each id that a message has had, with that message's number.
    pub(super) ids: Vec<(u64, usize)>,
}

impl View {
    /// Only from [`Detail::Folded`] on is it worked out what is in the context.
    pub fn of(conversation: &Conversation, detail: Detail) -> Result<Self> {
        let mut joiner = Joiner::new(detail, conversation.copies.len() > 1);
        let mut has_read_a_backup = false;
        let mut quoted = Vec::new();
        let problems = conversation.read_each(|source, text| {
            let place = conversation.copies[source].1;
            let is_live = matches!(place, Place::Session(_, session) if session.live);
            let digests = joiner.add(source, text, is_live && detail != Detail::Words)?;
            // What a digest quotes is in an older backup, unless that has gone. Backups go oldest first.
            if !has_read_a_backup {
                has_read_a_backup = matches!(place, Place::Backup(_));
                if has_read_a_backup {
                    quoted.clear();
                }
                quoted.extend(digests.into_iter().map(|digest| (source, digest)));
            }
            Ok(())
        });
        let mut view = joiner.finish(problems)?;
        view.add_excerpts(&quoted);
        Ok(view)
    }

    /// With its tool traffic.
    pub fn text(&self, message: &Message) -> &str {
        let texts = if message.is_excerpt {
            self.excerpts.as_bytes()
        } else {
            &self.texts
        };
        simdutf8::basic::from_utf8(&texts[message.text.clone()]).unwrap_or_default()
    }

    pub fn said(&self, message: &Message) -> &str {
        self.text(message)
            .get(..message.said_bytes)
            .unwrap_or_default()
    }

    pub fn traffic(&self, message: &Message) -> &str {
        let traffic = self.text(message).get(message.said_bytes..);
        traffic.unwrap_or_default().trim_start_matches('\n')
    }

    /// The message that has this id, or has had it.
    pub fn find(&self, id: &str) -> Option<&Message> {
        let wanted = xxh3_64(id.as_bytes());
        let &(_, number) = self.ids.iter().rfind(|(hash, _)| *hash == wanted)?;
        self.messages
            .iter()
            .find(|message| message.number == number)
    }

    pub fn leave_out_what_was_reset(&mut self) {
        if let Some(reset) = self
            .messages
            .iter()
            .rposition(|message| message.role == Speaker::Reset)
        {
            self.messages.drain(..=reset);
        }
    }
}
