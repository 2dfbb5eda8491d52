//! Writes `fixtures/sample`, the state folder for trying `ocm` without OpenClaw: `cargo run --example sample`.
#![allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/common/clock.rs"]
mod clock;
#[path = "../tests/common/conversation.rs"]
mod conversation;
#[path = "../tests/common/generate.rs"]
mod generate;
#[path = "../tests/common/prose.rs"]
mod prose;

use std::{fs, io, path::Path};

use conversation::Conversation;
use generate::Generator;
use serde_json::json;

const SESSIONS: [(&str, &str, u64, &str); 2] = [
    (
        "agent:main:main",
        "3f6c1a52-8d07-4b9e-a1c4-5e2d7b90f318",
        2_020_000,
        "2026-03-02T08:00:00Z",
    ),
    (
        "agent:main:release-notes",
        "b81e47d9-20c5-4f6a-9d33-c07a6e15d842",
        30_000,
        "2026-03-02T14:00:00Z",
    ),
];

fn main() -> io::Result<()> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/sample/agents/main/sessions");
    fs::create_dir_all(&folder)?;
    let mut index = json!({});
    for (seed, (key, id, bytes, began)) in (1..).zip(SESSIONS) {
        let mut conversation =
            Conversation::starting(id, clock::parse(began).expect("a valid time"));
        conversation.pace = 9_000;
        let conversation = Generator::new(conversation, seed).bytes(bytes);
        fs::write(folder.join(format!("{id}.jsonl")), conversation.jsonl())?;
        // With no `sessionFile`, the entry holds wherever the folder is copied.
        index[key] = conversation.entry();
    }
    fs::write(folder.join("sessions.json"), format!("{index:#}\n"))
}
