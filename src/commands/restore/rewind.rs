//! Undoes rewrites of a transcript, one after another, keeping the messages that arrived since.
use std::path::Component;

use super::Restorer;
use crate::{
    apply::{
        archive::restore,
        rewrite::{self, Desk, Proposal},
    },
    error::{At, Problem, Result},
    history::{
        Backup, Digest, Rewrite,
        catalogue::{Item, Saved},
    },
    plan::{
        archive::{Candidate, What},
        entry::{self, EntryEdit},
        merge, undo,
    },
    report::progress,
    state::State,
    store::{Bytes, FileKind, Inventory, Spool, StoreKind, files, select::Selected},
    text,
    time::Time,
    transcript::Transcript,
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
}

/// `None` where the transcript has become another conversation.
fn rewound<'a>(state: &State, current: &'a [u8], chain: &[&'a Rewrite]) -> Result<Option<Rewound<'a>>> {
    let mut now = Rewound { content: Content::Current(current), digest: Digest::of(current), arrivals: None };
    for change in chain {
        let (before, after) = (change.backup.content, change.after);
        let exact = Rewound { content: Content::Backup(&change.backup), digest: before, arrivals: None };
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
        if before.starts(bytes) && !(after.bytes > before.bytes && after.starts(bytes)) {
            continue;
        }
        let transcript = Transcript::read(bytes)?;
        let Some(arrivals) =
            merge::arrivals(&transcript, &change.written).filter(|_| transcript.session_id() == change.header_id)
        else {
            return Ok(None);
        };
        if arrivals.is_empty() {
            now = exact;
            continue;
        }
        let messages = arrivals.iter().filter(|&&index| transcript.records[index].is_message()).count();
        let old = change.backup.unpacked(state)?;
        let merged = Transcript::read(&old).map(|old| merge::merged(&old, &transcript, arrivals))?;
        let merged =
            Spool::filled(|spool| merged.write_to(spool)).at(std::env::temp_dir(), "write a temporary file")?;
        now = Rewound { digest: Digest::of(&merged), content: Content::Merged(merged), arrivals: Some(messages) };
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
        self.arrivals
            .filter(|&messages| messages > 0)
            .map(|messages| format!("kept {} that arrived since", text::plural(messages, "message")))
    }
}

/// `None` where the transcript has become another conversation; else a remark for the report.
fn propose(state: &State, chain: &[&Rewrite], desk: &mut Desk) -> Result<Option<Option<String>>> {
    let current = desk.original();
    let Some(rewound) = rewound(state, current, chain)? else { return Ok(None) };
    let entries: Vec<_> = chain.iter().flat_map(|change| change.entries.iter().cloned()).collect();
    // A killed run may have changed the entries alone.
    let is_half_made = matches!(rewound.content, Content::Current(bytes) if Digest::of(bytes) == chain[0].backup.content)
        && !entries.is_empty();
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
    pub(super) fn rewind(&mut self, mut inventory: Inventory, chains: &[Vec<&Rewrite>]) {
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
        let outcomes =
            rewrite::rewrite(self.run, &targets, &bar, |number, _, desk| propose(&state, found[number], desk));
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
            (inventory, result) = self.reinstate(inventory, chain);
            self.note(chain, result);
        }
    }

    fn note(&mut self, chain: &[&Rewrite], result: Result<Option<String>>) {
        self.report.note(&chain[0].agent, &chain[0].id, &self.run.state.root.join(&oldest(chain).backup.path), result);
    }

    /// For a session that is no longer in its place: it comes back like an archived one.
    fn reinstate(&mut self, mut inventory: Inventory, chain: &[&Rewrite]) -> (Inventory, Result<Option<String>>) {
        let (item, transcript, saved, remark) = match self.as_item(&inventory, chain) {
            Ok(whole) => whole,
            Err(problem) => return (inventory, Err(problem)),
        };
        if let Ok(store) = undo::home_of(&item, &inventory)
            && self.replaces
        {
            let in_the_way = undo::successors(&item, store, &inventory).map(|session| Candidate {
                store,
                what: What::Session(session),
                cutoff: Time(i64::MAX),
            });
            if self.archive(&inventory, &in_the_way.collect::<Vec<_>>(), 0, &mut []) {
                if self.run.dry_run {
                    return (inventory, Ok(remark));
                }
                inventory = self.call.list_again(inventory);
            }
        }
        let result = restore::from_backup(self.run, &inventory, &item, transcript, saved).map(|()| remark);
        (self.call.list_again(inventory), result)
    }

    fn as_item(&self, inventory: &Inventory, chain: &[&Rewrite]) -> Result<(Item, Bytes, Saved, Option<String>)> {
        let (state, change) = (&self.run.state, oldest(chain));
        // A reset or a delete leaves the transcript, with what arrived since, under another name.
        let name = files::name_of(&change.path);
        let retired = inventory
            .stores
            .iter()
            .flat_map(|store| &store.leftovers)
            .filter(|file| matches!(file.kind, FileKind::Reset | FileKind::Deleted));
        let retired: Vec<_> = retired
            .filter(|file| file.name().starts_with(name))
            .filter_map(|file| files::read(&file.path).ok())
            .collect();
        let merged = retired.iter().find_map(|file| rewound(state, &file.transcript, chain).transpose()).transpose()?;
        let whole = merged.unwrap_or(Rewound {
            content: Content::Backup(&change.backup),
            digest: change.backup.content,
            arrivals: None,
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

pub fn oldest<'a>(chain: &[&'a Rewrite]) -> &'a Rewrite {
    chain[chain.len() - 1]
}
