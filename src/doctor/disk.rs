//! Bulk on disk that is no live conversation: in databases, in leftover files and in `ocm`'s backups.
use foldhash::HashMap;

use super::{Finding, Severity, Survey, store_facts::StoreFacts};
use crate::{
    openclaw::{state::State, store::Store},
    stats::disk::{FREE_PAGES, Share, WAL},
    support::text::{plural, size},
};

const NOTABLE_BYTES: u64 = 1_000_000;
const NOTABLE_FILES: usize = 20;
const COSTLY_BYTES: u64 = 50_000_000;
const COSTLY_FILES: usize = 500;

pub fn check(state: &State, store: &Store, facts: &StoreFacts) -> impl Iterator<Item = Finding> {
    database_bloat(state, store, facts)
        .into_iter()
        .chain(leftovers(state, store))
}

/// `skillsSnapshot (4.1 MB), origin (200 kB)`, from parts that are sorted.
pub fn largest(parts: &[Share]) -> String {
    let notable = parts
        .iter()
        .take(3)
        .filter(|it| it.bytes >= parts[0].bytes / 20);
    let notable: Vec<_> = notable
        .map(|it| format!("{} ({})", it.name, size(it.bytes)))
        .collect();
    notable.join(", ")
}

fn database_bloat(state: &State, store: &Store, facts: &StoreFacts) -> Option<Finding> {
    store.database()?;
    let whole = Share::sum(&facts.bulk);
    let mut other = facts.bulk.clone();
    other.retain(|it| !it.name.starts_with("transcript_") && !it.name.starts_with("session_"));
    if Share::sum(&other) <= whole / 2 {
        return None;
    }
    let mut message = format!(
        "most of its {} is not history, but {}",
        size(whole),
        largest(&other)
    );
    let mut severity = Severity::Warning;
    let fix = match other[0].name.as_str() {
        "trajectory_runtime_events" => {
            message += "; OPENCLAW_TRAJECTORY=0 stops new traces";
            state.command(&["archive", "--agent", &store.agent])
        }
        FREE_PAGES | WAL => state.openclaw_command(&["doctor", "--session-sqlite", "compact"]),
        _ => {
            // Memory search and caches are in use, however large.
            severity = Severity::warning_if(whole > 10 * COSTLY_BYTES);
            state.openclaw_command(&["memory", "status"])
        }
    };
    Some(Finding::new("database-bloat", severity, message, fix))
}

fn leftovers(state: &State, store: &Store) -> Option<Finding> {
    let archivable = store.leftovers.iter().filter(|it| it.kind.is_archivable());
    let mut files: Vec<_> = archivable.map(|it| (it.kind.name(), it.bytes)).collect();
    if store.files().is_some() && !store.is_superseded {
        for session in store.sessions.iter().filter(|session| !session.live) {
            files.extend(
                session
                    .side_files
                    .iter()
                    .map(|it| (it.kind.name(), it.bytes)),
            );
            files.push(("unindexed".to_owned(), session.bytes));
        }
    }
    let mut kinds = HashMap::<&str, u64>::default();
    for (kind, bytes) in &files {
        *kinds.entry(kind).or_default() += bytes;
    }
    let kinds = Share::largest_first(kinds);
    let bytes = Share::sum(&kinds);
    if bytes < NOTABLE_BYTES && files.len() < NOTABLE_FILES {
        return None;
    }
    let severity = Severity::warning_if(bytes >= COSTLY_BYTES || files.len() >= COSTLY_FILES);
    let message = format!(
        "{} beside it, of {}, that no session uses: {}",
        plural(files.len(), "file"),
        size(bytes),
        largest(&kinds)
    );
    let fix = state.command(&["archive", "--agent", &store.agent]);
    Some(Finding {
        fix_all: Some(state.command(&["archive"])),
        ..Finding::new("leftovers", severity, message, fix)
    })
}

pub fn backups(survey: &Survey) -> Option<Finding> {
    let Survey { state, backups, .. } = *survey;
    if backups < NOTABLE_BYTES {
        return None;
    }
    let severity = Severity::warning_if(backups >= 10 * COSTLY_BYTES);
    let message = format!(
        "ocm's own backups take {}, and stay until they are purged",
        size(backups)
    );
    let fix = state.command(&["archive", "--purge", "30d"]);
    Some(
        Finding::new("leftovers", severity, message, fix)
            .at(None, &state.backup_root(None, survey.env)),
    )
}
