//! The schedule, the health check and notifications. None of them touches a session.
pub mod health;
pub mod notify;
mod proxy;
mod records;
pub mod schedule;
