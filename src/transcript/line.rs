//! Parses one record, in OpenClaw's shape or as a plain Anthropic or OpenAI message.
use std::borrow::Cow;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{
    Id, Kind, Record, Role, Source, Spend, Tally, Tokens,
    block::{BlockKind, SCRATCH_FIELDS},
    estimate,
};
use crate::support::json::{self, Object, Scanner};

/// A field's value as JSON; `None` where it is missing or null.
type Value<'a> = Option<&'a str>;

/// `None` for text that is not a JSON object. `index` is the number this record gets in `tally`.
pub fn read(text: &[u8], index: usize, tally: &mut Tally) -> Option<Record> {
    if text.first() != Some(&b'{') {
        return None;
    }
    let text =
        simdutf8::basic::from_utf8(text).map_or_else(|_| json::readable(text), Cow::Borrowed);
    let (mut scanner, mut line) = (Scanner::new(&text), Line::default());
    scanner.members(|name, scanner| line.field(name, scanner))?;
    if !scanner.is_at_end() {
        return None;
    }
    Some(line.outline(index as u32, tally))
}

fn value<'a>(scanner: &mut Scanner<'a>) -> Option<Value<'a>> {
    scanner
        .value()
        .map(|json| Some(json).filter(|json| *json != "null"))
}

/// The text of a string that needs no unescaping to be compared.
fn word(value: Value<'_>) -> &str {
    value.map_or("", json::unquoted)
}

fn length(value: Value) -> u64 {
    value.map_or(0, |value| value.len() as u64)
}

fn tokens(value: Value) -> u64 {
    value.map_or(0, |value| estimate::of_json(json::unquoted(value)))
}

#[derive(Default)]
struct Line<'a> {
    kind: Value<'a>,
    id: Value<'a>,
    parent: Value<'a>,
    append_mode: Value<'a>,
    summary: Value<'a>,
    nested: Option<Message<'a>>,
    /// The record's other fields, which in a plain record are the message's.
    own: Message<'a>,
}

impl<'a> Line<'a> {
    fn field(&mut self, name: &str, scanner: &mut Scanner<'a>) -> Option<()> {
        match name {
            "type" => self.kind = value(scanner)?,
            "id" => self.id = value(scanner)?,
            "parentId" => self.parent = Some(scanner.value()?),
            "appendMode" => self.append_mode = value(scanner)?,
            "summary" => self.summary = value(scanner)?,
            "message" => {
                let message = self.nested.insert(Message::default());
                scanner.members(|name, scanner| message.field(name, scanner))?;
            }
            _ => self.own.field(name, scanner)?,
        }
        Some(())
    }

    fn outline(&self, index: u32, tally: &mut Tally) -> Record {
        let is_plain = self.own.role.is_some();
        let message = match &self.nested {
            Some(nested) if !is_plain => nested,
            _ => &self.own,
        };
        let kind = match word(self.kind) {
            "message" => message.kind(is_plain),
            "" if message.role.is_some() => message.kind(is_plain),
            "session" => Kind::Header,
            "custom_message" | "branch_summary" => Kind::Insert,
            "compaction" => Kind::Compaction,
            "reset" => Kind::Reset,
            "model_change" | "thinking_level_change" | "session_info" | "custom" => Kind::Setting,
            "label" => Kind::Label,
            "leaf" => Kind::Leaf,
            _ => Kind::Unknown,
        };
        let mut record = Record {
            kind,
            id: Id::of(self.id),
            parent: Id::of(self.parent),
            at: self
                .own
                .timestamp
                .or(message.timestamp)
                .and_then(json::time)
                .unwrap_or_default(),
            is_side: word(self.append_mode) == "side",
            ..Record::default()
        };
        if matches!(
            kind,
            Kind::Message(_) | Kind::SystemPrompt | Kind::Insert | Kind::Compaction
        ) {
            tally.sizes.conversation += length(self.summary);
            let tokens = message.measure(&mut record, index, tally) + tokens(self.summary);
            record.tokens = u32::try_from(tokens).unwrap_or(u32::MAX);
        }
        record
    }
}

#[derive(Default)]
struct Message<'a> {
    role: Value<'a>,
    timestamp: Value<'a>,
    /// The content is one or the other.
    text: Value<'a>,
    blocks: Vec<Block<'a>>,
    tool_calls: Vec<Block<'a>>,
    answers: Value<'a>,
    tool: Value<'a>,
    output: Value<'a>,
    details: Value<'a>,
    model: Value<'a>,
    response: Value<'a>,
    stop: Value<'a>,
    excluded: Value<'a>,
    replay: Value<'a>,
    usage: Usage,
}

