//! The lists in the report, each in a stable order.
use std::{cmp::Reverse, collections::BTreeMap, path::Path};

use foldhash::HashMap;
use serde::Serialize;

use crate::{
    jobs::{Job, Outcome},
    stats::{
        Measured, Scope,
        disk::Share,
        usage::{Spent, Usage},
    },
    store::{Inventory, StoreKind, select::Selected},
    time::Time,
    transcript::{Sizes, Source},
};

/// The bytes of the transcripts, by what they hold.
#[derive(Serialize)]
pub struct Kinds {
    pub conversation: u64,
    pub tool_calls: u64,
    pub tool_output: u64,
    pub details: u64,
    pub thinking: u64,
    pub images: u64,
    /// The rest: JSON, ids, usage and bookkeeping records.
    pub structure: u64,
}

impl Kinds {
    pub fn new(sizes: &Sizes, whole: u64) -> Self {
        let Sizes { conversation, thinking, images, details, tool_calls, .. } = *sizes;
        let tool_output = sizes.tool_output.values().sum();
        let structure = whole.saturating_sub(conversation + tool_calls + tool_output + details + thinking + images);
        Self { conversation, tool_calls, tool_output, details, thinking, images, structure }
    }
}

pub fn tools(sizes: Sizes) -> Vec<Share> {
    let mut tools: Vec<_> = sizes.tool_output.into_iter().map(|(name, bytes)| Share { name, bytes }).collect();
    tools.sort_by(|a, b| (b.bytes, &a.name).cmp(&(a.bytes, &b.name)));
    tools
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
    pub fn new(selected: &'a Selected<'a>, measured: Option<&Measured>, usage: &Usage) -> Self {
        let session = selected.session;
        let vitals = measured.map(|measured| measured.vitals);
        let tiers = selected.inventory.state.settings.tiers_for(&session.agent);
        let next_tier = vitals.filter(|_| session.live).and_then(|vitals| vitals.next_tier(&tiers, session.bytes));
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
            kinds: measured.map(|measured| Kinds::new(&measured.sizes, session.bytes)),
            spent: usage.sessions.get(&(session.agent.clone(), session.id.clone())).copied().unwrap_or_default(),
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
    pub fn all(sessions: &[SessionRow], usage: &Usage) -> Vec<Self> {
        let mut agents = BTreeMap::<&str, Self>::new();
        for session in sessions {
            let row = agents.entry(session.agent).or_default();
            (row.sessions, row.bytes) = (row.sessions + 1, row.bytes + session.bytes);
        }
        usage.agents.iter().for_each(|(agent, spent)| agents.entry(agent).or_default().spent = *spent);
        let mut rows: Vec<_> = agents.into_iter().map(|(agent, row)| Self { agent: agent.to_owned(), ..row }).collect();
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
            .map(|(start, spent)| Self { day: start.known().map_or("undated".into(), Time::day), spent: *spent })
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
        let mut rows: Vec<_> =
            usage.models.iter().map(|(model, spent)| Self { model: name(model), spent: *spent }).collect();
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
            let job_name = job.and_then(|id| names.get(id)).map(|name| name.to_string());
            Self { source, job: job.cloned(), job_name, spent: *spent }
        };
        let mut rows: Vec<_> = usage.sources.iter().map(row).collect();
        rows.sort_by_key(|row| (Reverse(row.spent.weight()), row.source, row.job.clone()));
        rows
    }

    pub fn label(&self) -> String {
        self.job_name.as_ref().or(self.job.as_ref()).map_or(self.source.to_owned(), |job| format!("cron {job}"))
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
    pub outcome: Outcome,
}

impl<'a> JobRow<'a> {
    /// Those in trouble first, then the dearest.
    pub fn all(
        scope: &Scope,
        jobs: &[(&'a Inventory, &'a Job)],
        sessions: &[SessionRow<'a>],
        usage: &Usage,
        since: Option<Time>,
        now: Time,
    ) -> Vec<Self> {
        // A session's id has no capitals that matter either, so one map serves keys and ids.
        let mut by_name = HashMap::default();
        for row in sessions.iter().filter(|_| !jobs.is_empty()) {
            let root = &row.selected.inventory.state.root;
            by_name.extend(row.keys.iter().chain([&row.id]).map(|name| ((root, name.to_lowercase()), row)));
        }
        let row = |&(inventory, job): &(&'a Inventory, &'a Job)| {
            let newest = || job.runs.iter().rev().find_map(|run| run.session_id.as_ref());
            let name = job.bound_key.as_ref().or_else(newest);
            let session = name.and_then(|name| by_name.get(&(&inventory.state.root, name.to_lowercase())).copied());
            (session.is_some() || scope.covers_agent(&job.agent)).then(|| Self::new(job, session, usage, since, now))
        };
        let mut rows: Vec<_> = jobs.iter().filter_map(row).collect();
        rows.sort_by_key(|row| (Reverse((row.enabled, row.timeouts + row.failures, row.spent.weight())), row.name));
        rows
    }

    fn new(job: &'a Job, session: Option<&SessionRow<'a>>, usage: &Usage, since: Option<Time>, now: Time) -> Self {
        let runs = job.runs.iter().filter(|run| since.is_none_or(|since| run.started >= since));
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
            timeouts: count(Outcome::TimedOut),
            failures: count(Outcome::Failed),
            history,
            spent: usage.sources.get(&Source::Cron(job.id.clone())).copied().unwrap_or_default(),
        }
    }
}
