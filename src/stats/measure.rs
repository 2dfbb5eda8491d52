//! Reads every transcript once, in parallel, and keeps only its figures.
use foldhash::HashSet;
use indicatif::ProgressBar;
use rayon::prelude::*;

use super::{
    Kinds, Scope, Vitals, savings::cleanup_would_free, usage::Usage, usage_sources::UsageSource,
};
use crate::{
    history::ledger::{self, Page},
    openclaw::{select::Selected, store::family_of},
    support::{
        error::{Problem, Result},
        paths::name_of,
        time::Time,
    },
    transcript::{Branch, Sizes, Transcript},
};

/// Usage is added up after so many transcripts, so that memory does not grow with the number of copies.
const BATCH: usize = 256;

/// What was learnt of one session.
pub struct Measured {
    pub vitals: Vitals,
    pub records: usize,
    pub messages: usize,
    pub kinds: Kinds,
    would_free: u64,
}

#[derive(Default)]
pub struct Measurements {
    /// One for each selected session; `None` where it could not be read.
    pub sessions: Vec<Option<Measured>>,
    pub sizes: Sizes,
    pub usage: Usage,
    /// By a cleanup with no rule given.
    pub would_free: u64,
    pub errors: Vec<Problem>,
}

impl Measurements {
    pub fn of(scope: &Scope, bar: &ProgressBar) -> Self {
        let mut all = Self::default();
        all.usage.since = scope.since;
        for result in in_batches(scope.selected, |one| measure(one, scope.now, bar)) {
            match result {
                Ok((measured, sizes, page)) => {
                    all.sizes.add(sizes);
                    all.usage.add(&page);
                    all.would_free += measured.would_free;
                    all.sessions.push(Some(measured));
                }
                Err(problem) => {
                    all.errors.push(problem);
                    all.sessions.push(None);
                }
            }
        }
        let is_covered = scope.session_test();
        let sources = usage_sources(scope, &mut all.errors);
        for result in in_batches(&sources, UsageSource::read) {
            match result {
                Ok(pages) => pages
                    .iter()
                    .filter(|page| is_covered(&page.agent, &page.id))
                    .for_each(|page| all.usage.add(page)),
                Err(problem) => all.errors.push(problem),
            }
        }
        all
    }
}

fn in_batches<T: Sync, R: Send>(
    items: &[T],
    read: impl Fn(&T) -> R + Sync,
) -> impl Iterator<Item = R> {
    let batches = items.chunks(BATCH).map(|it| it.par_iter().with_max_len(1));
    batches.flat_map(move |batch| batch.map(&read).collect::<Vec<_>>())
}

fn measure(one: &Selected, now: Time, bar: &ProgressBar) -> Result<(Measured, Sizes, Page)> {
    let session = one.session;
    let bytes = one.store.read_transcript(session)?;
    let transcript = Transcript::read(&bytes).map_err(|problem| problem.in_file(&session.path))?;
    let branch = Branch::of(&transcript);
    let measured = Measured {
        vitals: Vitals::of(&branch, session, now),
        records: transcript.records.len(),
        messages: transcript.message_count(),
        kinds: Kinds::new(&transcript.tally.sizes, session.bytes),
        would_free: cleanup_would_free(one, &branch),
    };
    let keys = session.keys().chain(session.former_key.as_deref());
    let keys = keys.map(str::to_owned).collect();
    let page = Page::of(&session.agent, &session.id, keys, &transcript.tally);
    bar.inc(session.bytes);
    Ok((measured, transcript.tally.sizes, page))
}

/// The ledgers come first: they know the session's keys, which a stray copy does not.
fn usage_sources<'a>(scope: &Scope<'a>, errors: &mut Vec<Problem>) -> Vec<UsageSource<'a>> {
    let ledgers = scope
        .inventories
        .iter()
        .flat_map(|it| ledger::paths(&it.state));
    let mut sources: Vec<_> = ledgers.map(UsageSource::Ledger).collect();
    let families: HashSet<_> = scope
        .selected
        .iter()
        .filter(|one| !scope.covers_store(one.store))
        .flat_map(|one| [family_of(name_of(&one.session.path)), &one.session.id])
        .collect();
    for store in scope.stores() {
        match UsageSource::all_in(store) {
            Ok(found) => sources.extend(found.into_iter().filter(|source| match source {
                UsageSource::File { path, .. } => {
                    scope.covers_store(store) || families.contains(family_of(name_of(path)))
                }
                _ => true,
            })),
            Err(problem) => errors.push(problem),
        }
    }
    sources
}
