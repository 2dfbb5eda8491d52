//! Which sessions a cleanup covers, and by what policy.
use crate::{
    cli::cleanup::CleanupArgs,
    commands::Call,
    config::policy::Rule,
    openclaw::{
        inventory::Inventory,
        jobs::{
            Jobs,
            window::{Wanted, Window, is_none_due},
        },
        select::{Selected, select},
        state::State,
    },
    plan::cleanup::Policy,
    support::error::{Problem, Result},
};

pub struct CleanupChoice<'a> {
    /// Largest first.
    pub sessions: Vec<(Selected<'a>, Policy<'a>)>,
    pub notes: Vec<String>,
    pub errors: Vec<Problem>,
}

pub fn choose<'a>(
    call: &Call,
    flags: &CleanupArgs,
    inventories: &'a [Inventory],
) -> Result<CleanupChoice<'a>> {
    let mut selected = select(inventories, &flags.sessions, call.agent())?;
    let window = window(call, flags, inventories, &mut selected)?;
    selected.retain(|one| {
        let quiet_for = call.env.started.since(one.session.last_active());
        (one.session.live || one.is_named)
            && flags
                .min_size
                .is_none_or(|least| one.session.bytes >= least.0)
            && flags.idle.is_none_or(|least| quiet_for >= least)
    });
    selected.sort_by_key(|one| std::cmp::Reverse(one.session.bytes));
    let sessions = selected
        .iter()
        .map(|one| (*one, policy_for(one, flags, window.budget_of(one))));
    Ok(CleanupChoice {
        sessions: sessions.collect(),
        notes: window.notes,
        errors: window.errors,
    })
}

/// With `--due-within`, this is known without listing any session.
pub fn is_no_job_due(call: &Call, flags: &CleanupArgs, states: &[State]) -> bool {
    flags.due_within.is_some_and(|span| {
        flags.job.is_empty()
            && states
                .iter()
                .all(|state| is_none_due(&Jobs::load(state, &call.env), span, call.env.started))
    })
}

/// With `--job` or `--due-within`, narrows `selected` to the sessions of those jobs.
fn window<'a>(
    call: &Call,
    flags: &CleanupArgs,
    inventories: &[Inventory],
    selected: &mut Vec<Selected<'a>>,
) -> Result<Window<'a>> {
    if flags.job.is_empty() && flags.due_within.is_none() {
        return Ok(Window::default());
    }
    let wanted = Wanted {
        names: &flags.job,
        due_within: flags.due_within,
        agent: call.agent(),
    };
    let jobs: Vec<_> = inventories
        .iter()
        .map(|inventory| (inventory, Jobs::load_with_runs(&inventory.state, &call.env)))
        .collect();
    let window = Window::of(&wanted, &jobs, selected, call.env.started)?;
    *selected = window.sessions.iter().map(|(one, _)| *one).collect();
    Ok(window)
}

/// The flags, and a job's budget, replace the tiers.
fn policy_for<'a>(one: &Selected<'a>, flags: &CleanupArgs, budget: Option<u64>) -> Policy<'a> {
    let given = Rule {
        keep: flags.keep,
        max_tokens: flags
            .max_tokens
            .or(budget.filter(|_| flags.rewind.is_none())),
        slim: flags.slim.unwrap_or_default(),
        shed: flags.shed,
        rewind: flags.rewind,
        redact: flags.redact || !flags.redact_text.is_empty(),
    };
    let mut policy = Policy::of(one, one.session.bytes);
    policy.has_digest &= !flags.no_digest;
    if given != Rule::default() && !one.is_left_alone() {
        policy.given = Some(given);
    }
    policy
}
