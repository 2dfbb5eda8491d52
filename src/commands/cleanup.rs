use rayon::prelude::*;

use super::Call;
use crate::{
    apply::{
        audit::{self, Audit, Log},
        rewrite::{self, Proposal, ProposalSink, Rewritten},
        run::Run,
    },
    cli::cleanup::CleanupArgs,
    config::policy::{Rule, Slim, Tier},
    history,
    openclaw::{
        inventory::Inventory,
        jobs::{
            Jobs,
            window::{Wanted, Window, is_none_due, none_due_note},
        },
        select::{Selected, select},
    },
    plan::{self, entry::EntryEdit},
    report::{
        DatabaseSize,
        cleanup::{CleanedSession, CleanupReport},
        progress, store_notes,
    },
    support::{
        error::{At, Result},
        exit::Exit,
        outcome::Outcome,
        text,
    },
    transcript::{Branch, Transcript},
};

pub fn run(call: &Call, flags: &CleanupArgs) -> Result<Exit> {
    let states = call.states(&flags.sessions)?;
    let now = call.env.started;
    let mut report = CleanupReport {
        dry_run: flags.changing.dry_run,
        ..CleanupReport::default()
    };
    if flags.job.is_empty()
        && let Some(span) = flags.due_within
        && states
            .iter()
            .all(|state| is_none_due(&Jobs::load(state, &call.env), span, now))
    {
        report.run = history::run_id(states.iter(), now);
        report.notes.push(none_due_note(span));
        return Ok(call.show(&report));
    }
    let work = call.work("cleanup", states, &flags.sessions, &flags.changing)?;
    let mut selected = select(&work.inventories, &flags.sessions, call.agent())?;
    let window = window(call, flags, &work.inventories, &mut selected)?;
    selected.retain(|one| {
        (one.session.live || one.is_named)
            && flags
                .min_size
                .is_none_or(|least| one.session.bytes >= least.0)
            && flags
                .idle
                .is_none_or(|least| now.since(one.session.last_active()) >= least)
    });
    selected.sort_by_key(|one| std::cmp::Reverse(one.session.bytes));

    report.run = work.options.id.clone();
    for inventory in &work.inventories {
        let run = call.begin(&work.options, inventory, &flags.changing);
        let own = selected.iter().filter(|one| one.is_in(inventory));
        let ruled: Vec<_> = own
            .map(|one| (*one, rule_for(one, flags, window.budget_of(one))))
            .collect();
        report.add(clean(call, &run, inventory, &ruled));
    }
    report.notes.extend(window.notes);
    report.errors.extend(window.errors);
    Ok(call.notify_and_show(&mut report, work.states()))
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
fn rule_for(one: &Selected, flags: &CleanupArgs, budget: Option<u64>) -> Option<Rule> {
    let given = Rule {
        keep: flags.keep,
        max_tokens: flags.max_tokens.or(budget),
        slim: flags.slim.unwrap_or_default(),
    };
    if one.is_left_alone() {
        None
    } else if given == Rule::default() {
        tier_of(one, one.session.bytes).map(|tier| tier.rule)
    } else {
        Some(given)
    }
}

fn tier_of(one: &Selected, bytes: u64) -> Option<Tier> {
    one.inventory
        .state
        .settings
        .tier_of(&one.session.agent, bytes)
}

fn clean<'a>(
    call: &Call,
    run: &Run,
    inventory: &Inventory,
    ruled: &[(Selected<'a>, Option<Rule>)],
) -> CleanupReport<'a> {
    let (targets, rules): (Vec<_>, Vec<_>) = ruled
        .iter()
        .filter_map(|&(one, rule)| Some((one, rule?)))
        .unzip();
    let databases = DatabaseSize::before(inventory);
    let bar = progress::bytes(
        "cleaning",
        targets.iter().map(|one| one.session.bytes).sum(),
        &call.global,
    );
    let outcomes = rewrite::rewrite(
        run,
        &targets,
        |_| 0,
        &bar,
        |number, transcript, sink| propose(rules[number], transcript, sink),
    );
    drop(bar);

    let mut report = CleanupReport {
        errors: inventory.errors.clone(),
        notes: store_notes(inventory, call.agent()),
        ..CleanupReport::default()
    };
    for ((one, rule), outcome) in targets.iter().zip(rules).zip(outcomes) {
        match &outcome.result {
            Err(problem) if problem.is_failure() => report.errors.push(problem.clone()),
            Ok((unreadable @ 1.., Some(_))) => report.notes.push(format!(
                "{}: {} left out, and kept only in the backup",
                one.session.name(),
                text::plural(*unreadable, "unreadable line")
            )),
            _ => {}
        }
        report.sessions.push(row(one, rule, outcome));
    }
    let unruled = ruled.par_iter().filter(|(_, rule)| rule.is_none());
    report
        .sessions
        .par_extend(unruled.map(|(one, _)| untouched(call, one)));
    report.databases = DatabaseSize::after(databases, run);
    if run.has_changed_anything() {
        report.backup_dir = Some(run.backup_dir().to_owned());
    }
    report.undo.extend(run.undo_command());
    report.notes.extend(run.notes());
    let purge = super::archive::purge_expired(call, run);
    report.purged = purge.purged;
    report.errors.extend(purge.errors);
    report.sum_up();
    let logged = log(run, &report);
    report.errors.extend(logged.err());
    report
}

fn untouched<'a>(call: &Call, one: &Selected<'a>) -> CleanedSession<'a> {
    // Only the JSON shows the records, and they take a read to count.
    let records = if call.global.json {
        one.store.count_records(one.session).ok()
    } else {
        None
    };
    let mut row = CleanedSession::unchanged(one, one.session.bytes, records);
    row.reason = Some(
        if one.is_left_alone() {
            "the config says to leave it alone"
        } else {
            "under every tier"
        }
        .into(),
    );
    row
}

