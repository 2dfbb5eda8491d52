//! The parts of the report that say why the bill is what it is.
use std::cmp::Reverse;

use foldhash::HashMap;
use serde::{Serialize, Serializer};

use crate::{
    openclaw::{
        keys,
        select::Selected,
        store::{Session, SessionKind},
    },
    stats::{
        Measurements, Replies, ToolResult,
        usage::{ConversationUsage, Spent, Usage, Whereabouts},
    },
    support::time::Time,
};

/// Dearest first, live or not. Rows are made as they are printed.
pub struct ConversationList<'a>(Vec<Listed<'a>>);

struct Listed<'a> {
    agent: &'a str,
    id: &'a str,
    conversation: &'a ConversationUsage,
    /// Its own session, or else the one that has its key now.
    session: Option<&'a Session>,
}

#[derive(Serialize)]
pub struct ConversationRow<'a> {
    pub agent: &'a str,
    pub id: &'a str,
    pub key: Option<&'a str>,
    pub name: &'a str,
    pub state: Whereabouts,
    pub last_reply: Option<Time>,
    #[serde(flatten)]
    pub spent: Spent,
}

impl<'a> ConversationList<'a> {
    pub fn new(selected: &[Selected<'a>], usage: &'a Usage) -> Self {
        let mut by_name = HashMap::default();
        for Selected { session, .. } in selected {
            by_name.insert((&*session.agent, &*session.id), *session);
            if session.title().is_some() {
                by_name.insert((&*session.agent, session.name()), *session);
            }
        }
        let mut rows = Vec::new();
        for ((agent, id), conversation) in &usage.sessions {
            let mut names = [Some(&**id), conversation.key.as_deref()]
                .into_iter()
                .flatten();
            let session = names.find_map(|name| by_name.get(&(&**agent, name)).copied());
            rows.push(Listed {
                agent,
                id,
                conversation,
                session,
            });
        }
        rows.sort_unstable_by_key(|it| (Reverse(it.conversation.spent.weight()), it.agent, it.id));
        Self(rows)
    }

    pub fn of_sub_agents(&self) -> Spent {
        let mut spent = Spent::default();
        for Listed { conversation, .. } in &self.0 {
            if conversation.key.as_deref().map(SessionKind::of_key) == Some(SessionKind::SubAgent) {
                spent += conversation.spent;
            }
        }
        spent
    }

    pub fn rows(&self) -> impl ExactSizeIterator<Item = ConversationRow<'a>> {
        self.0.iter().map(
            |&Listed {
                 agent,
                 id,
                 conversation,
                 session,
             }| {
                let key = conversation.key.as_deref();
                let titled = session
                    .filter(|it| it.title().is_some())
                    .map(Session::display_name);
                ConversationRow {
                    agent,
                    id,
                    key,
                    name: titled.or(key.map(keys::without_agent)).unwrap_or(id),
                    // After a cleanup, only the ledger has the usage of a live session.
                    state: match session {
                        Some(session) if session.id == id && session.live => Whereabouts::Live,
                        _ => conversation.whereabouts,
                    },
                    last_reply: conversation.last_reply.known(),
                    spent: conversation.spent,
                }
            },
        )
    }
}

impl Serialize for ConversationList<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.rows())
    }
}

#[derive(Serialize)]
pub struct TokenKindRow {
    /// As in `tokens`.
    pub kind: &'static str,
    #[serde(skip)]
    pub label: &'static str,
    pub tokens: u64,
    /// `None` where no reply gives its cost by kind.
    pub cost: Option<f64>,
}

impl TokenKindRow {
    /// Dearest first.
    pub fn all(usage: &Usage) -> Vec<Self> {
        let tokens = usage.total.tokens;
        let kinds = [
            ("input", "new input", tokens.input),
            ("output", "output", tokens.output),
            ("cache_read", "cache reads", tokens.cache_read),
            ("cache_write", "cache writes", tokens.cache_write),
        ];
        let is_known = usage.cost_by_kind.iter().any(|cost| cost.dollars() > 0.0);
        let mut rows: Vec<_> = kinds.into_iter().zip(usage.cost_by_kind).collect();
        rows.sort_by_key(|&((.., tokens), cost)| Reverse((cost, tokens)));
        let rows = rows.into_iter().map(|((kind, label, tokens), cost)| Self {
            kind,
            label,
            tokens,
            cost: if is_known { Some(cost.dollars()) } else { None },
        });
        rows.collect()
    }
}

#[derive(Serialize)]
pub struct ResultRow<'a> {
    pub agent: &'a str,
    pub session: &'a str,
    pub name: &'a str,
    #[serde(flatten)]
    pub result: &'a ToolResult,
}

impl<'a> ResultRow<'a> {
    pub fn all(selected: &[Selected<'a>], measured: &'a Measurements) -> Vec<Self> {
        let rows = measured.largest_results.iter().map(|(number, result)| {
            let session = selected[*number].session;
            Self {
                agent: &session.agent,
                session: &session.id,
                name: session.display_name(),
                result,
            }
        });
        rows.collect()
    }
}

/// Each share is from 0 to 1, and `None` where there is nothing to take it of.
#[derive(Serialize)]
pub struct Ratios {
    /// Of the tokens in requests, those that were read from the cache.
    pub cache_hit_rate: Option<f64>,
    /// In the average request.
    pub system_prompt_tokens: Option<u64>,
    pub system_prompt_share: Option<f64>,
    pub replies: usize,
    pub failed_replies: usize,
    pub runs: usize,
    pub failed_runs: usize,
}

impl Ratios {
    pub fn new(total: &Spent, replies: Replies, runs: usize, failed_runs: usize) -> Self {
        let tokens = total.tokens;
        // Every request has one, so a zero only means that the counts do not show it.
        let prompts = Some(replies.system_prompt_tokens).filter(|&tokens| tokens > 0);
        Self {
            cache_hit_rate: share(tokens.cache_read, tokens.total() - tokens.output),
            system_prompt_tokens: prompts.and_then(|it| it.checked_div(replies.measured)),
            system_prompt_share: prompts.and_then(|it| share(it, replies.request_tokens)),
            replies: replies.count,
            failed_replies: replies.failed,
            runs,
            failed_runs,
        }
    }
}

pub fn share(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}
