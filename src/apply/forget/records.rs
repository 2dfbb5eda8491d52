//! Takes a session out of the records of runs, which hold its opening words and its index entries.
use std::path::PathBuf;

use foldhash::HashSet;

use super::{Forgetting, Removed};
use crate::{
    apply::disk,
    history::{self, Change, RecordLine, RunRecord, frames},
    openclaw::store::{Attributes, TEMP_PREFIX},
    search::copies::Place,
    support::{
        error::{At, Result},
        json,
        paths::{folder_of, name_of, paths_in},
    },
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
        // A killed `forget` may have left a record half written.
        for path in paths_in(folder_of(&RunRecord::path(&self.run.state, ""))) {
            if name_of(&path).starts_with(TEMP_PREFIX) {
                self.remove("record", &path);
            }
        }
        for path in history::record_paths(&self.run.state) {
            // One that cannot be read has been reported.
            let Ok(lines) = RecordLine::read_all(&path) else {
                continue;
            };
            let Some((kept, bytes)) = filtered(lines, keeps) else {
                continue;
            };
            let result = self.write(|| self.save_record(&path, &kept));
            self.folders.insert(folder_of(&path).to_owned());
            self.note(result, Removed::new("record", &path, bytes));
        }
    }

    fn save_record(&self, path: &std::path::Path, lines: &[RecordLine]) -> Result<()> {
        if !lines
            .iter()
            .any(|line| matches!(line, RecordLine::Change(_)))
        {
            return disk::remove(path);
        }
        let mut text = Vec::new();
        lines
            .iter()
            .for_each(|line| json::push_line(&mut text, line));
        let packed = frames::packed(&text).at(name_of(path), "pack it")?;
        disk::replace(path, &packed, Attributes::private(self.run.state.owner))
    }
}

/// The lines that stay and the bytes that go; `None` where nothing changes. Withdrawn changes go too, since changes are known by their numbers.
fn filtered(
    lines: Vec<RecordLine>,
    keeps: impl Fn(&mut Change) -> bool,
) -> Option<(Vec<RecordLine>, u64)> {
    let mut withdrawn = HashSet::default();
    for line in &lines {
        if let RecordLine::Withdrawn(number) = line {
            withdrawn.insert(*number);
        }
    }
    let mut kept = Vec::new();
    let mut number = 0;
    let mut bytes = 0;
    for line in lines {
        match line {
            RecordLine::Change(mut change) => {
                let before = json::encode(&change).len();
                let stays = keeps(&mut change);
                bytes += before
                    - if stays {
                        json::encode(&change).len()
                    } else {
                        0
                    };
                if stays && !withdrawn.contains(&number) {
                    kept.push(RecordLine::Change(change));
                }
                number += 1;
            }
            RecordLine::Withdrawn(_) => {}
            other => kept.push(other),
        }
    }
    Some((kept, bytes as u64)).filter(|_| bytes > 0)
}
