//! Sheds what no person typed or was told: turns that came to nothing, failed replies, and old tool traffic.
use rayon::prelude::*;

use super::Cleanup;
use crate::{
    config::policy::Slim,
    support::json::Object,
    transcript::{Kind, Role, Source, block, typed},
};

/// The newest this many tokens stay whole.
pub(super) const WHOLE_TOKENS: u64 = 6_000;
/// The marker for dropped thinking can be longer than the thinking was.
const MARKER_TOKENS: u64 = 16;
/// OpenClaw delivers nothing of a heartbeat's reply that has no more than this beside `HEARTBEAT_OK`.
const ACKNOWLEDGEMENT_CHARS: usize = 300;
const SENDING_TOOLS: [&str; 5] = [
    "message",
    "sessions_send",
    "conversations_send",
    "tts",
    "voice_call",
];
/// In the arguments of any other tool.
const SENDING_WORDS: [&str; 5] = [
    "message send",
    "sendMessage",
    "webhook",
    "hooks.slack.com",
    "\"notify\":true",
];

impl Cleanup<'_> {
    pub(super) fn shed(&mut self) {
        self.drop_failed_replies();
        self.drop_silent_turns();

        let branch = self.before;
        let records = &branch.transcript.records;
        let mut levels = vec![Slim::Aggressive; records.len()];
        let mut tokens = 0;
        let last_turn = branch.said_by(Role::User).next_back().unwrap_or(0);
        for position in branch
            .context()
            .rev()
            .filter(|&position| self.keeps(position))
        {
            let record = branch.record(position);
            if record.kind != Kind::Compaction {
                tokens += u64::from(record.tokens) + u64::from(record.has_thinking) * MARKER_TOKENS;
            }
            levels[branch.path[position]] = match tokens {
                ..=WHOLE_TOKENS => Slim::None,
                _ if position >= last_turn => Slim::Normal,
                _ => break,
            };
        }
        for (index, level) in levels.into_iter().enumerate() {
            if matches!(records[index].kind, Kind::Message(_) | Kind::Insert) {
                self.slim_at_least(index, level);
            }
        }
    }

    /// Those that a later reply follows, unless they said something new or had a tool run.
    fn drop_failed_replies(&mut self) {
        let branch = self.before;
        let mut next_message: Option<usize> = None;
        let mut next_reply: Option<usize> = None;
        for position in branch.messages().rev() {
            let record = branch.record(position);
            let is_answered =
                next_message.is_some_and(|next| branch.record(next).is(Role::ToolResult));
            if let Some(next) = next_reply
                && record.is_failed
                && !is_answered
                && branch.checkpoint != Some(position)
            {
                let said = self.said(position);
                if said.is_empty()
                    || said.starts_with("[assistant turn failed")
                    || said == self.said(next)
                {
                    self.remove(position);
                    continue;
                }
            }
            next_message = Some(position);
            if record.is(Role::Assistant) {
                next_reply = next_message;
            }
        }
    }

    /// But never the turn of the newest reply: OpenClaw wipes a transcript that has none.
    pub(super) fn drop_silent_turns(&mut self) {
        let branch = self.before;
        let last_reply = branch.said_by(Role::Assistant).next_back();
        let kept: Vec<_> = (0..branch.path.len())
            .filter(|&position| self.keeps(position))
            .filter(|&position| {
                matches!(
                    branch.record(position).kind,
                    Kind::Message(_) | Kind::Insert
                )
            })
            .collect();
        let silent: Vec<_> = kept
            .par_chunk_by(|_, &next| !branch.record(next).is(Role::User))
            .filter(|turn| turn.last().copied() < last_reply && self.is_silent(turn))
            .flatten_iter()
            .copied()
            .filter(|&position| {
                branch.record(position).is_message() || self.is_runtime_context(position)
            })
            .collect();
        for position in silent {
            self.remove(position);
        }
    }

    fn is_silent(&self, turn: &[usize]) -> bool {
        let branch = self.before;
        let transcript = branch.transcript;
        let opener = branch.path[turn[0]];
        let mut replies = turn
            .iter()
            .filter(|&&position| branch.record(position).is(Role::Assistant));
        let came_to_nothing = match replies.next_back() {
            Some(&last) => is_silence(&self.said(last)),
            // It failed, and its next run asks the same again.
            None => match transcript.tally.source_of(opener as u32) {
                Source::Cron(job) => !job.is_empty(),
                source => *source == Source::Heartbeat,
            },
        };
        came_to_nothing
            && transcript.records[opener].is(Role::User)
            && typed::of(transcript, opener).is_empty()
            && !turn.iter().any(|&position| self.tells_someone(position))
    }

    fn tells_someone(&self, position: usize) -> bool {
        let branch = self.before;
        let transcript = branch.transcript;
        let index = branch.path[position];
        let record = branch.record(position);
        if branch.checkpoint == Some(position) || record.is(Role::Other) {
            true
        } else if !record.is(Role::Assistant) {
            false
        } else if transcript.tally.tools_of(index).next().is_some() {
            // A call that cannot be read may have sent anything.
            let sends = transcript.inspect(index, |record| {
                Some(block::blocks(&record.object("message")?).iter().any(sends))
            });
            sends.unwrap_or(true)
        } else {
            let said = self.said(position);
            !said.is_empty() && !is_silence(&said)
        }
    }

    fn is_runtime_context(&self, position: usize) -> bool {
        let kind = self
            .before
            .transcript
            .field(self.before.path[position], "customType");
        kind.as_deref() == Some("\"openclaw.runtime-context\"")
    }

    fn said(&self, position: usize) -> String {
        self.before.transcript.said(self.before.path[position])
    }
}

fn sends(block: &Object) -> bool {
    let arguments = block
        .get("arguments")
        .or(block.get("input"))
        .unwrap_or_default();
    // A string that has been shortened may have held any of the words.
    let may_send =
        arguments.contains(crate::plan::shorten::OPEN) && arguments.contains("\"command\"");
    block::is_call(block)
        && (may_send
            || block
                .string("name")
                .is_some_and(|name| SENDING_TOOLS.contains(&&*name))
            || SENDING_WORDS.iter().any(|words| arguments.contains(words)))
}

/// Whether OpenClaw delivers nothing of this reply.
pub(super) fn is_silence(reply: &str) -> bool {
    let reply = reply
        .trim()
        .trim_start_matches("<final>")
        .trim_end_matches("</final>");
    let reply = reply.trim_matches(|c: char| c.is_whitespace() || "*`.!".contains(c));
    let rest = reply
        .strip_prefix("HEARTBEAT_OK")
        .or_else(|| reply.strip_suffix("HEARTBEAT_OK"));
    reply == "NO_REPLY" || rest.is_some_and(|rest| rest.chars().count() <= ACKNOWLEDGEMENT_CHARS)
}
