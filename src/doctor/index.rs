//! One store: its index as a whole, its locks and its parked files.
use std::path::PathBuf;

use foldhash::HashMap;

use super::{Finding, Remedy, Severity, disk::largest, store_facts::StoreFacts, survey::Survey};
use crate::{
    openclaw::store::files::{
        index::IndexHealth,
        lock::{self, Lock},
    },
    plan::repair::entries::CACHED_FIELDS,
    support::text::{plural, rough, size},
};

/// An index of this size is slow whatever it holds: OpenClaw rewrites all of it on each turn.
const HUGE_INDEX: u64 = 20_000_000;
/// A lean entry is well below this.
const HEAVY_ENTRY: u64 = 2_000;

pub fn check(survey: &Survey, facts: &StoreFacts) -> Vec<Finding> {
    let store = facts.store;
    let of_index = bad_index(survey, facts)
        .into_iter()
        .chain(bloat(survey, facts));
    let findings = of_index.map(|finding| finding.at(Some(&store.agent), &store.path));
    let parked = store.parked().iter().map(|parked| {
        let severity = Severity::error_if(!parked.copy.exists());
        fixable(
            survey,
            "parked-file",
            severity,
            parked.news(),
            Remedy::Unpark,
        )
        .at(Some(&store.agent), &parked.link)
    });
    findings
        .chain(stale_locks(survey, facts))
        .chain(parked)
        .collect()
}

pub fn fixable(
    survey: &Survey,
    check: &'static str,
    severity: Severity,
    message: String,
    remedy: Remedy,
) -> Finding {
    let fix = survey.state().command(&["doctor", "--fix"]);
    Finding::new(check, severity, message, fix.clone())
        .all_fixed_by(fix)
        .mended_by(remedy)
}

pub fn stale_locks(survey: &Survey, facts: &StoreFacts) -> Vec<Finding> {
    let sessions = facts
        .store
        .sessions
        .iter()
        .filter(|_| !facts.dead_locks.is_empty());
    let by_lock: HashMap<_, _> = sessions
        .map(|session| (lock::path_for(&session.path), session))
        .collect();
    let finding = |(path, lock): &(PathBuf, Lock)| {
        let holder = match lock.pid {
            Some(pid) if lock.holder_lives() => format!("process {pid} has held it for too long"),
            Some(pid) => format!("its holder, process {pid}, is gone"),
            None => "it names no holder".to_owned(),
        };
        let message = format!(
            "the lock is {} old, and {holder}",
            rough(survey.now.since(lock.created))
        );
        let finding = fixable(
            survey,
            "stale-lock",
            Severity::Warning,
            message,
            Remedy::RemoveLock,
        );
        by_lock
            .get(path)
            .copied()
            .into_iter()
            .fold(finding, Finding::of_session)
            .at(Some(&facts.store.agent), path)
    };
    facts.dead_locks.iter().map(finding).collect()
}

fn bad_index(survey: &Survey, facts: &StoreFacts) -> Option<Finding> {
    let store = facts.store;
    let health = &store.files().filter(|files| files.index.is_some())?.health;
    let transcripts = plural(store.sessions.len(), "transcript");
    if store.is_superseded {
        let message = format!(
            "it and {transcripts} lie beside the agent's database, and have not been imported"
        );
        let fix = survey.state().openclaw_command(&["doctor", "--fix"]);
        return (*health == IndexHealth::Sound)
            .then(|| Finding::warning("bad-index", message, fix));
    }
    let message = match health {
        IndexHealth::Sound => return None,
        IndexHealth::Unusable(cause) => format!("{cause}, so OpenClaw finds none of {transcripts}"),
        _ if facts.lost_chats == 0 => return None,
        IndexHealth::NoEntries => {
            format!("it has no entries, so OpenClaw finds none of {transcripts}")
        }
        IndexHealth::Missing => format!("it is missing, so OpenClaw finds none of {transcripts}"),
    };
    Some(fixable(
        survey,
        "bad-index",
        Severity::Error,
        message,
        Remedy::RebuildIndex,
    ))
}

fn bloat(survey: &Survey, facts: &StoreFacts) -> Option<Finding> {
    let store = facts.store;
    store.files()?;
    let sum = |cached_only: bool| -> u64 {
        let fields = facts
            .bulk
            .iter()
            .filter(|(name, _)| !cached_only || CACHED_FIELDS.contains(&name.as_str()));
        fields.map(|(_, bytes)| bytes).sum()
    };
    let entries = store.unfiled.len()
        + store
            .sessions
            .iter()
            .map(|session| session.entries.len())
            .sum::<usize>();
    let whole = sum(false);
    if whole <= HUGE_INDEX.min(entries as u64 * HEAVY_ENTRY) {
        return None;
    }
    let message = format!(
        "OpenClaw rewrites its {} under {} on every turn; the bulk is {}",
        size(whole),
        plural(entries, "key"),
        largest(&facts.bulk)
    );
    Some(if sum(true) > whole / 2 {
        fixable(
            survey,
            "index-bloat",
            Severity::Warning,
            message,
            Remedy::DropCaches,
        )
    } else {
        Finding::warning(
            "index-bloat",
            message,
            survey
                .state()
                .command(&["archive", "--agent", &store.agent]),
        )
    })
}
