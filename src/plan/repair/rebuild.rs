//! Plans a new index in place of one that is torn, empty or gone.
use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;

use crate::{
    openclaw::{
        keys,
        store::{
            Entry, family_of,
            files::{
                index_recovery::{IndexEvidence, TranscriptEvidence},
                transcript_name,
            },
        },
    },
    plan::entry::{holds_settings, reinstated, updated, without_counters, without_history},
    support::{
        json::{self, Object, Scanner},
        paths::name_of,
        time::Time,
    },
};

/// From the weakest evidence to the strongest: a copy of the index, the traces, and what is left of the index itself.
pub fn index(torn: &[u8], evidence: &IndexEvidence, now: Time) -> Vec<u8> {
    let by_name: HashMap<_, _> = evidence
        .transcripts
        .iter()
        .map(|found| (name_of(&found.session.path), found))
        .collect();
    let named_by = |key: &str, entry: &str| by_name.get(&*file_of(key, entry)).copied();
    let mut entries = IndexMap::<String, String>::new();
    for (key, entry) in evidence
        .backup
        .iter()
        .flat_map(|backup| whole_entries(backup))
    {
        if let Some(found) = named_by(&key, &entry) {
            entries.insert(key, placed(&without_counters(&entry), found, now));
        } else if holds_settings(&key, &entry) {
            entries.insert(key, without_history(&entry));
        }
    }
    for found in &evidence.transcripts {
        // A job makes its own entry with its next run.
        let Some(key) = found.key.as_ref().filter(|key| !keys::is_cron(key)) else {
            continue;
        };
        let known = entries.get(key).map_or("{}", String::as_str);
        if named_by(key, known).is_none_or(|it| it.session.modified < found.session.modified) {
            entries.insert(key.clone(), fresh(known, found, now));
        }
    }
    entries.extend(whole_entries(torn));

    // No key is guessed: one chat's history must never open in another.
    let claimed: HashSet<_> = entries
        .iter()
        .map(|(key, entry)| file_of(key, entry))
        .collect();
    for found in &evidence.transcripts {
        let name = name_of(&found.session.path);
        if found.key.is_none() && !claimed.contains(name) {
            let key = format!(
                "agent:{}:recovered:{}",
                found.session.agent,
                family_of(name)
            );
            entries.insert(key.to_lowercase(), fresh("{}", found, now));
        }
    }
    let lines: Vec<_> = entries
        .iter()
        .map(|(key, entry)| format!("  {}: {entry}", json::encode(key)))
        .collect();
    format!("{{\n{}\n}}\n", lines.join(",\n")).into_bytes()
}

fn file_of(key: &str, entry: &str) -> String {
    transcript_name(&Entry::parse(key, entry))
}

fn placed(entry: &str, found: &TranscriptEvidence, now: Time) -> String {
    reinstated(entry, None, Some(name_of(&found.session.path)), Some(now))
}

fn fresh(settings: &str, found: &TranscriptEvidence, now: Time) -> String {
    let identity = [
        ("sessionId", &*found.id),
        ("sessionFile", name_of(&found.session.path)),
    ]
    .map(|(name, value)| (name.to_owned(), Some(json::encode(value))));
    placed(
        &updated(&without_history(settings), |_| identity.into()),
        found,
        now,
    )
}

/// The entries before the place where an index stops being JSON.
fn whole_entries(index: &[u8]) -> Vec<(String, String)> {
    fn value_after<'t>(rest: &mut &'t str, marks: &[char]) -> Option<&'t str> {
        let text = rest.trim_start().strip_prefix(marks)?;
        let value = Scanner::new(text).value()?;
        *rest = &text[json::span_in(text, value).end..];
        Some(value)
    }
    let text = json::readable(json::without_bom(index));
    let mut rest = &*text;
    let mut entries = Vec::new();
    while let Some(key) = value_after(&mut rest, &['{', ',']).and_then(json::string)
        && let Some(entry) = value_after(&mut rest, &[':'])
    {
        if Object::parse(entry).is_some() {
            entries.push((key.into_owned(), entry.to_owned()));
        }
    }
    entries
}
