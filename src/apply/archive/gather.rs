//! Reads everything that makes up one archived item.
use crate::{
    apply::{
        edit::{EditKind, Seen, StoreEdit},
        run::Run,
        state_lock,
    },
    history::{
        Change, Checksum, Moved, catalogue,
        item::{Item, Part, Saved},
        ledger::Page,
    },
    openclaw::writing::WriterKind,
    openclaw::{
        busy::Tail,
        inventory::Inventory,
        store::{
            FileKind, INDEX_NAME,
            export::{Export, PartRole},
            with_text,
        },
    },
    plan::{
        archive::{Candidate, What},
        entry::{self, Swap},
    },
    support::{
        bytes::Bytes,
        error::{Problem, Result},
        json,
        paths::name_of,
        time::Time,
    },
    transcript::Transcript,
};

/// An item, and the edit that takes its original out of the store.
pub struct Gathered<'a> {
    pub item: Item,
    pub edit: StoreEdit<'a>,
}

/// The content of each of an item's parts, and its usage.
pub struct Contents {
    pub parts: Vec<Bytes>,
    pub usage: Vec<Page>,
}

/// `None` where the content shows that it is not idle, or no transcript at all.
pub fn gather<'a>(
    run: &Run,
    inventory: &Inventory,
    candidate: &Candidate<'a>,
) -> Result<Option<(Gathered<'a>, Contents)>> {
    state_lock::carry_on()?;
    let store = candidate.store;
    let mut item = Item::new(&run.id, candidate.agent(), candidate.id(), store.kind());
    item.number = run.next_number();
    item.archived_at = Time::now();
    if let Some(problem) = inventory.cannot_write(store) {
        return Err(problem);
    }
    let mut export = Export {
        leaves_traces: inventory.writer_of(store) == WriterKind::Plugin,
        ..Export::default()
    };
    let mut activity = None;
    let mut entries = Vec::new();
    match candidate.what {
        What::Session(session) => {
            let now = activity.insert(store.activity(session)?);
            entries.clone_from(&now.entries);
            export.add_session(store, session)?;
            item.last_active = session.modified;
        }
        What::Leftover(file) => {
            item.leftover = Some(file.kind);
            item.last_active = export.add_file(PartRole::Main, &file.path)?.time();
        }
        What::Entry(entry) => entries.push(entry.clone()),
        What::Traces(ref id, _) => {
            item.leftover = Some(FileKind::Trace);
            export.add_traces(store, id, candidate.cutoff)?;
            item.last_active = Time(
                export
                    .originals
                    .traces
                    .iter()
                    .map(|(_, at)| *at)
                    .max()
                    .unwrap_or_default(),
            );
        }
    }

    let mut saved = Saved {
        entries: Vec::new(),
        rows: std::mem::take(&mut export.owning_rows),
    };
    let mut swaps = Vec::new();
    for entry in entries {
        let Some(text) = store.entry(&entry.key)? else {
            continue;
        };
        item.last_active = item.last_active.max(entry.updated);
        item.keys.push(entry.key.clone());
        saved.add(&entry.key, text.clone())?;
        let stays = store.needs_every_entry() || entry::holds_settings(&entry.key, &text);
        let after = if stays {
            Some(entry::without_history(&text))
        } else {
            None
        };
        swaps.push(Swap {
            key: entry.key,
            before: Some(text),
            after,
        });
    }
    let (usage, tail, messages) = describe(&mut item, &export);
    if let What::Session(session) = candidate.what
        && session.entries.is_empty()
        && messages == 0
    {
        // Other programs keep their logins in files called `NAME.session.json`.
        if !store.is_indexed() {
            return Ok(None);
        }
        if store.is_named() {
            return Err(
                Problem::new(&session.path, "it holds no conversation, so it stays")
                    .hint("`ocm scan` lists the sessions")
                    .needing_attention(),
            );
        }
    }
    if let Some(activity) = &activity {
        inventory.ensure_idle(activity, tail)?;
    }
    if !saved.entries.is_empty() || !saved.rows.is_empty() {
        export.add(
            PartRole::Entries,
            format!("{}.entries.json", item.id),
            Bytes::Owned(json::encode(&saved).into()),
        );
    }
    if item.last_active >= candidate.cutoff || export.pieces.is_empty() {
        return Ok(None);
    }

    item.parts = export
        .pieces
        .iter()
        .map(|piece| {
            Part::new(
                piece.role,
                run.state.relative(&piece.path),
                Checksum::of(&piece.content),
                piece.attributes,
            )
        })
        .collect();
    let mut edit = StoreEdit::new(
        store,
        &item.id,
        candidate.path().to_owned(),
        EditKind::Remove(export.originals),
    );
    edit.swaps = swaps;
    let folder = run.state.relative(&catalogue::folder_for(inventory, store));
    edit.change = Some(Change::Archived(Moved::of(&item, folder)));
    if let (What::Session(session), Some(fingerprint)) = (&candidate.what, export.fingerprint) {
        edit.seen = Some(Seen {
            session,
            fingerprint,
            tail,
        });
    }
    let parts = export
        .pieces
        .into_iter()
        .map(|piece| piece.content)
        .collect();
    Ok(Some((Gathered { item, edit }, Contents { parts, usage })))
}

/// Notes what the item is known by. Returns its usage, and the end and the number of messages of its transcript.
fn describe(item: &mut Item, export: &Export) -> (Vec<Page>, Tail, usize) {
    let mut found = (Vec::new(), Tail::default(), 0);
    for piece in &export.pieces {
        let is_conversation = match piece.role {
            PartRole::Main => item.leftover.is_none_or(FileKind::holds_conversation),
            PartRole::Side => FileKind::of(name_of(&piece.path), INDEX_NAME)
                .is_some_and(FileKind::holds_conversation),
            _ => false,
        };
        if !is_conversation {
            continue;
        }
        with_text(&piece.path, &piece.content, |text| {
            let Ok(transcript) = Transcript::read(text) else {
                return;
            };
            // A leftover's item goes by its file name, but its usage is its session's.
            let id = item
                .leftover
                .and(transcript.session_id())
                .unwrap_or(item.id.clone());
            found.0.push(Page::of(
                &item.agent,
                &id,
                item.keys.clone(),
                &transcript.tally,
            ));
            if piece.role == PartRole::Main {
                item.started = transcript.started();
                item.opening = transcript.opening();
                found.1 = Tail::of(&transcript);
                found.2 = transcript.message_count();
                // A leftover's records may be newer than its name says, but nothing writes to it any more.
                if item.leftover.is_none() {
                    item.last_active = item.last_active.max(transcript.last_active());
                }
            }
        });
    }
    found
}
