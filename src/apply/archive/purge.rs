//! The only code that deletes a backup or an archive.
use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use crate::{
    apply::{bundle::Bundles, catalogue::save, disk, records, run::Run},
    history::{
        Backup, Change, RunRecord,
        age::Clocks,
        bundle::{self, Bundle},
        catalogue::Catalogue,
        item::Item,
        started_at,
    },
    openclaw::{select::covers, store::files::Stamp},
    support::{
        error::{At, Problem, Result},
        paths::{folder_of, name_of, paths_in, real},
        time::Time,
    },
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
    /// Deletes the backups of runs that are at least `age` old, and those that a killed run never recorded.
    pub fn backups(
        &mut self,
        run: &Run,
        records: &[RunRecord],
        clocks: &Clocks,
        age: Duration,
        agent: Option<&str>,
    ) {
        let aged = records.iter().zip(clocks.ages(records));
        let old: Vec<_> = aged
            .filter(|(record, own)| *own >= age && record.id != run.id)
            .map(|(record, _)| record)
            .collect();
        let is_old = |folder: &PathBuf| {
            let id = name_of(folder);
            let has_aged =
                |stamp: Stamp| clocks.confirmed.min(clocks.now).since(stamp.time()) >= age;
            let is_stray =
                || started_at(id).is_some() && id != run.id && !is_recorded(run, records, id);
            old.binary_search_by(|record| record.id.as_str().cmp(id))
                .is_ok()
                || (is_stray() && Stamp::at(folder).is_some_and(has_aged))
        };
        // Through a link, the folder may be another state folder's too.
        let own = run.state.ocm_dir().join("backups");
        let is_only_ours = agent.is_none() && real(&own).starts_with(&run.state.root);
        let folders = paths_in(&own).filter(|folder| is_only_ours && is_old(folder));
        let recorded = old
            .iter()
            .flat_map(|record| our_backups(run, record, agent))
            .map(|backup| run.state.root.join(&backup.path));
        let files: BTreeSet<_> = folders
            .flat_map(|folder| paths_in(&folder))
            .chain(recorded)
            .filter(|file| name_of(file).ends_with(".zst") && file.exists())
            .collect();
        for file in &files {
            self.delete(run, "backup", file);
            let _ =
                run.unless_dry(|| fs::remove_dir(folder_of(file)).at(file, "remove its folder"));
        }

        let mut packed = BTreeMap::<PathBuf, BTreeSet<&str>>::new();
        for record in &old {
            for backup in our_backups(run, record, agent) {
                packed
                    .entry(backup.bundle_folder(&run.state))
                    .or_default()
                    .insert(&record.id);
            }
        }
        if is_only_ours {
            for folder in paths_in(&own.join(bundle::FOLDER)) {
                packed.entry(folder).or_default();
            }
        }
        let is_old_stray = |id: &str| {
            is_only_ours
                && !is_recorded(run, records, id)
                && started_at(id)
                    .is_some_and(|started| clocks.confirmed.min(clocks.now).since(started) >= age)
        };
        let mut reached = files;
        for (folder, runs) in packed {
            for bundle in Bundle::all_in(&folder) {
                if !runs.iter().any(|id| bundle.spans(id)) && !is_old_stray(&bundle.first) {
                    continue;
                }
                let bundles = Bundles::of_backups(run, folder.clone());
                match bundles.remove_members(&bundle, |id, _| runs.contains(id) || is_old_stray(id))
                {
                    Ok(bytes) => self.purged.extend(bytes.map(|bytes| Purged {
                        kind: "backup",
                        path: bundle.path,
                        bytes,
                    })),
                    Err(problem) => self.errors.push(problem),
                }
                reached.insert(folder.clone());
            }
        }
        self.spent_records(run, &old, &reached, agent);
    }

    /// `reached` has the backups, and the folders of bundles, that this purge has seen.
    fn spent_records(
        &mut self,
        run: &Run,
        old: &[&RunRecord],
        reached: &BTreeSet<PathBuf>,
        agent: Option<&str>,
    ) {
        let state = &run.state;
        // A backup elsewhere that cannot be seen may be on a disk that is not mounted.
        let is_gone = |backup: &Backup| {
            let places = [state.root.join(&backup.path), backup.bundle_folder(state)];
            !backup.exists(state)
                && (backup.path.is_relative() || places.iter().any(|place| reached.contains(place)))
        };
        let is_spent = |change: &Change| {
            !matches!(change, Change::Archived(_) | Change::Job(_))
                && covers(agent, change.agent())
                && change.backups().all(is_gone)
        };
        let spent = old
            .iter()
            .filter(|record| record.changes.iter().all(is_spent));
        let spent: BTreeSet<_> = spent.map(|record| record.id.as_str()).collect();
        if !spent.is_empty() {
            let results = records::edit(run, |id, _| spent.contains(id).then(Vec::new));
            self.errors
                .extend(results.into_iter().filter_map(|(_, result)| result.err()));
        }
    }

    /// Deletes what was archived before `cutoff`. A pack goes with the last item in it.
    pub fn archives(
        &mut self,
        run: &Run,
        mut catalogue: Catalogue,
        cutoff: Time,
        agent: Option<&str>,
    ) -> Result<()> {
        let goes = |item: &Item| item.archived_at < cutoff && covers(agent, &item.agent);
        let (gone, kept): (Vec<_>, Vec<_>) = std::mem::take(&mut catalogue.items)
            .into_iter()
            .partition(goes);
        let needed: BTreeSet<_> = kept
            .iter()
            .flat_map(Item::file_names)
            .map(str::to_owned)
            .collect();
        // A killed run can leave a pack that no item names.
        let is_old_pack = |name: &&str| {
            name.ends_with(".tar.zst")
                && name
                    .split('.')
                    .next()
                    .and_then(started_at)
                    .is_some_and(|started| started < cutoff)
        };
        let present = match agent {
            None => paths_in(&catalogue.folder).collect(),
            Some(_) => Vec::new(),
        };
        let names = gone
            .iter()
            .flat_map(Item::file_names)
            .chain(present.iter().map(|path| name_of(path)).filter(is_old_pack));
        let files = names
            .filter(|name| !needed.contains(*name))
            .map(|name| catalogue.file(name))
            .collect::<Result<BTreeSet<_>>>()?;
        if !gone.is_empty() {
            catalogue.items = kept;
            run.unless_dry(|| save(run, &mut catalogue))?;
        }
        files
            .iter()
            .for_each(|file| self.delete(run, "archive", file));
        Ok(())
    }

    fn delete(&mut self, run: &Run, kind: &'static str, path: &Path) {
        let Some(stamp) = Stamp::at(path) else { return };
        match run.unless_dry(|| disk::remove(path)) {
            Ok(_) => self.purged.push(Purged {
                kind,
                path: path.to_owned(),
                bytes: stamp.bytes,
            }),
            Err(problem) => self.errors.push(problem),
        }
    }
}

fn is_recorded(run: &Run, records: &[RunRecord], id: &str) -> bool {
    records
        .binary_search_by(|record| record.id.as_str().cmp(id))
        .is_ok()
        || RunRecord::path(&run.state, id).exists()
}

fn our_backups<'r>(run: &Run, record: &'r RunRecord, agent: Option<&str>) -> Vec<&'r Backup> {
    let changes = record
        .changes
        .iter()
        .filter(|change| covers(agent, change.agent()));
    changes
        .flat_map(Change::backups)
        .filter(|backup| is_ours(run, record, backup))
        .collect()
}

/// A copy of a state folder has the records of backups made with `--backup-dir` too, but those are the original's to delete.
pub fn is_ours(run: &Run, record: &RunRecord, backup: &Backup) -> bool {
    let state = &run.state;
    backup.run() == record.id
        && (!record.is_inherited(state)
            || real(&state.root.join(backup.root())).starts_with(&state.root))
}
