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
        let Sizes {
            conversation,
            thinking,
            images,
            details,
            tool_calls,
            ..
        } = *sizes;
        let tool_output = sizes.tool_output.values().sum();
        let structure = whole
            .saturating_sub(conversation + tool_calls + tool_output + details + thinking + images);
        Self {
            conversation,
            tool_calls,
            tool_output,
            details,
            thinking,
            images,
            structure,
        }
    }
}
