//! Which tier a cleanup with no rule given would apply.
//!
//! A plan slims every record, which takes several times as long as reading them. Reports ask about
//! every session, so a clear case is told from the outline, and only a close one is planned.
use super::{Policy, refuse_damage, shed::WHOLE_TOKENS};
use crate::{
    config::policy::{Rule, Slim, Tier},
    openclaw::select::Selected,
    transcript::{Branch, Role},
};

/// About what shedding leaves of a tool's result and of a reply that calls tools, in tokens and in bytes.
const RESULT: [u64; 2] = [66, 550];
const CALL: [u64; 2] = [250, 1_500];

/// `None` for a session that it would leave as it is, or refuse.
pub fn forecast(one: &Selected, branch: &Branch) -> Option<Tier> {
    Policy::of(one, one.session.bytes).forecast(branch)
}

/// About how many bytes this rule would free: those before the messages that it keeps, and what shedding takes of the rest.
pub fn freed_bytes(branch: &Branch, rule: Rule) -> u64 {
    let newest = branch
        .messages()
        .rev()
        .take(rule.keep.unwrap_or(usize::MAX));
    let first_kept = newest.last().unwrap_or(0);
    let bytes = |position| branch.record(position).span().len() as u64;
    let trimmed: u64 = (0..first_kept).map(bytes).sum();
    let slimmed = older(branch)
        .take_while(|&position| position >= first_kept && (rule.shed || rule.slim != Slim::None))
        .map(|position| bytes(position).saturating_sub(most_left(branch, position)[1]));
    trimmed + slimmed.sum::<u64>()
}

impl Policy<'_> {
    pub fn forecast(&self, branch: &Branch) -> Option<Tier> {
        self.clear_case(branch).or_else(|| {
            // A digest takes its room from the kept messages, so it changes little here.
            let policy = Self {
                has_digest: false,
                ..*self
            };
            let (tier, _) = policy.by_tiers(branch, "").ok()??;
            Some(tier)
        })
    }

    /// Where token tiers would save half or more, which is far from the quarter that decides.
    fn clear_case(&self, branch: &Branch) -> Option<Tier> {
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
        for &tier in self.token_tiers {
            if tokens > tier.over {
                tokens = shed.min(tier.rule.max_tokens.unwrap_or(u64::MAX).max(uncut));
                found = Some(tier);
            }
        }
        if tokens * 2 <= estimated { found } else { None }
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
