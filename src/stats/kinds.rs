//! What transcripts are made of.
use serde::Serialize;

use crate::transcript::Sizes;

/// The bytes of transcripts, by what they hold.
#[derive(Clone, Copy, Serialize)]
pub struct Kinds {
    pub conversation: u64,
    pub tool_calls: u64,
    pub tool_output: u64,
    pub details: u64,
    pub thinking: u64,
    pub images: u64,
    /// The rest: JSON, ids, usage and bookkeeping records.
    pub structure: u64,
}

impl Kinds {
    pub fn new(sizes: &Sizes, whole: u64) -> Self {
        let tool_output = sizes.tool_output.values().sum();
        let content =
            sizes.conversation + sizes.tool_calls + sizes.details + sizes.thinking + sizes.images;
        Self {
            conversation: sizes.conversation,
            tool_calls: sizes.tool_calls,
            tool_output,
            details: sizes.details,
            thinking: sizes.thinking,
            images: sizes.images,
            structure: whole.saturating_sub(content + tool_output),
        }
    }
}
