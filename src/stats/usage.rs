//! Adds up tokens and cost, counting each message once however many copies of it exist.
use std::{collections::BTreeMap, ops::AddAssign};

use foldhash::{HashMap, HashSet};
use serde::{Serialize, Serializer};
use xxhash_rust::xxh3::xxh3_64;

use super::tokens_saved::ModelCall;
use crate::{
    history::ledger::{Page, UsageRow},
    openclaw::keys,
    support::{text::count, time::Time},
    transcript::{Source, Tokens},
};

/// In whole picodollars, so that a sum does not depend on the order of its parts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cost(i128);

impl Cost {
    const PER_DOLLAR: f64 = 1e12;

    /// Routers record a price that they do not know as a negative one.
    fn of(dollars: f64) -> Self {
        Self(i128::from(
            (dollars.max(0.0) * Self::PER_DOLLAR + 0.5) as i64,
        ))
    }

    pub fn dollars(self) -> f64 {
        self.0 as f64 / Self::PER_DOLLAR
    }

    pub fn millionths(self) -> u64 {
        (self.0 / 1_000_000).try_into().unwrap_or(0)
    }
}

impl Serialize for Cost {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(self.dollars())
    }
}

#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct Spent {
    /// Assistant messages, each of which is one call to a model.
    pub calls: u64,
    pub tokens: Tokens,
    pub cost: Cost,
    /// The calls with no price recorded, which `cost` lacks.
    pub unpriced_calls: u64,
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
        self.unpriced_calls += other.unpriced_calls;
    }
}

/// Where a conversation lies now. Of several places, the first here counts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Whereabouts {
    Live,
    /// The index no longer names it.
    Old,
    Reset,
    Deleted,
    /// In an archive or a backup, or only in `ocm`'s ledger.
    #[default]
    Archived,
}

#[derive(Debug, Default)]
pub struct ConversationUsage {
    pub spent: Spent,
    pub key: Option<Box<str>>,
    pub whereabouts: Whereabouts,
    pub last_reply: Time,
}

#[derive(Default)]
pub struct Usage {
    pub total: Spent,
    /// Of input, output, cache reads and cache writes, as far as replies give their cost so.
    pub cost_by_kind: [Cost; 4],
    /// By the start of each day, in UTC.
    pub days: BTreeMap<Time, Spent>,
    pub models: HashMap<String, Spent>,
    pub sources: HashMap<Source, Spent>,
    pub agents: HashMap<String, Spent>,
    /// By agent and id.
    pub sessions: HashMap<(String, String), ConversationUsage>,
    /// By agent and id. It holds copies too, and calls from before `since`.
    pub calls: HashMap<(String, String), Vec<ModelCall>>,
    pub since: Option<Time>,
    seen: HashSet<u64>,
}

impl Usage {
    pub fn add(&mut self, page: &Page, whereabouts: Whereabouts) {
        self.note_calls(page);
        let session = xxh3_64(page.id.as_bytes());
        let mut groups = BTreeMap::<(Time, u32, u32), Spent>::new();
        let mut last_reply = Time::default();
        for (number, &UsageRow(key, at, model, source, tokens, cost, record)) in
            page.rows.iter().enumerate()
        {
            if Some(Time(at)) < self.since || !self.is_first_sight(key, record, session) {
                continue;
            }
            let [input, output, cache_read, cache_write] = tokens;
            let day = Time(at).start_of_day();
            last_reply = last_reply.max(Time(at));
            let costs = page.costs.get(number).filter(|_| cost > 0.0);
            for (sum, &part) in self
                .cost_by_kind
                .iter_mut()
                .zip(costs.into_iter().flatten())
            {
                sum.0 += Cost::of(part).0;
            }
            *groups.entry((day, model, source)).or_default() += Spent {
                calls: 1,
                tokens: Tokens {
                    input,
                    output,
                    cache_read,
                    cache_write,
                },
                cost: Cost::of(cost),
                unpriced_calls: u64::from(cost <= 0.0),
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
        let name = (page.agent.clone(), page.id.clone());
        if whole.calls == 0 && !self.sessions.contains_key(&name) {
            return;
        }
        self.total += whole;
        *self.agents.entry(page.agent.clone()).or_default() += whole;
        let conversation = self.sessions.entry(name).or_default();
        conversation.spent += whole;
        conversation.whereabouts = conversation.whereabouts.min(whereabouts);
        conversation.last_reply = conversation.last_reply.max(last_reply);
        if conversation.key.is_none() {
            conversation.key = page
                .keys
                .iter()
                .min_by_key(|key| key.len())
                .map(|key| key.as_str().into());
        }
    }

    fn note_calls(&mut self, page: &Page) {
        let calls = page.rows.iter().enumerate().map(
            |(number, &UsageRow(_, at, _, _, [input, _, read, written], ..))| {
                let cost = page
                    .costs
                    .get(number)
                    .map(|[input, _, read, written]| input + read + written);
                ModelCall {
                    at: Time(at),
                    prompt_tokens: input + read + written,
                    prompt_cost: cost.filter(|&cost| cost > 0.0),
                }
            },
        );
        self.calls
            .entry((page.agent.clone(), page.id.clone()))
            .or_default()
            .extend(calls);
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

/// `$1,204.50`
pub fn dollars(amount: f64) -> String {
    let cents = (amount * 100.0).round() as u64;
    if cents == 0 && amount > 0.0 {
        return "<$0.01".into();
    }
    format!("${}.{:02}", count(cents / 100), cents % 100)
}
