//! Prints, installs, tries and removes the schedule.
use std::path::Path;

use serde_json::json;

use crate::{
    cli::schedule::ScheduleArgs,
    commands::Call,
    config::{self, NotifyTarget},
    openclaw::{
        secrets::Secrets,
        state::{State, Tolerate},
    },
    report::schedule::{Action, ScheduleReport},
    service::{
        notify::{self, Notification},
        schedule::{
            Scheduler, Task,
            cron_env::{self, Invocation},
            crontab,
            lines::{self, Line},
            memory::Memory,
            options::{Planned, ScheduleFlags, ScheduleOptions},
            record,
            systemd::{self, Timer},
        },
    },
    support::{
        env::Env,
        error::{At, Problem, Result},
        exit::Exit,
    },
};

pub fn run(call: &Call, args: &ScheduleArgs) -> Result<Exit> {
    let action = if args.install {
        Action::Install
    } else if args.test {
        Action::Test
    } else {
        Action::Print
    };
    let has_webhook = args
        .notify
        .iter()
        .any(|target| matches!(target, NotifyTarget::Webhook(_)));
    if action != Action::Test && has_webhook {
        return Err(Problem::wrong_call(
            "a webhook's address may be a secret, so it cannot stand in a crontab line",
        )
        .hint(format!(
            "set `notify` in the state folder's {}",
            config::FILE
        )));
    }
    let flags = args.flags(call.agent());
    let states = call.states(&[])?;
    if args.test
        && states.iter().all(|state| {
            targets(&flags, state).is_empty() && state.settings.schedule.ping.is_none()
        })
    {
        return Err(
            Problem::wrong_call("there is no notification target to test").hint(format!(
                "give one with --notify, or set `notify` in the state folder's {}",
                config::FILE
            )),
        );
    }
    if call.agent().is_some() {
        // Fails for an agent that there is not, as every run would.
        call.inventories(&[])?;
    }
    let mut report = ScheduleReport {
        action,
        dry_run: args.dry_run,
        ..Default::default()
    };
    let mut plans = Vec::new();
    for state in &states {
        if action != Action::Test {
            plans.push(set_up(call, args, &flags, state, &mut report)?);
        }
        report.warnings.extend(cron_env::notify_warnings(
            &targets(&flags, state),
            state,
            &call.env,
        ));
    }
    if args.install && !args.dry_run {
        for (state, plan) in states.iter().zip(plans) {
            let noted = record::note_installed(state, &plan, &flags.as_typed(), call.env.started);
            report.errors.extend(noted.err());
        }
    }
    if args.test {
        try_targets(call, args, &states, &mut report);
    }
    Ok(call.show(&report))
}

fn targets<'a>(flags: &'a ScheduleFlags, state: &'a State) -> Vec<&'a NotifyTarget> {
    notify::targets(&flags.notify, &[state])
        .into_iter()
        .map(|(target, _)| target)
        .collect()
}

