//! Puts archived items back: files first, then entries. Nothing in their place is ever overwritten.
use std::{
    collections::BTreeSet,
    path::{Component, Path, PathBuf},
};

use super::save;
use crate::{
    apply::{
        disk::{self, Attributes, Staged},
        index::{self, Snapshot, Swap},
        locks::Locks,
        run::Run,
        sqlite::{self, Edit, Writer},
        turn,
    },
    error::{At, Problem, Result},
    history::{
        Change, Digest, Moved,
        catalogue::{Catalogue, Item, Part, Role, Saved},
        foreign, packs,
    },
    plan::{
        entry,
        undo::{home_of, successors},
    },
    store::{Bytes, Entry, FileKind, Inventory, Store, files, sqlite::Database},
    time::Time,
    transcript::Transcript,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Restore,
    /// Takes back what a killed run half did: nothing is recorded, and no time is renewed.
    Settle,
}

/// An item whose content is ready to take its place.
struct Returning<'a> {
    item: &'a Item,
    store: &'a Store,
    saved: Saved,
    /// Where the transcript or leftover will be.
    path: PathBuf,
    files: Vec<Staged>,
    /// For a database: the content of each part.
    contents: Vec<Bytes>,
}

/// Restores the catalogue's items of these numbers, and marks them there.
pub fn from_catalogue(
    run: &Run,
    inventory: &Inventory,
    catalogue: &mut Catalogue,
    numbers: &[usize],
    purpose: Purpose,
) -> Vec<Result<()>> {
    let mut results = Vec::new();
    // A database's content waits in memory.
    let batch = if numbers.iter().any(|&at| catalogue.items[at].store == crate::store::StoreKind::Sqlite) {
        8
    } else {
        crate::apply::rounds::BATCH_ITEMS
    };
    for numbers in numbers.chunks(batch) {
        let items: Vec<_> = numbers.iter().map(|&at| &catalogue.items[at]).collect();
        let returning = packs::read_each(catalogue, &items, |at, contents| {
            let listed_elsewhere = items[at].run.is_empty().then(|| foreign::saved(&catalogue.folder, &items[at].id));
            prepare(run, inventory, items[at], contents, listed_elsewhere)
        });
        results.extend(commit(run, inventory, returning, purpose));
    }
    let restored: Vec<_> =
        numbers.iter().zip(&results).filter(|(_, result)| result.is_ok()).map(|(&at, _)| at).collect();
    if !run.dry_run
        && !restored.is_empty()
        && let Err(problem) = mark_restored(run, catalogue, &restored, purpose)
    {
        results.iter_mut().filter(|result| result.is_ok()).for_each(|result| *result = Err(problem.clone()));
    }
    results
}

/// Finishes what a killed or failed run left both listed and in its place, by putting it wholly back.
/// Returns whether there was any.
pub fn settle(run: &Run, inventory: &Inventory, catalogues: &mut [Catalogue], errors: &mut Vec<Problem>) -> bool {
    let is_unsettled = |item: &Item| {
        let Some((part, store)) = item.part(Role::Main).zip(home_of(item, inventory).ok()) else { return false };
        if item.leftover.is_some() {
            return files::read(&run.state.root.join(&part.path))
                .is_ok_and(|file| part.content == Digest::of(&file.transcript));
        }
        successors(item, store, inventory).any(|session| is_in_place(inventory, item, store, session))
    };
    let mut has_changed = false;
    for catalogue in catalogues.iter_mut().filter(|_| !run.dry_run) {
        let ours = catalogue.items.iter().enumerate().filter(|(_, item)| item.is_archived() && !item.run.is_empty());
        let unsettled: Vec<_> = ours.filter(|(_, item)| is_unsettled(item)).map(|(at, _)| at).collect();
        has_changed |= !unsettled.is_empty();
        let results = from_catalogue(run, inventory, catalogue, &unsettled, Purpose::Settle);
        errors.extend(results.into_iter().filter_map(Result::err).filter(Problem::is_failure));
    }
    has_changed
}

