//! The only code that writes.
pub mod audit;
pub mod disk;
pub mod fault;
