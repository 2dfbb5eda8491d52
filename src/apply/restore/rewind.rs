//! Undoes rewrites of a transcript, one after another, keeping the messages that arrived since.
use std::{io::Write, path::Component};

use super::{Restorer, archives::displaced_by, outcomes::Undone, unarchive};
use crate::{
    apply::rewrite::{self, Out, Proposal, ProposalSink},
    history::{
        Checksum, Rewrite,
        backups::Reader,
        catalogue::Catalogue,
        item::{Item, Saved},
        packs,
    },
    openclaw::{
        inventory::Inventory,
        select::Selected,
        state::State,
        store::{FileKind, export::PartRole, files},
    },
    plan::{
        entry::{self, EntryEdit},
        restore::{
            rewind::{Rewound, RewoundContent, rewound},
            undo,
        },
    },
    support::{
        bytes::Bytes,
        error::{At, Result},
        paths::name_of,
        spool::{Spool, in_spool},
    },
    transcript::Transcript,
};

fn write(rewound: &Rewound, state: &State, out: Out) -> Result<()> {
    let bytes: &[u8] = match &rewound.content {
        RewoundContent::Backup(backup) => return backup.unpack(state, out),
        RewoundContent::Current(bytes) => bytes,
        RewoundContent::Merged(bytes) => bytes,
    };
    out.write_all(bytes).at("", "write the restored transcript")
}

/// `None` where the transcript has become another conversation.
fn propose(
    state: &State,
    chain: &[&Rewrite],
    transcript: &Transcript,
    sink: &mut ProposalSink,
) -> Result<Option<Undone>> {
    let current = sink.original();
    let Some(rewound) = rewound((current, transcript), chain, |backups| {
        Reader::all(state, backups)
    })?
    else {
        return Ok(None);
    };
    let entries: Vec<_> = chain
        .iter()
        .flat_map(|change| change.entries.iter().cloned())
        .collect();
    // A killed run may have changed the entries alone.
    let is_half_made = matches!(rewound.content, RewoundContent::Current(bytes) if Checksum::of(bytes) == chain[0].backup.content)
        && entries
            .iter()
            .any(|entry| entry.after != Checksum::of(entry.before.as_bytes()));
    if rewound.digest == Checksum::of(current) && !is_half_made {
        return Ok(Some(Undone::Already));
    }
    sink.undoes = Some(oldest(chain).backup.run().to_owned());
    sink.propose(Proposal {
        write: &|out| write(&rewound, state, out),
        check: &|_| Ok(()),
        entries: if rewound.arrivals.is_some() {
            EntryEdit::ClearCounters
        } else {
            EntryEdit::Undo(entries)
        },
        old_rows: old_rows(state, chain)?,
    })?;
    let redone = oldest(chain)
        .undoes
        .as_ref()
        .map(|run| format!("this undoes an earlier restore, so run {run} is in force again"));
    let remarks = redone.into_iter().chain(rewound.remark());
    Ok(Some(Undone::Now(
        remarks.reduce(|first, second| format!("{first}; {second}")),
    )))
}

/// In one piece, since there may be too many to hold in memory.
fn old_rows(state: &State, chain: &[&Rewrite]) -> Result<Vec<Bytes>> {
    let backups: Vec<_> = chain
        .iter()
        .rev()
        .filter_map(|change| change.rows.as_ref())
        .collect();
    if backups.is_empty() {
        return Ok(Vec::new());
    }
    let mut contents = Reader::all(state, backups);
    Ok(vec![Spool::of(|spool| {
        contents.try_for_each(|rows| in_spool(spool.write_all(&rows?)))
    })?])
}

