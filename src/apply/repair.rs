//! Carries out the remedies of `doctor`'s findings, each backed up, recorded and logged like a cleanup.
use std::path::Path;

use indexmap::IndexMap;
use indicatif::ProgressBar;

use super::{
    audit::{Audit, Log},
    files::parking,
    isolate,
    replace::{replace_file, replace_index},
    rewrite::{self, Proposal},
    run::Run,
};
use crate::{
    doctor::{Finding, Remedy, Repaired, Survey},
    openclaw::store::{
        Store,
        files::{index_recovery::IndexEvidence, lock},
    },
    plan::{
        entry::EntryEdit,
        repair::{self, Subject, entries, rebuild},
    },
    support::error::{At, Result},
    transcript::Branch,
};

pub fn all(run: &Run, survey: &Survey, findings: &[Finding], isolates: bool) -> Vec<Repaired> {
    let mut by_transcript = IndexMap::<_, Vec<_>>::new();
    let mut by_index = IndexMap::<_, Vec<_>>::new();
    let mut done = Vec::new();
    for finding in findings {
        let agent = finding.agent.as_deref().unwrap_or_default();
        let path = finding.path.as_deref().unwrap_or(Path::new(""));
        let result = match &finding.remedy {
            Some(Remedy::RemoveLock) => remove_lock(run, agent, path),
            Some(Remedy::Unpark) if run.dry_run => Ok(true),
            Some(Remedy::Unpark) => parking::unpark(survey.inventory, path).map(|()| true),
            Some(Remedy::Isolate(change)) if isolates => {
                isolate::apply(run, change, survey.env).map(|()| true)
            }
            Some(Remedy::Isolate(_)) | None => continue,
            Some(Remedy::Transcript | Remedy::ShortenPasted | Remedy::ReopenHistory) => {
                let id = finding.session.as_deref().unwrap_or_default();
                by_transcript.entry((path, id)).or_default().push(finding);
                continue;
            }
            Some(_) => {
                by_index.entry(path).or_default().push(finding);
                continue;
            }
        };
        done.push(Repaired::of(&[finding], result));
    }
    // Indexes go before transcripts, whose repair changes their entries.
    for (store, _) in &survey.stores {
        let Some(findings) = by_index.get(&*store.path) else {
            continue;
        };
        let mended = mend_index(run, survey, store, findings);
        done.push(Repaired {
            id: None,
            subject: format!("the index of {}", store.agent),
            ..Repaired::of(findings, mended)
        });
    }
    done.extend(mend_transcripts(run, survey, &by_transcript));
    done
}

pub fn log(run: &Run, repairs: &[Repaired]) -> Result<()> {
    if repairs.is_empty() {
        return Ok(());
    }
    let mut audit = Audit::new(Log::Cleanup, &run.id);
    for repair in repairs {
        audit.add_row("repair_session", repair.outcome, run.dry_run, repair);
    }
    audit.write(&run.state)
}

fn remove_lock(run: &Run, agent: &str, path: &Path) -> Result<bool> {
    // A turn may have taken the lock over since it was found dead.

    replace_file(run, agent, path, &|content| {
        Ok(if lock::is_held(path) {
            content.map(<[u8]>::to_vec)
        } else {
            None
        })
    })
}

fn mend_index(run: &Run, survey: &Survey, store: &Store, findings: &[&Finding]) -> Result<bool> {
    let mut mends = Vec::new();
    let mut drops_caches = false;
    let mut evidence = None;
    for finding in findings {
        match &finding.remedy {
            Some(Remedy::MendEntries(more)) => mends.extend(more),
            Some(Remedy::DropCaches) => drops_caches = true,
            Some(Remedy::RebuildIndex) => evidence = Some(IndexEvidence::read(store)),
            _ => {}
        }
    }
    replace_index(run, survey.inventory, &store.agent, &store.path, &|index| {
        Ok(match &evidence {
            Some(evidence) => Some(rebuild::index(
                index.unwrap_or_default(),
                evidence,
                survey.now,
            )),
            None => index.map(|index| entries::index(index, &mends, drops_caches)),
        })
    })
}

fn mend_transcripts(
    run: &Run,
    survey: &Survey,
    findings: &IndexMap<(&Path, &str), Vec<&Finding>>,
) -> Vec<Repaired> {
    let (targets, findings): (Vec<_>, Vec<_>) = survey
        .sessions
        .iter()
        .filter_map(|it| Some((it.selected, findings.get(&it.session.place())?)))
        .unzip();
    let outcomes = rewrite::rewrite(
        run,
        &targets,
        |_| 0,
        &ProgressBar::hidden(),
        |number, transcript, sink| {
            let session = targets[number].session;
            let mut remedies = findings[number].iter().filter_map(|it| it.remedy.as_ref());
            let subject = Subject {
                id: &session.id,
                is_indexed: !session.entries.is_empty(),
                shortens_pasted: remedies
                    .clone()
                    .any(|it| matches!(it, Remedy::ShortenPasted)),
                reopens_history: remedies.any(|it| matches!(it, Remedy::ReopenHistory)),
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
    findings
        .into_iter()
        .zip(outcomes)
        .map(|(findings, outcome)| repaired(findings, outcome))
        .collect()
}

fn repaired(findings: &[&Finding], outcome: rewrite::Rewritten<()>) -> Repaired {
    let before = outcome.before;
    let changed = outcome.result.as_ref().ok().and_then(|it| it.1.as_ref());
    let after = changed.map(|it| it.after).or(before);
    Repaired {
        bytes_before: before.map(|it| it.bytes),
        bytes_after: after.map(|it| it.bytes),
        records_before: before.map(|it| it.records),
        records_after: after.map(|it| it.records),
        backup: changed.and_then(|it| it.backup.clone()),
        ..Repaired::of(findings, outcome.result.map(|it| it.1.is_some()))
    }
}
