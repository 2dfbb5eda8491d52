//! Sorts the files of a `sessions` folder into sessions, their side files and leftovers.
use std::{
    fs, io,
    path::{Path, PathBuf},
};

use foldhash::HashMap;
use rayon::prelude::*;

use super::{
    Files, by_transcript,
    index::{Index, IndexHealth},
    parked::Parked,
};
use crate::{
    openclaw::store::{Backend, Entry, FileKind, OtherFile, Session, Store, names},
    support::{
        error::{At, Result},
        paths::name_of,
    },
};

/// What a folder holds.
#[derive(Default)]
pub struct FolderContents {
    pub files: Vec<OtherFile>,
    pub subfolders: Vec<PathBuf>,
}

impl FolderContents {
    pub fn of(folders: &[PathBuf], index_name: &str) -> Result<Self> {
        let mut listing = Self::default();
        for folder in folders {
            let entries =
                match fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>) {
                    Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                    entries => entries.at(folder, "list the folder")?,
                };
            let (subfolders, files): (Vec<_>, Vec<_>) = entries
                .into_iter()
                .partition(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
            listing
                .subfolders
                .extend(subfolders.iter().map(fs::DirEntry::path));
            listing
                .files
                .par_extend(files.par_iter().with_min_len(256).filter_map(|entry| {
                    let kind = entry
                        .file_name()
                        .to_str()
                        .map_or(Some(FileKind::Unknown), |name| {
                            FileKind::of(name, index_name)
                        })?;
                    // A file that has gone since the folder was read is no error.
                    Some(OtherFile::new(kind, entry.path(), &entry.metadata().ok()?))
                }));
        }
        Ok(listing)
    }
}

/// Sorts the files of a store into sessions, their side files and leftovers.
pub fn assemble(
    agent: &str,
    index_path: Option<PathBuf>,
    folders: Vec<PathBuf>,
    index: Index,
    files: Vec<OtherFile>,
) -> Store {
    let links = files
        .iter()
        .filter(|file| file.is_link && file.kind != FileKind::Unfinished);
    let parked = links.filter_map(|file| Parked::at(&file.path)).collect();
    let mut by_name = by_transcript(index.entries);
    let mut sessions = Vec::with_capacity(by_name.len());
    let mut others = Vec::new();
    for file in files {
        match by_name.remove(file.name()) {
            None if file.kind != FileKind::Transcript => others.push(file),
            entries => sessions.push(session(agent, entries.unwrap_or_default(), file)),
        }
    }
    // Without `sessionFile`, a thread's entry means `<id>-topic-<topic>.jsonl`.
    for session in sessions
        .iter_mut()
        .filter(|session| session.entries.is_empty() && session.id.contains("-topic-"))
    {
        let plain_name = format!(
            "{}.jsonl",
            session.id.split("-topic-").next().unwrap_or_default()
        );
        if let Some(entries) = by_name.remove(&plain_name) {
            session.id.clone_from(&entries[0].session_id);
            session.entries = entries;
        }
    }
    for session in &mut sessions {
        session.live = !session.entries.is_empty()
            || index.health != IndexHealth::Sound
            || names::is_loose_transcript(name_of(&session.path));
    }
    sessions.par_sort_unstable_by(|a, b| a.path.as_os_str().cmp(b.path.as_os_str()));
    let leftovers = attach_side_files(&mut sessions, others);
    let mut unfiled: Vec<_> = by_name.into_values().flatten().collect();
    unfiled.sort_unstable_by(|a, b| a.key.cmp(&b.key));

    let path = index_path
        .clone()
        .or_else(|| folders.first().cloned())
        .unwrap_or_default();
    let files = Files::new(index_path, index.health, index.stamp, folders, parked);
    Store {
        agent: agent.to_owned(),
        path,
        sessions,
        leftovers,
        unfiled,
        is_superseded: false,
        by_name: Default::default(),
        folders_in_entries: Default::default(),
        backend: Backend::Files(files),
    }
}

fn session(agent: &str, entries: Vec<Entry>, file: OtherFile) -> Session {
    // The file's name is not the id: some versions keep the old name after a reset.
    let id = entries
        .first()
        .map(|entry| entry.session_id.as_str())
        .filter(|id| !id.is_empty())
        .unwrap_or_else(|| names::id_of(file.name()));
    Session {
        agent: agent.to_owned(),
        id: id.to_owned(),
        entries,
        bytes: file.bytes,
        modified: file.modified,
        path: file.path,
        ..Session::default()
    }
}

/// Returns the files that belong to no session.
fn attach_side_files(sessions: &mut [Session], mut others: Vec<OtherFile>) -> Vec<OtherFile> {
    others.sort_unstable_by(|a, b| a.path.as_os_str().cmp(b.path.as_os_str()));
    if !others
        .iter()
        .any(|file| matches!(file.kind, FileKind::Trace | FileKind::Checkpoint))
    {
        return others;
    }
    let mut owners = HashMap::<&str, usize>::default();
    for (at, session) in sessions.iter().enumerate() {
        let checkpoints = session
            .entries
            .iter()
            .flat_map(|entry| &entry.checkpoint_files)
            .map(|file| name_of(Path::new(file)));
        owners.extend(
            [names::id_of(name_of(&session.path)), &session.id]
                .into_iter()
                .chain(checkpoints)
                .map(|name| (name, at)),
        );
    }
    let owned: Vec<_> = others
        .iter()
        .map(|file| match file.kind {
            FileKind::Trace => owners.get(names::family_of(file.name())).copied(),
            FileKind::Checkpoint => owners.get(file.name()).copied(),
            _ => None,
        })
        .collect();
    let mut leftovers = Vec::new();
    for (file, owner) in others.into_iter().zip(owned) {
        owner
            .map_or(&mut leftovers, |at| &mut sessions[at].side_files)
            .push(file);
    }
    leftovers
}
