//! Decides what to change. Pure: no file, clock or environment is touched here.
pub mod policy;