/// As [`from_catalogue`], for a transcript that comes from a backup.
pub fn from_backup(run: &Run, inventory: &Inventory, item: &Item, transcript: Bytes, saved: Saved) -> Result<()> {
    commit(run, inventory, vec![prepare(run, inventory, item, vec![transcript], Some(saved))], Purpose::Restore)
        .into_iter()
        .collect()
}

/// A pack keeps its bytes until it is purged; a plain file has moved back.
fn mark_restored(run: &Run, catalogue: &mut Catalogue, numbers: &[usize], purpose: Purpose) -> Result<()> {
    let mut plain = Vec::new();
    for &at in numbers {
        let item = &mut catalogue.items[at];
        item.restored_at = Some(if purpose == Purpose::Settle { item.last_active } else { Time::now() });
        plain.extend(item.parts.iter_mut().filter_map(|part| part.plain.take()));
        if item.run.is_empty() {
            (item.run, item.number) = (run.id.clone(), run.next_number());
        }
    }
    // The copy goes last: without the mark, the next run would look for it.
    save(run, catalogue)?;
    plain.iter().try_for_each(|name| disk::remove(&catalogue.file(name)?))
}

/// Whether the item's own content, perhaps with more since, is where it was archived from.
pub fn is_in_place(inventory: &Inventory, item: &Item, store: &Store, session: &crate::store::Session) -> bool {
    let is_same = |part: &Part| store.read_transcript(session).is_ok_and(|bytes| part.content.starts(&bytes));
    let is_its_place = |part: &Part| {
        if store.database().is_some() {
            session.id == item.id
        } else {
            session.path == inventory.state.root.join(&part.path)
        }
    };
    item.part(Role::Main).is_some_and(|part| is_its_place(part) && session.bytes >= part.content.bytes && is_same(part))
}

fn prepare<'a>(
    run: &Run,
    inventory: &'a Inventory,
    item: &'a Item,
    contents: Vec<Bytes>,
    saved: Option<Saved>,
) -> Result<Returning<'a>> {
    turn::carry_on()?;
    let store = home_of(item, inventory)?;
    let content_of =
        |role| item.parts.iter().zip(&contents).find(|(part, _)| part.role == role).map(|(_, content)| content);
    let stored = content_of(Role::Entries)
        .map(|json| serde_json::from_slice(json).map_err(std::io::Error::from).at("", "read its saved entries"));
    let saved = stored.transpose()?.or(saved).unwrap_or_default();
    if successors(item, store, inventory).any(|session| !is_in_place(inventory, item, store, session)) {
        let [replace, copy] = [&["--replace"][..], &["--to", "FILE"]]
            .map(|flags| run.state.command(&[&["restore", &item.id], flags].concat()));
        let problem = Problem::new("", "its chat has begun a new session since, and both are kept");
        return Err(problem
            .hint(format!("`{replace}` archives the new one and brings this one back; `{copy}` writes a copy"))
            .needing_attention());
    }

    let mut returning =
        Returning { item, store, saved, path: store.path.clone(), files: Vec::new(), contents: Vec::new() };
    if let Some(database) = store.database() {
        database.writable_status(&item.id)?;
        content_of(Role::Main)
            .map_or(Ok(()), |bytes| sqlite::check_size(database, inventory.gateway, &Transcript::read(bytes)?))?;
        return Ok(Returning { contents, ..returning });
    }
    for (part, content) in
        item.parts.iter().zip(&contents).filter(|(part, _)| matches!(part.role, Role::Main | Role::Side))
    {
        let path = place_of(part, store, &run.state.root)?;
        if path.symlink_metadata().is_err() {
            // After a move to another user or machine, the recorded owner means nothing.
            let owner = run.state.owner;
            let attributes = part.attributes.map(|kept| {
                if kept.uid == owner.uid { kept } else { Attributes { uid: owner.uid, gid: owner.gid, ..kept } }
            });
            if !run.dry_run {
                disk::create_folders(disk::folder_of(&path), run.state.owner)?;
                returning.files.push(Staged::holding(
                    content,
                    &path,
                    attributes.unwrap_or(Attributes::private(run.state.owner)),
                )?);
            }
        } else if part.role == Role::Main && !part.content.starts(&files::read(&path)?.transcript) {
            return Err(Problem::new(&path, "another file has taken its name")
                .hint("write a copy with --to FILE")
                .needing_attention());
        }
        if part.role == Role::Main {
            returning.path = path;
        }
    }
    Ok(returning)
}

