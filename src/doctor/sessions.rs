//! One session: the damage in its transcript, its size and its context.
use super::{Finding, Remedy, Severity, survey::Examined};
use crate::{
    openclaw::{
        state::State,
        store::{Session, StoreKind},
    },
    stats::Vitals,
    support::text::{count, plural, size},
    transcript::damage::{Fault, Flaw, chain::Break},
};

/// OpenClaw compacts at about 90%.
const NEARLY_FULL: f64 = 0.8;

pub fn check(state: &State, examined: &Examined) -> Vec<Finding> {
    let damage = examined
        .faults
        .iter()
        .map(|fault| damaged(state, examined, fault));
    let findings = damage
        .chain(oversized(state, examined))
        .chain(context_full(state, examined));
    findings
        .map(|finding| finding.of_session(examined.selected.session))
        .collect()
}

/// `4,200 turns, about 128,000 tokens (64% of the window)`
pub fn load(vitals: &Vitals) -> String {
    let share = (vitals.window_share() * 100.0).round();
    format!(
        "{}, about {} tokens ({share}% of the window)",
        plural(vitals.turns, "turn"),
        rounded(vitals.context_tokens)
    )
}

/// To three digits: the figure is another with every turn.
pub fn rounded(tokens: u64) -> String {
    let unit = 10u64.pow(tokens.checked_ilog10().unwrap_or(0).saturating_sub(2));
    count(tokens.saturating_add(unit / 2) / unit * unit)
}

/// A command on one session. Its id will do where its key is missing, or shared by all agents.
pub fn command_on(state: &State, session: &Session, words: &[&str]) -> String {
    let name = Some(session.name())
        .filter(|key| key.starts_with("agent:"))
        .unwrap_or(&session.id);
    let path = session.path.to_string_lossy();
    state.command(&[words, &[if name.starts_with('-') { &path } else { name }]].concat())
}

/// Trims the context to a quarter of the window.
pub fn trim_command(state: &State, examined: &Examined, at_most: u64) -> String {
    let tokens = (examined.vitals.context_window / 4)
        .min(at_most)
        .max(1)
        .to_string();
    command_on(
        state,
        examined.selected.session,
        &["cleanup", "--slim", "--max-tokens", &tokens],
    )
}

