//! One finished run of a job. Every store has the same fields for it.
use std::time::Duration;

use serde::Serialize;
use serde_json::Value;

use crate::{
    support::{
        json::typed::{flag, millis, text, time},
        time::{SECOND, Time},
    },
    transcript::damage::class::ErrorText,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum RunStatus {
    Ok,
    TimedOut,
    Failed,
    Skipped,
}

#[derive(Debug, Clone)]
pub struct JobRun {
    pub started: Time,
    pub duration: Option<Duration>,
    pub outcome: RunStatus,
    pub error: Option<ErrorText>,
    /// What the agent answered. It is conversation: never print it.
    pub summary: Option<String>,
    /// `delivered`, `not-delivered`, `not-requested` or `unknown`.
    pub delivery_status: Option<String>,
    pub delivered: Option<bool>,
    pub delivery_error: Option<String>,
    pub session_id: Option<String>,
    pub session_key: Option<String>,
}

impl JobRun {
    /// From an entry of a run log. `None` for one that is not a finished run.
    pub fn of(entry: &Value) -> Option<Self> {
        if text(&entry["action"]).is_some_and(|action| !action.eq_ignore_ascii_case("finished")) {
            return None;
        }
        let owned = |field: &str| text(&entry[field]).map(str::to_owned);
        let duration = millis(&entry["durationMs"]);
        Some(Self {
            started: time(&entry["runAtMs"])
                .or_else(|| Some(time(&entry["ts"])?.minus(duration.unwrap_or_default())))?,
            duration,
            outcome: outcome_of(entry)?,
            error: text(&entry["error"])
                .or(text(&entry["errorReason"]))
                .map(ErrorText::new),
            summary: owned("summary"),
            delivery_status: owned("deliveryStatus").map(|status| status.to_ascii_lowercase()),
            delivered: flag(&entry["delivered"]),
            // Up to 2026.7, a best-effort report that has nowhere to go is only noted here.
            delivery_error: owned("deliveryError")
                .or(text(&entry["delivery"]["resolved"]["error"]).map(str::to_owned)),
            session_id: owned("sessionId"),
            session_key: owned("sessionKey"),
        })
    }

    /// Two runs of one job never overlap. So this is a second record of `earlier`, such as OpenClaw's import leaves.
    pub(super) fn repeats(&self, earlier: &Self) -> bool {
        let apart = self.started.since(earlier.started);
        apart.is_zero() || (apart < 5 * SECOND && Some(apart) < earlier.duration)
    }

    /// From a job's state, which repeats its newest run.
    pub fn last_of(state: &Value) -> Option<Self> {
        Self::of(&serde_json::json!({
            "runAtMs": state["lastRunAtMs"],
            "durationMs": state["lastDurationMs"],
            "status": state.get("lastRunStatus").unwrap_or(&state["lastStatus"]),
            "error": state["lastError"],
            "errorReason": state["lastErrorReason"],
            "deliveryStatus": state["lastDeliveryStatus"],
            "deliveryError": state["lastDeliveryError"],
            "delivered": state["lastDelivered"],
        }))
    }
}

fn outcome_of(entry: &Value) -> Option<RunStatus> {
    let lower = |field: &str| text(&entry[field]).unwrap_or_default().to_ascii_lowercase();
    Some(match lower("status").as_str() {
        "" | "running" | "queued" => return None,
        "ok" | "succeeded" | "success" => RunStatus::Ok,
        "skipped" | "cancelled" => RunStatus::Skipped,
        "timed_out" | "timeout" => RunStatus::TimedOut,
        _ if lower("errorReason") == "timeout" || lower("error").contains("timed out") => {
            RunStatus::TimedOut
        }
        _ => RunStatus::Failed,
    })
}
