//! Works out what a transcript was before a chain of rewrites, with the messages that arrived since.
//!
//! The record of a run is not trusted: its digests tell a change that was never made from one that was.
use super::{long_chain, merge};
use crate::{
    history::{Backup, Checksum, Rewrite},
    support::{
        bytes::Bytes,
        error::Result,
        spool::{Spool, in_spool},
        text,
    },
    transcript::{Form, Transcript},
};

/// Up to this many changes are undone one after another.
const SHORT_CHAIN: usize = 4;

/// A transcript on its way back.
pub enum RewoundContent<'a> {
    Current(&'a [u8]),
    /// Not unpacked until it is needed.
    Backup(&'a Backup),
    Merged(Bytes),
}

pub struct Rewound<'a> {
    pub content: RewoundContent<'a>,
    pub digest: Checksum,
    /// Messages that arrived after the oldest of the changes.
    pub arrivals: Option<usize>,
    /// Something else has rewritten it since, not just added to it.
    pub(super) was_edited: bool,
}

/// From a transcript as it is stored, and as read. `None` where it has become another conversation.
/// `unpack` gives the content of backups, which it gets oldest first.
pub fn rewound<'a, Contents: Iterator<Item = Result<Bytes>>>(
    current: (&'a [u8], &Transcript),
    chain: &[&'a Rewrite],
    unpack: impl Fn(Vec<&'a Backup>) -> Contents,
) -> Result<Option<Rewound<'a>>> {
    if chain.len() > SHORT_CHAIN {
        let backups = chain.iter().rev().map(|change| &change.backup);
        return long_chain::rewound(current, chain, unpack(backups.collect()));
    }
    step_by_step(current, chain, |backup| {
        unpack(vec![backup])
            .next()
            .expect("there is a result for each backup")
    })
}

pub(super) fn step_by_step<'a>(
    (current, outline): (&'a [u8], &Transcript),
    chain: &[&'a Rewrite],
    unpack: impl Fn(&'a Backup) -> Result<Bytes>,
) -> Result<Option<Rewound<'a>>> {
    let mut now = Rewound::unchanged(current);
    let mut undos = Undos::of(chain);
    for change in chain {
        let (before, after) = (change.backup.content, change.after);
        let exact = Rewound {
            was_edited: now.was_edited,
            ..Rewound::to(&change.backup)
        };
        if now.digest == after {
            if undos.has_undone_it(change) {
                return Ok(Some(Rewound::unchanged(current)));
            }
            now = exact;
            continue;
        }
        let unpacked;
        let bytes = match &now.content {
            RewoundContent::Current(bytes) => *bytes,
            RewoundContent::Merged(bytes) => bytes,
            RewoundContent::Backup(backup) => {
                unpacked = unpack(backup)?;
                &unpacked
            }
        };
        // A run that was killed may have recorded a change and never made it.
        let has_only_grown = after.starts(bytes);
        if now.digest == before || (before.starts(bytes) && !has_only_grown) {
            continue;
        }
        let reread = (!matches!(now.content, RewoundContent::Current(_)))
            .then(|| Transcript::read(bytes))
            .transpose()?;
        let transcript = reread.as_ref().unwrap_or(outline);
        let Some(arrivals) = merge::arrivals(transcript, &change.written)
            .filter(|_| transcript.session_id() == change.header_id)
        else {
            return Ok(None);
        };
        if undos.has_undone_it(change) {
            return Ok(Some(Rewound::unchanged(current)));
        }
        let is_array = transcript.form == Form::Array;
        let was_edited = now.was_edited || (!has_only_grown && !is_array && reread.is_none());
        // Around an array there can be other fields, which stay as they are now.
        if arrivals.is_empty() && !is_array {
            now = Rewound {
                was_edited,
                ..exact
            };
            continue;
        }
        let messages = arrivals
            .iter()
            .filter(|&&index| transcript.records[index].is_message())
            .count();
        let old = unpack(&change.backup)?;
        let old = Transcript::read(&old)?;
        let merged = in_spool(Spool::filled(|spool| {
            merge::write_merged(&old, transcript, arrivals, spool)
        }))?;
        now = Rewound {
            digest: Checksum::of(&merged),
            content: RewoundContent::Merged(merged),
            arrivals: Some(messages),
            was_edited,
        };
    }
    Ok(Some(now))
}

/// Follows the changes that were made, newest first, to tell which undos are still in force.
pub(super) struct Undos<'a> {
    /// The run that is to be undone.
    wanted: &'a str,
    undone_from: Option<&'a str>,
}

impl<'a> Undos<'a> {
    pub fn of(chain: &[&'a Rewrite]) -> Self {
        Self {
            wanted: chain.last().map_or("", |oldest| oldest.backup.run()),
            undone_from: None,
        }
    }
    /// Whether `change` has taken the wanted run back already. Going on would then trim again.
    pub fn has_undone_it(&mut self, change: &'a Rewrite) -> bool {
        let run = change.backup.run();
        if run != self.wanted
            && change.undoes.is_some()
            && self.undone_from.is_none_or(|from| run < from)
        {
            self.undone_from = change.undoes.as_deref();
        }
        self.undone_from.is_some_and(|from| from <= self.wanted)
    }
}

impl<'a> Rewound<'a> {
    pub(super) fn unchanged(current: &'a [u8]) -> Self {
        Self {
            content: RewoundContent::Current(current),
            digest: Checksum::of(current),
            arrivals: None,
            was_edited: false,
        }
    }
    pub fn to(backup: &'a Backup) -> Self {
        Self {
            content: RewoundContent::Backup(backup),
            digest: backup.content,
            arrivals: None,
            was_edited: false,
        }
    }

    pub fn remark(&self) -> Option<String> {
        let kept = self
            .arrivals
            .filter(|&messages| messages > 0)
            .map(|messages| {
                format!(
                    "kept {} that arrived since",
                    text::plural(messages, "message")
                )
            });
        let edited = self
            .was_edited
            .then(|| "edits made since to older records are only in this run's backup".to_owned());
        kept.into_iter()
            .chain(edited)
            .reduce(|first, second| format!("{first}; {second}"))
    }
}
