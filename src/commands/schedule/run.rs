//! `schedule --run`: does the tasks that are due, through the commands that a person would call.
use std::{
    fs::{self, File, TryLockError},
    path::Path,
    time::Duration,
};

use clap::Parser;
use parking_lot::Mutex;

use super::{summary, tell};
use crate::{
    apply::{disk, state_lock::carry_on},
    cli::{Cli, Command, schedule::ScheduleArgs},
    commands::{self, Call},
    openclaw::state::{State, Tolerate},
    report::schedule_run::{RunReport, TaskOutcome, TaskRow},
    service::schedule::{
        Task,
        alarms::{Alarm, TaskResult},
        memory::Memory,
        options::{Planned, ScheduleFlags, ScheduleOptions},
        record::{self, TaskRecord},
    },
    support::{
        error::{Problem, ProblemKind, Result},
        exit::Exit,
        time::Time,
    },
};

pub fn run(call: &Call, args: &ScheduleArgs) -> Result<Exit> {
    let flags = args.flags(call.agent());
    let mut report = RunReport::new(args.dry_run);
    // A faulty config stops the tasks, and must not stop the message that says so.
    let states = match call.states(&[]) {
        Ok(states) => states.into_iter().map(|state| (state, None)).collect(),
        Err(_) => with_faults(call)?,
    };
    for (state, fault) in &states {
        let mut round = Round {
            call,
            flags: &flags,
            state,
            memory: Memory::default(),
            events: Vec::new(),
            report: RunReport::new(args.dry_run),
        };
        if args.dry_run {
            round.report.errors.extend(fault.clone());
            round.list_due();
        } else {
            round.run(fault.clone());
        }
        report.add(round.report);
    }
    Ok(report.show(&call.global, &call.env))
}

/// Each state folder, with what keeps it from being opened as usual.
fn with_faults(call: &Call) -> Result<Vec<(State, Option<Problem>)>> {
    let mut states = Vec::new();
    for state in call.states_despite(Tolerate::BothConfigs, &[])? {
        let (own, _) = task_call(call, &state, Task::Doctor, vec!["doctor".into()])?;
        match own.states(&[]) {
            Ok(sound) => states.extend(sound.into_iter().map(|state| (state, None))),
            Err(problem) => states.push((state, Some(problem))),
        }
    }
    Ok(states)
}

fn task_call(
    call: &Call,
    state: &State,
    task: Task,
    arguments: Vec<String>,
) -> Result<(Call, Command)> {
    let mut cli =
        Cli::try_parse_from([vec!["ocm".to_owned()], arguments].concat()).map_err(|error| {
            Problem::new(
                "",
                format!("cannot start the {task} task: {}", error.kind()),
            )
        })?;
    cli.global.state_dir = Some(state.root.clone());
    cli.global.agent = call.global.agent.clone();
    cli.global.quiet = true;
    cli.global.scheduled = Some(task);
    let mut env = call.env.clone();
    env.started = Time::now();
    Ok((
        Call {
            global: cli.global,
            env,
            notify: None,
            kept: Some(Mutex::default()),
        },
        cli.command,
    ))
}

/// One run on one state folder.
struct Round<'a> {
    call: &'a Call,
    flags: &'a ScheduleFlags,
    state: &'a State,
    memory: Memory,
    events: Vec<String>,
    report: RunReport,
}

