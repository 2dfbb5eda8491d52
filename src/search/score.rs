//! BM25. A reply often holds what its question names, so a message's neighbours count for it too.
use std::ops::Range;

use super::query::Matcher;

const SATURATION: f32 = 1.2;
const LENGTH_EFFECT: f32 = 0.75;
const NEIGHBOUR_WEIGHT: f32 = 0.4;
const LOOSE_WEIGHT: f32 = 0.75;

/// How often a term occurs: closely, and in any way.
#[derive(Clone, Copy)]
struct Count {
    term: usize,
    times: [f32; 2],
}

/// The terms in a message and its neighbours, and the length of them all.
#[derive(Clone, Default)]
pub struct Evidence {
    length: f32,
    counts: Vec<Count>,
}

/// The terms in each message of one conversation.
#[derive(Default)]
pub struct Counted {
    counts: Vec<Count>,
    /// Each one's length, and its part of `counts`.
    messages: Vec<(f32, Range<usize>)>,
}

/// What BM25 needs to know of all the messages searched.
pub struct TermCounts {
    messages: f32,
    length: f64,
    /// For each term, the messages that have it or whose neighbours do: closely, and in any way.
    messages_with: Vec<[f32; 2]>,
}

pub struct Scorer {
    rarities: Vec<[f32; 2]>,
    usual_length: f32,
}

impl Counted {
    pub fn of<'t>(texts: impl Iterator<Item = &'t str>, matcher: &mut Matcher) -> Self {
        let mut counted = Self::default();
        let mut own = Evidence::default();
        for text in texts {
            own.add_terms_of(text, matcher);
            let start = counted.counts.len();
            counted.counts.append(&mut own.counts);
            let span = start..counted.counts.len();
            counted.messages.push((text.len() as f32, span));
        }
        counted
    }

    /// How many different terms that message has by itself.
    pub fn terms_in(&self, at: usize) -> usize {
        self.messages[at].1.len()
    }

    /// Replaces `evidence` with that of the message at this position.
    pub fn gather(&self, at: usize, evidence: &mut Evidence) {
        evidence.length = 0.0;
        evidence.counts.clear();
        for (other, weight) in [
            (at, 1.0),
            (at.wrapping_sub(1), NEIGHBOUR_WEIGHT),
            (at + 1, NEIGHBOUR_WEIGHT),
        ] {
            if let Some((length, span)) = self.messages.get(other) {
                evidence.length += weight * length;
                for &Count { term, times } in &self.counts[span.clone()] {
                    evidence.add(term, times.map(|times| times * weight));
                }
            }
        }
    }
}

impl Evidence {
    pub fn add_terms_of(&mut self, text: &str, matcher: &mut Matcher) {
        matcher.each_match(text, |found| {
            self.add(found.term, [f32::from(!found.is_loose), 1.0]);
        });
    }

    fn add(&mut self, term: usize, times: [f32; 2]) {
        match self.counts.iter_mut().find(|count| count.term == term) {
            Some(count) => count.times = [count.times[0] + times[0], count.times[1] + times[1]],
            None => self.counts.push(Count { term, times }),
        }
    }
}

impl TermCounts {
    pub fn new(terms: usize) -> Self {
        Self {
            messages: 0.0,
            length: 0.0,
            messages_with: vec![[0.0; 2]; terms],
        }
    }

    pub fn add_message(&mut self, evidence: &Evidence) {
        self.messages += 1.0;
        self.length += f64::from(evidence.length);
        for Count { term, times } in &evidence.counts {
            self.messages_with[*term][0] += f32::from(times[0] > 0.0);
            self.messages_with[*term][1] += 1.0;
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.messages += other.messages;
        self.length += other.length;
        let messages_with = self.messages_with.as_flattened_mut().iter_mut();
        for (own, others) in messages_with.zip(other.messages_with.as_flattened()) {
            *own += others;
        }
    }

    pub fn scorer(&self) -> Scorer {
        let rarities = self.messages_with.iter().map(|messages_with| {
            messages_with.map(|messages_with| rarity(messages_with, self.messages))
        });
        Scorer {
            rarities: rarities.collect(),
            usual_length: (self.length / f64::from(self.messages)) as f32,
        }
    }
}

impl Scorer {
    pub fn score(&self, evidence: &Evidence) -> f32 {
        let damping = SATURATION
            * (1.0 - LENGTH_EFFECT + LENGTH_EFFECT * evidence.length / self.usual_length);
        let mut score = 0.0;
        for Count { term, times } in &evidence.counts {
            let [close, loose] =
                [0, 1].map(|way| self.rarities[*term][way] * times[way] / (times[way] + damping));
            score += close.max(LOOSE_WEIGHT * loose);
        }
        score
    }

    /// One for each term: how much it says.
    pub fn weights(&self) -> Vec<f32> {
        self.rarities.iter().map(|rarity| rarity[1]).collect()
    }
}

/// A term that half of all messages have says next to nothing.
fn rarity(messages_with: f32, messages: f32) -> f32 {
    let odds = (messages - messages_with + 0.5) / (messages_with + 0.5);
    odds.ln().max(0.05 * odds.ln_1p())
}
