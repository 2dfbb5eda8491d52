//! Decides what to change. It reads no store, clock or environment, and keeps long results in a spool.
pub mod archive;
mod check;
pub mod cleanup;
pub mod crontab;
mod cut;
pub mod draft;
pub mod edit;
pub mod entry;
pub mod health;
pub mod isolate;
pub mod merge;
pub mod repair;
pub mod rewind;
pub mod schedule;
mod shorten;
mod slim;
pub mod undo;
