//! Plans the repair of single entries in a sound index. All others keep their bytes.

use foldhash::HashMap;

use crate::{
    openclaw::store::Entry,
    plan::entry::{holds_settings, updated, without_history},
    support::json::{self, Object, Splices},
};

/// OpenClaw makes these anew with a session's next turn.
pub const CACHED_FIELDS: [&str; 2] = ["skillsSnapshot", "systemPromptReport"];

#[derive(Debug, Clone)]
pub enum Mend {
    /// The entry's transcript is the file of this name. A gateway in a container knows the folder by another path.
    PointAt(String),
    /// Its transcript is gone. The chat's settings stay.
    Forget,
}

/// Each mend with the entry that it was planned for; one that has changed since is left alone.
pub fn index(index: &[u8], mends: &[&(Entry, Mend)], drops_caches: bool) -> Vec<u8> {
    let text = json::readable(index);
    let Some(entries) = Object::parse(&text) else {
        return index.to_vec();
    };
    let by_key: HashMap<_, _> = mends
        .iter()
        .map(|planned| (planned.0.key.as_str(), planned))
        .collect();
    let mut changes = Vec::new();
    for member in &entries.members {
        let old = String::from_utf8_lossy(&index[json::span_in(&text, member.value)]);
        let now = Entry::parse(&member.name, &old);
        let planned = by_key
            .get(&*member.name)
            .filter(|(planned, _)| *planned == now);
        let mut new = match planned.map(|(_, mend)| mend) {
            Some(Mend::PointAt(file)) => Some(updated(&old, |_| {
                vec![("sessionFile".into(), Some(json::encode(file)))]
            })),
            Some(Mend::Forget) if holds_settings(&member.name, &old) => Some(without_history(&old)),
            Some(Mend::Forget) => None,
            None => Some(old.to_string()),
        };
        if drops_caches && !now.is_running {
            new = new.map(|entry| {
                updated(&entry, |_| {
                    CACHED_FIELDS.map(|name| (name.to_owned(), None)).into()
                })
            });
        }
        if new.as_deref() != Some(&old) {
            changes.push((&member.name, new));
        }
    }
    let mut splices = Splices::new(&text);
    splices.update(&entries, &changes);
    splices.apply(index)
}
