//! Replaces, creates or removes a plain file, such as an index or a lock, backed up and recorded like any change.
use std::path::Path;

use indicatif::ProgressBar;

use super::{
    disk::{self, Staged},
    run::Run,
};
use crate::{
    history::{Change, Digest, FileChange},
    openclaw::store::{
        Attributes,
        files::{Stamp, index},
    },
    support::{
        bytes::Bytes,
        error::{Problem, Result},
        paths::{folder_of, name_of},
    },
};

/// `plan` gets the file's bytes (`None` where it is missing) and returns what it
/// shall hold (`None` to remove it). Returns whether that is a change. Fails as busy where the file changes meanwhile.
pub fn replace_file(
    run: &Run,
    agent: &str,
    path: &Path,
    plan: impl FnOnce(Option<&[u8]>) -> Result<Option<Vec<u8>>>,
) -> Result<bool> {
    let (before, stamp) = index::load(path)?.unzip();
    let after = plan(before.as_deref())?;
    if after.as_deref() == before.as_deref() {
        return Ok(false);
    }
    run.unless_dry(|| replace(run, agent, path, before.zip(stamp), after))?;
    Ok(true)
}

fn replace(
    run: &Run,
    agent: &str,
    path: &Path,
    before: Option<(Bytes, Stamp)>,
    after: Option<Vec<u8>>,
) -> Result<()> {
    let (before, stamp) = before.unzip();
    let attributes = Attributes::renewing(path, run.state.owner);
    let staged = after
        .as_ref()
        .map(|bytes| Staged::holding(bytes, path, attributes))
        .transpose()?;
    let name = name_of(path);
    let (staged_backup, backup) = before
        .as_ref()
        .map(|bytes| {
            run.backups
                .stage(agent, name, bytes, &ProgressBar::hidden())
        })
        .transpose()?
        .unzip();
    before
        .iter()
        .try_for_each(|bytes| bytes.ensure_whole(path))?;
    staged
        .iter()
        .chain(&staged_backup)
        .try_for_each(Staged::sync)?;
    run.backups.keep(Vec::from_iter(staged_backup))?;
    let change = FileChange {
        agent: agent.to_owned(),
        path: run.state.relative(path),
        before: backup,
        after: after.as_deref().map(Digest::of),
    };
    let number = run.record(vec![Change::File(Box::new(change))], &[])?;

    let is_made = match staged {
        Some(staged) => staged.replace_if(stamp)?,
        None => Stamp::at(path) == stamp && disk::remove(path).map(|()| true)?,
    };
    if !is_made {
        run.withdraw(&[number]);
        return Err(Problem::changed_meanwhile().in_file(path));
    }
    disk::sync(folder_of(path))
}
