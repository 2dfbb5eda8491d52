//! Writes to a database through `ocm`'s plugin in the gateway, whatever its schema.
//!
//! One job appends the new transcript, in one transaction, and from then on it is the session.
//! A second drops the old rows. That only frees room, so it may wait for a turn or for the next run.
mod chain;
pub mod install;
mod remote;
pub mod self_test;

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use chain::Chain;
use remote::Remote;

use super::{
    edit::{EditKind, StoreEdit},
    run::Run,
    state_lock,
};
use crate::{
    openclaw::{
        inventory::Inventory,
        plugin::{Link, SelfTestResult, Way},
        store::{Store, export::PartRole, sqlite::Database},
    },
    plan::entry,
    support::{
        error::{Problem, ProblemKind, Result},
        text,
    },
    transcript::Transcript,
};

/// The gateway serves nobody else while it appends. These are measured on 2026.9.6.
const STALL_PER_PERSISTED: Duration = Duration::from_micros(2500);
const STALL_PER_REWRITTEN: Duration = Duration::from_micros(700);
const STALL_PER_MB: Duration = Duration::from_millis(60);
const LONGEST_STALL: Duration = Duration::from_secs(5);

/// Past either of these the gateway rebuilds its index after a drop, and a job that starts meanwhile fails.
const INDEXED_AT_ONCE_ROWS: usize = 4000;
const INDEXED_AT_ONCE_BYTES: u64 = 4 << 20;
const REBUILD_TAKES: Duration = Duration::from_secs(30);

const DROP_AGAIN_AFTER: Duration = Duration::from_millis(200);

pub struct PluginWriter<'a> {
    pub run: &'a Run,
    pub inventory: &'a Inventory,
    pub store: &'a Store,
    pub database: &'a Database,
}

impl PluginWriter<'_> {
    pub fn accepts(&self, transcript: &Transcript) -> Result<()> {
        let records = transcript.records.len();
        let verdict = self.inventory.plugin.verdict()?;
        let per_record = match verdict.and_then(|verdict| verdict.way_for(records)) {
            Some(Way::Persist) | None => STALL_PER_PERSISTED,
            Some(_) => STALL_PER_REWRITTEN,
        };
        let stall = per_record * records as u32
            + STALL_PER_MB * (transcript.bytes.len() / 1_000_000) as u32;
        if stall <= LONGEST_STALL || self.run.may_stall {
            return Ok(());
        }
        let cause = format!(
            "putting back {} would stall the gateway's other chats for about {} s",
            text::plural(records, "record"),
            stall.as_secs()
        );
        Err(Problem::new("", cause)
            .hint("run the command again with --force, at a quiet time")
            .needing_attention())
    }

    pub fn write(&self, edits: &mut [&mut StoreEdit]) -> Result<()> {
        let link = self.inventory.plugin.link()?;
        let verdict = self_test::once(&self.inventory.plugin, &self.store.agent)?;
        verdict.ensure_passed(&self.inventory.state)?;
        let mut undropped = Vec::new();
        for edit in edits.iter_mut() {
            edit.then(|edit| {
                state_lock::carry_on()?;
                if let Some(key) = self.write_one(&link, &verdict, edit)? {
                    undropped.push((key, edit.id.clone()));
                    // At once, so that the gateway's index is soon up to date.
                    self.drop_each(&link, &mut undropped, Duration::ZERO, 1);
                }
                Ok(())
            });
        }
        let patience = if verdict.frees_room {
            self.run.wait
        } else {
            Duration::ZERO
        };
        let count = undropped.len();
        if let Some(problem) = self.drop_each(&link, &mut undropped, patience, count) {
            self.run.note(format!(
                "the old rows of {} are out of the context but still in the database, for the next run to remove: {}",
                text::plural(undropped.len(), "session"),
                problem.message
            ));
        }
        Ok(())
    }

    /// Returns the key under which old rows wait to be dropped.
    fn write_one(
        &self,
        link: &Link,
        verdict: &SelfTestResult,
        edit: &mut StoreEdit,
    ) -> Result<Option<String>> {
        let key = key_of(edit)?.to_owned();
        let id = edit.id.clone();
        let remote = self.remote(link, &key, &id);
        let (text, has_traces) = match &edit.kind {
            EditKind::Replace(content) | EditKind::Add(content) => (
                content.of_role(PartRole::Main).next(),
                content.of_role(PartRole::Traces).next().is_some(),
            ),
            EditKind::Remove(originals) => (Some(&b""[..]), !originals.traces.is_empty()),
        };
        if has_traces {
            self.run.note(TRACES_LEFT.to_owned());
        }
        let is_new = matches!(edit.kind, EditKind::Add(_));
        let is_removal = matches!(edit.kind, EditKind::Remove(_));
        if is_new {
            // The gateway reaches a transcript only through its entry.
            edit.recheck(self.inventory)?;
            change_entries(remote, edit)?;
        }
        // Events that were there at the listing have been found to be the item's own.
        let Some(text) = text.filter(|_| !is_new || self.store.find(&id).is_none()) else {
            edit.is_begun = true;
            return Ok(None);
        };
        let transcript = Transcript::read(text)?;
        let mut chain = Chain::of(&transcript);
        let way = verdict
            .way_for(transcript.records.len())
            .ok_or_else(self_test::unsupported)?;

        let stamp = remote.look()?;
        if !is_new {
            edit.recheck(self.inventory)?;
        } else if !self.database.is_empty(&id)? {
            return Err(Problem::changed_meanwhile());
        }
        if way != Way::Persist || is_long(edit, &transcript) {
            self.inventory
                .ensure_no_job_within(edit.keys(), REBUILD_TAKES)?;
        }
        // Stale counters would have the next turn compact, so they go first.
        if is_removal {
            clear_counters(remote, edit)?;
        } else if !is_new {
            change_entries(remote, edit)?;
        }
        let appended = remote.append(way, &stamp, &mut chain);
        edit.is_begun = !matches!(&appended, Err(problem) if problem.kind == ProblemKind::Busy);
        if !appended? {
            return Err(self_test::unsupported());
        }
        remote.verify(self.database, &chain)?;
        if is_removal {
            change_entries(remote, edit)?;
        }
        Ok(Some(key))
    }

    fn remote<'r>(&'r self, link: &'r Link, key: &'r str, id: &'r str) -> Remote<'r> {
        let agent = &self.store.agent;
        Remote {
            link,
            agent,
            key,
            id,
        }
    }

    /// Works on the `newest` keys and ids, and takes out those that are done. Returns the last refusal.
    fn drop_each(
        &self,
        link: &Link,
        undropped: &mut Vec<(String, String)>,
        patience: Duration,
        newest: usize,
    ) -> Option<Problem> {
        let started = Instant::now();
        let mut waiting = undropped.split_off(undropped.len() - newest);
        loop {
            let mut refusal = None;
            waiting.retain(|(key, id)| {
                let no_job = self
                    .inventory
                    .ensure_no_job_runs([key.as_str()].into_iter());
                let dropped =
                    no_job.and_then(|()| self.remote(link, key, id).drop_old_rows(self.database));
                dropped.map_err(|problem| refusal = Some(problem)).is_err()
            });
            if refusal.is_none() || started.elapsed() >= patience || state_lock::carry_on().is_err()
            {
                undropped.append(&mut waiting);
                return refusal;
            }
            sleep(DROP_AGAIN_AFTER);
        }
    }
}

