//! The only code that writes.
pub mod archive;
pub mod audit;
mod backup;
mod commit;
pub mod copy;
pub mod disk;
pub mod fault;
pub mod files;
pub mod isolate;
mod names;
pub mod repair;
pub mod replace;
pub mod rewrite;
mod rounds;
pub mod run;
pub mod sql;
pub mod state_lock;
mod tidy;
