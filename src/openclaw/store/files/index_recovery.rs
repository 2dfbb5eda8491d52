//! What the files beside a lost index tell of it.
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
        let is_copy = |file: &&crate::openclaw::store::OtherFile| {
            matches!(file.kind, FileKind::Backup | FileKind::Temporary)
                && file.name().starts_with(name_of(&store.path))
        };
        let mut copies: Vec<_> = store.leftovers.iter().filter(is_copy).collect();
        copies.sort_by_key(|file| std::cmp::Reverse(file.modified));
        let is_whole = |bytes: &Bytes| {
            Object::parse(&json::readable(bytes)).is_some_and(|index| !index.members.is_empty())
        };
        let clue = |session: &'a Session| TranscriptEvidence {
            session,
            id: in_first_line(&session.path, |header| {
                header
                    .string("id")
                    .filter(|_| header.get("parentId").is_none())
            })
            .unwrap_or_else(|| session.id.clone()),
            key: session
                .side_files
                .iter()
                .find_map(|file| in_first_line(&file.path, |event| event.string("sessionKey"))),
        };
        Self {
            backup: copies
                .iter()
                .filter_map(|file| content(&file.path))
                .find(is_whole),
            transcripts: store.sessions.iter().map(clue).collect(),
        }
    }
}

fn content(path: &std::path::Path) -> Option<Bytes> {
    super::read(path).ok().map(|snapshot| snapshot.transcript)
}

fn in_first_line(
    path: &std::path::Path,
    look: impl for<'t> Fn(&Object<'t>) -> Option<std::borrow::Cow<'t, str>>,
) -> Option<String> {
    let bytes = content(path)?;
    let line = json::readable(bytes.split(|&byte| byte == b'\n').next()?);
    look(&Object::parse(&line)?).map(String::from)
}
