//! Undoes rewrites of a transcript, one after another, keeping the messages that arrived since.
use std::path::Component;

use super::{Restorer, archives::displaced_by};
use crate::{
    apply::{
        archive::restore,
        rewrite::{self, Desk, Proposal},
    },
    error::{At, Problem, Result},
    history::{
        Backup, Digest, Rewrite,
        catalogue::{Catalogue, Item, Role, Saved},
        packs,
    },
    plan::{
        entry::{self, EntryEdit},
        merge, undo,
    },
    report::progress,
    state::State,
    store::{Bytes, FileKind, Inventory, Spool, StoreKind, files, select::Selected},
    text,
    transcript::{Form, Transcript},
};

/// A transcript on its way back.
enum Content<'a> {
    Current(&'a [u8]),
    /// Not unpacked until it is needed.
    Backup(&'a Backup),
    Merged(Bytes),
}

struct Rewound<'a> {
    content: Content<'a>,
    digest: Digest,
    /// Messages that arrived after the oldest of the changes.
    arrivals: Option<usize>,
    /// Something else has rewritten it since, not just added to it.
    was_edited: bool,
}

/// `None` where the transcript has become another conversation.
fn rewound<'a>(state: &State, current: &'a [u8], chain: &[&'a Rewrite]) -> Result<Option<Rewound<'a>>> {
    let mut now =
        Rewound { content: Content::Current(current), digest: Digest::of(current), arrivals: None, was_edited: false };
    for change in chain {
        let (before, after) = (change.backup.content, change.after);
        let exact = Rewound {
            content: Content::Backup(&change.backup),
            digest: before,
            arrivals: None,
            was_edited: now.was_edited,
        };
        if now.digest == after {
            now = exact;
            continue;
        }
        let unpacked;
        let bytes = match &now.content {
            Content::Current(bytes) => *bytes,
            Content::Merged(bytes) => bytes,
            Content::Backup(backup) => {
                unpacked = backup.unpacked(state)?;
                &unpacked
            }
        };
        // A run that was killed may have recorded a change and never made it.
        let has_only_grown = after.starts(bytes);
        if now.digest == before || (before.starts(bytes) && !has_only_grown) {
            continue;
        }
        let transcript = Transcript::read(bytes)?;
        let Some(arrivals) =
            merge::arrivals(&transcript, &change.written).filter(|_| transcript.session_id() == change.header_id)
        else {
            return Ok(None);
        };
        let is_array = transcript.form == Form::Array;
        let was_edited = now.was_edited || (!has_only_grown && !is_array && matches!(now.content, Content::Current(_)));
        // Around an array there can be other fields, which stay as they are now.
        if arrivals.is_empty() && !is_array {
            now = Rewound { was_edited, ..exact };
            continue;
        }
        let messages = arrivals.iter().filter(|&&index| transcript.records[index].is_message()).count();
        let old = change.backup.unpacked(state)?;
        let merged = Transcript::read(&old).map(|old| merge::merged(&old, &transcript, arrivals))?;
        let merged =
            Spool::filled(|spool| merged.write_to(spool)).at(std::env::temp_dir(), "write a temporary file")?;
        now = Rewound {
            digest: Digest::of(&merged),
            content: Content::Merged(merged),
            arrivals: Some(messages),
            was_edited,
        };
    }
    Ok(Some(now))
}

impl Rewound<'_> {
    fn write(&self, state: &State, out: rewrite::Out) -> Result<()> {
        match &self.content {
            Content::Backup(backup) => backup.unpack(state, out),
            Content::Current(bytes) => out.write_all(bytes).at("", "write the restored transcript"),
            Content::Merged(bytes) => out.write_all(bytes).at("", "write the restored transcript"),
        }
    }

    fn remark(&self) -> Option<String> {
        let kept = self
            .arrivals
            .filter(|&messages| messages > 0)
            .map(|messages| format!("kept {} that arrived since", text::plural(messages, "message")));
        let edited =
            self.was_edited.then(|| "edits made since to older records are only in this run's backup".to_owned());
        kept.into_iter().chain(edited).reduce(|first, second| format!("{first}; {second}"))
    }
}

