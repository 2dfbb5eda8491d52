//! `ocm restore`: what came back from an archive returns there, what was
//! archived comes back, and then rewrites are undone.
mod copy;
mod request;
mod rewind;

use indicatif::ProgressBar;
use request::{Archived, Request, Stored};

use super::{Call, listing};
use crate::{
    apply::{
        self,
        archive::restore::{self, Purpose},
        audit::{Audit, Log},
        replace::replace_file,
        run::Run,
    },
    cli::sessions::Restore,
    error::{Problem, Result},
    exit::Exit,
    history::{Digest, FileChange, catalogue::Catalogue},
    plan::{
        archive::{Candidate, What},
        undo,
    },
    report::restore::{Fate, RestoreReport},
    store::{Inventory, files::name_of},
    time::Time,
};

pub fn run(call: &Call, flags: &Restore) -> Result<Exit> {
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
    let changing = crate::cli::sessions::Changing {
        dry_run: flags.changing.dry_run || flags.to.is_some(),
        ..flags.changing.clone()
    };
    let work = call.work("restore", states, &[], &changing)?;
    let mut report = RestoreReport::new(&work.options.id, flags.changing.dry_run);
    let (stored, mut catalogues): (Vec<_>, Vec<_>) =
        work.inventories.iter().map(|inventory| Stored::read(inventory, &mut report.errors)).unzip();
    let requests = match request::resolve(&stored, &catalogues, flags, call.agent()) {
        // What was asked for may be in a record that could not be read.
        Err(problem) if !report.errors.is_empty() => {
            report.errors.push(Problem { exit: Exit::Failed, ..problem });
            return Ok(call.show(&report));
        }
        requests => requests?,
    };
    if let Some(target) = &flags.to {
        copy::write(target, &work.inventories, &catalogues, &requests, &mut report)?;
        return Ok(call.show(&report));
    }

    for ((inventory, request), catalogues) in work.inventories.into_iter().zip(requests).zip(&mut catalogues) {
        let run = call.begin(&work.options, &inventory, &changing);
        let first = report.sessions.len();
        Restorer { call, run: &run, replaces: flags.replace, report: &mut report }
            .restore(inventory, catalogues, request);
        report.undo.extend(run.undo_command());
        let mut audit = Audit::new(Log::Archive, &run.id);
        for row in &report.sessions[first..] {
            let status = match row.outcome {
                Fate::Failed => "error",
                _ if row.needs_attention => "partial",
                _ => "success",
            };
            let fields = serde_json::json!({
                "session_id": row.id, "restored_from": row.from, "agent": row.agent, "dry_run": run.dry_run, "outcome": row.outcome, "reason": row.reason,
            });
            audit.add("restore_session", status, fields);
        }
        report.errors.extend(audit.write(&run.state).err());
    }
    Ok(call.show(&report))
}

struct Restorer<'r> {
    call: &'r Call,
    run: &'r Run,
    replaces: bool,
    report: &'r mut RestoreReport,
}

