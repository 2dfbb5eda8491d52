//! The lists in the report, each in a stable order.
use std::{cmp::Reverse, collections::BTreeMap, path::Path};

use foldhash::HashMap;
use serde::{Serialize, Serializer};

use crate::{
    cli::stats::SortBy,
    openclaw::{
        jobs::{Job, RunStatus},
        select::Selected,
        store::{SessionKind, StoreKind},
    },
    stats::{
        Kinds, Measured, Measurements, Scope,
        usage::{Spent, Usage},
    },
    support::time::Time,
    transcript::Source,
};

/// In the order of `--sort`. Rows are made as they are printed: 100,000 of them would not fit beside the listing.
pub struct SessionList<'a> {
    order: Vec<(&'a Selected<'a>, Option<&'a Measured>)>,
    usage: &'a Usage,
}

impl<'a> SessionList<'a> {
    pub fn new(selected: &'a [Selected<'a>], all: &'a Measurements, sort: SortBy) -> Self {
        let measured = all.sessions.iter().map(Option::as_ref);
        let mut order: Vec<_> = selected.iter().zip(measured).collect();
        order.sort_by_key(|(one, _)| Reverse(one.session.bytes));
        if sort != SortBy::Size {
            order.sort_by_cached_key(|&(one, measured)| {
                Reverse(SessionStats::new(one, measured, &all.usage).rank(sort))
            });
        }
        Self {
            order,
            usage: &all.usage,
        }
    }

    pub fn rows(&self) -> impl ExactSizeIterator<Item = SessionStats<'a>> {
        self.order
            .iter()
            .map(|&(one, measured)| SessionStats::new(one, measured, self.usage))
    }
}

impl Serialize for SessionList<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.rows())
    }
}

/// What comes from reading the transcript is `null` where that failed.
#[derive(Serialize)]
pub struct SessionStats<'a> {
    pub agent: &'a str,
    pub id: &'a str,
    pub keys: Vec<&'a str>,
    pub name: &'a str,
    pub channel: Option<&'a str>,
    pub kind: SessionKind,
    pub store: StoreKind,
    pub path: &'a Path,
    pub live: bool,
    pub last_active: Time,
    pub bytes: u64,
    pub records: Option<usize>,
    pub messages: Option<usize>,
    pub turns: Option<usize>,
    pub replies: Option<usize>,
    pub failed_replies: Option<usize>,
    pub context_bytes: Option<u64>,
    pub context_tokens: Option<u64>,
    pub context_is_estimate: Option<bool>,
    pub system_prompt_tokens: Option<u64>,
    pub context_window: Option<u64>,
    pub window_share: Option<f64>,
    pub seconds_per_turn: Option<f64>,
    pub bytes_per_day: Option<u64>,
    pub next_tier_bytes: Option<u64>,
    pub days_to_next_tier: Option<u64>,
    pub kinds: Option<Kinds>,
    #[serde(flatten)]
    pub spent: Spent,
}

impl<'a> SessionStats<'a> {
    fn new(selected: &'a Selected<'a>, measured: Option<&Measured>, usage: &Usage) -> Self {
        let session = selected.session;
        let vitals = measured.map(|it| it.vitals);
        let tiers = selected.inventory.state.settings.tiers_for(&session.agent);
        let next_tier = match vitals {
            Some(vitals) if session.live => vitals.next_tier(tiers, session.bytes),
            _ => None,
        };
        Self {
            agent: &session.agent,
            id: &session.id,
            keys: session.keys().collect(),
            store: selected.store.kind(),
            path: &session.path,
            live: session.live,
            last_active: session.last_active(),
            bytes: session.bytes,
            records: measured.map(|it| it.records),
            messages: measured.map(|it| it.messages),
            turns: vitals.map(|it| it.turns),
            replies: measured.map(|it| it.replies.count),
            failed_replies: measured.map(|it| it.replies.failed),
            system_prompt_tokens: vitals.map(|it| it.system_prompt_tokens),
            context_bytes: vitals.map(|it| it.context_bytes),
            context_tokens: vitals.map(|it| it.context_tokens),
            context_is_estimate: vitals.map(|it| it.is_estimate),
            context_window: vitals.map(|it| it.context_window),
            // What a mirror holds is not what the model is sent.
            window_share: vitals
                .filter(|_| selected.mirror().is_none())
                .map(|it| it.window_share()),
            seconds_per_turn: vitals.and_then(|vitals| vitals.seconds_per_turn),
            bytes_per_day: vitals.map(|it| it.bytes_per_day),
            next_tier_bytes: next_tier.map(|(tier, _)| tier.over),
            days_to_next_tier: next_tier.and_then(|(_, days)| days),
            kinds: measured.map(|it| it.kinds),
            spent: usage
                .sessions
                .get(&(session.agent.clone(), session.id.clone()))
                .map(|it| it.spent)
                .unwrap_or_default(),
            name: session.display_name(),
            channel: session.channel(),
            kind: session.kind(),
        }
    }

