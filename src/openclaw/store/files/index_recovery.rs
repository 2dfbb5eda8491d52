//! What the files beside a lost index tell of it.
use std::path::Path;

use crate::{
    openclaw::store::{FileKind, Session, Store},
    support::{
        bytes::Bytes,
        json::{self, Object},
        paths::name_of,
    },
};

pub struct IndexEvidence<'a> {
    /// The newest copy of the index that is whole and has entries.
    pub backup: Option<Bytes>,
    pub transcripts: Vec<TranscriptEvidence<'a>>,
}

pub struct TranscriptEvidence<'a> {
    pub session: &'a Session,
    /// From its header: after a reset, some versions keep the old file name.
    pub id: String,
    /// From its trace.
    pub key: Option<String>,
}

impl<'a> IndexEvidence<'a> {
    /// A file that cannot be read gives no clue.
    pub fn read(store: &'a Store) -> Self {
        let mut copies: Vec<_> = store
            .leftovers
            .iter()
            .filter(|file| {
                matches!(file.kind, FileKind::Backup | FileKind::Temporary)
                    && file.name().starts_with(name_of(&store.path))
            })
            .collect();
        copies.sort_by_key(|file| std::cmp::Reverse(file.modified));
        Self {
            backup: copies
                .iter()
                .filter_map(|file| content(&file.path))
                .find(|bytes| {
                    Object::parse(&json::readable(bytes))
                        .is_some_and(|index| !index.members.is_empty())
                }),
            transcripts: store.sessions.iter().map(of_session).collect(),
        }
    }
}

fn of_session(session: &Session) -> TranscriptEvidence<'_> {
    let id = in_first_line(&session.path, "id")
        .filter(|_| in_first_line(&session.path, "type").as_deref() == Some("session"));
    TranscriptEvidence {
        session,
        id: id.unwrap_or_else(|| session.id.clone()),
        key: session
            .side_files
            .iter()
            .find_map(|file| in_first_line(&file.path, "sessionKey")),
    }
}

fn content(path: &Path) -> Option<Bytes> {
    super::read(path).ok().map(|snapshot| snapshot.transcript)
}

pub fn in_first_line(path: &Path, field: &str) -> Option<String> {
    let bytes = content(path)?;
    let line = json::readable(bytes.split(|&byte| byte == b'\n').next()?);
    Object::parse(&line)?.string(field).map(String::from)
}
