//! Chooses where a trim cuts the active branch.
use crate::{
    config::policy::Rule,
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
    if rule.keep.is_none() && rule.max_tokens.is_none() {
        return None;
    }
    let last_answer = branch.said_by(Role::Assistant).next_back()?;
    let parts_a_pair = inside_pairs(branch);
    let mut openers = branch
        .said_by(Role::User)
        .rev()
        .map(|user| (user, tokens_after(branch, user, rule)))
        .peekable();
    let fits = |messages, tokens| {
        rule.keep.is_none_or(|most| messages <= most)
            && rule.max_tokens.is_none_or(|most| tokens <= most)
    };

    let mut messages = 0;
    // The summary stays wherever the cut falls.
    let mut tokens = branch
        .boundary
        .map_or(0, |boundary| tokens_after(branch, boundary, rule));
    let mut best = None;
    for from in (0..branch.path.len()).rev() {
        let record = branch.record(from);
        messages += usize::from(record.is_message());
        if branch.boundary != Some(from) {
            tokens += tokens_after(branch, from, rule);
        }
        if best.is_some() && !fits(messages, tokens) {
            break;
        }
        openers.next_if(|&(user, _)| user > from);
        if !record.is_message()
            || record.is(Role::ToolResult)
            || parts_a_pair[from]
            || from > last_answer
        {
            continue;
        }
        let Some(&(opener, opener_tokens)) = openers.peek() else {
            continue;
        };
        let exceeds_rule = if opener == from {
            !fits(messages, tokens)
        } else {
            !fits(messages + 1, tokens + opener_tokens)
        };
        if !exceeds_rule || best.is_none() {
            best = Some(Cut {
                opener,
                from,
                exceeds_rule,
            });
        }
    }
    best.filter(|cut| {
        !fits(messages, tokens) && branch.messages().any(|position| !cut.keeps(position))
    })
}

/// For each position, whether a cut just before it would part a call from its result.
fn inside_pairs(branch: &Branch) -> Vec<bool> {
    let mut inside = vec![false; branch.path.len()];
    let mut marked = 0;
    for pair in pairs(branch, 0..branch.path.len()) {
        if let (Some(call), Some(result)) = (pair.call, pair.result)
            && result > marked
        {
            inside[call.max(marked) + 1..=result].fill(true);
            marked = result;
        }
    }
    inside
}

fn tokens_after(branch: &Branch, position: usize, rule: Rule) -> u64 {
    if rule.max_tokens.is_none() || !branch.in_context(position) {
        return 0;
    }
    let edited = Edit::slim(rule.slim).apply(branch.transcript.text(branch.path[position]));
    transcript::outline(&edited.text).map_or(0, |record| record.tokens.into())
}
