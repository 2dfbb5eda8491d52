//! Chats and jobs whose newest turns or runs all failed, whatever the cause, and the smallest step that will help.
use super::{
    Finding, Remedy, Severity, Survey,
    binding::Binding,
    examined::{Examined, Failing},
    job_runs::{edit_command, newest, ran_out_of_time, runs_command},
    sessions::{command_on, load, shrink},
};
use crate::{
    openclaw::{
        jobs::{Job, RunStatus},
        keys,
        state::State,
        store::SessionKind,
    },
    stats::Vitals,
    support::{
        text::{count, fit, plural},
        time::{DAY, Time},
    },
    transcript::damage::{
        Flaw,
        class::{ErrorText, FailureClass},
    },
};

const UNTRIED: &str = "; ocm has mended it since, and nothing has been tried yet";

/// `its last 3 turns failed since 2027-01-02 10:51 UTC (auth, HTTP 401): the provider refuses …`
fn finding(
    check: &'static str,
    noun: &str,
    failures: usize,
    since: Time,
    error: &ErrorText,
) -> Finding {
    let class = error.class();
    let what = match failures {
        1 => format!("its last {noun} failed at {}", since.minute()),
        _ => format!(
            "its last {} failed, since {}",
            plural(failures, noun),
            since.minute()
        ),
    };
    let status = error
        .status()
        .map(|status| format!(", HTTP {status}"))
        .unwrap_or_default();
    let cause = match class {
        FailureClass::Auth => ": the provider refuses the key or login, which needs renewing",
        FailureClass::Quota => {
            ": a rate limit or the credit is used up; wait, top up or use another model"
        }
        FailureClass::Overflow => ": the request is too long for the model",
        FailureClass::Content => ": the provider refuses the request",
        FailureClass::Network => ": the provider is down, out of reach or too slow",
        FailureClass::Model => ": its model is not found",
        FailureClass::Other => "",
    };
    // One dropped connection is no outage.
    let is_lasting = failures > 1 || !matches!(class, FailureClass::Network | FailureClass::Other);
    Finding {
        class: Some(class),
        failures: Some(failures),
        since: since.known(),
        ..Finding::new(
            check,
            Severity::error_if(is_lasting),
            format!("{what} ({}{status}){cause}", class.name()),
            String::new(),
        )
    }
}

/// For a cause outside the session, which `ocm` cannot mend.
fn outside_step(survey: &Survey, class: FailureClass, job: Option<&Job>) -> Option<String> {
    let words: &[_] = match class {
        FailureClass::Auth => &["configure", "--section", "model"],
        FailureClass::Quota => &["status", "--usage"],
        FailureClass::Network => &["models", "status", "--probe"],
        FailureClass::Model => return Some(choose_model(survey.state, job)),
        _ => return None,
    };
    Some(survey.state.openclaw_command(words))
}

fn choose_model(state: &State, job: Option<&Job>) -> String {
    let list = state.openclaw_command(&["models", "list"]);
    let set = match job {
        Some(job) if job.definition["payload"]["model"].is_string() => {
            edit_command(state, job, &["--model", "MODEL"])
        }
        _ => state.openclaw_command(&["models", "set", "MODEL"]),
    };
    let last = match job {
        Some(job) => format!(
            "then `{}`",
            state.openclaw_command(&["cron", "run", &job.id])
        ),
        None => "or send /model MODEL in that chat".into(),
    };
    format!("Choose a model from `{list}`, and run `{set}`, {last}.")
}

pub fn chat(survey: &Survey, examined: &Examined) -> Option<Finding> {
    let Failing { turns, job, .. } = examined.failing.as_deref()?;
    let session = examined.session;
    // The session of a sub-agent or of one run gets no further turn, and a job answers for its own.
    let is_over = session.kind() != SessionKind::Chat && !keys::is_heartbeat(session.name());
    let is_a_jobs = job.as_ref().is_some_and(|id| {
        let mut known = survey.jobs.iter().filter(|it| it.id == *id);
        known.all(|job| !job.is_enabled || has_failed(job))
    });
    if is_over || is_a_jobs {
        return None;
    }
    let class = turns.error.class();
    let mut finding = finding(
        "chat-failing",
        "turn",
        turns.count,
        turns.since,
        &turns.error,
    );
    if class.lies_in_history() {
        advise_on_history(survey, examined, class, turns.newest.at, &mut finding);
        return Some(finding);
    }
    finding.fix = outside_step(survey, class, None)
        .unwrap_or_else(|| survey.state.openclaw_command(&["logs"]));
    if let Some(model) = &turns.newest.model {
        finding.message += &format!(" ({})", fit(model, 60));
        if class != FailureClass::Other
            && survey.last_answer_of(&session.agent, model) > turns.newest.at
        {
            finding.message += "; that model has answered elsewhere since";
            finding.severity = Severity::warning_if(survey.now.since(turns.newest.at) < DAY);
            finding.fix = "Send the unanswered message again.".into();
        }
    }
    Some(finding)
}

