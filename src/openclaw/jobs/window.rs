//! Chooses the sessions for `cleanup --job` and `--due-within`, and the token budget of each.
use std::time::Duration;

use super::{Job, Jobs, Target, find};
use crate::{
    openclaw::{
        inventory::Inventory,
        select::{Selected, covers},
    },
    support::{
        error::{Problem, Result},
        text,
        time::Time,
    },
};

pub struct Wanted<'a> {
    /// With none, every job.
    pub names: &'a [String],
    pub due_within: Option<Duration>,
    pub agent: Option<&'a str>,
}

#[derive(Default)]
pub struct Window<'a> {
    /// Each with the tightest budget that the config gives a job in it.
    pub sessions: Vec<(Selected<'a>, Option<u64>)>,
    pub notes: Vec<String>,
    pub errors: Vec<Problem>,
}

impl<'a> Window<'a> {
    /// `sessions` are all that there are to choose from.
    pub fn of(
        wanted: &Wanted,
        stores: &[(&Inventory, Jobs)],
        sessions: &[Selected<'a>],
        now: Time,
    ) -> Result<Self> {
        let errors = stores
            .iter()
            .flat_map(|(_, jobs)| &jobs.errors)
            .cloned()
            .collect();
        let mut window = Self {
            errors,
            ..Self::default()
        };
        for (inventory, jobs) in stores {
            let is_known = |name: &str| {
                jobs.all.iter().any(|job| {
                    job.id.eq_ignore_ascii_case(name) || job.name.eq_ignore_ascii_case(name)
                })
            };
            let unknown = inventory
                .state
                .settings
                .job_budgets
                .keys()
                .filter(|name| !is_known(name));
            window.notes.extend(
                unknown.map(|name| format!("job_budgets names {name:?}, but there is no such job")),
            );
        }
        let all = stores
            .iter()
            .flat_map(|(inventory, jobs)| jobs.all.iter().map(move |job| (*inventory, job)));
        let mut jobs: Vec<_> = all
            .filter(|(_, job)| covers(wanted.agent, &job.agent))
            .collect();
        let is_named = !wanted.names.is_empty();
        if is_named {
            let named = wanted
                .names
                .iter()
                .map(|name| find(name, jobs.iter().map(|(_, job)| *job)).map(|at| jobs[at]));
            // A job that is not found may well be in the store that could not be read.
            jobs = named
                .collect::<Result<_>>()
                .map_err(|unknown| window.errors.first().cloned().unwrap_or(unknown))?;
        } else {
            jobs.retain(|(_, job)| is_windowed(job));
        }
        if let Some(span) = wanted.due_within {
            jobs.retain(|(_, job)| job.is_due_by(now, now.plus(span)));
            window
                .notes
                .extend(jobs.is_empty().then(|| none_due_note(span)));
        }

        for (inventory, job) in jobs {
            let is_its_own = |one: &&Selected| one.is_in(inventory) && job.runs_in(one.session);
            match sessions
                .iter()
                .filter(|one| one.session.live)
                .find(is_its_own)
            {
                Some(one) => window.add(
                    Selected { is_named, ..*one },
                    job.budget(&inventory.state.settings),
                ),
                None => window
                    .notes
                    .push(format!("{}: {}", job.name, why_no_session(job))),
            }
        }
        Ok(window)
    }

    fn add(&mut self, one: Selected<'a>, budget: Option<u64>) {
        match self
            .sessions
            .iter_mut()
            .find(|(known, _)| known.session.place() == one.session.place())
        {
            Some((_, known)) => *known = known.iter().copied().chain(budget).min(),
            None => self.sessions.push((one, budget)),
        }
    }

    pub fn budget_of(&self, one: &Selected) -> Option<u64> {
        self.sessions
            .iter()
            .find(|(known, _)| known.session.place() == one.session.place())?
            .1
    }
}

/// A heartbeat or a one-off reminder would trim the main chat, which nobody means by "jobs about to run".
fn is_windowed(job: &Job) -> bool {
    !job.is_heartbeat() && job.schedule.is_recurring()
}

/// Whether `--due-within` is sure to find nothing, so that it need not wait for another `ocm`.
pub fn is_none_due(jobs: &Jobs, span: Duration, now: Time) -> bool {
    jobs.errors.is_empty()
        && !jobs
            .all
            .iter()
            .any(|job| is_windowed(job) && job.is_due_by(now, now.plus(span)))
}

pub fn none_due_note(span: Duration) -> String {
    format!("No job is due within {}.", text::rough(span))
}

fn why_no_session(job: &Job) -> String {
    match (&job.bound_key, &job.target) {
        (Some(key), _) => format!("its session {key} has no history yet"),
        (None, Target::Invalid(target)) => {
            format!("OpenClaw refuses its sessionTarget, {target:?}")
        }
        (None, _) => "it is not bound to a session, so no run has a history to trim".to_owned(),
    }
}
