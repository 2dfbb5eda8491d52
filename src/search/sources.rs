//! Reads the copies of a session, oldest first.
use std::path::Path;

use super::copies::{Conversation, Place};
use crate::{
    history::{
        Backup, Change, Rewrite, backups,
        item::{Item, Part, PartRole},
        packs::PackReader,
    },
    openclaw::store::{FileKind, INDEX_NAME, Session, Store, files, unpacked},
    support::{
        bytes::Bytes,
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
        mut visit: impl FnMut(usize, &[u8]) -> Result<()> + Send,
    ) -> Vec<Problem> {
        let state = &self.stored.inventory.state;
        let mut problems = Vec::new();
        let mut texts = self.texts();
        let mut next = texts.next();
        while let Some((number, text)) = next {
            let read;
            // The next is unpacked meanwhile.
            (read, next) = rayon::join(|| visit(number, &text?), || texts.next());
            let path = || self.copies[number].1.path(state);
            problems.extend(read.err().map(|problem| problem.in_file(path())));
        }
        problems
    }

    fn texts(&self) -> impl Iterator<Item = (usize, Result<Bytes>)> + Send {
        let mut backups = backups::Reader::new(&self.stored.inventory.state);
        let mut packs = PackReader::default();
        // An archived item can hold several transcripts.
        let mut wanted = Vec::new();
        for (number, place) in self.places().enumerate() {
            if let Place::Archived(_, item) = place {
                let parts = item.parts.iter().filter(|part| holds_messages(item, part));
                wanted.extend(parts.map(|part| (number, place, Some(part))));
            } else {
                wanted.push((number, place, None));
            }
        }
        wanted.into_iter().filter_map(move |(number, place, part)| {
            let text = match (place, part) {
                (Place::Session(store, session), _) => stored_text(store, session),
                (Place::File(file), _) if file.kind.holds_conversation() => {
                    files::read(&file.path).and_then(|read| plain(&file.path, read.transcript))
                }
                (Place::Backup(change), _) => match backups.read(&change.backup).transpose() {
                    Some(text) => text,
                    None if self.may_be_purged(change) => return None,
                    None => Err(self.lost(change)),
                },
                (Place::Archived(catalogue, item), Some(part)) => packs
                    .read(catalogue, item, part)
                    .and_then(|stored| plain(&part.path, stored)),
                _ => return None,
            };
            Some((number, text))
        })
    }

    /// A purge deletes a run's record with its backups, unless the record is still needed for something else.
    fn may_be_purged(&self, change: &Rewrite) -> bool {
        let runs = &self.stored.history.runs;
        let at = runs.binary_search_by(|run| run.id.as_str().cmp(change.backup.run()));
        at.is_ok_and(|at| {
            runs[at].changes.iter().any(|other| {
                let is_left = |backup: &Backup| backup.exists(&self.stored.inventory.state);
                matches!(other, Change::Archived(_) | Change::Job(_))
                    || (other.agent() != change.agent && other.backups().any(is_left))
            })
        })
    }

    fn lost(&self, change: &Rewrite) -> Problem {
        Problem::new(
            self.stored.inventory.state.root.join(change.backup.root()),
            "backups that were saved there are missing, so old messages may be too",
        )
        .hint("put them back; if they were deleted on purpose, `ocm archive --purge AGE` drops all that is older, with its records")
        .needing_attention()
    }
}

fn stored_text(store: &Store, session: &Session) -> Result<Bytes> {
    let text = store.read_transcript(session)?;
    if text.is_empty() && session.records.is_some_and(|records| records > 0) {
        return Err(in_cold_storage(&session.id));
    }
    Ok(text)
}

fn plain(name: &Path, stored: Bytes) -> Result<Bytes> {
    Ok(unpacked(name, &stored)
        .at("", "unpack it")?
        .unwrap_or(stored))
}

fn in_cold_storage(id: &str) -> Problem {
    Problem::new(
        "",
        format!("session {id} is in OpenClaw's cold storage, so it was not read"),
    )
    .hint("open that chat in OpenClaw, which brings it back")
    .needing_attention()
}
