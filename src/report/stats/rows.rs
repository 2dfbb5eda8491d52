//! The lists in the report, each in a stable order.
use std::{cmp::Reverse, collections::BTreeMap, path::Path};

use foldhash::HashMap;
use serde::{Serialize, Serializer};

use crate::{
    openclaw::{
        inventory::Inventory,
        jobs::{Job, RunStatus},
        select::Selected,
        store::StoreKind,
    },
    stats::{
        Kinds, Measured, Scope,
        disk::Share,
        usage::{Spent, Usage},
    },
    support::time::Time,
    transcript::{Sizes, Source},
};

pub fn tools(sizes: &Sizes) -> Vec<Share> {
    let mut tools: Vec<_> = sizes
        .tool_output
        .iter()
        .map(|(name, &bytes)| Share {
            name: name.clone(),
            bytes,
        })
        .collect();
    tools.sort_by(|a, b| (b.bytes, &a.name).cmp(&(a.bytes, &b.name)));
    tools
}

/// Largest first. Rows are made as they are printed: 100,000 of them would not fit beside the listing.
pub struct Sessions<'a> {
    order: Vec<(&'a Selected<'a>, Option<&'a Measured>)>,
    usage: &'a Usage,
}

impl<'a> Sessions<'a> {
    pub fn new(
        selected: &'a [Selected<'a>],
        measured: &'a [Option<Measured>],
        usage: &'a Usage,
    ) -> Self {
        let mut order: Vec<_> = selected
            .iter()
            .zip(measured.iter().map(Option::as_ref))
            .collect();
        order.sort_by_key(|(one, _)| Reverse(one.session.bytes));
        Self { order, usage }
    }

    pub fn rows(&self) -> impl ExactSizeIterator<Item = SessionRow<'a>> {
        self.order
            .iter()
            .map(|&(one, measured)| SessionRow::new(one, measured, self.usage))
    }
}

impl Serialize for Sessions<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.rows())
    }
}

/// What comes from reading the transcript is `null` where that failed.
#[derive(Serialize)]
pub struct SessionRow<'a> {
    pub agent: &'a str,
    pub id: &'a str,
    pub keys: Vec<&'a str>,
    pub store: StoreKind,
    pub path: &'a Path,
    pub live: bool,
    pub last_active: Time,
    pub bytes: u64,
    pub records: Option<usize>,
    pub messages: Option<usize>,
    pub turns: Option<usize>,
    pub context_bytes: Option<u64>,
    pub context_tokens: Option<u64>,
    pub context_is_estimate: Option<bool>,
    pub context_window: Option<u64>,
    pub window_share: Option<f64>,
    pub seconds_per_turn: Option<f64>,
    pub bytes_per_day: Option<u64>,
    pub next_tier_bytes: Option<u64>,
    pub days_to_next_tier: Option<u64>,
    pub kinds: Option<Kinds>,
    #[serde(flatten)]
    pub spent: Spent,
    #[serde(skip)]
    pub selected: &'a Selected<'a>,
}

impl<'a> SessionRow<'a> {
    fn new(selected: &'a Selected<'a>, measured: Option<&Measured>, usage: &Usage) -> Self {
        let session = selected.session;
        let vitals = measured.map(|measured| measured.vitals);
        let tiers = selected.inventory.state.settings.tiers_for(&session.agent);
        let next_tier = vitals
            .filter(|_| session.live)
            .and_then(|vitals| vitals.next_tier(&tiers, session.bytes));
        Self {
            agent: &session.agent,
            id: &session.id,
            keys: session.keys().collect(),
            store: selected.store.kind(),
            path: &session.path,
            live: session.live,
            last_active: session.last_active(),
            bytes: session.bytes,
            records: measured.map(|measured| measured.records),
            messages: measured.map(|measured| measured.messages),
            turns: vitals.map(|vitals| vitals.turns),
            context_bytes: vitals.map(|vitals| vitals.context_bytes),
            context_tokens: vitals.map(|vitals| vitals.context_tokens),
            context_is_estimate: vitals.map(|vitals| vitals.is_estimate),
            context_window: vitals.map(|vitals| vitals.context_window),
            window_share: vitals.map(|vitals| vitals.window_share()),
            seconds_per_turn: vitals.and_then(|vitals| vitals.seconds_per_turn),
            bytes_per_day: vitals.map(|vitals| vitals.bytes_per_day),
            next_tier_bytes: next_tier.map(|(tier, _)| tier.over),
            days_to_next_tier: next_tier.and_then(|(_, days)| days),
            kinds: measured.map(|measured| measured.kinds),
            spent: usage
                .sessions
                .get(&(session.agent.clone(), session.id.clone()))
                .copied()
                .unwrap_or_default(),
            selected,
        }
    }
}

