//! Ranks messages by BM25. A reply often holds what its question names, so a message's neighbours count for it too.
use std::{io::Write, ops::Range};

use foldhash::HashSet;
use parking_lot::Mutex;
use rayon::prelude::*;

use super::{
    copies::Conversation,
    message::{Detail, Role},
    passage::Passage,
    query::{Matcher, Query},
    view::View,
};
use crate::support::{
    error::{Problem, Result},
    spool::{Spool, in_spool},
    time::Time,
};

const SATURATION: f32 = 1.2;
const LENGTH_EFFECT: f32 = 0.75;
const NEIGHBOUR_WEIGHT: f32 = 0.4;
const LOOSE_WEIGHT: f32 = 0.75;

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
    pub role: Role,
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
    /// In the spool, since all the text that matches may not fit in memory.
    text: Range<usize>,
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
    problems: Vec<Problem>,
}

impl Search<'_> {
    pub fn run(&self, conversations: &[&Conversation]) -> Result<Found> {
        let texts = Mutex::new((Spool::default(), 0));
        let tally = Mutex::new(Tally {
            holders: vec![[0.0; 2]; self.query.term_count()],
            ..Tally::default()
        });
        let search = |matcher: &mut Matcher, number: usize| {
            let mut view = View::of(conversations[number], self.detail)?;
            if self.stops_at_reset {
                view.leave_out_what_was_reset();
            }
            view.messages.retain(|message| message.role != Role::Reset);
            let counted = self.count(matcher, number, &view, &texts)?;
            tally.lock().add(counted, view.problems);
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
        let texts = in_spool(texts.into_inner().0.finish())?;
        Ok(self.best(tally.into_inner(), &texts, conversations, &mut matcher))
    }

    fn count(
        &self,
        matcher: &mut Matcher,
        conversation: usize,
        view: &View,
        texts: &Mutex<(Spool, usize)>,
    ) -> Result<Tally> {
        let messages = &view.messages;
        let own: Vec<_> = messages
            .iter()
            .map(|message| counts(matcher, view.text(message)))
            .collect();
        let lengths: Vec<_> = messages
            .iter()
            .map(|message| view.text(message).len() as f32)
            .collect();
        let mut tally = Tally {
            messages: messages.len() as f32,
            holders: vec![[0.0; 2]; self.query.term_count()],
            ..Tally::default()
        };
        let mut candidates = Vec::new();
        for (at, message) in messages.iter().enumerate() {
            let mut length = lengths[at];
            let mut all = own[at].clone();
            for neighbour in [at.wrapping_sub(1), at + 1]
                .into_iter()
                .filter(|&other| other < own.len())
            {
                length += NEIGHBOUR_WEIGHT * lengths[neighbour];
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
            let text = view.text(message);
            let Some(has_likely_phrase) = self
                .query
                .phrases_in(text, own[at].len() == self.query.term_count())
            else {
                continue;
            };
            let (spool, end) = &mut *texts.lock();
            in_spool(spool.write_all(text.as_bytes()))?;
            *end += text.len();
            candidates.push(Candidate {
                hit: Hit {
                    conversation,
                    source: message.source,
                    id: message.id.clone(),
                    time: message.time,
                    role: message.role,
                    sender: message.sender.clone(),
                    has_traffic: message.is_prompt || !view.traffic(message).is_empty(),
                },
                text: *end - text.len()..*end,
                length,
                counts: all.into(),
                has_likely_phrase,
            });
        }
        candidates.shrink_to_fit();
        tally.candidates.push(candidates);
        Ok(tally)
    }

    fn best(
        &self,
        mut tally: Tally,
        texts: &[u8],
        conversations: &[&Conversation],
        matcher: &mut Matcher,
    ) -> Found {
        let rarities: Vec<_> = tally
            .holders
            .iter()
            .map(|holders| holders.map(|holders| rarity(holders, tally.messages)))
            .collect();
        let usual_length = (tally.length / f64::from(tally.messages)) as f32;
        let candidates = || tally.candidates.iter().flatten();
        let is_a_phrase = candidates().any(|candidate| candidate.has_likely_phrase);
        let mut scored: Vec<_> = candidates()
            .filter(|candidate| candidate.has_likely_phrase || !is_a_phrase)
            .map(|candidate| (candidate.score(&rarities, usual_length), candidate))
            .collect();
        scored.sort_by(|(a_score, a), (b_score, b)| {
            let newer_first = || {
                (b.hit.time, b.hit.conversation, b.text.start).cmp(&(
                    a.hit.time,
                    a.hit.conversation,
                    a.text.start,
                ))
            };
            b_score.total_cmp(a_score).then_with(newer_first)
        });
        // A session that continues another in the same chat starts with copies of its messages.
        let mut seen = HashSet::default();
        scored.retain(|(_, Candidate { hit, text, .. })| {
            let chat = conversations[hit.conversation];
            let chat = (
                std::ptr::from_ref(chat.stored),
                chat.key().unwrap_or(&chat.id),
            );
            seen.insert((chat, hit.time, &hit.id, text.len()))
        });
        let weights: Vec<_> = rarities.iter().map(|rarity| rarity[1]).collect();
        let hits = scored.iter().take(self.limit).map(|(_, candidate)| {
            let text = String::from_utf8_lossy(&texts[candidate.text.clone()]);
            (
                candidate.hit.clone(),
                Passage::of(&text, matcher, &weights, self.reveals),
            )
        });
        tally.problems.sort_by(|a, b| a.path.cmp(&b.path));
        tally
            .problems
            .dedup_by(|a, b| (&a.path, &a.message) == (&b.path, &b.message));
        Found {
            hits: hits.collect(),
            total: scored.len(),
            problems: tally.problems,
        }
    }
}

impl Tally {
    fn add(&mut self, mut other: Self, problems: Vec<Problem>) {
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
        self.candidates.append(&mut other.candidates);
        self.problems.extend(problems);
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
    for found in matcher.matches(text) {
        let count = Count {
            term: found.term,
            times: [f32::from(!found.is_loose), 1.0],
        };
        add(&mut counts, count, 1.0);
    }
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
