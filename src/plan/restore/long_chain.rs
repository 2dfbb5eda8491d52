//! Undoes many rewrites of one transcript.
//!
//! Going back one at a time would copy all that has arrived since, at every step. So each change is undone
//! by itself, from the next one's backup, and the results are joined in pairs of like size.
use super::{
    merge,
    rewind::{Rewound, RewoundContent, Undos, step_by_step},
};
use crate::{
    history::{Checksum, Rewrite},
    support::{
        bytes::Bytes,
        error::Result,
        spool::{Spool, in_spool},
    },
    transcript::{Form, Transcript},
};

/// A backup, followed by what arrived during some of the changes from it on.
struct Stretch {
    bytes: Bytes,
    records_of_backup: usize,
    changes: usize,
}

/// As [`step_by_step`]. `backups` has the content of the chain's backups, oldest first.
pub(super) fn rewound<'a>(
    (current, outline): (&'a [u8], &Transcript),
    chain: &[&'a Rewrite],
    mut backups: impl Iterator<Item = Result<Bytes>>,
) -> Result<Option<Rewound<'a>>> {
    let mut whole = Rewound::unchanged(current);
    let mut made = Vec::new();
    let mut stretches: Vec<Stretch> = Vec::new();
    let mut next = backups.next().transpose()?;
    let mut records_of_next = 0;
    for &change in chain.iter().rev() {
        let Some(backup) = std::mem::replace(&mut next, backups.next().transpose()?) else {
            break;
        };
        let later = next.as_deref().map(Transcript::read).transpose()?;
        let records_of_backup = std::mem::replace(
            &mut records_of_next,
            later.as_ref().map_or(0, |later| later.records.len()),
        );
        let after = next
            .as_deref()
            .zip(later.as_ref())
            .unwrap_or((current, outline));
        let Some(undone) = step_by_step(after, &[change], |_| copy_of(&backup))? else {
            return Ok(None);
        };
        if !matches!(undone.content, RewoundContent::Current(_)) {
            made.push(change);
        }
        if let Some(messages) = undone.arrivals {
            *whole.arrivals.get_or_insert(0) += messages;
        }
        whole.was_edited = undone.was_edited;
        let mut stretch = Stretch {
            bytes: match undone.content {
                RewoundContent::Current(bytes) => copy_of(bytes)?,
                RewoundContent::Backup(_) => backup,
                RewoundContent::Merged(bytes) => bytes,
            },
            records_of_backup,
            changes: 1,
        };
        while let Some(older) =
            stretches.pop_if(|older| older.changes == stretch.changes || next.is_none())
        {
            stretch = joined(older, &stretch)?;
        }
        stretches.push(stretch);
    }

    let mut undos = Undos::of(chain);
    if made
        .into_iter()
        .rev()
        .any(|change| undos.has_undone_it(change))
    {
        return Ok(Some(Rewound::unchanged(current)));
    }
    if let Some(Stretch { bytes, .. }) = stretches.pop() {
        whole.digest = Checksum::of(&bytes);
        whole.content = RewoundContent::Merged(bytes);
    }
    Ok(Some(whole))
}

fn joined(mut older: Stretch, newer: &Stretch) -> Result<Stretch> {
    let later = Transcript::read(&newer.bytes)?;
    let arrivals: Vec<_> = (newer.records_of_backup..later.records.len()).collect();
    if !arrivals.is_empty() || later.form == Form::Array {
        let earlier = Transcript::read(&older.bytes)?;
        let bytes = in_spool(Spool::filled(|spool| {
            merge::write_merged(&earlier, &later, arrivals, spool)
        }))?;
        older.bytes = bytes;
    }
    older.changes += newer.changes;
    Ok(older)
}

fn copy_of(bytes: &[u8]) -> Result<Bytes> {
    in_spool(Spool::filled(|spool| spool.write_all(bytes)))
}
