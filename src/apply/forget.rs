//! Deletes the stored copies of a conversation.
