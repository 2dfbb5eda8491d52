use serde_json::json;

use super::Call;
use crate::{
    cli::schedule::ScheduleArgs,
    config::{self, ArchiveJob, NotifyTarget},
    openclaw::{
        secrets::Secrets,
        state::{State, Tolerate},
    },
    report::schedule::{Action, ScheduleReport},
    service::{
        notify::{self, Message},
        schedule::{
            Task, cron_env, crontab,
            lines::{self, Line},
            options::ScheduleOptions,
            record,
        },
    },
    support::{
        error::{At, Problem, Result},
        exit::Exit,
    },
};

pub fn run(call: &Call, flags: &ScheduleArgs) -> Result<Exit> {
    let action = if flags.install {
        Action::Install
    } else if flags.remove {
        Action::Remove
    } else if flags.test {
        Action::Test
    } else {
        Action::Print
    };
    if action != Action::Test
        && flags
            .notify
            .iter()
            .any(|target| matches!(target, NotifyTarget::Webhook(_)))
    {
        return Err(Problem::wrong_call(
            "a webhook's address may be a secret, so it cannot stand in a crontab line",
        )
        .hint(format!(
            "set `notify` in the state folder's {}",
            config::FILE
        )));
    }
    let mut report = ScheduleReport {
        action,
        dry_run: flags.dry_run,
        ..Default::default()
    };
    if action == Action::Remove {
        remove(call, &mut report)?;
        return Ok(call.show(&report));
    }

    if call.agent().is_some() {
        // Fails for an agent that there is not, as every line would.
        call.inventories(&[])?;
    }
    let states = call.states(&[])?;
    let states = Vec::from_iter(&states);

    let targets = notify::targets(&flags.notify, &states);
    if flags.test && targets.is_empty() {
        return Err(
            Problem::wrong_call("there is no notification target to test").hint(format!(
                "give one with --notify, or set `notify` in the state folder's {}",
                config::FILE
            )),
        );
    }
    if action != Action::Test {
        let mut planned = Vec::new();
        for state in &states {
            planned.push(lines_for(call, flags, state, &mut report)?);
        }
        if flags.install {
            install(
                call,
                &flags.flags().as_typed(call.agent()),
                &states,
                &planned,
                &mut report,
            )?;
        }
        report.lines.extend(planned.into_iter().flatten());
    }
    for (target, state) in &targets {
        if let NotifyTarget::Telegram(_) = target
            && let Err(problem) = Secrets::new(state, &call.env).under_cron().telegram_token()
        {
            report.warnings.push(format!(
                "cron has none of this shell's variables, and could not notify {target}: {}",
                problem.reason()
            ));
        }
    }
    if flags.test {
        let body = json!({ "test": true, "errors": [] });
        let news =
            vec!["This is a trial message. Reports of scheduled runs will arrive here.".to_owned()];
        let message = Message::new("schedule", &states, &body, news, &[]);
        for (target, state) in targets {
            match notify::deliver(target, &message, state, &call.env) {
                Ok(()) => report.notified.push(target.to_string()),
                Err(problem) => report.errors.push(problem),
            }
        }
    }
    Ok(call.show(&report))
}

/// Runs a command and, where cron has called it, records how it went.
pub fn recorded(call: &Call, command: impl FnOnce() -> Exit) -> Exit {
    let Some(task) = call.global.scheduled else {
        return command();
    };
    let states = call
        .states_despite(Tolerate::BothConfigs, &[])
        .unwrap_or_default();
    // A disk too full for a record must not stop the run that frees it; `doctor` will say that a run is missing.
    for state in &states {
        let _ = record::note_start(state, task, call.env.started);
    }
    let exit = command();
    for state in &states {
        let _ = record::note_end(state, task, exit);
    }
    exit
}

fn lines_for(
    call: &Call,
    flags: &ScheduleArgs,
    state: &State,
    report: &mut ScheduleReport,
) -> Result<Vec<Line>> {
    let archive_job = ArchiveJob::load(&state.root)?;
    let settings = &state.settings.schedule;
    let wanted = ScheduleOptions {
        flags: &flags.flags(),
        agent: call.agent(),
        settings,
        archive_job: archive_job.as_ref().filter(|_| settings.archive.is_none()),
    };
    if let Some(job) = wanted.archive_job {
        let effect = if job.enabled {
            "supplies the archive's defaults"
        } else {
            "turns the archive off"
        };
        report
            .notes
            .push(format!("{} {effect}", job.path.display()));
    }
    let program = cron_env::program(&call.env)?;

    let mut lines = Vec::new();
    for task in Task::ALL {
        let Some(when) = wanted.when(task)? else {
            continue;
        };
        let variables =
            cron_env::variables(task == Task::Health && wanted.recovers(), state, &call.env);
        lines.push(Line::new(
            &program,
            &state.root,
            task,
            when,
            &variables,
            &wanted.arguments(task),
        )?);
        if task == Task::Health {
            report.warnings.extend(cron_env::health_warnings(
                wanted.recovers(),
                state,
                &call.env,
            ));
        }
    }
    Ok(lines)
}

/// `planned` holds the lines of each state folder.
fn install(
    call: &Call,
    options: &[String],
    states: &[&State],
    planned: &[Vec<Line>],
    report: &mut ScheduleReport,
) -> Result<()> {
    report.changed = crontab::edit(&call.env, report.dry_run, |crontab| {
        for (state, lines) in states.iter().zip(planned) {
            report.removed += lines::swap(crontab, &state.root, lines)?;
        }
        Ok(())
    })?;
    if !report.dry_run {
        for (state, lines) in states.iter().zip(planned) {
            report
                .errors
                .extend(record::note_installed(state, lines, options, call.env.started).err());
        }
    }
    Ok(())
}

fn remove(call: &Call, report: &mut ScheduleReport) -> Result<()> {
    if let Some(gone) = &call.global.state_dir
        && !gone.exists()
    {
        let root = std::path::absolute(gone).at(gone, "find it")?;
        report.changed = crontab::edit(&call.env, report.dry_run, |crontab| {
            report.removed = lines::swap(crontab, &root, &[])?;
            Ok(())
        })?;
        return Ok(());
    }
    let states = call.states_despite(Tolerate::BothConfigs, &[])?;
    let no_lines: Vec<_> = states.iter().map(|_| Vec::new()).collect();
    install(call, &[], &Vec::from_iter(&states), &no_lines, report)
}
