//! Replaces transcripts, in either store. For each session: read, let the caller
//! plan, stage the result, check it, back up the original; then sync and commit.
//! All but the commit happens outside any lock.
use std::io::{self, Write};

use indicatif::ProgressBar;
use rayon::prelude::*;

use super::{
    commit::{self, Content, Ready},
    disk::{self, Writing},
    files::parking::{BOOKKEEPING_BYTES, Place},
    rounds::{self, Fallible, Load},
    run::Run,
    state_lock,
};
use crate::{
    history::{Digest, Digesting, Rewrite, frames, ledger},
    openclaw::{
        busy::Tail,
        select::Selected,
        store::{Attributes, Fingerprint, Snapshot, StoreKind, files},
    },
    plan::{entry::EntryEdit, restore::merge},
    support::{
        bytes::Bytes,
        error::{At, MAKE_ROOM, Problem, Result},
        paths::folder_of,
        spool::Spool,
        text::size,
    },
    transcript::Transcript,
};

/// Bounds the disk and memory that staged work takes.
const BATCH_BYTES: u64 = 512_000_000;

#[derive(Debug, Clone, Copy)]
pub struct Figures {
    pub bytes: u64,
    pub records: usize,
}

pub struct Rewritten<N> {
    /// `None` where the transcript could not be read.
    pub before: Option<Figures>,
    /// What the planner returned, and the change if it proposed one. An error
    /// that is no failure (see `Problem::is_failure`) means the session was skipped.
    pub result: Result<(N, Option<Changed>)>,
}

impl<N> Fallible for Rewritten<N> {
    fn problem(&mut self) -> Option<&mut Problem> {
        self.result.problem()
    }
}

pub struct Changed {
    pub after: Figures,
    /// `None` in a dry run.
    pub backup: Option<std::path::PathBuf>,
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
    progress: &'d (dyn Fn(u64) + Sync),
    changed: Option<Changed>,
    ready: Option<Ready<'a>>,
}

