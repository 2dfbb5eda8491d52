//! Where jobs run, and how much history each run has to read.
use super::{
    Finding, Remedy, Severity,
    sessions::{load, trim_command},
    survey::{Examined, Survey},
};
use crate::{
    history::Move,
    openclaw::{
        jobs::{Job, JobRun, JobStore, Routing, Target},
        keys,
        state::State,
        store::Session,
    },
    support::text::count,
};

/// From here on, history outweighs the system prompt and a job's own work.
pub const LARGE_CONTEXT: u64 = 30_000;

/// The long-lived session that a job's runs read and add to.
pub struct Binding<'s> {
    /// Its key, or else its id.
    pub name: String,
    pub session: Option<&'s Examined<'s>>,
    how: How,
}

#[derive(Clone, Copy, PartialEq)]
enum How {
    Target,
    /// An isolated job whose runs have shared one session.
    Reuse,
    /// An isolated job with a `sessionKey`, and no run to show what its OpenClaw makes of that.
    Key,
}

impl<'s> Binding<'s> {
    pub fn of(survey: &'s Survey, job: &Job) -> Option<Self> {
        let (name, how) = match (&job.bound_key, job.reused_session()) {
            (Some(key), _) => (key.clone(), How::Target),
            _ if was_moved(survey, job) => return None,
            (None, Some(id)) => (id.to_owned(), How::Reuse),
            (None, None) => match (own_key(survey.state(), job)?, newest_key(job)) {
                (key, None) if job.runs.iter().all(|run| run.session_id.is_none()) => {
                    (key, How::Key)
                }
                (key, used) => (used.filter(|used| *used == key)?, How::Reuse),
            },
        };
        let session = survey.session(&name);
        let name = session.map_or(name, |examined| examined.selected.session.name().to_owned());
        (how != How::Key || session.is_some()).then_some(Self { name, session, how })
    }

    pub fn check(&self, survey: &Survey, job: &Job, budget: Option<u64>) -> Vec<Finding> {
        if job.is_heartbeat() {
            return self
                .over_budget(survey, job, budget)
                .filter(|_| budget.is_some())
                .into_iter()
                .collect();
        }
        self.bound(survey, job, budget)
            .into_iter()
            .chain(self.over_budget(survey, job, budget))
            .collect()
    }

    fn tokens(&self) -> u64 {
        self.session
            .map_or(0, |examined| examined.vitals.context_tokens)
    }

    /// The command that makes the job's runs light again.
    pub fn cure(&self, survey: &Survey, job: &Job) -> String {
        let state = survey.state();
        let budget = job.budget(&state.settings);
        match (Move::of(job), self.session) {
            (Some(_), _) if budget.is_none() => {
                state.command(&["doctor", "--fix", "--isolate", "--job", &job.id])
            }
            (_, Some(examined)) => trim_command(
                state,
                examined,
                budget.map_or(LARGE_CONTEXT / 2, |budget| {
                    if self.tokens() > budget {
                        budget
                    } else {
                        self.tokens().div_ceil(2)
                    }
                }),
            ),
            (_, None) => state.command(&["doctor", "--job", &job.id]),
        }
    }

    fn bound(&self, survey: &Survey, job: &Job, budget: Option<u64>) -> Option<Finding> {
        job.schedule.is_recurring().then_some(())?;
        let name = &self.name;
        let mut message = match self.how {
            How::Target if matches!(job.target, Target::Session(_)) => {
                format!("its sessionTarget binds every run to {name}")
            }
            How::Target if job.target == Target::Main => {
                format!("it runs in the main session, {name}")
            }
            How::Target => format!("its sessionKey binds every run to {name}"),
            How::Reuse => format!("it is isolated, yet its runs keep reusing {name}"),
            How::Key => format!(
                "it is isolated, but an older OpenClaw may run it under its sessionKey, {name}"
            ),
        };
        message.extend(
            self.session
                .map(|examined| format!(", which holds {}", load(&examined.vitals))),
        );
        let is_within_budget = budget.is_some_and(|budget| self.tokens() <= budget);
        message.extend(
            budget
                .filter(|_| is_within_budget)
                .map(|budget| format!(", within its budget of {}", count(budget))),
        );
        // A reminder in the main session is what that target is for.
        let is_usual =
            (job.target == Target::Main || self.how == How::Key) && self.tokens() < LARGE_CONTEXT;
        let severity = Severity::warning_if(!is_within_budget && !is_usual);
        let finding = Finding::new(
            "job-bound-session",
            severity,
            message,
            self.cure(survey, job),
        );
        // A job with a budget is meant to build on its history.
        let change = Move::of(job).filter(|_| budget.is_none() && severity == Severity::Warning);
        let fix_all = survey.state().command(&["doctor", "--fix", "--isolate"]);
        Some(match change {
            Some(change) => finding
                .mended_by(Remedy::Isolate(Box::new(change)))
                .all_fixed_by(fix_all),
            None => finding,
        })
    }

    fn over_budget(&self, survey: &Survey, job: &Job, budget: Option<u64>) -> Option<Finding> {
        let examined = self
            .session
            .filter(|_| self.how != How::Key || budget.is_some())?;
        let limit = budget.unwrap_or(examined.vitals.context_window / 2);
        (self.tokens() > limit).then(|| {
            let over = budget.map_or("half the window".to_owned(), |budget| {
                format!("its budget of {}", count(budget))
            });
            let message = format!(
                "its session {} holds {}, over {over}",
                self.name,
                load(&examined.vitals)
            );
            let state = survey.state();
            let fix = match budget.filter(|_| self.how == How::Target) {
                Some(budget) => state.command(&[
                    "cleanup",
                    "--job",
                    &job.id,
                    "--max-tokens",
                    &budget.to_string(),
                ]),
                None => trim_command(state, examined, limit),
            };
            Finding::new(
                "job-over-budget",
                Severity::error_if(examined.vitals.window_share() >= 1.0),
                message,
                fix,
            )
        })
    }
}

/// Whether [`Binding::of`] could come to this session, so that a pre-flight check reads no other.
pub fn may_run_in(state: &State, job: &Job, session: &Session) -> bool {
    let is_named = |name: String| session.keys().any(|key| key.to_lowercase() == name);
    job.is_bound_to(session)
        || job.reused_session() == Some(&session.id)
        || own_key(state, job).is_some_and(is_named)
}

/// Only the versions that kept jobs in files may run an isolated job under its `sessionKey`.
fn own_key(state: &State, job: &Job) -> Option<String> {
    let name = job.definition["sessionKey"]
        .as_str()
        .filter(|name| !name.trim().is_empty())?;
    let key = Routing::of(&state.openclaw).key(&job.agent, name);
    (job.layout == JobStore::Files && job.target == Target::Isolated && !job.owns_key(&key))
        .then_some(key)
}

fn newest_key(job: &Job) -> Option<String> {
    job.runs
        .iter()
        .rev()
        .find_map(|run: &JobRun| run.session_key.as_ref())
        .map(|key| key.to_lowercase())
}

/// The job has been made isolated and has not run since, so its past runs say nothing of its next.
pub fn was_moved(survey: &Survey, job: &Job) -> bool {
    let has_run_since = job
        .edited
        .zip(job.runs.last())
        .is_some_and(|(edited, run)| run.started > edited);
    job.target == Target::Isolated
        && !has_run_since
        && newest_key(job)
            .is_some_and(|key| !keys::is_cron(&key) && own_key(survey.state(), job) != Some(key))
}