/// `None` where the transcript has become another conversation; else a remark for the report.
fn propose(state: &State, chain: &[&Rewrite], desk: &mut Desk) -> Result<Option<Option<String>>> {
    let current = desk.original();
    let Some(rewound) = rewound(state, current, chain)? else { return Ok(None) };
    let entries: Vec<_> = chain.iter().flat_map(|change| change.entries.iter().cloned()).collect();
    // A killed run may have changed the entries alone.
    let is_half_made = matches!(rewound.content, Content::Current(bytes) if Digest::of(bytes) == chain[0].backup.content)
        && entries.iter().any(|entry| entry.after != Digest::of(entry.before.as_bytes()));
    if rewound.digest != Digest::of(current) || is_half_made {
        desk.propose(Proposal {
            write: &|out| rewound.write(state, out),
            check: &|_| Ok(()),
            entries: if rewound.arrivals.is_some() { EntryEdit::ClearCounters } else { EntryEdit::Undo(entries) },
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
    pub(super) fn rewind(&mut self, mut inventory: Inventory, catalogues: &[Catalogue], chains: &[Vec<&Rewrite>]) {
        let state = self.run.state.clone();
        // A transcript that was named by its path is in no store.
        for change in chains.iter().map(|chain| chain[0]).filter(|change| change.store == StoreKind::File) {
            let path = state.root.join(&change.path);
            if undo::session_of(change, &inventory).is_none()
                && path.is_file()
                && !change.path.components().any(|part| part == Component::ParentDir)
            {
                self.report.errors.extend(inventory.add_named(&path).err());
            }
        }
        let (mut targets, mut found, mut moved_on) = (Vec::new(), Vec::new(), Vec::new());
        for chain in chains {
            match undo::session_of(chain[0], &inventory) {
                Some((store, _)) if store.is_superseded => self.note(chain, Err(undo::moved_to_sqlite())),
                Some((store, session)) => {
                    targets.push(Selected { inventory: &inventory, store, session, is_named: true });
                    found.push(chain);
                }
                None if self.report.has_row(&chain[0].id) => {}
                None => moved_on.push(chain),
            }
        }

        let bar = progress::bytes("restoring", targets.iter().map(|one| one.session.bytes).sum(), &self.call.global);
        let grown = |number: usize| oldest(found[number]).backup.content.bytes;
        let outcomes = rewrite::rewrite_growing(self.run, &targets, grown, &bar, |number, _, desk| {
            propose(&state, found[number], desk)
        });
        drop(bar);
        for (chain, outcome) in found.into_iter().zip(outcomes) {
            match outcome.result {
                Ok((None, _)) => moved_on.push(chain),
                Ok((Some(_), None)) => {
                    self.report.already(&chain[0].agent, &chain[0].id, &state.root.join(&oldest(chain).backup.path))
                }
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
        self.report.forget_success(&chain[0].id);
        self.report.note(&chain[0].agent, &chain[0].id, &self.run.state.root.join(&oldest(chain).backup.path), result);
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
        let in_the_way = if self.replaces { displaced_by(&item, &inventory) } else { Vec::new() };
        if !in_the_way.is_empty() {
            self.displace(&inventory, &in_the_way);
            if self.run.dry_run {
                return (inventory, Ok(remark));
            }
            inventory = self.call.list_again(inventory);
        }
        let result = restore::from_backup(self.run, &inventory, &item, transcript, saved).map(|()| remark);
        (self.call.list_again(inventory), result)
    }

    fn as_item(
        &self,
        inventory: &Inventory,
        catalogues: &[Catalogue],
        chain: &[&Rewrite],
    ) -> Result<(Item, Bytes, Saved, Option<String>)> {
        let (state, change) = (&self.run.state, oldest(chain));
        let retired = later_forms(change, inventory, catalogues)?;
        let merged = retired.iter().find_map(|later| rewound(state, later, chain).transpose()).transpose()?;
        let whole = merged.unwrap_or(Rewound {
            content: Content::Backup(&change.backup),
            digest: change.backup.content,
            arrivals: None,
            was_edited: false,
        });
        let mut spool = Spool::default();
        whole.write(state, &mut spool)?;
        let transcript = spool.finish().at(std::env::temp_dir(), "write a temporary file")?;

        let saved_entry = |key: &String| {
            let before = change
                .entries
                .iter()
                .find(|entry| entry.key == *key)
                .map(|entry| entry::without_counters(&entry.before));
            let json = before.unwrap_or_else(|| serde_json::json!({ "sessionId": change.id }).to_string());
            Ok((
                key.clone(),
                crate::json::Raw::from_string(json).map_err(|_| Problem::new("", "its recorded entry is damaged"))?,
            ))
        };
        let saved = Saved { entries: change.keys.iter().map(saved_entry).collect::<Result<_>>()?, rows: Vec::new() };
        Ok((Item::of_backup(change, whole.digest), transcript, saved, whole.remark()))
    }
}

/// Where a session that has left its place may lie with what arrived since, newest first:
/// under another name after a reset or a delete, or in the archive.
fn later_forms(change: &Rewrite, inventory: &Inventory, catalogues: &[Catalogue]) -> Result<Vec<Bytes>> {
    let is_retired = |kind, name: &str| {
        matches!(kind, FileKind::Reset | FileKind::Deleted) && name.starts_with(files::name_of(&change.path))
    };
    let on_disk = inventory
        .stores
        .iter()
        .flat_map(|store| &store.leftovers)
        .rev()
        .filter(|file| is_retired(file.kind, file.name()));
    let mut forms = on_disk.map(|file| Ok(files::read(&file.path)?.transcript)).collect::<Result<Vec<_>>>()?;
    for catalogue in catalogues {
        let is_it = |item: &&Item| item.leftover.map_or(item.id == change.id, |kind| is_retired(kind, &item.id));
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
                .find(|(part, _)| part.role == Role::Main)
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
