//! Support for the tests and the benchmark. It shares no code with `ocm`, so that it can judge it.
#![allow(
    dead_code,
    unused_imports,
    reason = "each test binary uses its own part"
)]

pub mod clock;
pub mod context;
pub mod conversation;
pub mod database;
pub mod fixture;
pub mod gateway;
pub mod generate;
pub mod home;
pub mod interruption;
pub mod promises;
pub mod prose;
pub mod server;
pub mod snapshot;
pub mod state;
pub mod steps;
pub mod store;
mod terminal;

pub use clock::{DAY, HOUR, MINUTE};
pub use context::Transcript;
pub use conversation::Conversation;
pub use database::Database;
pub use home::{Home, Run};
pub use snapshot::Snapshot;
pub use state::{Session, State};
pub use store::{Chat, Store};