#[derive(Default, Serialize)]
pub struct AgentRow {
    pub agent: String,
    pub sessions: usize,
    pub bytes: u64,
    #[serde(flatten)]
    pub spent: Spent,
}

impl AgentRow {
    /// Largest first. An agent whose sessions are all archived still has its usage.
    pub fn all(selected: &[Selected], usage: &Usage) -> Vec<Self> {
        let mut agents = BTreeMap::<&str, Self>::new();
        for session in selected.iter().map(|one| one.session) {
            let row = agents.entry(&session.agent).or_default();
            (row.sessions, row.bytes) = (row.sessions + 1, row.bytes + session.bytes);
        }
        usage
            .agents
            .iter()
            .for_each(|(agent, spent)| agents.entry(agent).or_default().spent = *spent);
        let mut rows: Vec<_> = agents
            .into_iter()
            .map(|(agent, row)| Self {
                agent: agent.to_owned(),
                ..row
            })
            .collect();
        rows.sort_by_key(|row| Reverse(row.bytes));
        rows
    }
}

#[derive(Serialize)]
pub struct DayRow {
    pub day: String,
    #[serde(flatten)]
    pub spent: Spent,
}

impl DayRow {
    pub fn all(usage: &Usage) -> Vec<Self> {
        usage
            .days
            .iter()
            .map(|(start, spent)| Self {
                day: start.known().map_or("undated".into(), Time::day),
                spent: *spent,
            })
            .collect()
    }
}

#[derive(Serialize)]
pub struct ModelRow {
    pub model: String,
    #[serde(flatten)]
    pub spent: Spent,
}

impl ModelRow {
    pub fn all(usage: &Usage) -> Vec<Self> {
        let name = |model: &str| if model.is_empty() { "unknown" } else { model }.to_owned();
        let mut rows: Vec<_> = usage
            .models
            .iter()
            .map(|(model, spent)| Self {
                model: name(model),
                spent: *spent,
            })
            .collect();
        rows.sort_by_key(|row| (Reverse(row.spent.weight()), row.model.clone()));
        rows
    }
}

#[derive(Serialize)]
pub struct SourceRow {
    pub source: &'static str,
    /// The job's id, where the prompt gives it.
    pub job: Option<String>,
    /// `None` also for a job that has been removed.
    pub job_name: Option<String>,
    #[serde(flatten)]
    pub spent: Spent,
}

impl SourceRow {
    pub fn all(usage: &Usage, jobs: &[(&Inventory, &Job)]) -> Vec<Self> {
        let names: HashMap<_, _> = jobs.iter().map(|(_, job)| (&job.id, &job.name)).collect();
        let row = |(source, spent): (&Source, &Spent)| {
            let (source, job) = match source {
                Source::Chat => ("chat", None),
                Source::Heartbeat => ("heartbeat", None),
                Source::Cron(id) => ("cron", Some(id).filter(|id| !id.is_empty())),
            };
            let job_name = job
                .and_then(|id| names.get(id))
                .map(|name| name.to_string());
            Self {
                source,
                job: job.cloned(),
                job_name,
                spent: *spent,
            }
        };
        let mut rows: Vec<_> = usage.sources.iter().map(row).collect();
        rows.sort_by_key(|row| (Reverse(row.spent.weight()), row.source, row.job.clone()));
        rows
    }

    pub fn label(&self) -> String {
        self.job_name
            .as_ref()
            .or(self.job.as_ref())
            .map_or(self.source.to_owned(), |job| format!("cron {job}"))
    }
}