impl Round<'_> {
    fn list_due(&mut self) {
        let now = self.call.env.started;
        let mut options = ScheduleOptions::new(self.flags, self.state);
        self.report.errors.extend(options.read_archive_job().err());
        for planned in options.plan() {
            let mut record = TaskRecord::read(self.state, planned.task).unwrap_or_default();
            record.follow(&planned, &[], now);
            if record
                .next_run(planned.task, now)
                .is_some_and(|time| time <= now)
            {
                self.report
                    .tasks
                    .push(TaskRow::new(self.state, planned.task, TaskOutcome::Due));
            }
        }
    }

    fn run(&mut self, mut fault: Option<Problem>) {
        // Only other scheduled runs ask for this lock. On a disk too full for the folder, the run goes on without.
        let folder = record::folder(self.state);
        let lock = disk::ensure_folder(&folder)
            .ok()
            .and_then(|()| File::open(&folder).ok());
        if let Some(Err(TryLockError::WouldBlock)) = lock.as_ref().map(File::try_lock) {
            self.report.in_other_run = true;
            return;
        }
        self.memory = Memory::read(self.state);
        let stored = self.memory.clone();

        let mut options = ScheduleOptions::new(self.flags, self.state);
        let mut plan = Vec::new();
        if fault.is_none() {
            fault = options.read_archive_job().err();
            plan = options.plan();
            self.forget_all_but(&plan);
            plan.retain(|planned| planned.task != Task::Archive || fault.is_none());
        }
        self.memory.faults = fault.iter().map(Alarm::of_problem).collect();
        self.report.errors.extend(fault);
        for planned in &plan {
            if carry_on().is_ok() {
                self.consider(planned, &options);
            }
        }
        tell::tell(
            self.call,
            &self.flags.notify,
            self.state,
            &mut self.memory,
            &self.events,
            &mut self.report,
        );
        if self.memory != stored {
            self.report
                .errors
                .extend(self.memory.write(self.state).err());
        }
    }

    /// A task that the config has turned off is neither late nor failing.
    fn forget_all_but(&mut self, plan: &[Planned]) {
        for task in Task::ALL {
            if plan.iter().all(|planned| planned.task != task)
                && TaskRecord::read(self.state, task).is_some_and(|record| !record.is_by_flag)
            {
                self.memory.open.remove(&task);
                self.report
                    .errors
                    .extend(TaskRecord::remove(self.state, task).err());
            }
        }
    }

    fn consider(&mut self, planned: &Planned, options: &ScheduleOptions) {
        let task = planned.task;
        let now = self.call.env.started;
        let mut record = TaskRecord::read(self.state, task).unwrap_or_default();
        let has_changed = record.follow(planned, &self.flags.as_typed(), now);
        let is_due = record.next_run(task, now).is_some_and(|time| time <= now);
        let mut row = TaskRow::new(self.state, task, TaskOutcome::Done);
        if record.running && record.failures_in_a_row > 0 {
            // It sits this run out, or the tasks after it might never get their turn.
            record.end(true);
            let command = self.state.command(record::by_hand(task));
            let problem = Problem::new("", format!("the {task} task keeps being killed"))
                .hint(format!("run `{command}` to see why"));
            self.take(
                &mut row,
                TaskResult {
                    errors: vec![problem],
                    ..TaskResult::default()
                },
                options,
            );
        } else if is_due {
            self.perform(&mut row, &mut record, options);
        } else {
            if has_changed {
                self.save(&record, task);
            }
            return;
        }
        self.save(&record, task);
        self.report.tasks.push(row);
    }

    fn save(&mut self, record: &TaskRecord, task: Task) {
        if let Err(problem) = record.write(self.state, task)
            && self
                .report
                .errors
                .iter()
                .all(|known| known.message != problem.message)
        {
            self.memory.faults.push(Alarm::of_problem(&problem));
            self.report.errors.push(problem);
        }
    }

    fn perform(&mut self, row: &mut TaskRow, record: &mut TaskRecord, options: &ScheduleOptions) {
        let task = row.task;
        let before = record.clone();
        record.start(self.call.env.started);
        let result = task_call(self.call, self.state, task, options.arguments(task)).and_then(
            |(call, command)| {
                if let Command::Cleanup(flags) = &command
                    && task != Task::Cleanup
                    && !commands::cleanup::has_work(&call, flags)?
                {
                    return Ok(None);
                }
                // Should this run be killed, the next one sees it. A full disk must not stop the task that frees it.
                let _ = record.write(self.state, task);
                self.execute(call, command).map(Some)
            },
        );
        let is_locked = result
            .as_ref()
            .is_err_and(|problem| problem.kind == ProblemKind::Locked);
        if is_locked || carry_on().is_err() {
            *record = before;
            row.outcome = TaskOutcome::Postponed;
            return;
        }
        match result {
            Ok(Some(result)) => self.take(row, result, options),
            // No job is about to run, which says nothing of how the last one's cleanup went.
            Ok(None) if task == Task::Window => {}
            Ok(None) => self.take(row, TaskResult::default(), options),
            Err(problem) => {
                // It has looked at nothing, so what it found earlier still stands.
                let alarms = self.memory.open.remove(&task).unwrap_or_default();
                let alarms = alarms
                    .into_iter()
                    .filter(|alarm| !alarm.is_failure)
                    .collect();
                self.take(
                    row,
                    TaskResult {
                        alarms,
                        errors: vec![problem],
                        ..TaskResult::default()
                    },
                    options,
                );
            }
        }
        record.end(row.outcome == TaskOutcome::Failed);
    }

    fn execute(&self, call: Call, command: Command) -> Result<TaskResult> {
        match command {
            Command::Health(flags) => commands::health::run(&call, &flags)?,
            Command::Cleanup(flags) => commands::cleanup::run(&call, &flags)?,
            Command::Archive(flags) => commands::archive::run(&call, &flags)?,
            Command::Doctor(flags) => commands::doctor::run(&call, &flags)?,
            Command::Stats(flags) if tell::has_targets(&self.flags.notify, self.state) => {
                return summary::of_week(&call, &flags, self.state);
            }
            _ => Exit::Done,
        };
        Ok(call.kept.unwrap_or_default().into_inner())
    }

    fn take(&mut self, row: &mut TaskRow, result: TaskResult, options: &ScheduleOptions) {
        let TaskResult {
            mut alarms,
            events,
            change,
            run,
            mut errors,
        } = result;
        errors.retain(Problem::is_failure);
        if !errors.is_empty() {
            row.outcome = TaskOutcome::Failed;
        } else if !alarms.is_empty() {
            row.outcome = TaskOutcome::Attention;
        }
        alarms.extend(errors.iter().map(Alarm::of_problem));
        // What was not looked at is unknown, not mended.
        for earlier in self.memory.open.remove(&row.task).unwrap_or_default() {
            let is_unread = !earlier.is_failure
                && errors.iter().any(|error| {
                    !error.path.is_empty() && Path::new(&earlier.path).starts_with(&error.path)
                });
            let is_in_use =
                row.task == Task::Idle && was_written_within(&earlier.path, options.idle_after());
            let is_found_again = alarms
                .iter()
                .any(|alarm| alarm.cause == earlier.cause && alarm.subject == earlier.subject);
            if (is_unread || is_in_use) && !is_found_again {
                alarms.push(earlier);
            }
        }
        if !alarms.is_empty() {
            self.memory.open.insert(row.task, alarms);
        }
        row.change = change;
        row.run = run;
        self.events.extend(events);
        for problem in errors {
            if self
                .report
                .errors
                .iter()
                .all(|known| known.path != problem.path || known.message != problem.message)
            {
                self.report.errors.push(problem);
            }
        }
    }
}

fn was_written_within(path: &str, span: Duration) -> bool {
    let modified = fs::metadata(path).and_then(|file| file.modified());
    modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age < span))
}
