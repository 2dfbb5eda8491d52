//! Entries that lead to no transcript, or to one in another state folder.
use std::{collections::BTreeMap, path::Path};

use foldhash::HashMap;

use super::{Finding, Remedy, Severity, paths::Elsewhere, store_facts::StoreFacts, survey::Survey};
use crate::{
    openclaw::store::{
        Entry, FileKind, OtherFile, Session, SessionKind, Store, family_of, files::transcript_name,
    },
    plan::repair::entries::Mend,
    support::{
        paths::{folder_of, name_of},
        text::{plural, shell_word},
        time::{HOUR, MINUTE},
    },
};

const MISSING: &str = "missing-transcript";
const MISMATCH: &str = "profile-mismatch";

pub fn check(survey: &Survey, store: &Store, facts: &StoreFacts) -> Vec<Finding> {
    if store.is_superseded {
        return Vec::new();
    }
    let mut nearby = Nearby::default();
    for it in store.sessions.iter().filter(|it| !it.live) {
        nearby.unindexed.insert(&it.id, it);
    }
    for it in &store.leftovers {
        nearby.files.insert((family_of(it.name()), it.kind), it);
    }
    let mut findings = foreign(survey, store, facts);
    for entry in &store.unfiled {
        if let Some(mut finding) = unfiled(survey, store, facts, entry, &nearby) {
            finding.session = Some(entry.session_id.clone());
            finding.key = Some(entry.key.clone());
            findings.push(finding);
        }
    }
    findings
}

/// What else is in the store, by the session that it may belong to.
#[derive(Default)]
struct Nearby<'a> {
    unindexed: HashMap<&'a str, &'a Session>,
    files: HashMap<(&'a str, FileKind), &'a OtherFile>,
}

fn unfiled(
    survey: &Survey,
    store: &Store,
    facts: &StoreFacts,
    entry: &Entry,
    nearby: &Nearby,
) -> Option<Finding> {
    let name = transcript_name(entry);
    let has_tokens = entry.total_tokens.is_some_and(|tokens| tokens > 0);
    let has_history = has_tokens || entry.session_file.is_some();
    let beside = |kind| nearby.files.get(&(family_of(&name), kind));
    // An entry comes before its transcript, which some versions only write with the first answer.
    let age = survey.now.since(entry.updated);
    let may_be_first_turn = age < MINUTE && survey.inventory.gateway.started.is_some();
    let is_starting = age < HOUR
        && (entry.is_running
            || beside(FileKind::Lock).is_some()
            || (may_be_first_turn && !has_tokens));
    // OpenClaw deletes the transcripts of runs and sub-agents, and some runs never write one.
    let is_finished = SessionKind::of_key(&entry.key) != SessionKind::Chat;
    if is_starting
        || is_finished
        || facts.archived.contains(&entry.session_id)
        || (facts.with_settings.contains(&entry.key) && !has_history)
    {
        return None;
    }
    if store.database().is_some() {
        let words = [
            "sessions",
            "cleanup",
            "--fix-missing",
            "--agent",
            &store.agent,
        ];
        let message = "its entry counts tokens, but it has no events";
        return has_tokens
            .then(|| Finding::warning(MISSING, message, survey.state.openclaw_command(&words)));
    }

    let here = store.path.with_file_name(&name);
    if facts.elsewhere.contains(&entry.key) {
        let file = Path::new(entry.session_file.as_ref()?);
        let root = facts.foreign.get(folder_of(file))?;
        let message = format!(
            "its only transcript lies in another state folder, {}",
            root.display()
        );
        return Some(Finding::warning(
            MISMATCH,
            message,
            copy_command(file, &here),
        ));
    }
    let mut message = format!("its entry names {name}, which is not there");
    let mut severity = Severity::Error;
    let mend = if let Some(session) = nearby.unindexed.get(&*entry.session_id) {
        message += &format!("; its history is in {}", session.path.display());
        Mend::PointAt(name_of(&session.path).into())
    } else if let Some(backup) = beside(FileKind::Backup) {
        return Some(Finding::new(
            MISSING,
            severity,
            message + "; a copy of it is",
            copy_command(&backup.path, &here),
        ));
    } else {
        message += ", so its next turn starts afresh";
        severity = Severity::warning_if(has_tokens);
        Mend::Forget
    };
    let remedy = Remedy::MendEntries(vec![(entry.clone(), mend)]);
    Some(Finding::fixable(
        MISSING,
        severity,
        message,
        survey.state,
        remedy,
    ))
}

fn copy_command(from: &Path, to: &Path) -> String {
    let [from, to] = [from, to].map(|path| shell_word(&path.to_string_lossy()));
    format!("cp -p {from} {to}")
}

fn foreign(survey: &Survey, store: &Store, facts: &StoreFacts) -> Vec<Finding> {
    let mut by_root = BTreeMap::<_, Vec<_>>::new();
    for session in &store.sessions {
        for entry in &session.entries {
            if let Some(file) = &entry.session_file
                && let Some(root) = facts.foreign.get(folder_of(Path::new(file)))
            {
                by_root
                    .entry(root)
                    .or_default()
                    .push((entry.clone(), Mend::PointAt(name_of(&session.path).into())));
            }
        }
    }
    let findings = by_root.into_iter().filter_map(|(root, mends)| {
        let (severity, effect) = match Elsewhere::of(survey, root) {
            Elsewhere::Container => return None,
            Elsewhere::Exists => (
                Severity::Warning,
                "so OpenClaw reads and writes their history there",
            ),
            Elsewhere::Missing => (Severity::Error, "which does not exist"),
            Elsewhere::Unknown => (
                Severity::Info,
                "which is right for a container, but not for a folder that was moved",
            ),
        };
        let message = format!(
            "the sessionFile of {} leads into {}, {effect}",
            plural(mends.len(), "key"),
            root.display()
        );
        Some(Finding::fixable(
            MISMATCH,
            severity,
            message,
            survey.state,
            Remedy::MendEntries(mends),
        ))
    });
    findings.collect()
}
