//! What is remembered of each record. It stays small: there can be millions.
use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64;

use crate::support::time::Time;

/// An id, by its hash.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Id(pub u64);

impl Id {
    pub const ABSENT: Self = Self(0);
    pub const NULL: Self = Self(1);

    pub fn of(value: Option<&str>) -> Self {
        match value {
            None => Self::ABSENT,
            Some("null" | "\"\"") => Self::NULL,
            Some(json) => Self(xxh3_64(json.as_bytes()).max(2)),
        }
    }

    pub fn is_set(self) -> bool {
        self.0 > 1
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    User,
    Assistant,
    /// Also a `user` record that holds Anthropic's `tool_result` blocks.
    ToolResult,
    Other,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Kind {
    Header,
    Message(Role),
    /// A plain record with the role `system` or `developer`.
    SystemPrompt,
    /// `custom_message` or `branch_summary`: in the context, but not a message.
    Insert,
    Compaction,
    Reset,
    /// The newest of its type is in force: model, thinking level, name, `custom` state.
    Setting,
    Label,
    /// Moves the leaf.
    Leaf,
    #[default]
    Unknown,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Record {
    pub(super) start: usize,
    pub(super) length: u32,
    /// An estimate of what the model reads of it.
    pub tokens: u32,
    pub id: Id,
    pub parent: Id,
    pub at: Time,
    pub kind: Kind,
    /// `appendMode: "side"`: it does not move the leaf.
    pub is_side: bool,
    /// `excludeFromContext`
    pub is_excluded: bool,
    /// An assistant message that waits for tool results.
    pub awaits_tools: bool,
    /// An assistant message that was aborted or ended in an error.
    pub is_failed: bool,
    /// It holds a tool call that lacks its id, name or arguments, or is half written.
    pub has_malformed_call: bool,
    pub has_thinking: bool,
}

impl Record {
    pub(super) fn placed(self, span: Range<usize>) -> Self {
        Self {
            start: span.start,
            length: span.len() as u32,
            ..self
        }
    }

    pub fn span(&self) -> Range<usize> {
        self.start..self.start + self.length as usize
    }

    pub fn is_message(&self) -> bool {
        matches!(self.kind, Kind::Message(_))
    }

    pub fn is(&self, role: Role) -> bool {
        self.kind == Kind::Message(role)
    }

    /// Whether OpenClaw counts it as a node of the tree.
    pub fn can_be_parent(&self) -> bool {
        self.id.is_set() && (self.kind != Kind::Unknown || self.parent != Id::ABSENT)
    }

    /// Whether a turn that ends with this message is unfinished.
    pub fn leaves_turn_open(&self) -> bool {
        self.is(Role::User) || self.is(Role::ToolResult) || self.awaits_tools
    }
}