impl<'d> ProposalSink<'_, 'd> {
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
        let Selected { store, session, .. } = self.target;
        let tail = Tail::of(self.before);
        self.target
            .inventory
            .ensure_idle(&store.activity(session)?, tail)?;

        let (content, written) = self.stage(proposal.write)?;
        let after = Transcript::read(&written)?;
        (proposal.check)(&after)?;
        store.database().map_or(Ok(()), |database| {
            super::sql::check_size(database, self.target.inventory.gateway, &after)
        })?;
        let figures = Figures {
            bytes: written.len() as u64,
            records: after.records.len(),
        };
        if self.run.dry_run {
            self.changed = Some(Changed {
                after: figures,
                backup: None,
            });
            return Ok(());
        }

        let keys: Vec<_> = session.keys().map(str::to_owned).collect();
        let name = store.kind().file_name(&session.path, &session.id);
        let back_up = |name: &str, bytes: &[u8], progress: &(dyn Fn(u64) + Sync)| {
            self.run
                .backups
                .stage(&session.agent, name, bytes, progress)
        };
        let usage = || {
            let mut lines = Vec::new();
            ledger::Page::of(
                &session.agent,
                &session.id,
                keys.clone(),
                &self.before.tally,
            )
            .push_to(&mut lines);
            frames::packed(&lines).at(ledger::path(&self.run.state, &self.run.id), "write to it")
        };
        let (backup, (usage, digest)) = rayon::join(
            || back_up(&name, self.original(), self.progress),
            || (usage(), Digest::of(&written)),
        );
        let (staged, backup) = backup?;
        let rows = self
            .snapshot
            .rows
            .as_ref()
            .map(|rows| back_up(&format!("{}.rows", session.id), rows, &|_| {}))
            .transpose()?;
        let (staged_rows, rows) = rows.unzip();

        self.changed = Some(Changed {
            after: figures,
            backup: Some(staged.target().to_owned()),
        });
        let change = Rewrite {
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
            written: merge::marks_of(&after),
            entries: Vec::new(),
        };
        self.ready = Some(Ready {
            target: self.target,
            seen: self.snapshot.fingerprint.clone(),
            tail,
            content: content.map_or(
                Content::Rows {
                    transcript: written,
                    known: proposal.old_rows,
                },
                Content::File,
            ),
            backups: [staged].into_iter().chain(staged_rows).collect(),
            usage: usage?,
            entries: proposal.entries,
            change,
        });
        Ok(())
    }

    /// Beside the transcript that it will replace; for a database or a dry run, in a spool.
    fn stage(&self, write: &dyn Fn(Out) -> Result<()>) -> Result<(Option<disk::Staged>, Bytes)> {
        let path = &self.target.session.path;
        if self.run.dry_run || self.target.store.kind() == StoreKind::Sqlite {
            return Ok((None, Spool::of(|spool| write(spool))?));
        }
        let mut file = Writing::new_in(folder_of(path))?;
        write(&mut file)?;
        let staged = file.finish(path, Attributes::of(&path.metadata().at(path, "read it")?))?;
        let written =
            Bytes::read(staged.temporary_path()).at(path, "read the new transcript back")?;
        Ok((Some(staged), written))
    }

    fn room_needed(&self, write: &dyn Fn(Out) -> Result<()>) -> Option<String> {
        let (mut new, mut backup) = (Digesting::new(io::sink()), Digesting::new(io::sink()));
        write(&mut new).ok()?;
        for bytes in self.snapshot.rows.iter().chain([&self.snapshot.transcript]) {
            frames::pack(bytes, &mut backup, |_| {}).ok()?;
        }
        let index = self
            .target
            .store
            .files()
            .map_or(0, |files| files.index_bytes);
        let (whole, backup) = (
            size(new.bytes() + index + backup.bytes() + BOOKKEEPING_BYTES),
            size(backup.bytes()),
        );
        Some(format!(
            "it needs about {whole}, of which {backup} for its backup; {MAKE_ROOM}"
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
    // A database's staged work waits in memory, a file's on disk.
    let load = |(
        number,
        &Selected {
            inventory,
            store,
            session,
            ..
        },
    ): (usize, &Selected<'a>)| Load {
        weight: session.bytes.max(grown(number))
            * if store.kind() == StoreKind::Sqlite {
                16
            } else {
                1
            },
        place: Some(Place {
            inventory,
            store,
            path: &session.path,
            side_files: &[],
        }),
    };
    let loads: Vec<_> = targets.iter().enumerate().map(load).collect();
    let attempt = |numbers: &[usize], bar: &ProgressBar| {
        let prepared = numbers.par_iter().with_max_len(16).map(|&number| {
            prepare(run, targets[number], bar, |before, sink| {
                plan(number, before, sink)
            })
        });
        let (mut outcomes, ready): (Vec<_>, Vec<_>) = prepared.unzip();
        for ((outcome, committed), &number) in outcomes
            .iter_mut()
            .zip(commit::all(run, ready))
            .zip(numbers)
        {
            if let Some(problem) = committed.err().or(outcome.result.as_ref().err().cloned()) {
                outcome.result = Err(problem.in_file(&targets[number].session.path));
            }
        }
        outcomes
    };
    rounds::until_settled(run, &loads, BATCH_BYTES, bar, attempt)
}

fn prepare<'a, N>(
    run: &'a Run,
    target: Selected<'a>,
    bar: &ProgressBar,
    plan: impl FnOnce(&Transcript, &mut ProposalSink<'a, '_>) -> Result<N>,
) -> (Rewritten<N>, Option<Ready<'a>>) {
    let snapshot = match state_lock::carry_on().and_then(|()| target.store.read(target.session)) {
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
    let (mut figures, mut ready) = (None, None);
    let result = Transcript::read(&snapshot.transcript).and_then(|before| {
        figures = Some(Figures {
            bytes: snapshot.transcript.len() as u64,
            records: before.records.len(),
        });
        let progress = &|bytes| bar.inc(bytes);
        let mut sink = ProposalSink {
            run,
            target,
            before: &before,
            snapshot: &snapshot,
            progress,
            changed: None,
            ready: None,
        };
        let note = plan(&before, &mut sink)?;
        ready = sink.ready;
        Ok((note, sink.changed))
    });
    match &mut ready {
        Some(Ready {
            content: Content::Rows { known, .. },
            ..
        }) => known.extend(snapshot.rows),
        Some(_) => {}
        None => bar.inc(target.session.bytes),
    }
    // A file that changed while it was mapped can look damaged in any way.
    let has_changed = || matches!(snapshot.fingerprint, Fingerprint::File(stamp) if files::Stamp::at(&target.session.path) != Some(stamp));
    let result = result.map_err(|problem| {
        if problem.is_failure() && has_changed() {
            Problem::changed_meanwhile()
        } else {
            problem
        }
    });
    (
        Rewritten {
            before: figures,
            result,
        },
        ready,
    )
}
