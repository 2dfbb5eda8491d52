//! Adds up tokens and cost, counting each message once however many copies of it exist.
use std::{collections::BTreeMap, ops::AddAssign};

use foldhash::{HashMap, HashSet};
use serde::{Serialize, Serializer};
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    history::ledger::{Page, UsageRow},
    openclaw::keys,
    support::time::Time,
    transcript::{Source, Tokens},
};

/// In whole picodollars, so that a sum does not depend on the order of its parts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cost(i128);

impl Cost {
    const PER_DOLLAR: f64 = 1e12;

    fn of(dollars: f64) -> Self {
        Self(i128::from((dollars * Self::PER_DOLLAR).round() as i64))
    }

    pub fn millionths(self) -> u64 {
        (self.0 / 1_000_000).try_into().unwrap_or(0)
    }
}

impl Serialize for Cost {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(self.0 as f64 / Self::PER_DOLLAR)
    }
}

#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct Spent {
    /// Assistant messages, each of which is one call to a model.
    pub calls: u64,
    pub tokens: Tokens,
    pub cost: Cost,
}

impl Spent {
    /// Orders by cost, and by tokens where nothing has a price.
    pub fn weight(&self) -> (Cost, u64) {
        (self.cost, self.tokens.total())
    }
}

impl AddAssign for Spent {
    fn add_assign(&mut self, other: Self) {
        self.calls += other.calls;
        self.tokens += other.tokens;
        self.cost.0 += other.cost.0;
    }
}

#[derive(Default)]
pub struct Usage {
    pub total: Spent,
    /// By the start of each day, in UTC.
    pub days: BTreeMap<Time, Spent>,
    pub models: HashMap<String, Spent>,
    pub sources: HashMap<Source, Spent>,
    pub agents: HashMap<String, Spent>,
    /// By agent and id.
    pub sessions: HashMap<(String, String), Spent>,
    pub since: Option<Time>,
    seen: HashSet<u64>,
}

impl Usage {
    pub fn add(&mut self, page: &Page) {
        let session = xxh3_64(page.id.as_bytes());
        let mut groups = BTreeMap::<(Time, u32, u32), Spent>::new();
        for &UsageRow(key, at, model, source, tokens, cost, record) in &page.rows {
            if Some(Time(at)) < self.since || !self.is_first_sight(key, record, session) {
                continue;
            }
            let [input, output, cache_read, cache_write] = tokens;
            let day = Time(at).start_of_day();
            *groups.entry((day, model, source)).or_default() += Spent {
                calls: 1,
                tokens: Tokens {
                    input,
                    output,
                    cache_read,
                    cache_write,
                },
                cost: Cost::of(cost),
            };
        }

        let mut whole = Spent::default();
        let by_key = page.keys.iter().find_map(|key| source_by_key(key));
        for ((day, model, source), spent) in groups {
            let source = by_key.as_ref().or(page.sources.get(source as usize));
            let model = page.models.get(model as usize);
            *self.days.entry(day).or_default() += spent;
            *self
                .models
                .entry(model.cloned().unwrap_or_default())
                .or_default() += spent;
            *self
                .sources
                .entry(source.cloned().unwrap_or_default())
                .or_default() += spent;
            whole += spent;
        }
        if whole.calls > 0 {
            self.total += whole;
            *self.agents.entry(page.agent.clone()).or_default() += whole;
            *self
                .sessions
                .entry((page.agent.clone(), page.id.clone()))
                .or_default() += whole;
        }
    }

    /// Two agents can make like calls in the same millisecond. So where the provider gave no response id, a like
    /// message is only a copy if it has the same record id, as in a fork, or the same session, as after a rewrite.
    fn is_first_sight(&mut self, key: u64, record: u64, session: u64) -> bool {
        let is_new_record = self.seen.insert(key ^ record);
        is_new_record & (record == 0 || self.seen.insert(key ^ session))
    }
}

/// A session that exists for a job or a heartbeat says so in its key, which goes before the wording of its
/// prompts: 2026.7 starts some jobs with the heartbeat's.
fn source_by_key(key: &str) -> Option<Source> {
    match keys::cron_job(key) {
        Some(job) => Some(Source::Cron(job.to_owned())),
        None if keys::is_heartbeat(key) => Some(Source::Heartbeat),
        None => None,
    }
}