/// A stored path is only followed to a session's file, in a store's folder or below the state folder.
fn place_of(part: &Part, store: &Store, root: &Path) -> Result<PathBuf> {
    let path = root.join(&part.path);
    let folder = disk::folder_of(&path);
    let is_stores = store.files().is_some_and(|files| files.folders.iter().any(|known| known == folder));
    let is_plain = part.path.components().all(|component| matches!(component, Component::Normal(_)));
    let is_inside = || {
        is_plain
            && folder
                .ancestors()
                .find_map(|folder| folder.canonicalize().ok())
                .is_some_and(|real| real.starts_with(root))
    };
    let is_sessions_file = FileKind::of(files::name_of(&path), "sessions.json")
        .is_some_and(|kind| is_stores || kind == FileKind::Transcript);
    if is_sessions_file && path.ends_with(files::name_of(&path)) && (is_stores || is_inside()) {
        return Ok(path);
    }
    Err(Problem::new(&path, "the archive names this place, which is not one for this state folder's sessions")
        .hint("write a copy with --to FILE"))
}

fn commit(
    run: &Run,
    inventory: &Inventory,
    mut returning: Vec<Result<Returning>>,
    purpose: Purpose,
) -> Vec<Result<()>> {
    let mut stores: Vec<_> = returning.iter().flatten().map(|one| one.store).collect();
    stores.sort_by_key(|store| std::ptr::from_ref(*store));
    stores.dedup_by_key(|store| std::ptr::from_ref(*store));
    for store in stores.into_iter().filter(|_| !run.dry_run) {
        let mut slots: Vec<_> =
            returning.iter_mut().filter(|slot| slot.as_ref().is_ok_and(|one| std::ptr::eq(one.store, store))).collect();
        let changes = slots
            .iter()
            .flat_map(|slot| slot.as_ref())
            .map(|one| Change::Unarchived(Moved::of(one.item, run.state.relative(&one.path))));
        let recorded =
            if purpose == Purpose::Restore { run.record(changes.collect(), &[]).map(Some) } else { Ok(None) };
        let renewed = (purpose == Purpose::Restore).then(Time::now);
        let committed = recorded.clone().and_then(|_| match store.database() {
            Some(database) => commit_rows(database, inventory, &mut slots, renewed),
            None => commit_files(run, store, &mut slots, renewed),
        });
        if let Err(problem) = committed {
            keep(&mut slots, |_| Err(problem.clone()));
        }
        if let Ok(Some(first)) = recorded {
            // Files may be half way back, so only a database's failure is known to have changed nothing.
            let failed = (first..).zip(&slots).filter(|(_, slot)| slot.is_err() && store.database().is_some());
            run.withdraw(&failed.map(|(number, _)| number).collect::<Vec<_>>());
        }
    }
    returning.into_iter().map(|slot| slot.map(drop)).collect()
}

fn keep(slots: &mut [&mut Result<Returning>], mut step: impl FnMut(&mut Returning) -> Result<()>) {
    for slot in slots {
        if let Ok(Err(problem)) = slot.as_mut().map(&mut step) {
            **slot = Err(problem);
        }
    }
}

