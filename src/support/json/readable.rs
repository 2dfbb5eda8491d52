//! Node reads invalid UTF-8 and lone surrogates; Rust's strings hold neither.
//!
//! So such text is parsed through a copy of the same length. Offsets found in
//! the copy are valid in the original, whose bytes are the ones that get copied.
use std::borrow::Cow;

const ESCAPE_LENGTH: usize = r"\ud83d".len();

pub fn readable(bytes: &[u8]) -> Cow<'_, str> {
    let mut text = simdutf8::basic::from_utf8(bytes)
        .map_or_else(|_| Cow::Owned(mask_invalid(bytes)), Cow::Borrowed);
    for at in lone_surrogates(bytes) {
        text.to_mut()
            .replace_range(at..at + ESCAPE_LENGTH, r"\ufffd");
    }
    text
}

fn mask_invalid(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|_| '?'));
    }
    text
}

/// The offset of each `\uD800`-`\uDFFF` escape that lacks its other half.
pub fn lone_surrogates(json: &[u8]) -> impl Iterator<Item = usize> {
    let mut paired = None;
    memchr::memmem::find_iter(json, br"\u").filter(move |&at| match unit(json, at) {
        Some(0xD800..=0xDFFF) if paired == Some(at) || is_escaped(&json[..at]) => false,
        Some(0xD800..=0xDBFF)
            if matches!(unit(json, at + ESCAPE_LENGTH), Some(0xDC00..=0xDFFF)) =>
        {
            paired = Some(at + ESCAPE_LENGTH);
            false
        }
        unit => matches!(unit, Some(0xD800..=0xDFFF)),
    })
}

fn unit(json: &[u8], at: usize) -> Option<u16> {
    let digits = json.get(at..at + ESCAPE_LENGTH)?.strip_prefix(br"\u")?;
    u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}

fn is_escaped(before: &[u8]) -> bool {
    before
        .iter()
        .rev()
        .take_while(|&&byte| byte == b'\\')
        .count()
        % 2
        == 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_halves_without_their_other_half_are_replaced() {
        let json = br"\ud83d\ude00 \ud83d \\ud83d \ude00";
        assert_eq!(readable(json), r"\ud83d\ude00 \ufffd \\ud83d \ufffd");
    }
}
