//! `archive --purge`, and the config's `keep_backups`.
use std::time::Duration;

use crate::{
    apply::{
        archive::purge::Purge,
        audit::{self, Audit, Log},
        run::Run,
    },
    cli::archive::ArchiveArgs,
    commands::Call,
    config,
    history::{
        self,
        age::{Clocks, Uptime},
        catalogue::Catalogue,
    },
    openclaw::store::files::Stamp,
    report::purge::PurgeReport,
    support::{
        error::{Problem, Result},
        exit::Exit,
        time::Time,
    },
};

pub fn run(call: &Call, flags: &ArchiveArgs, age: Duration) -> Result<Exit> {
    let work = call.work("purge", call.states(&[])?, &[], &flags.changing)?;
    let mut report = PurgeReport::new(&work.options, age);
    for inventory in &work.inventories {
        let run = call.begin(&work.options, inventory, &flags.changing);
        let cutoff = Time::now().minus(age);
        let mut purge = purge_backups(call, &run, age, Time::now());
        purge.errors.extend(run.ensure_backups_mounted().err());
        if flags.include_archives {
            let (catalogues, problems) =
                Catalogue::read_with_those_of(&history::read_runs(&run.state).0, inventory);
            purge.errors.extend(problems);
            for catalogue in catalogues
                .into_iter()
                .filter(|catalogue| catalogue.damage.is_none())
            {
                let purged = purge.archives(&run, catalogue, cutoff, call.agent());
                purge.errors.extend(purged.err());
            }
        }
        let mut audit = Audit::new(Log::Archive, &run.id);
        let bytes: u64 = purge.purged.iter().map(|file| file.bytes).sum();
        let fields = serde_json::json!({
            "dry_run": run.dry_run,
            "purged_count": purge.purged.len(),
            "bytes": bytes,
            "error_count": purge.errors.len(),
        });
        audit.add(
            "purge",
            audit::status(purge.purged.len(), purge.errors.len()),
            fields,
        );
        purge.errors.extend(audit.write(&run.state).err());
        report.add(purge);
    }
    Ok(call.notify_and_show(&mut report, work.states()))
}

/// Applies the config's `keep_backups`.
pub fn purge_expired(call: &Call, run: &Run) -> Purge {
    let age = match run.state.settings.keep_backups.as_ref().map(|age| &age.0) {
        None => return Purge::default(),
        Some(Ok(age)) => *age,
        Some(Err(cause)) => {
            let problem = Problem::new(
                run.state.root.join(config::FILE),
                format!("keep_backups: {cause}"),
            );
            return Purge {
                errors: vec![problem.hint("until that is corrected, no backup is deleted")],
                ..Purge::default()
            };
        }
    };
    // Nobody is watching, so the clock needs a second witness: the run before this one.
    let logs = [Log::Cleanup, Log::Archive].map(|log| run.state.logs_dir().join(log.file_name()));
    let confirmed = logs
        .iter()
        .filter_map(|log| Stamp::at(log))
        .map(Stamp::time)
        .max();
    purge_backups(call, run, age, confirmed.unwrap_or_default())
}

fn purge_backups(call: &Call, run: &Run, age: Duration, confirmed: Time) -> Purge {
    let clocks = Clocks {
        now: Time::now(),
        confirmed,
        uptime: Uptime::now(),
    };
    let (records, errors) = history::read_runs(&run.state);
    let mut purge = Purge {
        errors,
        ..Purge::default()
    };
    purge.backups(run, &records, &clocks, age, call.agent());
    purge
}
