//! Tokens that one session has written to the prompt cache again, although it had put them there already.
use std::time::Duration;

use foldhash::HashMap;

use super::waste::Loss;
use crate::{
    history::ledger::{self, Page, UsageRow},
    openclaw::{
        state::State,
        store::{Session, files::Stamp},
    },
    support::time::{DAY, HOUR, MINUTE, Time},
    transcript::{Id, Tally},
};

/// How long providers keep a prompt cache, unless they are asked for an hour.
const CACHE_LIFETIME: Duration = MINUTE.saturating_mul(5);
const WEEK: Duration = DAY.saturating_mul(7);
/// Less than this is the usual shifting of the cache's last mark.
const LEAST_MISS: u64 = 10_000;
const LEAST_MISSES: usize = 5;

#[derive(Clone, Copy)]
struct Request {
    at: Time,
    /// The same in the transcript and in the ledger.
    key: u64,
    model: Id,
    read: u64,
    written: u64,
    cost: f64,
}

/// The requests of the sessions that `ocm` has changed in the last week, by agent and id. A cleanup takes them out
/// of the transcript, but does nothing about their cause.
#[derive(Default)]
pub struct PastRequests(HashMap<(String, String), Vec<Request>>);

impl PastRequests {
    pub fn read(state: &State, now: Time) -> Self {
        let mut past = Self::default();
        let mut paths = ledger::paths(state);
        paths.retain(|path| Stamp::at(path).is_some_and(|it| now.since(it.time()) < WEEK));
        // `stats` reports a ledger that cannot be read.
        for page in paths.iter().flat_map(|path| ledger::read(path)).flatten() {
            past.add(page);
        }
        past
    }

    fn add(&mut self, page: Page) {
        let models = model_ids(&page.models);
        let requests = self.0.entry((page.agent, page.id)).or_default();
        for UsageRow(key, at, model, _, [.., read, written], cost, _) in page.rows {
            requests.push(Request {
                at: Time(at),
                key,
                model: models.get(model as usize).copied().unwrap_or_default(),
                read,
                written,
                cost,
            });
        }
        drop_copies(requests);
    }

    /// With those that are in the transcript, oldest first.
    fn of(&self, session: &Session, tally: &Tally) -> Vec<Request> {
        let models = model_ids(&tally.models);
        let present = tally.spends.iter().map(|spend| Request {
            at: spend.at,
            key: spend.key,
            model: models[spend.model as usize],
            read: spend.tokens.cache_read,
            written: spend.tokens.cache_write,
            cost: spend.cost,
        });
        let Some(past) = self.0.get(&(session.agent.clone(), session.id.clone())) else {
            return present.collect();
        };
        let mut requests = past.clone();
        requests.extend(present);
        drop_copies(&mut requests);
        requests
    }
}

fn model_ids<'a>(names: impl IntoIterator<Item = &'a String>) -> Vec<Id> {
    names.into_iter().map(|name| Id::of(Some(name))).collect()
}

fn drop_copies(requests: &mut Vec<Request>) {
    requests.sort_by_key(|it| (it.at, it.key));
    requests.dedup_by_key(|it| (it.at, it.key));
}

/// In the last week of the session.
#[derive(Debug, Default)]
pub struct CacheMisses {
    /// While the cache still held them.
    pub rewritten: Loss,
    /// After pauses that a cache of an hour would have outlasted.
    pub lapsed: Loss,
}

impl CacheMisses {
    pub fn of(session: &Session, tally: &Tally, past: &PastRequests) -> Option<Self> {
        let requests = past.of(session, tally);
        let from = requests.last()?.at.minus(WEEK);
        let mut misses = Self::default();
        for (before, request) in requests.iter().zip(&requests[1..]) {
            let cached = before.read + before.written;
            let again = cached.saturating_sub(request.read).min(request.written);
            // Another model has its own cache, and a compaction or a cleanup makes a new prompt.
            let is_same_prompt =
                request.model == before.model && request.read + request.written >= cached;
            if request.at < from || again < LEAST_MISS || !is_same_prompt {
                continue;
            }
            let pause = request.at.since(before.at);
            if pause < CACHE_LIFETIME {
                misses.rewritten.add(request.at, again, request.cost);
            } else if pause < HOUR {
                misses.lapsed.add(request.at, again, request.cost);
            }
        }
        for loss in [&mut misses.rewritten, &mut misses.lapsed] {
            if loss.count < LEAST_MISSES {
                *loss = Loss::default();
            }
        }
        (misses.rewritten.count + misses.lapsed.count > 0).then_some(misses)
    }
}
