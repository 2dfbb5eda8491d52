//! Keeps `ocm/judged.json` up to date.
use foldhash::HashSet;

use super::{disk, run::Run};
use crate::{
    history::judged::{self, Judged, Judgement},
    openclaw::inventory::Inventory,
};

/// Adds verdicts by agent, and forgets those on transcripts that have changed or gone.
pub fn remember(run: &Run, inventory: &Inventory, old: &Judged, new: Vec<(&str, Judgement)>) {
    if new.is_empty() {
        return;
    }
    let mut judged = old.clone();
    let sessions = inventory.stores.iter().flat_map(|store| &store.sessions);
    let stamps: HashSet<_> = sessions.map(judged::stamp).collect();
    for store in &inventory.stores {
        if let Some(verdicts) = judged.agents.get_mut(&store.agent) {
            verdicts.retain(|verdict| stamps.contains(&verdict.0));
        }
    }
    for (agent, verdict) in new {
        judged
            .agents
            .entry(agent.to_owned())
            .or_default()
            .push(verdict);
    }
    for verdicts in judged.agents.values_mut() {
        verdicts.sort_unstable();
        verdicts.dedup();
    }
    // Without it the next run only reads more, so a full disk is no error here.
    let _ = run
        .unless_dry(|| disk::replace_own_json(&judged::path(&run.state), &judged, run.state.owner));
}
