//! Decides what to change. Pure: no file, clock or environment is touched here.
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
pub mod schedule;
mod shorten;
mod slim;
pub mod undo;
