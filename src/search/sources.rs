//! Reads the copies of a session, oldest first.
use super::copies::{Conversation, Place};
use crate::{
    history::{
        backups,
        item::{Item, Part, PartRole},
        packs,
    },
    openclaw::store::{FileKind, INDEX_NAME, files, unpacked},
    support::{
        error::{At, Problem, Result},
        paths::name_of,
    },
};

/// Several files of this size are packed with a window that is too large to hold one for each core.
const LARGE_PART_BYTES: u64 = 2 << 20;

fn holds_messages(item: &Item, part: &Part) -> bool {
    let kind = match part.role {
        PartRole::Main => item.leftover.or(Some(FileKind::Transcript)),
        PartRole::Side => FileKind::of(name_of(&part.path), INDEX_NAME),
        _ => None,
    };
    kind.is_some_and(FileKind::holds_conversation)
}

impl Conversation<'_> {
    /// Whether to read it with no other beside it.
    pub(super) fn needs_much_memory(&self) -> bool {
        let mut sizes = Vec::new();
        for place in self.places() {
            match place {
                Place::Archived(_, item) => {
                    let parts = item
                        .parts
                        .iter()
                        .filter(|part| part.role == PartRole::Main || holds_messages(item, part));
                    sizes.extend(parts.map(|part| part.content.bytes));
                }
                Place::Backup(change) => sizes.push(change.backup.content.bytes),
                _ => {}
            }
        }
        sizes.len() > 1 && sizes.iter().any(|&bytes| bytes > LARGE_PART_BYTES)
    }

    /// Calls `visit` with the number and the text of each copy. One that cannot be read spoils no other.
    pub(super) fn read_each(
        &self,
        mut visit: impl FnMut(usize, &[u8]) -> Result<()>,
    ) -> Vec<Problem> {
        let state = &self.stored.inventory.state;
        let mut problems = Vec::new();
        let mut packs = packs::PackReader::default();
        let wanted = self.places().filter_map(|place| match place {
            Place::Backup(change) => Some(&change.backup),
            _ => None,
        });
        let mut backups = backups::Reader::new(state, wanted.collect());
        for (number, place) in self.places().enumerate() {
            let mut visit_file =
                |name, stored: &[u8]| match unpacked(name, stored).at("", "unpack it")? {
                    Some(text) => visit(number, &text),
                    None => visit(number, stored),
                };
            let read = match place {
                Place::Session(store, session) => store.read_transcript(session).and_then(|text| {
                    if text.is_empty() && session.records.is_some_and(|records| records > 0) {
                        return Err(in_cold_storage(&session.id));
                    }
                    visit(number, &text)
                }),
                Place::File(file) if file.kind.holds_conversation() => files::read(&file.path)
                    .and_then(|read| visit_file(&file.path, &read.transcript)),
                Place::File(_) => Ok(()),
                Place::Backup(_) => match backups.next() {
                    Some(Ok(Some(text))) => visit(number, &text),
                    Some(Err(problem)) => Err(problem),
                    _ => Ok(()),
                },
                Place::Archived(catalogue, item) => item
                    .parts
                    .iter()
                    .filter(|part| holds_messages(item, part))
                    .try_for_each(|part| {
                        visit_file(&part.path, &packs.read(catalogue, item, part)?)
                    }),
            };
            problems.extend(read.err().map(|problem| problem.in_file(place.path(state))));
        }
        problems
    }
}

fn in_cold_storage(id: &str) -> Problem {
    Problem::new(
        "",
        format!("session {id} is in OpenClaw's cold storage, so it was not read"),
    )
    .hint("open that chat in OpenClaw, which brings it back")
    .needing_attention()
}