pub const TRACES_LEFT: &str =
    "debug traces were left as they are, since OpenClaw offers its plugins no call for them";

/// Drops the old rows that an earlier run had to leave. What cannot be dropped now does no harm.
pub fn finish_earlier_writes(inventory: &Inventory) {
    for store in &inventory.stores {
        let Some(database) = store.database() else {
            continue;
        };
        for (key, id) in &database.undropped {
            let Ok(link) = inventory.plugin.link() else {
                return;
            };
            let agent = &store.agent;
            let remote = Remote {
                link: &link,
                agent,
                key,
                id,
            };
            if inventory
                .ensure_no_job_within([key.as_str()].into_iter(), REBUILD_TAKES)
                .is_ok()
            {
                let _ = remote.drop_old_rows(database);
            }
        }
    }
}

/// Fails for what the gateway has no call for: a transcript that is no chat's current one, or traces alone.
pub fn key_of<'e>(edit: &'e StoreEdit) -> Result<&'e str> {
    edit.keys().min_by_key(|key| key.len()).ok_or_else(|| {
        Problem::new(
            "",
            "OpenClaw lets its plugins write only the current transcript of a chat",
        )
        .hint("`ocm restore --to FILE` writes a copy of what is archived or backed up")
        .needing_attention()
    })
}

/// The drop clears the token counters, so none are put back.
fn change_entries(remote: Remote, edit: &StoreEdit) -> Result<()> {
    for swap in edit.swaps.iter().filter(|swap| swap.is_change()) {
        if let Some(after) = &swap.after {
            let remote = Remote {
                key: &swap.key,
                ..remote
            };
            remote.change_entry(swap.before.as_deref(), &entry::without_counters(after))?;
        }
    }
    Ok(())
}

fn clear_counters(remote: Remote, edit: &StoreEdit) -> Result<()> {
    for swap in &edit.swaps {
        if let Some(before) = &swap.before {
            let remote = Remote {
                key: &swap.key,
                ..remote
            };
            remote.change_entry(Some(before), &entry::without_counters(before))?;
        }
    }
    Ok(())
}

fn is_long(edit: &StoreEdit, new: &Transcript) -> bool {
    let old = edit.seen.as_ref().map(|seen| seen.session);
    // The old rows, the copies, and the copies again as what is kept.
    old.and_then(|old| old.records).unwrap_or(0) + 2 * new.records.len() > INDEXED_AT_ONCE_ROWS
        || old.map_or(0, |old| old.bytes) + 2 * new.bytes.len() as u64 > INDEXED_AT_ONCE_BYTES
}
