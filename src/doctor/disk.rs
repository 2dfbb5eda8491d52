//! Bulk on disk that is no live conversation: in databases, in leftover files, in `ocm`'s backups and elsewhere.
use foldhash::{HashMap, HashSet};

use super::{Finding, Severity, Survey, store_facts::StoreFacts};
use crate::{
    openclaw::store::Store,
    stats::{
        disk::{FREE_PAGES, Share, TRACES, WAL, table_name},
        folder::PlaceKind,
    },
    support::{
        text::{plural, size},
        time::DAY,
    },
};

const NOTABLE_BYTES: u64 = 1_000_000;
const NOTABLE_FILES: usize = 20;
const COSTLY_BYTES: u64 = 50_000_000;
const COSTLY_FILES: usize = 500;
const HOG_BYTES: u64 = 100_000_000;

pub fn check(survey: &Survey, store: &Store, facts: &StoreFacts) -> Vec<Finding> {
    let mut findings = leftovers(survey, store);
    findings.extend(database_bloat(survey, store, facts));
    findings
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

fn database_bloat(survey: &Survey, store: &Store, facts: &StoreFacts) -> Option<Finding> {
    store.database()?;
    let state = survey.state;
    let whole = Share::sum(&facts.bulk);
    let mut other = facts.bulk.clone();
    other.retain(|it| !it.name.starts_with("transcript_") && !it.name.starts_with("session_"));
    let bulk = Share::sum(&other);
    if bulk <= whole / 2 {
        return None;
    }
    let mut severity = Severity::Warning;
    let fix = match other[0].name.as_str() {
        TRACES if old_traces(survey, store) > other[0].bytes * 2 / 3 => {
            state.command(&["archive", "--agent", &store.agent])
        }
        TRACES => {
            // OpenClaw keeps them within 512 MiB by itself.
            severity = Severity::warning_if(bulk >= HOG_BYTES);
            "Start the gateway with OPENCLAW_TRAJECTORY=0 to stop new traces; `ocm archive` takes them once they are old.".into()
        }
        FREE_PAGES | WAL => state.openclaw_command(&["doctor", "--session-sqlite", "compact"]),
        _ => {
            // Memory search and caches are in use, however large.
            severity = Severity::warning_if(whole > 10 * COSTLY_BYTES);
            state.openclaw_command(&["memory", "status"])
        }
    };
    for share in &mut other {
        share.name = table_name(&share.name);
    }
    let message = format!(
        "most of its {} is not history, but {}",
        size(whole),
        largest(&other)
    );
    Some(Finding::new("database-bloat", severity, message, fix).of_bytes(bulk))
}

/// The bytes of those that `archive` would take.
fn old_traces(survey: &Survey, store: &Store) -> u64 {
    let mut taken = survey.archivable.iter();
    let Some(any) = taken.find(|it| it.store.id() == store.id()) else {
        return 0;
    };
    let traces = store.old_traces(any.cutoff).unwrap_or_default();
    traces.iter().map(|(_, bytes)| bytes).sum()
}

/// One finding for what `archive` takes now, and one for what it does not.
fn leftovers(survey: &Survey, store: &Store) -> Vec<Finding> {
    let taken: HashSet<_> = survey.archivable.iter().map(|it| it.path()).collect();
    let mut ready = Vec::new();
    let mut kept = Vec::new();
    for file in store.leftovers.iter().filter(|it| it.kind.is_archivable()) {
        let files = if taken.contains(&*file.path) {
            &mut ready
        } else {
            &mut kept
        };
        files.push((file.kind.name(), file.bytes));
    }
    let has_unindexed = store.files().is_some() && !store.is_superseded;
    for session in store.sessions.iter().filter(|it| has_unindexed && !it.live) {
        let files = if taken.contains(&*session.path) {
            &mut ready
        } else {
            &mut kept
        };
        files.extend(
            session
                .side_files
                .iter()
                .map(|it| (it.kind.name(), it.bytes)),
        );
        files.push(("unindexed".to_owned(), session.bytes));
    }
    let state = survey.state;
    let mut ready = unused_files(&ready, state.command(&["archive", "--agent", &store.agent]));
    if let Some(finding) = &mut ready {
        finding.fix_all = Some(state.command(&["archive"]));
    }
    let later = "`ocm archive` leaves them for now, since they are recent or the agent's memory reads them.";
    ready
        .into_iter()
        .chain(unused_files(&kept, later.into()))
        .collect()
}

fn unused_files(files: &[(String, u64)], fix: String) -> Option<Finding> {
    let mut kinds = HashMap::<&str, u64>::default();
    for (kind, bytes) in files {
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
    Some(Finding::new("leftovers", severity, message, fix).of_bytes(bytes))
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
    // Which undo to give up is the owner's choice, so no command is ready to run.
    let purge = state.command(&["archive", "--purge"]);
    let oldest = survey.runs().first().map_or(0, |run| {
        survey.now.since(run.started).as_secs() / DAY.as_secs()
    });
    let fix = format!(
        "Delete those that you no longer need with `{purge} AGE`; the oldest run is {} old.",
        plural(oldest, "day")
    );
    let finding = Finding::new("leftovers", severity, message, fix).of_bytes(backups);
    Some(finding.at(None, &state.backup_root(None, survey.env)))
}

pub fn hogs(survey: &Survey) -> Vec<Finding> {
    let large = survey.places.iter().filter(|it| it.bytes >= HOG_BYTES);
    // People's own files, and programs that are in use, are not in the way.
    let hogs = large.filter(|it| {
        !matches!(
            it.kind,
            PlaceKind::Workspace | PlaceKind::Plugins | PlaceKind::ColdStorage
        )
    });
    let findings = hogs.map(|place| {
        let mut message = format!("{} of {}", size(place.bytes), place.kind.name());
        if place.files > 1 {
            let name = place
                .largest
                .strip_prefix(&place.path)
                .unwrap_or(&place.largest);
            message += &format!(
                " in {}; the largest is {} ({})",
                plural(place.files, "file"),
                name.display(),
                size(place.largest_bytes)
            );
        }
        let severity = Severity::warning_if(place.bytes >= 5 * HOG_BYTES);
        Finding::new("disk-hog", severity, message, place.cleared_by.into())
            .of_bytes(place.bytes)
            .at(None, &place.path)
    });
    findings.collect()
}
