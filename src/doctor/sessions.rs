//! One session: the damage in its transcript, its size and its context.
use super::{Finding, Remedy, Severity, survey::Examined};
use crate::{
    openclaw::{state::State, store::Session},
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
        .map(|finding| finding.of_session(examined.session))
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
        examined.session,
        &["cleanup", "--slim", "--max-tokens", &tokens],
    )
}

fn damaged(state: &State, examined: &Examined, fault: &Fault) -> Finding {
    const REFUSED_PAIRS: &[&str] = &[
        "tool_use",
        "tool_result",
        "tool_call",
        "function_call",
        "function call",
        "tool call",
    ];
    let refusal = examined.refusal.as_deref().unwrap_or_default();
    let breaks_pairs = REFUSED_PAIRS.iter().any(|word| refusal.contains(word));
    let (check, fails, noun, text) = match fault.flaw {
        Flaw::UnreadableLine => (
            "unreadable-line",
            false,
            "record",
            "{some} torn or not JSON",
        ),
        Flaw::TornMessage => (
            "unreadable-line",
            true,
            "message",
            "{some} torn, so the model never sees it",
        ),
        Flaw::NoFinalNewline => (
            "unreadable-line",
            false,
            "",
            "{line} has no newline, so the next record would tear it",
        ),
        Flaw::NoHeader => (
            "missing-header",
            true,
            "",
            "it starts with no session header, so OpenClaw would wipe it",
        ),
        Flaw::NotLines => (
            "missing-header",
            true,
            "",
            "it is not one record a line, so OpenClaw would wipe it",
        ),
        Flaw::NoAnswer => (
            "missing-header",
            false,
            "",
            "it holds no assistant message, so OpenClaw would wipe it",
        ),
        Flaw::Chain(Break::Gap) => (
            "broken-chain",
            true,
            "message",
            "{line} names a parent that is missing, which cuts off {count}",
        ),
        Flaw::Chain(Break::Cycle) => (
            "broken-chain",
            true,
            "",
            "the parent of {line} leads round in a cycle",
        ),
        Flaw::Chain(Break::NewRoot) => (
            "broken-chain",
            true,
            "message",
            "{line} has null for its parent, which cuts off {count}",
        ),
        Flaw::Chain(Break::NoParent) => (
            "broken-chain",
            false,
            "message",
            "{line} names no parent, which cuts off {count} on OpenClaw 2026.4",
        ),
        Flaw::LostStart => (
            "broken-chain",
            true,
            "",
            "its start is missing, and providers refuse to open with the answer in {line}",
        ),
        Flaw::OrphanResult => (
            "orphan-result",
            breaks_pairs,
            "tool result",
            "{some} without a call",
        ),
        Flaw::UnansweredCall => (
            "unanswered-call",
            breaks_pairs,
            "tool call",
            "{some} without a result",
        ),
        Flaw::LateResult => (
            "unanswered-call",
            breaks_pairs,
            "tool call",
            "{some} answered only after another message",
        ),
        Flaw::MalformedCall => (
            "malformed-call",
            breaks_pairs,
            "message",
            "{some} with a tool call that is half written or lacks its id, name or arguments",
        ),
        Flaw::UnsignedThinking => (
            "bad-signature",
            false,
            "message",
            "{some} with thinking that has no signature",
        ),
        Flaw::MangledSignature => (
            "bad-signature",
            true,
            "message",
            "{some} with a mangled thinking signature",
        ),
        Flaw::RefusedThinking => (
            "bad-signature",
            true,
            "message",
            "{some} with thinking, which the provider no longer accepts",
        ),
        Flaw::LoneSurrogate => (
            "lone-surrogate",
            refusal.contains("surrogate"),
            "message",
            "{some} with half a UTF-16 character",
        ),
    };
    let some = if fault.count == 1 {
        "{count} ({line})"
    } else {
        "{count} (first in {line})"
    };
    let message = text
        .replace("{some}", some)
        .replace("{count}", &plural(fault.count, noun))
        .replace("{line}", &format!("line {}", count(fault.line)));
    Finding {
        fix: command_on(state, examined.session, &["doctor", "--fix"]),
        ..Finding::fixable(
            check,
            Severity::error_if(fails),
            message,
            state,
            Remedy::Transcript,
        )
    }
}

fn oversized(state: &State, examined: &Examined) -> Option<Finding> {
    let session = examined.session;
    let tier = state.settings.tier_of(&session.agent, session.bytes)?;
    let message = format!(
        "it is {}, over the tier of {}; it holds {}",
        size(session.bytes),
        size(tier.over),
        load(&examined.vitals)
    );
    let mut finding = Finding::warning(
        "oversized",
        message,
        command_on(state, session, &["cleanup"]),
    );
    if examined.selected.is_left_alone() {
        finding.severity = Severity::Info;
    } else {
        finding.fix_all = Some(state.command(&["cleanup"]));
    }
    Some(finding)
}

fn context_full(state: &State, examined: &Examined) -> Option<Finding> {
    let (severity, outlook) = match examined.vitals.window_share() {
        1.0.. => (Severity::Error, "no turn fits until it is compacted"),
        NEARLY_FULL.. => (Severity::Warning, "a compaction is near"),
        _ => return None,
    };
    let message = format!("it holds {}; {outlook}", load(&examined.vitals));
    Some(Finding::new(
        "context-full",
        severity,
        message,
        trim_command(state, examined, u64::MAX),
    ))
}
