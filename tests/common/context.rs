//! What OpenClaw would send to the model from a transcript: the oracle that `ocm`'s output is judged by.
use std::collections::HashMap;

use serde_json::Value;

const TYPES_THAT_MOVE_THE_LEAF: [&str; 10] = [
    "message",
    "model_change",
    "thinking_level_change",
    "custom",
    "compaction",
    "reset",
    "custom_message",
    "branch_summary",
    "label",
    "session_info",
];

#[derive(Clone, Debug)]
pub struct Transcript {
    /// Without their line ends; `lines[i]` is the text of `records[i]`.
    pub lines: Vec<String>,
    pub records: Vec<Value>,
}

impl Transcript {
    /// Panics on a line that is not JSON, a blank one too.
    #[track_caller]
    pub fn parse(jsonl: &str) -> Self {
        let lines: Vec<_> = jsonl.lines().map(str::to_owned).collect();
        let parse = |line: &String| {
            let parsed = serde_json::from_str(line)
                .or_else(|_| serde_json::from_str(&without_surrogates(line)));
            parsed.unwrap_or_else(|error| panic!("{error} in {line:.300}"))
        };
        Self {
            records: lines.iter().map(parse).collect(),
            lines,
        }
    }

    pub fn leaf(&self) -> Option<&str> {
        self.records
            .iter()
            .rev()
            .find_map(|record| match record["type"].as_str()? {
                "leaf" => Some(record["targetId"].as_str()),
                _ if record["appendMode"] == "side" => None,
                kind => TYPES_THAT_MOVE_THE_LEAF
                    .contains(&kind)
                    .then(|| record["id"].as_str()),
            })?
    }

    /// What a gateway appends below: a side record moves this, though not the leaf.
    pub fn append_parent(&self) -> Option<&str> {
        let last = self
            .records
            .last()
            .filter(|record| record["type"] != "session")?;
        last[if last["type"] == "leaf" {
            "targetId"
        } else {
            "id"
        }]
        .as_str()
    }

    /// The `parentId` path to the leaf, oldest first. It stops at a gap. Version 1 has only file order.
    pub fn branch(&self) -> Vec<&Value> {
        let body = self
            .records
            .iter()
            .filter(|record| record["type"] != "session");
        let mut by_id: HashMap<_, _> = body
            .clone()
            .filter_map(|record| Some((record["id"].as_str()?, record)))
            .collect();
        if by_id.is_empty() {
            return body.collect();
        }
        let mut branch = Vec::new();
        let mut next = self.leaf();
        while let Some(record) = next.and_then(|id| by_id.remove(id)) {
            branch.push(record);
            next = record["parentId"].as_str();
        }
        branch.reverse();
        branch
    }

    /// The newest compaction or reset on the branch.
    pub fn boundary(&self) -> Option<&Value> {
        self.branch()
            .into_iter()
            .rfind(|record| is_boundary(record))
    }

    pub fn summary(&self) -> Option<&str> {
        self.boundary()?["summary"].as_str()
    }

    /// What `ocm` has added to the summary.
    pub fn digest(&self) -> Option<&str> {
        let summary = self.summary()?;
        Some(&summary[summary.rfind("## Earlier in this chat")?..])
    }

    /// The summary without the digest.
    pub fn own_summary(&self) -> &str {
        let summary = self.summary().unwrap_or_default();
        summary[..summary.len() - self.digest().map_or(0, str::len)].trim_end()
    }

    /// The records that the model sees after the summary.
    pub fn context(&self) -> Vec<&Value> {
        let branch = self.branch();
        let start = branch
            .iter()
            .rposition(|record| is_boundary(record))
            .map_or(0, |boundary| {
                let first_kept = &branch[boundary]["firstKeptEntryId"];
                let is_first_kept =
                    |record: &&Value| first_kept.is_string() && record["id"] == *first_kept;
                branch[..boundary]
                    .iter()
                    .position(is_first_kept)
                    .unwrap_or(boundary)
            });
        let is_sent = |record: &&Value| {
            matches!(
                record["type"].as_str(),
                Some("message" | "custom_message" | "branch_summary")
            ) && record["message"]["excludeFromContext"] != true
        };
        branch[start..].iter().copied().filter(is_sent).collect()
    }

    /// Every record of type `message` in the file, on the branch or not.
    pub fn messages(&self) -> Vec<&Value> {
        self.records
            .iter()
            .filter(|record| record["type"] == "message")
            .collect()
    }

    /// The text of each user and assistant message in the context that has any.
    pub fn said(&self) -> Vec<String> {
        let spoken = self
            .context()
            .into_iter()
            .filter(|record| matches!(role(record), "user" | "assistant"));
        spoken
            .map(text_of)
            .filter(|text| !text.is_empty())
            .collect()
    }

    /// The provider and model in force: those of the newest change or assistant message.
    pub fn model(&self) -> Option<(&Value, &Value)> {
        self.branch().into_iter().rev().find_map(|record| {
            match (record["type"].as_str(), role(record)) {
                (Some("model_change"), _) => Some((&record["provider"], &record["modelId"])),
                (_, "assistant") => {
                    Some((&record["message"]["provider"], &record["message"]["model"]))
                }
                _ => None,
            }
        })
    }

    pub fn thinking_level(&self) -> Option<&str> {
        self.branch()
            .into_iter()
            .rev()
            .find_map(|record| record["thinkingLevel"].as_str())
    }

    /// Each call in the context that no result follows, and each result that follows no call.
    pub fn broken_pairs(&self) -> Vec<String> {
        let (mut broken, mut open) = (Vec::new(), Vec::<&Value>::new());
        for record in self
            .context()
            .into_iter()
            .filter(|record| record["type"] == "message")
        {
            let answered = &record["message"]["toolCallId"];
            if role(record) != "toolResult" {
                broken.extend(open.drain(..).map(|id| format!("unanswered call {id}")));
                open.extend(blocks(record, "toolCall").map(|call| &call["id"]));
            } else if let Some(call) = open.iter().position(|id| *id == answered) {
                open.remove(call);
            } else {
                broken.push(format!("orphan result {answered}"));
            }
        }
        broken.extend(open.iter().map(|id| format!("unanswered call {id}")));
        broken
    }
}

fn is_boundary(record: &Value) -> bool {
    record["type"] == "compaction" || record["type"] == "reset"
}

/// Empty for a record that is no message.
pub fn role(record: &Value) -> &str {
    record["message"]["role"].as_str().unwrap_or_default()
}

pub fn blocks<'a>(record: &'a Value, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    record["message"]["content"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(move |block| block["type"] == kind)
}

/// A message's text blocks, joined by newlines.
pub fn text_of(record: &Value) -> String {
    let texts: Vec<_> = blocks(record, "text")
        .filter_map(|block| block["text"].as_str())
        .collect();
    record["message"]["content"]
        .as_str()
        .map_or_else(|| texts.join("\n"), str::to_owned)
}

/// `serde_json` refuses a lone surrogate, so such a line is read with the escapes as plain text.
fn without_surrogates(line: &str) -> String {
    line.replace("\\ud", "<ud>").replace("\\uD", "<uD>")
}
