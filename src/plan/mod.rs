//! Decides what to change. It reads no store, clock or environment, and keeps long results in a spool.
pub mod archive;
pub mod cleanup;
pub mod draft;
pub mod edit;
pub mod entry;
pub mod isolate;
mod patch;
pub mod repair;
pub mod restore;
mod shorten;
mod slim;
