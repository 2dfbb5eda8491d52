//! Takes a session out of the records of runs, which hold its opening words and its index entries.
use std::path::PathBuf;

use foldhash::HashSet;

use super::{Forgetting, Removed};
use crate::{
    apply::records,
    history::{Change, RecordLine, Rewrite},
    search::copies::Place,
};

impl Forgetting<'_> {
    /// A change stays, without its text, while its backup or any other copy may be left: a later `forget` needs it.
    pub(super) fn remove_from_records(&mut self, unreached: &HashSet<PathBuf>, has_failed: bool) {
        let mut names: HashSet<_> = self
            .conversations
            .iter()
            .map(|one| (one.agent, one.id.as_str()))
            .collect();
        // Sessions outside OpenClaw's stores can share a name.
        let mut origins = HashSet::default();
        for place in self.places() {
            origins.insert(self.run.state.relative(place.origin()));
            match place {
                Place::Archived(_, item) => names.insert((&item.agent, &item.id)),
                Place::Backup(change) => names.insert((&change.agent, &change.id)),
                _ => false,
            };
        }
        let keeps = |change: &mut Change| match change {
            Change::Rewrite(rewrite)
                if names.contains(&(&rewrite.agent, &rewrite.id))
                    && origins.contains(&rewrite.path) =>
            {
                rewrite.opening.clear();
                rewrite.entries.clear();
                has_failed || unreached.contains(&rewrite.backup.path)
            }
            Change::Archived(moved) | Change::Unarchived(moved) => {
                has_failed || !names.contains(&(&moved.agent, &moved.id))
            }
            _ => true,
        };
        for (path, result) in records::edit(self.run, |_, lines| filtered(lines, keeps)) {
            let bytes = result.as_ref().copied().unwrap_or_default();
            self.note(result.map(drop), Removed::new("record", &path, bytes));
        }
    }
}

/// The lines that stay; `None` where nothing changes. Withdrawn changes go too, since changes are known by their numbers.
fn filtered(
    lines: Vec<RecordLine>,
    keeps: impl Fn(&mut Change) -> bool,
) -> Option<Vec<RecordLine>> {
    let mut withdrawn = HashSet::default();
    for line in &lines {
        if let RecordLine::Withdrawn(number) = line {
            withdrawn.insert(*number);
        }
    }
    let mut kept = Vec::new();
    let mut number = 0;
    let mut is_changed = false;
    for line in lines {
        match line {
            RecordLine::Change(mut change) => {
                let had_text = change.rewrite().is_some_and(has_text);
                let stays = keeps(&mut change);
                is_changed |= !stays || had_text != change.rewrite().is_some_and(has_text);
                if stays && !withdrawn.contains(&number) {
                    kept.push(RecordLine::Change(change));
                }
                number += 1;
            }
            RecordLine::Withdrawn(_) => {}
            other => kept.push(other),
        }
    }
    Some(kept).filter(|_| is_changed)
}

fn has_text(change: &Rewrite) -> bool {
    !change.opening.is_empty() || !change.entries.is_empty()
}
