use std::fs::File;

use super::{Call, archive};
use crate::{
    apply::repair,
    cli::doctor::DoctorArgs,
    doctor::{self, Finding, Preflight, Survey},
    history::catalogue::Catalogue,
    openclaw::{
        inventory::Inventory,
        jobs::{self, Jobs},
        select::{Selected, covers, select},
        state::{State, Tolerate},
    },
    report::{
        doctor::{Diagnosis, Fix},
        progress,
    },
    service::schedule,
    stats::{Scope, recent_usage},
    support::{
        error::{Problem, Result},
        exit::Exit,
        time::DAY,
    },
};

pub fn run(call: &Call, flags: &DoctorArgs) -> Result<Exit> {
    if !flags.fix {
        let inventories = list(call, flags)?;
        let mut report = diagnose(call, flags, &inventories, |_, _| {})?;
        return Ok(call.notify_and_show(
            &mut report,
            inventories.iter().map(|inventory| &*inventory.state),
        ));
    }
    let work = call.work(
        "doctor",
        states(call, flags)?,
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
        let again = list(call, flags)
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

/// A broken `openclaw.json` is a finding like any other.
fn states(call: &Call, flags: &DoctorArgs) -> Result<Vec<State>> {
    call.states_despite(Tolerate::OpenclawsConfig, &flags.sessions)
}

fn list(call: &Call, flags: &DoctorArgs) -> Result<Vec<Inventory>> {
    call.list(states(call, flags)?, &flags.sessions)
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
        Some(Err(problem)) => {
            return Err(jobs
                .iter()
                .flat_map(|it| &it.errors)
                .next()
                .cloned()
                .unwrap_or(problem));
        }
        None => None,
    };

    for (inventory, stored) in inventories.iter().zip(&jobs) {
        let mut jobs = Vec::from_iter(&stored.all);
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
        let (damaged, unread) = stored.errors.iter().cloned().partition(is_damaged_list);
        survey.damaged_jobs = damaged;
        report.errors.extend::<Vec<_>>(unread);

        let findings = if let Some(job) = named {
            let (preflight, findings) = Preflight::of(&survey, job, flags.max_tokens);
            report.preflight = Some(preflight);
            report.errors.append(&mut survey.damaged_jobs);
            findings
        } else if flags.sessions.is_empty() {
            widen(call, flags, &mut survey, stored, &selected);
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

/// Reads all that belongs to no single session.
fn widen<'a>(
    call: &Call,
    flags: &DoctorArgs,
    survey: &mut Survey<'a>,
    jobs: &Jobs,
    selected: &[Selected<'a>],
) {
    let inventory = survey.inventory;
    let state = &inventory.state;
    survey.widen(&state.backup_root(flags.changing.backup_dir.as_deref(), &call.env));
    let mut own = selected.to_vec();
    own.retain(|one| one.is_in(inventory));
    let (catalogues, _) = Catalogue::read_all(inventory);
    let rules = archive::usual_rules(call, state, jobs, &catalogues);
    survey.archivable = archive::choose(call, &[], inventory, &rules, &own).candidates;
    if state.settings.daily_budget.is_some() && call.agent().is_none() {
        let yesterday = survey.now.minus(DAY).start_of_day();
        let scope = Scope::new(
            std::slice::from_ref(inventory),
            &own,
            &[],
            None,
            Some(yesterday),
            &call.env,
        );
        survey.usage = Some(recent_usage(&scope, &mut survey.errors));
    }
}

/// A file of jobs that can be read, but not used, is a finding. One that cannot be read is unknown.
fn is_damaged_list(problem: &Problem) -> bool {
    (problem.path.ends_with(".json") || problem.path.ends_with(".json5"))
        && File::open(&problem.path).is_ok()
}