    fn rank(&self, sort: SortBy) -> (u64, u64) {
        let tokens = self.spent.tokens.total();
        let first = match sort {
            SortBy::Size => Some(self.bytes),
            SortBy::Cost => Some(self.spent.cost.millionths()),
            SortBy::Tokens => Some(tokens),
            SortBy::Context => self.context_tokens.filter(|_| self.live),
            SortBy::Growth => self.bytes_per_day,
            SortBy::Failed => self.failed_replies.map(|failed| failed as u64),
            SortBy::Active => self.last_active.0.try_into().ok(),
        };
        (first.unwrap_or_default(), tokens)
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
        for (agent, spent) in &usage.agents {
            agents.entry(agent).or_default().spent = *spent;
        }
        for Selected { session, .. } in selected {
            let row = agents.entry(&session.agent).or_default();
            row.sessions += 1;
            row.bytes += session.bytes;
        }
        let mut rows = Vec::new();
        for (agent, row) in agents {
            rows.push(Self {
                agent: agent.into(),
                ..row
            });
        }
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
        let rows = usage.days.iter().map(|(start, &spent)| Self {
            day: start.known().map_or("undated".into(), Time::day),
            spent,
        });
        rows.collect()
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
        let mut rows = Vec::new();
        for (model, &spent) in &usage.models {
            let model = if model.is_empty() { "unknown" } else { model }.to_owned();
            rows.push(Self { model, spent });
        }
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
    pub fn all(scope: &Scope, usage: &Usage) -> Vec<Self> {
        let names: HashMap<_, _> = scope
            .all_jobs()
            .map(|(_, job)| (&job.id, &job.name))
            .collect();
        let mut rows = Vec::new();
        for (source, &spent) in &usage.sources {
            let (source, job) = match source {
                Source::Chat => ("chat", None),
                Source::Heartbeat => ("heartbeat", None),
                Source::Cron(id) => ("cron", Some(id).filter(|id| !id.is_empty())),
            };
            rows.push(Self {
                source,
                job: job.cloned(),
                job_name: job.and_then(|id| names.get(id).copied().cloned()),
                spent,
            });
        }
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
    pub fn all(scope: &'a Scope, sessions: &SessionList<'a>) -> Vec<Self> {
        let mut by_name = HashMap::default();
        for (inventory, job) in scope.all_jobs() {
            by_name.insert((&inventory.state.root, session_name(job)), None);
        }
        for &(one, measured) in &sessions.order {
            for name in one.session.keys().chain([&*one.session.id]) {
                if let Some(slot) =
                    by_name.get_mut(&(&one.inventory.state.root, Some(name.to_lowercase())))
                {
                    *slot = Some(SessionStats::new(one, measured, sessions.usage));
                }
            }
        }
        let mut rows = Vec::new();
        for (inventory, job) in scope.all_jobs() {
            let session = by_name[&(&inventory.state.root, session_name(job))].as_ref();
            if session.is_some() || scope.covers_agent(&job.agent) {
                rows.push(Self::new(job, session, sessions.usage, scope));
            }
        }
        rows.sort_by_key(|row| {
            (
                Reverse((row.enabled, row.timeouts + row.failures, row.spent.weight())),
                row.name,
            )
        });
        rows
    }

    /// Its runs, but for those that were skipped.
    pub fn ran(&self) -> usize {
        self.history
            .iter()
            .filter(|run| run.outcome != RunStatus::Skipped)
            .count()
    }

    fn new(job: &'a Job, session: Option<&SessionStats<'a>>, usage: &Usage, scope: &Scope) -> Self {
        let runs = job
            .runs
            .iter()
            .filter(|run| Some(run.started) >= scope.since);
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
            next_run: job.next_run(scope.now),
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

/// The key of the session that a job is bound to, or else the id of its newest run's; in lower case.
fn session_name(job: &Job) -> Option<String> {
    let newest = job
        .runs
        .iter()
        .rev()
        .find_map(|run| run.session_id.as_ref());
    Some(job.bound_key.as_ref().or(newest)?.to_lowercase())
}
