//! Seeded transcripts with the mix of real ones: records of 740 B at the median, 5 kB at p90 and 13 kB
//! at p99; a third tool text, an eighth `details`, a few images; a zstd ratio of 3 to 6.
use std::io::Write;

use fastrand::Rng;
use serde_json::{Value, json};

use super::{
    conversation::{Conversation, MODEL, image_block, jsonl, text_block, thinking_block},
    prose::Prose,
};

/// Sizes in bytes at quantiles from 0 to 1; those between are interpolated.
type Sizes = &'static [(f64, f64)];

const REQUEST: Sizes = &[(0.0, 20.0), (0.7, 120.0), (0.97, 600.0), (1.0, 4_000.0)];
const REPLY: Sizes = &[(0.0, 20.0), (0.5, 200.0), (0.9, 1_500.0), (1.0, 4_000.0)];
const NARRATION: Sizes = &[(0.0, 40.0), (0.9, 280.0), (1.0, 900.0)];
const THINKING: Sizes = &[(0.0, 60.0), (0.5, 500.0), (0.9, 3_000.0), (1.0, 8_000.0)];
const TOOL_TEXT: Sizes = &[
    (0.0, 10.0),
    (0.4, 250.0),
    (0.6, 1_200.0),
    (0.85, 3_600.0),
    (0.988, 7_000.0),
    (1.0, 30_000.0),
];
const WRITTEN_FILE: Sizes = &[
    (0.0, 300.0),
    (0.5, 2_800.0),
    (0.95, 8_000.0),
    (1.0, 20_000.0),
];
const IMAGE: Sizes = &[(0.0, 20_000.0), (1.0, 90_000.0)];

pub struct Generator {
    pub conversation: Conversation,
    prose: Prose,
}

impl Generator {
    pub fn new(mut conversation: Conversation, seed: u64) -> Self {
        conversation.model(MODEL).thinking_level("low");
        Self {
            conversation,
            prose: Prose(Rng::with_seed(seed)),
        }
    }

    /// Whole turns, until there are at least `records` records.
    pub fn records(mut self, records: usize) -> Conversation {
        while self.conversation.records.len() < records {
            self.turn();
        }
        self.conversation
    }

    /// Whole turns, until the transcript has at least `bytes`.
    pub fn bytes(mut self, bytes: u64) -> Conversation {
        let (mut size, mut counted) = (0, 0);
        while size < bytes {
            self.turn();
            size += jsonl(&self.conversation.records[counted..]).len() as u64;
            counted = self.conversation.records.len();
        }
        self.conversation
    }

    /// As [`Self::bytes`], in constant memory: the conversation that it returns has no records left.
    pub fn write(mut self, bytes: u64, out: &mut impl Write) -> Conversation {
        let mut size = 0;
        while size < bytes {
            self.turn();
            let lines = jsonl(&std::mem::take(&mut self.conversation.records));
            out.write_all(lines.as_bytes()).unwrap();
            size += lines.len() as u64;
        }
        self.conversation
    }

    pub fn turn(&mut self) {
        let request = self.text(REQUEST, Prose::request);
        self.conversation.user(&request);
        while self.chance(0.75) {
            self.exchange();
        }
        let mut blocks = self.thinking();
        blocks.push(text_block(&self.text(REPLY, Prose::reply)));
        // A gateway would have compacted by now; the counts stay within a real window.
        self.conversation.context_tokens %= 150_000;
        self.conversation.assistant_blocks(blocks);
    }

    fn exchange(&mut self) {
        let parallel = if self.chance(0.08) { 3 } else { 1 };
        let uses: Vec<_> = (0..parallel).map(|_| self.tool_use()).collect();
        let mut blocks = self.thinking();
        if self.chance(0.5) {
            blocks.push(text_block(&self.text(NARRATION, Prose::reply)));
        }
        blocks.extend(uses.iter().map(|(call, ..)| call.clone()));
        self.conversation.assistant_blocks(blocks);
        for (call, content, details) in uses {
            self.conversation.result(&call, vec![content], details);
        }
    }

