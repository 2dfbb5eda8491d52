//! Tokens that one session has spent for nothing: on a loop, and on heartbeats.
//! Each figure is what the provider recorded, never what a schedule would come to.
use foldhash::HashMap;

use crate::{
    support::{
        json::{self, Object},
        time::{DAY, Time},
    },
    transcript::{Branch, Id, Role, Source, block, pairs},
};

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

#[derive(Debug)]
pub struct Waste {
    /// With the tool's name, in the last day of the session.
    pub tool_loop: Option<(String, Loss)>,
    /// In the day up to the newest heartbeat.
    pub heartbeats: Loss,
}

impl Loss {
    pub fn add(&mut self, at: Time, tokens: u64, cost: f64) {
        self.count += 1;
        self.tokens += tokens;
        self.cost += cost.max(0.0);
        self.newest = self.newest.max(at);
    }
}

impl Waste {
    /// `None` for nearly every session.
    pub fn of(branch: &Branch) -> Option<Self> {
        let waste = Self {
            tool_loop: tool_loop(branch),
            heartbeats: heartbeats(branch),
        };
        (waste.tool_loop.is_some() || waste.heartbeats.count > 0).then_some(waste)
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
        loss.add(spend.at, spend.tokens.total(), spend.cost);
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
        let spends = &transcript.tally.spends;
        let spend = spends.binary_search_by_key(&branch.path[call], |spend| spend.record as usize);
        let (tokens, cost) =
            spend.map_or((0, 0.0), |at| (spends[at].tokens.total(), spends[at].cost));
        let loss = by_call.entry(asked).or_default();
        loss.add(branch.record(call).at, tokens, cost);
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
