//! Plans the undoing of a change.
pub mod index;
pub mod merge;
pub mod request;
pub mod rewind;
pub mod undo;
