//! Edits JSON by replacing spans, so that all other bytes stay as they are.
use std::{
    io::{self, Write},
    ops::Range,
};

use super::{Member, Object, encode};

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
            self.edits.push((span_in(self.text, part), json));
        }
    }

    pub fn retain_elements(&mut self, elements: &[&str], keep: impl Fn(usize) -> bool) {
        let spans: Vec<_> = elements
            .iter()
            .map(|element| span_in(self.text, element))
            .collect();
        self.retain(&spans, keep);
    }

    /// Sets members to JSON values, or removes those given `None`. Call it once for an object.
    pub fn update<N: AsRef<str>, V: AsRef<str>>(
        &mut self,
        object: &Object,
        changes: &[(N, Option<V>)],
    ) {
        let changes = || {
            changes
                .iter()
                .map(|(name, value)| (name.as_ref(), value.as_ref().map(V::as_ref)))
        };
        let by_name: foldhash::HashMap<_, _> = changes().collect();
        let stays = |at: usize| !matches!(by_name.get(&*object.members[at].name), Some(None));
        let spans: Vec<_> = object
            .members
            .iter()
            .map(|member| self.span_of(member))
            .collect();
        self.retain(&spans, stays);
        for member in &object.members {
            if let Some(Some(value)) = by_name.get(&*member.name) {
                self.replace(member.value, *value);
            }
        }

        let present: foldhash::HashSet<_> =
            object.members.iter().map(|member| &*member.name).collect();
        let open = span_in(self.text, object.text).start + 1;
        let (indent, colon) = self.layout(object);
        let mut needs_comma = (0..spans.len()).any(stays);
        let end = spans.last().map_or(open, |span| span.end);
        for (name, value) in changes().filter(|(name, _)| !present.contains(name)) {
            let Some(value) = value else { continue };
            let separator = if std::mem::replace(&mut needs_comma, true) {
                [",", indent]
            } else {
                ["", ""]
            };
            self.edits.push((
                end..end,
                [separator[0], separator[1], &encode(name), colon, value].concat(),
            ));
        }
    }

    /// The white space before a key and the text between a key and its value.
    fn layout(&self, object: &Object) -> (&'a str, &'a str) {
        object.members.first().map_or(("", ":"), |first| {
            let (key, value) = (
                span_in(self.text, first.key),
                span_in(self.text, first.value),
            );
            (
                &self.text[span_in(self.text, object.text).start + 1..key.start],
                &self.text[key.end..value.start],
            )
        })
    }

    fn span_of(&self, member: &Member) -> Range<usize> {
        span_in(self.text, member.key).start..span_in(self.text, member.value).end
    }

    /// Removes items of a list, each with one comma.
    fn retain(&mut self, spans: &[Range<usize>], keep: impl Fn(usize) -> bool) {
        let mut any_kept = false;
        for (at, span) in spans.iter().enumerate() {
            if keep(at) {
                any_kept = true;
            } else if any_kept {
                self.edits
                    .push((spans[at - 1].end..span.end, String::new()));
            } else {
                self.edits.push((
                    span.start..spans.get(at + 1).map_or(span.end, |next| next.start),
                    String::new(),
                ));
            }
        }
    }

    /// `original` is the text itself, or the bytes it is the readable twin of.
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
