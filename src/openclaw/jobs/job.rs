//! One cron job: where it runs, when, and for how long at most.
use std::{path::PathBuf, time::Duration};

use serde_json::Value;

use super::{JobRun, JobStore, Routing, Schedule, Stored};
use crate::{
    openclaw::{keys, store::Session},
    support::{
        json::typed::{flag, number, text, time},
        time::{HOUR, MINUTE, Time},
    },
};

#[derive(Debug, Clone)]
pub struct Job {
    pub id: String,
    /// The id, where it has no name.
    pub name: String,
    pub agent: String,
    pub is_enabled: bool,
    /// The file or database that holds it.
    pub path: PathBuf,
    pub layout: JobStore,
    pub schedule: Schedule,
    pub target: Target,
    /// The key of the long-lived session that each run reads and adds to.
    pub bound_key: Option<String>,
    /// Its own `timeoutSeconds`, else OpenClaw's default. `None` is no limit.
    pub timeout: Option<Duration>,
    /// As the scheduler last noted it; see [`Self::next_run`].
    pub planned: Option<Time>,
    /// Where the definition says so. Some versions also renew it with each run.
    pub edited: Option<Time>,
    pub running_since: Option<Time>,
    /// As the scheduler has counted them, which may be further back than `runs` goes.
    pub failures_in_a_row: usize,
    /// OpenClaw itself disabled it, after it had failed again and again.
    pub was_switched_off: bool,
    /// From the job's state, so also without run history.
    pub last_run: Option<JobRun>,
    /// Oldest first; empty unless loaded with runs.
    pub runs: Vec<JobRun>,
    /// The job as it is stored.
    pub definition: Value,
}

/// A job's `sessionTarget`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Target {
    Isolated,
    Main,
    /// The session that the job was created in, which is its `sessionKey`.
    Current,
    /// What follows `session:`.
    Session(String),
    /// A value that OpenClaw refuses.
    Invalid(String),
    /// A hand-written job that names a `tool` and no target.
    None,
}

impl Target {
    fn of(job: &Value) -> Self {
        let Some(written) = text(&job["sessionTarget"]) else {
            return match kind_of(job).as_str() {
                "systemevent" => Self::Main,
                _ if text(&job["sessionKey"]).is_some() => Self::Current,
                "" => Self::None,
                _ => Self::Isolated,
            };
        };
        let (word, name) = written
            .split_once(':')
            .map_or((written, None), |(word, name)| (word, Some(name.trim())));
        match (word.to_ascii_lowercase().as_str(), name) {
            ("isolated", None) => Self::Isolated,
            ("main", None) => Self::Main,
            ("current", None) => Self::Current,
            ("session", Some(name)) if !name.is_empty() && !name.contains('\0') => {
                Self::Session(name.to_owned())
            }
            _ => Self::Invalid(written.to_owned()),
        }
    }

    /// As `sessionTarget` spells it.
    pub fn spelling(&self) -> Option<String> {
        Some(match self {
            Self::Isolated => "isolated".to_owned(),
            Self::Main => "main".to_owned(),
            Self::Current => "current".to_owned(),
            Self::Session(name) => format!("session:{name}"),
            Self::Invalid(written) => written.clone(),
            Self::None => return None,
        })
    }
}

impl Job {
    pub(super) fn of(stored: Stored, routing: &Routing) -> Self {
        let Stored {
            definition,
            state,
            layout,
            ..
        } = stored;
        let state = if state.is_object() {
            &state
        } else {
            &definition["state"]
        };
        let id = ["id", "jobId", "name"]
            .iter()
            .find_map(|field| text(&definition[field]))
            .unwrap_or(&stored.fallback_id);
        let agent =
            text(&definition["agentId"]).map_or(routing.default_agent.clone(), str::to_lowercase);
        let target = Target::of(&definition);
        let own_key = text(&definition["sessionKey"]).map(|name| routing.key(&agent, name));
        // An isolated job's `sessionKey` only says where its report goes.
        let bound_key = match &target {
            _ if matches!(kind_of(&definition).as_str(), "command" | "script") => None,
            Target::Session(name) => Some(routing.key(&agent, name)),
            Target::Main => match layout {
                JobStore::Files => own_key.or_else(|| Some(routing.main_key(&agent))),
                // 2026.7 alone gives each of these runs a session of its own.
                JobStore::RunLogs => None,
                JobStore::TaskRuns => Some(routing.main_key(&agent)),
            },
            Target::Current if layout != JobStore::TaskRuns => own_key,
            _ => None,
        };
        Self {
            id: id.to_owned(),
            name: text(&definition["name"]).unwrap_or(id).to_owned(),
            is_enabled: flag(&definition["enabled"]).unwrap_or(true),
            schedule: Schedule::of(&definition),
            timeout: timeout_of(&definition),
            planned: time(&state["nextRunAtMs"]),
            edited: time(&definition["updatedAtMs"]),
            running_since: time(&state["runningAtMs"]),
            failures_in_a_row: number(&state["consecutiveErrors"]).unwrap_or_default() as usize,
            // Up to 2026.7 only a schedule that cannot be computed does it, the third time.
            was_switched_off: state["autoDisabled"].is_object()
                || number(&state["scheduleErrorCount"]) >= Some(3.0),
            last_run: JobRun::last_of(state),
            runs: Vec::new(),
            agent,
            path: stored.path,
            layout,
            target,
            bound_key,
            definition,
        }
    }

