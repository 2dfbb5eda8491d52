//! What is added up while a transcript is read: usage, tool calls and bytes by kind.
use serde::{Deserialize, Serialize};

use super::Id;
use crate::support::time::Time;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tokens {
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
}

impl Tokens {
    pub fn total(self) -> u64 {
        self.input + self.output + self.cache_read + self.cache_write
    }
}

impl std::ops::AddAssign for Tokens {
    fn add_assign(&mut self, other: Self) {
        self.input += other.input;
        self.output += other.output;
        self.cache_read += other.cache_read;
        self.cache_write += other.cache_write;
    }
}

/// What started a turn.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    #[default]
    Chat,
    /// With the job's id, which is empty where a job woke the main session.
    Cron(String),
    Heartbeat,
}

impl Source {
    /// OpenClaw marks the prompts that it writes itself only by their wording, which is that of 2026.4 to 2026.9.
    pub(super) fn of_prompt(prompt: &str) -> Self {
        const POLL: &str = "[OpenClaw heartbeat poll]";
        const HEARTBEATS: [&str; 4] = [
            POLL,
            "Read HEARTBEAT.md",
            "Run the following periodic tasks (",
            "Follow the heartbeat monitor scratch",
        ];
        const NAMELESS_JOBS: [&str; 3] = [
            "[OpenClaw cron wake]",
            "A scheduled reminder has been triggered.",
            "A scheduled cron event was triggered",
        ];
        // System events that were waiting go first, as lines that end in a blank one.
        let prompt = match prompt.strip_prefix("System") {
            Some(events) => events.split_once(r"\n\n").map_or(prompt, |(_, rest)| rest),
            None => prompt,
        };
        let starts_with_any =
            |starts: &[&str]| starts.iter().any(|start| prompt.starts_with(start));
        if let Some(rest) = prompt.strip_prefix("[cron:") {
            Self::Cron(
                rest.chars()
                    .take_while(|c| !matches!(c, ' ' | ']'))
                    .take(100)
                    .collect(),
            )
        } else if starts_with_any(&NAMELESS_JOBS) {
            Self::Cron(String::new())
        } else if starts_with_any(&HEARTBEATS) || prompt.ends_with(POLL) {
            Self::Heartbeat
        } else {
            Self::Chat
        }
    }
}

/// The usage of one assistant message.
#[derive(Debug, Clone, Copy)]
pub struct Spend {
    pub record: u32,
    /// An index into [`Tally::models`].
    pub model: u32,
    /// The same in every copy of the message, so that it is counted once.
    pub key: u64,
    /// Tells like messages apart where the provider gave no response id; else 0.
    pub record_id: u64,
    pub at: Time,
    pub tokens: Tokens,
    pub cost: f64,
    /// Of input, output, cache reads and cache writes; zeros where only the total was recorded.
    pub costs: [f64; 4],
}

/// One side of a tool pair.
#[derive(Debug, Clone, Copy)]
pub struct ToolUse {
    pub record: u32,
    pub is_call: bool,
    pub id: Id,
}

/// Bytes by kind. What these leave of the whole is JSON structure and bookkeeping.
#[derive(Debug, Clone, Default)]
pub struct Sizes {
    pub conversation: u64,
    pub thinking: u64,
    pub images: u64,
    pub details: u64,
    pub tool_calls: u64,
    pub tool_output: foldhash::HashMap<String, u64>,
}

impl Sizes {
    pub fn add(&mut self, other: Self) {
        self.conversation += other.conversation;
        self.thinking += other.thinking;
        self.images += other.images;
        self.details += other.details;
        self.tool_calls += other.tool_calls;
        for (tool, bytes) in other.tool_output {
            *self.tool_output.entry(tool).or_default() += bytes;
        }
    }

    pub(super) fn add_output(&mut self, tool: &str, bytes: u64) {
        match self.tool_output.get_mut(tool) {
            Some(total) => *total += bytes,
            None => drop(self.tool_output.insert(tool.to_owned(), bytes)),
        }
    }
}

/// Each list is in file order.
#[derive(Debug, Default)]
pub struct Tally {
    pub spends: Vec<Spend>,
    pub models: indexmap::IndexSet<String, foldhash::fast::RandomState>,
    pub tools: Vec<ToolUse>,
    /// The user messages at which the source changes.
    pub sources: Vec<(u32, Source)>,
    /// The replies with a `providerReplay`, and whether that is a summary or the note that one was refused.
    pub replays: Vec<(u32, bool)>,
    pub sizes: Sizes,
}

impl Tally {
    pub(super) fn add_tool(&mut self, record: u32, is_call: bool, id: Id) {
        self.tools.push(ToolUse {
            record,
            is_call,
            id,
        });
    }

    pub(super) fn model_index(&mut self, model: &str) -> u32 {
        self.models
            .get_index_of(model)
            .unwrap_or_else(|| self.models.insert_full(model.to_owned()).0) as u32
    }

    /// Adds the tally of the records that follow the first `offset`.
    pub(super) fn append(&mut self, later: Self, offset: usize) {
        let offset = offset as u32;
        let models: Vec<_> = later
            .models
            .iter()
            .map(|model| self.model_index(model))
            .collect();
        for mut spend in later.spends {
            spend.record += offset;
            spend.model = models[spend.model as usize];
            self.spends.push(spend);
        }
        for tool in later.tools {
            self.add_tool(tool.record + offset, tool.is_call, tool.id);
        }
        for (record, source) in later.sources {
            self.sources.push((record + offset, source));
        }
        for (record, is_summary) in later.replays {
            self.replays.push((record + offset, is_summary));
        }
        self.sizes.add(later.sizes);
    }

    pub fn tools_of(&self, record: usize) -> impl Iterator<Item = &ToolUse> {
        let first = self
            .tools
            .partition_point(|tool| (tool.record as usize) < record);
        self.tools[first..]
            .iter()
            .take_while(move |tool| tool.record as usize == record)
    }

    /// What started the turn that a record belongs to.
    pub fn source_of(&self, record: u32) -> &Source {
        let started = self.sources.partition_point(|(start, _)| *start <= record);
        self.sources[..started]
            .last()
            .map_or(&Source::Chat, |(_, source)| source)
    }
}
