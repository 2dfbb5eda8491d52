//! Walks JSON text once, checking it as `JSON.parse` would and lending values as they are written.
//!
//! Every command's speed is that of this loop, and on transcripts it is about twice that of
//! serde_json: nothing is unescaped or copied, and strings are crossed 64 bytes at a time.
//! Each method gives `None` where the text is not JSON.
use super::{string, string_end::string_end};

/// Far above what a tool or a model writes.
pub const MAX_DEPTH: usize = 10_000;

#[derive(Default)]
pub struct Scanner<'a> {
    text: &'a str,
    at: usize,
    is_too_deep: bool,
}

pub fn is_valid(text: &str) -> bool {
    let mut scanner = Scanner::new(text);
    scanner.skip().is_some() && scanner.is_at_end()
}

/// Whether it is only for its nesting that the text is not read. That is no damage, and must not be treated as such.
pub fn is_too_deep(text: &str) -> bool {
    let mut scanner = Scanner::new(text);
    scanner.skip();
    scanner.is_too_deep
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str) -> Self {
        Self {
            text,
            ..Self::default()
        }
    }

    pub fn is_at_end(&mut self) -> bool {
        self.peek().is_none()
    }

    /// The first byte of the next token.
    #[inline]
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            match self.byte()? {
                b' ' | b'\t' | b'\n' | b'\r' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    /// The next value, as JSON.
    #[inline]
    pub fn value(&mut self) -> Option<&'a str> {
        let first = self.peek()?;
        let start = self.at;
        match first {
            b'{' | b'[' => self.skip_nested()?,
            _ => self.skip_scalar(first)?,
        }
        self.text.get(start..self.at)
    }

    pub fn skip(&mut self) -> Option<()> {
        self.value().map(drop)
    }

    /// Calls `read`, which must consume the value, with each name of an object. Any other value is skipped.
    #[inline]
    pub fn members(&mut self, mut read: impl FnMut(&str, &mut Self) -> Option<()>) -> Option<()> {
        self.items(b'{', b'}', |scanner| {
            let (key, has_escapes) = scanner.key()?;
            let unescaped = if has_escapes { string(key) } else { None };
            read(unescaped.as_deref().or(key.get(1..key.len() - 1))?, scanner)
        })
    }

    /// As [`Self::members`], for the elements of an array.
    #[inline]
    pub fn elements(&mut self, read: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        self.items(b'[', b']', read)
    }

    #[inline]
    pub(super) fn items(
        &mut self,
        open: u8,
        close: u8,
        mut read: impl FnMut(&mut Self) -> Option<()>,
    ) -> Option<()> {
        if !self.take(open) {
            return self.skip();
        }
        if self.take(close) {
            return Some(());
        }
        loop {
            read(self)?;
            if !self.take(b',') {
                return self.expect(close);
            }
        }
    }

    /// It keeps its own stack, and follows `MAX_DEPTH` levels below where it starts.
    fn skip_nested(&mut self) -> Option<()> {
        let mut close = None;
        let mut outer = Vec::new();
        loop {
            match self.peek()? {
                open @ (b'{' | b'[') => {
                    self.at += 1;
                    let inner = if open == b'{' { b'}' } else { b']' };
                    if !self.take(inner) {
                        outer.extend(close.replace(inner));
                        if outer.len() >= MAX_DEPTH {
                            self.is_too_deep = true;
                            return None;
                        }
                        if open == b'{' {
                            self.key()?;
                        }
                        continue;
                    }
                }
                first => self.skip_scalar(first)?,
            }
            while close.is_some_and(|close| self.take(close)) {
                close = outer.pop();
            }
            let Some(close) = close else { return Some(()) };
            self.expect(b',')?;
            if close == b'}' {
                self.key()?;
            }
        }
    }

    /// A name in its quotes, and whether it has escapes. It takes the colon too.
    #[inline(always)]
    pub(super) fn key(&mut self) -> Option<(&'a str, bool)> {
        self.expect(b'"')?;
        let (end, may_have_escapes) = string_end(self.text.as_bytes(), self.at)?;
        let key = self.text.get(self.at - 1..end)?;
        self.at = end;
        self.expect(b':')?;
        Some((key, may_have_escapes && key.contains('\\')))
    }

    #[inline(always)]
    fn skip_scalar(&mut self, first: u8) -> Option<()> {
        match first {
            b'"' => string_end(self.text.as_bytes(), self.at + 1).map(|(end, _)| self.at = end),
            b't' => self.skip_word("true"),
            b'f' => self.skip_word("false"),
            b'n' => self.skip_word("null"),
            _ => self.skip_number(),
        }
    }

    fn skip_word(&mut self, word: &str) -> Option<()> {
        self.text[self.at..].strip_prefix(word)?;
        self.at += word.len();
        Some(())
    }

    fn skip_number(&mut self) -> Option<()> {
        self.take_adjacent(b"-");
        if !self.take_adjacent(b"0") {
            self.skip_digits()?;
        }
        if self.take_adjacent(b".") {
            self.skip_digits()?;
        }
        if self.take_adjacent(b"eE") {
            self.take_adjacent(b"+-");
            self.skip_digits()?;
        }
        Some(())
    }

    fn skip_digits(&mut self) -> Option<()> {
        let digits = self.text[self.at..]
            .bytes()
            .take_while(u8::is_ascii_digit)
            .count();
        self.at += digits;
        (digits > 0).then_some(())
    }

    #[inline(always)]
    fn expect(&mut self, token: u8) -> Option<()> {
        if self.take(token) { Some(()) } else { None }
    }

    /// Takes the next token, if it is `token`.
    #[inline(always)]
    fn take(&mut self, token: u8) -> bool {
        let is_there = self.byte() == Some(token) || self.peek() == Some(token);
        if is_there {
            self.at += 1;
        }
        is_there
    }

    #[inline(always)]
    fn take_adjacent(&mut self, any_of: &[u8]) -> bool {
        let is_there = self.byte().is_some_and(|byte| any_of.contains(&byte));
        self.at += usize::from(is_there);
        is_there
    }

    #[inline(always)]
    fn byte(&self) -> Option<u8> {
        self.text.as_bytes().get(self.at).copied()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde::de::IgnoredAny;

    use super::Scanner;

    fn descend(scanner: &mut Scanner) -> Option<()> {
        match scanner.peek()? {
            b'[' => scanner.elements(descend),
            _ => scanner.members(|_, scanner| descend(scanner)),
        }
    }

    fn agrees_with_serde(text: &str) -> bool {
        let is_json = serde_json::from_str::<IgnoredAny>(text).is_ok();
        [Scanner::skip, descend].iter().all(|walk| {
            let mut scanner = Scanner::new(text);
            (walk(&mut scanner).is_some() && scanner.is_at_end()) == is_json
        })
    }

    const STRING: &str = r#""(x{0,70}|é|\\\\|\\"|\\[nt/bfr]|\\u(00e9|D83d)){0,12}""#;

    fn json() -> impl Strategy<Value = String> {
        let scalar = prop_oneof![
            STRING,
            r"-?(0|[1-9][0-9]?)(\.[0-9])?([eE][+-]?[0-9])?|true|false|null"
        ];
        scalar.prop_recursive(4, 20, 4, |inner| {
            let member = (STRING, inner.clone()).prop_map(|(key, value)| format!("{key} :{value}"));
            prop_oneof![
                prop::collection::vec(inner, 0..4)
                    .prop_map(|values| format!("[{}]", values.join(", "))),
                prop::collection::vec(member, 0..4)
                    .prop_map(|members| format!("{{{}}}", members.join(","))),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn it_accepts_just_what_serde_json_accepts(
            text in json(),
            place in any::<prop::sample::Index>(),
            damage in r#"[\\"\x00\x1f\t{}\[\],:u0e. -]?"#,
        ) {
            prop_assert!(agrees_with_serde(&text));
            let (at, old) = text.char_indices().nth(place.index(text.chars().count())).unwrap();
            for rest in [&text[at..], &text[at + old.len_utf8()..], ""] {
                let damaged = [&text[..at], &damage, rest].concat();
                prop_assert!(agrees_with_serde(&damaged), "{damaged}");
            }
        }
    }

    #[test]
    fn a_run_of_backslashes_is_paired_wherever_a_block_ends() {
        for (before, backslashes) in
            (0..150).flat_map(|before| (0..70).map(move |run| (before, run)))
        {
            let text = format!("\"{}{}\"", "x".repeat(before), "\\".repeat(backslashes));
            assert!(agrees_with_serde(&text), "{text}");
        }
    }
}
