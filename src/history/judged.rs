//! `ocm/judged.json`: the transcripts in which a cleanup found nothing to do, so that the next need not open them.
//!
//! It is only a cache. One that is missing, damaged or from another version of `ocm` counts as empty.
use std::{
    collections::BTreeMap,
    hash::{BuildHasher, Hash},
    path::PathBuf,
};

use serde::{Deserialize, Serialize};

use crate::{
    openclaw::{state::State, store::Session},
    support::{paths::name_of, time::Time},
    transcript::Branch,
};

const VERSION: &str = concat!("1/", env!("CARGO_PKG_VERSION"));

/// What a report shows of a transcript.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Figures {
    pub records: usize,
    pub tokens: u64,
    /// The time of the oldest message in the context.
    pub context_from: Option<Time>,
}

impl Figures {
    pub fn of(branch: &Branch) -> Self {
        let mut sent = branch.sent().map(|position| branch.record(position));
        Self {
            records: branch.transcript.records.len(),
            tokens: branch.context_tokens(),
            context_from: sent
                .find(|record| record.is_message())
                .and_then(|record| record.at.known()),
        }
    }
}

/// Hashes of the transcript's stamp and of the policy, then records, tokens and the context's start.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Judgement(pub u64, u64, usize, u64, i64);

impl Judgement {
    pub fn new(stamp: u64, policy: &impl Hash, figures: Figures) -> Self {
        let from = figures.context_from.unwrap_or_default();
        Self(stamp, hash(policy), figures.records, figures.tokens, from.0)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Judged {
    version: String,
    /// Each list is sorted.
    pub agents: BTreeMap<String, Vec<Judgement>>,
}

impl Judged {
    pub fn read(state: &State) -> Self {
        let bytes = std::fs::read(path(state)).unwrap_or_default();
        let judged = serde_json::from_slice::<Self>(&bytes).ok();
        judged
            .filter(|judged| judged.version == VERSION)
            .unwrap_or(Self {
                version: VERSION.into(),
                agents: BTreeMap::new(),
            })
    }

    /// Of a session that is as it was when this policy left it alone.
    pub fn figures(&self, session: &Session, policy: &impl Hash) -> Option<Figures> {
        let verdicts = self.agents.get(&session.agent)?;
        let wanted = (stamp(session), hash(policy));
        let at = verdicts
            .binary_search_by_key(&wanted, |verdict| (verdict.0, verdict.1))
            .ok()?;
        let Judgement(_, _, records, tokens, from) = verdicts[at];
        Some(Figures {
            records,
            tokens,
            context_from: Time(from).known(),
        })
    }
}

pub fn path(state: &State) -> PathBuf {
    state.ocm_dir().join("judged.json")
}

pub fn stamp(session: &Session) -> u64 {
    stamp_after(session, session.bytes, session.records.unwrap_or(0))
}

/// The stamp that a session will have after a rewrite. That keeps a file's time, but not a database's, whose records are counted instead.
pub fn stamp_after(session: &Session, bytes: u64, records: usize) -> u64 {
    let version = session
        .records
        .map_or(session.modified.0, |_| records as i64);
    hash(&(&session.id, name_of(&session.path), bytes, version))
}

/// It is the same in every run of one build, which is all that a cache needs.
fn hash(value: &impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}
