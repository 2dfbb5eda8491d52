//! The report of `ocm stats`. `docs/stats.md` describes its JSON.
mod grid;
mod overview;
mod parts;
mod rows;

use std::io::{self, Write};

use rows::{AgentRow, DayRow, JobRow, ModelRow, Sessions, SourceRow};
use serde::Serialize;

use super::Report;
use crate::{
    cli::stats::{StatsArgs, StatsPart},
    openclaw::{inventory::Inventory, jobs::Job},
    stats::{
        Kinds, Savings, Scope, Survey,
        disk::{DatabaseLayout, Disk, Share, Storage},
        usage::Spent,
    },
    support::{env::Env, error::Problem, time::Time},
};

#[derive(Serialize)]
pub struct StatsReport<'a> {
    since: Option<Time>,
    totals: Totals,
    storage: Storage,
    savings: Savings,
    kinds: Kinds,
    tools: Vec<Share>,
    databases: Vec<DatabaseLayout>,
    agents: Vec<AgentRow>,
    sessions: Sessions<'a>,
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

/// Everything that was read.
pub struct Findings<'a> {
    pub scope: &'a Scope<'a>,
    pub survey: &'a Survey,
    pub disk: Disk,
    pub savings: Savings,
    pub jobs: Vec<(&'a Inventory, &'a Job)>,
    pub errors: Vec<Problem>,
}

impl<'a> StatsReport<'a> {
    pub fn new(findings: Findings<'a>, flags: &'a StatsArgs, now: Time) -> Self {
        let Findings {
            scope,
            survey,
            disk,
            mut savings,
            jobs,
            errors,
        } = findings;
        let Survey {
            sessions: measured,
            sizes,
            usage,
            errors: unread,
        } = survey;
        let sessions = Sessions::new(scope.selected, measured, usage);
        savings.cleanup.would_free = measured
            .iter()
            .flatten()
            .map(|measured| measured.would_free)
            .sum();
        let bytes = scope.selected.iter().map(|one| one.session.bytes).sum();
        let live_sessions = scope.selected.iter().filter(|one| one.session.live).count();
        Self {
            since: flags.since,
            totals: Totals {
                sessions: measured.len(),
                live_sessions,
                bytes,
                spent: usage.total,
            },
            storage: Storage {
                backed_up: savings.backed_up,
                ..disk.storage
            },
            savings,
            kinds: Kinds::new(sizes, bytes),
            tools: rows::tools(sizes),
            databases: disk.databases,
            agents: AgentRow::all(scope.selected, usage),
            days: DayRow::all(usage),
            models: ModelRow::all(usage),
            sources: SourceRow::all(usage, &jobs),
            jobs: JobRow::all(scope, &jobs, &sessions, usage, flags.since, now),
            sessions,
            errors: [errors, unread.clone(), disk.errors].concat(),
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
        let top = self
            .flags
            .top
            .map(|top| if top == 0 { usize::MAX } else { top });
        let mut view = parts::View {
            report: self,
            out,
            env,
            top: top.unwrap_or(USUAL_ROWS),
            is_started: false,
        };
        if self.flags.show.is_empty() {
            return view.overview(top);
        }
        let shows = |part| {
            self.flags
                .show
                .iter()
                .any(|shown| [part, StatsPart::All].contains(shown))
        };
        let parts: [(_, fn(&mut _) -> _); 4] = [
            (StatsPart::Bytes, parts::View::bytes),
            (StatsPart::Usage, parts::View::usage),
            (StatsPart::Sessions, parts::View::sessions),
            (StatsPart::Jobs, parts::View::jobs),
        ];
        parts
            .into_iter()
            .filter(|(part, _)| shows(*part))
            .try_for_each(|(_, write)| write(&mut view))
    }
}