/// Returns how many unreadable lines the new transcript leaves out.
fn propose(rule: Rule, transcript: &Transcript, sink: &mut ProposalSink) -> Result<usize> {
    let branch = Branch::of(transcript);

    let rule = plan::cleanup::calibrated(rule, &branch);
    let Some(cleanup) = plan::cleanup::plan(&branch, rule)? else {
        return Ok(0);
    };
    sink.propose(Proposal {
        write: &|out| {
            cleanup
                .patch
                .write_to(out)
                .at("", "write the new transcript")
        },
        check: &|written| cleanup.check(written),
        entries: if cleanup.patch.first_change.is_some() {
            EntryEdit::ClearCounters
        } else {
            EntryEdit::Keep
        },
        old_rows: Vec::new(),
    })?;
    Ok(transcript.unreadable.len())
}

fn row<'a>(one: &Selected<'a>, rule: Rule, outcome: Rewritten<usize>) -> CleanedSession<'a> {
    let mut row = match outcome.before {
        Some(before) => CleanedSession::unchanged(one, before.bytes, Some(before.records)),
        None => CleanedSession::unchanged(one, one.session.bytes, one.session.records),
    };
    row.rule = Some(rule);
    match outcome.result {
        Err(problem) => {
            row.outcome = Outcome::of(&problem);
            row.reason = Some(problem.reason().into());
            return row;
        }
        Ok((_, None)) => row.reason = Some("nothing to trim or slim".into()),
        Ok((_, Some(changed))) => {
            row.outcome = Outcome::Cleaned;
            row.backup = changed.backup;
            row.writer = changed.writer;
            row.bytes_after = changed.after.bytes;
            row.records_after = Some(changed.after.records);
        }
    }
    if let Some(tier) = tier_of(one, row.bytes_after) {
        let kept = row.records_after.unwrap_or(0).min(rule.keep.unwrap_or(100));
        let flag = match rule.slim {
            Slim::None => "--slim".to_owned(),
            Slim::Normal => "--slim=aggressive".to_owned(),
            Slim::Aggressive => format!("--keep={}", (kept / 2).max(2)),
        };
        let command = one
            .inventory
            .state
            .command(&["cleanup", one.session.name()]);
        row.reason = Some(
            format!(
                "still over {}; `{command} {flag}` would help",
                text::size(tier.over)
            )
            .into(),
        );
        row.still_over_tier = true;
    }
    row
}

fn log(run: &Run, report: &CleanupReport) -> Result<()> {
    let mut audit = Audit::new(Log::Cleanup, &run.id);
    for row in report
        .sessions
        .iter()
        .filter(|row| row.outcome != Outcome::Unchanged)
    {
        audit.add_row("cleanup_session", row.outcome, run.dry_run, row);
    }

    let [cleaned, unchanged, skipped] = [Outcome::Cleaned, Outcome::Unchanged, Outcome::Skipped]
        .map(|outcome| report.count(outcome));
    let summary = serde_json::json!({
        "dry_run": run.dry_run,
        "backup_dir": report.backup_dir,
        "bytes_before": report.bytes_before,
        "bytes_after": report.bytes_after,
        "cleaned_count": cleaned,
        "unchanged_count": unchanged,
        "skipped_count": skipped,
        "error_count": report.errors.len(),
    });
    audit.add(
        "cleanup_sessions",
        audit::status(cleaned + unchanged + skipped, skipped + report.errors.len()),
        summary,
    );
    audit.write(&run.state)
}
