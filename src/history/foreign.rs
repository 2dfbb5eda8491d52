//! Plain transcripts that an earlier script has moved into `archived/`.
use std::{collections::BTreeSet, path::Path};

use foldhash::{HashMap, HashSet};
use serde_json::Value;

use super::{
    Checksum,
    catalogue::Catalogue,
    item::{Item, Part, PartRole, Saved},
};
use crate::{
    openclaw::{
        inventory::Inventory,
        store::{
            Attributes, FileKind, INDEX_NAME, StoreKind, family_of,
            files::{self, Stamp},
        },
    },
    support::paths::{name_of, paths_in},
    transcript::Transcript,
};

pub(super) fn items(catalogue: &Catalogue, inventory: &Inventory) -> Vec<Item> {
    let sessions = catalogue.folder.parent().unwrap_or(&catalogue.folder);
    let Some(store) = inventory
        .stores
        .iter()
        .find(|store| store.has_folder(sessions))
    else {
        return Vec::new();
    };
    let ours: HashSet<_> = catalogue.items.iter().flat_map(Item::file_names).collect();
    let mut paths: Vec<_> = paths_in(&catalogue.folder)
        .filter(|path| {
            FileKind::of(name_of(path), INDEX_NAME) == Some(FileKind::Transcript)
                && !ours.contains(name_of(path))
        })
        .collect();
    paths.sort();
    if paths.is_empty() {
        return Vec::new();
    }
    let entries = entries(&catalogue.folder);
    let left_entries = files::by_transcript(store.unfiled.clone());

    let mut items = Vec::new();
    for path in paths {
        let Ok((bytes, metadata)) = files::read_with_metadata(&path) else {
            continue;
        };
        let name = name_of(&path);
        // A script may have moved the file and left its entries.
        let left = left_entries.get(name).map_or(&[][..], Vec::as_slice);
        let id = left
            .first()
            .map_or(family_of(name), |entry| &entry.session_id);
        let listed = entries.get(id).into_iter().flatten().map(|(key, _)| key);
        let keys: BTreeSet<_> = left
            .iter()
            .map(|entry| &entry.key)
            .chain(listed)
            .cloned()
            .collect();
        let mut item = Item::new("", &store.agent, id, StoreKind::File);
        item.keys.extend(keys);
        item.archived_at = Stamp::of(&metadata).time();
        item.last_active = item.archived_at;
        if let Ok(transcript) = Transcript::read(&bytes) {
            item.started = transcript.started();
            item.opening = transcript.opening();
        }
        let place = inventory.state.relative(&sessions.join(name));
        let part = Part::new(
            PartRole::Main,
            place,
            Checksum::of(&bytes),
            Some(Attributes::of(&metadata)),
        );
        item.parts.push(Part {
            plain: Some(name.to_owned()),
            ..part
        });
        items.push(item);
    }
    items
}

/// An entry for each of an item's keys: the one in the script's own index, or else a bare one.
pub fn saved(folder: &Path, item: &Item) -> Saved {
    let listed: HashMap<_, _> = entries(folder)
        .remove(&item.id)
        .into_iter()
        .flatten()
        .collect();
    let bare = serde_json::json!({ "sessionId": item.id });
    let entry = |key: &String| {
        Some((
            key.clone(),
            serde_json::value::to_raw_value(listed.get(key).unwrap_or(&bare)).ok()?,
        ))
    };
    Saved {
        entries: item.keys.iter().filter_map(entry).collect(),
        rows: Vec::new(),
    }
}

/// Keys and entries by session id. Scripts differ in layout, so any object with a `sessionId` and a key counts.
fn entries(folder: &Path) -> HashMap<String, Vec<(String, Value)>> {
    let indexes = paths_in(folder).filter(|path| name_of(path).starts_with("archived_sessions."));
    let mut unvisited: Vec<(String, Value)> = indexes
        .filter_map(|path| Some((String::new(), crate::config::read_json5(&path).ok()??)))
        .collect();
    let mut found = HashMap::<_, Vec<_>>::default();
    while let Some((name, value)) = unvisited.pop() {
        let key = ["key", "sessionKey", "session_key"]
            .iter()
            .find_map(|field| value[field].as_str())
            .unwrap_or(&name)
            .to_owned();
        let id = ["sessionId", "session_id"]
            .iter()
            .find_map(|field| value[field].as_str())
            .map(str::to_owned);
        match (id, value) {
            (Some(id), Value::Object(mut entry)) if key.starts_with("agent:") => {
                // The script's own fields stay behind. OpenClaw would refuse messages on `archivedAt`.
                entry.retain(|field, _| {
                    !field.contains('_')
                        && !["key", "sessionKey", "archivedAt"].contains(&field.as_str())
                });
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
