//! The promises of `cleanup`, checked on a transcript before and after it.
use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use super::{
    Transcript,
    context::{blocks, role, text_of},
};

#[derive(Clone, Copy, Debug)]
pub struct Rule {
    pub keep: Option<usize>,
    pub slims: bool,
}

impl Rule {
    pub fn keep(messages: usize) -> Self {
        Self {
            keep: Some(messages),
            slims: false,
        }
    }
}

#[track_caller]
pub fn assert_kept(before: &Transcript, after: &Transcript, rule: Rule) {
    if before.lines == after.lines {
        let least = rule.keep.map_or(usize::MAX, |keep| {
            keep.max(fewest_allowed(&branch_messages(before)))
        });
        assert!(after.messages().len() <= least, "nothing was trimmed");
        return;
    }
    assert_eq!(before.lines[0], after.lines[0], "the header");
    assert_eq!(
        before.own_summary(),
        after.own_summary(),
        "the summary in force"
    );
    assert_eq!(before.model(), after.model(), "the model in force");
    assert_eq!(
        before.thinking_level(),
        after.thinking_level(),
        "the thinking level in force"
    );
    assert_eq!(before.broken_pairs(), after.broken_pairs(), "tool pairs");
    match rule.keep.filter(|keep| before.messages().len() > *keep) {
        Some(keep) => assert_newest_remain(before, after, keep),
        None => assert_eq!(
            ids(&before.messages()),
            ids(&after.messages()),
            "no message may go"
        ),
    }
    assert_links_resolve(after);
    assert_context_only_shrank(before, after);
    assert_nothing_stale_follows_a_change(before, after);
    assert_only_needed_fields_changed(before, after, rule.slims);
}

fn ids<'a>(records: &[&'a Value]) -> Vec<&'a str> {
    records
        .iter()
        .map(|record| record["id"].as_str().unwrap())
        .collect()
}

fn branch_messages(transcript: &Transcript) -> Vec<&Value> {
    transcript
        .branch()
        .into_iter()
        .filter(|record| record["type"] == "message")
        .collect()
}

/// The last assistant message, what follows it, and the user message that opened its turn.
fn fewest_allowed(messages: &[&Value]) -> usize {
    messages
        .iter()
        .rposition(|message| role(message) == "assistant")
        .map_or(messages.len(), |at| messages.len() - at + 1)
}

#[track_caller]
fn assert_newest_remain(before: &Transcript, after: &Transcript, keep: usize) {
    let (old, new) = (branch_messages(before), branch_messages(after));
    assert_eq!(
        ids(&after.messages()),
        ids(&new),
        "every kept message is reachable from the leaf"
    );
    assert_eq!(role(new[0]), "user", "the first kept message");
    assert!(
        new.iter().any(|message| role(message) == "assistant"),
        "no assistant message is left"
    );
    assert!(
        new.len() <= keep.max(fewest_allowed(&old)),
        "{} messages remain of at most {keep}",
        new.len()
    );

    let tail = old.len() - (new.len() - 1);
    assert_eq!(ids(&new[1..]), ids(&old[tail..]), "the newest messages");
    let opener = old[..tail]
        .iter()
        .rfind(|message| role(message) == "user")
        .unwrap();
    assert_eq!(
        new[0]["id"], opener["id"],
        "the message that opened the turn"
    );

    let count_from = |start: usize| old.len() - start + usize::from(role(old[start]) != "user");
    let allowed = (0..old.len())
        .filter(|start| role(old[*start]) != "toolResult")
        .map(count_from);
    let most = allowed.filter(|count| *count <= keep).max().unwrap_or(0);
    assert!(
        new.len() >= most,
        "{} messages remain where {most} fit in {keep}",
        new.len()
    );
}

#[track_caller]
fn assert_links_resolve(after: &Transcript) {
    let known: HashSet<_> = after
        .records
        .iter()
        .filter_map(|record| record["id"].as_str())
        .collect();
    assert_eq!(known.len(), after.records.len(), "an id is used twice");
    let boundary = after
        .boundary()
        .map(|boundary| &boundary["firstKeptEntryId"]);
    let links = after
        .records
        .iter()
        .flat_map(|record| [&record["parentId"], &record["targetId"]])
        .chain(boundary);
    for link in links.filter_map(Value::as_str) {
        assert!(known.contains(link), "{link} is named but gone");
    }
}

