//! Bulk on disk that is no live conversation: in databases, in leftover files and in `ocm`'s backups.
use std::collections::BTreeMap;

use super::{
    Finding, Severity,
    store_facts::{FREE_PAGES, StoreFacts, WAL},
    survey::Survey,
};
use crate::support::text::{plural, size};

const NOTABLE_BYTES: u64 = 1_000_000;
const NOTABLE_FILES: usize = 20;
const COSTLY_BYTES: u64 = 50_000_000;
const COSTLY_FILES: usize = 500;
const TRACES: &str = "trajectory_runtime_events";

pub fn check(survey: &Survey) -> Vec<Finding> {
    let of_store = |facts: &StoreFacts| {
        let findings = [database_bloat(survey, facts), leftovers(survey, facts)];
        findings.map(|finding| Some(finding?.at(Some(&facts.store.agent), &facts.store.path)))
    };
    survey
        .stores
        .iter()
        .flat_map(of_store)
        .flatten()
        .chain(backups(survey))
        .collect()
}

/// `skillsSnapshot (4.1 MB), origin (200 kB)`, from parts that are sorted.
pub fn largest(parts: &[(String, u64)]) -> String {
    let notable = parts
        .iter()
        .take(3)
        .filter(|(_, bytes)| *bytes >= parts[0].1 / 20);
    notable
        .map(|(name, bytes)| format!("{name} ({})", size(*bytes)))
        .collect::<Vec<_>>()
        .join(", ")
}

fn database_bloat(survey: &Survey, facts: &StoreFacts) -> Option<Finding> {
    facts.store.database()?;
    let is_history = |name: &str| name.starts_with("transcript_") || name.starts_with("session_");
    let whole: u64 = facts.bulk.iter().map(|(_, bytes)| bytes).sum();
    let other: Vec<_> = facts
        .bulk
        .iter()
        .filter(|(name, _)| !is_history(name))
        .cloned()
        .collect();
    if other.iter().map(|(_, bytes)| bytes).sum::<u64>() <= whole / 2 {
        return None;
    }
    let state = survey.state();
    let (severity, fix) = match other[0].0.as_str() {
        TRACES => (
            Severity::Warning,
            state.command(&["archive", "--agent", &facts.store.agent]),
        ),
        FREE_PAGES | WAL => (
            Severity::Warning,
            state.openclaw_command(&["doctor", "--session-sqlite", "compact"]),
        ),
        // Memory search and caches are in use, however large.
        _ => (
            Severity::warning_if(whole > 10 * COSTLY_BYTES),
            state.openclaw_command(&["memory", "status"]),
        ),
    };
    let advice = if other[0].0 == TRACES {
        "; OPENCLAW_TRAJECTORY=0 stops new traces"
    } else {
        ""
    };
    let message = format!(
        "most of its {} is not history, but {}{advice}",
        size(whole),
        largest(&other)
    );
    Some(Finding::new("database-bloat", severity, message, fix))
}

fn leftovers(survey: &Survey, facts: &StoreFacts) -> Option<Finding> {
    let store = facts.store;
    let files = store
        .leftovers
        .iter()
        .filter(|file| file.kind.is_archivable())
        .map(|file| (file.kind.name(), file.bytes));
    let retired = store
        .sessions
        .iter()
        .filter(|session| !session.live && store.files().is_some());
    let retired = retired.flat_map(|session| {
        let side_files = session
            .side_files
            .iter()
            .map(|file| (file.kind.name(), file.bytes));
        side_files.chain([("unindexed".to_owned(), session.bytes)])
    });
    let (mut kinds, mut count) = (BTreeMap::<String, u64>::new(), 0);
    for (kind, bytes) in files.chain(retired.filter(|_| !store.is_superseded)) {
        *kinds.entry(kind).or_default() += bytes;
        count += 1;
    }
    let bytes = kinds.values().sum();
    let mut kinds: Vec<_> = kinds.into_iter().collect();
    kinds.sort_by_key(|(_, bytes)| std::cmp::Reverse(*bytes));
    (bytes >= NOTABLE_BYTES || count >= NOTABLE_FILES).then(|| {
        let severity = Severity::warning_if(bytes >= COSTLY_BYTES || count >= COSTLY_FILES);
        let message = format!(
            "{} beside it, of {}, that no session uses: {}",
            plural(count, "file"),
            size(bytes),
            largest(&kinds)
        );
        let fix = survey
            .state()
            .command(&["archive", "--agent", &store.agent]);
        Finding::new("leftovers", severity, message, fix)
            .all_fixed_by(survey.state().command(&["archive"]))
    })
}

fn backups(survey: &Survey) -> Option<Finding> {
    let state = survey.state();
    (survey.backups >= NOTABLE_BYTES).then(|| {
        let severity = Severity::warning_if(survey.backups >= 10 * COSTLY_BYTES);
        let message = format!(
            "ocm's own backups take {}, and stay until they are purged",
            size(survey.backups)
        );
        let finding = Finding::new(
            "leftovers",
            severity,
            message,
            state.command(&["archive", "--purge", "30d"]),
        );
        finding.at(None, &state.backup_root(None, survey.env))
    })
}
