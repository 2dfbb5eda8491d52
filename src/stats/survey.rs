//! Reads every transcript once, in parallel, and keeps only its figures.
use std::path::PathBuf;

use foldhash::HashSet;
use rayon::prelude::*;

use super::{Kinds, Vitals, savings::cleanup_would_free, usage::Usage, usage_sources::Holder};
use crate::{
    history::ledger::{self, Page},
    openclaw::{
        inventory::Inventory,
        select::{Selected, covers, path_named},
        store::{Store, family_of},
    },
    support::{
        error::{Problem, Result},
        paths::name_of,
        time::Time,
    },
    transcript::{Branch, Sizes, Transcript},
};

/// Usage is added up after so many transcripts, so that memory does not grow with the number of copies.
const BATCH: usize = 256;

/// What the `SESSION` arguments and `--agent` let through, beyond the selected sessions themselves.
pub struct Scope<'a> {
    pub inventories: &'a [Inventory],
    pub selected: &'a [Selected<'a>],
    agent: Option<&'a str>,
    /// `None` where nothing was named, which covers everything.
    folders: Option<Vec<PathBuf>>,
}

impl<'a> Scope<'a> {
    pub fn new(
        inventories: &'a [Inventory],
        selected: &'a [Selected<'a>],
        names: &[String],
        agent: Option<&'a str>,
    ) -> Self {
        let folders = names
            .iter()
            .filter_map(|name| path_named(name))
            .filter(|path| path.is_dir());
        Self {
            inventories,
            selected,
            agent,
            folders: (!names.is_empty()).then(|| folders.collect()),
        }
    }

    /// Whether all of a store is covered, its leftovers too.
    pub fn covers_store(&self, store: &Store) -> bool {
        let is_inside =
            |folders: &Vec<PathBuf>| folders.iter().any(|folder| store.path.starts_with(folder));
        covers(self.agent, &store.agent) && self.folders.as_ref().is_none_or(is_inside)
    }

    /// Whether all of an agent is covered, its jobs and the sessions that are gone too.
    pub fn covers_agent(&self, agent: &str) -> bool {
        let is_covered = |store: &Store| store.agent == agent && self.covers_store(store);
        covers(self.agent, agent) && (self.folders.is_none() || self.stores().any(is_covered))
    }

    pub fn stores(&self) -> impl Iterator<Item = &'a Store> + use<'a> {
        self.inventories
            .iter()
            .flat_map(|inventory| &inventory.stores)
    }

    /// Tells whether a session, by agent and id, is covered. It need not exist any more.
    pub fn session_test(&self) -> impl Fn(&str, &str) -> bool {
        let named = self.selected.iter().filter(|_| self.folders.is_some());
        let ids: HashSet<_> = named
            .map(|one| (&*one.session.agent, &*one.session.id))
            .collect();
        move |agent, id| self.covers_agent(agent) || ids.contains(&(agent, id))
    }
}

/// What was learnt of one session.
pub struct Measured {
    pub vitals: Vitals,
    pub records: usize,
    pub messages: usize,
    pub kinds: Kinds,
    /// By a cleanup with no rule given.
    pub would_free: u64,
}

pub struct Survey {
    /// One for each selected session; `None` where it could not be read.
    pub sessions: Vec<Option<Measured>>,
    pub sizes: Sizes,
    pub usage: Usage,
    pub errors: Vec<Problem>,
}

impl Survey {
    pub fn of(
        scope: &Scope,
        since: Option<Time>,
        now: Time,
        on_progress: impl Fn(u64) + Sync,
    ) -> Self {
        let sessions = Vec::with_capacity(scope.selected.len());
        let mut survey = Self {
            sessions,
            sizes: Sizes::default(),
            usage: Usage::since(since),
            errors: Vec::new(),
        };
        for batch in scope.selected.chunks(BATCH) {
            let measure =
                |one: &Selected| measure(one, now).inspect(|_| on_progress(one.session.bytes));
            for measured in batch
                .par_iter()
                .with_max_len(1)
                .map(measure)
                .collect::<Vec<_>>()
            {
                let measured = measured.map_err(|problem| survey.errors.push(problem)).ok();
                survey
                    .sessions
                    .push(measured.map(|(measured, sizes, page)| {
                        survey.sizes.add(sizes);
                        survey.usage.add(&page);
                        measured
                    }));
            }
        }

        let is_covered = scope.session_test();
        for batch in holders(scope, &mut survey.errors).chunks(BATCH) {
            for pages in batch
                .par_iter()
                .with_max_len(1)
                .map(Holder::read)
                .collect::<Vec<_>>()
            {
                let pages = pages
                    .map_err(|problem| survey.errors.push(problem))
                    .unwrap_or_default();
                pages
                    .iter()
                    .filter(|page| is_covered(&page.agent, &page.id))
                    .for_each(|page| survey.usage.add(page));
            }
        }
        survey
    }
}

fn measure(one: &Selected, now: Time) -> Result<(Measured, Sizes, Page)> {
    let session = one.session;
    let bytes = one.store.read_transcript(session)?;
    let transcript = Transcript::read(&bytes).map_err(|problem| problem.in_file(&session.path))?;
    let branch = Branch::of(&transcript);
    let (vitals, would_free) = (
        Vitals::of(&branch, session, now),
        cleanup_would_free(one, &branch),
    );
    let keys = session
        .keys()
        .chain(session.former_key.as_deref())
        .map(str::to_owned)
        .collect();
    let page = Page::of(&session.agent, &session.id, keys, &transcript.tally);
    let (records, messages) = (transcript.records.len(), transcript.message_count());
    let kinds = Kinds::new(&transcript.tally.sizes, session.bytes);
    Ok((
        Measured {
            vitals,
            records,
            messages,
            kinds,
            would_free,
        },
        transcript.tally.sizes,
        page,
    ))
}

/// The ledgers come first: they know the session's keys, which a stray copy does not.
fn holders<'a>(scope: &Scope<'a>, errors: &mut Vec<Problem>) -> Vec<Holder<'a>> {
    let ledgers = scope
        .inventories
        .iter()
        .flat_map(|inventory| ledger::paths(&inventory.state));
    let mut holders: Vec<_> = ledgers.map(Holder::Ledger).collect();
    let sessions = scope
        .selected
        .iter()
        .filter(|one| !scope.covers_store(one.store))
        .map(|one| one.session);
    let families: HashSet<_> = sessions
        .flat_map(|session| [family_of(name_of(&session.path)), &session.id])
        .collect();
    for store in scope.stores() {
        let is_whole = scope.covers_store(store);
        let may_be_covered = |holder: &Holder| {
            is_whole
                || holder
                    .family()
                    .is_none_or(|family| families.contains(family))
        };
        let found = Holder::all_in(store)
            .map_err(|problem| errors.push(problem))
            .unwrap_or_default();
        holders.extend(found.into_iter().filter(may_be_covered));
    }
    holders
}
