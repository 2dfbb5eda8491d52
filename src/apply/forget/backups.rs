//! Deletes a session's backups, also those that a killed run made and never recorded.
use std::path::{Path, PathBuf};

use foldhash::HashSet;

use super::Forgetting;
use crate::{
    apply::{archive::purge::recorded_backups, disk},
    history::Change,
    search::copies::{Head, Place},
    support::paths::{folder_of, name_of, paths_in},
};

impl Forgetting<'_> {
    /// Returns the backups that may still be there, by their paths in the records.
    pub(super) fn remove_backups(&mut self) -> HashSet<PathBuf> {
        let run = self.run;
        let records = &self.stored.history.runs;
        let own: HashSet<_> = records
            .iter()
            .flat_map(|record| recorded_backups(run, record, None))
            .collect();
        let mut unreached = HashSet::default();
        for place in self.places() {
            let Place::Backup(change) = place else {
                continue;
            };
            for backup in [&change.backup].into_iter().chain(&change.rows) {
                let path = run.state.root.join(&backup.path);
                let is_gone = match backup.is_there(&run.state) {
                    Ok(false) => true,
                    Ok(true) if own.contains(&path) => self.remove_backup(&path),
                    Ok(true) => {
                        self.remains(backup.root(), "backups of the state folder that this one is a copy of; forget the chat there");
                        true
                    }
                    Err(problem) => {
                        self.fail(problem);
                        false
                    }
                };
                if !is_gone {
                    unreached.insert(change.backup.path.clone());
                }
            }
        }

        let changes = records.iter().flat_map(|record| &record.changes);
        let recorded: HashSet<_> = changes
            .flat_map(Change::backups)
            .map(|backup| run.state.root.join(&backup.path))
            .collect();
        let usual = run.state.ocm_dir().join("backups");
        for root in std::collections::BTreeSet::from([&usual, &run.backups.root]) {
            for path in paths_in(root).flat_map(|folder| paths_in(&folder)) {
                if recorded.contains(&path) || !self.is_backup_of_one(&path) {
                    continue;
                }
                if *root == usual {
                    self.remove_backup(&path);
                } else {
                    self.remains(&path, "a backup that no run of this state folder has recorded; delete it yourself");
                }
            }
        }
        unreached
    }

    fn remove_backup(&mut self, path: &Path) -> bool {
        let is_gone = self.remove("backup", path);
        let _ = self.write(|| {
            disk::remove_if_empty(folder_of(path));
            Ok(())
        });
        is_gone
    }

    fn is_backup_of_one(&self, path: &Path) -> bool {
        let name = name_of(path);
        let head = Head::of_file(path);
        self.conversations.iter().any(|one| {
            let is_named_so = || name.contains(&format!(".{}.", one.id));
            name.starts_with(&format!("{}.", one.agent))
                && head
                    .id
                    .as_ref()
                    .map_or_else(is_named_so, |id| *id == one.id)
        })
    }
}
