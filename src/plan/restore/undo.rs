//! Works out what a restore has to take back, and what stands in its way.
use foldhash::HashMap;

use crate::{
    history::{
        Change, Rewrite, RunRecord,
        item::{Item, PartRole},
    },
    openclaw::{
        inventory::Inventory,
        keys,
        store::{FileKind, Session, Store, StoreKind},
    },
    support::{
        error::{Problem, Result},
        paths::folder_of,
    },
};

/// For each session that `runs[from]` rewrote, that change and all later ones to it, newest first.
/// Undoing only the old one would lose what arrived after it and was trimmed by a later one.
pub fn chains(runs: &[RunRecord], from: usize) -> Vec<Vec<&Rewrite>> {
    let mut chains: Vec<Vec<&Rewrite>> = Vec::new();
    let mut by_session = HashMap::default();
    for (age, run) in runs[from..].iter().enumerate() {
        for change in run.changes.iter().filter_map(Change::rewrite) {
            let session = (&change.path, &change.id);
            if age == 0 && !by_session.contains_key(&session) {
                by_session.insert(session, chains.len());
                chains.push(Vec::new());
            }
            if let Some(&at) = by_session.get(&session) {
                chains[at].push(change);
            }
        }
    }
    chains.iter_mut().for_each(|chain| chain.reverse());
    chains
}

/// Where a rewritten session is now, if it is still in its place.
pub fn session_of<'a>(
    change: &Rewrite,
    inventory: &'a Inventory,
) -> Option<(&'a Store, &'a Session)> {
    let path = inventory.state.root.join(&change.path);
    inventory.stores.iter().find_map(|store| {
        let session = store
            .find_at(&change.id, &path)
            .filter(|session| session.path == path)?;
        Some((store, session))
    })
}

/// The store that an archived item goes back to.
pub fn home_of<'a>(item: &Item, inventory: &'a Inventory) -> Result<&'a Store> {
    let path = item
        .part(PartRole::Main)
        .map(|part| inventory.state.root.join(&part.path));
    let stores = &inventory.stores;
    let of_agent = stores
        .iter()
        .find(|store| store.kind() == item.store && store.agent == item.agent);
    let home = match (item.store, &path) {
        (StoreKind::File, Some(path)) => stores
            .iter()
            .find(|store| store.has_folder(folder_of(path)))
            // `session.store` has changed since, and a chat is of no use where the gateway no longer looks.
            .or(of_agent.filter(|store| store.is_indexed() && !item.keys.is_empty()))
            .or(Some(&inventory.unindexed)),
        (StoreKind::File, None) => of_agent.or(stores.first()),
        (StoreKind::Sqlite, _) => of_agent,
    };
    let is_importable = item.store == StoreKind::File
        && item
            .leftover
            .is_none_or(|kind| kind == FileKind::Transcript);
    match home {
        Some(store)
            if is_importable
                && (store.is_superseded
                    || path.is_some_and(|path| inventory.imports_from(&path))) =>
        {
            Err(moved_to_sqlite())
        }
        Some(store) => Ok(store),
        None => Err(Problem::new(
            "",
            format!(
                "the store of the agent {} is gone or cannot be read",
                item.agent
            ),
        )
        .hint(COPY_INSTEAD)),
    }
}

const COPY_INSTEAD: &str = "write a copy with --to FILE";

pub fn moved_to_sqlite() -> Problem {
    Problem::new(
        "",
        "it is from a file store, and OpenClaw now keeps this agent's sessions in SQLite",
    )
    .hint(COPY_INSTEAD)
}

/// The sessions that hold an item's place or one of its chats' keys.
pub fn successors<'a>(
    item: &Item,
    store: &'a Store,
    inventory: &Inventory,
) -> impl Iterator<Item = &'a Session> {
    let at_its_place = item
        .part(PartRole::Main)
        .and_then(|part| store.find_at(&item.id, &inventory.state.root.join(&part.path)));
    let with_its_keys = item
        .keys
        .iter()
        .filter(|key| !keys::is_cron(key))
        .filter_map(|key| store.find(key));
    let mut found: Vec<_> = at_its_place.into_iter().chain(with_its_keys).collect();
    found.dedup_by_key(|session| session.place());
    found.into_iter()
}
