//! Tells a transcript that is only a mirror: the context is put together elsewhere, so trimming it saves no token.
use super::select::Selected;
use crate::support::{error::Problem, json::typed::text};

impl Selected<'_> {
    /// Why a cleanup cannot shorten this session's context, and what can.
    pub fn mirror(&self) -> Option<Problem> {
        let plugins = &self.inventory.state.openclaw["plugins"];
        let engine = text(&plugins["slots"]["contextEngine"]).filter(|engine| {
            !["legacy", "none"].contains(engine)
                && plugins["enabled"] != false
                && plugins["entries"][*engine]["enabled"] != false
        });
        let holder = if self
            .session
            .entries
            .iter()
            .any(|entry| entry.has_other_runtime)
        {
            "another runtime".to_owned()
        } else {
            format!("the context engine {}", engine?)
        };
        let problem = Problem::new(
            "",
            format!("{holder} holds its context, and the transcript is only a mirror"),
        );
        Some(
            problem
                .hint("shorten it with /compact or /new; `ocm archive` frees its room")
                .needing_attention(),
        )
    }
}
