//! Money that is lost: to the prompt cache, to a loop, to heartbeats, and beyond the daily budget.
use super::{
    Finding, Severity, Survey, binding::LARGE_CONTEXT, examined::Examined, sessions::rounded,
    waste::Loss,
};
use crate::{
    config::Budget,
    openclaw::{jobs, store::files::Stamp},
    stats::usage::{Usage, dollars},
    support::{
        json::typed::{flag, text},
        text::{count, fit, plural},
        time::DAY,
    },
};

const COSTLY_TOKENS: u64 = 500_000;

pub fn of_session(survey: &Survey, examined: &Examined) -> Vec<Finding> {
    let mut findings = Vec::new();
    if let Some((tool, loss)) = examined.waste.as_ref().and_then(|it| it.tool_loop.as_ref()) {
        findings.push(tool_loop(survey, tool, loss));
    }
    if let Some(misses) = &examined.cache_misses {
        findings.extend(
            rewritten(survey, &misses.rewritten).or_else(|| lapsed(survey, &misses.lapsed)),
        );
    }
    findings
}

fn finding(check: &'static str, mut message: String, loss: &Loss, fix: String) -> Finding {
    let mut finding = Finding::warning(check, "", fix).of_tokens(loss.tokens);
    if loss.cost > 0.0 {
        message += &format!("; those replies cost {}", dollars(loss.cost));
        finding.cost = Some(loss.cost);
    }
    Finding { message, ..finding }
}

/// The command that sets this; `None` where it is so already.
fn set_command(survey: &Survey, setting: &str, value: &str) -> Option<String> {
    let state = survey.state;
    let now = setting
        .split('.')
        .fold(&state.openclaw, |it, name| &it[name]);
    if text(now) == Some(value) || flag(now) == Some(true) {
        return None;
    }
    Some(state.openclaw_command(&["config", "set", setting, value]))
}

fn rewritten(survey: &Survey, loss: &Loss) -> Option<Finding> {
    if loss.tokens < COSTLY_TOKENS {
        return None;
    }
    let message = format!(
        "something early in its prompt keeps changing, which a cache trace shows: {} requests wrote {} cached tokens again, up to {}",
        count(loss.count),
        rounded(loss.tokens),
        loss.newest.minute()
    );
    let fix = set_command(survey, "diagnostics.cacheTrace.enabled", "true").unwrap_or_else(|| {
        "Compare two of its requests in logs/cache-trace.jsonl, and keep what differs, such as a time of day, out of the prompt.".into()
    });
    Some(finding("cache-misses", message, loss, fix))
}

/// Any chat has pauses, and the longer cache costs more to write, so this is only worth knowing.
fn lapsed(survey: &Survey, loss: &Loss) -> Option<Finding> {
    if loss.tokens < 2 * COSTLY_TOKENS {
        return None;
    }
    let message = format!(
        "after {} of 5 to 60 minutes, {} cached tokens were written again",
        plural(loss.count, "pause"),
        rounded(loss.tokens)
    );
    let fix = set_command(survey, "agents.defaults.params.cacheRetention", "long")?;
    Some(Finding {
        severity: Severity::Info,
        ..finding("cache-misses", message, loss, fix)
    })
}

fn tool_loop(survey: &Survey, tool: &str, loss: &Loss) -> Finding {
    let mut message = format!(
        "the same call of {} failed {} times in one turn, up to {}",
        fit(tool, 40),
        count(loss.count),
        loss.newest.minute()
    );
    if loss.tokens > 0 {
        message += &format!(", and took {} tokens", rounded(loss.tokens));
    }
    if let Some(fix) = set_command(survey, "tools.loopDetection.enabled", "true") {
        return finding("tool-loop", message, loss, fix);
    }
    let configured = Stamp::at(&survey.state.config_path).map(|stamp| stamp.time());
    if configured < Some(loss.newest) {
        let fix = "Loop detection did not stop it, so mend what makes that call fail, or tell the agent to give it up.";
        return finding("tool-loop", message, loss, fix.into());
    }
    let fix = "Loop detection is on now; see whether it happens again.";
    Finding {
        severity: Severity::Info,
        ..finding("tool-loop", message, loss, fix.into())
    }
}

pub fn heartbeats(survey: &Survey) -> Vec<Finding> {
    let heartbeats = jobs::heartbeats(&survey.state.openclaw);
    heartbeats
        .iter()
        .filter_map(|it| heartbeat(survey, it))
        .collect()
}

fn heartbeat(survey: &Survey, heartbeat: &jobs::Heartbeat) -> Option<Finding> {
    let examined = survey.session(heartbeat.bound_key.as_ref()?)?;
    let loss = &examined.waste.as_ref()?.heartbeats;
    let history = examined.vitals.context_tokens;
    if history < LARGE_CONTEXT
        || loss.tokens < COSTLY_TOKENS
        || survey.now.since(loss.newest) > 7 * DAY
    {
        return None;
    }
    let message = format!(
        "each heartbeat reads its history of {} tokens again: {} tokens a day, in {}",
        rounded(history),
        rounded(loss.tokens),
        plural(loss.count, "request")
    );
    let fix =
        survey
            .state
            .openclaw_command(&["config", "set", &heartbeat.isolating_setting, "true"]);
    Some(finding("heartbeat-cost", message, loss, fix).of_session(examined.session))
}

/// One finding for each day of `usage` that is over the budget.
pub fn over_spend(survey: &Survey, budget: Budget, usage: &Usage) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (start, spent) in &usage.days {
        let tokens = spent.tokens.total();
        let cost = spent.cost.dollars();
        let mut severity = Severity::Warning;
        let message = match budget {
            Budget::Dollars(most) if cost > most => format!(
                "cost {}, over the daily budget of {}",
                dollars(cost),
                dollars(most)
            ),
            Budget::Dollars(_) if spent.unpriced_calls == spent.calls => {
                severity = Severity::Info;
                format!(
                    "took {} tokens with no price recorded, so only a daily budget in tokens can be held",
                    count(tokens)
                )
            }
            Budget::Tokens(most) if tokens > most => format!(
                "took {} tokens, over the daily budget of {}",
                count(tokens),
                count(most)
            ),
            _ => continue,
        };
        let day = start.day();
        let stats = survey.state.command(&["stats", "--since", &day]);
        let fix = format!("See what it went on with `{stats}`.");
        findings.push(Finding {
            cost: Some(cost).filter(|&cost| cost > 0.0),
            day: Some(day.clone()),
            ..Finding::new(
                "over-spend",
                severity,
                format!("{day} (UTC) {message}"),
                fix,
            )
            .of_tokens(tokens)
        });
    }
    findings
}
