//! Decides what to change. Pure: no file, clock or environment is touched here.
pub mod busy;
mod check;
pub mod cleanup;
mod cut;
pub mod draft;
pub mod edit;
pub mod entry;
pub mod merge;
pub mod policy;
mod shorten;
mod slim;
