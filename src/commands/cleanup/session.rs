//! One session's way through a cleanup: its plan, and its row in the report.
use std::sync::OnceLock;

use crate::{
    apply::rewrite::{Proposal, ProposalSink, Rewritten},
    config::policy::{Rule, Slim},
    history::judged::{self, Figures, Judgement},
    openclaw::select::Selected,
    plan::{
        cleanup::{Digest, Policy, Redaction},
        entry::EntryEdit,
    },
    report::cleanup::{CleanedSession, CleanupReport},
    support::{
        error::{ProblemKind, Result},
        outcome::Outcome,
        text,
    },
    transcript::{Branch, Transcript},
};

pub struct PlannedCleanup {
    before: Figures,
    /// Boxed, since most of very many sessions have none.
    change: Option<Box<Change>>,
}

struct Change {
    rule: Rule,
    after: Option<Figures>,
    /// On the scale of the tokens before.
    tokens_after: Option<u64>,
    digest: Option<Digest>,
    /// The new transcript leaves these out.
    unreadable_lines: usize,
}

pub fn propose(
    one: &Selected,
    policy: &Policy,
    redaction: &Redaction,
    transcript: &Transcript,
    sink: &mut ProposalSink,
) -> Result<PlannedCleanup> {
    let branch = Branch::of(transcript);
    let before = Figures::of(&branch);
    let Some(cleanup) = policy.plan(&branch, &one.session.id, redaction)? else {
        return Ok(PlannedCleanup {
            before,
            change: None,
        });
    };
    // A key in a mirror is still worth removing.
    let only_redaction = Rule {
        redact: true,
        ..Rule::default()
    };
    if cleanup.rule != only_redaction
        && let Some(mirror) = one.mirror()
    {
        return Err(mirror);
    }
    let after = OnceLock::new();
    sink.propose(Proposal {
        write: &|out| cleanup.write_to(out),
        check: &|written| {
            let written = Branch::of(written);
            after.get_or_init(|| (Figures::of(&written), branch.tokens_once_it_is(&written)));
            cleanup.check(&written)
        },
        entries: if cleanup.patch.first_change.is_some() {
            EntryEdit::ClearCounters
        } else {
            EntryEdit::Keep
        },
        old_rows: Vec::new(),
    })?;
    let (after, tokens_after) = after.into_inner().unzip();
    let change = Change {
        rule: cleanup.rule,
        after,
        tokens_after,
        digest: cleanup.digest,
        unreadable_lines: transcript.unreadable.len(),
    };
    Ok(PlannedCleanup {
        before,
        change: Some(Box::new(change)),
    })
}

pub fn unchanged<'a>(
    one: &Selected<'a>,
    policy: &Policy,
    figures: Option<Figures>,
) -> CleanedSession<'a> {
    let mut row = CleanedSession::unchanged(one, figures);
    row.rule = policy.given.or(policy.size_tier.map(|tier| tier.rule));
    let is_over_tokens = policy
        .token_tiers
        .iter()
        .any(|tier| row.tokens_before > Some(tier.over));
    let reason = if one.is_left_alone() {
        "the config says to leave it alone"
    } else if row.rule.is_some() {
        "nothing to trim or slim"
    } else if is_over_tokens {
        "its tier would save less than a quarter"
    } else {
        "under every tier"
    };
    row.reason = Some(
        one.mirror()
            .map_or(reason.into(), |mirror| mirror.reason().into()),
    );
    if row.rule.is_some() || is_over_tokens {
        note_tier(&mut row, one);
    }
    row
}

