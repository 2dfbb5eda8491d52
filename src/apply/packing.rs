//! Packs the backups of each chat together, and the records of the runs: each repeats most of the one before.
use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use super::{
    archive::purge::is_ours,
    bundle::{Bundles, Loose, Packed},
    disk, records,
    run::Run,
};
use crate::{
    history::{
        self, Backup, Change,
        bundle::{Bundle, Member},
        frames,
    },
    openclaw::select::covers,
    support::{
        bytes::Bytes,
        error::Problem,
        paths::{folder_of, name_of, real},
    },
};

/// Fewer files gain little, and are easier to find by hand as they are.
const FEWEST_FILES: usize = 8;

/// One chat at a time, since each needs a large window.
pub fn all(run: &Run, agent: Option<&str>, packed: &mut Packed, errors: &mut Vec<Problem>) {
    if run.dry_run {
        return;
    }
    let state = &run.state;
    let mut by_folder = BTreeMap::<PathBuf, Vec<&Backup>>::new();
    let (records, _) = history::read_runs(state);
    for record in records.iter().filter(|record| record.id != run.id) {
        let rewrites = record.changes.iter().filter_map(Change::rewrite);
        for change in rewrites.filter(|change| covers(agent, &change.agent)) {
            for backup in [&change.backup].into_iter().chain(&change.rows) {
                // Through a link, the usual folder may be another state folder's too.
                let may_be_shared = || {
                    backup.maker.is_none()
                        && !real(&state.root.join(backup.root())).starts_with(&state.root)
                };
                if backup.is_loose(state) && is_ours(run, record, backup) && !may_be_shared() {
                    by_folder
                        .entry(backup.bundle_folder(state))
                        .or_default()
                        .push(backup);
                }
            }
        }
    }
    let mut emptied = BTreeSet::new();
    for (folder, backups) in by_folder {
        let loose = backups.iter().map(|backup| Loose {
            path: state.root.join(&backup.path),
            member: backup.member(),
            read: Box::new(|| backup.unpacked(state)),
        });
        emptied.extend(
            backups
                .iter()
                .map(|backup| state.root.join(folder_of(&backup.path))),
        );
        add(
            &Bundles::of_backups(run, folder),
            loose.collect(),
            packed,
            errors,
        );
    }
    emptied
        .iter()
        .for_each(|folder| disk::remove_if_empty(folder));
    add(&records::bundles(run), loose_records(run), packed, errors);
}

fn add(bundles: &Bundles, loose: Vec<Loose>, packed: &mut Packed, errors: &mut Vec<Problem>) {
    if loose.len() >= FEWEST_FILES || !Bundle::all_in(&bundles.folder).is_empty() {
        let added = bundles.add(loose, packed, errors);
        errors.extend(added.err());
    }
}

/// One that cannot be read stays as it is.
fn loose_records(run: &Run) -> Vec<Loose<'static>> {
    let mut loose = Vec::new();
    for path in history::record_paths(&run.state) {
        let name = name_of(&path).trim_end_matches(".zst").to_owned();
        if !name.starts_with(&run.id)
            && let Ok(text) = frames::read_log(&path)
        {
            loose.push(Loose {
                path: path.clone(),
                member: Member {
                    name,
                    bytes: text.len() as u64,
                },
                read: Box::new(move || frames::read_log(&path).map(Bytes::Owned)),
            });
        }
    }
    loose
}