fn advise_on_history(
    survey: &Survey,
    examined: &Examined,
    class: FailureClass,
    failed: Time,
    finding: &mut Finding,
) {
    let failing = examined.failing.as_deref();
    let treated = survey.treatment_since(examined.session, failed);
    let Vitals {
        context_tokens,
        context_window,
        ..
    } = examined.vitals;
    // Some providers do not say that the length is what they refuse.
    let overflows = class == FailureClass::Overflow
        || (examined.faults.is_empty() && context_tokens.max(treated.largest) > context_window);
    let is_mended = if overflows {
        treated.is_shrunk && examined.vitals.window_share() < 1.0
    } else {
        (treated.is_repaired && examined.faults.is_empty())
            || (treated.largest > 0 && failing.is_none())
    };
    finding.tokens = Some(context_tokens);
    if is_mended {
        finding.message += UNTRIED;
        finding.severity = Severity::Info;
        finding.fix = "See whether the next turn is answered.".into();
    } else if overflows {
        let limit = failing.and_then(|it| it.turns.error.token_limit());
        let half = context_tokens.min(limit.unwrap_or(u64::MAX)) / 2;
        finding.message += &format!("; it holds {}", load(&examined.vitals));
        shrink(survey.state, examined, half, finding);
    } else {
        advise_on_refusal(survey, examined, finding);
    }
}

fn advise_on_refusal(survey: &Survey, examined: &Examined, finding: &mut Finding) {
    let session = examined.session;
    let rewind = examined.failing.as_ref().and_then(|it| it.rewind);
    let causes: Vec<_> = examined
        .faults
        .iter()
        .filter_map(|it| refused_part(it.flaw))
        .collect();
    if !causes.is_empty() {
        finding.message += &format!(", which holds {}", causes.join(" and "));
    }
    finding.fix = match rewind {
        _ if is_mirror(examined) => NEW_SESSION.into(),
        _ if !examined.faults.is_empty() => {
            finding.remedy = Some(Remedy::Transcript);
            command_on(survey.state, session, &["doctor", "--fix"])
        }
        Some(turns) => {
            finding.message += &format!(
                "; nothing in it looks damaged, so take its newest {} back",
                plural(turns, "turn")
            );
            command_on(
                survey.state,
                session,
                &["cleanup", "--rewind", &turns.to_string()],
            )
        }
        None => NEW_SESSION.into(),
    };
}

pub const NEW_SESSION: &str =
    "Send /new in that chat; if that fails too, the cause is in OpenClaw's config.";

pub fn is_mirror(examined: &Examined) -> bool {
    examined.selected.mirror().is_some()
}

/// The flaws that have no check of their own, since only a refusal makes them flaws.
pub fn refused_part(flaw: Flaw) -> Option<&'static str> {
    Some(match flaw {
        Flaw::AbortedCall => "a tool call that was aborted",
        Flaw::RefusedId => "a tool call whose id is odd or used twice",
        Flaw::RefusedName => "a tool call with an odd name",
        Flaw::RefusedImage => "an image",
        Flaw::BlankText => "a blank text",
        Flaw::MissingReasoning => "a tool call without its reasoning",
        _ => return None,
    })
}

fn has_failed(job: &Job) -> bool {
    newest(job, 1)
        .first()
        .is_some_and(|run| run.outcome != RunStatus::Ok)
}

/// Unless the newest run timed out, which `job-timeouts` explains better.
pub fn job(survey: &Survey, job: &Job, binding: Option<&Binding>) -> Option<Finding> {
    let mut failed = newest(job, usize::MAX);
    failed.truncate(
        failed
            .iter()
            .take_while(|run| run.outcome != RunStatus::Ok)
            .count(),
    );
    let latest = failed.first().filter(|run| !ran_out_of_time(job, run))?;
    let examined = binding.and_then(|it| it.session);
    // A run's own error is often OpenClaw's summary of what the provider said.
    let in_chat = examined
        .and_then(|it| it.failing.as_ref())
        .map(|it| &it.turns);
    let in_chat = in_chat
        .filter(|turns| turns.newest.at >= latest.started)
        .map(|turns| &turns.error);
    let error = in_chat
        .or(latest.error.as_ref())
        .cloned()
        .unwrap_or_default();
    let class = error.class();
    let mut finding = finding(
        "job-failing",
        "run",
        failed.len(),
        failed.last()?.started,
        &error,
    );
    if job.failures_in_a_row > failed.len() {
        finding.message += &format!(
            "; OpenClaw counts {} in a row",
            count(job.failures_in_a_row)
        );
        finding.failures = Some(job.failures_in_a_row);
        finding.severity = Severity::Error;
    }
    match examined {
        Some(examined) if class.lies_in_history() => {
            advise_on_history(survey, examined, class, latest.started, &mut finding)
        }
        _ => {
            finding.fix = outside_step(survey, class, Some(job))
                .unwrap_or_else(|| runs_command(survey.state, job))
        }
    }
    Some(finding)
}
