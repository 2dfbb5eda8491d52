//! Ends a reply where it starts to repeat a tool's output or an attachment, which must not speak as the user.
use foldhash::HashMap;

use crate::{
    plan::shorten,
    support::json,
    transcript::{Branch, Role, estimate, typed},
};

/// So many words in a row are a quote.
const WORDS: usize = 8;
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
    // Where each run of words begins, by its hash.
    let mut runs = HashMap::default();
    let mut starts = Vec::new();
    each_run(start, |hash, word_start| {
        starts.push(word_start);
        if let Some(first) = starts.len().checked_sub(WORDS) {
            runs.entry(hash).or_insert(starts[first]);
        }
    });
    if runs.is_empty() {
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
        each_run(&source, |hash, _| {
            if let Some(&at) = runs.get(&hash) {
                end = end.min(at);
            }
        });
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

/// Gives, for each word, a hash of the run that ends with it, and where the word starts.
fn each_run(text: &str, mut found: impl FnMut(u64, usize)) {
    // Each word shifts the oldest one out.
    const SHIFT: usize = 64 / WORDS;
    let mut run = 0u64;
    let mut word = 0u64;
    let mut start = None;
    for (at, character) in text.char_indices().chain([(text.len(), ' ')]) {
        let is_letter = character.is_alphanumeric();
        // From Thai on, most scripts have no spaces, and each character counts as a word.
        let stands_alone =
            character >= '\u{0e00}' && !('\u{1e00}'..'\u{2000}').contains(&character);
        if let Some(start) = start.take_if(|_| !is_letter || stands_alone) {
            run = (run << SHIFT).wrapping_add(word.rotate_left(32));
            word = 0;
            found(run, start);
        }
        if is_letter {
            start.get_or_insert(at);
            word = (word ^ u64::from(character.to_ascii_lowercase()))
                .wrapping_mul(0x9e37_79b9_7f4a_7c15);
        }
    }
}
