//! One view of a conversation, whose parts lie in many places, and the search through it. It keeps no index.
//!
//! `finder` finds the places, `choose` picks sessions by name, `view` has each message once, and `rank` orders hits.
pub mod choose;
pub mod copies;
mod excerpts;
mod finder;
pub mod head;
mod joiner;
pub mod message;
pub mod passage;
pub mod query;
pub mod rank;
mod score;
mod sources;
pub mod view;
mod words;
