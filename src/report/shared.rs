//! What the reports of several commands have in common.
use std::{
    io::{self, Write},
    path::PathBuf,
};

use serde::Serialize;

use super::{BOLD, YELLOW, paint, table::write_wrapped};
use crate::{
    apply::run::Run,
    config,
    openclaw::{
        inventory::Inventory,
        select::{Selected, covers},
        store::{Store, files::index::IndexHealth, sqlite},
    },
    support::{
        env::Env,
        text::{self, plural, size},
    },
};

/// What a user should know about the stores themselves.
pub fn store_notes(inventory: &Inventory, agent: Option<&str>) -> Vec<String> {
    let is_unknown = |name: &&String| {
        !inventory
            .agents
            .iter()
            .any(|agent| agent.eq_ignore_ascii_case(name))
    };
    let unknown = inventory.state.settings.agents.keys().filter(is_unknown);
    let unknown = unknown.map(|name| {
        format!(
            "{} has rules for {name:?}, but there is no such agent",
            config::FILE
        )
    });
    let stores = || {
        inventory
            .stores
            .iter()
            .filter(|store| covers(agent, &store.agent))
    };
    let parked = stores()
        .flat_map(Store::parked)
        .map(|parked| format!("{}: {}", parked.link.display(), parked.news()));
    let mirror = stores().find_map(|store| {
        let mut live = store.sessions.iter().filter(|session| session.live);
        live.find_map(|session| {
            let mirror = Selected {
                inventory,
                store,
                session,
                is_named: false,
            }
            .mirror()?;
            Some(format!("{}: {}", session.name(), mirror.reason()))
        })
    });
    stores()
        .filter_map(|store| note_on(inventory, store))
        .map(|note| text::with_program_name(&note))
        .chain(mirror)
        .chain(parked)
        .chain(unknown)
        .collect()
}

fn note_on(inventory: &Inventory, store: &Store) -> Option<String> {
    let path = store.path.display();
    if store
        .database()
        .is_some_and(|database| database.is_mirrored())
    {
        return Some(format!(
            "{path} is read through the gateway, which lends only the current transcript of each chat; earlier ones are not counted"
        ));
    }
    if let Some(problem) = inventory.cannot_write(store) {
        return Some(format!("{path} is only read: {}", problem.reason()));
    }
    match &store.files()?.health {
        _ if store.is_superseded && !store.sessions.is_empty() => Some(format!(
            "the live store of {} is SQLite; the {} {} beside it not live, and `openclaw doctor --fix` imports what is still needed",
            store.agent,
            plural(store.sessions.len(), "transcript file"),
            if store.sessions.len() == 1 {
                "is"
            } else {
                "are"
            }
        )),
        IndexHealth::Unusable(cause) => Some(format!(
            "{path} is not used, since {cause}; every transcript counts as live, and `ocm doctor --fix` mends it"
        )),
        _ => None,
    }
}

pub fn write_notes(out: &mut dyn Write, env: &Env, notes: &[String]) -> io::Result<()> {
    notes
        .iter()
        .try_for_each(|note| write_wrapped(out, env, &paint(YELLOW, "note: "), note))
}

pub fn write_undo(out: &mut dyn Write, commands: &[String]) -> io::Result<()> {
    commands
        .iter()
        .try_for_each(|command| writeln!(out, "Undo:   {}", paint(BOLD, command)))
}

/// A database with its write-ahead log, before and after a run.
#[derive(Serialize)]
pub struct DatabaseSize {
    path: PathBuf,
    bytes_before: u64,
    bytes_after: u64,
}

impl DatabaseSize {
    pub fn before(inventory: &Inventory) -> Vec<Self> {
        let paths = inventory
            .stores
            .iter()
            .filter_map(Store::database)
            .map(|database| database.path.clone());
        paths
            .map(|path| Self {
                bytes_before: sqlite::size_on_disk(&path),
                bytes_after: 0,
                path,
            })
            .collect()
    }

    pub fn after(sizes: Vec<Self>, run: &Run) -> Vec<Self> {
        let now = |size: &Self| {
            if run.has_changed_anything() {
                sqlite::size_on_disk(&size.path)
            } else {
                size.bytes_before
            }
        };
        sizes
            .into_iter()
            .map(|size| Self {
                bytes_after: now(&size),
                ..size
            })
            .collect()
    }

    pub fn write_all(sizes: &[Self], out: &mut dyn Write) -> io::Result<()> {
        let mut changed = sizes
            .iter()
            .filter(|database| database.bytes_before != database.bytes_after);
        changed.try_for_each(|database| {
            writeln!(
                out,
                "Database: {} → {}  {}",
                size(database.bytes_before),
                size(database.bytes_after),
                text::path(&database.path)
            )
        })
    }
}
