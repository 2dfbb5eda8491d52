//! Finds and masks keys and tokens.
