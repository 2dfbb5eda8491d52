//! Clears the temporary files, locks and parked files of a run that was killed. What cannot be cleared does no harm.
use std::{collections::BTreeSet, path::Path};

use super::{backup, disk, files::parking};
use crate::{
    history::{catalogue, runs_dir},
    openclaw::{
        inventory::Inventory,
        store::{
            FileKind, Store, TEMP_PREFIX,
            files::{lock, parked},
        },
    },
    support::paths::{folder_of, name_of, paths_in},
};

pub fn after_dead_runs(inventory: &Inventory, backup_root: &Path) {
    let mut unlisted = BTreeSet::from([inventory.state.ocm_dir().join("backups")]);
    unlisted.extend([inventory.state.ocm_dir(), runs_dir(&inventory.state.root)]);
    unlisted.extend(catalogue::folders(inventory));
    for store in &inventory.stores {
        let suspects = store
            .leftovers
            .iter()
            .filter(|file| matches!(file.kind, FileKind::Unfinished | FileKind::Lock));
        suspects.for_each(|file| clear(&file.path));
        if !store.is_indexed() {
            unlisted.extend(
                store
                    .sessions
                    .iter()
                    .map(|session| folder_of(&session.path).to_owned()),
            );
        }
    }
    unlisted
        .iter()
        .flat_map(|folder| paths_in(folder))
        .for_each(|path| clear(&path));
    let own = backup::temp_prefix(&inventory.state);
    let in_backups = paths_in(backup_root).chain(paths_in(&backup_root.join(parked::FOLDER)));
    in_backups
        .filter(|path| name_of(path).starts_with(&own))
        .for_each(|path| clear(&path));
    inventory
        .stores
        .iter()
        .flat_map(Store::parked)
        .for_each(|parked| drop(parking::unpark(inventory, &parked.link)));
}

fn clear(path: &Path) {
    let is_dead_lock = || lock::inspect(path).is_some_and(|lock| lock.is_ocms && !lock.is_held());
    if name_of(path).starts_with(TEMP_PREFIX)
        || (name_of(path).ends_with(".lock") && is_dead_lock())
    {
        let _ = disk::remove(path);
    }
}
