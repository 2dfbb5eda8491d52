//! Decides what `archive` takes, from what a listing shows.
use std::{path::Path, time::Duration};

use foldhash::HashMap;

use crate::{
    history::{catalogue::Catalogue, item::PartRole},
    openclaw::{
        jobs::{Jobs, Routing},
        keys, memory,
        select::Selected,
        state::State,
        store::{Entry, FileKind, INDEX_NAME, OtherFile, Session, Store},
    },
    support::{
        paths::name_of,
        text,
        time::{DAY, Time},
    },
};

pub const DEFAULT_THRESHOLD: Duration = Duration::from_secs(7 * DAY.as_secs());

/// Something to archive.
#[derive(Clone)]
pub struct Candidate<'a> {
    pub store: &'a Store,
    pub what: What<'a>,
    /// It must show no activity from this time on.
    pub cutoff: Time,
}

#[derive(Clone)]
pub enum What<'a> {
    Session(&'a Session),
    Leftover(&'a OtherFile),
    /// The entry of a finished run or sub-agent whose transcript is gone.
    Entry(&'a Entry),
    /// The old trace rows of a SQLite session that stays: its id, and their bytes.
    Traces(String, u64),
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Take,
    /// Too recent: the usual case, and no news.
    Active(Duration),
    Spared(String),
    /// What would tell whether it is in use cannot be read.
    Unknown(&'static str),
    /// Memory search reads it, so only its bulk goes.
    Searched,
}

impl Verdict {
    pub fn reason(&self) -> Option<String> {
        match self {
            Self::Take => None,
            Self::Active(ago) => Some(format!("active {} ago", text::rough(*ago))),
            Self::Spared(reason) => Some(text::with_program_name(reason)),
            Self::Unknown(reason) => Some(text::with_program_name(reason)),
            Self::Searched => Some("the agent's memory search reads it, so its words stay".into()),
        }
    }
}

pub struct Rules<'a> {
    state: &'a State,
    jobs: &'a Jobs,
    routing: Routing,
    /// When a path, or a database's session, was last restored.
    restored: HashMap<String, Time>,
    /// `--threshold`, and what applies where neither it nor the config speaks.
    thresholds: (Option<Duration>, Duration),
    now: Time,
}

impl<'a> Rules<'a> {
    pub fn new(
        state: &'a State,
        jobs: &'a Jobs,
        catalogues: &[Catalogue],
        thresholds: (Option<Duration>, Duration),
        now: Time,
    ) -> Self {
        let mut restored = HashMap::<_, Time>::default();
        for (item, at) in catalogues
            .iter()
            .flat_map(|catalogue| &catalogue.items)
            .filter_map(|item| Some((item, item.restored_at?)))
        {
            let path = item
                .part(PartRole::Main)
                .map(|part| state.root.join(&part.path).to_string_lossy().into_owned());
            for name in path.into_iter().chain([item.id.clone()]) {
                restored
                    .entry(name)
                    .and_modify(|known| *known = at.max(*known))
                    .or_insert(at);
            }
        }
        Self {
            state,
            jobs,
            routing: Routing::of(&state.openclaw),
            restored,
            thresholds,
            now,
        }
    }

    pub fn threshold(&self, agent: &str) -> Duration {
        self.thresholds
            .0
            .or(self.state.settings.threshold_for(agent))
            .unwrap_or(self.thresholds.1)
    }

    pub fn cutoff(&self, agent: &str) -> Time {
        self.now
            .minus(self.threshold(agent))
            .plus(Duration::from_millis(1))
    }

    /// A session named without `--threshold` is taken whatever its age.
    pub fn cutoff_for(&self, one: &Selected) -> Time {
        if one.is_named && self.thresholds.0.is_none() {
            Time(i64::MAX)
        } else {
            self.cutoff(&one.session.agent)
        }
    }

    pub fn session(&self, one: &Selected) -> Verdict {
        let Selected { store, session, .. } = *one;
        if let Some(active) = self.activity(
            session.last_active(),
            &session.path,
            &session.id,
            self.cutoff_for(one),
        ) {
            return active;
        }
        if store.is_superseded {
            return Verdict::Spared(
                "OpenClaw has yet to import it into SQLite; run `openclaw doctor --fix`".into(),
            );
        }
        let is_stray = session.entries.is_empty() && store.holds_file(session);
        if is_stray
            && FileKind::of(name_of(&session.path), INDEX_NAME) != Some(FileKind::Transcript)
        {
            return Verdict::Unknown("it is not named like a transcript, so it stays");
        }
        if one.is_named {
            return Verdict::Take;
        }
        if self.has_no_index(store) {
            return Verdict::Unknown(
                "its index is missing, empty or unreadable, so it may be in use; run `ocm doctor`",
            );
        }
        let main_key = self.routing.main_key(&session.agent);
        let job = self
            .jobs
            .all
            .iter()
            .find(|job| job.is_enabled && job.is_bound_to(session));
        // From 2026.7 on, OpenClaw ignores `session.mainKey`.
        let is_main = |key: &str| {
            key.eq_ignore_ascii_case(&main_key)
                || ["main", "global"].contains(&keys::without_agent(key))
        };
        Verdict::Spared(if session.keys().any(is_main) {
            "it is the agent's main session".into()
        } else if session.is_borrowed {
            "another agent's index names it".into()
        } else if session.entries.iter().any(|entry| entry.is_pinned) {
            "it is pinned".into()
        } else if let Some(job) = job {
            format!("the job {} is bound to it", job.name)
        } else if !self.jobs.errors.is_empty() && !session.entries.is_empty() {
            "the cron jobs could not be read, and one may be bound to it".into()
        } else if one.is_left_alone() {
            "the config says to leave it alone".into()
        } else if memory::reads(one) {
            return Verdict::Searched;
        } else {
            return Verdict::Take;
        })
    }

    pub fn leftover(&self, store: &Store, file: &OtherFile) -> Verdict {
        if !file.kind.is_archivable() {
            Verdict::Spared(
                if file.kind == FileKind::Unknown {
                    "its kind is unknown"
                } else {
                    "it is evidence for a recovery"
                }
                .into(),
            )
        } else if let Some(active) = self.activity(
            file.modified,
            &file.path,
            file.name(),
            self.cutoff(&store.agent),
        ) {
            active
        } else if self.has_no_index(store)
            && (file.kind == FileKind::Checkpoint || file.name().starts_with(INDEX_NAME))
        {
            Verdict::Unknown(
                "the index is missing, empty or unreadable, so it may be needed; run `ocm doctor`",
            )
        } else if matches!(file.kind, FileKind::Reset | FileKind::Deleted)
            && memory::reads_every_transcript(&self.state.openclaw, &store.agent)
        {
            Verdict::Searched
        } else {
            Verdict::Take
        }
    }

    pub fn takes_entry(&self, store: &Store, entry: &Entry) -> bool {
        let is_idle = || {
            self.activity(
                entry.updated,
                Path::new(""),
                &entry.session_id,
                self.cutoff(&store.agent),
            )
            .is_none()
        };
        !store.needs_every_entry()
            && !store.is_superseded
            && keys::is_one_off(&entry.key)
            && !entry.is_pinned
            && is_idle()
    }

    pub fn takes_traces(&self, agent: &str, id: &str) -> bool {
        self.activity(Time::default(), Path::new(""), id, self.cutoff(agent))
            .is_none()
    }

    fn activity(&self, last: Time, path: &Path, id: &str, cutoff: Time) -> Option<Verdict> {
        let restored = [path.to_str().unwrap_or_default(), id]
            .into_iter()
            .filter_map(|name| self.restored.get(name).copied());
        let last = restored.fold(last, Time::max);
        (last >= cutoff).then(|| Verdict::Active(self.now.since(last)))
    }

    /// A folder of transcripts that no OpenClaw has run on never had an index.
    fn has_no_index(&self, store: &Store) -> bool {
        let has_had_one = || {
            self.state.config_path.exists()
                || store
                    .leftovers
                    .iter()
                    .any(|file| file.name().starts_with(name_of(&store.path)))
        };
        store.has_lost_its_index() || (store.lacks_its_index() && has_had_one())
    }
}

impl Candidate<'_> {
    pub fn bytes(&self) -> u64 {
        match &self.what {
            What::Session(session) => {
                session.bytes
                    + session
                        .side_files
                        .iter()
                        .map(|file| file.bytes)
                        .sum::<u64>()
            }
            What::Leftover(file) => file.bytes,
            What::Entry(_) => 0,
            What::Traces(_, bytes) => *bytes,
        }
    }

    pub fn agent(&self) -> &str {
        if let What::Session(session) = self.what {
            &session.agent
        } else {
            &self.store.agent
        }
    }

    pub fn id(&self) -> &str {
        match &self.what {
            What::Session(session) => &session.id,
            What::Leftover(file) => file.name(),
            What::Entry(entry) => &entry.session_id,
            What::Traces(id, _) => id,
        }
    }

    pub fn path(&self) -> &Path {
        match &self.what {
            What::Session(session) => &session.path,
            What::Leftover(file) => &file.path,
            What::Entry(_) | What::Traces(..) => &self.store.path,
        }
    }

    /// Candidates of one family are near-identical, and are packed together.
    pub fn family(&self) -> &str {
        match &self.what {
            _ if self.path() != self.store.path => {
                crate::openclaw::store::family_of(name_of(self.path()))
            }
            _ => self.id(),
        }
    }
}
