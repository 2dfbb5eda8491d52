//! Carries out the remedies of `doctor`'s findings, each backed up, recorded and logged like a cleanup.
use std::path::Path;

use indexmap::IndexMap;
use indicatif::ProgressBar;

use super::{
    audit::{Audit, Log},
    files::{index, locks::Locks, parking},
    isolate,
    replace::replace_file,
    rewrite::{self, Proposal},
    run::Run,
};
use crate::{
    doctor::{Finding, Remedy, Repaired, survey::Survey},
    openclaw::store::{
        Store,
        files::{index_recovery::IndexEvidence, lock},
    },
    plan::{
        entry::EntryEdit,
        repair::{self, Subject, entries, rebuild},
    },
    support::{
        error::{At, Result},
        paths::real,
    },
    transcript::Branch,
};

pub fn all(run: &Run, survey: &Survey, findings: &[Finding], isolates: bool) -> Vec<Repaired> {
    let mut by_transcript = IndexMap::<_, Vec<_>>::new();
    let mut by_index = IndexMap::<_, Vec<_>>::new();
    let (mut done, mut moves) = (Vec::new(), Vec::new());
    for finding in findings {
        let (agent, path) = (
            finding.agent.as_deref().unwrap_or_default(),
            finding.path.as_deref().unwrap_or(Path::new("")),
        );
        match &finding.remedy {
            Some(Remedy::RemoveLock) => {
                done.push(Repaired::of(&[finding], remove_lock(run, agent, path)))
            }
            Some(Remedy::Unpark) => {
                let unparked = if run.dry_run {
                    Ok(())
                } else {
                    parking::unpark(survey.inventory, path)
                };
                done.push(Repaired::of(&[finding], unparked.map(|()| true)));
            }
            Some(Remedy::Transcript) => by_transcript
                .entry((path, finding.session.as_deref()))
                .or_default()
                .push(finding),
            Some(Remedy::Isolate(change)) if isolates => moves.push((finding, change)),
            Some(Remedy::Isolate(_)) | None => {}
            Some(_) => by_index.entry(path).or_default().push(finding),
        }
    }
    // Indexes go before transcripts, whose repair changes their entries.
    for (store, findings) in survey
        .stores
        .iter()
        .filter_map(|facts| Some((facts.store, by_index.get(&*facts.store.path)?)))
    {
        let mend = || mend_index(run, survey, store, findings);
        let mended =
            run.index_cache
                .around(survey.inventory.gateway, &store.path, index::PATIENCE, mend);
        done.push(Repaired::of_index(findings, mended));
    }
    done.extend(mend_transcripts(run, survey, &by_transcript));
    for (finding, change) in moves {
        done.push(Repaired::of(
            &[finding],
            isolate::apply(run, change, survey.env).map(|()| true),
        ));
    }
    done
}

pub fn log(run: &Run, repairs: &[Repaired]) -> Result<()> {
    let mut audit = Audit::new(Log::Cleanup, &run.id);
    repairs
        .iter()
        .for_each(|repair| audit.add_row("repair_session", repair.outcome, run.dry_run, repair));
    if repairs.is_empty() {
        Ok(())
    } else {
        audit.write(&run.state)
    }
}

fn remove_lock(run: &Run, agent: &str, path: &Path) -> Result<bool> {
    // A turn may have taken the lock over since it was found dead.

    replace_file(run, agent, path, |content| {
        Ok(content.filter(|_| lock::is_held(path)).map(<[u8]>::to_vec))
    })
}

fn mend_index(run: &Run, survey: &Survey, store: &Store, findings: &[&Finding]) -> Result<bool> {
    let mut lock = Locks::new(run.state.owner);
    if !run.dry_run {
        lock.take(&store.path)?;
    }
    let remedies = || {
        findings
            .iter()
            .filter_map(|finding| finding.remedy.as_ref())
    };
    let mends = remedies().flat_map(|remedy| {
        if let Remedy::MendEntries(mends) = remedy {
            &mends[..]
        } else {
            &[]
        }
    });
    let path = real(&store.path);
    replace_file(run, &store.agent, &path, |index| {
        Ok(
            if remedies().any(|remedy| matches!(remedy, Remedy::RebuildIndex)) {
                Some(rebuild::index(
                    index.unwrap_or_default(),
                    &IndexEvidence::read(store),
                    survey.now,
                ))
            } else {
                let drops_caches = remedies().any(|remedy| matches!(remedy, Remedy::DropCaches));
                index.map(|index| entries::index(index, &mends.collect::<Vec<_>>(), drops_caches))
            },
        )
    })
}

fn mend_transcripts(
    run: &Run,
    survey: &Survey,
    findings: &IndexMap<(&Path, Option<&str>), Vec<&Finding>>,
) -> Vec<Repaired> {
    let selected = survey.sessions.iter().map(|examined| examined.selected);
    let (targets, findings): (Vec<_>, Vec<_>) = selected
        .filter_map(|one| {
            Some((
                one,
                findings.get(&(&*one.session.path, Some(&*one.session.id)))?,
            ))
        })
        .unzip();
    let outcomes = rewrite::rewrite(
        run,
        &targets,
        |_| 0,
        &ProgressBar::hidden(),
        |number, transcript, sink| {
            let session = targets[number].session;
            let subject = Subject {
                id: &session.id,
                is_indexed: !session.entries.is_empty(),
            };
            let before = Branch::of(transcript);
            let Some(planned) = repair::plan(&before, subject)? else {
                return Ok(());
            };
            sink.propose(Proposal {
                write: &|out| {
                    out.write_all(&planned.transcript)
                        .at(&session.path, "write the repaired transcript")
                },
                check: &|written| repair::check(&before, written, subject),
                entries: if planned.changes_context {
                    EntryEdit::ClearCounters
                } else {
                    EntryEdit::Keep
                },
                old_rows: Vec::new(),
            })
        },
    );
    let repaired = |(findings, outcome): (&Vec<&Finding>, rewrite::Rewritten<()>)| {
        let changed = outcome
            .result
            .as_ref()
            .ok()
            .and_then(|((), changed)| changed.as_ref());
        let after = changed.map(|changed| changed.after).or(outcome.before);
        Repaired {
            bytes_before: outcome.before.map(|figures| figures.bytes),
            bytes_after: after.map(|figures| figures.bytes),
            records_before: outcome.before.map(|figures| figures.records),
            records_after: after.map(|figures| figures.records),
            backup: changed.and_then(|changed| changed.backup.clone()),
            ..Repaired::of(
                findings,
                outcome.result.map(|((), changed)| changed.is_some()),
            )
        }
    };
    findings.into_iter().zip(outcomes).map(repaired).collect()
}
