//! Puts an item's content in its store: files first, then entries. Nothing in its place is ever overwritten.
use std::{
    collections::BTreeSet,
    path::{Component, Path, PathBuf},
};

use foldhash::HashSet;

use super::restore::{Purpose, in_the_way};
use crate::{
    apply::{
        disk::{self, Attributes, Staged},
        index::{self, Snapshot, Swap},
        locks::Locks,
        rounds::sift,
        run::Run,
        sqlite::{self, Edit, Writer},
        turn,
    },
    error::{At, Problem, Result},
    history::{
        Change, Moved,
        catalogue::{Item, Part, Role, Saved},
    },
    plan::{entry, undo::home_of},
    store::{Bytes, Entry, FileKind, Inventory, Store, busy::Tail, files, keys, lock, sqlite::Database},
    time::{HOUR, Time},
    transcript::Transcript,
};

/// An item whose content is ready to take its place.
pub struct Returning<'a> {
    item: &'a Item,
    store: &'a Store,
    saved: Saved,
    /// Where the transcript or leftover will be.
    path: PathBuf,
    files: Vec<Staged>,
    /// For a database: the content of each part.
    contents: Vec<Bytes>,
    swaps: Vec<Swap>,
}

pub fn has_successor(run: &Run, item: &Item) -> Problem {
    // Successive conversations of a chat can share an id, so the run is named too.
    let of_run = if item.run.is_empty() { &[][..] } else { &["--run", item.run.as_str()] };
    let [replace, copy] = [&["--replace"][..], &["--to", "FILE"]]
        .map(|flags| run.state.command(&[&["restore", &item.id], of_run, flags].concat()));
    Problem::new("", "its chat has begun a new session since, and both are kept")
        .hint(format!("`{replace}` archives the new one and brings this one back; `{copy}` writes a copy"))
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
    turn::carry_on()?;
    let store = home_of(item, inventory)?;
    if !in_the_way(item, store, inventory).is_empty() {
        return Err(has_successor(run, item));
    }
    let parts = || item.parts.iter().zip(&contents);
    let content_of = |role| parts().find(|(part, _)| part.role == role).map(|(_, content)| content);
    let stored = content_of(Role::Entries)
        .map(|json| serde_json::from_slice(json).map_err(std::io::Error::from).at("", "read its saved entries"));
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
        content_of(Role::Main)
            .map_or(Ok(()), |bytes| sqlite::check_size(database, inventory.gateway, &Transcript::read(bytes)?))?;
        return Ok(Returning { contents, ..returning });
    }
    for (part, content) in parts().filter(|(part, _)| matches!(part.role, Role::Main | Role::Side)) {
        let path = place_of(part, store, &run.state.root)?;
        if let Some(free) = free_place(run, part, &path)?.filter(|_| !run.dry_run) {
            disk::create_folders(disk::folder_of(&free), run.state.owner)?;
            returning.files.push(Staged::holding(content, &free, attributes(run, part))?);
        }
        if part.role == Role::Main {
            returning.path = path;
        }
    }
    Ok(returning)
}

/// After a move to another user or machine, the recorded owner means nothing.
fn attributes(run: &Run, part: &Part) -> Attributes {
    let own = Attributes::private(run.state.owner);
    part.attributes
        .map_or(own, |kept| if kept.uid == own.uid { kept } else { Attributes { uid: own.uid, gid: own.gid, ..kept } })
}

