mod choice;
mod session;

use super::Call;
use crate::{
    apply::{
        self,
        audit::{self, Audit, Log},
        rewrite,
        run::Run,
    },
    cli::cleanup::CleanupArgs,
    history::{self, judged::Judged},
    openclaw::{inventory::Inventory, jobs::window::none_due_note, select::Selected},
    plan::cleanup::{Policy, Redaction},
    report::{DatabaseSize, cleanup::CleanupReport, progress, store_notes},
    support::{error::Result, exit::Exit, outcome::Outcome},
};

pub fn run(call: &Call, flags: &CleanupArgs) -> Result<Exit> {
    let states = call.states(&flags.sessions)?;
    let mut report = CleanupReport {
        dry_run: flags.changing.dry_run,
        is_verbose: flags.verbose,
        ..CleanupReport::default()
    };
    if choice::is_no_job_due(call, flags, &states) {
        report.run = history::run_id(states.iter(), call.env.started);
        report.notes.extend(flags.due_within.map(none_due_note));
        return Ok(call.show(&report));
    }
    let work = call.work("cleanup", states, &flags.sessions, &flags.changing)?;
    let choice = choice::choose(call, flags, &work.inventories)?;
    report.run = work.options.id.clone();
    for inventory in &work.inventories {
        let run = call.begin(&work.options, inventory, &flags.changing);
        let own: Vec<_> = choice
            .sessions
            .iter()
            .filter(|(one, _)| one.is_in(inventory))
            .collect();
        report.add(clean(call, flags, &run, inventory, &own));
    }
    report.notes.extend(choice.notes);
    report.errors.extend(choice.errors);
    Ok(call.notify_and_show(&mut report, work.states()))
}

/// Whether this cleanup may have anything to do or to report. It takes no lock, and opens no transcript.
pub fn has_work(call: &Call, flags: &CleanupArgs) -> Result<bool> {
    let states = call.states(&flags.sessions)?;
    if choice::is_no_job_due(call, flags, &states) {
        return Ok(false);
    }
    let inventories = call.list(states, &flags.sessions)?;
    let choice = choice::choose(call, flags, &inventories)?;
    let has_work_in = |inventory: &Inventory| {
        let judged = std::cell::LazyCell::new(|| Judged::read(&inventory.state));
        let mut own = choice
            .sessions
            .iter()
            .filter(|(one, _)| one.is_in(inventory));
        !inventory.errors.is_empty()
            || own.any(|(one, policy)| {
                policy.can_act_on(one.session.bytes)
                    && judged.figures(one.session, policy).is_none()
            })
    };
    Ok(!choice.errors.is_empty() || inventories.iter().any(has_work_in))
}

fn clean<'a>(
    call: &Call,
    flags: &CleanupArgs,
    run: &Run,
    inventory: &Inventory,
    sessions: &[&(Selected<'a>, Policy)],
) -> CleanupReport<'a> {
    let mut report = CleanupReport {
        errors: inventory.errors.clone(),
        notes: store_notes(inventory, call.agent()),
        ..CleanupReport::default()
    };
    let judged = Judged::read(&inventory.state);
    let known: Vec<_> = sessions
        .iter()
        .map(|(one, policy)| judged.figures(one.session, policy))
        .collect();
    let unknown = sessions
        .iter()
        .zip(&known)
        .filter(|(_, figures)| figures.is_none());
    let (targets, policies): (Vec<_>, Vec<_>) =
        unknown.map(|((one, policy), _)| (*one, policy)).unzip();

    let databases = DatabaseSize::before(inventory);
    let bytes = targets.iter().map(|one| one.session.bytes).sum();
    let bar = progress::bytes("cleaning", bytes, &call.global);
    let redaction = Redaction {
        masks_keys: flags.redact,
        texts: flags.redact_text.clone(),
    };
    let outcomes = rewrite::rewrite(
        run,
        &targets,
        |_| 0,
        &bar,
        |number, transcript, sink| {
            session::propose(
                &targets[number],
                policies[number],
                &redaction,
                transcript,
                sink,
            )
        },
    );
    drop(bar);

    let mut outcomes = outcomes.into_iter();
    let mut verdicts = Vec::with_capacity(targets.len());
    report.sessions.reserve_exact(sessions.len());
    for ((one, policy), known) in sessions.iter().zip(known) {
        match known {
            Some(figures) => report
                .sessions
                .push(session::unchanged(one, policy, Some(figures))),
            None => {
                let outcome = outcomes.next().expect("one for each target");
                let verdict = session::add_to(&mut report, one, policy, outcome);
                verdicts.extend(verdict.map(|verdict| (&*one.session.agent, verdict)));
            }
        }
    }
    apply::judged::remember(run, inventory, &judged, verdicts);
    report.databases = DatabaseSize::after(databases, run);
    if run.has_changed_anything() {
        report.backup_dir = run.backup_dir();
    }
    // Also where the live transcript had nothing to mask: it may have been trimmed away before.
    if !run.dry_run && (flags.redact || !flags.redact_text.is_empty()) {
        let name = match sessions {
            [(one, _)] => one.session.name(),
            _ => "SESSION",
        };
        let forget = inventory.state.command(&["forget", name]);
        report.notes.push(format!(
            "backups and traces are not masked; `{forget}` lists them"
        ));
    }
    report.undo.extend(run.undo_command());
    report.notes.extend(run.notes());
    let purge = super::archive::purge_expired(call, run);
    report.purged = purge.purged;
    report.errors.extend(purge.errors);
    report.sum_up();
    if call.global.scheduled.is_none()
        || report.count(Outcome::Cleaned) > 0
        || !report.errors.is_empty()
    {
        let logged = log(run, &report);
        report.errors.extend(logged.err());
    }
    report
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
        "tokens_before": report.tokens_before,
        "tokens_after": report.tokens_after,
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
