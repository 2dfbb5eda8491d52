//! Reads every transcript once, in parallel, and keeps only its figures.
use std::{
    cmp::Reverse,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

use foldhash::HashSet;
use indicatif::ProgressBar;
use rayon::prelude::*;

use super::{
    Kinds, Replies, Scope, ToolResult, Vitals,
    savings::cleanup_would_free,
    usage::{Usage, Whereabouts},
    usage_sources::UsageSource,
};
use crate::{
    history::ledger::{self, Page},
    openclaw::{select::Selected, store::family_of},
    support::{
        error::{Problem, Result},
        paths::name_of,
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
    pub replies: Replies,
    would_free: u64,
}

/// What is added to the totals, and not kept for each session.
struct Shares {
    sizes: Sizes,
    page: Page,
    results: Vec<ToolResult>,
}

#[derive(Default)]
pub struct Measurements {
    /// One for each selected session; `None` where it could not be read.
    pub sessions: Vec<Option<Measured>>,
    pub sizes: Sizes,
    pub usage: Usage,
    pub replies: Replies,
    /// Largest first, each with the number of its session.
    pub largest_results: Vec<(usize, ToolResult)>,
    /// By a cleanup with no rule given.
    pub would_free: u64,
    pub errors: Vec<Problem>,
}

impl Measurements {
    pub fn of(scope: &Scope, bar: &ProgressBar) -> Self {
        let mut all = Self::default();
        all.usage.since = scope.since;
        let floor = AtomicU32::new(0);
        let results = in_batches(scope.selected, |one| measure(one, scope, &floor, bar));
        for (number, result) in results.enumerate() {
            match result {
                Ok((measured, shares)) => {
                    all.sizes.add(shares.sizes);
                    all.usage
                        .add(&shares.page, whereabouts(&scope.selected[number]));
                    all.replies += measured.replies;
                    all.largest_results
                        .extend(shares.results.into_iter().map(|it| (number, it)));
                    all.largest_results
                        .sort_by_key(|(_, it)| Reverse(it.tokens));
                    all.largest_results.truncate(ToolResult::MOST_LISTED);
                    if let Some((_, last)) = all.largest_results.get(ToolResult::MOST_LISTED - 1) {
                        floor.fetch_max(last.tokens, Relaxed);
                    }
                    all.would_free += measured.would_free;
                    all.sessions.push(Some(measured));
                }
                Err(problem) => {
                    all.errors.push(problem);
                    all.sessions.push(None);
                }
            }
        }
        let sources = usage_sources(scope, &mut all.errors);
        add_sources(&mut all.usage, &sources, scope, &mut all.errors);
        all
    }
}

/// The usage since `scope.since`, from only what has been written since.
pub fn recent_usage(scope: &Scope, errors: &mut Vec<Problem>) -> Usage {
    let mut usage = Usage::default();
    usage.since = scope.since;
    let since = scope.since.unwrap_or_default();
    let mut recent = scope.selected.to_vec();
    recent.retain(|one| one.session.last_active() >= since);
    // A session that cannot be read is reported by whatever else reads it.
    for page in in_batches(&recent, read_page).flatten() {
        usage.add(&page, Whereabouts::Live);
    }
    let mut sources = usage_sources(scope, errors);
    sources.retain(|source| source.may_reach(since));
    add_sources(&mut usage, &sources, scope, errors);
    usage
}

fn add_sources(
    usage: &mut Usage,
    sources: &[UsageSource],
    scope: &Scope,
    errors: &mut Vec<Problem>,
) {
    let is_covered = scope.session_test();
    for (source, result) in sources.iter().zip(in_batches(sources, UsageSource::read)) {
        match result {
            Ok(pages) => {
                for page in pages
                    .iter()
                    .filter(|page| is_covered(&page.agent, &page.id))
                {
                    usage.add(page, source.whereabouts());
                }
            }
            Err(problem) => errors.push(problem),
        }
    }
}

fn whereabouts(one: &Selected) -> Whereabouts {
    if one.session.live {
        Whereabouts::Live
    } else {
        Whereabouts::Old
    }
}

fn read_page(one: &Selected) -> Result<Page> {
    let bytes = one.store.read_transcript(one.session)?;
    Ok(page_of(one, &Transcript::read(&bytes)?))
}

fn page_of(one: &Selected, transcript: &Transcript) -> Page {
    let session = one.session;
    let keys = session.keys().chain(session.former_key.as_deref());
    Page::of(
        &session.agent,
        &session.id,
        keys.map(str::to_owned).collect(),
        &transcript.tally,
    )
}

fn in_batches<T: Sync, R: Send>(
    items: &[T],
    read: impl Fn(&T) -> R + Sync,
) -> impl Iterator<Item = R> {
    let batches = items.chunks(BATCH).map(|it| it.par_iter().with_max_len(1));
    batches.flat_map(move |batch| batch.map(&read).collect::<Vec<_>>())
}

/// `floor` is the size that a tool result needs to be among the largest.
fn measure(
    one: &Selected,
    scope: &Scope,
    floor: &AtomicU32,
    bar: &ProgressBar,
) -> Result<(Measured, Shares)> {
    let session = one.session;
    let bytes = one.store.read_transcript(session)?;
    let transcript = Transcript::read(&bytes).map_err(|problem| problem.in_file(&session.path))?;
    let branch = Branch::of(&transcript);
    let vitals = Vitals::of(&branch, session, scope.now);
    let measured = Measured {
        vitals,
        replies: Replies::of(&branch, vitals.system_prompt_tokens, scope.since),
        records: transcript.records.len(),
        messages: transcript.message_count(),
        kinds: Kinds::new(&transcript.tally.sizes, session.bytes),
        would_free: cleanup_would_free(one, &branch),
    };
    let page = page_of(one, &transcript);
    let results = ToolResult::largest(&branch, floor.load(Relaxed), scope.since);
    if let Some(last) = results.get(ToolResult::MOST_LISTED - 1) {
        floor.fetch_max(last.tokens, Relaxed);
    }
    bar.inc(session.bytes);
    Ok((
        measured,
        Shares {
            sizes: transcript.tally.sizes,
            page,
            results,
        },
    ))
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
