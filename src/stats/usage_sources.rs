//! The places, other than sessions, that hold usage: retired transcripts, copies and the ledger.
use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use serde::Deserialize;

use super::usage::Whereabouts;
use crate::{
    history::ledger::{self, Page},
    openclaw::store::{FileKind, INDEX_NAME, Store, family_of, files, sqlite::Retired, unpacked},
    support::{
        bytes::Bytes,
        error::{At, Problem, Result},
        paths::{name_of, paths_in},
        spool::Spool,
        time::Time,
    },
    transcript::Transcript,
};

pub enum UsageSource<'a> {
    /// A transcript, plain or compressed.
    File {
        agent: &'a str,
        path: PathBuf,
    },
    Retired {
        agent: &'a str,
        row: Retired<'a>,
    },
    Ledger(PathBuf),
}

impl<'a> UsageSource<'a> {
    pub fn all_in(store: &'a Store) -> Result<Vec<Self>> {
        let agent = &store.agent;
        let side_files = store.sessions.iter().flat_map(|it| &it.side_files);
        let listed = store
            .leftovers
            .iter()
            .chain(side_files)
            .filter(|file| file.kind.holds_conversation());
        let mut paths: Vec<_> = listed.map(|file| file.path.clone()).collect();
        for folder in store.files().iter().flat_map(|files| &files.folders) {
            paths.extend(plain_archives(folder));
        }
        paths.retain(|path| is_transcript(path));
        let mut sources: Vec<_> = paths
            .into_iter()
            .map(|path| Self::File { agent, path })
            .collect();

        if let Some(database) = store.database() {
            let rows = database.retired_rows()?.into_iter();
            sources.extend(rows.map(|row| Self::Retired { agent, row }));
        }
        Ok(sources)
    }

    pub fn whereabouts(&self) -> Whereabouts {
        let name = match self {
            Self::File { path, .. } => name_of(path),
            Self::Retired { row, .. } => &row.name,
            Self::Ledger(_) => "",
        };
        match FileKind::of(name, INDEX_NAME) {
            Some(FileKind::Reset) => Whereabouts::Reset,
            Some(FileKind::Deleted) => Whereabouts::Deleted,
            _ => Whereabouts::Archived,
        }
    }

    /// False where it was last written before `time`.
    pub fn may_reach(&self, time: Time) -> bool {
        match self {
            Self::File { path, .. } | Self::Ledger(path) => {
                files::Stamp::at(path).is_none_or(|stamp| stamp.time() >= time)
            }
            Self::Retired { .. } => true,
        }
    }

    pub fn read(&self) -> Result<Vec<Page>> {
        match self {
            Self::Ledger(path) => ledger::read(path),
            Self::File { agent, path } => {
                Ok(with_key(page_of_file(agent, path)?, key_in_trace(path)))
            }
            Self::Retired { agent, row } => {
                let Some(packed) = row.packed()? else {
                    return page_of_file(agent, &row.cold_file());
                };
                page_of(agent, &packed, Path::new(&row.name))
                    .map(|pages| with_key(pages, row.key()))
                    .map_err(|problem| {
                        Problem::new(&row.database.path, problem.to_string())
                            .hint("check the database with `openclaw doctor`")
                    })
            }
        }
    }
}

fn with_key(mut pages: Vec<Page>, key: Option<String>) -> Vec<Page> {
    pages
        .iter_mut()
        .for_each(|page| page.keys.extend(key.clone()));
    pages
}

/// A transcript does not say whose it is, but its trace outlives a reset, and does.
fn key_in_trace(transcript: &Path) -> Option<String> {
    let trace = transcript.with_file_name(format!(
        "{}.trajectory.jsonl",
        family_of(name_of(transcript))
    ));
    files::index_recovery::in_first_line(&trace, "sessionKey")
}

/// Copies of the index are backups too.
fn is_transcript(path: &Path) -> bool {
    let name = name_of(path).to_ascii_lowercase();
    name.contains(".jsonl") || name.contains(".session.json")
}

/// What another tool has moved to `archived/`. The usage of `ocm`'s own, compressed archives is in the ledger.
fn plain_archives(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = paths_in(&folder.join("archived")).collect();
    paths.retain(|path| {
        let name = name_of(path);
        FileKind::of(name, INDEX_NAME).is_some_and(FileKind::holds_conversation)
            && !name.ends_with(".zst")
    });
    paths.sort();
    paths
}

fn page_of_file(agent: &str, path: &Path) -> Result<Vec<Page>> {
    match files::read(path) {
        // OpenClaw or an archive run has removed it since it was listed.
        Err(_) if path.symlink_metadata().is_err() => Ok(Vec::new()),
        snapshot => page_of(agent, &snapshot?.transcript, path),
    }
}

fn page_of(agent: &str, bytes: &[u8], path: &Path) -> Result<Vec<Page>> {
    let unpacked = unpacked(path, bytes)
        .and_then(|content| content.map(thawed).transpose())
        .at(path, "decompress it")?;
    let transcript = Transcript::read(unpacked.as_deref().unwrap_or(bytes))
        .map_err(|problem| problem.in_file(path))?;
    let id = transcript
        .session_id()
        .unwrap_or_else(|| family_of(name_of(path)).to_owned());
    Ok(vec![Page::of(agent, &id, Vec::new(), &transcript.tally)])
}

fn thawed(content: Bytes) -> io::Result<Bytes> {
    if content.starts_with(br#"{"kind":"header""#) {
        Spool::filled(|out| thaw(&content, out))
    } else {
        Ok(content)
    }
}

/// A cold archive holds a session's rows, one a line. This writes the events among them.
fn thaw(rows: &[u8], out: &mut dyn Write) -> io::Result<()> {
    #[derive(Deserialize)]
    struct Line {
        row: Option<Event>,
    }
    #[derive(Deserialize)]
    struct Event {
        event_json: Option<String>,
    }
    for line in serde_json::Deserializer::from_slice(rows).into_iter::<Line>() {
        if let Some(event) = line?.row.and_then(|row| row.event_json) {
            writeln!(out, "{event}")?;
        }
    }
    Ok(())
}
