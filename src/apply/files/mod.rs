//! Writes to a file store.
pub mod index;
pub mod index_cache;
pub mod locks;
pub mod parking;
