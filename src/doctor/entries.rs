//! Entries that lead to no transcript, or to one in another state folder.
use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use foldhash::HashMap;

use super::{Finding, Remedy, Severity, index::fixable, store_facts::StoreFacts, survey::Survey};
use crate::{
    openclaw::{
        keys,
        store::{Entry, FileKind, OtherFile, Session, family_of, files::transcript_name},
    },
    plan::repair::entries::Mend,
    support::{
        paths::folder_of,
        text::{plural, shell_word},
        time::{HOUR, MINUTE},
    },
};

const MISSING: &str = "missing-transcript";
const MISMATCH: &str = "profile-mismatch";

pub fn check(survey: &Survey, facts: &StoreFacts) -> Vec<Finding> {
    let store = facts.store;
    if store.is_superseded {
        return Vec::new();
    }
    let nearby = Nearby {
        unindexed: store
            .sessions
            .iter()
            .filter(|session| !session.live)
            .map(|session| (&*session.id, session))
            .collect(),
        files: store
            .leftovers
            .iter()
            .map(|file| ((family_of(file.name()), file.kind), file))
            .collect(),
    };
    let of_entry = |entry: &Entry| {
        let finding = unfiled(survey, facts, entry, &nearby)?;
        Some(Finding {
            session: Some(entry.session_id.clone()),
            key: Some(entry.key.clone()),
            ..finding
        })
    };
    let findings = store
        .unfiled
        .iter()
        .filter_map(of_entry)
        .chain(foreign(survey, facts));
    findings
        .map(|finding| finding.at(Some(&store.agent), &store.path))
        .collect()
}

/// What else is in the store, by the session that it may belong to.
struct Nearby<'a> {
    unindexed: HashMap<&'a str, &'a Session>,
    files: HashMap<(&'a str, FileKind), &'a OtherFile>,
}

fn unfiled(survey: &Survey, facts: &StoreFacts, entry: &Entry, nearby: &Nearby) -> Option<Finding> {
    let (store, name) = (facts.store, transcript_name(entry));
    let has_tokens = entry.total_tokens.is_some_and(|tokens| tokens > 0);
    let has_history = has_tokens || entry.session_file.is_some();
    let beside = |kind| nearby.files.get(&(family_of(&name), kind));
    // An entry comes before its transcript, which some versions only write with the first answer.
    let age = survey.now.since(entry.updated);
    let may_be_first_turn =
        keys::is_cron(&entry.key) || (age < MINUTE && survey.inventory.gateway.started.is_some());
    let is_starting = age < HOUR
        && (entry.is_running
            || beside(FileKind::Lock).is_some()
            || (may_be_first_turn && !has_tokens));
    if is_starting
        || facts.archived.contains(&entry.session_id)
        || (facts.with_settings.contains(&entry.key) && !has_history)
    {
        return None;
    }
    if store.database().is_some() {
        let fix = survey.state().openclaw_command(&[
            "sessions",
            "cleanup",
            "--fix-missing",
            "--agent",
            &store.agent,
        ]);
        return has_tokens.then(|| {
            Finding::warning(
                MISSING,
                "its entry counts tokens, but it has no events",
                fix,
            )
        });
    }

    let here = store.path.with_file_name(&name);
    let copy_from = |file: &Path| {
        format!(
            "cp -p {} {}",
            shell_word(&file.to_string_lossy()),
            shell_word(&here.to_string_lossy())
        )
    };
    let mend = |mend| Remedy::MendEntries(vec![(entry.clone(), mend)]);
    if facts.elsewhere.contains(&entry.key) {
        let file = Path::new(entry.session_file.as_ref()?);
        let (root, _) = facts.foreign.get(folder_of(file))?;
        let message = format!(
            "its only transcript lies in another state folder, {}",
            root.display()
        );
        return Some(Finding::warning(MISMATCH, message, copy_from(file)));
    }
    let gone = format!("its entry names {name}, which is not there");
    Some(
        if let Some(session) = nearby.unindexed.get(&*entry.session_id) {
            let message = format!("{gone}; its history is in {}", session.path.display());
            fixable(
                survey,
                MISSING,
                Severity::Error,
                message,
                mend(Mend::PointAt(session.path.clone())),
            )
        } else if let Some(backup) = beside(FileKind::Backup) {
            Finding::new(
                MISSING,
                Severity::Error,
                format!("{gone}; a copy of it is"),
                copy_from(&backup.path),
            )
        } else {
            let severity = Severity::warning_if(has_history && !keys::is_cron(&entry.key));
            fixable(
                survey,
                MISSING,
                severity,
                format!("{gone}, so its next turn starts afresh"),
                mend(Mend::Forget),
            )
        },
    )
}

fn foreign(survey: &Survey, facts: &StoreFacts) -> Vec<Finding> {
    let mut by_root = BTreeMap::<_, Vec<_>>::new();
    for session in &facts.store.sessions {
        for entry in &session.entries {
            if let Some(root) = entry
                .session_file
                .as_ref()
                .and_then(|file| facts.foreign.get(folder_of(Path::new(file))))
            {
                by_root
                    .entry(root)
                    .or_default()
                    .push((entry.clone(), Mend::PointAt(session.path.clone())));
            }
        }
    }
    let finding = |((root, exists), mends): (&(PathBuf, bool), Vec<_>)| {
        let effect = if *exists {
            "so OpenClaw reads and writes their history there"
        } else {
            "which does not exist"
        };
        let message = format!(
            "the sessionFile of {} leads into {}, {effect}",
            plural(mends.len(), "key"),
            root.display()
        );
        fixable(
            survey,
            MISMATCH,
            Severity::error_if(!exists),
            message,
            Remedy::MendEntries(mends),
        )
    };
    by_root.into_iter().map(finding).collect()
}