/// Returns the verdict to remember, where the session now needs nothing more.
pub fn add_to<'a>(
    report: &mut CleanupReport<'a>,
    one: &Selected<'a>,
    policy: &Policy,
    outcome: Rewritten<PlannedCleanup>,
) -> Option<Judgement> {
    let session = one.session;
    let figures = outcome
        .result
        .as_ref()
        .ok()
        .map(|(planned, _)| planned.before);
    let mut row = unchanged(one, policy, figures);
    if let Some(before) = outcome.before {
        row.bytes_before = before.bytes;
        row.bytes_after = before.bytes;
        row.records_before = Some(before.records);
        row.records_after = Some(before.records);
    }
    let mut verdict = None;
    match outcome.result {
        // It was only read for its figures.
        Err(_) if !policy.can_act_on(session.bytes) => {}
        Err(problem) => {
            row.outcome = Outcome::of(&problem);
            row.is_busy = problem.kind == ProblemKind::Busy;
            row.reason = Some(problem.reason().into());
            row.still_over_tier = false;
            if problem.is_failure() {
                report.errors.push(problem);
            }
        }
        Ok((
            PlannedCleanup {
                change: Some(change),
                ..
            },
            Some(changed),
        )) => {
            if change.unreadable_lines > 0 {
                let lines = text::plural(change.unreadable_lines, "unreadable line");
                report.notes.push(format!(
                    "{}: {lines} left out, and kept only in the backup",
                    session.name()
                ));
            }
            row.outcome = Outcome::Cleaned;
            row.reason = None;
            row.rule = Some(change.rule);
            row.backup = changed.backup;
            row.writer = changed.writer;
            row.bytes_after = changed.after.bytes;
            row.records_after = Some(changed.after.records);
            row.tokens_after = change.tokens_after;
            row.context_from = change.after.and_then(|after| after.context_from);
            row.digest_messages = change.digest.as_ref().map_or(0, |digest| digest.added);
            row.digest = change.digest.map(Box::new);
            note_tier(&mut row, one);
            let stamp = judged::stamp_after(session, changed.after.bytes, changed.after.records);
            let next = Policy {
                size_tier: Policy::of(one, row.bytes_after).size_tier,
                ..*policy
            };
            // A lower size tier may have a rule of its own.
            if next.size_tier.is_none() || next.size_tier == policy.size_tier {
                verdict = change
                    .after
                    .map(|after| Judgement::new(stamp, &next, after));
            }
        }
        Ok((planned, _)) => {
            verdict = Some(Judgement::new(
                judged::stamp(session),
                policy,
                planned.before,
            ))
        }
    }
    report.sessions.push(row);
    // These do something else each time that they are given.
    match policy.given {
        Some(rule) if rule.redact || rule.rewind.is_some() => None,
        _ => verdict,
    }
}

/// Says what would help, where the session is still over a tier.
fn note_tier(row: &mut CleanedSession, one: &Selected) {
    row.still_over_tier = false;
    let policy = Policy::of(one, row.bytes_after);
    let rule = row.rule.unwrap_or_default();
    // A tier that only sheds sets no bound.
    let bounding = policy
        .token_tiers
        .iter()
        .rfind(|tier| tier.rule.max_tokens.is_some() && row.tokens_after > Some(tier.over));
    let (tier, flag) = match (policy.size_tier, bounding) {
        (Some(tier), _) => {
            let kept = row.records_after.unwrap_or(0).min(rule.keep.unwrap_or(100));
            let flag = match rule.slim {
                Slim::None => "--slim".to_owned(),
                Slim::Normal => "--slim=aggressive".to_owned(),
                Slim::Aggressive => format!("--keep={}", (kept / 2).max(2)),
            };
            (tier, flag)
        }
        // Whoever gave a budget has chosen how much stays.
        (None, Some(&tier))
            if rule
                .max_tokens
                .is_none_or(|most| row.tokens_after > Some(most)) =>
        {
            (
                tier,
                format!(
                    "--slim=aggressive --max-tokens={}",
                    tier.rule.max_tokens.unwrap_or(tier.over)
                ),
            )
        }
        _ => return,
    };
    let command = one
        .inventory
        .state
        .command(&["cleanup", one.session.name()]);
    row.reason = Some(format!("still over {}; `{command} {flag}` would help", tier.limit()).into());
    row.still_over_tier = true;
}