/// Reports what would call `--run` on one state folder and, with `--install`, puts it in place.
fn set_up(
    call: &Call,
    args: &ScheduleArgs,
    flags: &ScheduleFlags,
    state: &State,
    report: &mut ScheduleReport,
) -> Result<Vec<Planned>> {
    let env = &call.env;
    let mut options = ScheduleOptions::new(flags, state);
    options.read_archive_job()?;
    if let Some(job) = &options.archive_job {
        let effect = if job.enabled {
            "supplies the archive's defaults"
        } else {
            "turns the archive off"
        };
        report
            .notes
            .push(format!("{} {effect}", job.path.display()));
    }
    let plan = options.plan();
    if plan.iter().any(|planned| planned.task == Task::Health) {
        report
            .warnings
            .extend(cron_env::health_warnings(options.recovers(), state, env));
    }
    report.tasks.extend(plan.iter().map(Into::into));
    let invocation = Invocation::new(&options, flags, state, env)?;
    if invocation.program.iter().any(|folder| folder == "_npx") {
        report.warnings.push("this program lies in npx's cache, which npm may empty; install it with `npm install --global`".to_owned());
    }

    let timer = Timer::of(&state.root, env);
    let has_only_systemd = !cron_env::has("crontab", env) && cron_env::has("systemctl", env);
    let usual = if args.install && (has_only_systemd || timer.exists()) {
        Scheduler::Systemd
    } else {
        Scheduler::Cron
    };
    let scheduler = args.with.unwrap_or(usual);
    report.with = Some(scheduler);
    // The new one is in place before the old one goes.
    match scheduler {
        Scheduler::Cron => {
            let line = Line::new(&invocation)?;
            if args.install {
                edit_crontab(env, &state.root, Some(&line), report)?;
                remove_timer(&timer, report)?;
            }
            report.lines.push(line);
        }
        Scheduler::Systemd => {
            let units = timer.units(&invocation)?;
            if args.install {
                report.changed |= timer.install(&units, args.dry_run)?;
                if cron_env::has("crontab", env) {
                    edit_crontab(env, &state.root, None, report)?;
                }
                if !args.dry_run {
                    report.warnings.extend(systemd::enable_lingering());
                }
            }
            report.units.extend(units);
        }
    }
    Ok(plan)
}

fn edit_crontab(
    env: &Env,
    root: &Path,
    line: Option<&Line>,
    report: &mut ScheduleReport,
) -> Result<()> {
    report.changed |= crontab::edit(env, report.dry_run, |crontab| {
        report.removed += lines::swap(crontab, root, line)?;
        Ok(())
    })?;
    Ok(())
}

fn remove_timer(timer: &Timer, report: &mut ScheduleReport) -> Result<()> {
    if timer.remove(report.dry_run)? {
        report.changed = true;
        report.removed_timers += 1;
    }
    Ok(())
}

fn try_targets(call: &Call, args: &ScheduleArgs, states: &[State], report: &mut ScheduleReport) {
    let states = Vec::from_iter(states);
    let body = json!({ "test": true, "errors": [] });
    let news =
        vec!["This is a trial message. Reports of scheduled runs will arrive here.".to_owned()];
    let message = Notification::new("schedule", &states, &body, news, &[]);
    for (target, state) in notify::targets(&args.notify, &states) {
        match notify::deliver(target, &message, state, &call.env) {
            Ok(()) => report.notified.push(target.to_string()),
            Err(problem) => report.errors.push(problem),
        }
    }
    for state in states {
        if let Some(monitor) = &state.settings.schedule.ping {
            match notify::ping(&monitor.0, false, &Secrets::new(state, &call.env)) {
                Ok(()) => report
                    .notified
                    .push(format!("the monitor at {}", monitor.0)),
                Err(problem) => report.errors.push(problem),
            }
        }
    }
}

pub fn remove(call: &Call, args: &ScheduleArgs) -> Result<Exit> {
    let mut report = ScheduleReport {
        action: Action::Remove,
        dry_run: args.dry_run,
        ..Default::default()
    };
    let gone = call
        .global
        .state_dir
        .as_ref()
        .filter(|folder| !folder.exists());
    let roots = match gone {
        Some(folder) => vec![std::path::absolute(folder).at(folder, "find it")?],
        None => call
            .states_despite(Tolerate::BothConfigs, &[])?
            .into_iter()
            .map(|state| state.root)
            .collect(),
    };
    for root in &roots {
        if cron_env::has("crontab", &call.env) {
            edit_crontab(&call.env, root, None, &mut report)?;
        }
        remove_timer(&Timer::of(root, &call.env), &mut report)?;
    }
    if gone.is_none() && !args.dry_run {
        for state in &call.states_despite(Tolerate::BothConfigs, &[])? {
            let forgotten = record::note_installed(state, &[], &[], call.env.started)
                .and(Memory::remove(state));
            report.errors.extend(forgotten.err());
        }
    }
    Ok(call.show(&report))
}
