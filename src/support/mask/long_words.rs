//! Finds long stretches of text without a space or punctuation. Every key holds one and little else does,
//! so a search for keys can pass over the rest at the speed of memory.
use std::ops::Range;

use wide::i8x16;

/// As long as the shortest key.
const LEAST: usize = 20;
const LANE: usize = 16;
const BLOCK: usize = 64;

/// The first that starts at `from` or later.
pub fn next(text: &[u8], from: usize) -> Option<Range<usize>> {
    let start = start_of_next(text, from)?;
    let mut end = start;
    loop {
        let length = word_bits(&text[end..]).trailing_ones() as usize;
        end += length;
        if length < BLOCK {
            return Some(start..end);
        }
    }
}

fn start_of_next(text: &[u8], mut at: usize) -> Option<usize> {
    // Of a word that runs on from the block before.
    let mut carried = 0;
    while at < text.len() {
        let bits = word_bits(&text[at..]);
        if carried + bits.trailing_ones() as usize >= LEAST {
            return Some(at - carried);
        }
        // A bit stays where it starts a run of 2, then of 4, 8, 16 and 20.
        let mut starts = bits;
        for step in [1, 2, 4, 8, LEAST - 16] {
            starts &= starts >> step;
        }
        if starts != 0 {
            return Some(at + starts.trailing_zeros() as usize);
        }
        carried = bits.leading_ones() as usize;
        at += BLOCK;
    }
    None
}

/// One bit for each of the first bytes, the first lowest, set where it can be part of a word.
#[inline(always)]
fn word_bits(text: &[u8]) -> u64 {
    let mut padded;
    let block = match text.first_chunk::<BLOCK>() {
        Some(block) => block,
        None => {
            padded = [0; BLOCK];
            padded[..text.len()].copy_from_slice(text);
            &padded
        }
    };
    let mut bits = 0;
    for (number, lane) in block.as_chunks::<LANE>().0.iter().enumerate() {
        // As signed bytes, all that are not ASCII lie below a space too.
        let lane = i8x16::new(lane.map(u8::cast_signed));
        let breaks = is(lane, b',') | is(lane, b'.') | is(lane, b':') | is(lane, b'\\');
        let in_word = lane.simd_gt(i8x16::splat(b'*'.cast_signed())) & !breaks;
        bits |= u64::from(in_word.to_bitmask()) << (number * LANE);
    }
    bits
}

#[inline(always)]
fn is(lane: i8x16, byte: u8) -> i8x16 {
    lane.simd_eq(i8x16::splat(byte.cast_signed()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_word_is_found_whole_wherever_it_lies_and_a_shorter_one_is_not() {
        for start in 0..2 * BLOCK {
            for length in [LEAST - 1, LEAST, BLOCK, 3 * BLOCK + 1] {
                for rest in ["", "\\n", "é"] {
                    let word: String = "aZ0_-+/".chars().cycle().take(length).collect();
                    let text = format!("{}{word}{rest}", ".".repeat(start));
                    let expected = Some(start..start + length).filter(|_| length >= LEAST);
                    assert_eq!(next(text.as_bytes(), 0), expected, "{text}");
                }
            }
        }
    }
}
