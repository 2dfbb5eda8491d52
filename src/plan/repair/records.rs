//! The few records that a repair writes itself. Each marks what is `ocm`'s and not the conversation's.
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Patch;
use crate::{
    plan::draft::Step,
    support::{json, time::Time},
    transcript::{Branch, Role, Transcript, damage::summary},
};

pub fn header(transcript: &Transcript, id: &str) -> Step<'static> {
    let began = transcript.started().unwrap_or_default();
    // Format 1 has no ids, and OpenClaw then adds them.
    let version = if transcript.is_linked() { 3 } else { 1 };
    let header =
        json!({"type": "session", "version": version, "id": id, "timestamp": began, "cwd": ""});
    Step::new(json::encode(&header).into())
}

/// An id, as JSON, for a record that follows `index`. It is twice as long as OpenClaw's, so it meets none of them.
pub fn new_id(transcript: &Transcript, index: usize, number: usize) -> String {
    format!(
        "\"{:016x}\"",
        xxh3_64_with_seed(
            transcript.text(index),
            index as u64 ^ ((number as u64) << 32)
        )
    )
}

/// `message`, and the id and parent where the transcript has such, are JSON.
pub fn message(message: &str, link: Option<(&str, &str)>, at: Time) -> Step<'static> {
    let link = link
        .map(|(id, parent)| format!(r#""id":{id},"parentId":{parent},"#))
        .unwrap_or_default();
    let record = format!(
        r#"{{"type":"message",{link}"timestamp":{},"message":{message}}}"#,
        json::encode(&at)
    );
    Step::new(record.into())
}

pub fn missing_result(call_id: &str, tool: &str, at: Time) -> String {
    let content = text("[ocm: this call's result is missing; it may or may not have run]");
    json::encode(&json!({
        "role": "toolResult", "toolCallId": call_id, "toolName": tool,
        "content": content, "isError": true, "timestamp": at.0,
    }))
}

pub fn user(said: &str, at: Time) -> String {
    json::encode(&json!({"role": "user", "content": text(said), "timestamp": at.0}))
}

/// OpenClaw takes the model in force from the newest assistant message, so this one names that of its neighbours.
pub fn assistant(said: &str, transcript: &Transcript, before: usize, at: Time) -> String {
    let records = &transcript.records;
    let neighbour = (0..before)
        .rev()
        .chain(before..records.len())
        .find(|&index| records[index].is(Role::Assistant));
    let [api, provider, model] = [
        ("api", "openai-responses"),
        ("provider", "openclaw"),
        ("model", "ocm"),
    ]
    .map(|(name, usual)| {
        let own = neighbour.and_then(|index| {
            transcript.inspect(index, |it| {
                Some(it.object("message")?.string(name)?.into_owned())
            })
        });
        own.unwrap_or(usual.into())
    });
    let cost = json!({"input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0, "total": 0});
    json::encode(&json!({
        "role": "assistant", "content": text(said),
        "api": api, "provider": provider, "model": model,
        "usage": {"input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0, "totalTokens": 0, "cost": cost},
        "stopReason": "stop", "timestamp": at.0,
    }))
}

/// Takes a message out of the context. Its record keeps its id and its place, so nothing that points at it breaks.
pub fn retire(step: &mut Step) {
    step.set("type", r#""custom""#);
    step.set("customType", r#""ocm:removed-result""#);
    step.remove("message");
}

/// What that compaction took out of the context is then in it again.
pub fn without_empty_summary<'t>(branch: &Branch<'t>) -> Option<Patch<'t>> {
    let index = summary::forgotten(branch)?.index;
    let mut patch = Patch::of(branch.transcript);
    patch.record(index).set("type", r#""custom""#);
    patch
        .record(index)
        .set("customType", r#""ocm:removed-summary""#);
    Some(patch)
}

fn text(said: &str) -> Value {
    json!([{"type": "text", "text": said}])
}
