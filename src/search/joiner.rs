//! Joins the copies of a session, and tells which of their records are one message.
//!
//! A rewrite may slim a message, mask a part of it or give it another id, but keeps its own time.
use std::io::Write;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{
    message::{self, Detail, Parsed, Speaker},
    view::{Message, View},
};
use crate::{
    support::{
        error::{Problem, Result},
        json,
        spool::{Spool, in_spool},
    },
    transcript::{Branch, Form, Transcript},
};

/// Of a megabyte each. Their text waits in memory.
const STRETCHES_AT_ONCE: usize = 16;

/// One record of a copy.
enum Line {
    /// An earlier copy has the very same bytes, which are the message of this number, with so much text.
    Known(usize, usize),
    /// With the hash of its bytes, where lines are remembered.
    New(Option<u64>, Parsed),
}

pub struct Joiner {
    detail: Detail,
    messages: Vec<Message>,
    texts: Spool,
    text_bytes: usize,
    ids: Vec<(u64, usize)>,
    /// Saves parsing what copies share. `None` where there is only one.
    by_line: Option<HashMap<u64, (usize, usize)>>,
    by_time_and_id: HashMap<u64, usize>,
    /// The first message of each content, and the repeats after it.
    by_time_and_content: HashMap<u64, (usize, Vec<usize>)>,
    /// `None` where several share it.
    by_time: HashMap<u64, Option<usize>>,
    /// Counts the transcripts read, from 1.
    copy: usize,
    /// The number of this copy's previous message.
    previous: Option<usize>,
}

impl Joiner {
    pub fn new(detail: Detail, has_several_copies: bool) -> Self {
        Self {
            detail,
            messages: Vec::new(),
            texts: Spool::default(),
            text_bytes: 0,
            ids: Vec::new(),
            by_line: has_several_copies.then(HashMap::default),
            by_time_and_id: HashMap::default(),
            by_time_and_content: HashMap::default(),
            by_time: HashMap::default(),
            copy: 0,
            previous: None,
        }
    }

    /// Gives the copy's digests.
    pub fn add(&mut self, source: usize, bytes: &[u8], marks_context: bool) -> Result<Vec<String>> {
        let bytes = json::without_bom(bytes);
        let mut context = HashSet::default();
        if marks_context {
            let transcript = Transcript::read(bytes)?;
            let branch = Branch::of(&transcript);
            context.extend(
                branch
                    .context_indices()
                    .map(|index| transcript.records[index].span().start),
            );
        }
        self.copy += 1;
        self.previous = None;
        let mut digests = Vec::new();
        // Whose reset it is shows only in the record after it.
        let mut reset: Option<Parsed> = None;
        let mut stretches = Form::records_by_stretch(bytes)?.into_iter().peekable();
        while stretches.peek().is_some() {
            let some: Vec<_> = stretches.by_ref().take(STRETCHES_AT_ONCE).collect();
            let read: Vec<Vec<_>> = some
                .into_par_iter()
                .map(|spans| {
                    spans
                        .filter_map(|span| Some((span.start, self.read(&bytes[span])?)))
                        .collect()
                })
                .collect();
            self.reserve(read.iter().flatten().map(|(_, line)| line));
            for (start, line) in read.into_iter().flatten() {
                let (role, time) = match line {
                    Line::New(_, parsed) if parsed.role == Speaker::Digest => {
                        digests.push(parsed.text);
                        continue;
                    }
                    Line::Known(number, _) => {
                        (self.messages[number].role, self.messages[number].time)
                    }
                    Line::New(_, ref parsed) => (parsed.role, parsed.time),
                };
                if let Some(mut reset) = reset.take().filter(|_| role != Speaker::Padding) {
                    // A rewrite may have given it a later time.
                    reset.time = reset.time.min(time);
                    self.join(source, reset)?;
                }
                match line {
                    Line::New(_, parsed) if role == Speaker::Reset => reset = Some(parsed),
                    _ if role == Speaker::Padding => {}
                    line => {
                        let number = self.join_line(source, line)?;
                        self.messages[number].in_context |= context.contains(&start);
                    }
                }
            }
        }
        if let Some(reset) = reset {
            self.join(source, reset)?;
        }
        Ok(digests)
    }

