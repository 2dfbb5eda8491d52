//! Brings back from a digest the messages that no copy holds any more, as when backups have been purged.
use xxhash_rust::xxh3::xxh3_64;

use super::{
    message::Speaker,
    view::{Message, View},
    words::spaced,
};
use crate::{support::time::Time, transcript::DIGEST_HEADING};

impl View {
    /// Each summary comes with the number of its copy. Excerpts go first, so any reset hides them from an agent.
    pub(super) fn add_excerpts(&mut self, summaries: &[(usize, String)]) {
        if summaries.is_empty() {
            return;
        }
        let typed = self.messages.iter().filter(|it| it.role == Speaker::User);
        let mut known: String = typed.map(|message| spaced(self.said(message))).collect();
        let mut excerpts = Vec::new();
        for (source, summary) in summaries {
            let known_bytes = known.len();
            let digest = summary
                .rsplit_once(&format!("{DIGEST_HEADING}\n"))
                .map_or("", |(_, it)| it);
            let mut day = Time::default();
            let mut is_lost = false;
            for line in digest.lines() {
                let Some((label, text)) = line.split_once(": ") else {
                    day = Time::parse(line).unwrap_or(day);
                    continue;
                };
                let (role, sender) = label.split_once(' ').unwrap_or((label, ""));
                let role = match role {
                    "user" => Speaker::User,
                    "assistant" => Speaker::Assistant,
                    _ => continue,
                };
                // A reply shares the fate of the message before it.
                if role == Speaker::User {
                    let words = spaced(longest_unmasked(text));
                    is_lost = !known[..known_bytes].contains(&words);
                    known += &words;
                }
                if !is_lost {
                    continue;
                }
                // Counted from the far end, where no other message has its number.
                let number = usize::MAX - excerpts.len();
                let hash = xxh3_64(format!("{} {line}", day.0).as_bytes());
                let id = format!("{:08x}", hash as u32);
                let start = self.excerpts.len();
                self.excerpts += text;
                self.ids.push((xxh3_64(id.as_bytes()), number));
                excerpts.push(Message {
                    id,
                    role,
                    time: day,
                    sender: Some(sender.to_owned()).filter(|name| !name.is_empty()),
                    is_prompt: false,
                    in_context: false,
                    source: *source,
                    is_excerpt: true,
                    number,
                    order: day,
                    last_seen_in: 0,
                    text: start..self.excerpts.len(),
                    said_bytes: text.len(),
                });
            }
        }
        self.messages.splice(..0, excerpts);
    }
}

/// A digest has `[masked …]` or `[redacted]` where the message itself may have a secret.
fn longest_unmasked(text: &str) -> &str {
    let pieces = text.split(['[', ']']).step_by(2);
    pieces.max_by_key(|piece| piece.len()).unwrap_or_default()
}
