//! The record of a run, `ocm/runs/<run>.jsonl.zst`. A change is recorded, and
//! synced, before it is made, so a killed run can be undone like any other.
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::{
    Checksum,
    age::Uptime,
    bundle::{self, Bundle},
    check_version, frames,
};
use crate::{
    openclaw::{state::State, store::StoreKind},
    support::{
        error::{Problem, Result, partition},
        paths::{folder_of, list_folder, name_of, paths_in},
        time::Time,
    },
};

pub const ENDING: &str = ".jsonl.zst";

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RecordLine {
    Run {
        version: u32,
        command: String,
        started: Time,
        state_dir: PathBuf,
        #[serde(default)]
        uptime: Option<Uptime>,
    },
    Change(Change),
    /// The change of this number, counted from 0, was not made after all.
    Withdrawn(usize),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Rewrite(Box<Rewrite>),
    File(Box<FileChange>),
    Archived(Box<Moved>),
    Unarchived(Box<Moved>),
    Job(Box<Move>),
}

impl Moved {
    pub fn of(item: &super::item::Item, path: PathBuf) -> Box<Self> {
        Box::new(Self {
            agent: item.agent.clone(),
            id: item.id.clone(),
            keys: item.keys.as_slice().into(),
            is_leftover: item.leftover.is_some(),
            path,
            number: item.number,
        })
    }
}

impl Change {
    pub fn agent(&self) -> &str {
        match self {
            Self::Rewrite(rewrite) => &rewrite.agent,
            Self::File(file) => &file.agent,
            Self::Job(job) => &job.agent,
            Self::Archived(moved) | Self::Unarchived(moved) => &moved.agent,
        }
    }

    pub fn rewrite(&self) -> Option<&Rewrite> {
        if let Self::Rewrite(rewrite) = self {
            Some(rewrite)
        } else {
            None
        }
    }

    pub fn backups_mut(&mut self) -> impl Iterator<Item = &mut Backup> {
        let backups = match self {
            Self::Rewrite(rewrite) => [Some(&mut rewrite.backup), rewrite.rows.as_mut()],
            Self::File(file) => [file.before.as_mut(), file.written.as_mut()],
            _ => [None, None],
        };
        backups.into_iter().flatten()
    }

    pub fn backups(&self) -> impl Iterator<Item = &Backup> {
        let backups = match self {
            Self::Rewrite(rewrite) => [Some(&rewrite.backup), rewrite.rows.as_ref()],
            Self::File(file) => [file.before.as_ref(), file.written.as_ref()],
            _ => [None, None],
        };
        backups.into_iter().flatten()
    }
}

/// A session or a leftover went into an archive, or came back to its place.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Moved {
    pub agent: String,
    pub id: String,
    pub keys: Box<[String]>,
    pub is_leftover: bool,
    /// The archive folder, and the item's `number` there; for what came back, the path that it has now.
    pub path: PathBuf,
    pub number: usize,
}

/// A job was edited.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Move {
    pub agent: String,
    pub id: String,
    pub name: String,
    pub before: Placement,
    pub after: Placement,
}

/// The two fields of a job that say where it runs and whose route its report takes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placement {
    pub target: String,
    pub session_key: Option<String>,
}

/// A plain file, such as an index or a lock, was replaced, created or removed.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FileChange {
    pub agent: String,
    pub path: PathBuf,
    /// `None` where there was no such file.
    pub before: Option<Backup>,
    /// `None` where it was removed.
    pub after: Option<Checksum>,
    /// For an index: what it became, so that the change can be undone entry by entry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub written: Option<Backup>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Backup {
    pub path: PathBuf,
    /// Of its content, unpacked.
    pub content: Checksum,
    /// Of a backup outside the state folder: a hash of where that folder was. Several may share a backup folder.
    #[serde(skip)]
    pub maker: Option<u64>,
}

impl Backup {
    /// The run that made it. Its folder's name may have a tag after that.
    pub fn run(&self) -> &str {
        name_of(folder_of(&self.path))
            .split('.')
            .next()
            .unwrap_or_default()
    }
}

/// A transcript was replaced. Paths are relative to the state folder where they lie inside it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Rewrite {
    pub agent: String,
    pub id: String,
    pub keys: Vec<String>,
    pub store: StoreKind,
    /// The transcript, or the database.
    pub path: PathBuf,
    pub opening: String,
    pub started: Option<Time>,
    pub last_active: Time,
    pub backup: Backup,
    /// The backup of a database's `.rows`.
    pub rows: Option<Backup>,
    pub after: Checksum,
    /// The id in the header that was written.
    pub header_id: Option<String>,
    pub written: Marks,
    pub entries: Vec<EntryChange>,
    /// Of the context, before and after.
    #[serde(default)]
    pub tokens: [u64; 2],
    /// For an undo: the run whose change it took back, with all later ones to this session.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub undoes: Option<String>,
}

impl Rewrite {
    pub fn is_of_a_file(&self) -> bool {
        self.store == StoreKind::File
    }
}

/// One hash for each record: see `plan::merge`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Marks {
    pub by_id: bool,
    pub has_messages: bool,
    pub hashes: Vec<u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct EntryChange {
    pub key: String,
    pub before: String,
    pub after: Checksum,
}

#[derive(Default)]
pub struct RunRecord {
    pub id: String,
    pub command: String,
    pub started: Time,
    /// Where the state folder was at the time.
    pub state_dir: PathBuf,
    pub uptime: Option<Uptime>,
    pub changes: Vec<Change>,
}

pub fn runs_dir(root: &Path) -> PathBuf {
    root.join("ocm/runs")
}

