//! Undoes recorded changes: what came back from an archive returns there, what
//! was archived comes back, and then rewrites are undone.
mod archives;
pub mod copy;
pub mod outcomes;
mod returning;
mod rewind;
pub mod unarchive;

use foldhash::HashSet;
use indicatif::ProgressBar;
use outcomes::{Outcomes, Undone};

use super::{
    isolate,
    replace::{replace_file, replace_index},
    run::Run,
};
use crate::{
    history::{Checksum, FileChange, catalogue::Catalogue},
    openclaw::inventory::Inventory,
    plan::restore::{index, request::RestoreRequest},
    support::{error::Problem, paths::name_of},
};

pub struct Restorer<'r> {
    pub run: &'r Run,
    /// `--replace`
    pub replaces: bool,
    pub outcomes: &'r mut Outcomes,
    /// Makes a progress bar for so many bytes.
    pub progress: &'r dyn Fn(u64) -> ProgressBar,
}

impl Restorer<'_> {
    pub fn restore(
        &mut self,
        inventory: &mut Inventory,
        catalogues: &mut [Catalogue],
        mut request: RestoreRequest,
    ) {
        self.outcomes.begin_state_folder();
        let wanted: HashSet<_> = request.archived.iter().copied().collect();
        self.outcomes
            .errors
            .extend(unarchive::settle(self.run, inventory, catalogues, &wanted));
        request.add_archived_since(inventory, catalogues);
        if !request.returned.is_empty() {
            self.put_away(inventory, catalogues, &request.returned);
            inventory.list_again();
        }
        // In a dry run, what would have been put away is still in the way.
        if self.replaces || (self.run.dry_run && !request.returned.is_empty()) {
            request.archived = self.make_way(inventory, catalogues, request.archived);
            inventory.list_again();
        }
        // So that writing a catalogue loses none of the items that it has just gained.
        if self.run.has_changed_anything()
            && let Err(problem) = catalogues.iter_mut().try_for_each(Catalogue::catch_up)
        {
            return self.outcomes.errors.push(problem);
        }
        self.bring_back(inventory, catalogues, &request);
        self.note_unlisted(inventory, &request.unlisted);
        request
            .files_after
            .iter()
            .for_each(|change| self.undo_file(inventory, change));
        if !request.rewrites.is_empty() {
            if !request.archived.is_empty() || !request.files_after.is_empty() {
                inventory.list_again();
            }
            self.rewind(inventory, catalogues, &request.rewrites);
        }
        request
            .files_before
            .iter()
            .for_each(|change| self.undo_file(inventory, change));
        for job in request.jobs {
            let undone = isolate::undo(self.run, job, &inventory.env).map(Undone::if_changed);
            self.outcomes
                .note(&job.agent, &job.id, &self.run.state.root, undone);
        }
    }

    fn undo_file(&mut self, inventory: &Inventory, change: &FileChange) {
        let state = &self.run.state;
        let path = state.root.join(&change.path);
        let plan = |current: Option<&[u8]>| {
            let now = current.map(Checksum::of);
            if now == change.before.as_ref().map(|backup| backup.content) {
                return Ok(current.map(<[u8]>::to_vec));
            }
            let before = change
                .before
                .as_ref()
                .map(|backup| backup.unpacked(state))
                .transpose()?;
            if now == change.after {
                return Ok(before.map(|bytes| bytes.to_vec()));
            }
            if let (Some(before), Some(written), Some(current)) = (before, &change.written, current)
                && let Some(undone) = index::undone(&before, &written.unpacked(state)?, current)
            {
                return Ok(Some(undone));
            }
            Err(
                Problem::new(&path, "it has been written since, so it stays as it is")
                    .hint("`zstd -dc` prints its backup")
                    .needing_attention(),
            )
        };
        let result = match change.written {
            Some(_) => replace_index(self.run, inventory, &change.agent, &path, &plan),
            None => replace_file(self.run, &change.agent, &path, &plan),
        };
        let source = state.root.join(
            change
                .before
                .as_ref()
                .map_or(&change.path, |backup| &backup.path),
        );
        self.outcomes.note(
            &change.agent,
            name_of(&path),
            &source,
            result.map(Undone::if_changed),
        );
    }
}
