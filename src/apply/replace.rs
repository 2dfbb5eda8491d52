//! Replaces, creates or removes a plain file, such as an index or a lock, backed up and recorded like any change.
use std::path::Path;

use indicatif::ProgressBar;

use super::{
    disk::{self, Staged},
    files::{index_cache::edit_until_it_sticks, locks::Locks},
    run::Run,
};
use crate::{
    history::{Backup, Change, Checksum, FileChange},
    openclaw::{
        inventory::Inventory,
        store::{
            Attributes,
            files::{Stamp, index},
        },
    },
    support::{
        bytes::Bytes,
        error::{Problem, Result},
        paths::{folder_of, name_of, real},
    },
};

/// Gets a file's bytes, and returns what it shall hold. `None` stands for no file.
pub type Plan<'a> = &'a dyn Fn(Option<&[u8]>) -> Result<Option<Vec<u8>>>;

/// Returns whether that is a change. Fails as busy where the file changes meanwhile.
pub fn replace_file(run: &Run, agent: &str, path: &Path, plan: Plan) -> Result<bool> {
    let Some(replacement) = Replacement::of(path, plan)? else {
        return Ok(false);
    };
    run.unless_dry(|| replacement.make(run, agent, false))?;
    Ok(true)
}

/// The same for an index, which a gateway may be writing too.
pub fn replace_index(
    run: &Run,
    inventory: &Inventory,
    agent: &str,
    path: &Path,
    plan: Plan,
) -> Result<bool> {
    let file = real(path);
    let edit = || {
        let mut lock = Locks::new(run.state.owner);
        lock.take(path)?;
        match Replacement::of(&file, plan)? {
            Some(replacement) => replacement.make(run, agent, true).map(Some),
            None => Ok(None),
        }
    };
    match run.unless_dry(|| edit_until_it_sticks(&inventory.gateway, path, edit))? {
        Some(has_changed) => Ok(has_changed),
        None => Ok(Replacement::of(&file, plan)?.is_some()),
    }
}

struct Replacement<'a> {
    path: &'a Path,
    before: Option<Bytes>,
    stamp: Option<Stamp>,
    after: Option<Vec<u8>>,
}

impl<'a> Replacement<'a> {
    fn of(path: &'a Path, plan: Plan) -> Result<Option<Self>> {
        let (before, stamp) = index::load(path)?.unzip();
        let after = plan(before.as_deref())?;
        if after.as_deref() == before.as_deref() {
            return Ok(None);
        }
        Ok(Some(Self {
            path,
            before,
            stamp,
            after,
        }))
    }

    /// Returns the stamp of the new file.
    fn make(self, run: &Run, agent: &str, keeps_written: bool) -> Result<Stamp> {
        let Self {
            path,
            before,
            stamp,
            after,
        } = self;
        let attributes = Attributes::renewing(path, run.state.owner);
        let staged = after
            .as_ref()
            .map(|bytes| Staged::holding(bytes, path, attributes))
            .transpose()?;
        let mut backups = Vec::new();
        let mut back_up = |name: &str, bytes: &[u8]| -> Result<Backup> {
            let (staged, backup) = run
                .backups
                .stage(agent, name, bytes, &ProgressBar::hidden())?;
            backups.push(staged);
            Ok(backup)
        };
        let name = name_of(path);
        let written = after.as_ref().filter(|_| keeps_written);
        let change = FileChange {
            agent: agent.to_owned(),
            path: run.state.relative(path),
            before: before
                .as_ref()
                .map(|bytes| back_up(name, bytes))
                .transpose()?,
            after: after.as_deref().map(Checksum::of),
            written: written
                .map(|bytes| back_up(&format!("{name}.written"), bytes))
                .transpose()?,
        };
        before
            .iter()
            .try_for_each(|bytes| bytes.ensure_whole(path))?;
        staged.iter().chain(&backups).try_for_each(Staged::sync)?;
        run.backups.keep(backups)?;
        let number = run.record(vec![Change::File(Box::new(change))], &[])?;

        let ours = staged
            .as_ref()
            .and_then(|staged| Stamp::at(staged.temporary_path()));
        let is_made = match staged {
            Some(staged) => staged.replace_if(stamp)?,
            None => Stamp::at(path) == stamp && disk::remove(path).map(|()| true)?,
        };
        if !is_made {
            run.withdraw(&[number]);
            return Err(Problem::changed_meanwhile().in_file(path));
        }
        disk::sync(folder_of(path)).map(|()| ours.unwrap_or_default())
    }
}
