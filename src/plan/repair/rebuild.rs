//! Plans a new index in place of one that is torn, empty or gone.
use foldhash::HashMap;
use indexmap::IndexMap;

use crate::{
    openclaw::{
        keys,
        store::{
            Entry,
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
        .map(|clue| (name_of(&clue.session.path), clue))
        .collect();
    let named_by = |key: &str, entry: &str| {
        by_name
            .get(transcript_name(&Entry::parse(key, entry)).as_str())
            .copied()
    };
    let placed = |entry: &str, clue: &TranscriptEvidence| {
        reinstated(entry, None, clue.session.path.to_str(), Some(now))
    };
    let fresh = |settings: &str, clue: &TranscriptEvidence| {
        let identity = [
            ("sessionId", clue.id.as_str()),
            ("sessionFile", &clue.session.path.to_string_lossy()),
        ]
        .map(|(name, value)| (name.to_owned(), Some(json::encode(value))));
        placed(
            &updated(&without_history(settings), |_| identity.into()),
            clue,
        )
    };

    let mut entries = IndexMap::<String, String>::new();
    for (key, entry) in evidence
        .backup
        .iter()
        .flat_map(|backup| whole_entries(backup))
    {
        if let Some(clue) = named_by(&key, &entry) {
            entries.insert(key, placed(&without_counters(&entry), clue));
        } else if holds_settings(&key, &entry) {
            entries.insert(key, without_history(&entry));
        }
    }
    // A job makes its own entry with its next run.
    for (key, clue) in traced(evidence).filter(|(key, _)| !keys::is_cron(key)) {
        let known = entries.get(key);
        if known
            .and_then(|entry| named_by(key, entry))
            .is_none_or(|known| known.session.modified < clue.session.modified)
        {
            entries.insert(
                key.to_owned(),
                fresh(known.map_or("{}", String::as_str), clue),
            );
        }
    }
    entries.extend(whole_entries(torn));

    // No key is guessed: one chat's history must never open in another.
    let claimed: foldhash::HashSet<_> = entries
        .iter()
        .map(|(key, entry)| transcript_name(&Entry::parse(key, entry)))
        .collect();
    for clue in evidence
        .transcripts
        .iter()
        .filter(|clue| clue.key.is_none() && !claimed.contains(name_of(&clue.session.path)))
    {
        let name = crate::openclaw::store::family_of(name_of(&clue.session.path));
        entries.insert(
            format!("agent:{}:recovered:{name}", clue.session.agent).to_lowercase(),
            fresh("{}", clue),
        );
    }
    let lines: Vec<_> = entries
        .iter()
        .map(|(key, entry)| format!("  {}: {entry}", json::encode(key)))
        .collect();
    format!("{{\n{}\n}}\n", lines.join(",\n")).into_bytes()
}

/// The transcripts whose key is known.
fn traced<'c>(
    evidence: &'c IndexEvidence,
) -> impl Iterator<Item = (&'c str, &'c TranscriptEvidence<'c>)> {
    evidence
        .transcripts
        .iter()
        .filter_map(|clue| Some((clue.key.as_deref()?, clue)))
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
    let next = || {
        Some((
            json::string(value_after(&mut rest, &['{', ','])?)?,
            value_after(&mut rest, &[':'])?,
        ))
    };
    let entries = std::iter::from_fn(next).filter(|(_, entry)| Object::parse(entry).is_some());
    entries
        .map(|(key, entry)| (key.into_owned(), entry.to_owned()))
        .collect()
}
