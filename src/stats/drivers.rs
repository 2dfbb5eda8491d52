//! What makes one session's requests large or futile: its system prompt, its largest tool results, its failed replies.
use std::{cmp::Reverse, ops::AddAssign};

use serde::Serialize;

use crate::{
    support::{json::Object, time::Time},
    transcript::{Branch, Role, damage::failure},
};

/// Smaller ones are not worth a line.
const LEAST_RESULT_TOKENS: u32 = 1000;

/// Of the replies that are still in a session's transcript.
#[derive(Debug, Clone, Copy, Default)]
pub struct Replies {
    pub count: usize,
    pub failed: usize,
    /// Those that have their usage, the tokens of their requests, and how many of those were the system prompt.
    pub measured: u64,
    pub request_tokens: u64,
    pub system_prompt_tokens: u64,
}

impl Replies {
    pub fn of(branch: &Branch, system_prompt: u64, since: Option<Time>) -> Self {
        let mut replies = Self::default();
        for position in branch.said_by(Role::Assistant) {
            if Some(branch.record(position).at) >= since {
                replies.count += 1;
                replies.failed += usize::from(failure::is_error(branch, position));
            }
        }
        let spends = &branch.transcript.tally.spends;
        for spend in spends.iter().filter(|spend| Some(spend.at) >= since) {
            let request = spend.tokens.total() - spend.tokens.output;
            replies.measured += 1;
            replies.request_tokens += request;
            replies.system_prompt_tokens += system_prompt.min(request);
        }
        replies
    }
}

impl AddAssign for Replies {
    fn add_assign(&mut self, other: Self) {
        self.count += other.count;
        self.failed += other.failed;
        self.measured += other.measured;
        self.request_tokens += other.request_tokens;
        self.system_prompt_tokens += other.system_prompt_tokens;
    }
}

#[derive(Debug, Serialize)]
pub struct ToolResult {
    pub tool: String,
    pub tokens: u32,
    /// Of the whole message, with its `details`.
    pub bytes: usize,
    pub time: Option<Time>,
    /// Whether each turn still sends it.
    pub in_context: bool,
}

impl ToolResult {
    pub const MOST_LISTED: usize = 20;

    /// `floor` is the size below which none can make the list any more.
    pub fn largest(branch: &Branch, floor: u32, since: Option<Time>) -> Vec<Self> {
        let mut positions: Vec<_> = branch.said_by(Role::ToolResult).collect();
        positions.retain(|&at| {
            let record = branch.record(at);
            record.tokens >= floor.max(LEAST_RESULT_TOKENS) && Some(record.at) >= since
        });
        positions.sort_by_key(|&at| Reverse(branch.record(at).tokens));
        positions.truncate(Self::MOST_LISTED);
        positions
            .into_iter()
            .map(|at| Self::at(branch, at))
            .collect()
    }

    fn at(branch: &Branch, position: usize) -> Self {
        let record = branch.record(position);
        Self {
            tool: branch
                .transcript
                .inspect(branch.path[position], tool_of)
                .unwrap_or("other".into()),
            tokens: record.tokens,
            bytes: record.span().len(),
            time: record.at.known(),
            in_context: branch.in_context(position),
        }
    }
}

fn tool_of(record: &Object) -> Option<String> {
    let name = record
        .string("name")
        .or_else(|| record.object("message")?.string("toolName"));
    Some(name?.into_owned())
}
