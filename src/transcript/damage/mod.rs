//! What is wrong with a transcript. `doctor` reports it, and `plan::repair` mends exactly this.
pub mod chain;
pub mod lines;
pub mod thinking;
pub mod tools;

use super::{Branch, End, Form, Role, Transcript};
use crate::support::json;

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
    RefusedThinking,
    LoneSurrogate,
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
    let (torn, other): (Vec<_>, Vec<_>) = transcript
        .unreadable
        .iter()
        .partition(|span| lines::holds_speech(&transcript.bytes[span.start..span.end]));
    found.at_offsets(Flaw::TornMessage, torn.iter().map(|span| span.start));
    found.at_offsets(Flaw::UnreadableLine, other.iter().map(|span| span.start));
    if !is_for_openclaw(transcript, is_indexed) {
        return found.faults;
    }

    let last = transcript.records.len() - 1;
    let is_unended = transcript.form == Form::Lines
        && transcript.records[last].span().end == transcript.bytes.len();
    found.at_records(Flaw::NoFinalNewline, is_unended.then_some(last));
    found.at_records(
        Flaw::NotLines,
        (is_indexed && transcript.form != Form::Lines).then_some(0),
    );
    found.at_records(
        Flaw::NoHeader,
        (transcript.form == Form::Lines && !transcript.has_header()).then_some(0),
    );
    found.at_records(Flaw::NoAnswer, lacks_answer(transcript).then_some(last));
    if let Some(cut) = chain::find(branch) {
        let (flaw, line) = (Flaw::Chain(cut.kind), transcript.line_of(cut.at));
        found.faults.push(Fault {
            flaw,
            line,
            count: cut.messages,
            may_be_in_flight: false,
        });
    } else if branch.end == End::Gap {
        found.at_records(
            Flaw::LostStart,
            chain::opening_answer(branch).map(|position| branch.path[position]),
        );
    }

    let on_branch =
        |positions: Vec<usize>| positions.into_iter().map(|position| branch.path[position]);
    let pairs = tools::BrokenPairs::of(branch);
    found.at_records(Flaw::OrphanResult, on_branch(pairs.orphans));
    for (flaw, is_late) in [(Flaw::UnansweredCall, false), (Flaw::LateResult, true)] {
        let calls = pairs
            .open
            .iter()
            .filter(|call| call.late_result.is_some() == is_late);
        found.at_records(flaw, on_branch(calls.map(|call| call.position).collect()));
    }
    found.at_records(
        Flaw::MalformedCall,
        on_branch(tools::with_malformed_calls(branch)),
    );
    let bad_thinking = thinking::find(branch);
    for flaw in [
        Flaw::UnsignedThinking,
        Flaw::MangledSignature,
        Flaw::RefusedThinking,
    ] {
        found.at_records(
            flaw,
            bad_thinking
                .iter()
                .filter(|(_, its)| *its == flaw)
                .map(|(index, _)| *index),
        );
    }
    found.at_records(Flaw::LoneSurrogate, with_lone_surrogates(branch));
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
    let count = |json: &[u8]| json::lone_surrogates(json).count();
    let is_sent = |&index: &usize| {
        let text = branch.transcript.text(index);
        let in_details = || {
            let twin = json::readable(text);
            let details = json::Object::parse(&twin)?
                .object("message")?
                .get("details")?;
            Some(count(&text[json::span_in(&twin, details)]))
        };
        count(text) > 0 && count(text) > in_details().unwrap_or(0)
    };
    branch
        .context()
        .map(|position| branch.path[position])
        .filter(is_sent)
        .collect()
}

/// The provider's words, in lower case, where it refused the newest request. They are matched, never shown.
pub fn refusal(branch: &Branch) -> Option<String> {
    let answer = branch
        .context()
        .rfind(|&position| branch.record(position).is(Role::Assistant))?;
    branch.record(answer).is_failed.then_some(())?;
    let said = |record: &json::Object| {
        Some(
            record
                .object("message")?
                .string("errorMessage")?
                .to_lowercase(),
        )
    };
    branch.transcript.inspect(branch.path[answer], said)
}

struct Found<'t> {
    transcript: &'t Transcript<'t>,
    faults: Vec<Fault>,
}

impl Found<'_> {
    fn at_records(&mut self, flaw: Flaw, indices: impl IntoIterator<Item = usize>) {
        let records = &self.transcript.records;
        self.at_offsets(
            flaw,
            indices.into_iter().map(|index| records[index].span().start),
        );
    }

    fn at_offsets(&mut self, flaw: Flaw, mut offsets: impl Iterator<Item = usize>) {
        let Some(first) = offsets.next() else { return };
        let transcript = self.transcript;
        let mut later = transcript
            .records
            .iter()
            .rev()
            .take_while(|record| record.span().start > first);
        let may_be_in_flight = match flaw {
            Flaw::NoFinalNewline | Flaw::NoAnswer => true,
            Flaw::UnreadableLine | Flaw::TornMessage => {
                memchr::memchr(b'\n', &transcript.bytes[first..]).is_none()
            }
            Flaw::UnansweredCall => !later.any(|record| record.is(Role::Assistant)),
            _ => false,
        };
        self.faults.push(Fault {
            flaw,
            line: transcript.line_at(first),
            count: 1 + offsets.count(),
            may_be_in_flight,
        });
    }
}
