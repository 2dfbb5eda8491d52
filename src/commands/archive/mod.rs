mod bulk;
mod choice;
mod purge;

use std::{path::PathBuf, time::Duration};

pub use choice::{Choice, choose};
pub use purge::purge_expired;

use super::{Call, listing};
use crate::{
    apply::{
        self,
        audit::{self, Audit, Log},
        restore::unarchive,
        run::Run,
    },
    cli::{archive::ArchiveArgs, write::WriteArgs},
    config::ArchiveJob,
    history::catalogue::Catalogue,
    openclaw::{
        inventory::Inventory,
        jobs::Jobs,
        select::{Selected, select},
        state::State,
    },
    plan::archive::{Candidate, DEFAULT_THRESHOLD, Rules},
    report::{DatabaseSize, archive::ArchiveReport, progress, store_notes},
    support::{error::Result, exit::Exit, time::DAY},
};

/// What applies where neither a flag nor the config speaks.
struct Defaults {
    threshold: Duration,
    dry_run: bool,
    enabled: bool,
    source: Option<PathBuf>,
}

impl Default for Defaults {
    fn default() -> Self {
        Self {
            threshold: DEFAULT_THRESHOLD,
            dry_run: false,
            enabled: true,
            source: None,
        }
    }
}

impl Defaults {
    fn of(state: &State) -> Result<Self> {
        Ok(
            ArchiveJob::load(&state.root)?.map_or_else(Self::default, |job| Self {
                threshold: job.threshold.unwrap_or(DEFAULT_THRESHOLD),
                dry_run: job.dry_run,
                enabled: job.enabled,
                source: Some(job.path),
            }),
        )
    }
}

/// What `archive` would go by if it ran now, without options.
pub fn usual_rules<'a>(
    call: &Call,
    state: &'a State,
    jobs: &'a Jobs,
    catalogues: &[Catalogue],
) -> Rules<'a> {
    Rules::new(
        state,
        jobs,
        catalogues,
        (None, Defaults::of(state).unwrap_or_default().threshold),
        call.env.started,
    )
}

pub fn run(call: &Call, flags: &ArchiveArgs) -> Result<Exit> {
    if flags.list {
        return listing::run(
            call,
            &listing::ListQuery {
                names: &flags.sessions,
                run: None,
                grep: flags.grep.as_deref(),
                with_backups: false,
            },
        );
    }
    if let Some(age) = flags.purge {
        return purge::run(call, flags, age);
    }
    let states = call.states(&flags.sessions)?;
    let defaults = states
        .iter()
        .map(Defaults::of)
        .collect::<Result<Vec<_>>>()?;
    let dry_run = flags.changing.dry_run
        || (!flags.no_dry_run && defaults.iter().any(|defaults| defaults.dry_run));
    let changing = WriteArgs {
        dry_run,
        ..flags.changing.clone()
    };
    let mut work = call.work("archive", states, &flags.sessions, &changing)?;
    let runs: Vec<_> = work
        .inventories
        .iter()
        .map(|inventory| call.begin(&work.options, inventory, &changing))
        .collect();
    let mut report = ArchiveReport::new(&work.options);
    let mut catalogues = Vec::new();
    for (inventory, run) in work.inventories.iter_mut().zip(&runs) {
        let (mut own, problems) = Catalogue::read_all(inventory);
        report.errors.extend(problems);
        report.errors.extend(unarchive::settle(
            run,
            inventory,
            &mut own,
            &Default::default(),
        ));
        catalogues.push(own);
    }

    let selected = select(&work.inventories, &flags.sessions, call.agent())?;
    for (((inventory, run), defaults), catalogues) in work
        .inventories
        .iter()
        .zip(&runs)
        .zip(defaults)
        .zip(catalogues)
    {
        if defaults.enabled || call.global.scheduled.is_none() {
            let jobs = Jobs::load(&inventory.state, &call.env);
            let rules = Rules::new(
                &inventory.state,
                &jobs,
                &catalogues,
                (flags.threshold, defaults.threshold),
                call.env.started,
            );
            drop(catalogues);
            let own: Vec<_> = selected
                .iter()
                .filter(|one| one.is_in(inventory))
                .copied()
                .collect();
            let mut part = ArchiveReport {
                defaults_from: defaults.source,
                errors: jobs.errors.clone(),
                ..ArchiveReport::new(&work.options)
            };
            archive(call, flags, run, inventory, &rules, &own, &mut part);
            report.add(part);
        }
    }
    Ok(call.notify_and_show(&mut report, work.states()))
}

fn archive(
    call: &Call,
    flags: &ArchiveArgs,
    run: &Run,
    inventory: &Inventory,
    rules: &Rules,
    selected: &[Selected],
    report: &mut ArchiveReport,
) {
    let Choice {
        candidates,
        searched,
        passed_over,
        errors,
        leaves_traces,
    } = choose(call, &flags.sessions, inventory, rules, selected);
    passed_over
        .into_iter()
        .for_each(|(candidate, verdict, is_named)| {
            report.pass_over(&candidate, &verdict, is_named)
        });
    report.errors.extend(errors);
    if leaves_traces {
        run.note(apply::plugin::TRACES_LEFT.to_owned());
    }
    let databases = DatabaseSize::before(inventory);
    let bar = progress::bytes(
        "archiving",
        candidates.iter().map(Candidate::bytes).sum(),
        &call.global,
    );
    let results = apply::archive::archive(run, inventory, &candidates, !flags.no_compress, &bar);
    drop(bar);
    let (sessions, searched): (Vec<_>, Vec<_>) = searched.into_iter().unzip();
    for (candidate, freed) in searched.iter().zip(bulk::take(run, &sessions)) {
        report.note_bulk(candidate, freed);
    }
    report.sessions.reserve_exact(candidates.len());
    let named: foldhash::HashSet<_> = selected
        .iter()
        .filter(|one| one.is_named)
        .map(|one| one.session.id.as_str())
        .collect();
    candidates
        .iter()
        .zip(results)
        .for_each(|(candidate, result)| {
            report.note(candidate, result, named.contains(candidate.id()))
        });

    report.threshold_days = rules
        .threshold(call.agent().unwrap_or_default())
        .as_secs_f64()
        / DAY.as_secs_f64();
    report.databases = DatabaseSize::after(databases, run);
    report.notes = store_notes(inventory, call.agent());
    report.notes.extend(run.notes());
    report.errors.extend(inventory.errors.iter().cloned());
    report.undo.extend(run.undo_command());
    report.add_purge(purge_expired(call, run));
    if flags.sessions.is_empty() && !flags.no_compress {
        apply::packing::all(run, call.agent(), &mut report.packed, &mut report.errors);
    }

    let mut audit = Audit::new(Log::Archive, &run.id);
    let status = audit::status(
        report.archived_count + report.skipped_count,
        report.errors.len() + usize::from(report.has_busy),
    );
    audit.add("archive_sessions", status, report.summary());
    report.errors.extend(audit.write(&run.state).err());
}
