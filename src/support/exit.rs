//! Exit codes, which scripts rely on.
use std::process::ExitCode;

/// Ordered by weight, so `max` merges two outcomes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    #[default]
    Done,
    NeedsAttention,
    Failed,
    WrongCall,
}

impl Exit {
    pub fn attention_if(needed: bool) -> Self {
        if needed {
            Self::NeedsAttention
        } else {
            Self::Done
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(match exit {
            Exit::Done => 0,
            Exit::Failed => 1,
            Exit::WrongCall => 2,
            Exit::NeedsAttention => 3,
        })
    }
}