#[derive(Serialize)]
pub struct JobRow<'a> {
    pub id: &'a str,
    pub name: &'a str,
    pub agent: &'a str,
    pub enabled: bool,
    pub schedule: String,
    pub next_run: Option<Time>,
    pub target: Option<String>,
    pub bound: bool,
    pub session_key: Option<&'a str>,
    /// The id of the session that it is bound to, or else of its newest run's.
    pub session: Option<&'a str>,
    pub session_bytes: Option<u64>,
    pub context_tokens: Option<u64>,
    pub timeout_seconds: Option<f64>,
    pub runs: usize,
    pub timeouts: usize,
    /// Other than timeouts.
    pub failures: usize,
    /// Oldest first.
    pub history: Vec<RunRow>,
    #[serde(flatten)]
    pub spent: Spent,
}

#[derive(Serialize)]
pub struct RunRow {
    pub started: Time,
    pub seconds: Option<f64>,
    pub outcome: RunStatus,
}

impl<'a> JobRow<'a> {
    /// Those in trouble first, then the dearest.
    pub fn all(
        scope: &Scope,
        jobs: &[(&'a Inventory, &'a Job)],
        sessions: &Sessions<'a>,
        usage: &Usage,
        since: Option<Time>,
        now: Time,
    ) -> Vec<Self> {
        // A key or an id, in lower case.
        let wanted = |(inventory, job): &(&'a Inventory, &Job)| {
            let newest = || {
                job.runs
                    .iter()
                    .rev()
                    .find_map(|run| run.session_id.as_ref())
            };
            Some((
                &inventory.state.root,
                job.bound_key.as_ref().or_else(newest)?.to_lowercase(),
            ))
        };
        let mut found: HashMap<_, _> = jobs
            .iter()
            .filter_map(wanted)
            .map(|name| (name, None))
            .collect();
        for &(one, measured) in sessions.order.iter().filter(|_| !jobs.is_empty()) {
            for name in one.session.keys().chain([&*one.session.id]) {
                let name = (&one.inventory.state.root, name.to_lowercase());
                found
                    .entry(name)
                    .and_modify(|slot| *slot = Some(SessionRow::new(one, measured, usage)));
            }
        }
        let row = |pair @ &(_, job): &(&'a Inventory, &'a Job)| {
            let session = wanted(pair).and_then(|name| found[&name].as_ref());
            (session.is_some() || scope.covers_agent(&job.agent))
                .then(|| Self::new(job, session, usage, since, now))
        };
        let mut rows: Vec<_> = jobs.iter().filter_map(row).collect();
        rows.sort_by_key(|row| {
            (
                Reverse((row.enabled, row.timeouts + row.failures, row.spent.weight())),
                row.name,
            )
        });
        rows
    }

    fn new(
        job: &'a Job,
        session: Option<&SessionRow<'a>>,
        usage: &Usage,
        since: Option<Time>,
        now: Time,
    ) -> Self {
        let runs = job
            .runs
            .iter()
            .filter(|run| since.is_none_or(|since| run.started >= since));
        let history: Vec<_> = runs
            .map(|run| RunRow {
                started: run.started,
                seconds: run.duration.map(|took| took.as_secs_f64()),
                outcome: run.outcome,
            })
            .collect();
        let count = |outcome| history.iter().filter(|run| run.outcome == outcome).count();
        Self {
            id: &job.id,
            name: &job.name,
            agent: &job.agent,
            enabled: job.is_enabled,
            schedule: job.schedule.to_string(),
            next_run: job.next_run(now),
            target: job.target.spelling(),
            bound: job.bound_key.is_some() || job.reused_session().is_some(),
            session_key: job.bound_key.as_deref(),
            session: session.map(|session| session.id),
            session_bytes: session.map(|session| session.bytes),
            context_tokens: session.and_then(|session| session.context_tokens),
            timeout_seconds: job.timeout.map(|limit| limit.as_secs_f64()),
            runs: history.len(),
            timeouts: count(RunStatus::TimedOut),
            failures: count(RunStatus::Failed),
            history,
            spent: usage
                .sources
                .get(&Source::Cron(job.id.clone()))
                .copied()
                .unwrap_or_default(),
        }
    }
}
