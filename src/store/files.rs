//! The file store: transcripts in a folder, and `sessions.json`.
use std::{
    ffi::OsStr,
    fs::{self, Metadata, OpenOptions},
    io,
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use foldhash::HashMap;
use rayon::prelude::*;

use super::{
    Backend, Bytes, Entry, FileKind, Fingerprint, OtherFile, Session, Snapshot, Store,
    index::{Health, Index},
    lock, names,
};
use crate::{
    error::{At, Problem, Result},
    store::busy::Activity,
    time::Time,
};

/// Changes with every write to a file, and when another file takes its name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stamp {
    pub inode: u64,
    pub bytes: u64,
    pub modified: (i64, i64),
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        Self { inode: metadata.ino(), bytes: metadata.len(), modified: (metadata.mtime(), metadata.mtime_nsec()) }
    }

    pub fn at(path: &Path) -> Option<Self> {
        fs::metadata(path).ok().as_ref().map(Self::of)
    }

    pub fn time(self) -> Time {
        Time(self.modified.0.saturating_mul(1000).saturating_add(self.modified.1 / 1_000_000))
    }
}

pub struct Files {
    /// `None` for transcripts that lie outside any `sessions` folder.
    pub index: Option<PathBuf>,
    pub health: Health,
    /// The first is where new transcripts go.
    pub folders: Vec<PathBuf>,
    pub index_bytes: u64,
    /// The index for which the listed entries hold.
    listed_index: Mutex<Option<Stamp>>,
    reread: Mutex<Option<Reread>>,
}

type ByTranscript = HashMap<String, Vec<Entry>>;
/// The index as it was at a stamp.
type Reread = (Option<Stamp>, Arc<ByTranscript>);

/// What a folder holds.
#[derive(Default)]
pub(super) struct Listing {
    pub files: Vec<OtherFile>,
    pub subfolders: Vec<PathBuf>,
}

impl Listing {
    pub fn of(folders: &[PathBuf], index_name: &str) -> Result<Self> {
        let mut listing = Self::default();
        for folder in folders {
            let entries = match fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                entries => entries.at(folder, "list the folder")?,
            };
            let (subfolders, files): (Vec<_>, Vec<_>) =
                entries.into_iter().partition(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
            listing.subfolders.extend(subfolders.iter().map(fs::DirEntry::path));
            listing.files.par_extend(files.par_iter().with_min_len(256).filter_map(|entry| {
                let kind = entry
                    .file_name()
                    .to_str()
                    .map_or(Some(FileKind::Unknown), |name| FileKind::of(name, index_name))?;
                // A file that has gone since the folder was read is no error.
                Some(OtherFile::new(kind, entry.path(), &entry.metadata().ok()?))
            }));
        }
        Ok(listing)
    }
}

impl OtherFile {
    pub fn new(kind: FileKind, path: PathBuf, metadata: &Metadata) -> Self {
        // A link is listed with the size of what it leads to, so that a large one is not passed over in silence.
        let stamp = metadata.is_symlink().then(|| Stamp::at(&path)).flatten().unwrap_or_else(|| Stamp::of(metadata));
        Self { kind, path, bytes: stamp.bytes, modified: stamp.time() }
    }

