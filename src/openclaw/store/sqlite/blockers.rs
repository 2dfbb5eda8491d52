//! The rows that block a chat.
