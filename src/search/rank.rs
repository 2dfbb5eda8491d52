//! Goes through conversations side by side, and picks the messages that score best.
use std::{collections::BinaryHeap, hash::BuildHasher};

use foldhash::{HashSet, quality::FixedState};
use parking_lot::Mutex;
use rayon::prelude::*;

use super::{
    copies::Conversation,
    message::{Detail, Speaker},
    passage::Passage,
    query::{Matcher, Query},
    score::{Counted, Evidence, Scorer, TermCounts},
    view::{Message, View},
};
use crate::support::{
    error::{Problem, Result},
    time::Time,
};

/// How far below the limit a message may rank, by what is known when it is read, and still have its text kept.
const RESERVE: usize = 100;
const LONGEST_KEPT_BYTES: usize = 100_000;

pub struct Search<'q> {
    pub query: &'q Query,
    pub detail: Detail,
    pub since: Option<Time>,
    pub stops_at_reset: bool,
    pub limit: usize,
    pub reveals: bool,
}

#[derive(Clone)]
pub struct Hit {
    /// Numbers of the conversation, and of its copy.
    pub conversation: usize,
    pub source: usize,
    pub id: String,
    pub time: Time,
    pub role: Speaker,
    pub sender: Option<String>,
    /// `show` needs `--tools` to print it whole.
    pub has_traffic: bool,
    pub is_excerpt: bool,
}

pub struct Found {
    /// Best first.
    pub hits: Vec<(Hit, Passage)>,
    /// With those past the limit.
    pub total: usize,
    pub problems: Vec<Problem>,
}

/// A message that matches. There may be too many to hold their text.
struct Candidate {
    conversation: usize,
    position: usize,
    time: Time,
    /// The same for each copy of it: a session that continues another in the same chat starts with such copies.
    identity: u64,
    evidence: Evidence,
    has_likely_phrase: bool,
    /// With its text, where it looks like making the list.
    kept: Option<Box<(Hit, String)>>,
}

struct Tally {
    totals: TermCounts,
    candidates: Vec<Vec<Candidate>>,
    /// The best scores so far, each as it was when its message was read.
    leading: Vec<f32>,
    problems: Vec<Problem>,
}

impl Search<'_> {
    pub fn run(&self, conversations: &[&Conversation]) -> Result<Found> {
        let tally = Mutex::new(Tally {
            totals: TermCounts::new(self.query.term_count()),
            candidates: Vec::new(),
            leading: Vec::new(),
            problems: Vec::new(),
        });
        let search = |matcher: &mut Matcher, number: usize| {
            let view = self.view(conversations[number])?;
            let (totals, candidates) = self.candidates(matcher, conversations, number, &view);
            let mut tally = tally.lock();
            tally.totals.add(&totals);
            tally.add(candidates, &view, self.limit + RESERVE);
            Ok::<_, Problem>(())
        };
        let (large, small): (Vec<_>, Vec<_>) =
            (0..conversations.len()).partition(|&number| conversations[number].needs_much_memory());
        let mut matcher = Matcher::new(self.query);
        small
            .into_par_iter()
            .try_for_each_init(|| Matcher::new(self.query), search)?;
        large
            .into_iter()
            .try_for_each(|number| search(&mut matcher, number))?;

        let mut tally = tally.into_inner();
        let scorer = tally.totals.scorer();
        let (best, total) = tally.best(&scorer, self.limit);
        let hits = self.hits(&best, conversations, &mut matcher, &scorer.weights())?;
        tally.problems.sort_by(|a, b| a.path.cmp(&b.path));
        tally
            .problems
            .dedup_by(|a, b| (&a.path, &a.message) == (&b.path, &b.message));
        Ok(Found {
            hits,
            total,
            problems: tally.problems,
        })
    }

    fn view(&self, conversation: &Conversation) -> Result<View> {
        let mut view = View::of(conversation, self.detail)?;
        if self.stops_at_reset {
            view.leave_out_what_was_reset();
        }
        view.messages
            .retain(|message| message.role != Speaker::Reset);
        Ok(view)
    }

    fn candidates(
        &self,
        matcher: &mut Matcher,
        conversations: &[&Conversation],
        conversation: usize,
        view: &View,
    ) -> (TermCounts, Vec<Candidate>) {
        let terms = self.query.term_count();
        let texts: Vec<_> = view.messages.iter().map(|it| view.text(it)).collect();
        let counted = Counted::of(texts.iter().copied(), matcher);
        let mut totals = TermCounts::new(terms);
        let mut candidates = Vec::new();
        let mut evidence = Evidence::default();
        for (position, (message, text)) in view.messages.iter().zip(texts).enumerate() {
            counted.gather(position, &mut evidence);
            if let Some(sender) = &message.sender {
                evidence.add_terms_of(sender, matcher);
            }
            totals.add_message(&evidence);
            let own_terms = counted.terms_in(position);
            if own_terms > 0
                && self.since.is_none_or(|since| message.time >= since)
                && let Some(has_likely_phrase) = self.query.phrases_in(text, own_terms == terms)
            {
                candidates.push(Candidate {
                    conversation,
                    position,
                    time: message.time,
                    identity: identity(conversations[conversation], message),
                    evidence: evidence.clone(),
                    has_likely_phrase,
                    kept: None,
                });
            }
        }
        candidates.shrink_to_fit();
        (totals, candidates)
    }

    /// Reads a conversation again where a text was not kept.
    fn hits(
        &self,
        best: &[&Candidate],
        conversations: &[&Conversation],
        matcher: &mut Matcher,
        weights: &[f32],
    ) -> Result<Vec<(Hit, Passage)>> {
        let mut ranked: Vec<_> = best.iter().enumerate().collect();
        ranked.sort_by_key(|(_, candidate)| candidate.conversation);
        let mut hits = Vec::new();
        for group in ranked.chunk_by(|(_, a), (_, b)| a.conversation == b.conversation) {
            let conversation = conversations[group[0].1.conversation];
            let mut view = None;
            if group.iter().any(|(_, candidate)| candidate.kept.is_none()) {
                view = Some(self.view(conversation)?);
            }
            for (rank, candidate) in group {
                let kept = candidate.kept.as_deref().cloned();
                let found = kept.or_else(|| candidate.found_again(conversation, view.as_ref()?));
                if let Some((hit, text)) = found {
                    let passage = Passage::of(&text, matcher, weights, self.reveals);
                    hits.push((*rank, (hit, passage)));
                }
            }
        }
        hits.sort_by_key(|(rank, _)| *rank);
        Ok(hits.into_iter().map(|(_, hit)| hit).collect())
    }
}

