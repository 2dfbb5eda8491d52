//! The only code that deletes a backup or an archive.
use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use super::save;
use crate::{
    apply::{disk, run::Run},
    error::{Problem, Result},
    history::{
        Change, RunRecord,
        catalogue::{Catalogue, Item},
        started_at,
    },
    store::{
        files::{Stamp, name_of},
        select::covers,
    },
    time::Time,
};

/// A file that has gone, or would.
#[derive(serde::Serialize)]
pub struct Purged {
    pub kind: &'static str,
    pub path: PathBuf,
    pub bytes: u64,
}

#[derive(Default)]
pub struct Purge {
    pub purged: Vec<Purged>,
    pub errors: Vec<Problem>,
}

impl Purge {
    /// Deletes the backups of runs from before `cutoff`. Folders are known by their names, so a killed run's go too.
    pub fn backups(&mut self, run: &Run, records: &[RunRecord], cutoff: Time, agent: Option<&str>) {
        let is_old = |id: &str| started_at(id).is_some_and(|started| started < cutoff) && id != run.id;
        let old: Vec<_> = records.iter().filter(|record| is_old(&record.id)).collect();
        let recorded = old.iter().flat_map(|record| {
            record
                .changes
                .iter()
                .flat_map(Change::backups)
                .map(|backup| (&record.id, run.state.root.join(&backup.path)))
        });
        let is_in_its_runs_folder =
            |id: &str, path: &Path| name_of(disk::folder_of(path)) == id && name_of(path).ends_with(".zst");
        let mut files: BTreeSet<_> =
            recorded.filter(|(id, path)| is_in_its_runs_folder(id, path)).map(|(_, path)| path).collect();
        let own = run.state.ocm_dir().join("backups");
        files.extend(
            paths_in(&own)
                .filter(|folder| is_old(name_of(folder)))
                .flat_map(|folder| paths_in(&folder))
                .filter(|file| name_of(file).ends_with(".zst")),
        );
        files.retain(|file| agent.is_none() || name_of(file).split('.').take(2).any(|part| covers(agent, part)));
        for file in &files {
            self.delete(run, "backup", file);
        }
        if run.dry_run {
            return;
        }
        files
            .iter()
            .filter_map(|file| file.parent())
            .collect::<BTreeSet<_>>()
            .into_iter()
            .for_each(disk::remove_if_empty);
        for record in old {
            let is_spent = |change: &Change| {
                change.backups().next().is_some()
                    && change.backups().all(|backup| !run.state.root.join(&backup.path).exists())
            };
            if record.changes.iter().all(is_spent) {
                self.errors.extend(disk::remove(&RunRecord::path(&run.state, &record.id)).err());
            }
        }
    }

    /// Deletes what was archived before `cutoff`. A pack goes with the last item in it.
    pub fn archives(&mut self, run: &Run, mut catalogue: Catalogue, cutoff: Time, agent: Option<&str>) {
        let goes = |item: &Item| item.archived_at < cutoff && covers(agent, &item.agent);
        let (gone, kept): (Vec<_>, Vec<_>) = std::mem::take(&mut catalogue.items).into_iter().partition(goes);
        let needed: BTreeSet<_> = kept.iter().flat_map(Item::file_names).map(str::to_owned).collect();
        let names: BTreeSet<_> =
            gone.iter().flat_map(Item::file_names).filter(|name| !needed.contains(*name)).collect();
        let files: Result<Vec<_>> = names.into_iter().map(|name| catalogue.file(name)).collect();
        catalogue.items = kept;
        let is_listed = gone.iter().any(|item| !item.run.is_empty());
        match files.and_then(|files| {
            if is_listed && !run.dry_run { save(run, &mut catalogue).map(|()| files) } else { Ok(files) }
        }) {
            Ok(files) => files.iter().for_each(|file| self.delete(run, "archive", file)),
            Err(problem) => self.errors.push(problem),
        }
    }

    fn delete(&mut self, run: &Run, kind: &'static str, path: &Path) {
        let Some(stamp) = Stamp::at(path) else { return };
        match if run.dry_run { Ok(()) } else { disk::remove(path) } {
            Ok(()) => self.purged.push(Purged { kind, path: path.to_owned(), bytes: stamp.bytes }),
            Err(problem) => self.errors.push(problem),
        }
    }
}

fn paths_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
