//! Undoes rewrites of a transcript, one after another, keeping the messages that arrived since.
use std::path::Component;

use super::{Restorer, archives::displaced_by};
use crate::{
    apply::{
        archive::restore,
        rewrite::{self, Proposal, ProposalSink},
    },
    history::{
        Digest, Rewrite,
        catalogue::Catalogue,
        item::{Item, PartRole, Saved},
        packs,
    },
    openclaw::{
        inventory::Inventory,
        select::Selected,
        state::State,
        store::{FileKind, StoreKind, files},
    },
    plan::{
        entry::{self, EntryEdit},
        restore::{
            rewind::{Rewound, RewoundContent, rewound},
            undo,
        },
    },
    report::progress,
    support::{
        bytes::Bytes,
        error::{At, Problem, Result},
        paths::name_of,
        spool::Spool,
    },
    transcript::Transcript,
};

fn write(rewound: &Rewound, state: &State, out: rewrite::Out) -> Result<()> {
    match &rewound.content {
        RewoundContent::Backup(backup) => backup.unpack(state, out),
        RewoundContent::Current(bytes) => {
            out.write_all(bytes).at("", "write the restored transcript")
        }
        RewoundContent::Merged(bytes) => {
            out.write_all(bytes).at("", "write the restored transcript")
        }
    }
}

/// `None` where the transcript has become another conversation; else a remark for the report.
fn propose(
    state: &State,
    chain: &[&Rewrite],
    transcript: &Transcript,
    sink: &mut ProposalSink,
) -> Result<Option<Option<String>>> {
    let current = sink.original();
    let Some(rewound) = rewound((current, transcript), chain, |backup| {
        backup.unpacked(state)
    })?
    else {
        return Ok(None);
    };
    let entries: Vec<_> = chain
        .iter()
        .flat_map(|change| change.entries.iter().cloned())
        .collect();
    // A killed run may have changed the entries alone.
    let is_half_made = matches!(rewound.content, RewoundContent::Current(bytes) if Digest::of(bytes) == chain[0].backup.content)
        && entries
            .iter()
            .any(|entry| entry.after != Digest::of(entry.before.as_bytes()));
    if rewound.digest != Digest::of(current) || is_half_made {
        sink.propose(Proposal {
            write: &|out| write(&rewound, state, out),
            check: &|_| Ok(()),
            entries: if rewound.arrivals.is_some() {
                EntryEdit::ClearCounters
            } else {
                EntryEdit::Undo(entries)
            },
            old_rows: chain
                .iter()
                .rev()
                .filter_map(|change| change.rows.as_ref())
                .map(|rows| rows.unpacked(state))
                .collect::<Result<_>>()?,
        })?;
    }
    Ok(Some(rewound.remark()))
}

