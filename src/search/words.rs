//! Splits text into words, and folds away what does not tell two words apart.
use std::ops::Range;

use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};
use wide::u8x16;

const LANE: usize = 16;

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

/// As [`words`], and several times as fast on ASCII: it finds the edges of words 16 bytes at a time.
pub fn each_word(text: &str, mut visit: impl FnMut(Range<usize>)) {
    let (lanes, rest) = text.as_bytes().as_chunks::<LANE>();
    let mut last = [0; LANE];
    last[..rest.len()].copy_from_slice(rest);
    let mut start = None;
    let mut ascii_from = 0;
    for (number, lane) in lanes.iter().chain([&last]).enumerate() {
        let lane = u8x16::new(*lane);
        let letters =
            is_within(lane | u8x16::splat(0x20), b'a', b'z') | is_within(lane, b'0', b'9');
        if lane.to_bitmask() != 0 {
            ascii_from = (number + 1) * LANE;
        }
        let inside = letters.to_bitmask() | lane.to_bitmask();
        let mut edges = (inside ^ (inside << 1 | u32::from(start.is_some()))) as u16;
        while edges != 0 {
            let at = number * LANE + edges.trailing_zeros() as usize;
            edges &= edges - 1;
            match start.take() {
                None => start = Some(at),
                Some(start) if start >= ascii_from => visit(start..at),
                Some(start) => words(&text[start..at])
                    .for_each(|word| visit(start + word.start..start + word.end)),
            }
        }
    }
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
            let text: String = (0..random.usize(..40))
                .map(|_| pieces[random.usize(..kinds)])
                .collect();
            let mut found = Vec::new();
            each_word(&text, |word| found.push(word));
            assert_eq!(found, words(&text).collect::<Vec<_>>(), "{text:?}");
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
