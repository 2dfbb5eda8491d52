//! The week's summary.
use crate::{
    cli::stats::StatsArgs, commands::Call, openclaw::state::State,
    service::schedule::alarms::TaskResult, support::error::Result,
};

pub fn of_week(_call: &Call, _flags: &StatsArgs, _state: &State) -> Result<TaskResult> {
    Ok(TaskResult::default())
}
