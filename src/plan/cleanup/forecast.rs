//! What a cleanup with no rule given would do.
//!
//! A plan slims every record, which takes several times as long as reading them. Reports ask about
//! every session, so a clear case is told from the outline, and only a close one is planned.
use super::{Policy, refuse_damage, shed::WHOLE_TOKENS};
use crate::{
    config::policy::{Slim, Tier},
    openclaw::select::Selected,
    transcript::{Branch, Role},
};

/// About what shedding leaves of a tool's result and of a reply that calls tools, in tokens and in bytes.
const RESULT: [u64; 2] = [66, 550];
const CALL: [u64; 2] = [250, 1_500];

#[derive(Debug, Clone, Copy)]
pub struct Forecast {
    pub tier: Tier,
    /// An estimate.
    pub tokens_after: u64,
}

/// `None` for a session that it would leave as it is, or refuse.
pub fn forecast(one: &Selected, branch: &Branch) -> Option<Forecast> {
    Policy::of(one, one.session.bytes).forecast(branch)
}

/// About how many bytes shedding would free.
pub fn shed_bytes(branch: &Branch) -> u64 {
    let records = older(branch).map(|position| {
        (
            branch.record(position).span().len() as u64,
            most_left(branch, position),
        )
    });
    records
        .map(|(bytes, [_, most])| bytes.saturating_sub(most))
        .sum()
}

impl Policy {
    pub fn forecast(&self, branch: &Branch) -> Option<Forecast> {
        self.clear_case(branch).or_else(|| {
            // A digest takes its room from the kept messages, so it changes little here.
            let policy = Self {
                has_digest: false,
                ..self.clone()
            };
            let (tier, cleanup) = policy.by_tiers(branch, "").ok()??;
            Some(Forecast {
                tier,
                tokens_after: cleanup.tokens(),
            })
        })
    }

    /// Where token tiers would save half or more, which is far from the quarter that decides.
    fn clear_case(&self, branch: &Branch) -> Option<Forecast> {
        let mut tokens = branch.context_tokens();
        let sheds = |tier: &Tier| {
            tier.rule.shed && tier.rule.keep.is_none() && tier.rule.slim == Slim::None
        };
        if self.size_tier.is_some()
            || branch.checkpoint.is_some()
            || tokens <= self.token_tiers.first()?.over
            || !self.token_tiers.iter().all(sheds)
        {
            return None;
        }
        refuse_damage(branch).ok()?;
        let estimated = branch.estimated_tokens();
        let last_turn = branch.said_by(Role::User).next_back()?;
        let mut shed = estimated;
        // What no cut can take.
        let mut uncut = WHOLE_TOKENS;
        for position in older(branch).filter(|&position| branch.in_context(position)) {
            let whole = u64::from(branch.record(position).tokens);
            let mut left = whole.min(most_left(branch, position)[0]);
            if position >= last_turn || branch.boundary == Some(position) {
                // The last turn is slimmed more gently.
                left = whole.min(if branch.record(position).is(Role::ToolResult) {
                    5 * left
                } else {
                    whole
                });
                uncut += left;
            }
            shed -= whole - left;
        }
        let mut found = None;
        for &tier in &self.token_tiers {
            if tokens > tier.over {
                tokens = shed.min(tier.rule.max_tokens.unwrap_or(u64::MAX).max(uncut));
                found = Some(Forecast {
                    tier,
                    tokens_after: tokens,
                });
            }
        }
        found.filter(|_| tokens * 2 <= estimated)
    }
}

/// The positions of all but the newest tokens, which stay whole.
fn older<'b>(branch: &'b Branch) -> impl Iterator<Item = usize> + 'b {
    let mut tokens = 0;
    (0..branch.path.len()).rev().skip_while(move |&position| {
        tokens += u64::from(branch.record(position).tokens);
        tokens <= WHOLE_TOKENS
    })
}

fn most_left(branch: &Branch, position: usize) -> [u64; 2] {
    match branch.record(position) {
        record if record.is(Role::ToolResult) => RESULT,
        record if record.awaits_tools => CALL,
        _ => [u64::MAX; 2],
    }
}