impl Restorer<'_> {
    fn restore(&mut self, mut inventory: Inventory, catalogues: &mut [Catalogue], mut request: Request) {
        if !request.returned.is_empty() && restore::settle(self.run, &inventory, catalogues, &mut self.report.errors) {
            inventory = self.call.list_again(inventory);
        }
        request.add_archived_since(&inventory, catalogues);
        if self.put_away(&inventory, catalogues, &mut request) {
            inventory = self.call.list_again(inventory);
        }
        if self.bring_back(&inventory, catalogues, &request.archived) && !request.rewrites.is_empty() {
            inventory = self.call.list_again(inventory);
        }
        request.files_after.iter().for_each(|change| self.undo_file(change));
        if !request.files_after.is_empty() && !request.rewrites.is_empty() {
            inventory = self.call.list_again(inventory);
        }
        self.rewind(inventory, &request.rewrites);
        request.files_before.iter().for_each(|change| self.undo_file(change));
        for job in request.jobs {
            match apply::isolate::undo(self.run, job, &self.call.env) {
                Ok(false) => self.report.already(&job.agent, &job.id, &self.run.state.root),
                result => self.report.note(&job.agent, &job.id, &self.run.state.root, result.map(|_| None)),
            }
        }
    }

    /// Archives what an undone restore brought back and, with `--replace`, what is in the way. Returns whether it did.
    fn put_away(&mut self, inventory: &Inventory, catalogues: &mut [Catalogue], request: &mut Request) -> bool {
        let mut candidates = Vec::new();
        let candidate = |store, what| Candidate { store, what, cutoff: Time(i64::MAX) };
        for moved in &request.returned {
            let path = inventory.state.root.join(&moved.path);
            let found = inventory.stores.iter().find_map(|store| {
                let session = store
                    .find(&path.to_string_lossy())
                    .or_else(|| store.find(&moved.id).filter(|_| store.path == path && !moved.is_leftover));
                let leftover = || store.leftovers.iter().find(|file| file.path == path).map(What::Leftover);
                let entry = || {
                    store
                        .unfiled
                        .iter()
                        .find(|entry| store.files().is_some() && store.path == path && entry.session_id == moved.id)
                        .map(What::Entry)
                };
                let traces = || (store.path == path && moved.is_leftover).then(|| What::Traces(moved.id.clone(), 0));
                Some(candidate(store, session.map(What::Session).or_else(leftover).or_else(entry).or_else(traces)?))
            });
            match found {
                Some(found) => candidates.push(found),
                None => self.report.already(&moved.agent, &moved.id, &path),
            }
        }
        let undone = candidates.len();
        let mut in_the_way = |&Archived { catalogue, item }: &Archived| {
            let item = &catalogues[catalogue].items[item];
            let Ok(store) = undo::home_of(item, inventory) else { return false };
            let successors: Vec<_> = undo::successors(item, store, inventory)
                .filter(|session| !restore::is_in_place(inventory, item, store, session))
                .collect();
            let is_taken = |session| {
                candidates
                    .iter()
                    .any(|known| matches!(known.what, What::Session(known) if std::ptr::eq(known, session)))
            };
            let others: Vec<_> = successors.iter().filter(|session| !is_taken(**session)).collect();
            let makes_way = !successors.is_empty() && (self.replaces || others.is_empty());
            candidates.extend(
                others.into_iter().filter(|_| self.replaces).map(|session| candidate(store, What::Session(session))),
            );
            if makes_way && self.run.dry_run {
                self.report.note(&item.agent, &item.id, &catalogues[catalogue].folder, Ok(None));
            }
            makes_way
        };
        // A dry run makes no way, so it must not then find the way blocked.
        request.archived.retain(|archived| !(in_the_way(archived) && self.run.dry_run));
        self.archive(inventory, &candidates, undone, catalogues)
    }

    /// The first `undone` candidates are going back to the archive; the others make way.
    fn archive(
        &mut self,
        inventory: &Inventory,
        candidates: &[Candidate],
        undone: usize,
        catalogues: &mut [Catalogue],
    ) -> bool {
        let results = apply::archive::archive(self.run, inventory, candidates, true, &ProgressBar::hidden());
        for (at, (candidate, result)) in candidates.iter().zip(results).enumerate() {
            let reason = if at < undone { "back in the archive" } else { "archived to make way" };
            if at < undone || result.is_err() {
                self.report.note(
                    candidate.agent(),
                    candidate.id(),
                    candidate.path(),
                    result.map(|_| Some(reason.to_owned())),
                );
            } else {
                self.report.displaced.push(candidate.id().to_owned());
            }
        }
        for catalogue in catalogues.iter_mut().filter(|_| !candidates.is_empty()) {
            match Catalogue::read(&catalogue.folder) {
                Ok(now) => catalogue.catch_up(now),
                Err(problem) => self.report.errors.push(problem),
            }
        }
        !candidates.is_empty()
    }

    fn bring_back(&mut self, inventory: &Inventory, catalogues: &mut [Catalogue], archived: &[Archived]) -> bool {
        for (at, catalogue) in catalogues.iter_mut().enumerate() {
            let numbers: Vec<_> =
                archived.iter().filter(|archived| archived.catalogue == at).map(|archived| archived.item).collect();
            let (numbers, back): (Vec<_>, Vec<_>) =
                numbers.into_iter().partition(|&number| catalogue.items[number].is_archived());
            back.iter()
                .map(|&number| &catalogue.items[number])
                .for_each(|item| self.report.already(&item.agent, &item.id, &catalogue.folder));
            let sources: Vec<_> = numbers
                .iter()
                .map(|&number| catalogue.folder.join(catalogue.items[number].file_names().next().unwrap_or_default()))
                .collect();
            let results = restore::from_catalogue(self.run, inventory, catalogue, &numbers, Purpose::Restore);
            for ((number, source), result) in numbers.into_iter().zip(sources).zip(results) {
                let item = &catalogue.items[number];
                let is_keyless = item.keys.is_empty() && item.leftover.is_none();
                self.report.note(
                    &item.agent,
                    &item.id,
                    &source,
                    result.map(|()| is_keyless.then(|| "no chat's key names it".to_owned())),
                );
            }
        }
        !archived.is_empty()
    }

    fn undo_file(&mut self, change: &FileChange) {
        let (state, path) = (&self.run.state, self.run.state.root.join(&change.path));
        let result = replace_file(self.run, &change.agent, &path, |current| match current.map(Digest::of) {
            now if now == change.after => {
                change.before.as_ref().map(|backup| Ok(backup.unpacked(state)?.to_vec())).transpose()
            }
            now if now == change.before.as_ref().map(|backup| backup.content) => Ok(current.map(<[u8]>::to_vec)),
            _ => Err(Problem::new(&path, "it has been written since, so it stays as it is")
                .hint("`zstd -dc` prints its backup")
                .needing_attention()),
        });
        let source = change.before.as_ref().map_or(path.clone(), |backup| state.root.join(&backup.path));
        match result {
            Ok(false) => self.report.already(&change.agent, name_of(&path), &source),
            result => self.report.note(&change.agent, name_of(&path), &source, result.map(|_| None)),
        }
    }
}
