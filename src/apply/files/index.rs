//! Edits `sessions.json` beside a gateway that may be writing it too.
//! Other entries keep their bytes, and an entry that has changed meanwhile is never overwritten.
use std::{
    ops::Range,
    path::Path,
    thread::sleep,
    time::{Duration, Instant},
};

use foldhash::HashMap;

use super::locks::Locks;
use crate::{
    apply::{
        disk::{self, Staged},
        run::Run,
    },
    openclaw::{
        inventory::Inventory,
        state::Owner,
        store::{
            Attributes,
            files::{Files, Stamp, index},
        },
    },
    support::{
        bytes::Bytes,
        error::{Problem, ProblemKind, Result},
        json::{self, Object, Splices},
        paths::{folder_of, real},
    },
};

/// The transcripts' locks are held meanwhile, and 2026.4 gives up on a message after 10 s of that.
pub const PATIENCE: Duration = Duration::from_secs(4);

/// The index as it was at one moment.
pub struct IndexFile {
    bytes: Bytes,
    stamp: Option<Stamp>,
    spans: HashMap<String, Range<usize>>,
}

impl IndexFile {
    /// A missing index reads as an empty one.
    pub fn read(path: &Path) -> Result<Self> {
        let (bytes, stamp) = index::load(path)?
            .map_or((Bytes::Owned(b"{}\n".into()), None), |(bytes, stamp)| {
                (bytes, Some(stamp))
            });
        let text = json::readable(&bytes);
        let spans = parse(&text, path)?
            .members
            .iter()
            .map(|member| (member.name.to_string(), json::span_in(&text, member.value)))
            .collect();
        drop(text);
        Ok(Self {
            bytes,
            stamp,
            spans,
        })
    }

    pub fn entry(&self, key: &str) -> Option<String> {
        Some(String::from_utf8_lossy(&self.bytes[self.spans.get(key)?.clone()]).into_owned())
    }
}

fn parse<'a>(text: &'a str, path: &Path) -> Result<Object<'a>> {
    Object::parse(text).ok_or_else(|| {
        Problem::new(path, json::why_not_an_object(text)).hint("mend it with `ocm doctor --fix`")
    })
}

/// An entry's JSON before and after; `None` for no entry.
pub struct Swap {
    pub key: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

/// Makes each group of swaps wholly or, where one of its entries is no longer
/// as expected or a job has started on it, not at all. Returns which groups were made. `seen` saves a read where it is still current.
pub fn swap(
    run: &Run,
    files: &Files,
    inventory: &Inventory,
    seen: Option<IndexFile>,
    groups: &[&[Swap]],
) -> Result<Vec<bool>> {
    let Some(path) = files
        .index
        .as_ref()
        .filter(|_| groups.iter().any(|group| !group.is_empty()))
    else {
        return Ok(vec![true; groups.len()]);
    };
    let started = Instant::now();
    let mut seen = seen;
    loop {
        let attempt = || try_swap(files, path, inventory, seen.take(), groups);
        match run.index_cache.around(
            inventory.gateway,
            path,
            PATIENCE.saturating_sub(started.elapsed()),
            attempt,
        ) {
            Err(problem) if problem.kind == ProblemKind::Busy && started.elapsed() < PATIENCE => {
                sleep(Duration::from_millis(20))
            }
            result => return result,
        }
    }
}

fn try_swap(
    files: &Files,
    path: &Path,
    inventory: &Inventory,
    seen: Option<IndexFile>,
    groups: &[&[Swap]],
) -> Result<Vec<bool>> {
    let owner = inventory.state.owner;

    let mut lock = Locks::new(owner);
    lock.take(path)?;
    let path = &real(path);
    let index = seen
        .filter(|seen| seen.stamp == Stamp::at(path))
        .map_or_else(|| IndexFile::read(path), Ok)?;
    let holds = |swap: &Swap| [&swap.before, &swap.after].contains(&&index.entry(&swap.key));
    let is_free = |group: &[Swap]| {
        inventory
            .ensure_no_job_runs(group.iter().map(|swap| swap.key.as_str()))
            .is_ok()
    };
    let made: Vec<_> = groups
        .iter()
        .map(|group| group.iter().all(holds) && is_free(group))
        .collect();
    let swaps = groups
        .iter()
        .zip(&made)
        .filter(|(_, made)| **made)
        .flat_map(|(group, _)| *group);
    let changes: Vec<_> = swaps
        .filter(|swap| swap.after != index.entry(&swap.key))
        .map(|swap| (&swap.key, swap.after.as_deref()))
        .collect();
    if changes.is_empty() {
        return Ok(made);
    }

    let staged = stage(path, &index, &changes, owner)?;
    staged.sync()?;
    let ours = Stamp::at(staged.temporary_path());
    // As late as can be: no lock holds back a job's start, and a job fails if its entry changes just after that.
    inventory.ensure_no_job_runs(changes.iter().map(|(key, _)| key.as_str()))?;
    if !staged.replace_if(index.stamp)? {
        return Err(Problem::busy("the gateway keeps writing the index"));
    }
    files.note_own_write(index.stamp, ours);
    disk::sync(folder_of(path))?;
    // Some versions take no index lock, and may have written over this edit from an older read.
    if Stamp::at(path) != ours {
        drop(lock);
        let _ = try_swap(files, path, inventory, None, groups);
    }
    Ok(made)
}

fn stage(
    path: &Path,
    index: &IndexFile,
    changes: &[(&String, Option<&str>)],
    owner: Owner,
) -> Result<Staged> {
    let text = json::readable(&index.bytes);
    let mut splices = Splices::new(&text);
    splices.update(&parse(&text, path)?, changes);
    let attributes = Attributes::renewing(path, owner);
    let removed = changes.iter().filter(|(_, after)| after.is_none()).count();
    if removed == changes.len() && removed == index.spans.len() {
        return Staged::holding(index::EMPTIED.as_bytes(), path, attributes);
    }
    Staged::written(path, attributes, |out| splices.write_to(&index.bytes, out))
}
