//! Makes the edit that puts an archived item back, once its place has been found to be free.
use std::{io, path::Path};

use super::unarchive::{Purpose, in_the_way};
use crate::{
    apply::{
        edit::{EditKind, StoreEdit, writer_for},
        run::Run,
        state_lock,
    },
    history::{
        Change, Moved,
        item::{Item, Saved},
    },
    openclaw::{
        inventory::Inventory,
        keys,
        store::{Entry, export::PartRole},
    },
    plan::{
        entry::{self, Swap},
        restore::undo::home_of,
    },
    support::{
        bytes::Bytes,
        error::{At, Problem, Result},
        paths::{folder_of, name_of},
        time::{HOUR, Time},
    },
};

pub fn has_successor(run: &Run, item: &Item) -> Problem {
    let mut words = vec!["restore", &item.id];
    // Successive conversations of a chat can share an id, so the run is named too.
    if !item.run.is_empty() {
        words.extend(["--run", &item.run]);
    }
    let command = run.state.command(&words);
    Problem::new("", "its chat has begun a new session since, and both are kept")
        .hint(format!("`{command} --replace` archives the new one and brings this one back; `{command} --to FILE` writes a copy"))
        .needing_attention()
}

/// `saved` is for an item that does not hold its entries itself.
pub fn prepare<'a>(
    run: &Run,
    inventory: &'a Inventory,
    item: &Item,
    parts: Vec<Bytes>,
    mut saved: Saved,
    purpose: Purpose,
) -> Result<StoreEdit<'a>> {
    state_lock::carry_on()?;
    let store = home_of(item, inventory)?;
    if !in_the_way(item, store, inventory).is_empty() {
        return Err(has_successor(run, item));
    }
    if let Some(at) = item.position_of(PartRole::Entries) {
        saved = serde_json::from_slice(&parts[at])
            .map_err(io::Error::from)
            .at("", "read its saved entries")?;
    }
    let (mut content, path) = writer_for(run, inventory, store).stage_parts(item, parts)?;
    content.owning_rows = saved.rows;
    let mut edit = StoreEdit::new(store, &item.id, path, EditKind::Add(content));
    if store.is_indexed() {
        for (key, entry) in saved.entries {
            edit.swaps
                .extend(swap_for(run, item, &edit, key, entry.get(), purpose)?);
        }
    }
    if purpose == Purpose::Restore {
        edit.change = Some(Change::Unarchived(Moved::of(
            item,
            run.state.relative(&edit.path),
        )));
    }
    edit.recheck(inventory)?;
    Ok(edit)
}

/// `None` for a job's key that has moved on: it stays with the newest run.
fn swap_for(
    run: &Run,
    item: &Item,
    edit: &StoreEdit,
    key: String,
    saved: &str,
    purpose: Purpose,
) -> Result<Option<Swap>> {
    let file = session_file(edit, saved);
    let before = edit.store.entry(&key)?;
    if let Some(holder) = before.as_deref().map(|entry| Entry::parse(&key, entry)) {
        let is_starting =
            (holder.is_running || holder.owes_reply) && Time::now().since(holder.updated) < HOUR;
        if holder.session_id == item.id {
            // The entry that stayed behind keeps its id, so a fresh turn on it has no file to show yet.
            if file.is_some() && is_starting && holder.updated != Entry::parse(&key, saved).updated
            {
                return Err(Problem::busy("a turn is running"));
            }
        } else if keys::is_cron(&key) {
            return Ok(None);
        } else if is_starting || edit.store.has_history(&holder)? {
            return Err(has_successor(run, item));
        }
    }
    let renewed = if purpose == Purpose::Restore {
        Some(Time::now())
    } else {
        None
    };
    let after = Some(entry::reinstated(
        saved,
        before.as_deref(),
        file.as_deref(),
        renewed,
    ));
    Ok(Some(Swap { key, before, after }))
}

/// What an entry shall call its transcript. The gateway may see the folder at another path, and takes a bare name anywhere.
fn session_file(edit: &StoreEdit, saved: &str) -> Option<String> {
    if edit.path == edit.store.path {
        return None;
    }
    let name = name_of(&edit.path);
    let holds = |file: &String| {
        name_of(Path::new(file)) == name && edit.store.gateway_has(folder_of(Path::new(file)))
    };
    Some(
        Entry::parse("", saved)
            .session_file
            .filter(holds)
            .unwrap_or_else(|| name.to_owned()),
    )
}
