//! Deletes a session's backups, packed or not, and also those that a killed run made and never recorded.
use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use foldhash::{HashMap, HashSet};

use super::{Forgetting, Removed};
use crate::{
    apply::{archive::purge::is_ours, bundle::Bundles, disk},
    history::{
        Change,
        bundle::{self, Bundle},
    },
    search::{copies::Place, head::Head},
    support::paths::{folder_of, name_of, paths_in, real},
};

impl Forgetting<'_> {
    /// Returns the backups that may still be there, by their paths in the records.
    pub(super) fn remove_backups(&mut self) -> HashSet<PathBuf> {
        let run = self.run;
        let records: HashMap<_, _> = self
            .stored
            .history
            .runs
            .iter()
            .map(|record| (record.id.as_str(), record))
            .collect();
        let mut unreached = HashSet::default();
        let mut packed = BTreeMap::<PathBuf, BTreeSet<&str>>::new();
        for place in self.places() {
            let Place::Backup(change) = place else {
                continue;
            };
            for backup in [&change.backup].into_iter().chain(&change.rows) {
                let is_own = records
                    .get(backup.run())
                    .is_some_and(|record| is_ours(run, record, backup));
                match backup.is_there(&run.state) {
                    Ok(false) => {}
                    Ok(true) if is_own => {
                        packed
                            .entry(backup.bundle_folder(&run.state))
                            .or_default()
                            .insert(backup.run());
                        self.remove_backup(&run.state.root.join(&backup.path));
                    }
                    Ok(true) => {
                        let what = "backups of the state folder that this one is a copy of; \
                            forget the chat there";
                        self.remains(backup.root(), what);
                    }
                    Err(problem) => {
                        self.fail(problem);
                        unreached.insert(change.backup.path.clone());
                    }
                }
            }
        }
        self.remove_unrecorded();
        for folder in paths_in(&run.state.ocm_dir().join("backups").join(bundle::FOLDER)) {
            if self.is_backup_of_one(name_of(&folder), None) {
                packed.entry(folder).or_default();
            }
        }
        for (folder, runs) in packed {
            self.remove_packed(folder, &runs, &records.keys().copied().collect());
        }
        unreached
    }

    /// Up to 2026.4 the sessions of a chat have one name, and so share their bundles.
    fn remove_packed(&mut self, folder: PathBuf, runs: &BTreeSet<&str>, recorded: &HashSet<&str>) {
        let bundles = Bundles::of_backups(self.run, folder);
        for bundle in Bundle::all_in(&bundles.folder) {
            let goes = |run: &str, content: &[u8]| {
                runs.contains(run)
                    || (!recorded.contains(run)
                        && self
                            .is_backup_of_one(name_of(&bundles.folder), Head::of_text(content).id))
            };
            match bundles.remove_members(&bundle, goes) {
                Ok(bytes) => self
                    .done
                    .removed
                    .extend(bytes.map(|bytes| Removed::new("backup", &bundle.path, bytes))),
                Err(problem) => self.fail(problem),
            }
        }
    }

    fn remove_unrecorded(&mut self) {
        let state = &self.run.state;
        let changes = self
            .stored
            .history
            .runs
            .iter()
            .flat_map(|record| &record.changes);
        let recorded: HashSet<_> = changes
            .flat_map(Change::backups)
            .map(|backup| state.root.join(&backup.path))
            .collect();
        let usual = state.ocm_dir().join("backups");
        for root in BTreeSet::from([&usual, &self.run.backups.root]) {
            for path in paths_in(root).flat_map(|folder| paths_in(&folder)) {
                if recorded.contains(&path)
                    || !path.is_file()
                    || !self.is_backup_of_one(name_of(&path), Head::of_file(&path).id)
                {
                    continue;
                }
                // A tag, or a link, marks what may be another state folder's.
                if *root == usual
                    && real(root).starts_with(&state.root)
                    && !name_of(folder_of(&path)).contains('.')
                {
                    self.remove_backup(&path);
                } else {
                    self.remains(&path, "a backup that no run of this state folder has recorded; delete it yourself");
                }
            }
        }
    }

    fn remove_backup(&mut self, path: &Path) {
        self.remove("backup", path);
        let _ = self.write(|| {
            disk::remove_if_empty(folder_of(path));
            Ok(())
        });
    }

    fn is_backup_of_one(&self, name: &str, header_id: Option<String>) -> bool {
        self.conversations.iter().any(|one| {
            let is_named_so = || name.contains(&format!(".{}.", one.id));
            name.starts_with(&format!("{}.", one.agent))
                && header_id
                    .as_ref()
                    .map_or_else(is_named_so, |id| *id == one.id)
        })
    }
}