fn damaged(state: &State, examined: &Examined, fault: &Fault) -> Finding {
    let unit = if examined.selected.store.kind() == StoreKind::Sqlite {
        "event"
    } else {
        "line"
    };
    let place = format!("{unit} {}", count(fault.line));
    let some = |noun: &str| match fault.count {
        1 => format!("1 {noun} ({place})"),
        many => format!("{} (first in {place})", plural(many, noun)),
    };
    let cuts = |cause: &str| {
        format!(
            "{place} {cause}, which cuts off {} from the leaf",
            plural(fault.count, "message")
        )
    };
    let refused = |words: &[&str]| {
        examined
            .refusal
            .iter()
            .any(|said| words.iter().any(|word| said.contains(word)))
    };
    let breaks_pairs = refused(&[
        "tool_use",
        "tool_result",
        "tool_call",
        "function_call",
        "function call",
        "tool call",
    ]);
    let (check, fails, message) = match fault.flaw {
        Flaw::UnreadableLine => (
            "unreadable-line",
            false,
            format!("{} torn or not JSON", some("record")),
        ),
        Flaw::TornMessage => (
            "unreadable-line",
            true,
            format!("{} torn, so the model never sees it", some("message")),
        ),
        Flaw::NoFinalNewline => (
            "unreadable-line",
            false,
            format!("{place} has no newline, so the next record would tear it"),
        ),
        Flaw::NoHeader => (
            "missing-header",
            true,
            "it starts with no session header, so OpenClaw would wipe it".into(),
        ),
        Flaw::NotLines => (
            "missing-header",
            true,
            "it is not one record a line, so OpenClaw would wipe it".into(),
        ),
        Flaw::NoAnswer => (
            "missing-header",
            false,
            "it holds no assistant message, so OpenClaw would wipe it".into(),
        ),
        Flaw::Chain(Break::Gap) => ("broken-chain", true, cuts("names a parent that is missing")),
        Flaw::Chain(Break::Cycle) => (
            "broken-chain",
            true,
            format!("the parent of {place} leads round in a cycle"),
        ),
        Flaw::Chain(Break::NewRoot) => ("broken-chain", true, cuts("has null for its parent")),
        Flaw::Chain(Break::NoParent) => (
            "broken-chain",
            false,
            cuts("names no parent") + " on OpenClaw 2026.4",
        ),
        Flaw::LostStart => (
            "broken-chain",
            true,
            format!(
                "its start is missing, and providers refuse to open with the answer in {place}"
            ),
        ),
        Flaw::OrphanResult => (
            "orphan-result",
            breaks_pairs,
            format!("{} without a call", some("tool result")),
        ),
        Flaw::UnansweredCall => (
            "unanswered-call",
            breaks_pairs,
            format!("{} without a result", some("tool call")),
        ),
        Flaw::LateResult => (
            "unanswered-call",
            breaks_pairs,
            format!("{} answered only after another message", some("tool call")),
        ),
        Flaw::MalformedCall => (
            "malformed-call",
            breaks_pairs,
            format!(
                "{} with a tool call that is half written or lacks its id, name or arguments",
                some("message")
            ),
        ),
        Flaw::UnsignedThinking => (
            "bad-signature",
            false,
            format!("{} with thinking that has no signature", some("message")),
        ),
        Flaw::MangledSignature => (
            "bad-signature",
            true,
            format!("{} with a mangled thinking signature", some("message")),
        ),
        Flaw::RefusedThinking => (
            "bad-signature",
            true,
            format!(
                "{} with thinking, which the provider no longer accepts",
                some("message")
            ),
        ),
        Flaw::LoneSurrogate => (
            "lone-surrogate",
            refused(&["surrogate"]),
            format!("{} with half a UTF-16 character", some("message")),
        ),
    };
    let is_evidence =
        fails && !matches!(check, "unreadable-line" | "missing-header" | "broken-chain");
    let message = if is_evidence && examined.refusal.is_some() {
        message + "; the last request failed"
    } else {
        message
    };
    let fix = command_on(state, examined.selected.session, &["doctor", "--fix"]);
    let finding = Finding::new(check, Severity::error_if(fails), message, fix);
    finding
        .all_fixed_by(state.command(&["doctor", "--fix"]))
        .mended_by(Remedy::Transcript)
}

fn oversized(state: &State, examined: &Examined) -> Option<Finding> {
    let session = examined.selected.session;
    let tier = state.settings.tier_of(&session.agent, session.bytes)?;
    let message = format!(
        "it is {}, over the tier of {}; it holds {}",
        size(session.bytes),
        size(tier.over),
        load(&examined.vitals)
    );
    let severity = Severity::warning_if(!examined.selected.is_left_alone());
    let finding = Finding::new(
        "oversized",
        severity,
        message,
        command_on(state, session, &["cleanup"]),
    );
    Some(if severity == Severity::Warning {
        finding.all_fixed_by(state.command(&["cleanup"]))
    } else {
        finding
    })
}

fn context_full(state: &State, examined: &Examined) -> Option<Finding> {
    let share = examined.vitals.window_share();
    (share >= NEARLY_FULL).then(|| {
        let outlook = if share >= 1.0 {
            "no turn fits until it is compacted"
        } else {
            "a compaction is near"
        };
        let message = format!("it holds {}; {outlook}", load(&examined.vitals));
        Finding::new(
            "context-full",
            Severity::error_if(share >= 1.0),
            message,
            trim_command(state, examined, u64::MAX),
        )
    })
}
