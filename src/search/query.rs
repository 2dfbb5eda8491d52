//! What is looked for, and where a text has it.
use std::ops::Range;

use foldhash::HashMap;
use regex::{Regex, RegexBuilder};

use super::words::{Stems, each_word, folded, is_unspaced, spaced, words};
use crate::support::error::{Problem, Result};

/// A word has one bit for each.
const MOST_TERMS: usize = 128;
/// Longer runs of letters are data, and have no stem.
const LONGEST_WORD_BYTES: usize = 60;
const MOST_REMEMBERED_WORDS: usize = 20_000;

enum Term {
    Word(String, Box<Stems>),
    /// One character of an unspaced script, or two in a row.
    Characters(String),
    Literal(Regex),
}

pub struct Query {
    terms: Vec<Term>,
    /// As [`spaced`] writes them. A hit holds them all.
    phrases: Vec<String>,
    /// The shell has taken the quotes off a lone argument, which may or may not be meant as a phrase.
    likely_phrase: Option<String>,
    /// Whether a term has this [`start_of`]. Stems keep two letters, so few words need a closer look.
    starts: Box<[bool; 1 << 16]>,
    has_characters: bool,
}

/// A place in a text that has a term.
pub struct Match {
    pub span: Range<usize>,
    pub term: usize,
    /// It shares a stem only in a language other than English, which in an English text is chance.
    pub is_loose: bool,
}

impl Query {
    pub fn parse(arguments: &[String]) -> Result<Self> {
        let text = arguments.join(" ").replace(['“', '”'], "\"");
        let mut query = Self::of(Vec::new());
        let mut spans = words(&text).peekable();
        let mut pair_end = 0;
        while let Some(span) = spans.next() {
            if !text[span.clone()].starts_with(is_unspaced) {
                query.add_word(&text[span]);
            } else if let Some(next) = spans.peek().filter(|next| {
                next.start == span.end && text[next.start..].starts_with(is_unspaced)
            }) {
                pair_end = next.end;
                query.add_characters(&text[span.start..next.end]);
            } else if pair_end != span.end {
                query.add_characters(&text[span]);
            }
        }
        if query.terms.is_empty() {
            return Err(
                Problem::wrong_call("there is no word to look for").hint("give letters or digits")
            );
        }
        if query.terms.len() > MOST_TERMS {
            return Err(Problem::wrong_call(format!(
                "a search may have {MOST_TERMS} different words at most"
            ))
            .hint("give the rarest of them"));
        }
        let pieces: Vec<_> = text.split('"').collect();
        let quoted = pieces[..pieces.len() - 1].iter().skip(1).step_by(2);
        query.phrases = quoted.map(|phrase| spaced(phrase)).collect();
        if arguments.len() == 1 && query.terms.len() > 1 {
            query.likely_phrase = Some(spaced(&text));
        }
        Ok(query)
    }

    /// For `--grep`: just this text, in any letter case.
    pub fn literal(text: &str) -> Result<Self> {
        let pattern = RegexBuilder::new(&regex::escape(text))
            .case_insensitive(true)
            .build();
        let pattern = pattern.map_err(|_| {
            Problem::wrong_call("the text for --grep is too long").hint("give a part of it")
        })?;
        Ok(Self::of(vec![Term::Literal(pattern)]))
    }

    fn of(terms: Vec<Term>) -> Self {
        Self {
            terms,
            phrases: Vec::new(),
            likely_phrase: None,
            starts: Box::new([false; 1 << 16]),
            has_characters: false,
        }
    }

    fn add_word(&mut self, word: &str) {
        let stems = Stems::of(word);
        let is_known = |term: &Term| matches!(term, Term::Word(_, known) if known.first_shared(&stems) == Some(0));
        if self.terms.len() > MOST_TERMS || self.terms.iter().any(is_known) {
            return;
        }
        let word = folded(word);
        match *word.as_bytes() {
            [only] => (0..=u8::MAX).for_each(|next| self.starts[start_of(&[only, next])] = true),
            _ => self.starts[start_of(word.as_bytes())] = true,
        }
        self.terms.push(Term::Word(word, Box::new(stems)));
    }

    fn add_characters(&mut self, characters: &str) {
        self.has_characters = true;
        if !self
            .terms
            .iter()
            .any(|term| matches!(term, Term::Characters(known) if known == characters))
        {
            self.terms.push(Term::Characters(characters.to_owned()));
        }
    }

    pub fn term_count(&self) -> usize {
        self.terms.len()
    }

    /// `None` where the text lacks a quoted phrase; else whether it has the likely one.
    pub fn phrases_in(&self, text: &str, has_every_term: bool) -> Option<bool> {
        let likely = self.likely_phrase.as_ref().filter(|_| has_every_term);
        if self.phrases.is_empty() && likely.is_none() {
            return Some(false);
        }
        let text = spaced(text);
        if !self
            .phrases
            .iter()
            .all(|phrase| text.contains(phrase.as_str()))
        {
            return None;
        }
        Some(likely.is_some_and(|phrase| text.contains(phrase.as_str())))
    }
}

