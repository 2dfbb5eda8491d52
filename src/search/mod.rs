//! One view of a conversation, whose parts lie in many places, and the search through it. It keeps no index.
//!
//! `copies` finds the places, `choose` picks sessions by name, `view` reads each message once, and `rank` orders hits.
pub mod choose;
pub mod copies;
pub mod message;
pub mod passage;
pub mod query;
pub mod rank;
mod sources;
pub mod view;
mod words;
