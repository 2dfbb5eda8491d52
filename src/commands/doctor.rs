use super::Call;
use crate::{
    apply::repair,
    cli::doctor::DoctorArgs,
    doctor::{self, Finding, Preflight, Survey},
    openclaw::{
        inventory::Inventory,
        jobs::{self, Jobs},
        select::{covers, select},
    },
    report::{
        doctor::{Diagnosis, Fix},
        progress,
    },
    service::schedule,
    support::{error::Result, exit::Exit},
};

pub fn run(call: &Call, flags: &DoctorArgs) -> Result<Exit> {
    if !flags.fix {
        let inventories = call.inventories(&flags.sessions)?;
        let mut report = diagnose(call, flags, &inventories, |_, _| {})?;
        return Ok(call.notify_and_show(
            &mut report,
            inventories.iter().map(|inventory| &*inventory.state),
        ));
    }
    let work = call.work(
        "doctor",
        call.states(&flags.sessions)?,
        &flags.sessions,
        &flags.changing,
    )?;
    let mut fix = Fix {
        run: work.options.id.clone(),
        dry_run: work.options.dry_run,
        ..Fix::default()
    };
    let mut errors = Vec::new();
    let mut report = diagnose(call, flags, &work.inventories, |survey, findings| {
        let run = call.begin(&work.options, survey.inventory, &flags.changing);
        let repairs = repair::all(&run, survey, findings, flags.isolate);
        let problems = repairs.iter().filter_map(|it| it.problem.clone());
        errors.extend(problems.filter(|it| it.is_failure()));
        errors.extend(repair::log(&run, &repairs).err());
        if let Some(folder) = run.backup_dir() {
            fix.backup_dir.get_or_insert(folder);
        }
        fix.undo.extend(run.undo_command());
        fix.repairs.extend(repairs);
    })?;
    if !fix.dry_run && !fix.repairs.is_empty() {
        let again = call
            .inventories(&flags.sessions)
            .and_then(|inventories| diagnose(call, flags, &inventories, |_, _| {}));
        match again {
            Ok(again) => report = again,
            Err(problem) => errors.push(problem),
        }
    }
    report.errors.extend(errors);
    report.fix = Some(fix);
    Ok(call.notify_and_show(&mut report, work.states()))
}

/// `treat` gets the findings of each state folder, while what they rest on is still at hand.
fn diagnose(
    call: &Call,
    flags: &DoctorArgs,
    inventories: &[Inventory],
    mut treat: impl FnMut(&Survey, &[Finding]),
) -> Result<Diagnosis> {
    let selected = select(inventories, &flags.sessions, call.agent())?;
    let jobs: Vec<_> = inventories
        .iter()
        .map(|inventory| Jobs::load_with_runs(&inventory.state, &call.env))
        .collect();
    let mut report = Diagnosis {
        lists_all: flags.all,
        errors: jobs.iter().flat_map(|it| it.errors.clone()).collect(),
        ..Diagnosis::default()
    };
    let mut covered: Vec<_> = jobs.iter().flat_map(|it| &it.all).collect();
    covered.retain(|job| covers(call.agent(), &job.agent));
    let named = match flags
        .job
        .as_ref()
        .map(|name| jobs::find(name, covered.clone()))
    {
        Some(Ok(at)) => Some(covered[at]),
        // A job that is not found may be in the file that could not be read.
        Some(Err(problem)) => return Err(report.errors.first().cloned().unwrap_or(problem)),
        None => None,
    };

    for (inventory, jobs) in inventories.iter().zip(&jobs) {
        let mut jobs = Vec::from_iter(&jobs.all);
        jobs.retain(|job| match named {
            Some(named) => (&named.path, &named.id) == (&job.path, &job.id),
            None => covers(call.agent(), &job.agent),
        });
        if named.is_some() && jobs.is_empty() {
            continue;
        }
        let mut own = selected.clone();
        own.retain(|one| one.is_in(inventory) && (one.session.live || one.is_named));
        own.retain(|one| {
            named.is_none_or(|job| doctor::may_run_in(&inventory.state, job, one.session))
        });
        let bar = progress::bytes(
            "checking",
            own.iter().map(|one| one.session.bytes).sum(),
            &call.global,
        );
        let mut survey = Survey::of_sessions(inventory, &call.env, call.agent(), &own, jobs, &bar);
        drop(bar);

        let findings = if let Some(job) = named {
            let (preflight, findings) = Preflight::of(&survey, job, flags.max_tokens);
            report.preflight = Some(preflight);
            findings
        } else if flags.sessions.is_empty() {
            survey.widen(
                &inventory
                    .state
                    .backup_root(flags.changing.backup_dir.as_deref(), &call.env),
            );
            let mut findings = doctor::check(&survey);
            if call.agent().is_none() {
                for lapse in schedule::lapses(&inventory.state, survey.now) {
                    findings.push(Finding::warning(lapse.check, &lapse.message, lapse.fix));
                }
            }
            findings
        } else {
            doctor::check(&survey)
        };
        treat(&survey, &findings);
        report.findings.extend(findings);
        report.sessions_checked += survey.sessions.len();
        report.jobs_checked += survey.jobs.len();
        report
            .errors
            .extend(inventory.errors.iter().cloned().chain(survey.errors));
    }
    report.sort();
    Ok(report)
}
