use super::{Call, listing};
use crate::{
    apply::{
        audit::{Audit, Log},
        restore::{Restorer, copy::Copier, outcomes::RestoreRow},
        run::Run,
    },
    cli::{restore::RestoreArgs, write::WriteArgs},
    history::History,
    openclaw::state::Tolerate,
    plan::restore::request,
    report::{progress, restore::RestoreReport},
    support::{
        error::{ProblemKind, Result},
        exit::Exit,
    },
};

pub fn run(call: &Call, flags: &RestoreArgs) -> Result<Exit> {
    if flags.list {
        let query = listing::ListQuery {
            names: &flags.sessions,
            run: flags.run.as_deref(),
            grep: flags.grep.as_deref(),
            with_backups: true,
        };
        return listing::run(call, &query);
    }
    let states = call.states_despite(Tolerate::OpenclawsConfig, &flags.sessions)?;
    let changing = WriteArgs {
        dry_run: flags.changing.dry_run || flags.to.is_some(),
        ..flags.changing.clone()
    };
    let work = call.work("restore", states, &[], &changing)?;
    let mut report = RestoreReport {
        run: work.options.id.clone(),
        dry_run: flags.changing.dry_run,
        is_copy: flags.to.is_some(),
        ..RestoreReport::default()
    };
    let outcomes = &mut report.outcomes;
    let mut histories = Vec::new();
    let mut catalogues = Vec::new();
    for inventory in &work.inventories {
        let backup_root = inventory
            .state
            .backup_root(changing.backup_dir.as_deref(), &call.env);
        let (history, own) = History::read(inventory, &backup_root, &mut outcomes.errors);
        histories.push(history);
        catalogues.push(own);
    }
    let requests = match request::resolve(
        &work.inventories,
        &histories,
        &catalogues,
        &flags.sessions,
        flags.run.as_deref(),
        call.agent(),
        flags.to.is_some(),
    ) {
        // What was asked for may be in a record that could not be read.
        Err(problem) if !outcomes.errors.is_empty() => {
            outcomes.errors.push(problem.of_kind(ProblemKind::Failed));
            return Ok(call.show(&report));
        }
        requests => requests?,
    };
    let copier = flags
        .to
        .as_ref()
        .map(|target| Copier::new(target, &work.inventories, &requests, report.dry_run))
        .transpose()?;
    for ((mut inventory, request), catalogues) in work
        .inventories
        .into_iter()
        .zip(requests)
        .zip(&mut catalogues)
    {
        if let Some(copier) = &copier {
            copier.copy_all(&inventory, catalogues, &request, outcomes);
            continue;
        }
        let mut run = call.begin(&work.options, &inventory, &changing);
        run.may_stall = flags.force;
        let first = outcomes.sessions.len();
        let progress = &|bytes| progress::bytes("restoring", bytes, &call.global);
        Restorer {
            run: &run,
            replaces: flags.replace,
            outcomes,
            progress,
        }
        .restore(&mut inventory, catalogues, request);
        report.undo.extend(run.undo_command());
        report.notes.extend(run.notes());
        // In portions, since a run can have 100,000 lines.
        let logged = outcomes.sessions[first..]
            .chunks(10_000)
            .try_for_each(|rows| log(&run, rows));
        outcomes.errors.extend(logged.err());
    }
    Ok(call.show(&report))
}

fn log(run: &Run, rows: &[RestoreRow]) -> Result<()> {
    let mut audit = Audit::new(Log::Archive, &run.id);
    for row in rows {
        let fields = serde_json::json!({
            "session_id": row.id,
            "restored_from": row.from,
            "agent": row.agent,
            "outcome": row.outcome,
            "reason": row.reason,
        });
        audit.add_row("restore_session", row.outcome, run.dry_run, fields);
    }
    audit.write(&run.state)
}
