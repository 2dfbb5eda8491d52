//! Reads everything that makes up one archived item.
use std::path::{Path, PathBuf};

use crate::{
    apply::{
        files::index::{IndexFile, Swap},
        run::Run,
        state_lock,
    },
    history::{
        Digest,
        item::{Item, Part, PartRole, Saved},
        ledger::Page,
    },
    openclaw::{
        busy::Tail,
        inventory::Inventory,
        store::{
            Attributes, Entry, FileKind, Fingerprint, Session, Store,
            files::{self, Stamp},
            sqlite::{Database, Status},
            with_text,
        },
    },
    plan::{
        archive::{Candidate, What},
        entry,
    },
    support::{
        bytes::Bytes,
        error::{At, Problem, Result},
        json,
        time::Time,
    },
    transcript::Transcript,
};

/// An item, and what must still hold when its original is removed.
pub struct Gathered<'a> {
    pub candidate: &'a Candidate<'a>,
    pub item: Item,
    /// The main file comes last: while it is there, the item counts as in its place.
    pub files: Vec<(PathBuf, Stamp)>,
    pub entries: Vec<Entry>,
    pub swaps: Vec<Swap>,
    /// For a database, with the keys of the trace rows to remove.
    pub status: Option<(Status, Vec<(i64, i64)>)>,
}

/// The content of each of an item's parts, and its usage.
#[derive(Default)]
pub struct Contents {
    pub parts: Vec<Bytes>,
    pub usage: Vec<Page>,
}

pub struct Gatherer<'a> {
    run: &'a Run,
    inventory: &'a Inventory,
    index: Option<IndexFile>,
    now: Time,
}

impl<'a> Gatherer<'a> {
    pub fn new(
        run: &'a Run,
        inventory: &'a Inventory,
        store: &Store,
        batch: &[&Candidate],
    ) -> Result<Self> {
        let has_entries = |candidate: &&Candidate| {
            matches!(candidate.what, What::Entry(_))
                || matches!(candidate.what, What::Session(session) if !session.entries.is_empty())
        };
        let index = store
            .files()
            .and_then(|files| files.index.as_deref())
            .filter(|_| batch.iter().any(has_entries));
        Ok(Self {
            run,
            inventory,
            index: index.map(IndexFile::read).transpose()?,
            now: Time::now(),
        })
    }

    pub fn into_index(self) -> Option<IndexFile> {
        self.index
    }

    /// `None` where the content shows that it is not idle, or no transcript at all.
    pub fn gather<'c>(
        &self,
        candidate: &'c Candidate<'c>,
    ) -> Result<Option<(Gathered<'c>, Contents)>> {
        state_lock::carry_on()?;
        let item = Item {
            run: self.run.id.clone(),
            number: self.run.next_number(),
            agent: candidate.agent().to_owned(),
            id: candidate.id().to_owned(),
            keys: Vec::new(),
            leftover: None,
            store: candidate.store.kind(),
            archived_at: self.now,
            started: None,
            last_active: Time::default(),
            opening: String::new(),
            frame: None,
            parts: Vec::new(),
            restored_at: None,
        };
        let gathered = Gathered {
            candidate,
            item,
            files: Vec::new(),
            entries: Vec::new(),
            swaps: Vec::new(),
            status: None,
        };
        let mut work = Work {
            from: self,
            gathered,
            contents: Contents::default(),
        };
        match (&candidate.what, candidate.store.database()) {
            (What::Session(session), database) => work.session(session, database)?,
            (What::Leftover(file), _) => {
                work.gathered.item.leftover = Some(file.kind);
                let content = work.file(PartRole::Main, &file.path)?;
                if file.kind.holds_conversation() {
                    // Its records may be newer than its name says, but nothing writes to it any more.
                    let last_active = work.gathered.item.last_active;
                    with_text(&file.path, &content, |text| work.describe(text));
                    work.gathered.item.last_active = last_active;
                }
                work.contents.parts.push(content);
            }
            (What::Entry(entry), _) => work.entries(vec![(*entry).clone()], None)?,
            (What::Traces(id, _), Some(database)) => {
                work.gathered.item.leftover = Some(FileKind::Trace);
                work.traces(
                    database,
                    id,
                    database.writable_status(id)?,
                    candidate.cutoff,
                )?;
            }
            (What::Traces(..), None) => return Ok(None),
        }
        let is_idle = work.gathered.item.last_active < candidate.cutoff
            && !work.gathered.item.parts.is_empty();
        // Thousands of these wait for the commit.
        work.gathered.item.parts.shrink_to_fit();
        work.gathered.files.shrink_to_fit();
        work.gathered.swaps.shrink_to_fit();
        Ok(is_idle.then_some((work.gathered, work.contents)))
    }
}

struct Work<'w, 'c> {
    from: &'w Gatherer<'w>,
    gathered: Gathered<'c>,
    contents: Contents,
}

