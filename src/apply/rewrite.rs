//! Replaces transcripts. For each session: read, let the caller plan, stage the
//! result, check it and back up the original, all outside any lock; then commit.
use std::{
    io::{self, Write},
    path::PathBuf,
};

use indicatif::ProgressBar;
use rayon::prelude::*;

use super::{
    commit,
    edit::{Content, EditKind, Seen, StoreEdit, writer_for},
    files::parking::{BOOKKEEPING_BYTES, ParkableFiles},
    rounds::{self, Fallible, Load},
    run::Run,
    state_lock,
};
use crate::{
    history::{Change, Checksum, Checksumming, Rewrite, frames, ledger},
    openclaw::{
        busy::Tail,
        select::Selected,
        store::{Snapshot, export::PartRole},
        writing::WriterKind,
    },
    plan::{
        entry::{EntryEdit, Swap},
        restore::merge,
    },
    support::{
        bytes::Bytes,
        error::{At, MAKE_ROOM, Problem, Result},
        text::size,
    },
    transcript::{Branch, Transcript},
};

/// Bounds the disk and memory that staged work takes.
const BATCH_BYTES: u64 = 512_000_000;

#[derive(Debug, Clone, Copy)]
pub struct Extent {
    pub bytes: u64,
    pub records: usize,
}

pub struct Rewritten<N> {
    /// `None` where the transcript could not be read.
    pub before: Option<Extent>,
    /// What the planner returned, and the change if it proposed one.
    pub result: Result<(N, Option<Changed>)>,
}

impl<N> Fallible for Rewritten<N> {
    fn problem(&mut self) -> Option<&mut Problem> {
        self.result.problem()
    }
}

pub struct Changed {
    pub after: Extent,
    pub writer: WriterKind,
    /// `None` in a dry run.
    pub backup: Option<PathBuf>,
}

pub type Out<'a> = &'a mut (dyn Write + Send);

/// A new transcript for a session.
pub struct Proposal<'p> {
    pub write: &'p (dyn Fn(Out) -> Result<()> + Sync),
    /// Gets the new transcript, read back, and can still refuse it.
    pub check: &'p (dyn Fn(&Transcript) -> Result<()> + Sync),
    pub entries: EntryEdit,
    /// `.rows` of backups whose events come back.
    pub old_rows: Vec<Bytes>,
}

/// Where the planner hands in its proposal, if it has one.
pub struct ProposalSink<'a, 'd> {
    run: &'a Run,
    target: Selected<'a>,
    before: &'d Transcript<'d>,
    snapshot: &'d Snapshot,
    bar: &'d ProgressBar,
    /// See [`Rewrite::undoes`].
    pub undoes: Option<String>,
    changed: Option<Changed>,
    /// With the ledger lines of the old transcript.
    ready: Option<(StoreEdit<'a>, Vec<u8>)>,
}

impl<'a, 'd> ProposalSink<'a, 'd> {
    /// The transcript as stored, with its BOM if it has one.
    pub fn original(&self) -> &'d [u8] {
        &self.snapshot.transcript
    }

    pub fn propose(&mut self, proposal: Proposal) -> Result<()> {
        let write = proposal.write;
        self.make_ready(proposal)
            .map_err(|problem| problem.with_room_needed(|| self.room_needed(write)))
    }

