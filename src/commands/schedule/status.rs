//! `schedule --status`.

use crate::{
    commands::Call,
    openclaw::state::{State, Tolerate},
    report::schedule_status::{Installed, StatusReport, TaskStatus},
    service::schedule::{
        Scheduler, Task, cron_env, crontab, lapses, lines,
        memory::Memory,
        options::{ScheduleFlags, ScheduleOptions},
        record::TaskRecord,
        systemd::Timer,
    },
    support::{error::Result, exit::Exit, time::Time},
};

pub fn run(call: &Call) -> Result<Exit> {
    let mut report = StatusReport::default();
    for state in call.states_despite(Tolerate::OpenclawsConfig, &[])? {
        let found = add_installed(call, &state, &mut report);
        report.errors.extend(found.err());
        add_tasks(&state, call.env.started, &mut report);
        report.open.extend(
            Memory::read(&state)
                .alarms()
                .into_iter()
                .map(|alarm| alarm.text),
        );
        for lapse in lapses(&state, call.env.started) {
            report
                .warnings
                .push(format!("{}. Fix: {}", lapse.message, lapse.fix));
        }
    }
    report.open.sort();
    report.open.dedup();
    Ok(call.show(&report))
}

fn add_installed(call: &Call, state: &State, report: &mut StatusReport) -> Result<()> {
    let timer = Timer::of(&state.root, &call.env);
    if timer.exists() {
        report.warnings.extend(timer.warning());
        report.installed.push(Installed {
            with: Scheduler::Systemd,
            entry: timer.path.display().to_string(),
        });
    }
    if cron_env::has("crontab", &call.env) {
        let lines = lines::installed(&crontab::read()?, &state.root)?;
        if !lines.is_empty() && lines.iter().all(|line| line.contains(" --scheduled ")) {
            report.warnings.push(format!(
                "these lines do not clean in the pauses, run doctor or make up for missed runs; `{}` replaces them",
                state.command(&["schedule", "--install"])
            ));
        }
        report
            .installed
            .extend(lines.into_iter().map(|entry| Installed {
                with: Scheduler::Cron,
                entry,
            }));
    }
    Ok(())
}

fn add_tasks(state: &State, now: Time, report: &mut StatusReport) {
    let flags = ScheduleFlags::default();
    let mut options = ScheduleOptions::new(&flags, state);
    report.errors.extend(options.read_archive_job().err());
    let plan = options.plan();
    for task in Task::ALL {
        let mut record = TaskRecord::read(state, task).unwrap_or_default();
        match plan.iter().find(|planned| planned.task == task) {
            Some(planned) => {
                record.follow(planned, &[], now);
            }
            None if record.is_by_flag => {}
            None => continue,
        }
        report
            .tasks
            .push(TaskStatus::new(state, task, &record, now));
    }
}
