//! Takes back an edit of an index that the gateway has written since, leaving the gateway's changes as they are.
use foldhash::HashMap;
use serde_json::Value;

use crate::{
    plan::entry,
    support::json::{self, Object, Splices},
};

/// `None` where one of the three is no index.
pub fn undone(before: &[u8], written: &[u8], current: &[u8]) -> Option<Vec<u8>> {
    let texts = [before, written, current].map(json::readable);
    let now = Object::parse(&texts[2])?;
    let (before, written, entries) = (
        members(&texts[0])?,
        members(&texts[1])?,
        members(&texts[2])?,
    );
    let mut changes = Vec::new();
    for key in changed(&before, &written) {
        let [old, ours, theirs] =
            [&before, &written, &entries].map(|index| index.get(key).copied());
        if is_same(theirs, ours) {
            changes.push((key, old.map(str::to_owned)));
        } else if let (Some(old), Some(ours), Some(theirs)) = (old, ours, theirs) {
            changes.extend(fields_undone(old, ours, theirs).map(|entry| (key, Some(entry))));
        }
    }
    let mut splices = Splices::new(&texts[2]);
    splices.update(&now, &changes);
    Some(splices.apply(current))
}

/// `None` where the chat has begun another session, which the old fields do not describe.
fn fields_undone(before: &str, written: &str, current: &str) -> Option<String> {
    let (before, written, now) = (members(before)?, members(written)?, members(current)?);
    if now.get("sessionId") != written.get("sessionId") {
        return None;
    }
    let changes = changed(&before, &written)
        .into_iter()
        .filter(|name| is_same(now.get(*name).copied(), written.get(*name).copied()))
        .map(|name| {
            (
                name.to_owned(),
                before.get(name).map(|&value| value.to_owned()),
            )
        });
    Some(entry::updated(current, |_| changes.collect()))
}

type Members<'a> = HashMap<String, &'a str>;

fn members(object: &str) -> Option<Members<'_>> {
    let members = Object::parse(object)?.members.into_iter();
    Some(
        members
            .map(|member| (member.name.into_owned(), member.value))
            .collect(),
    )
}

fn changed<'m>(before: &'m Members, after: &'m Members) -> Vec<&'m str> {
    let mut names: Vec<_> = before
        .keys()
        .chain(after.keys())
        .map(String::as_str)
        .collect();
    names.sort_unstable();
    names.dedup();
    names.retain(|&name| !is_same(before.get(name).copied(), after.get(name).copied()));
    names
}

/// The gateway writes every entry anew, in its own layout.
fn is_same(a: Option<&str>, b: Option<&str>) -> bool {
    let value = |json: Option<&str>| serde_json::from_str::<Value>(json?).ok();
    a == b || value(a).is_some_and(|a| Some(a) == value(b))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_the_gateway_has_left_alone_is_taken_back() {
        let before = json!({
            "removed": {"sessionId": "a"},
            "edited": {"sessionId": "b", "cache": 1, "file": "old"},
            "reset": {"sessionId": "c", "cache": 1},
            "returned": {"sessionId": "d"},
        });
        let written = json!({
            "edited": {"sessionId": "b", "file": "new"},
            "reset": {"sessionId": "c"},
            "added": {"sessionId": "e"},
        });
        let current = json!({
            "edited": {"sessionId": "b", "file": "new", "cache": 2, "turns": 7},
            "reset": {"sessionId": "f"},
            "added": {"sessionId": "e"},
            "returned": {"sessionId": "g"},
            "theirs": {"sessionId": "h"},
        });
        let result = undone(
            before.to_string().as_bytes(),
            written.to_string().as_bytes(),
            format!("{current:#}").as_bytes(),
        );
        assert_eq!(
            serde_json::from_slice::<Value>(&result.unwrap()).unwrap(),
            json!({
                "removed": {"sessionId": "a"},
                "edited": {"sessionId": "b", "file": "old", "cache": 2, "turns": 7},
                "reset": {"sessionId": "f"},
                "returned": {"sessionId": "g"},
                "theirs": {"sessionId": "h"},
            })
        );
    }
}
