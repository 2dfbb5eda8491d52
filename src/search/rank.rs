//! Ranks messages by BM25. A reply often holds what its question names, so a message's neighbours count for it too.

use foldhash::HashSet;
use parking_lot::Mutex;
use rayon::prelude::*;

use super::{
    copies::Conversation,
    message::{Detail, Speaker},
    passage::Passage,
    query::{Matcher, Query},
    view::View,
};
use crate::support::{
    error::{Problem, Result},
    time::Time,
};

const SATURATION: f32 = 1.2;
const LENGTH_EFFECT: f32 = 0.75;
const NEIGHBOUR_WEIGHT: f32 = 0.4;
const LOOSE_WEIGHT: f32 = 0.75;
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
}

#[derive(Default)]
pub struct Found {
    /// Best first.
    pub hits: Vec<(Hit, Passage)>,
    /// With those past the limit.
    pub total: usize,
    pub problems: Vec<Problem>,
}

/// How often a term occurs: closely, and in any way.
#[derive(Clone, Copy)]
struct Count {
    term: usize,
    times: [f32; 2],
}

struct Candidate {
    hit: Hit,
    /// Its place in its conversation.
    position: usize,
    /// Kept only where it looks like making the list, since all the text that matches may not fit in memory.
    text: Option<Box<str>>,
    text_bytes: usize,
    length: f32,
    counts: Box<[Count]>,
    has_likely_phrase: bool,
}

/// What BM25 needs to know of all the messages searched.
#[derive(Default)]
struct Tally {
    messages: f32,
    length: f64,
    /// For each term, the messages that have it or whose neighbours do: closely, and in any way.
    holders: Vec<[f32; 2]>,
    candidates: Vec<Vec<Candidate>>,
    /// The best scores so far, each as it was when its message was read.
    leading: Vec<f32>,
    problems: Vec<Problem>,
}