impl Work<'_, '_> {
    fn session(&mut self, session: &Session, database: Option<&Database>) -> Result<()> {
        let store = self.gathered.candidate.store;
        let status = database
            .map(|database| database.writable_status(&session.id))
            .transpose()?;
        let activity = status
            .as_ref()
            .map_or_else(|| store.activity(session), |status| Ok(status.activity()))?;
        self.gathered.item.keys = activity
            .entries
            .iter()
            .map(|entry| entry.key.clone())
            .filter(|key| !key.is_empty())
            .collect();
        let transcript = match (database, &status) {
            (Some(_), Some(status)) => {
                let snapshot = store.read(session)?;
                if snapshot.fingerprint != Fingerprint::Rows(status.version.clone()) {
                    return Err(Problem::changed_meanwhile());
                }
                self.gathered.item.last_active = session.modified;
                snapshot
                    .rows
                    .into_iter()
                    .for_each(|rows| self.add(PartRole::Rows, "rows", rows));
                self.list(
                    PartRole::Main,
                    store.kind().file_name(&session.path, &session.id).into(),
                    &snapshot.transcript,
                    None,
                );
                snapshot.transcript
            }
            _ => {
                for file in &session.side_files {
                    let content = self.file(PartRole::Side, &file.path)?;
                    if let Some(Ok(checkpoint)) = file
                        .kind
                        .holds_conversation()
                        .then(|| Transcript::read(&content))
                    {
                        self.note_usage(&checkpoint);
                    }
                    self.contents.parts.push(content);
                }
                self.gathered.item.last_active = Time::default();
                self.file(PartRole::Main, &session.path)?
            }
        };

        let (tail, messages) = self.describe(&transcript);
        self.contents.parts.push(transcript);
        // Other programs keep their logins in files called `NAME.session.json`.
        if messages == 0 && store.files().is_some_and(|files| files.index.is_none()) {
            self.gathered.item.parts.clear();
            return Ok(());
        }
        self.from.inventory.ensure_idle(&activity, tail)?;
        self.entries(activity.entries, database.zip(status.as_ref()))?;
        database.zip(status).map_or(Ok(()), |(database, status)| {
            self.traces(database, &session.id, status, Time(i64::MAX))
        })
    }

    fn describe(&mut self, text: &[u8]) -> (Tail, usize) {
        let Ok(transcript) = Transcript::read(text) else {
            return (Tail::default(), 0);
        };
        let item = &mut self.gathered.item;
        (item.started, item.opening) = (transcript.started(), transcript.opening());
        item.last_active = item.last_active.max(transcript.last_active());
        self.note_usage(&transcript);
        (Tail::of(&transcript), transcript.message_count())
    }

    fn note_usage(&mut self, transcript: &Transcript) {
        let item = &self.gathered.item;
        // A leftover's item goes by its file name, but its usage is its session's.
        let id = item.leftover.and_then(|_| transcript.session_id());
        self.contents.usage.push(Page::of(
            &item.agent,
            id.as_ref().unwrap_or(&item.id),
            item.keys.clone(),
            &transcript.tally,
        ));
    }

    /// A database's nodes always stay: other tables hang on them.
    fn entries(&mut self, entries: Vec<Entry>, rows: Option<(&Database, &Status)>) -> Result<()> {
        let in_index = || {
            entries
                .iter()
                .filter_map(|entry| {
                    Some((
                        entry.key.clone(),
                        self.from.index.as_ref()?.entry(&entry.key)?,
                    ))
                })
                .collect()
        };
        let texts: Vec<(String, String)> =
            rows.map_or_else(in_index, |(_, status)| status.entries.clone());
        let mut saved = Saved {
            rows: rows.map_or(Ok(Vec::new()), |(database, _)| {
                database.owning_rows(&self.gathered.item.id)
            })?,
            entries: Vec::new(),
        };
        for (key, text) in texts {
            let stays = rows.is_some() || entry::holds_settings(&key, &text);
            saved.entries.push((
                key.clone(),
                serde_json::value::RawValue::from_string(text.clone())
                    .map_err(std::io::Error::from)
                    .at("", "read its entry")?,
            ));
            self.gathered.swaps.push(Swap {
                key,
                after: stays.then(|| entry::without_history(&text)),
                before: Some(text),
            });
        }
        let item = &mut self.gathered.item;
        item.keys = saved.entries.iter().map(|(key, _)| key.clone()).collect();
        item.last_active = entries
            .iter()
            .map(|entry| entry.updated)
            .fold(item.last_active, Time::max);
        self.gathered.entries = entries;
        if !saved.entries.is_empty() || !saved.rows.is_empty() {
            self.add(
                PartRole::Entries,
                "entries.json",
                Bytes::Owned(json::encode(&saved).into_bytes()),
            );
        }
        Ok(())
    }

    fn traces(
        &mut self,
        database: &Database,
        id: &str,
        status: Status,
        cutoff: Time,
    ) -> Result<()> {
        let (lines, keys) = database.traces(id, cutoff)?;
        if self.gathered.item.leftover.is_some() {
            self.gathered.item.last_active =
                Time(keys.iter().map(|(_, at)| *at).max().unwrap_or_default());
        }
        if !keys.is_empty() {
            self.add(PartRole::Traces, "trace-rows.json", lines);
        }
        self.gathered.status = Some((status, keys));
        Ok(())
    }

    /// Lists a file as the next part. The caller adds its content.
    fn file(&mut self, role: PartRole, path: &Path) -> Result<Bytes> {
        let (content, metadata) = files::read_with_metadata(path)?;
        let stamp = Stamp::of(&metadata);
        self.list(
            role,
            self.from.run.state.relative(path),
            &content,
            Some(Attributes::of(&metadata)),
        );
        self.gathered.item.last_active = self.gathered.item.last_active.max(stamp.time());
        self.gathered.files.push((path.to_owned(), stamp));
        Ok(content)
    }

    fn add(&mut self, role: PartRole, ending: &str, content: Bytes) {
        self.list(
            role,
            format!("{}.{ending}", self.gathered.item.id).into(),
            &content,
            None,
        );
        self.contents.parts.push(content);
    }

    fn list(
        &mut self,
        role: PartRole,
        path: PathBuf,
        content: &[u8],
        attributes: Option<Attributes>,
    ) {
        self.gathered.item.parts.push(Part {
            role,
            path,
            content: Digest::of(content),
            attributes,
            offset: 0,
            plain: None,
        });
    }
}