impl Restorer<'_> {
    pub(super) fn rewind(
        &mut self,
        mut inventory: Inventory,
        catalogues: &[Catalogue],
        chains: &[Vec<&Rewrite>],
    ) {
        let state = self.run.state.clone();
        // A transcript that was named by its path is in no store.
        for change in chains
            .iter()
            .map(|chain| chain[0])
            .filter(|change| change.store == StoreKind::File)
        {
            let path = state.root.join(&change.path);
            if undo::session_of(change, &inventory).is_none()
                && path.is_file()
                && !change
                    .path
                    .components()
                    .any(|part| part == Component::ParentDir)
            {
                self.report.errors.extend(inventory.add_named(&path).err());
            }
        }
        let (mut targets, mut found, mut moved_on) = (Vec::new(), Vec::new(), Vec::new());
        for chain in chains {
            match undo::session_of(chain[0], &inventory) {
                Some((store, _)) if store.is_superseded => {
                    self.note(chain, Err(undo::moved_to_sqlite()))
                }
                Some((store, session)) => {
                    targets.push(Selected {
                        inventory: &inventory,
                        store,
                        session,
                        is_named: true,
                    });
                    found.push(chain);
                }
                None if self.report.row_of(&chain[0].id).is_some() => {}
                None => moved_on.push(chain),
            }
        }

        let bar = progress::bytes(
            "restoring",
            targets.iter().map(|one| one.session.bytes).sum(),
            &self.call.global,
        );
        let grown = |number: usize| oldest(found[number]).backup.content.bytes;
        let outcomes = rewrite::rewrite(
            self.run,
            &targets,
            grown,
            &bar,
            |number, transcript, sink| propose(&state, found[number], transcript, sink),
        );
        drop(bar);
        for (chain, outcome) in found.into_iter().zip(outcomes) {
            match outcome.result {
                Ok((None, _)) => moved_on.push(chain),
                Ok((Some(_), None)) => self.report.already(
                    &chain[0].agent,
                    &chain[0].id,
                    &state.root.join(&oldest(chain).backup.path),
                ),
                result => self.note(chain, result.map(|(remark, _)| remark.flatten())),
            }
        }
        for chain in moved_on {
            let result;
            (inventory, result) = self.reinstate(inventory, catalogues, chain);
            self.note(chain, result);
        }
    }

    fn note(&mut self, chain: &[&Rewrite], result: Result<Option<String>>) {
        self.report.note_further(
            &chain[0].agent,
            &chain[0].id,
            &self.run.state.root.join(&oldest(chain).backup.path),
            result,
        );
    }

    /// For a session that is no longer in its place: it comes back like an archived one.
    fn reinstate(
        &mut self,
        mut inventory: Inventory,
        catalogues: &[Catalogue],
        chain: &[&Rewrite],
    ) -> (Inventory, Result<Option<String>>) {
        let (item, transcript, saved, remark) = match self.as_item(&inventory, catalogues, chain) {
            Ok(whole) => whole,
            Err(problem) => return (inventory, Err(problem)),
        };
        let in_the_way = if self.replaces {
            displaced_by(&item, &inventory)
        } else {
            Vec::new()
        };
        if !in_the_way.is_empty() {
            self.displace(&inventory, &in_the_way);
            if self.run.dry_run {
                return (inventory, Ok(remark));
            }
            inventory = self.call.list_again(inventory);
        }
        match restore::from_backup(self.run, &inventory, &item, transcript, saved) {
            Err(problem) if !problem.is_failure() => (inventory, Err(problem)),
            result => (self.call.list_again(inventory), result.map(|()| remark)),
        }
    }

    fn as_item(
        &self,
        inventory: &Inventory,
        catalogues: &[Catalogue],
        chain: &[&Rewrite],
    ) -> Result<(Item, Bytes, Saved, Option<String>)> {
        let (state, change) = (&self.run.state, oldest(chain));
        let retired = later_forms(change, inventory, catalogues)?;
        let from = |later| {
            rewound((later, &Transcript::read(later)?), chain, |backup| {
                backup.unpacked(state)
            })
        };
        let merged = retired
            .iter()
            .find_map(|later| from(&**later).transpose())
            .transpose()?;
        let whole = merged.unwrap_or(Rewound::to(&change.backup));
        let transcript = Spool::of(|spool| write(&whole, state, spool))?;
        let saved_entry = |key: &String| {
            let before = change
                .entries
                .iter()
                .find(|entry| entry.key == *key)
                .map(|entry| entry::without_counters(&entry.before));
            let json =
                before.unwrap_or_else(|| serde_json::json!({ "sessionId": change.id }).to_string());
            Ok((
                key.clone(),
                serde_json::value::RawValue::from_string(json)
                    .map_err(|_| Problem::new("", "its recorded entry is damaged"))?,
            ))
        };
        let saved = Saved {
            entries: change.keys.iter().map(saved_entry).collect::<Result<_>>()?,
            rows: Vec::new(),
        };
        Ok((
            Item::of_backup(change, whole.digest),
            transcript,
            saved,
            whole.remark(),
        ))
    }
}

/// Where a session that has left its place may lie with what arrived since, newest first:
/// under another name after a reset or a delete, or in the archive.
fn later_forms(
    change: &Rewrite,
    inventory: &Inventory,
    catalogues: &[Catalogue],
) -> Result<Vec<Bytes>> {
    let is_retired = |kind, name: &str| {
        matches!(kind, FileKind::Reset | FileKind::Deleted)
            && name.starts_with(name_of(&change.path))
    };
    let on_disk = inventory
        .stores
        .iter()
        .flat_map(|store| &store.leftovers)
        .rev()
        .filter(|file| is_retired(file.kind, file.name()));
    let mut forms = on_disk
        .map(|file| Ok(files::read(&file.path)?.transcript))
        .collect::<Result<Vec<_>>>()?;
    for catalogue in catalogues {
        let is_it = |item: &&Item| {
            item.leftover
                .map_or(item.id == change.id, |kind| is_retired(kind, &item.id))
        };
        let items: Vec<_> = catalogue
            .items
            .iter()
            .rev()
            .filter(|item| item.is_archived() && item.agent == change.agent)
            .filter(is_it)
            .collect();
        let main = |at: usize, contents: Vec<Bytes>| {
            Ok(items[at]
                .parts
                .iter()
                .zip(contents)
                .find(|(part, _)| part.role == PartRole::Main)
                .map(|(_, content)| content))
        };
        for content in packs::read_each(catalogue, &items, main) {
            forms.extend(content?);
        }
    }
    Ok(forms)
}

pub fn oldest<'a>(chain: &[&'a Rewrite]) -> &'a Rewrite {
    chain[chain.len() - 1]
}