fn commit_files(run: &Run, store: &Store, slots: &mut [&mut Result<Returning>], renewed: Option<Time>) -> Result<()> {
    let staged: Vec<_> = slots.iter().flat_map(|slot| slot.as_ref()).flat_map(|one| &one.files).collect();
    let folders: BTreeSet<_> = staged.iter().map(|file| disk::folder_of(file.target()).to_owned()).collect();
    disk::sync_each(&staged, |file| file.sync()).into_iter().collect::<Result<()>>()?;
    let has_entries = slots.iter().flat_map(|slot| slot.as_ref()).any(|one| !one.saved.entries.is_empty());
    let index_path = store.files().and_then(|files| files.index.as_deref()).filter(|_| has_entries);
    let index = index_path.map(Snapshot::read).transpose()?;

    let mut locks = Locks::new(run.state.owner);
    keep(slots, |one| {
        if !one.saved.entries.is_empty() && one.item.part(Role::Main).is_some() {
            locks.take(&one.path)?;
        }
        // The main file goes first: once it is there, the next run finishes the rest.
        std::mem::take(&mut one.files).into_iter().rev().try_for_each(Staged::create)
    });
    folders.iter().try_for_each(|folder| disk::sync(folder))?;

    let Some((path, index)) = index_path.zip(index) else { return Ok(()) };
    let swaps_of = |one: &Returning| {
        one.swaps(|key| Ok(index.entry(key)), one.item.part(Role::Main).and(one.path.to_str()), renewed)
    };
    let swaps = slots.iter().flat_map(|slot| slot.as_ref()).map(swaps_of).collect::<Result<Vec<_>>>()?;
    let mut made =
        index::swap(path, run.state.owner, Some(index), &swaps.iter().map(Vec::as_slice).collect::<Vec<_>>())?
            .into_iter();
    keep(slots, |_| if made.next() == Some(true) { Ok(()) } else { Err(Problem::busy("a message arrived meanwhile")) });
    Ok(())
}

fn commit_rows(
    database: &Database,
    inventory: &Inventory,
    slots: &mut [&mut Result<Returning>],
    renewed: Option<Time>,
) -> Result<()> {
    let mut writer = Writer::open(database, inventory.gateway)?;
    keep(slots, |one| {
        let status = database.writable_status(&one.item.id)?;
        let part = |role| {
            one.item.parts.iter().position(|part| part.role == role).map_or(&[][..], |at| &one.contents[at..=at])
        };
        let transcript = part(Role::Main).first().filter(|_| status.version.is_empty());
        let is_new_since = transcript.is_none()
            && !part(Role::Main).is_empty()
            && !one.store.sessions.iter().any(|session| session.id == one.item.id);
        if is_new_since {
            return Err(Problem::busy("a message arrived meanwhile"));
        }
        let edit = Edit {
            transcript: transcript.map(|transcript| (&**transcript, part(Role::Rows))),
            entries: &one.swaps(|key| database.entry(key), None, renewed)?,
            lost_rows: &one.saved.rows,
            traces_to_add: part(Role::Traces).first().map_or(&[], |lines| lines),
            ..Edit::default()
        };
        writer.write(&one.item.id, Some(&status), &edit)
    });
    writer.finish();
    Ok(())
}

impl Returning<'_> {
    fn swaps(
        &self,
        current_of: impl Fn(&str) -> Result<Option<String>>,
        file: Option<&str>,
        renewed: Option<Time>,
    ) -> Result<Vec<Swap>> {
        let mut swaps = Vec::new();
        for (key, saved) in &self.saved.entries {
            let before = current_of(key)?;
            let holder = before
                .as_deref()
                .map(|entry| Entry::parse(key, entry))
                .filter(|entry| entry.session_id != self.item.id);
            // A job's key moves on with every run, and stays with the newest.
            if holder.is_none() || !entry::is_cron_key(key) {
                swaps.push(Swap {
                    key: key.clone(),
                    after: Some(entry::reinstated(saved.get(), before.as_deref(), file, renewed)),
                    before,
                });
            }
        }
        Ok(swaps)
    }
}
