//! Finds the end of a JSON string. Tool output has an escape every few dozen bytes, so stopping at
//! each would cost more than all other parsing; here a block's escapes are checked at once, as bits.
use wide::u8x16;

const LANE: usize = 16;
const BLOCK: usize = 64;

/// From just after the opening quote to just after the closing one; `None` where the string is not valid.
/// With it comes whether the string may hold an escape.
#[inline(always)]
pub fn string_end(text: &[u8], from: usize) -> Option<(usize, bool)> {
    // Names and most values are short and plain.
    if let Some(lane) = text.get(from..)?.first_chunk::<LANE>() {
        let lane = u8x16::new(*lane);
        let quotes = is(lane, b'"').to_bitmask();
        let others = (is(lane, b'\\') | is_control(lane)).to_bitmask();
        if quotes.trailing_zeros() < others.trailing_zeros() {
            return Some((from + quotes.trailing_zeros() as usize + 1, false));
        }
    }
    long_string_end(text, from).map(|end| (end, true))
}

fn long_string_end(text: &[u8], mut start: usize) -> Option<usize> {
    let mut starts_escaped = false;
    loop {
        let rest = text.get(start..)?;
        let block = rest
            .first_chunk()
            .map_or_else(|| Block::of(&padded(rest)), Block::of);
        let escapes = block.escapes(starts_escaped);
        let escaped = escapes << 1 | u64::from(starts_escaped);
        let stops = block.stoppers & !escaped;
        let before_stop = stops.wrapping_sub(1) & !stops;

        let mut unusual = escaped & before_stop & !(block.backslashes | block.usual_escaped);
        while unusual != 0 {
            if !is_valid_escape(&rest[unusual.trailing_zeros() as usize..]) {
                return None;
            }
            unusual &= unusual - 1;
        }
        if stops != 0 {
            let stop = stops.trailing_zeros() as usize;
            return (rest.get(stop) == Some(&b'"')).then_some(start + stop + 1);
        }
        start += BLOCK;
        starts_escaped = escapes >> (BLOCK - 1) == 1;
    }
}

/// With zeros, which no string may hold.
fn padded(rest: &[u8]) -> [u8; BLOCK] {
    let mut block = [0; BLOCK];
    block[..rest.len()].copy_from_slice(rest);
    block
}

/// Given what follows the backslash.
fn is_valid_escape(rest: &[u8]) -> bool {
    match rest {
        [b'u', digits @ ..] => digits
            .get(..4)
            .is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit)),
        _ => matches!(rest, [b'/' | b'b' | b'f' | b'r', ..]),
    }
}

/// One bit for each byte, the first byte lowest.
#[derive(Default)]
struct Block {
    /// Quotes, and control characters, which no string may hold.
    stoppers: u64,
    backslashes: u64,
    /// `"`, `n` and `t`, which follow nearly every backslash.
    usual_escaped: u64,
}

impl Block {
    #[inline(always)]
    fn of(bytes: &[u8; BLOCK]) -> Self {
        let mut block = Self::default();
        for (number, lane) in bytes.as_chunks::<LANE>().0.iter().enumerate() {
            let lane = u8x16::new(*lane);
            let bits = |found: u8x16| u64::from(found.to_bitmask()) << (number * LANE);
            let quotes = is(lane, b'"');
            block.stoppers |= bits(quotes | is_control(lane));
            block.backslashes |= bits(is(lane, b'\\'));
            block.usual_escaped |= bits(quotes | is(lane, b'n') | is(lane, b't'));
        }
        block
    }

    /// The backslashes that start an escape, without those that are escaped themselves.
    #[inline(always)]
    fn escapes(&self, starts_escaped: bool) -> u64 {
        let mut escapes = self.backslashes & !u64::from(starts_escaped);
        loop {
            let followers = escapes & escapes << 1;
            if followers == 0 {
                return escapes;
            }
            escapes &= !(1 << followers.trailing_zeros());
        }
    }
}

#[inline(always)]
fn is(lane: u8x16, byte: u8) -> u8x16 {
    lane.simd_eq(u8x16::splat(byte))
}

#[inline(always)]
fn is_control(lane: u8x16) -> u8x16 {
    lane.min(u8x16::splat(0x1f)).simd_eq(lane)
}
