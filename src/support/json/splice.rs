//! Edits JSON by replacing spans, so that all other bytes stay as they are.
use std::{
    io::{self, Write},
    ops::Range,
};

use indexmap::IndexMap;

use super::{Object, encode};

/// Where `part`, a slice of `whole`, lies in it.
pub fn span_in(whole: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
}

/// Pending replacements in one text. Where two overlap, the outer one wins.
pub struct Splices<'a> {
    text: &'a str,
    edits: Vec<(Range<usize>, String)>,
}

impl<'a> Splices<'a> {
    pub fn new(text: &'a str) -> Self {
        Self {
            text,
            edits: Vec::new(),
        }
    }

    pub fn count(&self) -> usize {
        self.edits.len()
    }

    /// Replaces `part`, a slice of the text, with `json`.
    pub fn replace(&mut self, part: &str, json: impl Into<String>) {
        let json = json.into();
        if part != json {
            self.edits.push((self.span(part), json));
        }
    }

    pub fn retain_elements(&mut self, elements: &[&str], keep: impl Fn(usize) -> bool) {
        let spans: Vec<_> = elements.iter().map(|element| self.span(element)).collect();
        self.retain(&spans, keep);
    }

    /// Sets members to JSON values, or removes those given `None`. Call it once for an object.
    pub fn update<N: AsRef<str>, V: AsRef<str>>(
        &mut self,
        object: &Object,
        changes: &[(N, Option<V>)],
    ) {
        let mut changes: IndexMap<_, _, foldhash::fast::RandomState> = changes
            .iter()
            .map(|(name, value)| (name.as_ref(), value.as_ref().map(V::as_ref)))
            .collect();
        let mut spans = Vec::new();
        let mut stays = Vec::new();
        for member in &object.members {
            spans.push(self.span(member.key).start..self.span(member.value).end);
            let change = changes.get(&*member.name);
            stays.push(change != Some(&None));
            if let Some(Some(value)) = change {
                self.replace(member.value, *value);
            }
        }
        self.retain(&spans, |at| stays[at]);
        for member in &object.members {
            if let Some(change) = changes.get_mut(&*member.name) {
                *change = None;
            }
        }

        // New members are laid out like the first.
        let open = self.span(object.text).start + 1;
        let (indent, colon) = object.members.first().map_or(("", ":"), |first| {
            let key = self.span(first.key);
            (
                &self.text[open..key.start],
                &self.text[key.end..self.span(first.value).start],
            )
        });
        let end = spans.last().map_or(open, |span| span.end);
        let mut needs_comma = stays.contains(&true);
        for (name, value) in changes {
            let Some(value) = value else { continue };
            if needs_comma {
                self.edits.push((end..end, format!(",{indent}")));
            }
            self.edits.push((end..end, encode(name) + colon + value));
            needs_comma = true;
        }
    }

    fn span(&self, part: &str) -> Range<usize> {
        span_in(self.text, part)
    }

    /// Removes items of a list, each with one comma.
    fn retain(&mut self, spans: &[Range<usize>], keep: impl Fn(usize) -> bool) {
        let mut any_kept = false;
        for (at, span) in spans.iter().enumerate() {
            let gone = if keep(at) {
                any_kept = true;
                continue;
            } else if any_kept {
                spans[at - 1].end..span.end
            } else {
                span.start..spans.get(at + 1).map_or(span.end, |next| next.start)
            };
            self.edits.push((gone, String::new()));
        }
    }

    /// `original` is the text itself, or the bytes that `readable` made it from.
    pub fn write_to(mut self, original: &[u8], out: &mut impl Write) -> io::Result<()> {
        self.edits
            .sort_by_key(|(span, _)| (span.start, std::cmp::Reverse(span.end)));
        let mut copied = 0;
        for (span, json) in &self.edits {
            if span.start >= copied {
                out.write_all(&original[copied..span.start])?;
                out.write_all(json.as_bytes())?;
                copied = span.end;
            }
        }
        out.write_all(&original[copied..])
    }

    pub fn apply(self, original: &[u8]) -> Vec<u8> {
        let mut edited = Vec::new();
        self.write_to(original, &mut edited)
            .expect("a Vec takes every write");
        edited
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_update_keeps_the_layout_and_every_other_byte() {
        let text = "{\n \"a\": 1,\n \"b\": [ 2 ],\n \"c\": 3\n}";
        let mut splices = Splices::new(text);
        let changes = [("a", None), ("c", Some("4")), ("d", Some("5")), ("e", None)];
        splices.update(&Object::parse(text).unwrap(), &changes);
        let edited = "{\n \"b\": [ 2 ],\n \"c\": 4,\n \"d\": 5\n}";
        assert_eq!(splices.apply(text.as_bytes()), edited.as_bytes());
    }
}
