use super::Call;
use crate::{
    cli::stats::Stats,
    error::Result,
    exit::Exit,
    jobs::Jobs,
    report::{
        progress,
        stats::{Findings, StatsReport},
    },
    stats::{Scope, Survey, disk::Disk},
    store::{Inventory, select::select},
};

pub fn run(call: &Call, flags: &Stats) -> Result<Exit> {
    let (agent, now) = (call.global.agent.as_deref(), call.env.started);
    let inventories: Vec<_> =
        call.states(&flags.sessions)?.into_iter().map(|state| Inventory::of(state, &call.env, agent)).collect();
    let selected = select(&inventories, &flags.sessions, agent)?;
    let scope = Scope::new(&inventories, &selected, &flags.sessions, agent);

    let bar = progress::bytes("Reading", selected.iter().map(|one| one.session.bytes).sum(), &call.global);
    let load_jobs = |inventory: &Inventory| Jobs::load_with_runs(&inventory.state, &call.env);
    let (survey, (disk, jobs)): (_, (_, Vec<_>)) = rayon::join(
        || Survey::of(&scope, flags.since, now, |bytes| bar.inc(bytes)),
        || (Disk::of(&scope), inventories.iter().map(load_jobs).collect()),
    );
    drop(bar);

    let by_state = || inventories.iter().zip(&jobs);
    let errors =
        by_state().flat_map(|(inventory, jobs)| inventory.errors.iter().chain(&jobs.errors)).cloned().collect();
    let jobs = by_state().flat_map(|(inventory, jobs)| jobs.all.iter().map(move |job| (inventory, job))).collect();
    Ok(call.show(&StatsReport::new(Findings { scope: &scope, survey, disk, jobs, errors }, flags, now)))
}