impl Restorer<'_> {
    pub(super) fn rewind(
        &mut self,
        inventory: &mut Inventory,
        catalogues: &[Catalogue],
        chains: &[Vec<&Rewrite>],
    ) {
        let state = &self.run.state;
        // A transcript that was named by its path is in no store.
        for change in chains.iter().map(|chain| chain[0]) {
            let path = state.root.join(&change.path);
            if undo::session_of(change, inventory).is_none()
                && change.is_of_a_file()
                && path.is_file()
                && !change
                    .path
                    .components()
                    .any(|part| part == Component::ParentDir)
            {
                self.outcomes
                    .errors
                    .extend(inventory.add_named(&path).err());
            }
        }
        let mut targets = Vec::new();
        let mut found = Vec::new();
        let mut moved_on = Vec::new();
        for chain in chains {
            match undo::session_of(chain[0], inventory) {
                Some((store, _)) if store.is_superseded => {
                    self.note(chain, Err(undo::moved_to_sqlite()))
                }
                Some((store, session)) => {
                    targets.push(Selected {
                        inventory,
                        store,
                        session,
                        is_named: true,
                    });
                    found.push(chain);
                }
                None if self
                    .outcomes
                    .row_of(&chain[0].agent, &chain[0].id)
                    .is_some() => {}
                None => moved_on.push(chain),
            }
        }
        let outcomes = rewrite::rewrite(
            self.run,
            &targets,
            |number| oldest(found[number]).backup.content.bytes,
            &(self.progress)(targets.iter().map(|one| one.session.bytes).sum()),
            |number, transcript, sink| propose(state, found[number], transcript, sink),
        );
        for (chain, outcome) in found.into_iter().zip(outcomes) {
            match outcome.result.map(|(undone, _)| undone).transpose() {
                Some(undone) => self.note(chain, undone),
                None => moved_on.push(chain),
            }
        }
        for chain in moved_on {
            let undone = self.reinstate(inventory, catalogues, chain);
            self.note(chain, undone);
        }
    }

    fn note(&mut self, chain: &[&Rewrite], undone: Result<Undone>) {
        let change = oldest(chain);
        self.outcomes.note_further(
            &change.agent,
            &change.id,
            &change.backup.file(&self.run.state),
            undone,
        );
    }

    /// For a session that is no longer in its place: it comes back like an archived one.
    fn reinstate(
        &mut self,
        inventory: &mut Inventory,
        catalogues: &[Catalogue],
        chain: &[&Rewrite],
    ) -> Result<Undone> {
        let state = &self.run.state;
        let change = oldest(chain);
        let retired = later_forms(change, inventory, catalogues)?;
        let mut whole = Rewound::to(&change.backup);
        for later in &retired {
            if let Some(merged) = rewound((later, &Transcript::read(later)?), chain, |backups| {
                Reader::all(state, backups)
            })? {
                whole = merged;
                break;
            }
        }
        let transcript = Spool::of(|spool| write(&whole, state, spool))?;
        let item = Item::of_backup(change, whole.digest);
        let mut saved = Saved::default();
        for key in &change.keys {
            let json = match change.entries.iter().find(|entry| entry.key == *key) {
                Some(recorded) => entry::without_counters(&recorded.before),
                None => serde_json::json!({ "sessionId": change.id }).to_string(),
            };
            saved.add(key, json)?;
        }
        let undone = Undone::Now(whole.remark());
        let in_the_way = if self.replaces {
            displaced_by(&item, inventory)
        } else {
            Vec::new()
        };
        if !in_the_way.is_empty() {
            self.displace(inventory, &in_the_way);
            if self.run.dry_run {
                return Ok(undone);
            }
            inventory.list_again();
        }
        unarchive::from_backup(self.run, inventory, &item, transcript, saved)?;
        inventory.list_again();
        Ok(undone)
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
    let mut forms = Vec::new();
    for file in inventory
        .stores
        .iter()
        .flat_map(|store| &store.leftovers)
        .rev()
    {
        if is_retired(file.kind, file.name()) {
            forms.push(files::read(&file.path)?.transcript);
        }
    }
    for catalogue in catalogues {
        let mut items: Vec<_> = catalogue
            .items
            .iter()
            .rev()
            .filter(|item| item.is_archived() && item.agent == change.agent)
            .collect();
        items.retain(|item| {
            item.leftover
                .map_or(item.id == change.id, |kind| is_retired(kind, &item.id))
        });
        for main in packs::read_each(catalogue, &items, |at, mut parts| {
            Ok(items[at]
                .position_of(PartRole::Main)
                .map(|main| parts.swap_remove(main)))
        }) {
            forms.extend(main?);
        }
    }
    Ok(forms)
}

pub fn oldest<'a>(chain: &[&'a Rewrite]) -> &'a Rewrite {
    chain[chain.len() - 1]
}
