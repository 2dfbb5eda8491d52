//! `search`, `show` and `forget`.