    fn make_ready(&mut self, proposal: Proposal) -> Result<()> {
        let Selected {
            inventory,
            store,
            session,
            ..
        } = self.target;
        let tail = Tail::of(self.before);
        let activity = store.activity(session)?;
        inventory.ensure_idle(&activity, tail)?;
        let writer = writer_for(self.run, inventory, store);
        let (staged, written) = writer.stage(session, proposal.write)?;
        let after = Transcript::read(&written)?;
        (proposal.check)(&after)?;
        let writer = writer.accepts(&after)?;
        let figures = Extent {
            bytes: written.len() as u64,
            records: after.records.len(),
        };

        let mut edit = StoreEdit::new(
            store,
            &session.id,
            session.path.clone(),
            EditKind::Replace(Content::default()),
        );
        edit.seen = Some(Seen {
            session,
            fingerprint: self.snapshot.fingerprint.clone(),
            tail,
        });
        for key in activity.keys() {
            let before = store.entry(key)?;
            let after = before
                .as_ref()
                .map(|entry| proposal.entries.apply(key, entry));
            edit.swaps.push(Swap {
                key: key.to_owned(),
                before,
                after,
            });
        }
        let usage = self
            .run
            .unless_dry(|| self.back_up(&mut edit, &written, &after))?;
        self.changed = Some(Changed {
            after: figures,
            writer,
            backup: edit
                .backups
                .first()
                .map(|backup| backup.target().to_owned()),
        });

        let mut content = Content::default();
        match staged {
            Some(staged) => content.files.push(staged),
            None => content.parts.push((PartRole::Main, written)),
        }
        content.parts.extend(
            proposal
                .old_rows
                .into_iter()
                .map(|rows| (PartRole::Rows, rows)),
        );
        edit.kind = EditKind::Replace(content);
        self.ready = usage.map(|usage| (edit, usage));
        Ok(())
    }

    /// Gives the edit its backups and its record, and returns the ledger lines.
    fn back_up(&self, edit: &mut StoreEdit, written: &[u8], after: &Transcript) -> Result<Vec<u8>> {
        let Selected { store, session, .. } = self.target;
        let backups = &self.run.backups;
        let keys: Vec<_> = session.keys().map(str::to_owned).collect();
        let mut usage = Vec::new();
        let (backup, digest) = rayon::join(
            || {
                backups.stage(
                    &session.agent,
                    &store.file_name(session),
                    self.original(),
                    self.bar,
                )
            },
            || {
                ledger::Page::of(
                    &session.agent,
                    &session.id,
                    keys.clone(),
                    &self.before.tally,
                )
                .push_to(&mut usage);
                Checksum::of(written)
            },
        );
        let (staged, backup) = backup?;
        edit.backups.push(staged);
        let mut rows = None;
        if let Some(bytes) = &self.snapshot.rows {
            let (staged, backup) = backups.stage(
                &session.agent,
                &format!("{}.rows", session.id),
                bytes,
                &ProgressBar::hidden(),
            )?;
            edit.backups.push(staged);
            rows = Some(backup);
        }
        let before = Branch::of(self.before);
        edit.change = Some(Change::Rewrite(Box::new(Rewrite {
            agent: session.agent.clone(),
            id: session.id.clone(),
            keys,
            store: store.kind(),
            path: self.run.state.relative(&session.path),
            opening: self.before.opening(),
            started: self.before.started(),
            last_active: session.last_active(),
            backup,
            rows,
            after: digest,
            header_id: after.session_id(),
            undoes: self.undoes.clone(),
            written: merge::marks_of(after),
            tokens: [
                before.context_tokens(),
                before.tokens_once_it_is(&Branch::of(after)),
            ],
            // Unchanged ones too: a chat that is deleted later comes back with its settings.
            entries: edit.swaps.iter().filter_map(Swap::recorded).collect(),
        })));
        frames::packed(&usage).at(ledger::path(&self.run.state, &self.run.id), "write to it")
    }

    fn room_needed(&self, write: &dyn Fn(Out) -> Result<()>) -> Option<String> {
        let mut new = Checksumming::new(io::sink());
        let mut backup = Checksumming::new(io::sink());
        write(&mut new).ok()?;
        for bytes in self.snapshot.rows.iter().chain([&self.snapshot.transcript]) {
            frames::pack(bytes, &mut backup, |_| {}).ok()?;
        }
        let whole =
            new.bytes() + self.target.store.index_bytes() + backup.bytes() + BOOKKEEPING_BYTES;
        Some(format!(
            "it needs about {}, of which {} for its backup; {MAKE_ROOM}",
            size(whole),
            size(backup.bytes())
        ))
    }
}

