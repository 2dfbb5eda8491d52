//! Ends a reply where it starts to repeat a tool's output or an attachment, which must not speak as the user.
use std::ops::Range;

use foldhash::HashMap;

use crate::{
    plan::shorten,
    support::json,
    transcript::{Branch, Role, estimate, typed},
};

/// So many words in a row are a quote.
const WORDS: usize = 8;
/// Of a short reply or output, half is a quote, down to so many words.
const FEWEST_WORDS: usize = 3;
/// A word this long that has a digit, such as a password or a code, is a quote by itself.
const VALUE_BYTES: usize = 6;
/// More than a digest holds of a reply.
const START_TOKENS: u64 = 120;
/// It would take too long to compare more output than this.
const MOST_BYTES: usize = 1_000_000;

/// Empty where the output is no longer all there to compare with.
pub fn before_any_quote(
    branch: &Branch,
    opener: usize,
    turn: impl Iterator<Item = usize>,
    reply: &str,
) -> String {
    let start = estimate::start_of(reply, START_TOKENS);
    let words = Words::of(start);
    if words.hashes.is_empty() {
        return start.to_owned();
    }
    let mut end = start.len();
    let mut compared = 0;
    let others = turn.filter(|&at| !branch.record(at).is(Role::Assistant));
    for source in others
        .map(|at| output_at(branch, at))
        .chain(attached(branch, opener))
    {
        compared += source.len();
        if compared > MOST_BYTES || source.contains(shorten::OPEN) {
            return String::new();
        }
        end = end.min(words.first_quote_of(&Words::of(&source)).unwrap_or(end));
    }
    // Asked about it, a model repeats what a tool said a turn earlier.
    let earlier = (0..opener)
        .rev()
        .take_while(|&at| !branch.record(at).is(Role::User));
    for position in earlier.filter(|&at| !branch.record(at).is(Role::Assistant)) {
        let source = output_at(branch, position);
        compared += source.len();
        if compared > MOST_BYTES {
            return String::new();
        }
        end = end.min(words.first_quote_of(&Words::of(&source)).unwrap_or(end));
    }
    match start[..end].trim_end() {
        before if end == start.len() || before.is_empty() => before.to_owned(),
        before => format!("{before}…"),
    }
}

fn output_at(branch: &Branch, position: usize) -> String {
    let index = branch.path[position];
    let of_shell = || {
        branch.transcript.inspect(index, |record| {
            json::string(record.object("message")?.get("output")?).map(String::from)
        })
    };
    match branch.record(position).is(Role::Other) {
        true => of_shell().unwrap_or_default(),
        false => branch.transcript.said(index),
    }
}

/// The user message, without what was typed in it.
fn attached(branch: &Branch, opener: usize) -> Option<String> {
    let index = branch.path[opener];
    let mut whole = branch.transcript.said(index);
    for typed in typed::of(branch.transcript, index) {
        whole = whole.replacen(&typed.text, "", 1);
    }
    Some(whole).filter(|rest| !rest.is_empty())
}

struct Words<'a> {
    text: &'a str,
    hashes: Vec<u64>,
    spans: Vec<Range<usize>>,
}

impl<'a> Words<'a> {
    fn of(text: &'a str) -> Self {
        let (mut hashes, mut spans) = (Vec::new(), Vec::new());
        let mut hash = 0u64;
        let mut start = None;
        for (at, character) in text.char_indices().chain([(text.len(), ' ')]) {
            let is_letter = character.is_alphanumeric();
            // From Thai on, most scripts have no spaces, and each character counts as a word.
            let stands_alone =
                character >= '\u{0e00}' && !('\u{1e00}'..'\u{2000}').contains(&character);
            if let Some(start) = start.take_if(|_| !is_letter || stands_alone) {
                hashes.push(std::mem::take(&mut hash));
                spans.push(start..at);
            }
            if is_letter {
                start.get_or_insert(at);
                hash = (hash ^ u64::from(character.to_ascii_lowercase()))
                    .wrapping_mul(0x9e37_79b9_7f4a_7c15);
            }
        }
        Self {
            text,
            hashes,
            spans,
        }
    }

    /// Where this text starts to repeat the source.
    fn first_quote_of(&self, source: &Words) -> Option<usize> {
        let shorter = self.hashes.len().min(source.hashes.len());
        // One plain word, such as "done", is no quote.
        let length = (shorter / 2).clamp(FEWEST_WORDS, WORDS).min(shorter.max(2));
        let mut runs = HashMap::default();
        for (run, span) in self.hashes.windows(length).zip(&self.spans) {
            runs.entry(run).or_insert(span.start);
        }
        let mut values = HashMap::default();
        for (hash, span) in self.hashes.iter().zip(&self.spans) {
            let word = &self.text[span.clone()];
            if word.len() >= VALUE_BYTES && word.contains(|it: char| it.is_ascii_digit()) {
                // The value may have begun before a symbol in it.
                let before =
                    self.text[..span.start].trim_end_matches(|it: char| it.is_ascii_graphic());
                values.entry(hash).or_insert(before.len());
            }
        }
        let of_runs = source
            .hashes
            .windows(length)
            .filter_map(|run| runs.get(run));
        let of_values = source.hashes.iter().filter_map(|hash| values.get(&hash));
        of_runs.chain(of_values).min().copied()
    }
}
