//! Writes to a file store, under OpenClaw's own locks.
pub mod index;
pub mod index_cache;
pub mod locks;
pub mod parking;
mod place;

use std::{
    collections::BTreeSet,
    fs::File,
    io::{Read, Seek, SeekFrom},
    path::{Path, PathBuf},
};

use indicatif::ProgressBar;
use locks::Locks;
use rayon::prelude::*;

use super::{
    disk::{self, Staged, Writing},
    edit::{Content, EditKind, StoreEdit, Writer},
    rewrite::Out,
    run::Run,
};
use crate::{
    history::item::Item,
    openclaw::{
        inventory::Inventory,
        store::{
            Attributes, Fingerprint, Session, Store,
            export::PartRole,
            files::{Files, Stamp},
        },
    },
    support::{
        bytes::Bytes,
        error::{At, Problem, ProblemKind, Result},
        paths::{folder_of, name_of},
        spool::Spool,
    },
};

pub struct FileWriter<'a> {
    pub run: &'a Run,
    pub inventory: &'a Inventory,
    pub store: &'a Store,
    pub files: &'a Files,
    pub locks: Option<Locks>,
}

impl Writer for FileWriter<'_> {
    fn stage(
        &self,
        session: &Session,
        write: &dyn Fn(Out) -> Result<()>,
    ) -> Result<(Option<Staged>, Bytes)> {
        let path = &session.path;
        let staged = self.run.unless_dry(|| {
            let mut file = Writing::new_in(folder_of(path))?;
            write(&mut file)?;
            file.finish(path, Attributes::of(&path.metadata().at(path, "read it")?))
        })?;
        let written = match &staged {
            Some(staged) => {
                Bytes::read(staged.temporary_path()).at(path, "read the new transcript back")?
            }
            None => Spool::of(|spool| write(spool))?,
        };
        Ok((staged, written))
    }

    fn stage_parts(&self, item: &Item, parts: Vec<Bytes>) -> Result<(Content, PathBuf)> {
        let mut content = Content::default();
        let mut main = self.store.path.clone();
        for (part, bytes) in item
            .parts
            .iter()
            .zip(parts)
            .filter(|(part, _)| part.role != PartRole::Entries)
        {
            let path = place::of(part, self.store, &self.run.state.root)?;
            content
                .files
                .extend(place::stage(self.run, part, &path, &bytes)?);
            if part.role == PartRole::Main {
                main = path;
            }
        }
        Ok((content, main))
    }

    /// No message can reach a transcript that no entry names.
    fn lock(&mut self, edit: &StoreEdit) -> Result<()> {
        let is_reachable = match &edit.seen {
            Some(seen) => seen.session.live || matches!(edit.kind, EditKind::Replace(_)),
            None => !edit.swaps.is_empty() && edit.path != self.store.path,
        };
        if is_reachable {
            self.locks
                .get_or_insert_with(|| Locks::new(self.run.state.owner))
                .take(&edit.path)?;
        }
        Ok(())
    }

    /// No entry ever names a missing file, and no stale token count stands beside a new transcript.
    fn write(&mut self, edits: &mut [&mut StoreEdit]) -> Result<()> {
        step(edits, add_files)?;
        index::swap(self.files, self.inventory, edits)?;
        step(edits, |edit| self.replace_or_remove(edit))
    }
}

/// Takes each edit through `change`, which returns the files that it has changed, and syncs their folders.
fn step(
    edits: &mut [&mut StoreEdit],
    change: impl Fn(&mut StoreEdit) -> Result<Vec<PathBuf>> + Sync,
) -> Result<()> {
    let folders: BTreeSet<_> = edits
        .par_iter_mut()
        .with_min_len(256)
        .flat_map_iter(|edit| {
            let mut changed = Vec::new();
            edit.then(|edit| change(edit).map(|paths| changed = paths));
            changed.into_iter().map(|path| folder_of(&path).to_owned())
        })
        .collect();
    folders.iter().try_for_each(|folder| disk::sync(folder))
}

fn add_files(edit: &mut StoreEdit) -> Result<Vec<PathBuf>> {
    let EditKind::Add(content) = &mut edit.kind else {
        return Ok(Vec::new());
    };
    edit.is_begun = true;
    let paths = content
        .files
        .iter()
        .map(|file| file.target().to_owned())
        .collect();
    // The main file goes first: once it is there, the next run finishes the rest.
    content.files.drain(..).rev().try_for_each(Staged::create)?;
    Ok(paths)
}

impl FileWriter<'_> {
    fn replace_or_remove(&self, edit: &mut StoreEdit) -> Result<Vec<PathBuf>> {
        let still_locked = self.locks.as_ref().map_or(Ok(()), Locks::still_hold);
        match &mut edit.kind {
            EditKind::Add(_) => Ok(Vec::new()),
            EditKind::Remove(originals) => {
                edit.is_begun = true;
                // Its entry is gone by now, so a lapsed lock is a failure for the next run to settle.
                still_locked.map_err(|problem| problem.of_kind(ProblemKind::Failed))?;
                originals
                    .files
                    .drain(..)
                    .map(|(path, stamp)| {
                        if Stamp::at(&path).is_some_and(|now| now != stamp) {
                            return Err(Problem::changed_meanwhile().of_kind(ProblemKind::Failed));
                        }
                        disk::remove(&path).map(|()| path)
                    })
                    .collect()
            }
            EditKind::Replace(content) => {
                still_locked?;
                let path = &edit.path;
                let old = File::open(path).at(path, "read it")?;
                let stamp = Stamp::of(&old.metadata().at(path, "read it")?);
                if edit
                    .seen
                    .as_ref()
                    .is_none_or(|seen| seen.fingerprint != Fingerprint::File(stamp))
                {
                    return Err(Problem::changed_meanwhile());
                }
                content.files.drain(..).try_for_each(Staged::replace)?;
                edit.is_begun = true;
                self.rescue_late_append(old, stamp.bytes, &edit.store.agent, path)?;
                Ok(vec![path.clone()])
            }
        }
    }
    /// A writer that ignores the lock may have appended between the last look and the rename.
    fn rescue_late_append(&self, mut old: File, seen: u64, agent: &str, path: &Path) -> Result<()> {
        let mut late = Vec::new();
        old.seek(SeekFrom::Start(seen))
            .and_then(|_| old.read_to_end(&mut late))
            .at(path, "look for what was written to it during the swap")?;
        if late.is_empty() {
            return Ok(());
        }
        let file = File::options().append(true).open(path).at(path, "open it");
        let Err(problem) = file.and_then(|file| disk::append(&file, path, &late, &[path])) else {
            return Ok(());
        };
        let problem = problem
            .context("a record that arrived during the swap is not in it: ")
            .of_kind(ProblemKind::Failed);
        let backups = &self.run.backups;
        let saved = backups.stage(
            agent,
            &format!("{}.late", name_of(path)),
            &late,
            &ProgressBar::hidden(),
        );
        let saved = saved.and_then(|(staged, backup)| {
            staged.sync()?;
            backups.keep(vec![staged]).map(|()| backup.path)
        });
        Err(match saved {
            Ok(backup) => problem.hint(format!("`zstd -dc` prints it from {}", backup.display())),
            Err(_) => problem.hint("send the newest message again"),
        })
    }
}
