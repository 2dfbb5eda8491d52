//! Heartbeats that read a long history again and again.
use super::{
    Finding, Severity,
    binding::LARGE_CONTEXT,
    sessions::{load, rounded},
    survey::Survey,
};
use crate::{
    openclaw::jobs,
    support::text::{plural, rough},
};

const COSTLY_TOKENS_A_DAY: u64 = 500_000;

pub fn check(survey: &Survey) -> Vec<Finding> {
    let heartbeats = jobs::heartbeats(&survey.state.openclaw);
    heartbeats
        .iter()
        .filter_map(|it| cost(survey, it))
        .collect()
}

fn cost(survey: &Survey, heartbeat: &jobs::Heartbeat) -> Option<Finding> {
    let examined = survey.session(heartbeat.bound_key.as_ref()?)?;
    let tokens = examined.vitals.context_tokens;
    let beats = heartbeat.active_for.div_duration_f64(heartbeat.every);
    let daily = (tokens as f64 * beats) as u64;
    if tokens < LARGE_CONTEXT || daily < COSTLY_TOKENS_A_DAY {
        return None;
    }
    let message = format!(
        "a heartbeat every {} re-reads its {}: about {} tokens a day, in {}",
        rough(heartbeat.every),
        load(&examined.vitals),
        rounded(daily),
        plural(beats.ceil() as u64, "beat")
    );
    // Without a task in HEARTBEAT.md, OpenClaw skips the beats that nobody set up.
    let severity = Severity::warning_if(heartbeat.is_configured || examined.has_heartbeats);
    let fix =
        survey
            .state
            .openclaw_command(&["config", "set", &heartbeat.isolating_setting, "true"]);
    Some(Finding::new("heartbeat-cost", severity, message, fix).of_session(examined.session))
}
