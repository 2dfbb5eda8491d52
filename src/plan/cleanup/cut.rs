//! Chooses where a trim cuts the active branch.
use crate::{
    config::policy::{Rule, Slim},
    plan::edit::Edit,
    transcript::{self, Branch, Role, pairs},
};

/// Positions on the branch. The user message at `opener` stays, then everything from `from` on.
#[derive(Debug, Clone, Copy)]
pub struct Cut {
    pub opener: usize,
    pub from: usize,
    /// No cut within the rule leaves a whole exchange, so this one keeps more.
    pub exceeds_rule: bool,
}

impl Cut {
    pub fn keeps(&self, position: usize) -> bool {
        position == self.opener || position >= self.from
    }
}

/// The cut that keeps most within the rule. `None` where all may stay or no cut is sound.
pub fn choose(branch: &Branch, rule: Rule) -> Option<Cut> {
    let last_answer = branch
        .messages()
        .rfind(|&position| branch.record(position).is(Role::Assistant))?;
    let users: Vec<_> = branch
        .messages()
        .filter(|&position| branch.record(position).is(Role::User))
        .collect();
    let parts_a_pair = inside_pairs(branch);
    let tokens_at = |position| {
        if rule.max_tokens.is_some() && branch.in_context(position) {
            tokens_after(branch, position, rule.slim)
        } else {
            0
        }
    };
    let fits = |messages: usize, tokens: u64| {
        rule.keep.is_none_or(|most| messages <= most)
            && rule.max_tokens.is_none_or(|most| tokens <= most)
    };

    // The summary stays wherever the cut falls.
    let (mut messages, mut tokens) = (0, branch.boundary.map_or(0, tokens_at));
    let mut opener_tokens = None;
    let mut best: Option<Cut> = None;
    for from in (0..branch.path.len()).rev() {
        let record = branch.record(from);
        messages += usize::from(record.is_message());
        tokens += if branch.boundary == Some(from) {
            0
        } else {
            tokens_at(from)
        };
        if best.is_some() && !fits(messages, tokens) {
            break;
        }
        if !record.is_message()
            || record.is(Role::ToolResult)
            || parts_a_pair[from]
            || from > last_answer
        {
            continue;
        }
        let Some(&opener) = users[..users.partition_point(|&user| user <= from)].last() else {
            continue;
        };
        let (_, extra) = *opener_tokens.insert(
            opener_tokens
                .filter(|&(known, _)| known == opener)
                .unwrap_or_else(|| (opener, tokens_at(opener))),
        );
        let within_rule = if opener == from {
            fits(messages, tokens)
        } else {
            fits(messages + 1, tokens + extra)
        };
        if within_rule || best.is_none() {
            best = Some(Cut {
                opener,
                from,
                exceeds_rule: !within_rule,
            });
        }
    }
    best.filter(|cut| {
        !fits(messages, tokens) && branch.messages().any(|position| !cut.keeps(position))
    })
}

/// For each position, whether a cut just before it would part a call from its result.
fn inside_pairs(branch: &Branch) -> Vec<bool> {
    let mut answered_at = vec![0; branch.path.len()];
    for pair in pairs(branch, 0..branch.path.len()) {
        if let (Some(call), Some(result)) = (pair.call, pair.result) {
            answered_at[call] = answered_at[call].max(result);
        }
    }
    let mut open_until = 0;
    let inside = |(position, &answered): (usize, &usize)| {
        let is_inside = position > 0 && position <= open_until;
        open_until = open_until.max(answered);
        is_inside
    };
    answered_at.iter().enumerate().map(inside).collect()
}

fn tokens_after(branch: &Branch, position: usize, slim: Slim) -> u64 {
    let edited = Edit::slim(slim).apply(branch.transcript.text(branch.path[position]));
    let slimmed = edited
        .content_slimmed
        .then(|| transcript::outline(&edited.text))
        .flatten();
    u64::from(slimmed.unwrap_or(*branch.record(position)).tokens)
}
