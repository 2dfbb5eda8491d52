//! What cleanup has judged before.
