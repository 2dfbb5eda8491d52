//! Measures sessions, usage and disk. It only reads.
pub mod disk;
mod drivers;
pub mod folder;
mod kinds;
mod measure;
mod savings;
mod scope;
mod tokens_saved;
pub mod usage;
mod usage_sources;
mod vitals;

pub use drivers::{Replies, ToolResult};
pub use kinds::Kinds;
pub use measure::{Measured, Measurements, recent_usage};
pub use savings::{Saving, Savings};
pub use scope::Scope;
pub use vitals::Vitals;