impl<'a> Message<'a> {
    fn field(&mut self, name: &str, scanner: &mut Scanner<'a>) -> Option<()> {
        match name {
            "role" => self.role = value(scanner)?,
            "timestamp" => self.timestamp = value(scanner)?,
            "content" if scanner.peek()? == b'[' => self.blocks = Block::read_all(scanner)?,
            "content" => self.text = value(scanner)?,
            "tool_calls" => self.tool_calls = Block::read_all(scanner)?,
            "toolCallId" | "toolUseId" | "tool_call_id" => self.answers = value(scanner)?,
            "toolName" | "name" => self.tool = value(scanner)?,
            "output" => self.output = value(scanner)?,
            "details" => self.details = value(scanner)?,
            "model" => self.model = value(scanner)?,
            "responseId" => self.response = value(scanner)?,
            "stopReason" => self.stop = value(scanner)?,
            "excludeFromContext" => self.excluded = value(scanner)?,
            "providerReplay" => self.replay = value(scanner)?,
            "usage" => scanner.members(|name, scanner| self.usage.field(name, scanner))?,
            _ => scanner.skip()?,
        }
        Some(())
    }

    fn kind(&self, is_plain: bool) -> Kind {
        let is = |role: &str| word(self.role).eq_ignore_ascii_case(role);
        Kind::Message(if is("assistant") {
            Role::Assistant
        } else if is("toolResult")
            || is("tool")
            || is("function")
            || self.blocks.iter().any(Block::is_result)
        {
            Role::ToolResult
        } else if is("user") {
            Role::User
        } else if is_plain && (is("system") || is("developer")) {
            return Kind::SystemPrompt;
        } else {
            Role::Other
        })
    }

    /// Fills in `record` and `tally`, and returns the message's estimated tokens.
    fn measure(&self, record: &mut Record, index: u32, tally: &mut Tally) -> u64 {
        let mut text = word(self.text).len() as u64 + length(self.output);
        let mut estimated = estimate::MESSAGE + tokens(self.text) + tokens(self.output);
        for block in self.blocks.iter().chain(&self.tool_calls) {
            match block.kind {
                BlockKind::Thinking | BlockKind::RedactedThinking => {
                    record.has_thinking = true;
                    tally.sizes.thinking += block.bytes + block.signature_bytes;
                    estimated += tokens(block.body);
                }
                BlockKind::Image | BlockKind::ImageUrl => {
                    tally.sizes.images += block.bytes;
                    estimated += estimate::IMAGE;
                }
                BlockKind::Call | BlockKind::FunctionCall => {
                    record.has_malformed_call |= block.is_malformed_call();
                    tally.add_tool(index, true, Id::of(block.id));
                    tally.sizes.tool_calls += length(block.arguments);
                    estimated += tokens(block.arguments);
                }
                _ => {
                    text += block.bytes;
                    estimated += tokens(block.text.or(block.body));
                }
            }
            if block.is_result() {
                tally.add_tool(index, false, Id::of(block.id));
            }
        }
        if self.answers.is_some() {
            tally.add_tool(index, false, Id::of(self.answers));
        }
        if record.is(Role::ToolResult) || self.output.is_some() {
            tally
                .sizes
                .add_output(self.tool.map_or("other", json::unquoted), text);
        } else {
            tally.sizes.conversation += text;
        }
        tally.sizes.details += length(self.details);

        record.is_excluded = word(self.excluded) == "true";
        if record.is(Role::Assistant) {
            record.awaits_tools = word(self.stop) == "toolUse";
            record.is_failed = matches!(word(self.stop), "aborted" | "error");
            self.note_spend(record, index, tally);
            if let Some(replay) = self.replay.and_then(Object::parse) {
                let is_summary = word(replay.get("type")).ends_with("-compaction");
                tally.replays.push((index, is_summary));
                estimated += tokens(replay.get("data"));
            }
        } else if record.is(Role::User) {
            let source = Source::of_prompt(word(self.text.or_else(|| self.blocks.first()?.text)));
            if tally.sources.last().is_none_or(|(_, last)| *last != source) {
                tally.sources.push((index, source));
            }
        }
        estimated
    }

