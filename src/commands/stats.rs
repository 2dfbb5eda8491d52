use super::{Call, archive};
use crate::{
    cli::stats::{StatsArgs, StatsPart},
    history::catalogue::Catalogue,
    openclaw::select::select,
    plan::archive::Candidate,
    report::{progress, stats::StatsReport},
    stats::{Measurements, Savings, Scope, disk::Disk},
    support::{
        error::{Problem, Result},
        exit::Exit,
    },
};

pub fn run(call: &Call, flags: &StatsArgs) -> Result<Exit> {
    with_report(call, flags, |report| call.show(report))
}

pub fn with_report<T>(
    call: &Call,
    flags: &StatsArgs,
    show: impl FnOnce(&StatsReport) -> T,
) -> Result<T> {
    let inventories = call.inventories(&flags.sessions)?;
    let selected = select(&inventories, &flags.sessions, call.agent())?;
    let scope = Scope::new(
        &inventories,
        &selected,
        &flags.sessions,
        call.agent(),
        flags.since,
        &call.env,
    );
    let bytes = selected.iter().map(|one| one.session.bytes).sum();
    let bar = progress::bytes("reading", bytes, &call.global);
    let mut errors = Vec::new();
    let (measured, (mut savings, mut disk)) = rayon::join(
        || Measurements::of(&scope, &bar),
        || {
            let savings = savings(call, &flags.sessions, &scope, &mut errors);
            (
                savings,
                Disk::of(
                    &scope,
                    call.global.json || flags.shows(StatsPart::Bytes),
                    &mut errors,
                ),
            )
        },
    );
    drop(bar);

    savings.cleanup.would_free = measured.would_free;
    savings.count_tokens_saved(&measured.usage);
    disk.storage.backed_up = savings.backed_up;
    errors.extend(measured.errors.iter().cloned());
    let report = StatsReport::new(&scope, &measured, disk, savings, errors, flags);
    Ok(show(&report))
}

fn savings(call: &Call, names: &[String], scope: &Scope, errors: &mut Vec<Problem>) -> Savings {
    let mut savings = Savings::default();
    for (inventory, jobs) in scope.inventories.iter().zip(&scope.jobs) {
        let (catalogues, unlisted) = Catalogue::read_all(inventory);
        let rules = archive::usual_rules(call, &inventory.state, jobs, &catalogues);
        let mut own = scope.selected.to_vec();
        own.retain(|one| one.is_in(inventory));
        for one in &mut own {
            // Naming a session here asks about it; to `archive` it would mean "take it whatever its age".
            one.is_named = false;
        }
        let choice = archive::choose(call, names, inventory, &rules, &own);
        savings.archive.would_free += choice.candidates.iter().map(Candidate::bytes).sum::<u64>();
        errors.extend(inventory.errors.iter().chain(&jobs.errors).cloned());
        errors.extend(unlisted.into_iter().chain(choice.errors));
        errors.extend(savings.add_history(scope, inventory, &catalogues));
    }
    savings
}
