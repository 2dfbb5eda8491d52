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
        let mut window = Self::default();
        let mut jobs = Vec::new();
        for (inventory, store) in stores {
            window.errors.extend_from_slice(&store.errors);
            for name in inventory.state.settings.job_budgets.keys() {
                if !store.all.iter().any(|job| {
                    job.id.eq_ignore_ascii_case(name) || job.name.eq_ignore_ascii_case(name)
                }) {
                    window.notes.push(format!(
                        "job_budgets names {name:?}, but there is no such job"
                    ));
                }
            }
            let covered = store
                .all
                .iter()
                .filter(|job| covers(wanted.agent, &job.agent));
            jobs.extend(covered.map(|job| (*inventory, job)));
        }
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
            if jobs.is_empty() {
                window.notes.push(none_due_note(span));
            }
        }

        for (inventory, job) in jobs {
            match sessions
                .iter()
                .find(|one| one.session.live && one.is_in(inventory) && job.runs_in(one.session))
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