    fn note_spend(&self, record: &Record, index: u32, tally: &mut Tally) {
        let Usage {
            tokens,
            cost,
            costs,
        } = self.usage;
        if tokens == Tokens::default() && cost == 0.0 {
            return;
        }
        let at = self.timestamp.and_then(json::time).unwrap_or(record.at);
        // Not the record's id: OpenClaw makes new ones when it migrates a transcript.
        let figures = [
            at.0 as u64,
            tokens.input,
            tokens.output,
            tokens.cache_read,
            tokens.cache_write,
        ];
        let response = Id::of(self.response);
        let key = xxh3_64_with_seed(figures.map(u64::to_le_bytes).as_flattened(), response.0);
        let model = tally.model_index(word(self.model));
        let record_id = if response.is_set() {
            0
        } else {
            record.id.0.max(1)
        };
        tally.spends.push(Spend {
            record: index,
            model,
            key,
            record_id,
            at,
            tokens,
            cost,
            costs,
        });
    }
}

#[derive(Default)]
struct Block<'a> {
    kind: BlockKind,
    id: Value<'a>,
    name: Value<'a>,
    text: Value<'a>,
    /// What it holds in place of a text.
    body: Value<'a>,
    arguments: Value<'a>,
    is_partial: bool,
    bytes: u64,
    signature_bytes: u64,
}

impl<'a> Block<'a> {
    fn read_all(scanner: &mut Scanner<'a>) -> Option<Vec<Self>> {
        let mut blocks = Vec::new();
        scanner.elements(|scanner| {
            if scanner.peek()? != b'{' {
                return scanner.skip();
            }
            let mut block = Self::default();
            scanner
                .members(|name, scanner| block.field(name, scanner))
                .map(|()| blocks.push(block))
        })?;
        Some(blocks)
    }

    fn field(&mut self, name: &str, scanner: &mut Scanner<'a>) -> Option<()> {
        let value = value(scanner)?;
        match name {
            "type" => self.kind = BlockKind::named(word(value)),
            "id" | "tool_use_id" => self.id = value,
            "name" => self.name = value,
            "arguments" | "input" => self.arguments = value,
            "function" => {
                self.name = value;
                self.arguments = value;
            }
            "thinkingSignature" | "signature" => self.signature_bytes = length(value),
            "text" => {
                self.text = value;
                self.bytes += length(value);
            }
            "thinking" | "data" | "source" | "image_url" | "content" => {
                self.body = value;
                self.bytes += length(value);
            }
            _ => self.is_partial |= SCRATCH_FIELDS.contains(&name),
        }
        Some(())
    }

    fn is_result(&self) -> bool {
        self.kind == BlockKind::Result
    }

    fn is_malformed_call(&self) -> bool {
        let has_arguments = self
            .arguments
            .is_some_and(|arguments| arguments.starts_with('{'));
        word(self.id).is_empty() || word(self.name).is_empty() || !has_arguments || self.is_partial
    }
}

#[derive(Default, Clone, Copy)]
struct Usage {
    tokens: Tokens,
    cost: f64,
    costs: [f64; 4],
}

impl Usage {
    fn field(&mut self, name: &str, scanner: &mut Scanner) -> Option<()> {
        let count = match name {
            "input" | "input_tokens" | "prompt_tokens" => &mut self.tokens.input,
            "output" | "output_tokens" | "completion_tokens" => &mut self.tokens.output,
            "cacheRead" | "cache_read_input_tokens" => &mut self.tokens.cache_read,
            "cacheWrite" | "cache_creation_input_tokens" => &mut self.tokens.cache_write,
            "cost" => {
                return scanner.members(|name, scanner| {
                    let dollars = match name {
                        "input" => &mut self.costs[0],
                        "output" => &mut self.costs[1],
                        "cacheRead" => &mut self.costs[2],
                        "cacheWrite" => &mut self.costs[3],
                        "total" => &mut self.cost,
                        _ => return scanner.skip(),
                    };
                    *dollars = json::number(scanner.value()?).unwrap_or_default();
                    Some(())
                });
            }
            _ => return scanner.skip(),
        };
        // Through u32, so that no sum of absurd figures overflows.
        let value = scanner.value()?;
        let whole = value.parse().ok();
        *count = u64::from(
            whole
                .or_else(|| Some(json::number(value)? as u32))
                .unwrap_or(0u32),
        );
        Some(())
    }
}
