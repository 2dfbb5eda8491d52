//! Plans the undoing of a change.
pub mod index;
mod long_chain;
pub mod merge;
pub mod request;
pub mod rewind;
pub mod undo;
