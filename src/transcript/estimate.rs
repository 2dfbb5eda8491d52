//! Tokens, from text. The rates are fitted to the usage that providers recorded in real transcripts.
use wide::u8x16;

const ASCII_PER_TOKEN: f64 = 3.3;
const TOKENS_PER_OTHER_CHARACTER: f64 = 0.8;
/// Providers scale images down to about this.
pub const IMAGE: u64 = 1600;
/// What frames a message.
pub const MESSAGE: u64 = 4;

const LANE: usize = 16;

pub fn of_text(text: &str) -> u64 {
    let counts = Counts::of(text);
    tokens(counts.ascii, counts.other)
}

/// Of JSON as it is written, where an escape counts as the character that it stands for.
pub fn of_json(json: &str) -> u64 {
    let counts = Counts::of(json);
    let escapes = counts.backslashes.min(counts.ascii / 2) + 5 * counts.unicode_escapes;
    tokens(
        counts.ascii.saturating_sub(escapes),
        counts.other + counts.unicode_escapes,
    )
}

/// The start of `text` that takes at most `most` tokens.
pub fn start_of(text: &str, most: u64) -> &str {
    // A token takes more than a byte.
    if text.len() as u64 <= most {
        return text;
    }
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

/// Of characters.
#[derive(Debug, PartialEq)]
struct Counts {
    ascii: usize,
    other: usize,
    backslashes: usize,
    unicode_escapes: usize,
}

impl Counts {
    /// Most bytes of a transcript come through here, so all four are counted in one pass, 16 bytes at a time.
    fn of(text: &str) -> Self {
        let mut rest = text.as_bytes();
        let mut totals = [0; 4];
        while !rest.is_empty() {
            // A byte counts up to 255.
            let mut sums = [u8x16::ZERO; 4];
            for _ in 0..rest.len().div_ceil(LANE).min(255) {
                let (lane, next) = lanes(rest);
                let is_at_least = |byte| lane.max(u8x16::splat(byte)).simd_eq(lane);
                let backslashes = lane.simd_eq(u8x16::splat(b'\\'));
                // A match is 255, which is -1.
                sums[0] -= is_at_least(0x80);
                sums[1] -= is_at_least(0xC0);
                sums[2] -= backslashes;
                sums[3] -= backslashes & next.simd_eq(u8x16::splat(b'u'));
                rest = &rest[LANE.min(rest.len())..];
            }
            for (total, sum) in totals.iter_mut().zip(sums) {
                *total += sum.to_array().map(u32::from).iter().sum::<u32>() as usize;
            }
        }
        let [high, other, backslashes, unicode_escapes] = totals;
        Self {
            ascii: text.len() - high,
            other,
            backslashes,
            unicode_escapes,
        }
    }
}

/// The first 16 bytes, and the 16 from the second on, with zeros past the end.
#[inline(always)]
fn lanes(bytes: &[u8]) -> (u8x16, u8x16) {
    let of = |both: &[u8; LANE + 1]| {
        let lane = |from: usize| u8x16::new(std::array::from_fn(|at| both[from + at]));
        (lane(0), lane(1))
    };
    bytes.first_chunk().map(of).unwrap_or_else(|| {
        let mut padded = [0; LANE + 1];
        padded[..bytes.len()].copy_from_slice(bytes);
        of(&padded)
    })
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

    proptest::proptest! {
        #[test]
        fn counting_in_lanes_gives_what_counting_one_by_one_does(
            piece in r"(x{0,20}|é|会|\\|u){0,12}",
            times in 1..400usize,
        ) {
            let text = piece.repeat(times);
            let expected = Counts {
                ascii: text.chars().filter(char::is_ascii).count(),
                other: text.chars().filter(|it| !it.is_ascii()).count(),
                backslashes: text.matches('\\').count(),
                unicode_escapes: text.matches(r"\u").count(),
            };
            proptest::prop_assert_eq!(Counts::of(&text), expected);
        }
    }

    #[test]
    fn a_start_ends_between_characters_and_within_its_tokens() {
        assert_eq!(start_of("会议在周五举行", 4), "会议在周五");
        assert_eq!(start_of("short", 4), "short");
    }
}