fn bundles(root: &Path) -> Vec<Bundle> {
    Bundle::all_in(&runs_dir(root).join(bundle::FOLDER))
}

const ID_PATTERN: &str = "%Y%m%d-%H%M%S-%3f";

/// Ids sort by time. Where the clock has been set back, the new id still sorts last.
pub fn run_id<'a>(states: impl Iterator<Item = &'a State>, now: Time) -> String {
    let mut ids = Vec::new();
    for state in states {
        ids.extend(
            record_paths(state)
                .iter()
                .map(|path| id_of(path).to_owned()),
        );
        ids.extend(bundles(&state.root).into_iter().map(|bundle| bundle.last));
    }
    let newest = ids.iter().filter_map(|id| started_at(id)).max();
    newest
        .map_or(now, |newest| now.max(Time(newest.0 + 1)))
        .format(ID_PATTERN)
}

fn id_of(record: &Path) -> &str {
    name_of(record).trim_end_matches(ENDING)
}

pub fn started_at(run: &str) -> Option<Time> {
    Time::parse_as(run, ID_PATTERN)
}

/// The run records or the ledgers in a folder, oldest first.
pub(super) fn logs_in(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = paths_in(folder)
        .filter(|path| name_of(path).ends_with(ENDING))
        .collect();
    paths.sort();
    paths
}

/// Those that have not been packed, oldest first.
pub fn record_paths(state: &State) -> Vec<PathBuf> {
    logs_in(&runs_dir(&state.root))
}

impl RecordLine {
    pub fn parse_all(path: &Path, text: &[u8]) -> Result<Vec<Self>> {
        let mut lines = Vec::new();
        for line in serde_json::Deserializer::from_slice(text).into_iter() {
            let line = line.map_err(|error| super::unreadable_line(path, text, &error))?;
            if let Self::Run { version, .. } = line {
                check_version(version).map_err(|problem| problem.in_file(path))?;
            }
            lines.push(line);
        }
        Ok(lines)
    }
}

/// The runs that changed something, oldest first, and the records that could not be read.
pub fn read_runs(state: &State) -> (Vec<RunRecord>, Vec<Problem>) {
    if let Err(problem) = list_folder(&runs_dir(&state.root)) {
        return (Vec::new(), vec![problem]);
    }
    let read = |path: &PathBuf| RunRecord::parse(id_of(path), path, &frames::read_log(path)?);
    let mut results: Vec<_> = record_paths(state).par_iter().map(read).collect();
    for bundle in bundles(&state.root) {
        let mut packed = Vec::new();
        let read = bundle
            .each(|member, text| packed.push(RunRecord::parse(member.run(), &bundle.path, text)));
        // The records before a damaged place still lead to whole backups.
        results.append(&mut packed);
        results.extend(read.err().map(Err));
    }
    let (mut runs, problems) = partition(results);
    // A run that was killed while packing leaves some twice.
    runs.sort_by(|a, b| a.id.cmp(&b.id));
    runs.dedup_by(|a, b| a.id == b.id);
    runs.retain(|run| !run.changes.is_empty());
    note_what_was_undone(&mut runs);
    (runs, problems)
}

/// 0.1.0 did not record `undoes`. An exact undo shows it, by having written what an earlier run backed up.
fn note_what_was_undone(runs: &mut [RunRecord]) {
    if !runs
        .iter()
        .any(|run| run.command == "restore" && run.uptime.is_none())
    {
        return;
    }
    let mut backed_up_by = HashMap::default();
    for run in runs {
        for change in &mut run.changes {
            let Change::Rewrite(rewrite) = change else {
                continue;
            };
            if run.command == "restore" && rewrite.undoes.is_none() {
                let written = (rewrite.path.clone(), rewrite.after.xxh3);
                rewrite.undoes = backed_up_by.get(&written).map(|&id: &&String| id.clone());
            }
            backed_up_by.insert((rewrite.path.clone(), rewrite.backup.content.xxh3), &run.id);
        }
    }
}

impl RunRecord {
    pub fn path(state: &State, id: &str) -> PathBuf {
        runs_dir(&state.root).join(format!("{id}{ENDING}"))
    }

    /// Whether this state folder is a copy of the one that made the run. What lies outside it is then the original's.
    pub fn is_inherited(&self, state: &State) -> bool {
        let is_loose_there = || {
            runs_dir(&self.state_dir)
                .join(format!("{}{ENDING}", self.id))
                .exists()
        };
        self.state_dir != state.root
            && (is_loose_there()
                || bundles(&self.state_dir)
                    .iter()
                    .any(|bundle| bundle.spans(&self.id)))
    }

    fn parse(id: &str, path: &Path, text: &[u8]) -> Result<Self> {
        let mut run = Self {
            id: id.to_owned(),
            ..Self::default()
        };
        let mut changes = Vec::new();
        for line in RecordLine::parse_all(path, text)? {
            match line {
                RecordLine::Run {
                    command,
                    started,
                    state_dir,
                    uptime,
                    ..
                } => {
                    run = Self {
                        command,
                        started,
                        state_dir,
                        uptime,
                        ..run
                    };
                }
                RecordLine::Change(change) => changes.push(Some(change)),
                RecordLine::Withdrawn(number) => drop(changes.get_mut(number).map(Option::take)),
            }
        }
        run.changes = changes.into_iter().flatten().collect();
        for backup in run.changes.iter_mut().flat_map(Change::backups_mut) {
            if backup.path.is_absolute() {
                backup.maker = Some(xxh3_64(run.state_dir.as_os_str().as_encoded_bytes()));
            }
        }
        Ok(run)
    }
}
