//! Measures sessions, usage and disk. It only reads.
pub mod disk;
mod kinds;
mod savings;
mod survey;
pub mod usage;
pub mod usage_sources;
mod vitals;

pub use kinds::Kinds;
pub use savings::{Saving, Savings};
pub use survey::{Measured, Scope, Survey};
pub use vitals::Vitals;
