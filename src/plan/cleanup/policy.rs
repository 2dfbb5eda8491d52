//! Which rule a session gets: the one that was given, or else its tiers.
use super::{Cleanup, Redaction, Request, plan};
use crate::{
    config::policy::{Rule, Tier, Unit},
    openclaw::{keys, select::Selected, store::SessionKind},
    support::error::Result,
    transcript::Branch,
};

/// All that decides the cleanup of one session, but for its transcript.
#[derive(Debug, Clone, Copy, Default, Hash)]
pub struct Policy<'s> {
    /// It replaces the tiers.
    pub given: Option<Rule>,
    /// The highest that the session is over.
    pub size_tier: Option<Tier>,
    /// Lowest first.
    pub token_tiers: &'s [Tier],
    pub has_digest: bool,
}

impl<'s> Policy<'s> {
    /// By the config, for the session at this size.
    pub fn of(one: &Selected<'s>, bytes: u64) -> Self {
        let settings = &one.inventory.state.settings;
        let session = one.session;
        let mut policy = Self {
            has_digest: settings.digest.is_none_or(|digest| digest.0),
            ..Self::default()
        };
        if (session.live || one.is_named) && !one.is_left_alone() && one.mirror().is_none() {
            policy.size_tier = settings.tier_of(&session.agent, bytes);
            if will_get_a_turn(one) {
                policy.token_tiers = settings.tiers_in(Unit::Tokens, &session.agent);
            }
        }
        policy
    }

    /// Whether a transcript of this size can be over any tier. A token takes more than a byte.
    pub fn can_act_on(&self, bytes: u64) -> bool {
        self.given.is_some()
            || self.size_tier.is_some()
            || self.token_tiers.iter().any(|tier| bytes > tier.over)
    }

    pub fn plan<'t>(
        &self,
        branch: &'t Branch<'t>,
        id: &str,
        redaction: &Redaction,
    ) -> Result<Option<Cleanup<'t>>> {
        match self.given {
            Some(rule) => {
                let redaction = if rule.redact { Some(redaction) } else { None };
                plan(
                    branch,
                    Request {
                        redaction,
                        ..self.request(rule, id)
                    },
                )
            }
            None => Ok(self.by_tiers(branch, id)?.map(|(_, cleanup)| cleanup)),
        }
    }

    /// The size tier, and on top of it each token tier that the context is still over.
    pub(super) fn by_tiers<'t>(
        &self,
        branch: &'t Branch<'t>,
        id: &str,
    ) -> Result<Option<(Tier, Cleanup<'t>)>> {
        let mut rule = Rule::default();
        let mut best = None;
        if let Some(tier) = self.size_tier {
            rule = tier.rule;
            best = plan(branch, self.request(rule, id))?.map(|cleanup| (tier, cleanup));
        }
        if self.token_tiers.is_empty() {
            return Ok(best);
        }
        // Savings are judged estimate against estimate, since no provider has counted the new context.
        let (mut tokens, mut estimated) = match &best {
            Some((_, cleanup)) if cleanup.patch.first_change.is_some() => {
                [cleanup.tokens(); 2].into()
            }
            _ => (branch.context_tokens(), branch.estimated_tokens()),
        };
        for &tier in self.token_tiers {
            if tokens <= tier.over || rule.and(tier.rule) == rule {
                continue;
            }
            rule = rule.and(tier.rule);
            let Some(cleanup) = plan(branch, self.request(rule, id))? else {
                continue;
            };
            // Each change costs the provider's prompt cache, so a small saving is a loss.
            let after = cleanup.tokens();
            if after * 4 <= estimated * 3 {
                tokens = after;
                estimated = after;
                best = Some((self.size_tier.unwrap_or(tier), cleanup));
            }
        }
        Ok(best)
    }

    fn request<'a>(&self, rule: Rule, id: &'a str) -> Request<'a> {
        Request {
            rule,
            is_tier: self.given.is_none(),
            digest_for: if self.has_digest { Some(id) } else { None },
            redaction: None,
        }
    }
}

/// A sub-agent ends with its task, and an isolated job or heartbeat starts a new session for each run.
fn will_get_a_turn(one: &Selected) -> bool {
    let is_for_one_run = |key| {
        keys::is_cron(key)
            || keys::is_heartbeat(key)
            || SessionKind::of_key(key) == SessionKind::SubAgent
    };
    let session = one.session;
    one.is_named || session.entries.is_empty() || !session.keys().all(is_for_one_run)
}