/// `None` where the part is there already. A side file whose name is taken gets another beside it.
fn free_place(run: &Run, part: &Part, path: &Path) -> Result<Option<PathBuf>> {
    if path.symlink_metadata().is_err() {
        Ok(Some(path.to_owned()))
    } else if part.content.starts(&files::read(path)?.transcript) {
        Ok(None)
    } else if part.role == Role::Side {
        Ok(Some(path.with_file_name(format!("{}.{}", files::name_of(path), run.id))))
    } else {
        Err(Problem::new(path, "another file has taken its name")
            .hint("write a copy with --to FILE")
            .needing_attention())
    }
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

pub fn commit(
    run: &Run,
    inventory: &Inventory,
    mut returning: Vec<Result<Returning>>,
    purpose: Purpose,
) -> Vec<Result<()>> {
    let stores = inventory.stores.iter().chain([&inventory.unindexed]);
    for store in stores.filter(|_| !run.dry_run) {
        let is_of_store = |slot: &&mut Result<Returning>| slot.as_ref().is_ok_and(|one| std::ptr::eq(one.store, store));
        let mut batch = Batch { run, purpose, slots: returning.iter_mut().filter(is_of_store).collect() };
        let committed = match store.database() {
            _ if batch.slots.is_empty() => Ok(()),
            Some(database) => batch.commit_rows(database, inventory),
            None => batch.commit_files(store, inventory),
        };
        if let Err(problem) = committed {
            batch.keep(|_| Err(problem.clone()));
        }
    }
    returning.into_iter().map(|slot| slot.map(drop)).collect()
}

/// What returns to one store.
struct Batch<'b, 'a> {
    run: &'b Run,
    purpose: Purpose,
    slots: Vec<&'b mut Result<Returning<'a>>>,
}

impl<'a> Batch<'_, 'a> {
    fn keep(&mut self, step: impl FnMut(&mut Returning<'a>) -> Result<()>) {
        sift(self.slots.iter_mut().map(|slot| &mut **slot), step);
        self.slots.retain(|slot| slot.is_ok());
    }

    fn pending(&self) -> impl Iterator<Item = &Returning<'a>> {
        self.slots.iter().flat_map(|slot| slot.as_ref())
    }

    /// Returns the number of the first change, where they are recorded.
    fn record(&self) -> Result<Option<usize>> {
        let change = |one: &Returning| Change::Unarchived(Moved::of(one.item, self.run.state.relative(&one.path)));
        (self.purpose == Purpose::Restore)
            .then(|| self.run.record(self.pending().map(change).collect(), &[]))
            .transpose()
    }

    /// Works out the entries from the store as it is now. `is_in_use` says whether another session's entry has a conversation.
    fn plan_swaps(&mut self, current_of: impl Fn(&str) -> Result<Option<String>>, is_in_use: impl Fn(&Entry) -> bool) {
        let (run, renewed) = (self.run, (self.purpose == Purpose::Restore).then(Time::now));
        let mut claimed = HashSet::default();
        self.keep(|one| {
            let file = one.store.files().and(one.item.part(Role::Main)).and(one.path.to_str());
            for (key, saved) in std::mem::take(&mut one.saved.entries) {
                let before = current_of(&key)?;
                let holder = before.as_deref().map(|entry| Entry::parse(&key, entry));
                let is_starting =
                    |entry: &Entry| (entry.is_running || entry.owes_reply) && Time::now().since(entry.updated) < HOUR;
                // The entry that stayed behind keeps its id, so a fresh turn on it has no file to show yet.
                let is_touched = |entry: &Entry| entry.updated != Entry::parse(&key, saved.get()).updated;
                if file.is_some()
                    && holder
                        .as_ref()
                        .is_some_and(|entry| entry.session_id == one.item.id && is_touched(entry) && is_starting(entry))
                {
                    return Err(Problem::busy("a turn is running"));
                }
                let other = holder.filter(|entry| entry.session_id != one.item.id);
                // A job's key moves on with every run, and stays with the newest.
                if !claimed.insert(key.clone()) || (other.is_some() && keys::is_cron(&key)) {
                    continue;
                }
                if other.is_some_and(|other| is_starting(&other) || is_in_use(&other)) {
                    return Err(has_successor(run, one.item));
                }
                one.swaps.push(Swap {
                    after: Some(entry::reinstated(saved.get(), before.as_deref(), file, renewed)),
                    key,
                    before,
                });
            }
            Ok(())
        });
    }

    fn commit_files(&mut self, store: &Store, inventory: &Inventory) -> Result<()> {
        let staged: Vec<_> = self.pending().flat_map(|one| &one.files).collect();
        let folders: BTreeSet<_> = staged.iter().map(|file| disk::folder_of(file.target()).to_owned()).collect();
        disk::sync_each(&staged, |file| file.sync()).into_iter().collect::<Result<()>>()?;

        let owner = self.run.state.owner;
        let mut locks = Locks::new(owner);
        self.keep(|one| {
            if one.saved.entries.is_empty() || one.item.part(Role::Main).is_none() {
                Ok(())
            } else {
                locks.take(&one.path)
            }
        });
        self.keep(|one| inventory.ensure_no_job_runs(one.item.keys.iter().map(String::as_str)));
        let has_entries = self.pending().any(|one| !one.saved.entries.is_empty());
        let index = store.files().and_then(|files| files.index.as_deref()).filter(|_| has_entries);
        let index = index.map(|path| Snapshot::read(path).map(|snapshot| (path, snapshot))).transpose()?;
        if let Some((path, snapshot)) = &index {
            let is_in_use = |entry: &Entry| {
                let transcript = path.with_file_name(files::transcript_name(entry));
                transcript.exists() || lock::inspect(&lock::path_for(&transcript)).is_some_and(|lock| lock.is_held())
            };
            self.plan_swaps(|key| Ok(snapshot.entry(key)), is_in_use);
        }
        self.record()?;

        // The main file goes first: once it is there, the next run finishes the rest.
        self.keep(|one| std::mem::take(&mut one.files).into_iter().rev().try_for_each(Staged::create));
        folders.iter().try_for_each(|folder| disk::sync(folder))?;
        let Some((files, (_, snapshot))) = store.files().zip(index) else { return Ok(()) };
        let groups: Vec<_> = self.pending().map(|one| one.swaps.as_slice()).collect();
        let mut made = index::swap(files, inventory, Some(snapshot), &groups)?.into_iter();
        self.keep(
            |_| if made.next() == Some(true) { Ok(()) } else { Err(Problem::busy("a message arrived meanwhile")) },
        );
        Ok(())
    }

    fn commit_rows(&mut self, database: &Database, inventory: &Inventory) -> Result<()> {
        self.plan_swaps(
            |key| database.entry(key),
            |entry| database.stored_bytes(&entry.session_id).is_ok_and(|bytes| bytes > 0),
        );
        let mut writer = Writer::open(database, inventory)?;
        let (run, first) = (self.run, self.record()?);
        let mut numbers = first.into_iter().flat_map(|first| first..);
        self.keep(|one| {
            let number = numbers.next();
            one.write_rows(run, inventory, database, &mut writer).inspect_err(|_| _ = run.withdraw(number.as_slice()))
        });
        writer.finish();
        Ok(())
    }
}

impl Returning<'_> {
    fn write_rows(&self, run: &Run, inventory: &Inventory, database: &Database, writer: &mut Writer) -> Result<()> {
        let status = database.writable_status(&self.item.id)?;
        if !self.swaps.is_empty() {
            inventory.ensure_idle(&status.activity(), Tail::default())?;
        }
        let part = |role| {
            self.item.parts.iter().position(|part| part.role == role).map_or(&[][..], |at| &self.contents[at..=at])
        };
        let transcript = part(Role::Main).first();
        // Events that were there at the listing have been found to be the item's own.
        if transcript.is_some() && !status.version.is_empty() && self.store.find(&self.item.id).is_none() {
            return Err(has_successor(run, self.item));
        }
        let edit = Edit {
            transcript: transcript
                .filter(|_| status.version.is_empty())
                .map(|transcript| (&**transcript, part(Role::Rows))),
            entries: &self.swaps,
            lost_rows: &self.saved.rows,
            traces_to_add: part(Role::Traces).first().map_or(&[], |lines| lines),
            ..Edit::default()
        };
        writer.write(&self.item.id, Some(&status), &edit)
    }
}
