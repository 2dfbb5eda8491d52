//! The file store: transcripts in a folder, and `sessions.json`.
pub mod index;
pub mod index_recovery;
pub mod listing;
pub mod lock;
pub mod parked;

use std::{
    fs::{self, File, Metadata, OpenOptions},
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use foldhash::HashMap;
use index::{Index, IndexFile, IndexHealth};
use parked::Parked;
use parking_lot::Mutex;
use rustix::fs::{Mode, OFlags};

use super::{Entry, FileKind, Fingerprint, OtherFile, Session, Snapshot};
use crate::{
    openclaw::busy::Activity,
    support::{
        bytes::{Bytes, MAP_FROM},
        error::{At, Problem, Result},
        paths::name_of,
        time::Time,
    },
};

/// Changes with every write to a file, and when another file takes its name.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Stamp {
    pub inode: u64,
    pub bytes: u64,
    pub modified: (i64, i64),
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        Self {
            inode: metadata.ino(),
            bytes: metadata.len(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
        }
    }

    pub fn at(path: &Path) -> Option<Self> {
        fs::metadata(path).ok().as_ref().map(Self::of)
    }

    pub fn time(self) -> Time {
        Time(
            self.modified
                .0
                .saturating_mul(1000)
                .saturating_add(self.modified.1 / 1_000_000),
        )
    }
}

pub struct Files {
    /// `None` for transcripts that lie outside any `sessions` folder.
    pub index: Option<PathBuf>,
    pub health: IndexHealth,
    /// The first is where new transcripts go.
    pub folders: Vec<PathBuf>,
    pub index_bytes: u64,
    /// It is known only because the user has named a path in it.
    pub is_named: bool,
    /// When the folders were listed.
    pub parked: Vec<Parked>,
    /// The index for which the listed entries hold.
    listed_index: Mutex<Option<Stamp>>,
    reread: Mutex<Option<Reread>>,
    index_file: Mutex<Option<Arc<IndexFile>>>,
    open_folder: OnceLock<Option<File>>,
}

type ByTranscript = HashMap<String, Vec<Entry>>;
/// The index as it was at a stamp.
type Reread = (Option<Stamp>, Arc<ByTranscript>);

impl OtherFile {
    pub fn new(kind: FileKind, path: PathBuf, metadata: &Metadata) -> Self {
        // A link is listed with the size of what it leads to, so that a large one is not passed over in silence.
        let stamp = metadata
            .is_symlink()
            .then(|| Stamp::at(&path))
            .flatten()
            .unwrap_or_else(|| Stamp::of(metadata));
        Self {
            kind,
            path,
            bytes: stamp.bytes,
            modified: stamp.time(),
            is_link: metadata.is_symlink(),
        }
    }

    pub fn name(&self) -> &str {
        name_of(&self.path)
    }
}

/// The name of the transcript that an entry means. Only the name counts: in a
/// copy of a state folder the full path still leads to the original.
pub fn transcript_name(entry: &Entry) -> String {
    match &entry.session_file {
        Some(file) => file
            .trim()
            .rsplit(['/', '\\'])
            .next()
            .unwrap_or_default()
            .to_owned(),
        None => format!("{}.jsonl", entry.session_id),
    }
}

pub fn by_transcript(entries: Vec<Entry>) -> HashMap<String, Vec<Entry>> {
    let mut by_name =
        HashMap::<_, Vec<_>>::with_capacity_and_hasher(entries.len(), Default::default());
    for entry in entries {
        by_name
            .entry(transcript_name(&entry))
            .or_insert_with(|| Vec::with_capacity(1))
            .push(entry);
    }
    by_name
        .values_mut()
        .for_each(|entries| entries.sort_by_key(|entry| std::cmp::Reverse(entry.updated)));
    by_name
}

pub fn read(path: &Path) -> Result<Snapshot> {
    let (transcript, metadata) = read_with_metadata(path)?;
    Ok(Snapshot {
        transcript,
        fingerprint: Fingerprint::File(Stamp::of(&metadata)),
        rows: None,
    })
}

