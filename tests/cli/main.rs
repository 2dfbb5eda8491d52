//! Runs the real binary in a scratch home. One module a topic; one binary, as that links faster.
#[path = "../common/mod.rs"]
mod common;

mod config;
mod health;
mod logs;
mod notify;
mod schedule;
mod support;
