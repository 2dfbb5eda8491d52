//! One store: its index as a whole, its locks and its parked files.
use super::{
    Finding, Remedy, Severity, Survey,
    disk::largest,
    store_facts::{LARGE_INDEX, StoreFacts},
};
use crate::{
    openclaw::{
        state::State,
        store::{Session, Store, files::index::IndexHealth},
    },
    plan::{archive::What, repair::entries::CACHED_FIELDS},
    stats::disk::Share,
    support::text::{plural, rough, size},
};

/// An index of this size is slow whatever it holds: OpenClaw rewrites all of it on each turn.
const HUGE_INDEX: u64 = 20_000_000;
/// A lean entry is well below this.
const HEAVY_ENTRY: u64 = 2_000;

pub fn check(survey: &Survey, store: &Store, facts: &StoreFacts) -> Vec<Finding> {
    let state = survey.state;
    let mut findings = Vec::from_iter(bad_index(state, store, facts));
    findings.extend(bloat(survey, store, facts));
    for parked in store.parked() {
        let severity = Severity::error_if(!parked.copy.exists());
        let finding = Finding::fixable(
            "parked-file",
            severity,
            parked.news(),
            state,
            Remedy::Unpark,
        );
        findings.push(finding.at(None, &parked.link));
    }
    findings
}

pub fn locks(survey: &Survey, store: &Store, facts: &StoreFacts) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (path, lock) in &facts.dead_locks {
        let holder = match lock.pid {
            Some(pid) if lock.holder_lives() => format!("process {pid} has held it for too long"),
            Some(pid) => format!("its holder, process {pid}, is gone"),
            None => "it names no holder".to_owned(),
        };
        let message = format!(
            "the lock is {} old, and {holder}",
            rough(survey.now.since(lock.created))
        );
        let mut finding = Finding::fixable(
            "stale-lock",
            Severity::Warning,
            message,
            survey.state,
            Remedy::RemoveLock,
        );
        let session = store.find(&path.with_extension("").to_string_lossy());
        if let Some(session) = session {
            finding = finding.of_session(session);
        }
        if survey.is_whole || session.is_some_and(|it| survey.covers(it)) {
            findings.push(finding.at(None, path));
        }
    }
    findings
}

fn bad_index(state: &State, store: &Store, facts: &StoreFacts) -> Option<Finding> {
    let health = &store.files().filter(|files| files.index.is_some())?.health;
    let transcripts = plural(store.sessions.len(), "transcript");
    let cause = match health {
        IndexHealth::Sound if store.is_superseded => {
            let message = format!(
                "it and {transcripts} lie beside the agent's database, and have not been imported"
            );
            return Some(Finding::warning(
                "bad-index",
                message,
                state.openclaw_command(&["doctor", "--fix"]),
            ));
        }
        IndexHealth::Unusable(cause) if !store.is_superseded => cause,
        // The config may put the index elsewhere.
        _ if state.config_fault.is_some() => return None,
        IndexHealth::NoEntries if facts.lost_chats > 0 => "it has no entries",
        IndexHealth::Missing if facts.lost_chats > 0 => "it is missing",
        _ => return None,
    };
    let message = format!("{cause}, so OpenClaw finds none of {transcripts}");
    Some(Finding::fixable(
        "bad-index",
        Severity::Error,
        message,
        state,
        Remedy::RebuildIndex,
    ))
}

fn bloat(survey: &Survey, store: &Store, facts: &StoreFacts) -> Option<Finding> {
    store.files()?;
    let entries = store.unfiled.len() + store.sessions.iter().flat_map(|it| &it.entries).count();
    let whole = Share::sum(&facts.bulk);
    if whole <= HUGE_INDEX.min(entries as u64 * HEAVY_ENTRY) {
        return None;
    }
    let message = format!(
        "OpenClaw rewrites its {} under {} on every turn; the bulk is {}",
        size(whole),
        plural(entries, "key"),
        largest(&facts.bulk)
    );
    let cached = facts
        .bulk
        .iter()
        .filter(|it| CACHED_FIELDS.contains(&&*it.name));
    let state = survey.state;
    if Share::sum(cached) > whole / 2 {
        let finding = Finding::fixable(
            "index-bloat",
            Severity::Warning,
            message,
            state,
            Remedy::DropCaches,
        );
        return Some(finding.of_bytes(whole));
    }
    let taken = survey
        .archivable
        .iter()
        .filter(|it| it.store.id() == store.id());
    let taken = taken.filter(|it| {
        matches!(
            it.what,
            What::Session(Session { live: true, .. }) | What::Entry(_)
        )
    });
    let left = whole * entries.saturating_sub(taken.count()) as u64 / entries.max(1) as u64;
    let fix = if left < LARGE_INDEX {
        state.command(&["archive", "--agent", &store.agent])
    } else {
        state.openclaw_command(&["sessions", "cleanup", "--agent", &store.agent, "--dry-run"])
    };
    Some(Finding::warning("index-bloat", message, fix).of_bytes(whole))
}

/// `others` are the findings about this store's sessions. Advice that would be refused gives way to the step that allows it.
pub fn cannot_write(survey: &Survey, store: &Store, others: &mut [Finding]) -> Option<Finding> {
    let problem = survey.inventory.cannot_write(store)?;
    let step = problem.hint.unwrap_or("see `ocm plugin status`".into());
    let mut is_needed = false;
    let call = survey.state.command(&[]);
    for finding in others.iter_mut().filter(|it| it.fix.starts_with(&call)) {
        if finding
            .session
            .as_ref()
            .is_some_and(|id| store.find(id).is_some())
            && !finding.fix.contains("--isolate")
        {
            is_needed |= finding.severity != Severity::Info;
            finding.fix = format!("First {step}; then run `{}`.", finding.fix);
            finding.fix_all = None;
        }
    }
    let message = format!(
        "ocm cannot clean or repair its sessions: {}",
        problem.message
    );
    let finding = Finding::new(
        "cannot-write",
        Severity::warning_if(is_needed),
        message,
        format!("To allow that, {step}."),
    );
    Some(finding.at(Some(&store.agent), &store.path))
}