pub fn read_with_metadata(path: &Path) -> Result<(Bytes, Metadata)> {
    // Not blocking, so that a pipe with a transcript's name cannot hang the run.
    let open = |path: &Path| {
        OpenOptions::new()
            .read(true)
            .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
            .open(path)
    };
    let file = match open(path) {
        Err(_) if path.is_symlink() => {
            let parked = Parked::at(path).ok_or_else(|| {
                Problem::new(path, "it is a symbolic link, which ocm does not follow")
                    .hint("name the file that it leads to, or move that file here")
            })?;
            open(&parked.copy)
                .at(
                    path,
                    &format!("read it in {}, where it is parked", parked.copy.display()),
                )
                .map_err(|problem| {
                    problem
                        .hint("mount that disk, and let the owner of the state folder read there")
                })?
        }
        opened => opened.at(path, "read it")?,
    };
    let metadata = file.metadata().at(path, "read it")?;
    if !metadata.is_file() {
        return Err(Problem::new(path, "it is not a regular file")
            .hint("move it out of the sessions folder"));
    }
    Ok((
        Bytes::of(&file, metadata.len()).at(path, "read it")?,
        metadata,
    ))
}

impl Files {
    pub fn new(
        index: Option<PathBuf>,
        health: IndexHealth,
        stamp: Option<Stamp>,
        folders: Vec<PathBuf>,
        parked: Vec<Parked>,
    ) -> Self {
        let index_bytes = stamp.map_or(0, |stamp| stamp.bytes);
        Self {
            index,
            health,
            folders,
            index_bytes,
            is_named: false,
            parked,
            listed_index: Mutex::new(stamp),
            reread: Mutex::default(),
            index_file: Mutex::default(),
            open_folder: OnceLock::new(),
        }
    }

    /// A small transcript that is still as listed, in half the system calls of [`read`]. For counting, not for writing.
    pub fn peek(&self, session: &Session) -> Option<Vec<u8>> {
        let (folder, name) = session
            .path
            .to_str()
            .filter(|_| session.bytes < MAP_FROM)?
            .rsplit_once('/')?;
        self.folders
            .first()
            .filter(|first| first.as_os_str() == folder)?;
        let folder = self
            .open_folder
            .get_or_init(|| File::open(folder).ok())
            .as_ref()?;
        let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = rustix::fs::openat(folder, name, flags, Mode::empty()).ok()?;
        let mut bytes = Vec::with_capacity(session.bytes as usize + 1);
        let length = rustix::io::read(file, rustix::buffer::spare_capacity(&mut bytes)).ok()?;
        (length as u64 == session.bytes).then_some(bytes)
    }

    pub fn look_at(&self, session: &Session) -> Result<(Option<Fingerprint>, Activity)> {
        let stamp = Stamp::at(&session.path);
        let mut activity = Activity {
            changed: stamp.map_or(session.modified, Stamp::time),
            entries: self.entries_now(session)?,
            ..Activity::default()
        };
        if lock::is_held(&lock::path_for(&session.path)) {
            activity.held = Some("the gateway holds its lock");
        }
        Ok((stamp.map(Fingerprint::File), activity))
    }

    pub fn index_file(&self, path: &Path) -> Result<Arc<IndexFile>> {
        let stamp = Stamp::at(path);
        let mut known = self.index_file.lock();
        let current = match known.take().filter(|index| index.stamp == stamp) {
            Some(index) => index,
            None => Arc::new(IndexFile::read(path)?),
        };
        Ok(known.insert(current).clone())
    }

    /// The entries that name a session's transcript at this moment.
    fn entries_now(&self, session: &Session) -> Result<Vec<Entry>> {
        let Some(by_name) = self.index_if_changed()? else {
            return Ok(session.entries.clone());
        };
        let mut names = [name_of(&session.path).to_owned()]
            .into_iter()
            .chain(session.entries.first().map(transcript_name));
        Ok(names
            .find_map(|name| by_name.get(&name).cloned())
            .unwrap_or_default())
    }

    /// `ocm` only edits the entries of sessions that it is done with, so its own write is no reason to read the index again.
    pub fn note_own_write(&self, before: Option<Stamp>, after: Option<Stamp>) {
        *self.index_file.lock() = None;
        let mut listed = self.listed_index.lock();
        if *listed == before {
            *listed = after;
        }
    }

    fn index_if_changed(&self) -> Result<Option<Arc<ByTranscript>>> {
        let Some(path) = &self.index else {
            return Ok(None);
        };
        let stamp = Stamp::at(path);
        if stamp == *self.listed_index.lock() {
            return Ok(None);
        }
        let mut reread = self.reread.lock();
        if reread.as_ref().is_none_or(|(known, _)| *known != stamp) {
            *reread = None;
            let index = Index::read(path)?;
            *reread = Some((index.stamp, Arc::new(by_transcript(index.entries))));
        }
        Ok(reread.as_ref().map(|(_, by_name)| by_name.clone()))
    }
}