impl Tally {
    /// Keeps the text of those that are in the first `places`, by what is known so far.
    fn add(&mut self, mut candidates: Vec<Candidate>, view: &View, places: usize) {
        let scorer = self.totals.scorer();
        // Scores are small, so this puts those with the phrase first.
        let scores: Vec<_> = candidates
            .iter()
            .map(|it| scorer.score(&it.evidence) + 1000.0 * f32::from(it.has_likely_phrase))
            .collect();
        self.leading.extend(&scores);
        let mut least = 0.0;
        if self.leading.len() > places {
            least = *self
                .leading
                .select_nth_unstable_by(places, |a, b| b.total_cmp(a))
                .1;
            self.leading.truncate(places);
        }
        let newest_first = candidates.iter_mut().zip(scores).rev();
        let likely = newest_first.filter(|(_, score)| *score >= least);
        for (candidate, _) in likely.take(places) {
            let message = &view.messages[candidate.position];
            if message.text.len() <= LONGEST_KEPT_BYTES {
                candidate.kept = Some(Box::new(candidate.hit(view, message)));
            }
        }
        self.candidates.push(candidates);
        self.problems.extend_from_slice(&view.problems);
    }

    /// Best first, and of equals the newest; with the number of all that match.
    fn best(&self, scorer: &Scorer, limit: usize) -> (Vec<&Candidate>, usize) {
        let mut all: Vec<_> = self.candidates.iter().flatten().collect();
        if all.iter().any(|candidate| candidate.has_likely_phrase) {
            all.retain(|candidate| candidate.has_likely_phrase);
        }
        let mut unlisted: HashSet<_> = all.iter().map(|candidate| candidate.identity).collect();
        let total = unlisted.len();
        // No score is negative, so their bits are in the same order.
        let order = all.iter().enumerate().map(|(at, it)| {
            let score = scorer.score(&it.evidence).to_bits();
            (score, it.time, it.conversation, at)
        });
        let mut order: BinaryHeap<_> = order.collect();
        let best = std::iter::from_fn(|| order.pop())
            .map(|(.., at)| all[at])
            .filter(|candidate| unlisted.remove(&candidate.identity));
        (best.take(limit).collect(), total)
    }
}

impl Candidate {
    fn hit(&self, view: &View, message: &Message) -> (Hit, String) {
        let hit = Hit {
            conversation: self.conversation,
            source: message.source,
            id: message.id.clone(),
            time: message.time,
            role: message.role,
            sender: message.sender.clone(),
            has_traffic: message.is_prompt || message.has_traffic(),
            is_excerpt: message.is_excerpt,
        };
        (hit, view.text(message).to_owned())
    }

    /// The conversation may have been rewritten since it was first read.
    fn found_again(&self, conversation: &Conversation, view: &View) -> Option<(Hit, String)> {
        let in_its_place = view.messages.get(self.position);
        let mut messages = in_its_place.into_iter().chain(&view.messages);
        let message = messages.find(|message| identity(conversation, message) == self.identity)?;
        Some(self.hit(view, message))
    }
}

fn identity(conversation: &Conversation, message: &Message) -> u64 {
    let state = conversation.stored.root().as_os_str();
    let chat = conversation.key().unwrap_or(&conversation.id);
    FixedState::default().hash_one((state, chat, message.time, &message.id, message.text.len()))
}
