//! The only code that writes.
pub mod audit;
pub mod crontab;
pub mod disk;
pub mod fault;
pub mod health;
pub mod restart;
pub mod schedule;