#[track_caller]
fn assert_context_only_shrank(before: &Transcript, after: &Transcript) {
    let kept: HashSet<_> = after.records.iter().map(|record| &record["id"]).collect();
    let still_sent: Vec<_> = before
        .context()
        .into_iter()
        .filter(|record| kept.contains(&record["id"]))
        .collect();
    assert_eq!(
        ids(&still_sent),
        ids(&after.context()),
        "the context is what was sent before and is still there"
    );
}

/// What the provider is sent of a record, thinking aside.
fn sent(record: &Value) -> (&Value, Vec<&Value>, String) {
    (
        &record["id"],
        blocks(record, "toolCall")
            .chain(blocks(record, "image"))
            .collect(),
        text_of(record),
    )
}

#[track_caller]
fn assert_nothing_stale_follows_a_change(before: &Transcript, after: &Transcript) {
    let (old, new) = (before.context(), after.context());
    let unchanged = old
        .iter()
        .zip(&new)
        .take_while(|(old, new)| sent(old) == sent(new))
        .count();
    for record in new[unchanged..]
        .iter()
        .filter(|record| role(record) == "assistant")
    {
        let usage = &record["message"]["usage"];
        for count in [
            "/input",
            "/output",
            "/cacheRead",
            "/totalTokens",
            "/contextUsage/totalTokens",
        ] {
            assert_eq!(
                usage.pointer(count).and_then(Value::as_u64).unwrap_or(0),
                0,
                "stale usage in {record}"
            );
        }
        assert!(
            !blocks(record, "thinking").any(is_signed),
            "stale signature in {record}"
        );
    }
}

fn is_signed(block: &Value) -> bool {
    block["thinkingSignature"]
        .as_str()
        .is_some_and(|signature| !signature.is_empty())
}

#[track_caller]
fn assert_only_needed_fields_changed(before: &Transcript, after: &Transcript, slims: bool) {
    let old: HashMap<_, _> = before
        .records
        .iter()
        .zip(&before.lines)
        .map(|old| (&old.0["id"], old))
        .collect();
    for (record, line) in after.records.iter().zip(&after.lines) {
        if record["details"]["ocmDigest"] == 1 {
            continue;
        }
        let Some((old_record, old_line)) = old.get(&record["id"]) else {
            panic!("a record was added: {record}")
        };
        if record == *old_record {
            assert_eq!(line, *old_line, "an unchanged record keeps its bytes");
            continue;
        }
        let has_content = |record: &Value| record["message"]["content"] != json!([]);
        assert_eq!(
            has_content(record),
            has_content(old_record),
            "a message was left empty: {record}"
        );
        assert!(
            blocks(record, "text").all(|block| block["text"] != ""),
            "an empty text block: {record}"
        );
        assert!(
            blocks(record, "toolCall").all(|call| call["arguments"].is_object()),
            "arguments: {record}"
        );
        assert_eq!(lasting_part(old_record, slims), lasting_part(record, slims));
    }
}

/// A record without what a cleanup may change.
fn lasting_part(record: &Value, slims: bool) -> Value {
    let mut record = record.clone();
    let forget = |object: &mut Value, names: &[&str]| {
        object
            .as_object_mut()
            .unwrap()
            .retain(|name, _| !names.contains(&name.as_str()));
    };
    forget(&mut record, &["parentId", "firstKeptEntryId", "targetId"]);
    let is_result = role(&record) == "toolResult";
    let Some(message) = record.get_mut("message") else {
        return record;
    };
    forget(
        message,
        if slims && is_result {
            &["content", "details"]
        } else {
            &["usage"]
        },
    );
    if let Some(Value::Array(content)) = message.get_mut("content") {
        content.retain(|block| block["type"] != "thinking");
        content.iter_mut().for_each(|block| {
            forget(
                block,
                if slims {
                    &["textSignature", "arguments"]
                } else {
                    &["textSignature"]
                },
            )
        });
    }
    record
}
