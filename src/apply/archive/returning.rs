//! Stages an item that is on its way back, once its place has been found to be free.
use std::path::{Component, Path, PathBuf};

use super::restore::in_the_way;
use crate::{
    apply::{
        disk::{self, Staged},
        files::index::Swap,
        run::Run,
        sql, state_lock,
    },
    history::item::{Item, Part, PartRole, Saved},
    openclaw::{
        busy::Tail,
        inventory::Inventory,
        store::{Attributes, FileKind, INDEX_NAME, Store, files},
    },
    plan::restore::undo::home_of,
    support::{
        bytes::Bytes,
        error::{At, Problem, Result},
        paths::{folder_of, name_of},
    },
    transcript::Transcript,
};

/// An item whose content is ready to take its place.
pub struct Returning<'a> {
    pub item: &'a Item,
    pub store: &'a Store,
    pub saved: Saved,
    /// Where the transcript or leftover will be.
    pub path: PathBuf,
    pub files: Vec<Staged>,
    /// For a database: the content of each part.
    pub contents: Vec<Bytes>,
    pub swaps: Vec<Swap>,
}

pub fn has_successor(run: &Run, item: &Item) -> Problem {
    // Successive conversations of a chat can share an id, so the run is named too.
    let of_run = if item.run.is_empty() {
        &[][..]
    } else {
        &["--run", item.run.as_str()]
    };
    let [replace, copy] = [&["--replace"][..], &["--to", "FILE"]].map(|flags| {
        run.state
            .command(&[&["restore", &item.id], of_run, flags].concat())
    });
    Problem::new(
        "",
        "its chat has begun a new session since, and both are kept",
    )
    .hint(format!(
        "`{replace}` archives the new one and brings this one back; `{copy}` writes a copy"
    ))
    .needing_attention()
}

/// `saved` is for an item that does not hold its entries itself.
pub fn prepare<'a>(
    run: &Run,
    inventory: &'a Inventory,
    item: &'a Item,
    contents: Vec<Bytes>,
    saved: Option<Saved>,
) -> Result<Returning<'a>> {
    state_lock::carry_on()?;
    let store = home_of(item, inventory)?;
    if !in_the_way(item, store, inventory).is_empty() {
        return Err(has_successor(run, item));
    }
    let parts = || item.parts.iter().zip(&contents);
    let content_of = |role| {
        parts()
            .find(|(part, _)| part.role == role)
            .map(|(_, content)| content)
    };
    let stored = content_of(PartRole::Entries).map(|json| {
        serde_json::from_slice(json)
            .map_err(std::io::Error::from)
            .at("", "read its saved entries")
    });
    let saved = stored.transpose()?.or(saved).unwrap_or_default();
    let mut returning = Returning {
        item,
        store,
        saved,
        path: store.path.clone(),
        files: Vec::new(),
        contents: Vec::new(),
        swaps: Vec::new(),
    };

    if let Some(database) = store.database() {
        let status = database.writable_status(&item.id)?;
        if !returning.saved.entries.is_empty() {
            inventory.ensure_idle(&status.activity(), Tail::default())?;
        }
        content_of(PartRole::Main).map_or(Ok(()), |bytes| {
            sql::check_size(database, inventory.gateway, &Transcript::read(bytes)?)
        })?;
        return Ok(Returning {
            contents,
            ..returning
        });
    }
    for (part, content) in
        parts().filter(|(part, _)| matches!(part.role, PartRole::Main | PartRole::Side))
    {
        let path = place_of(part, store, &run.state.root)?;
        if let Some(free) = free_place(run, part, &path)?.filter(|_| !run.dry_run) {
            disk::create_folders(folder_of(&free), run.state.owner)?;
            returning
                .files
                .push(Staged::holding(content, &free, attributes(run, part))?);
        }
        if part.role == PartRole::Main {
            returning.path = path;
        }
    }
    Ok(returning)
}

/// After a move to another user or machine, the recorded owner means nothing.
fn attributes(run: &Run, part: &Part) -> Attributes {
    let own = Attributes::private(run.state.owner);
    part.attributes.map_or(own, |kept| {
        if kept.uid == own.uid {
            kept
        } else {
            Attributes {
                uid: own.uid,
                gid: own.gid,
                ..kept
            }
        }
    })
}

/// `None` where the part is there already. A side file whose name is taken gets another beside it.
fn free_place(run: &Run, part: &Part, path: &Path) -> Result<Option<PathBuf>> {
    if path.symlink_metadata().is_err() {
        Ok(Some(path.to_owned()))
    } else if part.content.starts(&files::read(path)?.transcript) {
        Ok(None)
    } else if part.role == PartRole::Side {
        Ok(Some(path.with_file_name(format!(
            "{}.{}",
            name_of(path),
            run.id
        ))))
    } else {
        Err(Problem::new(path, "another file has taken its name")
            .hint("write a copy with --to FILE")
            .needing_attention())
    }
}

/// A stored path is only followed to a session's file, in a store's folder or below the state folder.
fn place_of(part: &Part, store: &Store, root: &Path) -> Result<PathBuf> {
    let path = root.join(&part.path);
    let folder = folder_of(&path);
    let is_stores = store.files().is_some_and(|files| files.has_folder(folder));
    let is_plain = part
        .path
        .components()
        .all(|component| matches!(component, Component::Normal(_)));
    let is_inside = || {
        is_plain
            && folder
                .ancestors()
                .find_map(|folder| folder.canonicalize().ok())
                .is_some_and(|real| real.starts_with(root))
    };
    let is_sessions_file = FileKind::of(name_of(&path), INDEX_NAME)
        .is_some_and(|kind| is_stores || kind == FileKind::Transcript);
    if is_sessions_file && path.ends_with(name_of(&path)) && (is_stores || is_inside()) {
        return Ok(path);
    }
    Err(Problem::new(
        &path,
        "the archive names this place, which is not one for this state folder's sessions",
    )
    .hint("write a copy with --to FILE"))
}