    /// Growing step by step would move what is there several times.
    fn reserve<'l>(&mut self, lines: impl Iterator<Item = &'l Line>) {
        let new = lines.filter(|line| matches!(line, Line::New(..))).count();
        self.messages.reserve(new);
        self.by_time.reserve(new);
        self.by_time_and_id.reserve(new);
        self.by_time_and_content.reserve(new);
    }

    fn read(&self, record: &[u8]) -> Option<Line> {
        if message::is_skipped(record, self.detail) {
            return None;
        }
        let mut hash = None;
        if let Some(by_line) = &self.by_line
            && let Some(&(number, text_bytes)) = by_line.get(hash.insert(xxh3_64(record)))
        {
            return Some(Line::Known(number, text_bytes));
        }
        Some(Line::New(hash, message::parse(record, self.detail)?))
    }

    fn join_line(&mut self, source: usize, line: Line) -> Result<usize> {
        match line {
            Line::Known(number, text_bytes) => {
                self.note_seen(number, source, text_bytes);
                Ok(number)
            }
            Line::New(hash, parsed) => {
                // Without either, the same bytes again are the same words said again.
                let is_unique = parsed.id.is_some() || parsed.is_time_its_own;
                let text_bytes = parsed.text.len();
                let number = self.join(source, parsed)?;
                if is_unique && let Some((by_line, hash)) = self.by_line.as_mut().zip(hash) {
                    by_line.insert(hash, (number, text_bytes));
                }
                Ok(number)
            }
        }
    }

    fn join(&mut self, source: usize, parsed: Parsed) -> Result<usize> {
        let time = xxh3_64_with_seed(&parsed.time.0.to_le_bytes(), parsed.role as u64);
        let content = xxh3_64_with_seed(&parsed.content.to_le_bytes(), time);
        let id = parsed.id.as_ref().map(|id| xxh3_64(id.as_bytes()));
        let by_id = id.and_then(|id| self.by_time_and_id.get(&(time ^ id)).copied());
        let known = by_id.or_else(|| self.without_id(&parsed, time, content));
        let number = known.unwrap_or(self.messages.len());
        if known.is_none() {
            self.by_time
                .entry(time)
                .and_modify(|only| *only = None)
                .or_insert(Some(number));
            let after = self.previous.map(|previous| self.messages[previous].order);
            let mut made_up = String::new();
            if id.is_none() {
                made_up = self.made_up_id(content);
                self.ids.push((xxh3_64(made_up.as_bytes()), number));
            }
            self.messages.push(Message {
                id: made_up,
                role: parsed.role,
                time: parsed.time,
                sender: parsed.sender,
                is_prompt: parsed.is_prompt,
                in_context: false,
                source,
                is_excerpt: false,
                number,
                order: parsed.time.max(after.unwrap_or_default()),
                last_seen_in: 0,
                text: 0..0,
                said_bytes: 0,
            });
        }
        let (first, repeats) = self
            .by_time_and_content
            .entry(content)
            .or_insert((number, Vec::new()));
        if number > *repeats.last().unwrap_or(first) {
            repeats.push(number);
        }
        let message = &mut self.messages[number];
        if let Some((hash, id)) = id.zip(parsed.id) {
            self.by_time_and_id.insert(time ^ hash, number);
            self.ids.push((hash, number));
            message.id = id;
        }
        if parsed.text.len() > message.text.len() {
            in_spool(self.texts.write_all(parsed.text.as_bytes()))?;
            message.text = self.text_bytes..self.text_bytes + parsed.text.len();
            message.said_bytes = parsed.said_bytes;
            self.text_bytes = message.text.end;
        }
        self.note_seen(number, source, parsed.text.len());
        Ok(number)
    }

    /// For a record without an id: one that a later run finds again.
    fn made_up_id(&self, content: u64) -> String {
        let known = self.by_time_and_content.get(&content);
        let repeats = known.map_or(0, |(_, repeats)| repeats.len() + 1);
        format!("{:08x}", content.wrapping_add(repeats as u64) as u32)
    }

    /// The known message that this one is, under another id or with none.
    fn without_id(&self, parsed: &Parsed, time: u64, content: u64) -> Option<usize> {
        // Where the time does not tell a repeat from a copy, the order has to.
        let from = self
            .previous
            .filter(|_| !parsed.is_time_its_own)
            .map_or(0, |previous| previous + 1);
        if let Some((first, repeats)) = self.by_time_and_content.get(&content) {
            let next_repeat = repeats.get(repeats.partition_point(|&number| number < from));
            return Some(first)
                .filter(|&&first| first >= from)
                .or(next_repeat)
                .copied();
        }
        let only = (*self.by_time.get(&time)?)?;
        // The results of one round of calls share a time, and are told apart by their calls.
        let may_be_edited = parsed.is_time_its_own && parsed.role != Speaker::ToolResult;
        Some(only).filter(|&only| may_be_edited && self.messages[only].last_seen_in != self.copy)
    }

    fn note_seen(&mut self, number: usize, source: usize, text_bytes: usize) {
        let message = &mut self.messages[number];
        message.last_seen_in = self.copy;
        if text_bytes == message.text.len() {
            message.source = source;
        }
        self.previous = Some(number);
    }

    pub fn finish(mut self, problems: Vec<Problem>) -> Result<View> {
        self.messages.sort_by_key(|message| message.order);
        self.messages
            .dedup_by(|a, b| a.role == Speaker::Reset && b.role == Speaker::Reset);
        Ok(View {
            messages: self.messages,
            problems,
            texts: in_spool(self.texts.finish())?,
            excerpts: String::new(),
            ids: self.ids,
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn said(id: &str, time: i64, text: &str) -> Value {
        json!({"type": "message", "id": id, "message": {"role": "user", "content": text, "timestamp": time}})
    }

    fn joined(copies: &[&[Value]]) -> View {
        let mut joiner = Joiner::new(Detail::Full, true);
        for (source, records) in copies.iter().enumerate() {
            let lines: String = records.iter().map(|record| format!("{record}\n")).collect();
            joiner.add(source, lines.as_bytes(), false).unwrap();
        }
        joiner.finish(Vec::new()).unwrap()
    }

    fn texts(view: &View) -> Vec<&str> {
        view.messages
            .iter()
            .map(|message| view.text(message))
            .collect()
    }

    #[test]
    fn a_message_is_found_under_each_id_that_it_has_had() {
        let view = joined(&[
            &[said("a", 1, "one"), said("b", 2, "the whole of two")],
            &[said("x", 2, "the … of two"), said("a", 3, "three")],
        ]);
        assert_eq!(texts(&view), ["one", "the whole of two", "three"]);
        assert_eq!(view.find("b").unwrap().id, "x");
        assert_eq!(view.find("b").unwrap().source, 0);
    }

    #[test]
    fn words_that_were_said_twice_stay_twice_without_ids_or_times() {
        let [ok, go, stop] =
            ["ok", "go", "stop"].map(|text| json!({"role": "user", "content": text}));
        let view = joined(&[&[ok.clone(), ok.clone(), go.clone()], &[go, ok, stop]]);
        assert_eq!(texts(&view), ["ok", "ok", "go", "ok", "stop"]);
        let ids: HashSet<_> = view.messages.iter().map(|message| &message.id).collect();
        assert_eq!(ids.len(), 5);
    }

    #[test]
    fn the_plugins_reset_hides_nothing_and_a_persons_does() {
        let reset =
            |time: i64| json!({"type": "reset", "id": format!("r{time}"), "timestamp": time});
        let padding = json!({"type": "custom", "customType": "ocm-padding", "id": "p"});
        let mut view = joined(&[
            &[
                said("a", 1, "before"),
                reset(2),
                said("b", 3, "trimmed"),
                said("c", 4, "kept"),
            ],
            &[reset(9), padding, said("x", 4, "kept")],
        ]);
        view.leave_out_what_was_reset();
        assert_eq!(texts(&view), ["trimmed", "kept"]);
    }

    #[test]
    fn any_overlapping_stretches_of_a_chat_join_into_that_chat() {
        let mut random = fastrand::Rng::with_seed(15);
        for _ in 0..200 {
            let words: Vec<_> = (0..20)
                .map(|_| ["ok", "yes", "no"][random.usize(..3)])
                .collect();
            let mut copies = vec![(0, 11), (random.usize(..=11), 20)];
            copies.extend((0..3).map(|_| (random.usize(..10), random.usize(10..=20))));
            random.shuffle(&mut copies);
            let copies: Vec<Vec<_>> = copies
                .into_iter()
                .map(|(from, to)| {
                    let naming = random.u8(..2);
                    (from..to)
                        .map(|at| said(&format!("{naming}-{at}"), at as i64 + 1, words[at]))
                        .collect()
                })
                .collect();
            let view = joined(&copies.iter().map(Vec::as_slice).collect::<Vec<_>>());
            assert_eq!(texts(&view), words);
        }
    }
}