/// The first two bytes, the same in either case.
fn start_of(bytes: &[u8]) -> usize {
    let pair = [0, 1].map(|at| bytes.get(at).copied().unwrap_or(0));
    usize::from(u16::from_le_bytes(pair) | 0x2020)
}

/// Finds a query's terms. It remembers the words that it has stemmed.
pub struct Matcher<'q> {
    query: &'q Query,
    /// The terms that a word matches closely, and those that it matches loosely.
    known: HashMap<String, [u128; 2]>,
}

impl<'q> Matcher<'q> {
    pub fn new(query: &'q Query) -> Self {
        Self {
            query,
            known: HashMap::default(),
        }
    }

    /// In the text's order.
    pub fn matches(&mut self, text: &str) -> Vec<Match> {
        let mut found = Vec::new();
        self.each_match(text, |one| found.push(one));
        found
    }

    pub fn each_match(&mut self, text: &str, mut found: impl FnMut(Match)) {
        if let [Term::Literal(pattern)] = &self.query.terms[..] {
            return pattern
                .find_iter(text)
                .for_each(|place| push(&mut found, place.range(), [1, 0]));
        }
        let starts = &self.query.starts;
        let may_match = |word: &[u8]| starts[start_of(word)];
        each_word(text, may_match, |span| {
            if text[span.clone()].starts_with(is_unspaced) {
                self.match_characters(text, span.start, &mut found);
            } else {
                push(&mut found, span.clone(), self.terms_of(&text[span]));
            }
        });
    }

    fn match_characters(&self, text: &str, start: usize, found: &mut impl FnMut(Match)) {
        if !self.query.has_characters {
            return;
        }
        for (number, term) in self.query.terms.iter().enumerate() {
            if let Term::Characters(characters) = term
                && text[start..].starts_with(characters.as_str())
            {
                push(found, start..start + characters.len(), [1 << number, 0]);
            }
        }
    }

    fn terms_of(&mut self, word: &str) -> [u128; 2] {
        if let Some(terms) = self.known.get(word) {
            return *terms;
        }
        let bare = folded(word);
        let mut stems = None;
        let mut terms = [0; 2];
        for (number, term) in self.query.terms.iter().enumerate() {
            let Term::Word(wanted, wanted_stems) = term else {
                continue;
            };
            let language = if *wanted == bare {
                Some(0)
            } else if word.len() <= LONGEST_WORD_BYTES
                && wanted.chars().take(2).eq(bare.chars().take(2))
            {
                stems
                    .get_or_insert_with(|| Stems::of(word))
                    .first_shared(wanted_stems)
            } else {
                None
            };
            if let Some(language) = language {
                terms[language.min(1)] |= 1 << number;
            }
        }
        if self.known.len() < MOST_REMEMBERED_WORDS && word.len() <= LONGEST_WORD_BYTES {
            self.known.insert(word.to_owned(), terms);
        }
        terms
    }
}

fn push(found: &mut impl FnMut(Match), span: Range<usize>, [close, loose]: [u128; 2]) {
    let mut terms = close | loose;
    while terms != 0 {
        let term = terms.trailing_zeros() as usize;
        terms &= terms - 1;
        found(Match {
            span: span.clone(),
            term,
            is_loose: close & (1 << term) == 0,
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn query(text: &str) -> Query {
        Query::parse(&[text.to_owned()]).unwrap()
    }

    fn found<'t>(words: &str, text: &'t str) -> Vec<&'t str> {
        let matches = Matcher::new(&query(words)).matches(text);
        matches.into_iter().map(|found| &text[found.span]).collect()
    }

    #[test]
    fn case_accents_and_endings_do_not_matter() {
        assert_eq!(
            found("arbol BOOKING", "Árboles I booked, a boot"),
            ["Árboles", "booked"]
        );
        assert_eq!(found("b", "plan B, b2 or—b"), ["B", "b"]);
        assert_eq!(found("dia", "un Día"), ["Día"]);
        assert_eq!(found("café strasse", "CAFE, Straße"), ["CAFE", "Straße"]);
    }

    #[test]
    fn chinese_matches_by_pairs_and_a_lone_character_by_itself() {
        assert_eq!(found("护照号码", "我的护照丢了,号称"), ["护照"]);
        assert_eq!(found("猫", "小猫咪"), ["猫"]);
    }

    #[test]
    fn a_quoted_phrase_must_be_there_whole() {
        let query = query(r#"key "blue door""#);
        assert!(query.phrases_in("the Blue\ndoor.", false).is_some());
        assert!(
            query
                .phrases_in("the door is blue; blue doors", true)
                .is_none()
        );
    }
}
