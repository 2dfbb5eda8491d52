//! One session: its newest turns, the damage in its transcript, its size, its context and its secrets.
use super::{
    Finding, Remedy, Severity, Survey, costs,
    examined::Examined,
    failing::{self, NEW_SESSION, is_mirror},
};
use crate::{
    openclaw::{state::State, store::Session},
    stats::Vitals,
    support::text::{count, plural, printable, size},
    transcript::damage::{Fault, Flaw, chain::Break, class::FailureClass, refusal::Topic},
};

/// OpenClaw compacts at about 90%.
const NEARLY_FULL: f64 = 0.8;
/// Below this, no trim leaves a conversation.
const LEAST_CONTEXT: u64 = 500;

pub fn check(survey: &Survey, examined: &Examined) -> Vec<Finding> {
    let state = survey.state;
    let mut findings = Vec::from_iter(failing::chat(survey, examined));
    let is_full = examined.vitals.window_share() >= 1.0 && examined.faults.is_empty();
    let overflows = findings.iter().any(|it| match it.class {
        _ if it.severity != Severity::Error => false,
        Some(FailureClass::Content) => is_full,
        class => class == Some(FailureClass::Overflow),
    });
    findings.extend(
        examined
            .faults
            .iter()
            .filter_map(|fault| damaged(state, examined, fault)),
    );
    if !overflows && !is_mirror(examined) {
        findings.extend(context_full(state, examined));
        findings.extend(oversized(state, examined));
        findings.extend(empty_summary(state, examined));
    }
    findings.extend(costs::of_session(survey, examined));
    findings.extend(secret(state, examined));
    findings
        .into_iter()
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

/// A command on one session. Its id will do where its key is missing, cannot be printed, or is shared by all agents.
pub fn command_on(state: &State, session: &Session, words: &[&str]) -> String {
    let name = Some(session.name())
        .filter(|key| key.starts_with("agent:") && printable(key) == *key)
        .unwrap_or(&session.id);
    let path = session.path.to_string_lossy();
    state.command(&[words, &[if name.starts_with('-') { &path } else { name }]].concat())
}

/// Trims the context to half the window.
pub fn trim_command(state: &State, examined: &Examined, at_most: u64) -> String {
    if is_mirror(examined) {
        return "Send /compact or /new in that chat: its context is not kept in the transcript."
            .into();
    }
    let Vitals {
        context_window,
        system_prompt_tokens,
        ..
    } = examined.vitals;
    let room = context_window
        .saturating_sub(system_prompt_tokens)
        .max(context_window / 4);
    let tokens = (room / 2).min(at_most).max(1);
    // No rounder than keeps it within `at_most`.
    let unit = 10u64.pow(tokens.ilog10().saturating_sub(2));
    command_on(
        state,
        examined.session,
        &[
            "cleanup",
            "--slim",
            "--max-tokens",
            &(tokens / unit * unit).to_string(),
        ],
    )
}

/// Gives a finding the smallest step that brings the context down to `at_most`.
pub fn shrink(state: &State, examined: &Examined, at_most: u64, finding: &mut Finding) {
    finding.fix = if examined.pasted_tokens > 0 && !is_mirror(examined) {
        finding.message += &format!(
            "; {} of them were pasted in, of which the start and the end can stay",
            rounded(examined.pasted_tokens)
        );
        if examined.selected.is_named {
            finding.remedy = Some(Remedy::ShortenPasted);
        }
        command_on(state, examined.session, &["doctor", "--fix"])
    } else if at_most < LEAST_CONTEXT {
        NEW_SESSION.into()
    } else {
        trim_command(state, examined, at_most)
    };
}

/// `None` for a flaw that `chat-failing` names.
fn damaged(state: &State, examined: &Examined, fault: &Fault) -> Option<Finding> {
    let refusal = examined.failing.as_ref().and_then(|it| it.refusal.as_ref());
    let breaks_pairs = refusal.is_some_and(|it| it.names(Topic::Pairs));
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
            refusal.is_some_and(|it| it.names(Topic::Reasoning)),
            "message",
            "{some} with reasoning or a signature that the provider may no longer accept",
        ),
        Flaw::LoneSurrogate => (
            "lone-surrogate",
            refusal.is_some_and(|it| it.names(Topic::Surrogates)),
            "message",
            "{some} with half a UTF-16 character",
        ),
        _ => return None,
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
    Some(Finding {
        fix: command_on(state, examined.session, &["doctor", "--fix"]),
        ..Finding::fixable(
            check,
            Severity::error_if(fails),
            message,
            state,
            Remedy::Transcript,
        )
    })
}

