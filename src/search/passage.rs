//! Cuts the part of a message that shows why it was found.
use std::ops::Range;

use super::query::{Match, Matcher};
use crate::support::mask;

const PASSAGE_CHARS: usize = 280;
/// Before the first match.
const LEAD_CHARS: usize = 60;
/// A cut moves this far at most, so as not to split a word.
const WORD_CHARS: usize = 15;

/// One line of text, and the matches in it, without overlap.
pub struct Passage {
    pub text: String,
    pub marks: Vec<Range<usize>>,
}

impl Passage {
    /// `weights` has one for each term. It masks before it cuts, since half a key is no longer known for one.
    pub fn of(text: &str, matcher: &mut Matcher, weights: &[f32], reveals: bool) -> Self {
        let text = if reveals {
            text.into()
        } else {
            mask::masked(text)
        };
        let mut text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        if text.chars().nth(PASSAGE_CHARS).is_some() {
            let best = best_start(&matcher.matches(&text), weights);
            // What was looked for may be the key itself.
            text = around(&text, best.or_else(|| text.find("[masked ")).unwrap_or(0));
        }
        let mut marks: Vec<Range<usize>> = Vec::new();
        for Match { span, .. } in matcher.matches(&text) {
            match marks.last_mut() {
                Some(last) if span.start <= last.end => last.end = last.end.max(span.end),
                _ => marks.push(span),
            }
        }
        Self { text, marks }
    }
}

/// The start of the match from which one passage takes in the weightiest terms.
fn best_start(matches: &[Match], weights: &[f32]) -> Option<usize> {
    let mut best = (0.0, None);
    for (at, first) in matches.iter().enumerate() {
        let near = matches[at..]
            .iter()
            .take_while(|other| other.span.start < first.span.start + PASSAGE_CHARS - LEAD_CHARS);
        let mut counted = 0u128;
        let mut weight = 0.0;
        for Match { term, .. } in near {
            if counted & (1 << term) == 0 {
                weight += weights[*term];
            }
            counted |= 1 << term;
        }
        // Of two that take in the same, the one that opens with a rare word shows more of what follows it.
        weight += weights[first.term] / 2.0;
        if weight > best.0 {
            best = (weight, Some(first.span.start));
        }
    }
    best.1
}

fn around(text: &str, at: usize) -> String {
    let rest = text[at..].chars().take(PASSAGE_CHARS - LEAD_CHARS).count();
    let lead = text[..at].char_indices().nth_back(PASSAGE_CHARS - rest - 1);
    let mut start = lead.map_or(0, |(start, _)| start);
    let mut end = text[start..]
        .char_indices()
        .nth(PASSAGE_CHARS)
        .map_or(text.len(), |(length, _)| start + length);
    let mut passage = String::new();
    if start > 0 {
        start += text[start..at]
            .find(' ')
            .filter(|&space| space < WORD_CHARS)
            .map_or(0, |space| space + 1);
        passage.push('…');
    }
    if end == text.len() {
        return passage + &text[start..];
    }
    end = text[..end]
        .rfind(' ')
        .filter(|space| end - space < WORD_CHARS)
        .unwrap_or(end);
    passage + &text[start..end] + "…"
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::search::query::Query;

    #[test]
    fn a_long_message_is_cut_around_its_rarest_match_wherever_that_lies() {
        let query = Query::parse(&["the".into(), "heron".into()]).unwrap();
        for filler in ["the words go on ", "很长的一句话", "x"] {
            for (before, after) in [(0, 400), (400, 400), (400, 0), (3, 400)] {
                let text = format!("{} heron {}", filler.repeat(before), filler.repeat(after));
                let passage = Passage::of(&text, &mut Matcher::new(&query), &[0.1, 5.0], false);
                assert!(
                    passage
                        .marks
                        .iter()
                        .any(|mark| &passage.text[mark.clone()] == "heron"),
                    "{}",
                    passage.text
                );
                assert!(passage.text.chars().count() <= PASSAGE_CHARS + 2);
            }
        }
    }
}
