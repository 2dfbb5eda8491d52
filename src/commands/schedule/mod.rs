mod install;
mod repeat;
mod run;
mod status;
mod summary;
mod tell;

use super::Call;
use crate::{
    cli::schedule::ScheduleArgs,
    openclaw::state::Tolerate,
    service::schedule::record::TaskRecord,
    support::{error::Result, exit::Exit},
};

pub fn run(call: &Call, args: &ScheduleArgs) -> Result<Exit> {
    match args.every {
        Some(interval) if !args.once => repeat::run(interval),
        _ if args.run => run::run(call, args),
        _ if args.status => status::run(call),
        _ if args.remove => install::remove(call, args),
        _ => install::run(call, args),
    }
}

/// Runs a command and, where its crontab line names a task with `--scheduled`, records how it went.
pub fn recorded(call: &Call, command: impl FnOnce() -> Exit) -> Exit {
    let Some(task) = call.global.scheduled else {
        return command();
    };
    let states = call
        .states_despite(Tolerate::BothConfigs, &[])
        .unwrap_or_default();
    // A disk too full for a record must not stop the run that frees it; `doctor` will say that a run is missing.
    let mut records = Vec::new();
    for state in &states {
        let mut record = TaskRecord::read(state, task).unwrap_or_default();
        record.start(call.env.started);
        let _ = record.write(state, task);
        records.push(record);
    }
    let exit = command();
    for (state, mut record) in states.iter().zip(records) {
        record.end(exit >= Exit::Failed);
        let _ = record.write(state, task);
    }
    exit
}
