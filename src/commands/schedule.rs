use std::path::Path;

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
            Task, cron_env,
            crontab::Crontab,
            lines::{self, Caller, Line},
            notes,
            options::{self, ScheduleOptions},
        },
    },
    support::{
        error::{At, Problem, Result},
        exit::Exit,
    },
};

pub fn run(call: &Call, flags: &ScheduleArgs) -> Result<Exit> {
    let action = match flags {
        ScheduleArgs { install: true, .. } => Action::Install,
        ScheduleArgs { remove: true, .. } => Action::Remove,
        ScheduleArgs { test: true, .. } => Action::Test,
        _ => Action::Print,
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
    let mut report = ScheduleReport::new(action, flags.dry_run);
    if action == Action::Remove {
        if let Some(gone) = call
            .global
            .state_dir
            .as_ref()
            .filter(|folder| !folder.exists())
        {
            swap_lines(
                call,
                [(&*std::path::absolute(gone).at(gone, "find it")?, &[][..])],
                &mut report,
            )?;
            return Ok(call.show(&report));
        }
        let states = call.states_despite(Tolerate::BothConfigs, &[])?;
        let no_lines = states.iter().map(|state| (state, Vec::new())).collect();
        put_in_crontab(call, flags, no_lines, &mut report)?;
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
    let mut planned = Vec::new();
    for &state in states.iter().filter(|_| action != Action::Test) {
        planned.push((state, lines_for(call, flags, state, &mut report)?));
    }
    if action == Action::Install {
        put_in_crontab(call, flags, planned, &mut report)?;
    } else {
        report.lines = planned.into_iter().flat_map(|(_, lines)| lines).collect();
    }
    report.warnings.extend(
        targets
            .iter()
            .filter_map(|(target, state)| unreachable_from_cron(call, target, state)),
    );
    if flags.test {
        send_trial(call, &states, &targets, &mut report);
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
        let _ = notes::note_start(state, task, call.env.started);
    }
    let exit = command();
    for state in &states {
        let _ = notes::note_end(state, task, exit);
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
    let wanted = ScheduleOptions {
        flags: &flags.flags(),
        agent: call.agent(),
        settings: &state.settings.schedule,
        archive_job: archive_job.as_ref(),
    };
    if let Some(job) = wanted.deciding_job() {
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
    let caller = Caller {
        program: &program,
        root: &state.root,
    };
    let mut lines = Vec::new();
    for task in Task::ALL {
        let Some(when) = wanted.when(task)? else {
            continue;
        };
        let variables = cron_env::variables(task, wanted.recovers(), state, &call.env);
        lines.push(caller.line(task, when, &variables, &wanted.arguments(task))?);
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

fn put_in_crontab(
    call: &Call,
    flags: &ScheduleArgs,
    planned: Vec<(&State, Vec<Line>)>,
    report: &mut ScheduleReport,
) -> Result<()> {
    swap_lines(
        call,
        planned
            .iter()
            .map(|(state, lines)| (&*state.root, &lines[..])),
        report,
    )?;
    let options = options::options(&flags.flags(), call.agent());
    for (state, lines) in planned {
        if !report.dry_run {
            report
                .errors
                .extend(notes::note_installed(state, &lines, &options, call.env.started).err());
        }
        report.lines.extend(lines);
    }
    Ok(())
}

/// Makes these the lines of each state folder.
fn swap_lines<'a>(
    call: &Call,
    planned: impl IntoIterator<Item = (&'a Path, &'a [Line])>,
    report: &mut ScheduleReport,
) -> Result<()> {
    let mut crontab = Crontab::read(&call.env)?;
    let mut bytes = crontab.bytes.clone();
    for (root, lines) in planned {
        let swap = lines::swap(&bytes, root, lines)?;
        bytes = swap.crontab;
        report.removed += swap.removed;
    }
    report.changed = bytes != crontab.bytes;
    if report.changed && !report.dry_run {
        crontab.replace(bytes)?;
    }
    Ok(())
}

fn unreachable_from_cron(call: &Call, target: &NotifyTarget, state: &State) -> Option<String> {
    let NotifyTarget::Telegram(_) = target else {
        return None;
    };
    let problem = Secrets::new(state, &call.env)
        .as_under_cron()
        .telegram_token()
        .err()?;
    Some(format!(
        "cron has none of this shell's variables, and could not notify {target}: {}",
        problem.reason()
    ))
}

fn send_trial(
    call: &Call,
    states: &[&State],
    targets: &[(&NotifyTarget, &State)],
    report: &mut ScheduleReport,
) {
    let body = json!({ "test": true, "errors": [] });
    let news =
        vec!["This is a trial message. Reports of scheduled runs will arrive here.".to_owned()];
    let message = Message::new("schedule", states, &body, news, &[]);
    for (target, state) in targets {
        match notify::deliver(target, &message, state, &call.env) {
            Ok(()) => report.notified.push(target.to_string()),
            Err(problem) => report.errors.push(problem),
        }
    }
}
