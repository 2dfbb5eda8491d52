//! What OpenClaw stores: its state folder, config, secrets, jobs and sessions. It only reads.
pub mod busy;
mod config_file;
pub mod gateway;
pub mod inventory;
pub mod jobs;
pub mod keys;
pub mod memory;
mod mirror;
pub mod owner;
pub mod places;
pub mod plugin;
mod processes;
pub mod program;
pub mod secrets;
pub mod select;
pub mod state;
pub mod store;
pub mod writing;
