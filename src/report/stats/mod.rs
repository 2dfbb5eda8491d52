//! The report of `ocm stats`.
mod bytes;
mod cells;
mod cost;
mod drivers;
mod overview;
mod rows;
mod sessions;
mod view;

use std::{
    io::{self, Write},
    path::Path,
};

pub use cells::tokens;
use drivers::{ConversationList, Ratios, ResultRow, TokenKindRow};
use rows::{AgentRow, DayRow, JobRow, ModelRow, SessionList, SourceRow};
use serde::Serialize;
use view::StatsView;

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
    pub totals: Totals,
    #[serde(flatten)]
    disk: Disk,
    pub savings: Savings,
    token_kinds: Vec<TokenKindRow>,
    conversations: ConversationList<'a>,
    largest_results: Vec<ResultRow<'a>>,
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
    /// Of the first state folder, to shorten paths by.
    #[serde(skip)]
    root: &'a Path,
}

#[derive(Serialize)]
pub struct Totals {
    sessions: usize,
    live_sessions: usize,
    bytes: u64,
    #[serde(flatten)]
    pub spent: Spent,
    #[serde(flatten)]
    ratios: Ratios,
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
        let sessions = SessionList::new(scope.selected, measured, flags.sort);
        let jobs = JobRow::all(scope, &sessions);
        let runs = jobs.iter().map(|job| job.ran()).sum();
        let failed_runs = jobs.iter().map(|job| job.timeouts + job.failures).sum();
        let bytes = scope.selected.iter().map(|one| one.session.bytes).sum();
        Self {
            since: scope.since,
            totals: Totals {
                sessions: scope.selected.len(),
                live_sessions: scope.selected.iter().filter(|one| one.session.live).count(),
                bytes,
                spent: usage.total,
                ratios: Ratios::new(&usage.total, measured.replies, runs, failed_runs),
            },
            token_kinds: TokenKindRow::all(usage),
            conversations: ConversationList::new(scope.selected, usage),
            largest_results: ResultRow::all(scope.selected, measured),
            kinds: Kinds::new(sizes, bytes),
            tools: Share::largest_first(sizes.tool_output.clone()),
            agents: AgentRow::all(scope.selected, usage),
            days: DayRow::all(usage),
            models: ModelRow::all(usage),
            sources: SourceRow::all(scope, usage),
            jobs,
            disk,
            savings,
            sessions,
            errors,
            flags,
            root: scope
                .inventories
                .first()
                .map_or(Path::new(""), |it| &it.state.root),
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
        let mut view = StatsView {
            report: self,
            out,
            env,
            top: top.unwrap_or(USUAL_ROWS),
            is_started: false,
        };
        if show.is_empty() {
            return view.overview(top);
        }
        let parts: [(_, fn(&mut _) -> _); 5] = [
            (StatsPart::Cost, StatsView::cost),
            (StatsPart::Bytes, StatsView::bytes),
            (StatsPart::Usage, StatsView::usage),
            (StatsPart::Sessions, StatsView::sessions),
            (StatsPart::Jobs, StatsView::jobs),
        ];
        for (part, write) in parts {
            if self.flags.shows(part) {
                write(&mut view)?;
            }
        }
        Ok(())
    }
}
