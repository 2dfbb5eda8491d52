//! What is wrong with a transcript. `doctor` reports it, and `plan::repair` mends exactly this.
pub mod chain;
pub mod class;
pub mod failure;
pub mod lines;
pub mod refusal;
pub mod summary;
pub mod thinking;
pub mod tools;

use super::{Branch, End, Form, Role, Transcript};
use crate::support::json;

/// About 25 pages. Nobody types that much.
const PASTED_TOKENS: u32 = 10_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flaw {
    UnreadableLine,
    /// An unreadable line that holds something the user or the assistant said.
    TornMessage,
    NoFinalNewline,
    NoHeader,
    NotLines,
    NoAnswer,
    Chain(chain::Break),
    /// The first messages are gone, and what is left opens with an answer.
    LostStart,
    OrphanResult,
    UnansweredCall,
    LateResult,
    MalformedCall,
    UnsignedThinking,
    MangledSignature,
    LoneSurrogate,
    /// The rest are only flaws once a provider has refused the history.
    RefusedThinking,
    MissingReasoning,
    /// A call in a reply that was aborted. OpenClaw leaves the reply out, but may send a result.
    AbortedCall,
    RefusedId,
    RefusedName,
    RefusedImage,
    BlankText,
}

/// All of one flaw in one transcript.
#[derive(Debug, Clone, Copy)]
pub struct Fault {
    pub flaw: Flaw,
    /// Of the first.
    pub line: usize,
    /// For a broken chain, the messages that are cut off.
    pub count: usize,
    /// It is at the very end, where a turn that is still running looks the same.
    pub may_be_in_flight: bool,
}

/// `is_indexed`: an entry names the transcript, so OpenClaw will open it whatever it holds.
pub fn find(branch: &Branch, is_indexed: bool) -> Vec<Fault> {
    let transcript = branch.transcript;
    let mut found = Found {
        transcript,
        faults: Vec::new(),
    };
    for span in &transcript.unreadable {
        let is_speech = lines::holds_speech(&transcript.bytes[span.clone()]);
        found.at_offset(
            if is_speech {
                Flaw::TornMessage
            } else {
                Flaw::UnreadableLine
            },
            span.start,
        );
    }
    if !is_for_openclaw(transcript, is_indexed) {
        return found.faults;
    }

    let last = transcript.records.len() - 1;
    if transcript.form == Form::Lines {
        if transcript.records[last].span().end == transcript.bytes.len() {
            found.at(Flaw::NoFinalNewline, last);
        }
        if !transcript.has_header() {
            found.at(Flaw::NoHeader, 0);
        }
    } else if is_indexed {
        found.at(Flaw::NotLines, 0);
    }
    if lacks_answer(transcript) {
        found.at(Flaw::NoAnswer, last);
    }
    if let Some(cut) = chain::find(branch) {
        found.at(Flaw::Chain(cut.kind), cut.at).count = cut.messages;
    } else if branch.end == End::Gap
        && let Some(position) = chain::opening_answer(branch)
    {
        found.at(Flaw::LostStart, branch.path[position]);
    }

    let pairs = tools::BrokenPairs::of(branch);
    for position in pairs.orphans {
        found.at(Flaw::OrphanResult, branch.path[position]);
    }
    for call in pairs.open {
        let flaw = call
            .late_result
            .map_or(Flaw::UnansweredCall, |_| Flaw::LateResult);
        found.at(flaw, branch.path[call.position]);
    }
    for position in tools::with_malformed_calls(branch) {
        found.at(Flaw::MalformedCall, branch.path[position]);
    }
    for (index, flaw) in thinking::find(branch) {
        found.at(flaw, index);
    }
    for index in with_lone_surrogates(branch) {
        found.at(Flaw::LoneSurrogate, index);
    }
    if let Some(refusal) = refusal::Refusal::of(branch) {
        for (position, flaw) in refusal.find(branch) {
            found.at(flaw, branch.path[position]);
        }
    }
    found.faults
}

/// A plain log of messages is sent to no model, so only its lines are judged.
pub fn is_for_openclaw(transcript: &Transcript, is_indexed: bool) -> bool {
    !transcript.records.is_empty()
        && (is_indexed
            || transcript.has_header()
            || transcript.is_linked()
            || transcript.field(0, "type").is_some())
}

/// OpenClaw starts such a file afresh, and what the user said goes with it.
pub fn lacks_answer(transcript: &Transcript) -> bool {
    let holds = |role| transcript.records.iter().any(|record| record.is(role));
    !transcript.is_in_database_format() && holds(Role::User) && !holds(Role::Assistant)
}

/// The indices of the records in the context that would send half a character. `details` are never sent.
pub fn with_lone_surrogates(branch: &Branch) -> Vec<usize> {
    let transcript = branch.transcript;
    let mut indices: Vec<_> = branch.context_indices().collect();
    let starts = indices
        .iter()
        .map(|&it| transcript.records[it].span().start);
    let from = starts.min().unwrap_or(transcript.bytes.len());
    // One search of all is quicker than one of each record, and nearly always ends the matter.
    if json::lone_surrogates(&transcript.bytes[from..])
        .next()
        .is_none()
    {
        return Vec::new();
    }
    indices.retain(|&index| sends_half_a_character(transcript.text(index)));
    indices
}

fn sends_half_a_character(record: &[u8]) -> bool {
    let mut halves = json::lone_surrogates(record).peekable();
    if halves.peek().is_none() {
        return false;
    }
    let twin = json::readable(record);
    let details = json::Object::parse(&twin).and_then(|it| it.object("message")?.get("details"));
    let details = details.map_or(0..0, |details| json::span_in(&twin, details));
    halves.any(|at| !details.contains(&at))
}

/// The indices of the huge messages that people have pasted, where those are most of the context.
pub fn pasted_messages(branch: &Branch) -> Vec<usize> {
    let mut pasted = Vec::new();
    let mut bulk = 0;
    for position in branch.sent() {
        let record = branch.record(position);
        if record.is(Role::User) && record.tokens >= PASTED_TOKENS {
            pasted.push(branch.path[position]);
            bulk += u64::from(record.tokens);
        }
    }
    if bulk > 0 && bulk * 2 < branch.estimated_tokens() {
        pasted.clear();
    }
    pasted
}

struct Found<'t> {
    transcript: &'t Transcript<'t>,
    faults: Vec<Fault>,
}

impl Found<'_> {
    fn at(&mut self, flaw: Flaw, index: usize) -> &mut Fault {
        self.at_offset(flaw, self.transcript.records[index].span().start)
    }

    fn at_offset(&mut self, flaw: Flaw, offset: usize) -> &mut Fault {
        let known = self.faults.iter().position(|fault| fault.flaw == flaw);
        let at = known.unwrap_or(self.faults.len());
        if known.is_none() {
            let Transcript { records, bytes, .. } = self.transcript;
            let mut later = records
                .iter()
                .rev()
                .take_while(|it| it.span().start > offset);
            let may_be_in_flight = match flaw {
                Flaw::NoFinalNewline | Flaw::NoAnswer => true,
                Flaw::UnreadableLine | Flaw::TornMessage => !bytes[offset..].contains(&b'\n'),
                Flaw::UnansweredCall => !later.any(|record| record.is(Role::Assistant)),
                _ => false,
            };
            self.faults.push(Fault {
                flaw,
                line: self.transcript.line_at(offset),
                count: 0,
                may_be_in_flight,
            });
        }
        self.faults[at].count += 1;
        &mut self.faults[at]
    }
}
