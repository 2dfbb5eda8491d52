//! How heavy one session is for the model, and how fast it grows.
use std::time::Duration;

use crate::{
    config::policy::Tier,
    openclaw::store::Session,
    support::time::{self, DAY, Time},
    transcript::{Branch, Role},
};

/// What OpenClaw assumes of a model that it does not know.
const USUAL_WINDOW: u64 = 200_000;
/// Growth is averaged over this many of the latest days.
const GROWTH_DAYS: u32 = 7;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Vitals {
    /// The history that the next turn will send.
    pub context_tokens: u64,
    /// What a request holds besides, and no cleanup can shrink.
    pub system_prompt_tokens: u64,
    /// No provider has counted the context as it is now, so `context_tokens` comes from its bytes.
    pub is_estimate: bool,
    pub context_window: u64,
    /// The bytes of the records in the context. The rest of the transcript costs disk, not tokens.
    pub context_bytes: u64,
    /// User messages on the active branch.
    pub turns: usize,
    /// The median time from a user message to the last reply to it.
    pub seconds_per_turn: Option<f64>,
    pub bytes_per_day: u64,
}

impl Vitals {
    pub fn of(branch: &Branch, session: &Session, now: Time) -> Self {
        let size = branch.context_size();
        let window = session
            .entries
            .iter()
            .find_map(|entry| entry.context_window.filter(|&window| window > 0));
        Self {
            context_tokens: size.tokens,
            system_prompt_tokens: size.system_prompt,
            is_estimate: size.is_estimate,
            context_window: window.unwrap_or(USUAL_WINDOW),
            context_bytes: branch
                .context()
                .map(|position| branch.record(position).span().len() as u64 + 1)
                .sum(),
            turns: branch.said_by(Role::User).count(),
            seconds_per_turn: median_turn(branch).map(|turn| turn.as_secs_f64()),
            bytes_per_day: bytes_per_day(branch, now),
        }
    }

    /// From 0, and above 1 where the context no longer fits.
    pub fn window_share(&self) -> f64 {
        (self.context_tokens + self.system_prompt_tokens) as f64 / self.context_window.max(1) as f64
    }

    /// The next of `tiers` above `bytes`, and the days until the session gets there, if it grows.
    pub fn next_tier(&self, tiers: &[Tier], bytes: u64) -> Option<(Tier, Option<u64>)> {
        let tier = *tiers
            .iter()
            .filter(|tier| tier.over >= bytes)
            .min_by_key(|tier| tier.over)?;
        Some(match self.bytes_per_day {
            0 => (tier, None),
            daily => (tier, Some((tier.over - bytes).div_ceil(daily))),
        })
    }
}

fn median_turn(branch: &Branch) -> Option<Duration> {
    let mut turns = Vec::new();
    let mut answered: Option<Time> = None;
    for record in branch
        .messages()
        .rev()
        .map(|position| branch.record(position))
    {
        if record.is(Role::Assistant) {
            answered = answered.or(record.at.known());
        } else if record.is(Role::User)
            && let Some(answered) = answered.take()
        {
            turns.extend(record.at.known().map(|asked| answered.since(asked)));
        }
    }
    time::median(&turns)
}

fn bytes_per_day(branch: &Branch, now: Time) -> u64 {
    let records = &branch.transcript.records;
    // Not from the header, which a trim leaves far behind the messages that it keeps.
    let first = records
        .iter()
        .filter(|record| record.is_message())
        .find_map(|record| record.at.known());
    let from = first.unwrap_or(now).max(now.minus(GROWTH_DAYS * DAY));
    let added: usize = records
        .iter()
        .filter(|record| record.at >= from)
        .map(|record| record.span().len() + 1)
        .sum();
    // An hour's burst is no trend.
    (added as f64 / now.since(from).max(DAY).div_duration_f64(DAY)) as u64
}