    pub fn name(&self) -> &str {
        name_of(&self.path)
    }
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub fn name_of(path: &Path) -> &str {
    path.file_name().and_then(OsStr::to_str).unwrap_or_default()
}

/// The name of the transcript that an entry means. Only the name counts: in a
/// copy of a state folder the full path still leads to the original.
pub fn transcript_name(entry: &Entry) -> String {
    match &entry.session_file {
        Some(file) => file.trim().rsplit(['/', '\\']).next().unwrap_or_default().to_owned(),
        None => format!("{}.jsonl", entry.session_id),
    }
}

/// Sorts the files of a store into sessions, their side files and leftovers.
pub(super) fn assemble(
    agent: &str,
    index_path: Option<PathBuf>,
    folders: Vec<PathBuf>,
    index: Index,
    files: Vec<OtherFile>,
) -> Store {
    let mut by_name: HashMap<String, Vec<Entry>> = by_transcript(index.entries);
    let (transcripts, others): (Vec<_>, Vec<_>) =
        files.into_iter().partition(|file| file.kind == FileKind::Transcript || by_name.contains_key(file.name()));
    let mut sessions: Vec<_> = transcripts
        .into_iter()
        .map(|file| session(agent, by_name.remove(file.name()).unwrap_or_default(), file))
        .collect();
    // Without `sessionFile`, a thread's entry means `<id>-topic-<topic>.jsonl`.
    for session in sessions.iter_mut().filter(|session| session.entries.is_empty() && session.id.contains("-topic-")) {
        let plain_name = format!("{}.jsonl", session.id.split("-topic-").next().unwrap_or_default());
        if let Some(entries) = by_name.remove(&plain_name) {
            (session.id, session.entries) = (entries[0].session_id.clone(), entries);
        }
    }
    for session in &mut sessions {
        session.live = !session.entries.is_empty()
            || index.health != Health::Sound
            || names::is_loose_transcript(name_of(&session.path));
    }
    sessions.sort_unstable_by(|a, b| a.path.as_os_str().cmp(b.path.as_os_str()));
    let leftovers = attach_side_files(&mut sessions, others);
    let mut unfiled: Vec<_> = by_name.into_values().flatten().collect();
    unfiled.sort_unstable_by(|a, b| a.key.cmp(&b.key));

    let path = index_path.clone().or_else(|| folders.first().cloned()).unwrap_or_default();
    let files = Files {
        index: index_path,
        health: index.health,
        folders,
        index_bytes: index.stamp.map_or(0, |stamp| stamp.bytes),
        listed_index: Mutex::new(index.stamp),
        reread: Mutex::default(),
    };
    Store {
        agent: agent.to_owned(),
        path,
        sessions,
        leftovers,
        unfiled,
        is_superseded: false,
        by_name: Default::default(),
        backend: Backend::Files(files),
    }
}

pub fn by_transcript(entries: Vec<Entry>) -> HashMap<String, Vec<Entry>> {
    let mut by_name = HashMap::<_, Vec<_>>::with_capacity_and_hasher(entries.len(), Default::default());
    for entry in entries {
        by_name.entry(transcript_name(&entry)).or_insert_with(|| Vec::with_capacity(1)).push(entry);
    }
    by_name.values_mut().for_each(|entries| entries.sort_by_key(|entry| std::cmp::Reverse(entry.updated)));
    by_name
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
    if !others.iter().any(|file| matches!(file.kind, FileKind::Trace | FileKind::Checkpoint)) {
        return others;
    }
    let mut owners = HashMap::<&str, usize>::default();
    for (at, session) in sessions.iter().enumerate() {
        let checkpoints =
            session.entries.iter().flat_map(|entry| &entry.checkpoint_files).map(|file| name_of(Path::new(file)));
        owners.extend(
            [names::id_of(name_of(&session.path)), &session.id].into_iter().chain(checkpoints).map(|name| (name, at)),
        );
    }
    let owner_of = |file: &OtherFile| match file.kind {
        FileKind::Trace => owners.get(names::family_of(file.name())).copied(),
        FileKind::Checkpoint => owners.get(file.name()).copied(),
        _ => None,
    };
    let owned: Vec<_> = others.iter().map(owner_of).collect();
    let mut leftovers = Vec::new();
    for (file, owner) in others.into_iter().zip(owned) {
        owner.map_or(&mut leftovers, |at| &mut sessions[at].side_files).push(file);
    }
    leftovers
}

pub fn read(path: &Path) -> Result<Snapshot> {
    let (transcript, metadata) = read_with_metadata(path)?;
    Ok(Snapshot { transcript, fingerprint: Fingerprint::File(Stamp::of(&metadata)), rows: None })
}

pub fn read_with_metadata(path: &Path) -> Result<(Bytes, Metadata)> {
    // Not blocking, so that a pipe with a transcript's name cannot hang the run.
    let opened = OpenOptions::new().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path);
    if opened.is_err() && path.is_symlink() {
        return Err(Problem::new(path, "it is a symbolic link, which ocm does not follow")
            .hint("name the file that it leads to, or move that file here"));
    }
    let file = opened.at(path, "read it")?;
    let metadata = file.metadata().at(path, "read it")?;
    if !metadata.is_file() {
        return Err(Problem::new(path, "it is not a regular file").hint("move it out of the sessions folder"));
    }
    Ok((Bytes::of(&file, metadata.len()).at(path, "read it")?, metadata))
}

impl Files {
    pub(super) fn activity(&self, session: &Session) -> Result<Activity> {
        let is_locked = lock::inspect(&lock::path_for(&session.path)).is_some_and(|lock| lock.is_held());
        let changed = Stamp::at(&session.path).map_or(session.modified, Stamp::time);
        let held = is_locked.then_some("the gateway holds its lock");
        Ok(Activity { changed, rewritten: Time::default(), entries: self.entries_now(session)?, held })
    }

    /// The entries that name a session's transcript at this moment.
    pub fn entries_now(&self, session: &Session) -> Result<Vec<Entry>> {
        let Some(by_name) = self.index_if_changed()? else { return Ok(session.entries.clone()) };
        let mut names =
            [name_of(&session.path).to_owned()].into_iter().chain(session.entries.first().map(transcript_name));
        Ok(names.find_map(|name| by_name.get(&name).cloned()).unwrap_or_default())
    }

    /// `ocm` only edits the entries of sessions that it is done with, so its own write is no reason to read the index again.
    pub fn note_own_write(&self, before: Option<Stamp>, after: Option<Stamp>) {
        let mut listed = self.listed_index.lock().unwrap_or_else(PoisonError::into_inner);
        if *listed == before {
            *listed = after;
        }
    }

    fn index_if_changed(&self) -> Result<Option<Arc<ByTranscript>>> {
        let Some(path) = &self.index else { return Ok(None) };
        let stamp = Stamp::at(path);
        if stamp == *self.listed_index.lock().unwrap_or_else(PoisonError::into_inner) {
            return Ok(None);
        }
        let mut reread = self.reread.lock().unwrap_or_else(PoisonError::into_inner);
        if reread.as_ref().is_none_or(|(known, _)| *known != stamp) {
            *reread = None;
            let index = Index::read(path)?;
            *reread = Some((index.stamp, Arc::new(by_transcript(index.entries))));
        }
        Ok(reread.as_ref().map(|(_, by_name)| by_name.clone()))
    }
}
