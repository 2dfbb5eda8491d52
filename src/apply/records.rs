//! Changes or removes the records of past runs, packed or not.
use std::path::{Path, PathBuf};

use foldhash::HashMap;

use super::{bundle::Bundles, disk, run::Run};
use crate::{
    history::{
        self, RecordLine,
        bundle::{self, Bundle},
        frames,
    },
    openclaw::store::Attributes,
    support::{
        bytes::Bytes,
        error::{At, Result},
        json,
        paths::{folder_of, name_of},
    },
};

pub fn bundles(run: &Run) -> Bundles<'_> {
    let scratch = history::runs_dir(&run.state.root);
    Bundles {
        run,
        folder: scratch.join(bundle::FOLDER),
        scratch,
    }
}

/// `change` gives a run's new lines, or `None` to leave them. A record without a change goes.
/// Returns each file that has changed, or would, with the bytes of text that it loses.
/// One that cannot be read is passed over: reading the runs has reported it.
pub fn edit(
    run: &Run,
    change: impl Fn(&str, Vec<RecordLine>) -> Option<Vec<RecordLine>>,
) -> Vec<(PathBuf, Result<u64>)> {
    let edited = |path: &Path, id: &str, text: &[u8]| {
        Some(text_of(&change(
            id,
            RecordLine::parse_all(path, text).ok()?,
        )?))
    };
    let mut results = Vec::new();
    let bundles = bundles(run);
    for bundle in Bundle::all_in(&bundles.folder) {
        let mut lost = HashMap::default();
        let read = bundle.each(|member, old| {
            if let Some(new) = edited(&bundle.path, member.run(), old) {
                lost.insert(
                    member.name.clone(),
                    old.len().saturating_sub(new.len()) as u64,
                );
            }
        });
        if read.is_err() || lost.is_empty() {
            continue;
        }
        let written = run.unless_dry(|| {
            bundles.rewrite(&bundle, |member, old| {
                if !lost.contains_key(&member.name) {
                    return Some(old);
                }
                edited(&bundle.path, member.run(), &old)
                    .filter(|new| !new.is_empty())
                    .map(Bytes::Owned)
            })
        });
        results.push((bundle.path, written.map(|_| lost.values().sum())));
    }
    for path in history::record_paths(&run.state) {
        let id = name_of(&path).split('.').next().unwrap_or_default();
        if let Ok(old) = frames::read_log(&path)
            && let Some(new) = edited(&path, id, &old)
        {
            let written = run.unless_dry(|| save(run, &path, &new));
            results.push((
                path,
                written.map(|_| old.len().saturating_sub(new.len()) as u64),
            ));
        }
    }
    results
}

fn text_of(lines: &[RecordLine]) -> Vec<u8> {
    let mut text = Vec::new();
    if lines
        .iter()
        .any(|line| matches!(line, RecordLine::Change(_)))
    {
        lines
            .iter()
            .for_each(|line| json::push_line(&mut text, line));
    }
    text
}

fn save(run: &Run, path: &Path, text: &[u8]) -> Result<()> {
    if text.is_empty() {
        return disk::remove(path).and_then(|()| disk::sync(folder_of(path)));
    }
    disk::replace(
        path,
        &frames::packed(text).at(path, "pack it")?,
        Attributes::private(run.state.owner),
    )
}
