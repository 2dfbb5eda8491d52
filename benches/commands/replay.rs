//! Replays sessions with and without cleanups: how many tokens are sent, and how much of what was typed stays in the context.
//!
//! It assumes that the agent acts as it did. Tokens are counted here, by the rates that the manual gives.
use std::{collections::HashSet, fs, path::Path};

use fastrand::Rng;
use rayon::prelude::*;
use serde_json::{Value, json};

use crate::{
    common::{
        Conversation, DAY, Home, Transcript, clock,
        context::{blocks, role, text_of},
        conversation::{jsonl, text_block},
        store::KEY,
    },
    measure::{ocm, succeed, verdict},
    settings::peer,
};

const PAUSE_MS: i64 = 600_000;
/// OpenClaw's compaction keeps about this many of the newest tokens.
const COMPACTION_KEEPS: f64 = 20_000.0;
const DIGEST_HOLDS: f64 = 5_000.0;
const PROMPT: &str = "[cron:1 job] ";

enum Event {
    Message(Value),
    Compaction(String),
}

/// Each event with the milliseconds since the one before.
type History = Vec<(i64, Event)>;

pub fn histories() {
    let Some(path) = peer("BENCH_HISTORIES") else {
        return;
    };
    let shapes = unpacked(&path);
    let histories: Vec<_> = shapes
        .lines()
        .zip(0..)
        .map(|(line, seed)| from_shape(line, seed))
        .collect();
    report(&histories);
}

pub fn transcripts() {
    let Some(folder) = peer("BENCH_TRANSCRIPTS") else {
        return;
    };
    let mut paths: Vec<_> = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    paths.retain(|path| path.to_string_lossy().ends_with(".jsonl.zst"));
    report(&Vec::from_iter(
        paths.iter().map(|path| from_transcript(&unpacked(path))),
    ));
}

fn unpacked(path: &Path) -> String {
    String::from_utf8(zstd::decode_all(fs::File::open(path).unwrap()).unwrap()).unwrap()
}

/// Random words, so that no phrase occurs twice.
fn words(rng: &mut Rng, tokens: u64) -> String {
    let letters = (0..(tokens as f64 * 3.3) as usize + 1)
        .map(|at| if at % 6 == 5 { ' ' } else { rng.lowercase() });
    letters.collect()
}

fn from_shape(line: &str, seed: u64) -> History {
    let rng = &mut Rng::with_seed(seed);
    let rows: Vec<(f64, String, u64, u64)> = serde_json::from_str(line).unwrap();
    let mut history = Vec::new();
    for (at, (seconds, kind, tokens, arguments)) in rows.iter().enumerate() {
        let text = words(rng, *tokens);
        let reply = |content: Vec<Value>, stop| json!({"role": "assistant", "content": content, "stopReason": stop});
        let event = match kind.as_str() {
            "compaction" => Event::Compaction(text),
            "typed" => Event::Message(json!({"role": "user", "content": text})),
            "prompt" => {
                Event::Message(json!({"role": "user", "content": format!("{PROMPT}{text}")}))
            }
            "reply" => Event::Message(reply(vec![text_block(&text)], "stop")),
            "silent" => Event::Message(reply(vec![text_block("NO_REPLY")], "stop")),
            "failed" => Event::Message(reply(Vec::new(), "error")),
            "result" => Event::Message(
                json!({"role": "toolResult", "toolCallId": format!("call{at}"), "content": [text_block(&text)]}),
            ),
            _ => {
                let results = rows[at + 1..]
                    .iter()
                    .take_while(|row| row.1 == "result")
                    .count()
                    .max(1);
                let calls = (at + 1..=at + results).map(|result| {
                    let arguments = json!({"input": words(rng, arguments / results as u64)});
                    json!({"type": "toolCall", "id": format!("call{result}"), "name": "tool", "arguments": arguments})
                });
                Event::Message(reply(
                    [text_block(&text)].into_iter().chain(calls).collect(),
                    "toolUse",
                ))
            }
        };
        history.push(((seconds * 1e3) as i64, event));
    }
    history
}

