//! Chooses where a trim cuts the active branch.
use super::Cleanup;
use crate::transcript::{Branch, Role, pairs};

/// Positions on the branch: everything from `from` on stays, and a few messages before it.
#[derive(Debug, Clone, PartialEq)]
pub struct Cut {
    /// The user message that opened the turn at `from`, and the exchange that holds a provider's summary. In order.
    pub earlier: Vec<usize>,
    pub from: usize,
    /// No cut within the limits leaves a whole exchange, so this one keeps more.
    pub exceeds_limits: bool,
}

impl Cut {
    pub fn keeps(&self, position: usize) -> bool {
        position >= self.from || self.earlier.contains(&position)
    }

    pub fn first(&self) -> usize {
        self.earlier.first().copied().unwrap_or(self.from)
    }
}

#[derive(Clone, Copy)]
pub struct Limits {
    pub messages: usize,
    /// Of the kept records, without any summary.
    pub tokens: Option<u64>,
}

/// Every place where the branch can be cut, found once for any number of limits.
pub struct Cuts<'c, 't> {
    cleanup: &'c Cleanup<'t>,
    parts_a_pair: Vec<bool>,
    openers: Vec<usize>,
    /// No cut falls after this.
    latest: usize,
    /// What must stay for a provider's summary to be sent.
    pinned: Vec<usize>,
    tokens: std::cell::RefCell<foldhash::HashMap<usize, u64>>,
}

impl<'c, 't> Cuts<'c, 't> {
    /// `None` where there is no answer to keep.
    pub fn of(cleanup: &'c Cleanup<'t>, is_tier: bool) -> Option<Self> {
        let branch = cleanup.before;
        let mut latest = branch.said_by(Role::Assistant).next_back()?;
        let openers: Vec<_> = branch
            .said_by(Role::User)
            .filter(|&at| cleanup.keeps(at))
            .collect();
        let parts_a_pair = inside_pairs(branch);
        let mut pinned = Vec::new();
        if let Some(checkpoint) = branch.checkpoint {
            pinned.extend(openers.iter().rfind(|&&opener| opener < checkpoint));
            pinned.push(checkpoint);
            let results = (checkpoint + 1..branch.path.len()).take_while(|&at| parts_a_pair[at]);
            pinned.extend(results.filter(|&at| branch.record(at).is_message()));
            // The digest is not sent beside that summary, so what followed it would be forgotten.
            if is_tier {
                latest = checkpoint;
            }
        }
        Some(Self {
            cleanup,
            parts_a_pair,
            openers,
            latest,
            pinned,
            tokens: Default::default(),
        })
    }

    /// The cut that keeps most within the limits. `None` where all may stay or no cut is sound.
    pub fn choose(&self, limits: Limits) -> Option<Cut> {
        let branch = self.cleanup.before;
        let fits = |messages, tokens| {
            messages <= limits.messages && limits.tokens.is_none_or(|most| tokens <= most)
        };
        let mut messages = 0;
        let mut tokens = 0;
        let mut best = None;
        for from in (0..branch.path.len())
            .rev()
            .filter(|&at| self.cleanup.keeps(at))
        {
            messages += usize::from(branch.record(from).is_message());
            tokens += self.tokens_at(from, limits);
            if best.is_some() && !fits(messages, tokens) {
                break;
            }
            let Some(earlier) = self.kept_before(from) else {
                continue;
            };
            let more: u64 = earlier.iter().map(|&at| self.tokens_at(at, limits)).sum();
            let exceeds_limits = !fits(messages + earlier.len(), tokens + more);
            if !exceeds_limits || best.is_none() {
                best = Some(Cut {
                    earlier,
                    from,
                    exceeds_limits,
                });
            }
        }
        best.filter(|cut| {
            !fits(messages, tokens)
                && branch
                    .messages()
                    .any(|at| self.cleanup.keeps(at) && !cut.keeps(at))
        })
    }

    /// The cut before the next turn, where `cut` falls inside one and little is lost by that.
    pub fn between_turns(&self, cut: &Cut, limits: Limits) -> Option<Cut> {
        let from = *self.openers.iter().find(|&&opener| opener >= cut.from)?;
        let lost: u64 = (cut.from..from).map(|at| self.tokens_at(at, limits)).sum();
        if lost > limits.tokens? / 3 {
            return None;
        }
        Some(Cut {
            earlier: self.kept_before(from)?,
            from,
            exceeds_limits: cut.exceeds_limits,
        })
    }

    /// `None` where no cut may fall just before `from`.
    fn kept_before(&self, from: usize) -> Option<Vec<usize>> {
        let record = self.cleanup.before.record(from);
        if !record.is_message()
            || record.is(Role::ToolResult)
            || self.parts_a_pair[from]
            || from > self.latest
        {
            return None;
        }
        let opened = &self.openers[..self.openers.partition_point(|&opener| opener <= from)];
        // A session that only mirrors deliveries has no user message to start with.
        if opened.is_empty()
            && self
                .openers
                .first()
                .is_some_and(|&first| first <= self.latest)
        {
            return None;
        }
        let mut earlier: Vec<_> = self
            .pinned
            .iter()
            .chain(opened.last())
            .copied()
            .filter(|&at| at < from)
            .collect();
        earlier.sort_unstable();
        earlier.dedup();
        Some(earlier)
    }

    /// After a cut, which voids every signature.
    fn tokens_at(&self, position: usize, limits: Limits) -> u64 {
        let cleanup = self.cleanup;
        let branch = cleanup.before;
        let is_sent = branch.in_context(position) && branch.checkpoint <= Some(position);
        if limits.tokens.is_none() || !is_sent || branch.boundary == Some(position) {
            return 0;
        }
        *self.tokens.borrow_mut().entry(position).or_insert_with(|| {
            cleanup
                .patch
                .step(branch.path[position])
                .map_or(0, |mut step| {
                    step.edit.drop_signed_thinking = true;
                    step.edit.zero_usage = false;
                    cleanup.tokens_of(position, &step)
                })
        })
    }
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