    /// A call, and its result's content and details.
    fn tool_use(&mut self) -> (Value, Value, Value) {
        let path = self.prose.path();
        let (name, arguments, content, details) = match self.prose.0.u16(..1_000) {
            0..3 => (
                "screenshot",
                json!({"page": "status"}),
                image_block(&self.text(IMAGE, Prose::encoded)),
                json!({}),
            ),
            3..130 => {
                let code = self.text(WRITTEN_FILE, Prose::code);
                let done = text_block(&format!("Wrote {} bytes to {path}", code.len()));
                (
                    "write",
                    json!({"path": path, "content": code}),
                    done,
                    json!({}),
                )
            }
            130..460 => {
                let log = self.text(TOOL_TEXT, Prose::log);
                let details = json!({"status": "completed", "exitCode": 0, "aggregated": log});
                (
                    "exec",
                    json!({"command": self.prose.command()}),
                    text_block(&log),
                    details,
                )
            }
            _ => (
                "read",
                json!({"path": path}),
                text_block(&self.text(TOOL_TEXT, Prose::code)),
                json!({}),
            ),
        };
        (
            self.conversation.call_block(name, arguments),
            content,
            details,
        )
    }

    fn thinking(&mut self) -> Vec<Value> {
        if !self.chance(0.22) {
            return Vec::new();
        }
        let thought = self.text(THINKING, Prose::reply);
        vec![thinking_block(
            &thought,
            &self.prose.encoded(200 + thought.len() / 2),
        )]
    }

    fn chance(&mut self, probability: f64) -> bool {
        self.prose.0.f64() < probability
    }

    fn text(&mut self, sizes: Sizes, kind: fn(&mut Prose, usize) -> String) -> String {
        let quantile = self.prose.0.f64();
        let span = sizes.windows(2).find(|span| quantile <= span[1].0).unwrap();
        let ((from, low), (to, high)) = (span[0], span[1]);
        kind(
            &mut self.prose,
            (low + (high - low) * (quantile - from) / (to - from)) as usize,
        )
    }
}

/// The measured mix of a transcript.
#[derive(Debug)]
pub struct Mix {
    pub median: f64,
    pub p90: f64,
    pub p99: f64,
    pub tool_text: f64,
    pub details: f64,
    pub images: f64,
    pub zstd_ratio: f64,
}

impl Mix {
    pub fn of(conversation: &Conversation) -> Self {
        let transcript = conversation.jsonl();
        let mut sizes: Vec<_> = transcript.lines().map(str::len).collect();
        sizes.sort_unstable();
        let percentile = |percent: usize| sizes[sizes.len() * percent / 100] as f64;
        let share = |pointer: &str| {
            let results = conversation
                .records
                .iter()
                .filter(|record| record["message"]["role"] == "toolResult");
            let bytes: usize = results
                .filter_map(|record| Some(record.pointer(pointer)?.to_string().len()))
                .sum();
            bytes as f64 / transcript.len() as f64
        };
        Self {
            median: percentile(50),
            p90: percentile(90),
            p99: percentile(99),
            tool_text: share("/message/content/0/text"),
            details: share("/message/details"),
            images: share("/message/content/0/data"),
            zstd_ratio: transcript.len() as f64
                / zstd::bulk::compress(transcript.as_bytes(), 1)
                    .unwrap()
                    .len() as f64,
        }
    }

    /// Asserts that each figure is within 15% of that of real transcripts.
    #[track_caller]
    pub fn assert_real(&self) {
        let figures = [
            (self.median, 740.0),
            (self.p90, 5e3),
            (self.p99, 13e3),
            (self.tool_text, 1.0 / 3.0),
            (self.details, 0.125),
        ];
        for (measured, real) in figures {
            assert!(
                (measured / real - 1.0).abs() <= 0.15,
                "{measured} is not near {real}: {self:?}"
            );
        }
        assert!(
            (0.005..0.1).contains(&self.images) && (3.0..=6.0).contains(&self.zstd_ratio),
            "{self:?}"
        );
    }
}
