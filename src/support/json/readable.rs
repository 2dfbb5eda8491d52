//! Node reads invalid UTF-8 and lone surrogates; Rust's strings hold neither.
//!
//! So such text is parsed through a twin of the same length. Offsets found in
//! the twin are valid in the original, whose bytes are the ones that get copied.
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
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|_| '?'));
    }
    text
}

/// The offset of each `\uD800`-`\uDFFF` escape that lacks its other half.
pub fn lone_surrogates(json: &[u8]) -> impl Iterator<Item = usize> {
    let unit = |at: usize| {
        let digits = json.get(at..at + ESCAPE_LENGTH)?.strip_prefix(br"\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let mut paired = None;
    memchr::memmem::find_iter(json, br"\u").filter(move |&at| {
        let is_escaped = || {
            json[..at]
                .iter()
                .rev()
                .take_while(|&&byte| byte == b'\\')
                .count()
                % 2
                == 1
        };
        match unit(at) {
            Some(0xD800..=0xDFFF) if paired == Some(at) || is_escaped() => false,
            Some(0xD800..=0xDBFF) if matches!(unit(at + ESCAPE_LENGTH), Some(0xDC00..=0xDFFF)) => {
                paired = Some(at + ESCAPE_LENGTH);
                false
            }
            unit => matches!(unit, Some(0xD800..=0xDFFF)),
        }
    })
}
