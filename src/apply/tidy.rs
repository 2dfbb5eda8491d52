//! Clears the temporary files, locks and parked files of a run that was killed. What cannot be cleared does no harm.
use std::{collections::BTreeSet, path::Path};

use super::{disk, room};
use crate::{
    history::catalogue,
    paths::{folder_of, name_of, paths_in},
    store::{FileKind, Inventory, TEMP_PREFIX, lock},
};

pub fn after_dead_runs(inventory: &Inventory, backup_root: &Path) {
    let mut unlisted = BTreeSet::from([backup_root.to_owned(), inventory.state.ocm_dir().join("backups")]);
    unlisted.extend(catalogue::folders(inventory));
    for store in &inventory.stores {
        let suspects = store.leftovers.iter().filter(|file| matches!(file.kind, FileKind::Unfinished | FileKind::Lock));
        suspects.for_each(|file| clear(&file.path));
        if store.files().is_some_and(|files| files.index.is_none()) {
            unlisted.extend(store.sessions.iter().map(|session| folder_of(&session.path).to_owned()));
        }
    }
    unlisted.iter().flat_map(|folder| paths_in(folder)).for_each(|path| clear(&path));
    for store in inventory.stores.iter().filter(|store| room::is_anything_parked(store, backup_root)) {
        let _ = room::unpark_all(inventory, store, backup_root);
    }
}

fn clear(path: &Path) {
    let is_dead_lock = || lock::inspect(path).is_some_and(|lock| lock.is_ocms && !lock.is_held());
    if name_of(path).starts_with(TEMP_PREFIX) || (name_of(path).ends_with(".lock") && is_dead_lock()) {
        let _ = disk::remove(path);
    }
}
