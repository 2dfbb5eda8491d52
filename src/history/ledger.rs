//! The usage ledger, `ocm/usage/<run>.jsonl.zst`: the tokens and cost of every
//! message in a transcript that was changed or archived. It holds no text and
//! is never purged, so totals outlive the messages and their backups.
use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::{
    FORMAT_VERSION, check_version, frames,
    run::{ENDING, logs_in},
};
use crate::{
    openclaw::state::State,
    support::{error::Result, json},
    transcript::{Source, Tally},
};

/// The usage of one transcript.
#[derive(Debug, Serialize, Deserialize)]
pub struct Page {
    version: u32,
    pub agent: String,
    pub id: String,
    pub keys: Vec<String>,
    pub models: Vec<String>,
    pub sources: Vec<Source>,
    pub rows: Vec<UsageRow>,
    /// For each row, its cost by kind of token. Empty where no row has that, and in the ledgers of 0.1.0.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub costs: Vec<[f64; 4]>,
}

/// The message's key (see `Spend`), its time, indices into `models` and
/// `sources`, tokens (input, output, cache read, cache write), cost, and its `record_id`.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct UsageRow(
    pub u64,
    pub i64,
    pub u32,
    pub u32,
    pub [u64; 4],
    pub f64,
    pub u64,
);

impl Page {
    pub fn of(agent: &str, id: &str, keys: Vec<String>, tally: &Tally) -> Self {
        let mut sources = IndexSet::<_, foldhash::fast::RandomState>::default();
        let rows = tally.spends.iter().map(|spend| {
            let (source, tokens) = (
                sources.insert_full(tally.source_of(spend.record)).0 as u32,
                spend.tokens,
            );
            UsageRow(
                spend.key,
                spend.at.0,
                spend.model,
                source,
                [
                    tokens.input,
                    tokens.output,
                    tokens.cache_read,
                    tokens.cache_write,
                ],
                spend.cost,
                spend.record_id,
            )
        });
        let (rows, models) = (rows.collect(), tally.models.iter().cloned().collect());
        let mut costs = Vec::new();
        if tally.spends.iter().any(|spend| spend.costs != [0.0; 4]) {
            costs.extend(tally.spends.iter().map(|spend| spend.costs));
        }
        Self {
            version: FORMAT_VERSION,
            costs,
            agent: agent.to_owned(),
            id: id.to_owned(),
            keys,
            models,
            sources: sources.into_iter().cloned().collect(),
            rows,
        }
    }

    /// As a line of the ledger; nothing where there is no usage.
    pub fn push_to(&self, lines: &mut Vec<u8>) {
        if !self.rows.is_empty() {
            json::push_line(lines, self);
        }
    }
}

fn folder(state: &State) -> PathBuf {
    state.ocm_dir().join("usage")
}

pub fn path(state: &State, run: &str) -> PathBuf {
    folder(state).join(format!("{run}{ENDING}"))
}

pub fn paths(state: &State) -> Vec<PathBuf> {
    logs_in(&folder(state))
}

pub fn read(path: &Path) -> Result<Vec<Page>> {
    let lines = frames::read_log(path)?;
    let pages = serde_json::Deserializer::from_slice(&lines)
        .into_iter::<Page>()
        .map(|page| {
            let page = page.map_err(|error| super::unreadable_line(path, &lines, &error))?;
            check_version(page.version)
                .map(|()| page)
                .map_err(|problem| problem.in_file(path))
        });
    pages.collect()
}
