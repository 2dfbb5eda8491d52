//! Measures sessions, usage and disk. It only reads.
pub mod disk;
mod kinds;
mod measure;
mod savings;
mod scope;
pub mod usage;
mod usage_sources;
mod vitals;

pub use kinds::Kinds;
pub use measure::{Measured, Measurements};
pub use savings::{Saving, Savings};
pub use scope::Scope;
pub use vitals::Vitals;