fn from_transcript(lines: &str) -> History {
    let mut last = None;
    let events = Transcript::parse(lines)
        .records
        .into_iter()
        .filter_map(|record| {
            let event = match record["type"].as_str()? {
                "message" => Event::Message(record["message"].clone()),
                "compaction" => Event::Compaction(record["summary"].as_str()?.into()),
                _ => return None,
            };
            let time = chrono::DateTime::parse_from_rfc3339(record["timestamp"].as_str()?)
                .ok()?
                .timestamp_millis();
            Some((time - last.replace(time).unwrap_or(time), event))
        });
    events.collect()
}

fn tokens_in(text: &str) -> f64 {
    text.chars()
        .map(|it| if it.is_ascii() { 1.0 / 3.3 } else { 0.8 })
        .sum()
}

/// Without thinking, which not every provider is sent again.
fn tokens_of(record: &Value) -> f64 {
    let arguments =
        blocks(record, "toolCall").map(|call| tokens_in(&call["arguments"].to_string()));
    4.0 + tokens_in(&text_of(record))
        + arguments.sum::<f64>()
        + 1_600.0 * blocks(record, "image").count() as f64
}

/// A chat that a history is played into.
struct Chat {
    home: Home,
    conversation: Conversation,
    tokens: f64,
}

impl Chat {
    fn new() -> Self {
        let conversation = Conversation::starting("replay", clock::ago(1_000 * DAY));
        Self {
            home: Home::new(),
            conversation,
            tokens: 0.0,
        }
    }

    fn transcript(&self) -> Transcript {
        Transcript {
            records: self.conversation.records.clone(),
            lines: Vec::new(),
        }
    }

    fn count(&mut self) {
        let transcript = self.transcript();
        let messages: f64 = transcript.context().into_iter().map(tokens_of).sum();
        self.tokens = messages + tokens_in(transcript.summary().unwrap_or_default());
    }

    fn say(&mut self, pause: i64, message: &Value) {
        self.conversation.time += pause;
        self.conversation.message(message.clone());
        // It counted another context than this one.
        self.conversation.last()["message"]["usage"] = json!({});
        self.tokens += tokens_of(self.conversation.last());
    }

    fn compact(&mut self, summary: &str) {
        let transcript = self.transcript();
        let mut tokens = 0.0;
        let newest = transcript.context().into_iter().rev().take_while(|record| {
            tokens += tokens_of(record);
            tokens <= COMPACTION_KEEPS
        });
        let first_kept = newest.filter(|record| role(record) != "toolResult").last();
        self.conversation
            .compaction(summary, first_kept.and_then(|record| record["id"].as_str()));
        self.count();
    }

    /// Returns whether anything changed.
    fn clean(&mut self, flags: &[&str]) -> bool {
        let session = self.home.state.add(KEY, &self.conversation);
        succeed(ocm(&self.home, &[&["cleanup"], flags].concat()));
        let text = session.text();
        if text == jsonl(&self.conversation.records) {
            return false;
        }
        let left = Transcript::parse(&text);
        self.conversation.leaf = left.leaf().map(String::from);
        self.conversation.records = left.records;
        self.count();
        true
    }
}

/// The tokens of history that all calls send, without cleanups and with them.
fn tokens_sent(history: &History) -> [f64; 2] {
    let (mut plain, mut cleaned) = (Chat::new(), Chat::new());
    let mut sent = [0.0; 2];
    for (pause, event) in history {
        match event {
            Event::Compaction(summary) => {
                // A context that cleanups have kept small gives OpenClaw no cause to compact.
                if cleaned.tokens >= 0.8 * plain.tokens {
                    cleaned.compact(summary);
                }
                plain.compact(summary);
            }
            Event::Message(message) => {
                if *pause >= PAUSE_MS && message["role"] == "user" {
                    cleaned.clean(&[]);
                }
                if message["role"] == "assistant" {
                    sent = [sent[0] + plain.tokens, sent[1] + cleaned.tokens];
                }
                plain.say(*pause, message);
                cleaned.say(*pause, message);
            }
        }
    }
    sent
}

