//! Finds messages that the walk from the leaf no longer reaches, and tells them from a branch left on purpose.

use crate::{
    support::json::Object,
    transcript::{Branch, End, Id, Kind, Record, Role, Transcript},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Break {
    Gap,
    Cycle,
    /// A `parentId` of null in the middle of a conversation.
    NewRoot,
    /// No `parentId` at all: 2026.4 stops there, and later versions read on.
    NoParent,
}

pub struct ChainCut {
    pub kind: Break,
    /// The index of the record whose parent is at fault.
    pub at: usize,
    pub messages: usize,
}

pub fn find(branch: &Branch) -> Option<ChainCut> {
    let transcript = branch.transcript;
    let (&root, &earliest) = branch.path.first().zip(branch.path.iter().min())?;

    let (kind, at) = match branch.end {
        End::Cycle => (Break::Cycle, earliest),
        End::Gap => (Break::Gap, root),
        End::Root if !transcript.is_linked() => return None,
        End::Root if is_stray_root(branch, root) => (Break::NewRoot, root),
        End::Root if transcript.is_in_database_format() => return None,
        End::Root => (
            Break::NoParent,
            *branch.path[1..]
                .iter()
                .rfind(|&&index| lacks_parent(branch, index))?,
        ),
    };
    let messages = transcript.messages_before(if kind == Break::NoParent {
        at
    } else {
        earliest
    });
    (messages > 0 || kind == Break::Cycle).then_some(ChainCut { kind, at, messages })
}

/// The position of an assistant message that opens the context, which providers refuse.
pub fn opening_answer(branch: &Branch) -> Option<usize> {
    let first = branch
        .context()
        .find(|&position| !branch.record(position).is(Role::ToolResult))?;
    // OpenClaw also notes what it has delivered to a chat as an assistant message, and never sends that.
    let is_note =
        |record: &Object| Some(record.object("message")?.string("provider")? == "openclaw");
    let is_sent = || branch.transcript.inspect(branch.path[first], is_note) != Some(true);
    let has_ids = branch.transcript.is_linked();
    (has_ids && branch.boundary.is_none() && branch.record(first).is(Role::Assistant) && is_sent())
        .then_some(first)
}

pub fn lacks_parent(branch: &Branch, index: usize) -> bool {
    let record = &branch.transcript.records[index];
    record.parent == Id::ABSENT && record.id.is_set() && record.kind != Kind::Unknown
}

/// OpenClaw starts a second root itself when it rewinds, retries a first message, or appends a rewritten copy.
fn is_stray_root(branch: &Branch, root: usize) -> bool {
    let transcript = branch.transcript;
    let before = &transcript.records[..root];
    let first_before = before.iter().position(Record::is_message);
    let first_now = branch.messages().next().map(|at| branch.path[at]);
    matches!(
        transcript.records[root].kind,
        Kind::Message(_) | Kind::Setting
    ) && !transcript.records[root].is_side
        && before.iter().any(|record| record.is(Role::Assistant))
        && !before.iter().any(|record| record.kind == Kind::Leaf)
        && identity(transcript, first_before) != identity(transcript, first_now)
}

/// A job asks the same each time, so the words alone make no copy.
fn identity(transcript: &Transcript, index: Option<usize>) -> Option<(String, Option<Id>)> {
    let sent = transcript.inspect(index?, |it| {
        Some(Id::of(it.object("message")?.get("timestamp")))
    });
    Some((transcript.said(index?), sent))
}
