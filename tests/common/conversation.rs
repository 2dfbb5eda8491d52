//! Builds transcripts record by record, in the shapes that real gateways write.
use std::time::Duration;

use serde_json::{Value, json};

use super::clock::{self, HOUR};

pub const MODEL: &str = "claude-sonnet-4-5";

#[derive(Clone, Debug)]
pub struct Conversation {
    pub id: String,
    /// The header first. Tests may edit these to plant a fault.
    pub records: Vec<Value>,
    /// The parent of the next record; set it to start a branch.
    pub leaf: Option<String>,
    /// The time of the newest record.
    pub time: i64,
    /// Milliseconds between records.
    pub pace: i64,
    /// What the next assistant message reports as read from the cache.
    pub context_tokens: u64,
    serial: u32,
    turn: usize,
}

impl Conversation {
    /// Began three hours ago: past every busy window, short of every archive threshold.
    pub fn new(id: &str) -> Self {
        Self::aged(id, 3 * HOUR)
    }

    pub fn aged(id: &str, age: Duration) -> Self {
        Self::starting(id, clock::ago(age))
    }

    pub fn starting(id: &str, time: i64) -> Self {
        let cwd = "/home/user/.openclaw/workspace";
        let header = json!({"type": "session", "version": 3, "id": id, "timestamp": clock::iso(time), "cwd": cwd});
        // Seeded by the session, so that two sessions seldom share a record id.
        let serial = id.bytes().fold(0u32, |hash, byte| {
            hash.wrapping_mul(0x0100_0193) ^ u32::from(byte)
        });
        Self {
            id: id.into(),
            records: vec![header],
            leaf: None,
            time,
            pace: 10,
            context_tokens: 3_000,
            serial,
            turn: 0,
        }
    }

    /// `turns` plain turns: two messages each.
    pub fn with_turns(id: &str, turns: usize) -> Self {
        let mut conversation = Self::new(id);
        conversation.turns(turns);
        conversation
    }

    /// Three turns that ended `age` ago.
    pub fn idle_for(id: &str, age: Duration) -> Self {
        let mut conversation = Self::aged(id, age);
        conversation.turns(3);
        conversation
    }

    fn next_id(&mut self) -> String {
        self.serial = self.serial.wrapping_add(1);
        format!("{:08x}", self.serial.wrapping_mul(0x9e37_79b1))
    }

    /// Appends a record of any type below the leaf, and makes it the leaf.
    pub fn record(&mut self, kind: &str, fields: Value) -> &mut Self {
        let id = self.next_id();
        self.time += self.pace;
        let mut record = json!({"type": kind, "id": id, "parentId": self.leaf, "timestamp": clock::iso(self.time)});
        merge(&mut record, fields);
        self.records.push(record);
        self.leaf = Some(id);
        self
    }

    /// Appends a record that leaves the leaf where it is.
    pub fn aside(&mut self, kind: &str, fields: Value) -> &mut Self {
        let leaf = self.leaf.clone();
        self.record(kind, fields).leaf = leaf;
        self
    }

    /// Appends the `leaf` control record that makes `target` the leaf.
    pub fn rewind(&mut self, target: &str) -> &mut Self {
        self.record("leaf", json!({"targetId": target})).leaf = Some(target.into());
        self
    }

    pub fn message(&mut self, mut message: Value) -> &mut Self {
        message["timestamp"] = json!(self.time + self.pace);
        self.record("message", Value::from_iter([("message", message)]))
    }

    pub fn user(&mut self, text: &str) -> &mut Self {
        self.message(json!({"role": "user", "content": [text_block(text)]}))
    }

    pub fn assistant(&mut self, text: &str) -> &mut Self {
        self.assistant_blocks(vec![text_block(text)])
    }

    pub fn assistant_blocks(&mut self, blocks: Vec<Value>) -> &mut Self {
        let stop = if blocks.iter().any(|block| block["type"] == "toolCall") {
            "toolUse"
        } else {
            "stop"
        };
        let (input, output, cached) = (100, 20, self.context_tokens);
        self.context_tokens += input + output;
        let dollars =
            |tokens: u64, cents_per_million: u64| (tokens * cents_per_million) as f64 / 1e8;
        self.message(json!({
            "role": "assistant", "content": blocks, "api": "anthropic-messages", "provider": "anthropic", "model": MODEL,
            "usage": {
                "input": input, "output": output, "cacheRead": cached, "cacheWrite": 0,
                "totalTokens": input + output + cached,
                "cost": {
                    "input": dollars(input, 300), "output": dollars(output, 1_500), "cacheRead": dollars(cached, 30),
                    "cacheWrite": 0, "total": dollars(input * 10 + output * 50 + cached, 30),
                },
            },
            "stopReason": stop,
        }))
    }

    /// A `toolCall` block with a fresh id.
    pub fn call_block(&mut self, name: &str, arguments: Value) -> Value {
        json!({"type": "toolCall", "id": format!("toolu_{}", self.next_id()), "name": name, "arguments": arguments})
    }

