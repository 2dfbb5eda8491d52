//! The kinds of content block, under the names that OpenClaw and the providers give them.
use crate::support::json::{self, Object};

/// Where a call's arguments gather while they stream in.
pub const SCRATCH_FIELDS: [&str; 2] = ["partialJson", "partialArgs"];

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum BlockKind {
    Text,
    Thinking,
    RedactedThinking,
    Image,
    /// An address, which may hold the data itself.
    ImageUrl,
    Call,
    /// One of OpenAI's `tool_calls`, whose name and arguments lie one level down.
    FunctionCall,
    Result,
    #[default]
    Other,
}

impl BlockKind {
    pub fn named(name: &str) -> Self {
        match name {
            "text" | "input_text" | "output_text" => Self::Text,
            "thinking" => Self::Thinking,
            "redacted_thinking" => Self::RedactedThinking,
            "image" => Self::Image,
            "image_url" | "input_image" => Self::ImageUrl,
            "toolCall" | "toolUse" | "functionCall" | "tool_use" => Self::Call,
            "function" => Self::FunctionCall,
            "tool_result" => Self::Result,
            _ => Self::Other,
        }
    }

    pub fn of(block: &Object) -> Self {
        block
            .string("type")
            .map_or(Self::Other, |name| Self::named(&name))
    }
}

pub fn is_text(block: &Object) -> bool {
    BlockKind::of(block) == BlockKind::Text
}

pub fn is_thinking(block: &Object) -> bool {
    matches!(
        BlockKind::of(block),
        BlockKind::Thinking | BlockKind::RedactedThinking
    )
}

pub fn is_call(block: &Object) -> bool {
    BlockKind::of(block) == BlockKind::Call
}

/// None where the content is a plain string.
pub fn blocks<'a>(message: &Object<'a>) -> Vec<Object<'a>> {
    message
        .get("content")
        .into_iter()
        .flat_map(json::objects)
        .collect()
}
