use std::{path::PathBuf, time::Duration};

use super::{Call, listing};
use crate::{
    apply::{
        self,
        archive::{purge::Purge, restore},
        audit::{self, Audit, Log},
        run::Run,
    },
    cli::sessions::{Archive, Changing},
    config::ArchiveJob,
    error::Result,
    exit::Exit,
    history::{self, catalogue::Catalogue},
    jobs::Jobs,
    plan::archive::{Candidate, DEFAULT_THRESHOLD, Rules, Verdict, What},
    report::{DatabaseSize, archive::ArchiveReport, progress, purge::PurgeReport, store_notes},
    state::State,
    store::{
        FileKind, Inventory,
        select::{Selected, covers, path_named, select},
    },
    time::{DAY, Time},
};

/// What applies where neither a flag nor the config speaks.
pub struct Defaults {
    pub threshold: Duration,
    dry_run: bool,
    enabled: bool,
    source: Option<PathBuf>,
}

impl Default for Defaults {
    fn default() -> Self {
        Self { threshold: DEFAULT_THRESHOLD, dry_run: false, enabled: true, source: None }
    }
}

impl Defaults {
    pub fn of(state: &State) -> Result<Self> {
        Ok(ArchiveJob::load(&state.root)?.map_or_else(Self::default, |job| Self {
            threshold: job.threshold.unwrap_or(DEFAULT_THRESHOLD),
            dry_run: job.dry_run,
            enabled: job.enabled,
            source: Some(job.path),
        }))
    }
}