    pub fn result(&mut self, call: &Value, content: Vec<Value>, details: Value) -> &mut Self {
        self.message(json!({
            "role": "toolResult", "toolCallId": call["id"], "toolName": call["name"],
            "content": content, "details": details, "isError": false,
        }))
    }

    /// One assistant message that calls `exec` once per output, then the results.
    pub fn exchange(&mut self, outputs: &[&str]) -> &mut Self {
        let calls: Vec<_> = outputs
            .iter()
            .map(|_| self.call_block("exec", json!({"command": "make check"})))
            .collect();
        self.assistant_blocks(calls.clone());
        for (call, output) in calls.iter().zip(outputs) {
            self.result(
                call,
                vec![text_block(output)],
                json!({"exitCode": 0, "aggregated": output}),
            );
        }
        self
    }

    /// `question N`, an exchange per output, `answer N`. N counts from 1 through the conversation.
    pub fn turn(&mut self, outputs: &[&str]) -> &mut Self {
        self.turn += 1;
        let turn = self.turn;
        self.user(&format!("question {turn}"));
        for output in outputs {
            self.exchange(&[output]);
        }
        self.assistant(&format!("answer {turn}"))
    }

    pub fn turns(&mut self, count: usize) -> &mut Self {
        self.tool_turns(count, &[])
    }

    pub fn tool_turns(&mut self, count: usize, outputs: &[&str]) -> &mut Self {
        (0..count).fold(self, |conversation, _| conversation.turn(outputs))
    }

    pub fn model(&mut self, model: &str) -> &mut Self {
        self.record(
            "model_change",
            json!({"provider": "anthropic", "modelId": model}),
        )
    }

    pub fn thinking_level(&mut self, level: &str) -> &mut Self {
        self.record("thinking_level_change", json!({"thinkingLevel": level}))
    }

    /// With no `first_kept`, it names itself, as a manual compaction does.
    pub fn compaction(&mut self, summary: &str, first_kept: Option<&str>) -> &mut Self {
        let tokens = std::mem::replace(&mut self.context_tokens, 3_000);
        self.record(
            "compaction",
            json!({"summary": summary, "firstKeptEntryId": null, "tokensBefore": tokens}),
        );
        let first_kept = first_kept.map_or_else(|| self.last_id(), str::to_owned);
        self.last()["firstKeptEntryId"] = json!(first_kept);
        self
    }

    /// What `/new` appends in a SQLite store.
    pub fn reset(&mut self) -> &mut Self {
        self.record("reset", json!({"reason": "new"}))
    }

    pub fn last(&mut self) -> &mut Value {
        self.records.last_mut().unwrap()
    }

    pub fn last_id(&self) -> String {
        self.records.last().unwrap()["id"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    pub fn jsonl(&self) -> String {
        jsonl(&self.records)
    }

    /// The index entry of a finished turn, with counters and with no setting or route.
    pub fn entry(&self) -> Value {
        let time = self.time;
        json!({
            "sessionId": self.id, "updatedAt": time, "sessionStartedAt": time, "lastInteractionAt": time,
            "systemSent": true, "status": "done", "modelProvider": "anthropic", "model": MODEL, "contextTokens": 200_000,
            "totalTokens": self.context_tokens, "totalTokensFresh": true,
            "inputTokens": 100, "outputTokens": 20, "cacheRead": 3_000, "cacheWrite": 0,
        })
    }

    /// Lets `more` go on with the conversation, and returns just the records that it added.
    pub fn continued(&mut self, more: impl FnOnce(&mut Self) -> &mut Self) -> Vec<Value> {
        let known = self.records.len();
        more(self).records[known..].to_vec()
    }
}

pub fn jsonl(records: &[Value]) -> String {
    records
        .iter()
        .map(|record| serde_json::to_string(record).unwrap() + "\n")
        .collect()
}

pub fn text_block(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

pub fn thinking_block(text: &str, signature: &str) -> Value {
    json!({"type": "thinking", "thinking": text, "thinkingSignature": signature})
}

pub fn image_block(data: &str) -> Value {
    json!({"type": "image", "data": data, "mimeType": "image/png"})
}

/// Numbered lines of about `bytes` in all, so that a test can tell the head from the tail.
pub fn log_lines(bytes: usize) -> String {
    (1..=bytes.div_ceil(32))
        .map(|line| format!("line {line:07} status=ok queue=17\n"))
        .collect()
}

/// Sets each of `fields` on `object`; a null removes the field.
pub fn merge(object: &mut Value, fields: Value) {
    let Value::Object(fields) = fields else {
        panic!("not an object: {fields}")
    };
    let object = object.as_object_mut().unwrap();
    for (name, value) in fields {
        if value.is_null() {
            object.shift_remove(&name);
        } else {
            object.insert(name, value);
        }
    }
}
