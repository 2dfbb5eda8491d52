//! Writes what cleanup has judged.