    /// OpenClaw 2026.9 keeps each agent's heartbeat as a job.
    pub fn is_heartbeat(&self) -> bool {
        kind_of(&self.definition) == "heartbeat"
    }

    /// `None` for a job that is disabled or will not run again.
    pub fn next_run(&self, now: Time) -> Option<Time> {
        // A planned time in the past is stale: the gateway is down, or the job is running.
        let planned = self.planned.filter(|planned| *planned >= now);
        planned
            .or_else(|| self.schedule.next_after(now))
            .filter(|_| self.is_enabled)
    }

    /// An overdue job counts: OpenClaw runs it as soon as it can.
    pub fn is_due_by(&self, now: Time, deadline: Time) -> bool {
        self.is_enabled
            && self
                .planned
                .or_else(|| self.next_run(now))
                .is_some_and(|next| next <= deadline)
    }

    /// Whether its runs go to this session, by its target or in fact.
    pub fn runs_in(&self, session: &Session) -> bool {
        self.is_bound_to(session) || self.reused_session() == Some(&session.id)
    }

    pub fn is_bound_to(&self, session: &Session) -> bool {
        self.bound_key
            .as_ref()
            .is_some_and(|bound| session.keys().any(|key| key.to_lowercase() == *bound))
    }

    /// Whether `key` is one that OpenClaw makes for this job's isolated runs.
    pub fn owns_key(&self, key: &str) -> bool {
        keys::cron_job(key).is_some_and(|id| id.eq_ignore_ascii_case(&self.id))
    }

    /// The id of the session that the newest runs all used, although the job is not bound to one.
    pub fn reused_session(&self) -> Option<&str> {
        const RUNS_TO_BE_SURE: usize = 3;
        let mut ids = self
            .runs
            .iter()
            .rev()
            .filter_map(|it| it.session_id.as_deref());
        let newest = ids.next()?;
        let uses = 1 + ids.take_while(|id| *id == newest).count();
        (self.bound_key.is_none() && uses >= RUNS_TO_BE_SURE).then_some(newest)
    }

    /// Its entry in the config's `job_budgets`.
    pub fn budget(&self, settings: &crate::config::Settings) -> Option<u64> {
        [&self.id, &self.name].into_iter().find_map(|name| {
            let mut budgets = settings.job_budgets.iter();
            Some(
                budgets
                    .find(|(known, _)| known.eq_ignore_ascii_case(name))?
                    .1
                    .0,
            )
        })
    }
}

/// The payload's kind in lower case; empty where there is no payload.
fn kind_of(job: &Value) -> String {
    let payload = &job["payload"];
    match text(&payload["kind"]) {
        Some(kind) => kind,
        None if text(&payload["message"]).is_some() => "agentTurn",
        None if text(&payload["text"]).is_some() => "systemEvent",
        None => "",
    }
    .to_ascii_lowercase()
}

fn timeout_of(job: &Value) -> Option<Duration> {
    match number(&job["payload"]["timeoutSeconds"]).or_else(|| number(&job["timeoutSeconds"])) {
        Some(seconds) => Duration::try_from_secs_f64(seconds)
            .ok()
            .filter(|limit| !limit.is_zero()),
        None => Some(match kind_of(job).as_str() {
            "agentturn" => HOUR,
            "script" => 5 * MINUTE,
            _ => 10 * MINUTE,
        }),
    }
}
