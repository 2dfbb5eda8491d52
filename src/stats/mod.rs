//! Measures sessions, usage and disk. It only reads.
mod vitals;

pub use vitals::Vitals;