fn oversized(state: &State, examined: &Examined) -> Option<Finding> {
    let session = examined.session;
    let by_size = state.settings.tier_of(&session.agent, session.bytes);
    let tier = by_size.or(examined.cleanup_tier)?;
    let message = format!(
        "it is {} and holds {}, over the tier of {}",
        size(session.bytes),
        load(&examined.vitals),
        tier.limit()
    );
    let mut fix = command_on(state, session, &["cleanup"]);
    let mut fix_all = None;
    if examined.cleanup_tier.is_some() {
        fix_all = Some(state.command(&["cleanup"]));
    } else if !examined.selected.is_left_alone() {
        fix =
            "A cleanup finds nothing more to take; send /new in that chat to start afresh.".into();
    }
    let severity = Severity::warning_if(by_size.is_some() && !examined.selected.is_left_alone());
    let finding = Finding {
        fix_all,
        ..Finding::new("oversized", severity, message, fix)
    };
    Some(
        finding
            .of_bytes(session.bytes)
            .of_tokens(examined.vitals.context_tokens),
    )
}

fn context_full(state: &State, examined: &Examined) -> Option<Finding> {
    let vitals = &examined.vitals;
    let is_window_known = examined
        .session
        .entries
        .iter()
        .any(|it| it.context_window > Some(0));
    let (severity, outlook) = match vitals.window_share() {
        // The provider has counted more than that, and answered.
        1.0.. if !vitals.is_estimate && examined.failing.is_none() && !is_window_known => {
            return None;
        }
        1.0.. if !is_window_known => (
            Severity::Warning,
            "unless its model's window is above 200,000, no turn fits",
        ),
        1.0.. => (Severity::Error, "no turn fits until it is compacted"),
        NEARLY_FULL.. => (Severity::Warning, "a compaction is near"),
        _ => return None,
    };
    let message = format!("it holds {}; {outlook}", load(&examined.vitals));
    let mut finding = Finding::new("context-full", severity, message, String::new());
    shrink(state, examined, u64::MAX, &mut finding);
    Some(finding.of_tokens(examined.vitals.context_tokens))
}

fn empty_summary(state: &State, examined: &Examined) -> Option<Finding> {
    let forgotten = examined.forgotten?;
    let message = format!(
        "its newest compaction has no summary, so the agent has forgotten {}, of about {} tokens; they can be brought back",
        plural(forgotten.turns, "turn"),
        rounded(forgotten.tokens)
    );
    let fits =
        forgotten.tokens + examined.vitals.context_tokens < examined.vitals.context_window / 2;
    let mut fix = command_on(state, examined.session, &["doctor", "--fix"]);
    if !fits {
        fix += &format!(" && {}", trim_command(state, examined, u64::MAX));
    }
    let is_fixable = fits || examined.selected.is_named;
    Some(Finding {
        remedy: if is_fixable {
            Some(Remedy::ReopenHistory)
        } else {
            None
        },
        ..Finding::warning("empty-summary", message, fix).of_tokens(forgotten.tokens)
    })
}

fn secret(state: &State, examined: &Examined) -> Option<Finding> {
    if examined.secrets.is_empty() {
        return None;
    }
    let kinds: Vec<_> = examined
        .secrets
        .iter()
        .map(|(kind, &many)| plural(many, kind))
        .collect();
    let message = format!(
        "it holds {} in plain text, which a provider may have seen; revoke and mask what is yours",
        kinds.join(", ")
    );
    let fix = if is_mirror(examined) {
        "Revoke them, and send /new in that chat.".into()
    } else {
        command_on(state, examined.session, &["cleanup", "--redact"])
    };
    Some(Finding::warning("secret", message, fix))
}
