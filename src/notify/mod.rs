//! Tells a Telegram chat or a webhook what a run did.
mod target;

pub use target::Target;
