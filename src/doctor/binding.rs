//! Where jobs run, and how much history each run has to read.
use super::{
    Finding, Remedy, Severity, Survey,
    examined::Examined,
    failing::is_mirror,
    sessions::{load, trim_command},
};
use crate::{
    history::Move,
    openclaw::{
        jobs::{Job, JobStore, Routing, Target},
        keys,
        state::State,
        store::Session,
    },
    support::{json::typed::text, text::count},
};

/// From here on, history outweighs the system prompt and a job's own work.
pub const LARGE_CONTEXT: u64 = 30_000;

/// The long-lived session that a job's runs read and add to.
pub struct Binding<'s> {
    /// Its key, or else its id.
    pub name: String,
    pub session: Option<&'s Examined<'s>>,
    how: How,
    state: &'s State,
    job: &'s Job,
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
    pub fn of(survey: &'s Survey, job: &'s Job) -> Option<Self> {
        let state = survey.state;
        let (name, how) = match (&job.bound_key, job.reused_session()) {
            (Some(key), _) => (key.clone(), How::Target),
            _ if was_moved(state, job) => return None,
            (None, Some(id)) => (id.to_owned(), How::Reuse),
            (None, None) => match (own_key(state, job)?, newest_key(job)) {
                (key, None) if job.runs.iter().all(|run| run.session_id.is_none()) => {
                    (key, How::Key)
                }
                (key, Some(used)) if used == key => (key, How::Reuse),
                _ => return None,
            },
        };
        let session = survey.session(&name);
        if how == How::Key && session.is_none() {
            return None;
        }
        let name = session.map_or(name, |it| it.session.name().to_owned());
        Some(Self {
            name,
            session,
            how,
            state,
            job,
        })
    }

    pub fn check(&self, budget: Option<u64>) -> Vec<Finding> {
        let mut findings = Vec::new();
        if !self.job.is_heartbeat() && self.job.schedule.is_recurring() {
            findings.push(self.bound(budget));
        }
        if budget.is_some() || (!self.job.is_heartbeat() && self.how != How::Key) {
            findings.extend(self.over_budget(budget));
        }
        findings
    }

    fn tokens(&self) -> u64 {
        self.session.map_or(0, |it| it.vitals.context_tokens)
    }

    /// Whether [`Self::cure`] has anything to work on.
    pub fn can_be_lighter(&self) -> bool {
        let can_move =
            self.job.budget(&self.state.settings).is_none() && Move::of(self.job).is_some();
        can_move || self.tokens() >= LARGE_CONTEXT
    }

    /// The command that makes the job's runs light again.
    pub fn cure(&self) -> String {
        let Self { state, job, .. } = self;
        let at_most = match job.budget(&state.settings) {
            None if Move::of(job).is_some() => {
                return state.command(&["doctor", "--fix", "--isolate", "--job", &job.id]);
            }
            None => LARGE_CONTEXT / 2,
            Some(budget) if self.tokens() > budget => budget,
            Some(_) => self.tokens().div_ceil(2),
        };
        match self.session {
            Some(examined) => trim_command(state, examined, at_most),
            None => super::job_runs::runs_command(state, job),
        }
    }

    fn bound(&self, budget: Option<u64>) -> Finding {
        let Self { name, job, how, .. } = self;
        let cause = match (how, &job.target) {
            (How::Target, Target::Session(_)) => "its sessionTarget binds every run to",
            (How::Target, Target::Main) => "it runs in the main session,",
            (How::Target, _) => "its sessionKey binds every run to",
            (How::Reuse, _) => "it is isolated, yet its runs keep reusing",
            (How::Key, _) => {
                "it is isolated, but an older OpenClaw may run it under its sessionKey,"
            }
        };
        let mut finding =
            Finding::warning("job-bound-session", format!("{cause} {name}"), self.cure());
        if let Some(examined) = self.session {
            finding.message += &format!(", which holds {}", load(&examined.vitals));
            finding.tokens = Some(self.tokens());
        }
        if let Some(budget) = budget
            && self.tokens() <= budget
        {
            finding.message += &format!(", within its budget of {}", count(budget));
            finding.severity = Severity::Info;
            finding.fix = "Nothing to do while it stays within that.".into();
        } else if (job.target == Target::Main || *how == How::Key) && self.tokens() < LARGE_CONTEXT
        {
            // A reminder in the main session is what that target is for.
            finding.severity = Severity::Info;
            finding.fix = "Nothing to do while that session stays small.".into();
        } else if budget.is_none()
            && let Some(change) = Move::of(job)
        {
            // A job with a budget is meant to build on its history.
            finding.remedy = Some(Remedy::Isolate(Box::new(change)));
            finding.fix_all = Some(self.state.command(&["doctor", "--fix", "--isolate"]));
        }
        finding
    }

    fn over_budget(&self, budget: Option<u64>) -> Option<Finding> {
        let examined = self.session?;
        let limit = budget.unwrap_or(examined.vitals.context_window / 2);
        if self.tokens() <= limit {
            return None;
        }
        let over = budget.map_or("half the window".to_owned(), |budget| {
            format!("its budget of {}", count(budget))
        });
        let message = format!(
            "its session {} holds {}, over {over}",
            self.name,
            load(&examined.vitals)
        );
        let fix = if budget.is_some() && self.how == How::Target && !is_mirror(examined) {
            self.state.command(&[
                "cleanup",
                "--job",
                &self.job.id,
                "--max-tokens",
                &limit.to_string(),
            ])
        } else {
            trim_command(self.state, examined, limit)
        };
        let severity = Severity::error_if(examined.vitals.window_share() >= 1.0);
        Some(Finding::new("job-over-budget", severity, message, fix).of_tokens(self.tokens()))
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
    let name = text(&job.definition["sessionKey"])?;
    let key = Routing::of(&state.openclaw).key(&job.agent, name);
    (job.layout == JobStore::Files && job.target == Target::Isolated && !job.owns_key(&key))
        .then_some(key)
}

fn newest_key(job: &Job) -> Option<String> {
    job.runs
        .iter()
        .rev()
        .find_map(|run| Some(run.session_key.as_ref()?.to_lowercase()))
}

/// The job has been made isolated and has not run since, so its past runs say nothing of its next.
pub fn was_moved(state: &State, job: &Job) -> bool {
    let has_run_since = job
        .edited
        .zip(job.runs.last())
        .is_some_and(|(edited, run)| run.started > edited);
    job.target == Target::Isolated
        && !has_run_since
        && newest_key(job)
            .is_some_and(|key| !keys::is_cron(&key) && own_key(state, job) != Some(key))
}
