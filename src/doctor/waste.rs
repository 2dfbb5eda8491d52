//! Tokens that one session has spent for nothing: on rewriting the prompt cache, on a loop, and on heartbeats.
//! Each figure is what the provider recorded, never what a schedule would come to.
use std::time::Duration;

use foldhash::HashMap;

use crate::{
    support::{
        json::{self, Object},
        time::{DAY, HOUR, MINUTE, Time},
    },
    transcript::{Branch, Id, Role, Source, Spend, block, pairs},
};

/// How long providers keep a prompt cache, unless they are asked for an hour.
const CACHE_LIFETIME: Duration = MINUTE.saturating_mul(5);
const WEEK: Duration = DAY.saturating_mul(7);
/// Less than this is the usual shifting of the cache's last mark.
const LEAST_MISS: u64 = 10_000;
const LEAST_MISSES: usize = 5;
const LEAST_REPEATS: usize = 10;

/// What some replies took.
#[derive(Debug, Clone, Copy, Default)]
pub struct Loss {
    pub count: usize,
    pub tokens: u64,
    /// Of those replies in all.
    pub cost: f64,
    pub newest: Time,
}

#[derive(Debug, Default)]
pub struct Waste {
    /// Of the last week of the session: what was written to the cache again while the cache still held it.
    pub rewritten: Loss,
    /// The same after pauses that a cache of an hour would have outlasted.
    pub lapsed: Loss,
    /// With the tool's name, in the last day of the session.
    pub tool_loop: Option<(String, Loss)>,
    /// In the day up to the newest heartbeat.
    pub heartbeats: Loss,
}

impl Loss {
    fn add(&mut self, spend: &Spend, tokens: u64) {
        self.count += 1;
        self.tokens += tokens;
        self.cost += spend.cost.max(0.0);
        self.newest = self.newest.max(spend.at);
    }
}

impl Waste {
    /// `None` for nearly every session.
    pub fn of(branch: &Branch) -> Option<Self> {
        let mut waste = Self {
            tool_loop: tool_loop(branch),
            heartbeats: heartbeats(branch),
            ..Self::default()
        };
        waste.add_cache_misses(&branch.transcript.tally.spends);
        let has_misses = waste.rewritten.count.max(waste.lapsed.count) >= LEAST_MISSES;
        (has_misses || waste.tool_loop.is_some() || waste.heartbeats.count > 0).then_some(waste)
    }

    fn add_cache_misses(&mut self, spends: &[Spend]) {
        let from = spends.last().map(|spend| spend.at.minus(WEEK));
        for (before, spend) in spends.iter().zip(spends.iter().skip(1)) {
            let cached = before.tokens.cache_read + before.tokens.cache_write;
            let tokens = spend.tokens;
            let again = cached
                .saturating_sub(tokens.cache_read)
                .min(tokens.cache_write);
            // Another model has its own cache, and a compaction or a cleanup makes a new prompt.
            let is_same_prompt =
                spend.model == before.model && tokens.cache_read + tokens.cache_write >= cached;
            if Some(spend.at) < from || again < LEAST_MISS || !is_same_prompt {
                continue;
            }
            let pause = spend.at.since(before.at);
            if pause < CACHE_LIFETIME {
                self.rewritten.add(spend, again);
            } else if pause < HOUR {
                self.lapsed.add(spend, again);
            }
        }
        for loss in [&mut self.rewritten, &mut self.lapsed] {
            if loss.count < LEAST_MISSES {
                *loss = Loss::default();
            }
        }
    }
}

fn heartbeats(branch: &Branch) -> Loss {
    let tally = &branch.transcript.tally;
    let mut loss = Loss::default();
    if tally
        .sources
        .iter()
        .all(|(_, source)| *source != Source::Heartbeat)
    {
        return loss;
    }
    let spends = tally.spends.iter().rev();
    for spend in spends.filter(|spend| *tally.source_of(spend.record) == Source::Heartbeat) {
        if loss.newest.since(spend.at) >= DAY {
            break;
        }
        loss.add(spend, spend.tokens.total());
    }
    loss
}

/// The call that failed most often within one turn.
fn tool_loop(branch: &Branch) -> Option<(String, Loss)> {
    let from = branch.record(branch.messages().next_back()?).at.minus(DAY);
    let recent = branch.context().filter(|&at| branch.record(at).at >= from);
    let recent: Vec<_> = recent.collect();
    let turns = recent.chunk_by(|_, &next| !branch.record(next).is(Role::User));
    let turns = turns.filter(|turn| turn.len() > LEAST_REPEATS);
    let loops = turns.filter_map(|turn| loop_in(branch, turn));
    loops.max_by_key(|(_, loss)| loss.count)
}

fn loop_in(branch: &Branch, turn: &[usize]) -> Option<(String, Loss)> {
    // Like errors are about as long as each other, which spares a close look at nearly all other results.
    let mut by_length = HashMap::<u32, Vec<_>>::default();
    for pair in pairs(branch, turn.iter().copied()) {
        if let (Some(call), Some(result)) = (pair.call, pair.result) {
            by_length
                .entry(branch.record(result).tokens / 4)
                .or_default()
                .push((pair.id, call, result));
        }
    }
    let transcript = branch.transcript;
    let mut by_call = HashMap::<(String, Id), Loss>::default();
    for (id, call, result) in by_length
        .into_values()
        .filter(|it| it.len() >= LEAST_REPEATS / 2)
        .flatten()
    {
        if transcript.inspect(branch.path[result], has_failed) != Some(true) {
            continue;
        }
        let Some(asked) =
            transcript.inspect(branch.path[call], |record| name_and_arguments(record, id))
        else {
            continue;
        };
        let loss = by_call.entry(asked).or_default();
        let spends = &transcript.tally.spends;
        match spends.binary_search_by_key(&branch.path[call], |spend| spend.record as usize) {
            Ok(at) => loss.add(&spends[at], spends[at].tokens.total()),
            Err(_) => loss.count += 1,
        }
        loss.newest = loss.newest.max(branch.record(call).at);
    }
    let ((name, _), loss) = by_call
        .into_iter()
        .max_by_key(|(_, loss)| (loss.count, loss.newest))?;
    (loss.count >= LEAST_REPEATS).then_some((name, loss))
}

/// A command that exits with an error is no error to OpenClaw, but its details say so.
fn has_failed(record: &Object) -> Option<bool> {
    let message = record.object("message")?;
    if message.get("isError") == Some("true") {
        return Some(true);
    }
    let details = message.object("details")?;
    let code = details.get("exitCode").and_then(json::number);
    Some(
        code.is_some_and(|code| code != 0.0)
            || matches!(&*details.string("status")?, "error" | "failed"),
    )
}

fn name_and_arguments(record: &Object, id: Id) -> Option<(String, Id)> {
    let blocks = block::blocks(&record.object("message")?);
    let call = blocks.iter().find(|block| Id::of(block.get("id")) == id)?;
    let arguments = call.get("arguments").or(call.get("input"));
    Some((call.string("name")?.into_owned(), Id::of(arguments)))
}
