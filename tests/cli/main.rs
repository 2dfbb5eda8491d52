//! Runs the real binary in a scratch home. One module a topic; one binary, as that links faster.
#[path = "../common/mod.rs"]
mod common;

mod any_order;
mod archive;
mod bad_input;
mod busy;
mod cleanup;
mod config;
mod containers;
mod discovery;
mod doctor;
mod faults;
mod formats;
mod forms;
mod full_disk;
mod health;
mod jobs;
mod layers;
mod leftovers;
mod logs;
mod manual;
mod mishaps;
mod mistakes;
mod notify;
mod ownership;
mod parked;
mod plugin;
mod properties;
mod real_states;
mod restore;
mod scan;
mod schedule;
mod search;
mod selection;
mod sequences;
mod unknown;

mod sqlite;
mod stats;
mod support;
mod tokens;
