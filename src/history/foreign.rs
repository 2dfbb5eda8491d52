//! Plain transcripts that an earlier script has moved into `archived/`.
use std::{fs, path::Path};

use foldhash::{HashMap, HashSet};
use serde_json::Value;

use super::{
    Digest,
    catalogue::{Catalogue, Item, Part, Role, Saved},
};
use crate::{
    apply::disk::Attributes,
    store::{FileKind, Inventory, OtherFile, StoreKind, family_of, files, files::name_of},
    transcript::Transcript,
};

pub(super) fn items(catalogue: &Catalogue, inventory: &Inventory) -> Vec<Item> {
    let sessions = catalogue.folder.parent().unwrap_or(&catalogue.folder);
    let Some(store) = inventory
        .stores
        .iter()
        .find(|store| store.files().is_some_and(|files| files.folders.iter().any(|folder| folder == sessions)))
    else {
        return Vec::new();
    };
    let ours: HashSet<_> = catalogue.items.iter().flat_map(Item::file_names).collect();
    let paths = fs::read_dir(&catalogue.folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut paths: Vec<_> = paths
        .filter(|path| {
            FileKind::of(name_of(path), "sessions.json") == Some(FileKind::Transcript) && !ours.contains(name_of(path))
        })
        .collect();
    paths.sort();
    let entries = if paths.is_empty() { HashMap::default() } else { entries(&catalogue.folder) };

    let item = |path: &std::path::PathBuf| {
        let (metadata, bytes) = (path.symlink_metadata().ok()?, files::read(path).ok()?.transcript);
        let (file, transcript) =
            (OtherFile::new(FileKind::Transcript, path.clone(), &metadata), Transcript::read(&bytes).ok());
        let id = family_of(file.name()).to_owned();
        let part = Part {
            role: Role::Main,
            path: inventory.state.relative(&sessions.join(file.name())),
            content: Digest::of(&bytes),
            attributes: Some(Attributes::of(&metadata)),
            offset: 0,
            plain: Some(file.name().to_owned()),
        };
        Some(Item {
            run: String::new(),
            number: 0,
            agent: store.agent.clone(),
            keys: entries.get(&id).into_iter().flatten().map(|(key, _)| key.clone()).collect(),
            id,
            leftover: None,
            store: StoreKind::File,
            archived_at: file.modified,
            started: transcript.as_ref().and_then(Transcript::started),
            last_active: file.modified,
            opening: transcript.map(|transcript| transcript.opening()).unwrap_or_default(),
            frame: None,
            parts: vec![part],
            restored_at: None,
        })
    };
    paths.iter().filter_map(item).collect()
}

/// What the script's own index says of a session.
pub fn saved(folder: &Path, id: &str) -> Saved {
    let entries = entries(folder).remove(id).unwrap_or_default().into_iter();
    Saved {
        entries: entries
            .filter_map(|(key, entry)| Some((key, serde_json::value::to_raw_value(&entry).ok()?)))
            .collect(),
        rows: Vec::new(),
    }
}

/// Keys and entries by session id. Scripts differ in layout, so any object with a `sessionId` and a key counts.
fn entries(folder: &Path) -> HashMap<String, Vec<(String, Value)>> {
    let indexes = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let indexes = indexes.filter(|path| name_of(path).starts_with("archived_sessions."));
    let mut unvisited: Vec<(String, Value)> =
        indexes.filter_map(|path| Some((String::new(), crate::config::read_json5(&path).ok()??))).collect();
    let mut found = HashMap::<_, Vec<_>>::default();
    while let Some((name, value)) = unvisited.pop() {
        let key = ["key", "sessionKey", "session_key"]
            .iter()
            .find_map(|field| value[field].as_str())
            .unwrap_or(&name)
            .to_owned();
        let id = ["sessionId", "session_id"].iter().find_map(|field| value[field].as_str()).map(str::to_owned);
        match (id, value) {
            (Some(id), Value::Object(mut entry)) if key.starts_with("agent:") => {
                entry.insert("sessionId".into(), id.clone().into());
                found.entry(id).or_default().push((key, entry.into()));
            }
            (_, Value::Object(fields)) => unvisited.extend(fields),
            (_, Value::Array(elements)) => {
                unvisited.extend(elements.into_iter().map(|element| (String::new(), element)))
            }
            _ => {}
        }
    }
    found
}
