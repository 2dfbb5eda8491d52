//! What `cleanup` and `archive` would free and have freed, and the room that their copies take.
use std::{
    collections::{BTreeMap, BTreeSet},
    io,
};

use serde::Serialize;

use super::{
    Scope,
    disk::file_size,
    tokens_saved::{TokenChange, TokensSaved},
    usage::Usage,
};
use crate::{
    history::{self, Checksumming, catalogue::Catalogue, item::Item},
    openclaw::{inventory::Inventory, select::Selected},
    plan::cleanup::{Policy, Redaction, freed_bytes},
    support::error::Problem,
    transcript::Branch,
};

/// In a store with more sessions, what a cleanup would free is estimated, since planning them all takes long.
const PLANNED_SESSIONS: usize = 30;

#[derive(Debug, Default, Serialize)]
pub struct Savings {
    pub cleanup: Saving,
    pub archive: Saving,
    /// The size of the backups, wherever they are kept.
    #[serde(skip)]
    pub backed_up: u64,
    /// An estimate of what the calls within `--since` would have sent besides, without cleanups.
    pub tokens_saved: u64,
    /// In dollars; `None` where those calls have no price.
    pub cost_saved: Option<f64>,
    /// By agent and id, oldest first.
    #[serde(skip)]
    changes: BTreeMap<(String, String), Vec<TokenChange>>,
}

/// Bytes that leave the stores. Their backups and archives take some of that room again.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct Saving {
    /// By the command with no flags.
    pub would_free: u64,
    /// Less what has been restored.
    pub freed: u64,
}

impl Savings {
    /// Call it once the history has been added.
    pub fn count_tokens_saved(&mut self, usage: &Usage) {
        let mut saved = TokensSaved::default();
        for (session, changes) in &self.changes {
            let mut calls = usage.calls.get(session).cloned().unwrap_or_default();
            calls.sort_by_key(|call| (call.at, call.prompt_tokens));
            calls.dedup_by_key(|call| (call.at, call.prompt_tokens));
            saved.add(changes, &calls, usage.since);
        }
        self.tokens_saved = saved.tokens;
        self.cost_saved = saved.dollars;
    }
    /// Adds what has been done in one state folder, and returns the records that could not be read.
    pub fn add_history(
        &mut self,
        scope: &Scope,
        inventory: &Inventory,
        catalogues: &[Catalogue],
    ) -> Vec<Problem> {
        let is_covered = scope.session_test();
        let items = catalogues.iter().flat_map(|catalogue| &catalogue.items);
        let archived = items.filter(|item| item.is_archived() && is_covered(&item.agent, &item.id));
        self.archive.freed += archived.map(Item::bytes).sum::<u64>();
        let (runs, errors) = history::read_runs(&inventory.state);
        let mut before = 0;
        let mut after = 0;
        let mut backups = BTreeSet::new();
        for run in &runs {
            for change in &run.changes {
                let rewrite = change.rewrite();
                if !is_covered(change.agent(), rewrite.map_or("", |rewrite| &rewrite.id)) {
                    continue;
                }
                backups.extend(change.backups().map(|backup| backup.file(&inventory.state)));
                if let (Some(rewrite), "cleanup" | "restore") = (rewrite, &*run.command) {
                    before += rewrite.backup.content.bytes;
                    after += rewrite.after.bytes;
                    let session = (rewrite.agent.clone(), rewrite.id.clone());
                    self.changes
                        .entry(session)
                        .or_default()
                        .push((run.started, rewrite.tokens));
                }
            }
        }
        self.cleanup.freed += before.saturating_sub(after);
        self.backed_up += backups.iter().map(|path| file_size(path)).sum::<u64>();
        errors
    }
}

/// By the session's tier.
pub fn cleanup_would_free(one: &Selected, branch: &Branch) -> u64 {
    let session = one.session;
    let policy = Policy::of(one, session.bytes);
    if one.store.sessions.len() > PLANNED_SESSIONS {
        let lowest = policy.token_tiers.first().copied();
        let by_tokens = || lowest.filter(|tier| branch.context_tokens() > tier.over);
        let tier = policy.size_tier.or_else(by_tokens);
        return tier.map_or(0, |tier| freed_bytes(branch, tier.rule));
    }
    if let Ok(Some(cleanup)) = policy.plan(branch, &session.id, &Redaction::default()) {
        let mut written = Checksumming::new(io::sink());
        if cleanup.patch.write_to(&mut written).is_ok() {
            return session.bytes.saturating_sub(written.bytes());
        }
    }
    0
}
