//! The report of `ocm stats`.
mod overview;
mod parts;
mod rows;

use std::io::{self, Write};

use parts::View;
use rows::{AgentRow, DayRow, JobRow, ModelRow, SessionList, SourceRow};
use serde::Serialize;

use super::Report;
use crate::{
    cli::stats::{StatsArgs, StatsPart},
    stats::{
        Kinds, Measurements, Savings, Scope,
        disk::{Disk, Share},
        usage::Spent,
    },
    support::{env::Env, error::Problem, time::Time},
};

#[derive(Serialize)]
pub struct StatsReport<'a> {
    since: Option<Time>,
    totals: Totals,
    #[serde(flatten)]
    disk: Disk,
    savings: Savings,
    kinds: Kinds,
    tools: Vec<Share>,
    agents: Vec<AgentRow>,
    sessions: SessionList<'a>,
    jobs: Vec<JobRow<'a>>,
    days: Vec<DayRow>,
    models: Vec<ModelRow>,
    sources: Vec<SourceRow>,
    errors: Vec<Problem>,
    #[serde(skip)]
    flags: &'a StatsArgs,
}

#[derive(Serialize)]
struct Totals {
    sessions: usize,
    live_sessions: usize,
    bytes: u64,
    #[serde(flatten)]
    spent: Spent,
}

impl<'a> StatsReport<'a> {
    pub fn new(
        scope: &'a Scope,
        measured: &'a Measurements,
        disk: Disk,
        savings: Savings,
        errors: Vec<Problem>,
        flags: &'a StatsArgs,
    ) -> Self {
        let Measurements { sizes, usage, .. } = measured;
        let sessions = SessionList::new(scope.selected, measured);
        let bytes = scope.selected.iter().map(|one| one.session.bytes).sum();
        Self {
            since: scope.since,
            totals: Totals {
                sessions: scope.selected.len(),
                live_sessions: scope.selected.iter().filter(|one| one.session.live).count(),
                bytes,
                spent: usage.total,
            },
            kinds: Kinds::new(sizes, bytes),
            tools: Share::largest_first(sizes.tool_output.clone()),
            agents: AgentRow::all(scope.selected, usage),
            days: DayRow::all(usage),
            models: ModelRow::all(usage),
            sources: SourceRow::all(scope, usage),
            jobs: JobRow::all(scope, &sessions),
            disk,
            savings,
            sessions,
            errors,
            flags,
        }
    }
}

impl Report for StatsReport<'_> {
    fn errors(&self) -> &[Problem] {
        &self.errors
    }

    fn render(&self, out: &mut dyn Write, env: &Env) -> io::Result<()> {
        const USUAL_ROWS: usize = 20;
        let StatsArgs { top, show, .. } = self.flags;
        let top = top.map(|top| if top == 0 { usize::MAX } else { top });
        let mut view = View {
            report: self,
            out,
            env,
            top: top.unwrap_or(USUAL_ROWS),
            is_started: false,
        };
        if show.is_empty() {
            return view.overview(top);
        }
        let parts: [(_, fn(&mut _) -> _); 4] = [
            (StatsPart::Bytes, View::bytes),
            (StatsPart::Usage, View::usage),
            (StatsPart::Sessions, View::sessions),
            (StatsPart::Jobs, View::jobs),
        ];
        for (part, write) in parts {
            if show.contains(&part) || show.contains(&StatsPart::All) {
                write(&mut view)?;
            }
        }
        Ok(())
    }
}
