//! What any program needs: errors, exit codes, time, text, paths, HTTP and JSON.
pub mod bytes;
pub mod env;
pub mod error;
pub mod exit;
pub mod http;
pub mod json;
pub mod mask;
pub mod outcome;
pub mod paths;
pub mod spool;
pub mod text;
pub mod time;
