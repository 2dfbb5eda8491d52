//! `ocm restore`: what came back from an archive returns there, what was
//! archived comes back, and then rewrites are undone.
mod archives;
mod copy;
mod request;
mod rewind;

use request::{Request, Stored};

use super::{Call, listing};
use crate::{
    apply::{
        self,
        archive::restore,
        audit::{Audit, Log},
        replace::replace_file,
        run::Run,
    },
    cli::restore::RestoreArgs,
    history::{Digest, FileChange, catalogue::Catalogue},
    openclaw::inventory::Inventory,
    report::restore::{RestoreReport, SessionRow},
    support::{
        error::{Problem, ProblemKind, Result},
        exit::Exit,
        paths::name_of,
    },
};

pub fn run(call: &Call, flags: &RestoreArgs) -> Result<Exit> {
    if flags.list {
        let query = listing::Query {
            names: &flags.sessions,
            run: flags.run.as_deref(),
            grep: flags.grep.as_deref(),
            with_backups: true,
        };
        return listing::run(call, &query);
    }
    let states = call.states(&flags.sessions)?;
    let changing = crate::cli::write::WriteArgs {
        dry_run: flags.changing.dry_run || flags.to.is_some(),
        ..flags.changing.clone()
    };
    let work = call.work("restore", states, &[], &changing)?;
    let mut report = RestoreReport::new(&work.options.id, flags.changing.dry_run);
    let (stored, mut catalogues): (Vec<_>, Vec<_>) = work
        .inventories
        .iter()
        .map(|inventory| {
            Stored::read(
                inventory,
                &inventory
                    .state
                    .backup_root(changing.backup_dir.as_deref(), &call.env),
                &mut report.errors,
            )
        })
        .unzip();
    let requests = match request::resolve(&stored, &catalogues, flags, call.agent()) {
        // What was asked for may be in a record that could not be read.
        Err(problem) if !report.errors.is_empty() => {
            report.errors.push(problem.of_kind(ProblemKind::Failed));
            return Ok(call.show(&report));
        }
        requests => requests?,
    };
    if let Some(target) = &flags.to {
        copy::write(
            target,
            &work.inventories,
            &catalogues,
            &requests,
            &mut report,
        )?;
        return Ok(call.show(&report));
    }

    for ((inventory, request), catalogues) in work
        .inventories
        .into_iter()
        .zip(requests)
        .zip(&mut catalogues)
    {
        let run = call.begin(&work.options, &inventory, &changing);
        let first = report.sessions.len();
        Restorer {
            call,
            run: &run,
            replaces: flags.replace,
            report: &mut report,
        }
        .restore(inventory, catalogues, request);
        report.undo.extend(run.undo_command());
        // In portions, since a run can have 100,000 lines.
        let logged = report.sessions[first..]
            .chunks(10_000)
            .try_for_each(|rows| log(&run, rows));
        report.errors.extend(logged.err());
    }
    Ok(call.show(&report))
}

fn log(run: &Run, rows: &[SessionRow]) -> Result<()> {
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

struct Restorer<'r> {
    call: &'r Call,
    run: &'r Run,
    replaces: bool,
    report: &'r mut RestoreReport,
}

impl Restorer<'_> {
    fn restore(
        &mut self,
        mut inventory: Inventory,
        catalogues: &mut [Catalogue],
        mut request: Request,
    ) {
        let wanted: foldhash::HashSet<_> = request
            .archived
            .iter()
            .map(|archived| (archived.catalogue, archived.item))
            .collect();
        if restore::settle(
            self.run,
            &inventory,
            catalogues,
            |catalogue, item| wanted.contains(&(catalogue, item)),
            &mut self.report.errors,
        ) {
            inventory = self.call.list_again(inventory);
        }
        request.add_archived_since(&inventory, catalogues);
        if !request.returned.is_empty() {
            self.put_away(&inventory, &request.returned);
            inventory = self.call.list_again(inventory);
        }
        // In a dry run, what would have been put away is still in the way.
        if self.replaces || (self.run.dry_run && !request.returned.is_empty()) {
            request.archived = self.make_way(&inventory, catalogues, request.archived);
            inventory = self.call.list_again(inventory);
        }
        if self.run.has_changed_anything()
            && !request.archived.is_empty()
            && let Err(problem) = self.catch_up(catalogues)
        {
            return self.report.errors.push(problem);
        }
        self.bring_back(&inventory, catalogues, &request.archived);
        if !request.archived.is_empty() && !request.rewrites.is_empty() {
            inventory = self.call.list_again(inventory);
        }
        self.note_unlisted(&inventory, &request.unlisted);
        request
            .files_after
            .iter()
            .for_each(|change| self.undo_file(change));
        if !request.files_after.is_empty() && !request.rewrites.is_empty() {
            inventory = self.call.list_again(inventory);
        }
        self.rewind(inventory, catalogues, &request.rewrites);
        request
            .files_before
            .iter()
            .for_each(|change| self.undo_file(change));
        for job in request.jobs {
            match apply::isolate::undo(self.run, job, &self.call.env) {
                Ok(false) => self
                    .report
                    .already(&job.agent, &job.id, &self.run.state.root),
                result => self.report.note(
                    &job.agent,
                    &job.id,
                    &self.run.state.root,
                    result.map(|_| None),
                ),
            }
        }
    }

    fn undo_file(&mut self, change: &FileChange) {
        let (state, path) = (&self.run.state, self.run.state.root.join(&change.path));
        let result = replace_file(self.run, &change.agent, &path, |current| {
            match current.map(Digest::of) {
                now if now == change.after => change
                    .before
                    .as_ref()
                    .map(|backup| Ok(backup.unpacked(state)?.to_vec()))
                    .transpose(),
                now if now == change.before.as_ref().map(|backup| backup.content) => {
                    Ok(current.map(<[u8]>::to_vec))
                }
                _ => Err(
                    Problem::new(&path, "it has been written since, so it stays as it is")
                        .hint("`zstd -dc` prints its backup")
                        .needing_attention(),
                ),
            }
        });
        let source = change
            .before
            .as_ref()
            .map_or(path.clone(), |backup| state.root.join(&backup.path));
        match result {
            Ok(false) => self.report.already(&change.agent, name_of(&path), &source),
            result => {
                self.report
                    .note(&change.agent, name_of(&path), &source, result.map(|_| None))
            }
        }
    }
}