/// Calls `plan` with each target's number and transcript; again, if the session was busy. Outcomes are in the targets' order.
/// `grown` says how large a target's new transcript may be, where that is more than the old.
pub fn rewrite<'a, N: Send>(
    run: &'a Run,
    targets: &[Selected<'a>],
    grown: impl Fn(usize) -> u64,
    bar: &ProgressBar,
    plan: impl Fn(usize, &Transcript, &mut ProposalSink<'a, '_>) -> Result<N> + Sync,
) -> Vec<Rewritten<N>> {
    let mut loads = Vec::with_capacity(targets.len());
    for (
        number,
        &Selected {
            inventory,
            store,
            session,
            ..
        },
    ) in targets.iter().enumerate()
    {
        // Staged work weighs more where it waits in memory than on disk.
        let factor = if store.holds_file(session) { 1 } else { 16 };
        let place = Some(ParkableFiles {
            inventory,
            store,
            path: &session.path,
            side_files: &[],
        });
        loads.push(Load {
            weight: session.bytes.max(grown(number)) * factor,
            place,
        });
    }
    rounds::until_settled(run, &loads, BATCH_BYTES, bar, |numbers, bar| {
        let (mut outcomes, mut ready): (Vec<_>, Vec<_>) = numbers
            .par_iter()
            .with_max_len(16)
            .map(|&number| {
                prepare(run, targets[number], bar, |before, sink| {
                    plan(number, before, sink)
                })
            })
            .unzip();
        let usage: Vec<_> = ready
            .iter_mut()
            .flatten()
            .flat_map(|(_, usage)| std::mem::take(usage))
            .collect();
        commit::all(
            run,
            targets[0].inventory,
            ready.iter_mut().flatten().map(|(edit, _)| edit).collect(),
            &usage,
        );
        for ((outcome, ready), &number) in outcomes.iter_mut().zip(ready).zip(numbers) {
            if let (Some((edit, _)), Ok((_, Some(changed)))) = (&ready, &mut outcome.result)
                && edit.is_handed_to_plugin
            {
                changed.writer = WriterKind::Plugin;
            }
            if let Some(problem) = ready
                .and_then(|(edit, _)| edit.result.err())
                .or(outcome.problem().cloned())
            {
                outcome.result = Err(problem.in_file(&targets[number].session.path));
            }
        }
        outcomes
    })
}

fn prepare<'a, N>(
    run: &'a Run,
    target: Selected<'a>,
    bar: &ProgressBar,
    plan: impl FnOnce(&Transcript, &mut ProposalSink<'a, '_>) -> Result<N>,
) -> (Rewritten<N>, Option<(StoreEdit<'a>, Vec<u8>)>) {
    let Selected { store, session, .. } = target;
    let snapshot = match state_lock::carry_on().and_then(|()| store.read(session)) {
        Ok(snapshot) => snapshot,
        Err(problem) => {
            return (
                Rewritten {
                    before: None,
                    result: Err(problem),
                },
                None,
            );
        }
    };
    let mut figures = None;
    let mut ready = None;
    let mut result = Transcript::read(&snapshot.transcript).and_then(|before| {
        figures = Some(Extent {
            bytes: snapshot.transcript.len() as u64,
            records: before.records.len(),
        });
        let mut sink = ProposalSink {
            run,
            target,
            before: &before,
            snapshot: &snapshot,
            bar,
            undoes: None,
            changed: None,
            ready: None,
        };
        let note = plan(&before, &mut sink);
        snapshot.transcript.ensure_whole(&session.path)?;
        let note = note?;
        ready = sink.ready;
        Ok((note, sink.changed))
    });
    match &mut ready {
        Some((
            StoreEdit {
                kind: EditKind::Replace(content),
                ..
            },
            _,
        )) => content
            .parts
            .extend(snapshot.rows.map(|rows| (PartRole::Rows, rows))),
        _ => bar.inc(session.bytes),
    }
    // A file that changed while it was mapped can look damaged in any way.
    if result.as_ref().is_err_and(Problem::is_failure)
        && store
            .look_at(&session.id, Some(session))
            .is_ok_and(|(now, _)| now != Some(snapshot.fingerprint))
    {
        result = Err(Problem::changed_meanwhile());
    }
    (
        Rewritten {
            before: figures,
            result,
        },
        ready,
    )
}