fn phrases(text: &str) -> HashSet<String> {
    let words: Vec<_> = text
        .split(|it: char| !it.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    words.windows(3).map(|phrase| phrase.join(" ")).collect()
}

struct Remembered {
    /// The mean percentage of each typed message's phrases that is left in the context.
    share: f64,
    typed_tokens: f64,
}

/// Trims at `trims` even steps.
/// `None` for a session that is not cut, or has fewer than five typed messages.
fn share_remembered(history: &History, trims: usize, flags: &[&str]) -> Option<Remembered> {
    // What OpenClaw's compactions forget is not measured here.
    let start = history
        .iter()
        .rposition(|(_, event)| matches!(event, Event::Compaction(_)))
        .map_or(0, |at| at + 1);
    let messages = history[start..]
        .iter()
        .filter_map(|(pause, event)| match event {
            Event::Message(message) => Some((*pause, message)),
            Event::Compaction(_) => None,
        });
    let messages: Vec<_> = messages
        .skip_while(|(_, message)| message["role"] != "user")
        .collect();
    let typed = messages
        .iter()
        .filter(|(_, message)| message["role"] == "user");
    let typed = typed
        .map(|(_, message)| text_of(&json!({"message": message})))
        .filter(|text| !text.starts_with(PROMPT));
    let typed_tokens = typed.clone().map(|text| tokens_in(&text)).sum();
    let typed: Vec<_> = typed
        .map(|text| phrases(&text))
        .filter(|phrases| !phrases.is_empty())
        .collect();
    if typed.len() < 5 {
        return None;
    }
    let mut chat = Chat::new();
    let mut done = 1;
    for (at, (pause, message)) in messages.iter().enumerate() {
        if message["role"] == "user" && at * trims >= done * messages.len() {
            chat.clean(flags);
            done += 1;
        }
        chat.say(*pause, message);
    }
    chat.clean(flags);
    let transcript = chat.transcript();
    if transcript.context().len() == messages.len() {
        return None;
    }
    let left =
        phrases(&(transcript.said().join("\n") + "\n" + transcript.summary().unwrap_or_default()));
    let shares = typed
        .iter()
        .map(|phrases| phrases.intersection(&left).count() as f64 / phrases.len() as f64);
    Some(Remembered {
        share: 100.0 * shares.sum::<f64>() / typed.len() as f64,
        typed_tokens,
    })
}

fn report(histories: &[History]) {
    let sent: Vec<_> = histories.par_iter().map(tokens_sent).collect();
    let [plain, cleaned] = [0, 1].map(|side| sent.iter().map(|sent| sent[side]).sum::<f64>());
    let saved = 100.0 * (1.0 - cleaned / plain);
    println!(
        "  {} sessions send {:.0} million tokens of history, and {saved:.1}% fewer with cleanups, goal 45%: {}",
        histories.len(),
        plain / 1e6,
        verdict(saved >= 45.0)
    );
    let budget = ["--max-tokens", "16k", "--slim"];
    for (trims, flags) in [
        (1, &["--keep", "100", "--slim"]),
        (1, &budget),
        (8, &budget),
    ] {
        let all: Vec<_> = histories
            .par_iter()
            .filter_map(|history| share_remembered(history, trims, flags))
            .collect();
        println!(
            "  {trims} x {}, goal 97% of typed phrases left and at worst 80%",
            flags.join(" ")
        );
        for (which, most) in [
            ("in all", f64::MAX),
            ("whose typed text a digest can hold", DIGEST_HOLDS),
        ] {
            let some = all.iter().filter(|one| one.typed_tokens <= most);
            let shares: Vec<_> = some.map(|one| one.share).collect();
            if shares.is_empty() {
                continue;
            }
            let mean = shares.iter().sum::<f64>() / shares.len() as f64;
            let worst = shares.iter().copied().fold(100.0, f64::min);
            println!(
                "    {} sessions {which}: {mean:.1}%, at worst {worst:.0}%: {}",
                shares.len(),
                verdict(mean >= 97.0 && worst >= 80.0)
            );
        }
    }
}