impl Search<'_> {
    pub fn run(&self, conversations: &[&Conversation]) -> Result<Found> {
        let tally = Mutex::new(Tally {
            holders: vec![[0.0; 2]; self.query.term_count()],
            ..Tally::default()
        });
        let search = |matcher: &mut Matcher, number: usize| {
            let view = self.view(conversations[number])?;
            let mut own = self.count(matcher, number, &view);
            let mut tally = tally.lock();
            tally.add_figures(&own);
            for candidates in &mut own.candidates {
                tally.keep_likely_texts(candidates, &view, self.limit + RESERVE);
            }
            tally.candidates.append(&mut own.candidates);
            tally.problems.extend(view.problems);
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
        self.best(tally.into_inner(), conversations, &mut matcher)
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

    fn count(&self, matcher: &mut Matcher, conversation: usize, view: &View) -> Tally {
        let messages = &view.messages;
        let texts: Vec<_> = messages.iter().map(|message| view.text(message)).collect();
        let own: Vec<_> = texts.iter().map(|text| counts(matcher, text)).collect();
        let mut all = Vec::new();
        let mut tally = Tally {
            messages: messages.len() as f32,
            holders: vec![[0.0; 2]; self.query.term_count()],
            ..Tally::default()
        };
        let mut candidates = Vec::new();
        for (at, message) in messages.iter().enumerate() {
            let text = texts[at];
            let mut length = text.len() as f32;
            all.clone_from(&own[at]);
            for neighbour in [at.wrapping_sub(1), at + 1]
                .into_iter()
                .filter(|&other| other < own.len())
            {
                length += NEIGHBOUR_WEIGHT * texts[neighbour].len() as f32;
                own[neighbour]
                    .iter()
                    .for_each(|count| add(&mut all, *count, NEIGHBOUR_WEIGHT));
            }
            if let Some(sender) = &message.sender {
                counts(matcher, sender)
                    .into_iter()
                    .for_each(|count| add(&mut all, count, 1.0));
            }
            tally.length += f64::from(length);
            for Count { term, times } in &all {
                tally.holders[*term][0] += f32::from(times[0] > 0.0);
                tally.holders[*term][1] += 1.0;
            }
            if own[at].is_empty() || self.since.is_some_and(|since| message.time < since) {
                continue;
            }
            let Some(has_likely_phrase) = self
                .query
                .phrases_in(text, own[at].len() == self.query.term_count())
            else {
                continue;
            };

            candidates.push(Candidate {
                hit: Hit {
                    conversation,
                    source: message.source,
                    id: message.id.clone(),
                    time: message.time,
                    role: message.role,
                    sender: message.sender.clone(),
                    has_traffic: message.is_prompt || message.has_traffic(),
                },
                position: at,
                text: None,
                text_bytes: text.len(),
                length,
                counts: all[..].into(),
                has_likely_phrase,
            });
        }
        candidates.shrink_to_fit();
        tally.candidates.push(candidates);
        tally
    }

    fn best(
        &self,
        mut tally: Tally,
        conversations: &[&Conversation],
        matcher: &mut Matcher,
    ) -> Result<Found> {
        let (rarities, usual_length) = tally.figures();
        let candidates = || tally.candidates.iter().flatten();
        let is_a_phrase = candidates().any(|candidate| candidate.has_likely_phrase);
        let mut scored: Vec<_> = candidates()
            .filter(|candidate| candidate.has_likely_phrase || !is_a_phrase)
            .map(|candidate| (candidate.score(&rarities, usual_length), candidate))
            .collect();
        scored.sort_by(|(a_score, a), (b_score, b)| {
            let newer_first = || {
                (b.hit.time, b.hit.conversation, b.position).cmp(&(
                    a.hit.time,
                    a.hit.conversation,
                    a.position,
                ))
            };
            b_score.total_cmp(a_score).then_with(newer_first)
        });
        // A session that continues another in the same chat starts with copies of its messages.
        let mut seen = HashSet::default();
        scored.retain(
            |(
                _,
                Candidate {
                    hit, text_bytes, ..
                },
            )| {
                let chat = conversations[hit.conversation];
                let chat = (
                    std::ptr::from_ref(chat.stored),
                    chat.key().unwrap_or(&chat.id),
                );
                seen.insert((chat, hit.time, &hit.id, *text_bytes))
            },
        );
        let weights: Vec<_> = rarities.iter().map(|rarity| rarity[1]).collect();
        let best: Vec<_> = scored
            .iter()
            .take(self.limit)
            .map(|(_, candidate)| *candidate)
            .collect();
        let passages = self.passages(&best, conversations, matcher, &weights)?;
        let hits = best
            .iter()
            .map(|candidate| candidate.hit.clone())
            .zip(passages)
            .collect();
        tally.problems.sort_by(|a, b| a.path.cmp(&b.path));
        tally
            .problems
            .dedup_by(|a, b| (&a.path, &a.message) == (&b.path, &b.message));
        Ok(Found {
            hits,
            total: scored.len(),
            problems: tally.problems,
        })
    }

    /// Reads a conversation again where a text was not kept.
    fn passages(
        &self,
        best: &[&Candidate],
        conversations: &[&Conversation],
        matcher: &mut Matcher,
        weights: &[f32],
    ) -> Result<Vec<Passage>> {
        let mut numbered: Vec<_> = best.iter().enumerate().collect();
        numbered.sort_by_key(|(_, candidate)| candidate.hit.conversation);
        let mut passages = Vec::new();
        for group in numbered.chunk_by(|(_, a), (_, b)| a.hit.conversation == b.hit.conversation) {
            let mut view = None;
            if group.iter().any(|(_, candidate)| candidate.text.is_none()) {
                view = Some(self.view(conversations[group[0].1.hit.conversation])?);
            }
            for (rank, candidate) in group {
                let reread = || {
                    view.as_ref()
                        .and_then(|view| Some(view.text(view.messages.get(candidate.position)?)))
                };
                let text = candidate
                    .text
                    .as_deref()
                    .or_else(reread)
                    .unwrap_or_default();
                passages.push((*rank, Passage::of(text, matcher, weights, self.reveals)));
            }
        }
        passages.sort_by_key(|(rank, _)| *rank);
        Ok(passages.into_iter().map(|(_, passage)| passage).collect())
    }
}

impl Tally {
    fn add_figures(&mut self, other: &Self) {
        self.messages += other.messages;
        self.length += other.length;
        for (own, others) in self
            .holders
            .as_flattened_mut()
            .iter_mut()
            .zip(other.holders.as_flattened())
        {
            *own += others;
        }
    }

    /// The rarity of each term, and a message's usual length.
    fn figures(&self) -> (Vec<[f32; 2]>, f32) {
        let rarities = self
            .holders
            .iter()
            .map(|holders| holders.map(|holders| rarity(holders, self.messages)));
        (
            rarities.collect(),
            (self.length / f64::from(self.messages)) as f32,
        )
    }

    fn keep_likely_texts(&mut self, candidates: &mut [Candidate], view: &View, places: usize) {
        let (rarities, usual_length) = self.figures();
        // Scores are small, so this puts those with the phrase first.
        let score = |candidate: &Candidate| {
            candidate.score(&rarities, usual_length)
                + 1000.0 * f32::from(candidate.has_likely_phrase)
        };
        let scores: Vec<_> = candidates.iter().map(score).collect();
        self.leading.extend(&scores);
        let mut least = 0.0;
        if self.leading.len() > places {
            least = *self
                .leading
                .select_nth_unstable_by(places, |a, b| b.total_cmp(a))
                .1;
            self.leading.truncate(places);
        }
        let likely = candidates
            .iter_mut()
            .zip(scores)
            .rev()
            .filter(|(candidate, score)| {
                *score >= least && candidate.text_bytes <= LONGEST_KEPT_BYTES
            });
        for (candidate, _) in likely.take(places) {
            candidate.text = Some(view.text(&view.messages[candidate.position]).into());
        }
    }
}

impl Candidate {
    fn score(&self, rarities: &[[f32; 2]], usual_length: f32) -> f32 {
        let damping =
            SATURATION * (1.0 - LENGTH_EFFECT + LENGTH_EFFECT * self.length / usual_length);
        let mut score = 0.0;
        for Count { term, times } in &self.counts {
            let [close, loose] =
                [0, 1].map(|way| rarities[*term][way] * times[way] / (times[way] + damping));
            score += close.max(LOOSE_WEIGHT * loose);
        }
        score
    }
}

/// A term that half of all messages have says next to nothing.
fn rarity(holders: f32, messages: f32) -> f32 {
    let odds = (messages - holders + 0.5) / (holders + 0.5);
    odds.ln().max(0.05 * odds.ln_1p())
}

fn counts(matcher: &mut Matcher, text: &str) -> Vec<Count> {
    let mut counts = Vec::new();
    matcher.each_match(text, |found| {
        let count = Count {
            term: found.term,
            times: [f32::from(!found.is_loose), 1.0],
        };
        add(&mut counts, count, 1.0);
    });
    counts
}

fn add(counts: &mut Vec<Count>, Count { term, times }: Count, weight: f32) {
    let [close, any] = times.map(|times| times * weight);
    match counts.iter_mut().find(|count| count.term == term) {
        Some(count) => count.times = [count.times[0] + close, count.times[1] + any],
        None => counts.push(Count {
            term,
            times: [close, any],
        }),
    }
}