pub fn run(call: &Call, flags: &Archive) -> Result<Exit> {
    if flags.list {
        return listing::run(
            call,
            &listing::Query { names: &flags.sessions, run: None, grep: flags.grep.as_deref(), with_backups: false },
        );
    }
    if let Some(age) = flags.purge {
        return purge(call, flags, age);
    }
    let states = call.states(&flags.sessions)?;
    let defaults = states.iter().map(Defaults::of).collect::<Result<Vec<_>>>()?;
    let dry_run = flags.changing.dry_run || (!flags.no_dry_run && defaults.iter().any(|defaults| defaults.dry_run));
    let changing = Changing { dry_run, ..flags.changing.clone() };
    let mut work = call.work("archive", states, &flags.sessions, &changing)?;
    let runs: Vec<_> =
        work.inventories.iter().map(|inventory| call.begin(&work.options, inventory, &changing)).collect();
    let mut report = ArchiveReport::new(&work.options);
    let mut catalogues = Vec::new();
    for (inventory, run) in std::mem::take(&mut work.inventories).into_iter().zip(&runs) {
        let (mut own, problems) = Catalogue::read_all(&inventory);
        report.errors.extend(problems);
        let is_stale = restore::settle(run, &inventory, &mut own, |_, _| false, &mut report.errors);
        work.inventories.push(if is_stale { call.list_again(inventory) } else { inventory });
        catalogues.push(own);
    }

    let selected = select(&work.inventories, &flags.sessions, call.agent())?;
    for (((inventory, run), defaults), catalogues) in work.inventories.iter().zip(&runs).zip(defaults).zip(catalogues) {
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
            let own: Vec<_> = selected.iter().filter(|one| std::ptr::eq(one.inventory, inventory)).copied().collect();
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

/// What is to be taken. `report` learns what is passed over.
pub fn candidates<'a>(
    call: &Call,
    names: &[String],
    inventory: &'a Inventory,
    rules: &Rules,
    selected: &[Selected<'a>],
    report: &mut ArchiveReport,
) -> Vec<Candidate<'a>> {
    let mut candidates = Vec::new();
    for one in selected {
        let candidate = Candidate { store: one.store, what: What::Session(one.session), cutoff: rules.cutoff_for(one) };
        match rules.session(one) {
            Verdict::Take => candidates.push(candidate),
            verdict => report.pass_over(&candidate, &verdict, one.is_named),
        }
    }
    let taken: foldhash::HashSet<_> = candidates.iter().map(|candidate| candidate.id().to_owned()).collect();
    let folders: Vec<_> = names.iter().filter_map(|name| path_named(name)).collect();
    let is_covered = |path: &std::path::Path| names.is_empty() || folders.iter().any(|folder| path.starts_with(folder));
    for store in inventory.stores.iter().filter(|store| covers(call.agent(), &store.agent) && is_covered(&store.path)) {
        let candidate = |what| Candidate { store, what, cutoff: rules.cutoff(&store.agent) };
        for file in store.leftovers.iter().filter(|file| !matches!(file.kind, FileKind::Lock | FileKind::Unfinished)) {
            match rules.leftover(store, file) {
                Verdict::Take => candidates.push(candidate(What::Leftover(file))),
                verdict => report.pass_over(&candidate(What::Leftover(file)), &verdict, false),
            }
        }
        candidates.extend(
            store
                .unfiled
                .iter()
                .filter(|entry| rules.takes_entry(store, entry))
                .map(|entry| candidate(What::Entry(entry))),
        );
        match store.database().map(|database| database.old_traces(rules.cutoff(&store.agent))).transpose() {
            Ok(traces) => {
                let stay = traces
                    .into_iter()
                    .flatten()
                    .filter(|(id, _)| !taken.contains(id) && rules.takes_traces(&store.agent, id));
                candidates.extend(stay.map(|(id, bytes)| candidate(What::Traces(id, bytes))));
            }
            Err(problem) => report.errors.push(problem),
        }
    }
    candidates
}

fn archive(
    call: &Call,
    flags: &Archive,
    run: &Run,
    inventory: &Inventory,
    rules: &Rules,
    selected: &[Selected],
    report: &mut ArchiveReport,
) {
    let candidates = candidates(call, &flags.sessions, inventory, rules, selected, report);
    let databases = DatabaseSize::before(inventory);
    let bar = progress::bytes("archiving", candidates.iter().map(Candidate::bytes).sum(), &call.global);
    let results = apply::archive::archive(run, inventory, &candidates, !flags.no_compress, &bar);
    drop(bar);
    let named: foldhash::HashSet<_> =
        selected.iter().filter(|one| one.is_named).map(|one| one.session.id.as_str()).collect();
    candidates
        .iter()
        .zip(results)
        .for_each(|(candidate, result)| report.note(candidate, result, named.contains(candidate.id())));

    report.threshold_days =
        (rules.threshold(call.agent().unwrap_or_default()).as_secs_f64() / DAY.as_secs_f64()).into();
    report.databases = DatabaseSize::after(databases, run);
    report.notes = store_notes(inventory, call.agent());
    report.errors.extend(inventory.errors.iter().cloned());
    report.undo.extend(run.undo_command());
    report.add_purge(purge_expired(call, run));

    let mut audit = Audit::new(Log::Archive, &run.id);
    let status =
        audit::status(report.archived_count + report.skipped_count, report.errors.len() + usize::from(report.has_busy));
    audit.add("archive_sessions", status, report.summary());
    report.errors.extend(audit.write(&run.state).err());
}

fn purge(call: &Call, flags: &Archive, age: Duration) -> Result<Exit> {
    let work = call.work("purge", call.states(&[])?, &[], &flags.changing)?;
    let mut report = PurgeReport::new(&work.options, age);
    for inventory in &work.inventories {
        let run = call.begin(&work.options, inventory, &flags.changing);
        let cutoff = Time::now().minus(age);
        let mut purge = purge_backups(call, &run, cutoff);
        if flags.include_archives {
            let (catalogues, problems) = Catalogue::read_all(inventory);
            purge.errors.extend(problems);
            for catalogue in catalogues.into_iter().filter(|catalogue| catalogue.damage.is_none()) {
                let purged = purge.archives(&run, catalogue, cutoff, call.agent());
                purge.errors.extend(purged.err());
            }
        }
        let mut audit = Audit::new(Log::Archive, &run.id);
        let bytes: u64 = purge.purged.iter().map(|file| file.bytes).sum();
        let fields = serde_json::json!({ "dry_run": run.dry_run, "purged_count": purge.purged.len(), "bytes": bytes, "error_count": purge.errors.len() });
        audit.add("purge", audit::status(purge.purged.len(), purge.errors.len()), fields);
        purge.errors.extend(audit.write(&run.state).err());
        report.add(purge);
    }
    Ok(call.notify_and_show(&mut report, work.states()))
}

/// Applies the config's `keep_backups`.
pub fn purge_expired(call: &Call, run: &Run) -> Purge {
    run.state
        .settings
        .keep_backups
        .map_or_else(Purge::default, |age| purge_backups(call, run, Time::now().minus(age.0)))
}

fn purge_backups(call: &Call, run: &Run, cutoff: Time) -> Purge {
    let (records, errors) = history::read_runs(&run.state);
    let mut purge = Purge { errors, ..Purge::default() };
    purge.backups(run, &records, cutoff, call.agent());
    purge
}
