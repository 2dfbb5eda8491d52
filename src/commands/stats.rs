use super::{
    Call,
    archive::{self, Choice},
};
use crate::{
    cli::stats::StatsArgs,
    history::catalogue::Catalogue,
    openclaw::{
        inventory::Inventory,
        jobs::Jobs,
        select::{Selected, select},
    },
    plan::archive::Candidate,
    report::{
        progress,
        stats::{Findings, StatsReport},
    },
    stats::{Savings, Scope, Survey, disk::Disk},
    support::{
        error::{Problem, Result},
        exit::Exit,
    },
};

pub fn run(call: &Call, flags: &StatsArgs) -> Result<Exit> {
    let inventories = call.inventories(&flags.sessions)?;
    let selected = select(&inventories, &flags.sessions, call.agent())?;
    let scope = Scope::new(&inventories, &selected, &flags.sessions, call.agent());
    let jobs: Vec<_> = inventories
        .iter()
        .map(|inventory| Jobs::load_with_runs(&inventory.state, &call.env))
        .collect();

    let (mut savings, mut errors) = (Savings::default(), Vec::new());
    let bar = progress::bytes(
        "reading",
        selected.iter().map(|one| one.session.bytes).sum(),
        &call.global,
    );
    let (survey, disk) = rayon::join(
        || {
            Survey::of(&scope, flags.since, call.env.started, |bytes| {
                bar.inc(bytes)
            })
        },
        || {
            for (inventory, jobs) in inventories.iter().zip(&jobs) {
                errors.extend(inventory.errors.iter().chain(&jobs.errors).cloned());
                errors.extend(add_savings(
                    call,
                    flags,
                    &scope,
                    inventory,
                    jobs,
                    &mut savings,
                ));
            }
            Disk::of(&scope)
        },
    );
    drop(bar);

    let by_state = inventories.iter().zip(&jobs);
    let jobs = by_state
        .flat_map(|(inventory, jobs)| jobs.all.iter().map(move |job| (inventory, job)))
        .collect();
    let findings = Findings {
        scope: &scope,
        survey: &survey,
        disk,
        savings,
        jobs,
        errors,
    };
    Ok(call.show(&StatsReport::new(findings, flags, call.env.started)))
}

fn add_savings(
    call: &Call,
    flags: &StatsArgs,
    scope: &Scope,
    inventory: &Inventory,
    jobs: &Jobs,
    savings: &mut Savings,
) -> Vec<Problem> {
    let (catalogues, unlisted) = Catalogue::read_all(inventory);
    let rules = archive::usual_rules(call, &inventory.state, jobs, &catalogues);
    // Naming a session here asks about it; to `archive` it would mean "take it whatever its age".
    let own = scope.selected.iter().filter(|one| one.is_in(inventory));
    let own: Vec<_> = own
        .map(|one| Selected {
            is_named: false,
            ..*one
        })
        .collect();
    let Choice {
        candidates, errors, ..
    } = archive::choose(call, &flags.sessions, inventory, &rules, &own);
    savings.archive.would_free += candidates.iter().map(Candidate::bytes).sum::<u64>();
    [
        unlisted,
        errors,
        savings.add_history(scope, inventory, &catalogues),
    ]
    .concat()
}
