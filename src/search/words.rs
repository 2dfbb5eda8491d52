//! Splits text into words, and folds away what does not tell two words apart.
use std::{num::NonZero, ops::Range};

use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};
use wide::u8x16;

const BLOCK: usize = u64::BITS as usize;

/// A word's language is not known, so each of these is asked for its stem. The first counts most.
const LANGUAGES: [Algorithm; 6] = [
    Algorithm::English,
    Algorithm::Spanish,
    Algorithm::Portuguese,
    Algorithm::French,
    Algorithm::German,
    Algorithm::Russian,
];

/// Chinese, Japanese, Korean and Thai, where spaces do not mark words off.
pub fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{e7f}' | '\u{3041}'..='\u{30fa}' | '\u{30fc}' | '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{323af}')
}

/// Runs of letters and digits. Each character of an unspaced script stands alone.
pub fn words(text: &str) -> impl Iterator<Item = Range<usize>> {
    let bytes = text.as_bytes();
    let mut at = 0;
    std::iter::from_fn(move || {
        let mut start = at;
        loop {
            at += bytes[at..]
                .iter()
                .take_while(|byte| byte.is_ascii_alphanumeric())
                .count();
            let next = text[at..].chars().next();
            match next {
                Some(c) if !c.is_ascii() && is_unspaced(c) => {
                    if at == start {
                        at += c.len_utf8();
                    }
                    return Some(start..at);
                }
                Some(c)
                    if !c.is_ascii()
                        && (c.is_alphanumeric() || (at > start && is_combining_mark(c))) =>
                {
                    at += c.len_utf8()
                }
                _ if at > start => return Some(start..at),
                Some(c) => {
                    at += c.len_utf8();
                    start = at;
                }
                None => return None,
            }
        }
    })
}

/// As [`words`], and several times as fast: it finds where words start 64 bytes at a time, and passes over
/// nearly all that `is_wanted` refuses. That gets the text from there on, and is only asked where a word starts in ASCII.
pub fn each_word(
    text: &str,
    is_wanted: impl Fn(&[u8]) -> bool,
    mut visit: impl FnMut(Range<usize>),
) {
    let bytes = text.as_bytes();
    let (blocks, rest) = bytes.as_chunks::<BLOCK>();
    let mut last = [0; BLOCK];
    last[..rest.len()].copy_from_slice(rest);
    let mut done = 0;
    let mut last_was_a_letter = 0;
    for (number, block) in blocks.iter().chain([&last]).enumerate() {
        let [letters, beyond_ascii] = kinds_of_bytes(block);
        let mut wanted = beyond_ascii;
        // Sifted without a branch for each word, which could not be predicted.
        for bit in bits(letters & !(letters << 1 | last_was_a_letter)) {
            wanted |= u64::from(is_wanted(&bytes[number * BLOCK + bit..])) << bit;
        }
        last_was_a_letter = letters >> (BLOCK - 1);
        for at in bits(wanted).map(|bit| number * BLOCK + bit) {
            if at < done {
                continue;
            }
            // A letter beyond ASCII can be in the middle of a word.
            let before = bytes[done..at].iter().rev();
            done = at - before.take_while(|it| it.is_ascii_alphanumeric()).count();
            while done <= at {
                let Some(word) = words(&text[done..]).next() else {
                    return;
                };
                visit(done + word.start..done + word.end);
                done += word.end;
            }
        }
    }
}

fn bits(mut set: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = NonZero::new(set)?.trailing_zeros();
        set &= set - 1;
        Some(lowest as usize)
    })
}

/// A bit for each ASCII letter or digit, and one for each byte that is not ASCII.
fn kinds_of_bytes(block: &[u8; BLOCK]) -> [u64; 2] {
    let mut kinds = [0; 2];
    for (number, lane) in block.as_chunks().0.iter().enumerate() {
        let lane = u8x16::new(*lane);
        let letters =
            is_within(lane | u8x16::splat(0x20), b'a', b'z') | is_within(lane, b'0', b'9');
        kinds[0] |= u64::from(letters.to_bitmask()) << (number * 16);
        kinds[1] |= u64::from(lane.to_bitmask()) << (number * 16);
    }
    kinds
}

fn is_within(lane: u8x16, first: u8, last: u8) -> u8x16 {
    lane.max(u8x16::splat(first))
        .min(u8x16::splat(last))
        .simd_eq(lane)
}

/// In lower case, and without accents.
pub fn folded(word: &str) -> String {
    if word.is_ascii() {
        return word.to_ascii_lowercase();
    }
    let bare = word.nfkd().filter(|c| !('\u{300}'..='\u{36f}').contains(c));
    bare.flat_map(char::to_lowercase)
        .nfc()
        .collect::<String>()
        .replace('ß', "ss")
        .replace('ς', "σ")
}

/// The folded words, with a space around each.
pub fn spaced(text: &str) -> String {
    let mut spaced = " ".to_owned();
    for word in words(text) {
        spaced += &folded(&text[word]);
        spaced.push(' ');
    }
    spaced
}

/// For each language, the stems of the word with its accents and without: people often leave them out.
pub struct Stems([[String; 2]; LANGUAGES.len()]);

impl Stems {
    pub fn of(word: &str) -> Self {
        let spellings = [word.nfc().collect::<String>().to_lowercase(), folded(word)];
        Self(LANGUAGES.map(|language| {
            let stemmer = Stemmer::create(language);
            spellings
                .each_ref()
                .map(|spelling| folded(&stemmer.stem(spelling)))
        }))
    }

    /// The number of the first language in which the two are forms of one word.
    pub fn first_shared(&self, other: &Self) -> Option<usize> {
        let mut languages = self.0.iter().zip(&other.0);
        languages.position(|(own, others)| own.iter().any(|stem| others.contains(stem)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_end_at_signs_and_at_each_chinese_character() {
        let text = "Zoe\u{308}'s café—v2.1我的cat ";
        let found: Vec<_> = words(text).map(|word| folded(&text[word])).collect();
        assert_eq!(found, ["zoe", "s", "cafe", "v2", "1", "我", "的", "cat"]);
    }

    #[test]
    fn the_fast_way_finds_the_same_words() {
        let mut random = fastrand::Rng::with_seed(15);
        let pieces = [
            "a", "Z", "09", "word", " ", "@", "[", "`{", "\x10", "é", "\u{301}", "我", "—",
        ];
        for _ in 0..2000 {
            let kinds = random.usize(1..=pieces.len());
            let text: String = (0..random.usize(..90))
                .map(|_| pieces[random.usize(..kinds)])
                .collect();
            let is_wanted = |word: &[u8]| word[0] != b'a';
            let matters = |word: &Range<usize>| is_wanted(text[word.clone()].as_bytes());
            let mut found = Vec::new();
            each_word(&text, is_wanted, |word| found.push(word));
            found.retain(matters);
            let expected: Vec<_> = words(&text).filter(matters).collect();
            assert_eq!(found, expected, "{text:?}");
        }
    }

    #[test]
    fn forms_of_a_word_share_a_stem() {
        for (a, b) in [
            ("Booked", "booking"),
            ("compró", "comprar"),
            ("cancion", "canciones"),
            ("книги", "книгу"),
        ] {
            assert!(Stems::of(a).first_shared(&Stems::of(b)).is_some(), "{a}");
        }
        assert_eq!(Stems::of("bank").first_shared(&Stems::of("banner")), None);
    }
}
