//! Tokens, from text. The rates are fitted to the usage that providers recorded in real transcripts.
use std::sync::LazyLock;

use memchr::{memchr_iter, memmem::Finder};

const ASCII_PER_TOKEN: f64 = 3.3;
const TOKENS_PER_OTHER_CHARACTER: f64 = 0.8;
/// Providers scale images down to about this.
pub const IMAGE: u64 = 1600;
/// What frames a message.
pub const MESSAGE: u64 = 4;

static UNICODE_ESCAPE: LazyLock<Finder> = LazyLock::new(|| Finder::new(r"\u"));

pub fn of_text(text: &str) -> u64 {
    let (ascii, other) = characters(text);
    tokens(ascii, other)
}

/// Of JSON as it is written, where an escape counts as the character that it stands for.
pub fn of_json(json: &str) -> u64 {
    let (ascii, other) = characters(json);
    let escapes = memchr_iter(b'\\', json.as_bytes()).count().min(ascii / 2);
    if escapes == 0 {
        return tokens(ascii, other);
    }
    let escaped = UNICODE_ESCAPE.find_iter(json.as_bytes()).count();
    tokens(ascii.saturating_sub(escapes + 5 * escaped), other + escaped)
}

/// The start of `text` that takes at most `most` tokens.
pub fn start_of(text: &str, most: u64) -> &str {
    let (mut ascii, mut other) = (0, 0);
    for (at, character) in text.char_indices() {
        if character.is_ascii() {
            ascii += 1;
        } else {
            other += 1;
        }
        if tokens(ascii, other) > most {
            return &text[..at];
        }
    }
    text
}

fn tokens(ascii: usize, other: usize) -> u64 {
    (ascii as f64 / ASCII_PER_TOKEN + other as f64 * TOKENS_PER_OTHER_CHARACTER + 0.999) as u64
}

/// How many are ASCII, and how many are not.
fn characters(text: &str) -> (usize, usize) {
    let mut ascii = 0;
    let mut other = 0;
    for chunk in text.as_bytes().chunks(128) {
        if chunk.is_ascii() {
            ascii += chunk.len();
            continue;
        }
        // Counted in bytes, which the compiler turns into vector code.
        let (mut low, mut leading) = (0u8, 0u8);
        for &byte in chunk {
            low = low.wrapping_add(u8::from(byte < 0x80));
            leading = leading.wrapping_add(u8::from(byte >= 0xC0));
        }
        ascii += usize::from(low);
        other += usize::from(leading);
    }
    (ascii, other)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_character_counts_the_same_however_it_is_written() {
        assert_eq!(of_text(&"word ".repeat(66)), 100);
        assert_eq!(of_text(&"会议".repeat(100)), 160);
        assert_eq!(of_json(&r"\u4f1a\u8bae".repeat(100)), 160);
        assert_eq!(of_json(&r"word\n".repeat(66)), 100);
    }

    #[test]
    fn a_start_ends_between_characters_and_within_its_tokens() {
        assert_eq!(start_of("会议在周五举行", 4), "会议在周五");
        assert_eq!(start_of("short", 4), "short");
    }
}
