//! Parses one record, in OpenClaw's shape or as a plain Anthropic or OpenAI message.
use serde::de::{MapAccess, SeqAccess};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Id, Kind, Record, Role, Source, Spend, Tally, Tokens, ToolUse};
use crate::json::{self, Fields, Lenient, Many, Raw, skip};

const BYTES_PER_TOKEN: u64 = 4;
/// Providers scale images down to about this.
const TOKENS_PER_IMAGE: u64 = 1600;
const TOKENS_PER_MESSAGE: u64 = 4;

type Value<'a> = Option<&'a Raw>;

/// `None` for text that is not a JSON object. `index` is the number this record gets in `tally`.
pub fn read(text: &[u8], index: usize, tally: &mut Tally) -> Option<Record> {
    if text.first() != Some(&b'{') {
        return None;
    }
    let mut attempt =
        |text: &str| serde_json::from_str::<Lenient<Line>>(text).ok().map(|line| line.0.outline(index as u32, tally));
    simdutf8::basic::from_utf8(text).ok().and_then(&mut attempt).or_else(|| attempt(&json::readable(text)))
}

/// The text of a string that needs no unescaping to be compared.
fn word(value: Value<'_>) -> &str {
    value.map_or("", |value| value.get().trim_matches('"'))
}

fn length(value: Value) -> u64 {
    value.map_or(0, |value| value.get().len() as u64)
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

impl<'a> Fields<'a> for Line<'a> {
    fn field<A: MapAccess<'a>>(&mut self, name: &str, map: &mut A) -> Result<(), A::Error> {
        match name {
            "type" => self.kind = map.next_value()?,
            "id" => self.id = map.next_value()?,
            "parentId" => self.parent = Some(map.next_value()?),
            "appendMode" => self.append_mode = map.next_value()?,
            "summary" => self.summary = map.next_value()?,
            "message" => self.nested = Some(map.next_value::<Lenient<_>>()?.0),
            _ => self.own.field(name, map)?,
        }
        Ok(())
    }
}

impl Line<'_> {
    fn outline(&self, index: u32, tally: &mut Tally) -> Record {
        let is_plain = self.own.role.is_some();
        let message = self.nested.as_ref().filter(|_| !is_plain).unwrap_or(&self.own);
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
            at: self.own.timestamp.or(message.timestamp).and_then(json::time).unwrap_or_default(),
            is_side: word(self.append_mode) == "side",
            ..Record::default()
        };
        if matches!(kind, Kind::Message(_) | Kind::SystemPrompt | Kind::Insert | Kind::Compaction) {
            tally.sizes.conversation += length(self.summary);
            let tokens = message.measure(&mut record, index, tally) + length(self.summary) / BYTES_PER_TOKEN;
            record.tokens = u32::try_from(tokens).unwrap_or(u32::MAX);
        }
        record
    }
}

#[derive(Default)]
struct Message<'a> {
    role: Value<'a>,
    timestamp: Value<'a>,
    content: Content<'a>,
    tool_calls: Vec<Block<'a>>,
    answers: Value<'a>,
    tool: Value<'a>,
    output: Value<'a>,
    details: Value<'a>,
    model: Value<'a>,
    response: Value<'a>,
    stop: Value<'a>,
    excluded: Value<'a>,
    usage: Usage,
}

impl<'a> Fields<'a> for Message<'a> {
    fn field<A: MapAccess<'a>>(&mut self, name: &str, map: &mut A) -> Result<(), A::Error> {
        match name {
            "role" => self.role = map.next_value()?,
            "timestamp" => self.timestamp = map.next_value()?,
            "content" => self.content = map.next_value::<Lenient<_>>()?.0,
            "tool_calls" => self.tool_calls = map.next_value::<Lenient<Many<_>>>()?.0.0,
            "toolCallId" | "toolUseId" | "tool_call_id" => self.answers = map.next_value()?,
            "toolName" | "name" => self.tool = map.next_value()?,
            "output" => self.output = map.next_value()?,
            "details" => self.details = map.next_value()?,
            "model" => self.model = map.next_value()?,
            "responseId" => self.response = map.next_value()?,
            "stopReason" => self.stop = map.next_value()?,
            "excludeFromContext" => self.excluded = map.next_value()?,
            "usage" => self.usage = map.next_value::<Lenient<_>>()?.0,
            _ => skip(map)?,
        }
        Ok(())
    }
}

impl Message<'_> {
    fn kind(&self, is_plain: bool) -> Kind {
        let is = |role: &str| word(self.role).eq_ignore_ascii_case(role);
        Kind::Message(if is("assistant") {
            Role::Assistant
        } else if is("toolResult") || is("tool") || is("function") || self.content.blocks.iter().any(Block::is_result) {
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
        let (mut text, mut other, mut images) = (self.content.text_bytes + length(self.output), 0, 0);
        for block in self.content.blocks.iter().chain(&self.tool_calls) {
            match word(block.kind) {
                "thinking" | "redacted_thinking" => {
                    record.has_thinking = true;
                    tally.sizes.thinking += block.bytes + block.signature_bytes;
                    other += block.bytes;
                }
                "image" | "image_url" | "input_image" => {
                    tally.sizes.images += block.bytes;
                    images += 1;
                }
                "toolCall" | "toolUse" | "functionCall" | "tool_use" | "function" => {
                    record.has_malformed_call |= block.is_malformed_call();
                    tally.tools.push(ToolUse { record: index, is_call: true, id: Id::of(block.id) });
                    tally.sizes.tool_calls += length(block.arguments);
                    other += length(block.arguments);
                }
                _ => text += block.bytes,
            }
            if block.is_result() {
                tally.tools.push(ToolUse { record: index, is_call: false, id: Id::of(block.id) });
            }
        }
        if self.answers.is_some() {
            tally.tools.push(ToolUse { record: index, is_call: false, id: Id::of(self.answers) });
        }
        if record.is(Role::ToolResult) || self.output.is_some() {
            tally.sizes.add_output(if self.tool.is_some() { word(self.tool) } else { "other" }, text);
        } else {
            tally.sizes.conversation += text;
        }
        tally.sizes.details += length(self.details);

        record.is_excluded = word(self.excluded) == "true";
        if record.is(Role::Assistant) {
            record.awaits_tools = word(self.stop) == "toolUse";
            record.is_failed = matches!(word(self.stop), "aborted" | "error");
            self.note_spend(record, index, tally);
        } else if record.is(Role::User) && tally.sources.last().is_none_or(|(_, last)| *last != self.content.source) {
            tally.sources.push((index, self.content.source.clone()));
        }
        (text + other) / BYTES_PER_TOKEN + images * TOKENS_PER_IMAGE + TOKENS_PER_MESSAGE
    }

    fn note_spend(&self, record: &Record, index: u32, tally: &mut Tally) {
        let Usage { tokens, cost } = self.usage;
        if tokens == Tokens::default() && cost == 0.0 {
            return;
        }
        let at = self.timestamp.and_then(json::time).unwrap_or(record.at);
        // Not the record's id: OpenClaw makes new ones when it migrates a transcript.
        let figures = [at.0 as u64, tokens.input, tokens.output, tokens.cache_read, tokens.cache_write];
        let key = xxh3_64_with_seed(figures.map(u64::to_le_bytes).as_flattened(), Id::of(self.response).0);
        let model = tally.model_index(word(self.model));
        let record_id = if Id::of(self.response).is_set() { 0 } else { record.id.0.max(1) };
        tally.spends.push(Spend { record: index, model, key, record_id, at, tokens, cost });
    }
}

#[derive(Default)]
struct Content<'a> {
    text_bytes: u64,
    blocks: Vec<Block<'a>>,
    source: Source,
}

impl<'a> Fields<'a> for Content<'a> {
    fn field<A: MapAccess<'a>>(&mut self, _: &str, map: &mut A) -> Result<(), A::Error> {
        self.text_bytes += length(map.next_value()?);
        Ok(())
    }

    fn text(&mut self, text: &str) {
        self.text_bytes = text.len() as u64;
        self.source = source_of(text);
    }

    fn list<A: SeqAccess<'a>>(&mut self, items: A) -> Result<(), A::Error> {
        let mut blocks = Many::<Block>::default();
        blocks.list(items)?;
        self.source = source_of(word(blocks.0.first().and_then(|block| block.text)));
        self.blocks = blocks.0;
        Ok(())
    }
}

/// OpenClaw marks the prompts that it writes itself only by their wording.
fn source_of(prompt: &str) -> Source {
    if let Some(rest) = prompt.strip_prefix("[cron:") {
        Source::Cron(rest.chars().take_while(|c| !matches!(c, ' ' | ']')).take(100).collect())
    } else if ["Read HEARTBEAT.md", "[OpenClaw heartbeat poll]"].iter().any(|start| prompt.starts_with(start)) {
        Source::Heartbeat
    } else {
        Source::Chat
    }
}

#[derive(Default)]
struct Block<'a> {
    kind: Value<'a>,
    id: Value<'a>,
    name: Value<'a>,
    text: Value<'a>,
    arguments: Value<'a>,
    is_partial: bool,
    bytes: u64,
    signature_bytes: u64,
}

impl<'a> Fields<'a> for Block<'a> {
    fn field<A: MapAccess<'a>>(&mut self, name: &str, map: &mut A) -> Result<(), A::Error> {
        let value = map.next_value()?;
        match name {
            "type" => self.kind = value,
            "id" | "tool_use_id" => self.id = value,
            "name" => self.name = value,
            "arguments" | "input" => self.arguments = value,
            "function" => (self.name, self.arguments) = (value, value),
            "partialJson" | "partialArgs" => self.is_partial = true,
            "thinkingSignature" | "signature" => self.signature_bytes = length(value),
            "text" => (self.text, self.bytes) = (value, self.bytes + length(value)),
            "thinking" | "data" | "source" | "image_url" | "content" => self.bytes += length(value),
            _ => {}
        }
        Ok(())
    }
}

impl Block<'_> {
    fn is_result(&self) -> bool {
        word(self.kind) == "tool_result"
    }

    fn is_malformed_call(&self) -> bool {
        let has_arguments = self.arguments.is_some_and(|arguments| arguments.get().starts_with('{'));
        word(self.id).is_empty() || word(self.name).is_empty() || !has_arguments || self.is_partial
    }
}

#[derive(Default, Clone, Copy)]
struct Usage {
    tokens: Tokens,
    cost: f64,
}

impl<'a> Fields<'a> for Usage {
    fn field<A: MapAccess<'a>>(&mut self, name: &str, map: &mut A) -> Result<(), A::Error> {
        let count = match name {
            "input" | "input_tokens" | "prompt_tokens" => &mut self.tokens.input,
            "output" | "output_tokens" | "completion_tokens" => &mut self.tokens.output,
            "cacheRead" | "cache_read_input_tokens" => &mut self.tokens.cache_read,
            "cacheWrite" | "cache_creation_input_tokens" => &mut self.tokens.cache_write,
            "cost" => return map.next_value().map(|Lenient(Cost(total))| self.cost = total),
            _ => return skip(map),
        };
        // Through u32, so that no sum of absurd figures overflows.
        *count = u64::from(json::number(map.next_value()?).unwrap_or_default() as u32);
        Ok(())
    }
}

#[derive(Default)]
struct Cost(f64);

impl<'a> Fields<'a> for Cost {
    fn field<A: MapAccess<'a>>(&mut self, name: &str, map: &mut A) -> Result<(), A::Error> {
        if name != "total" {
            return skip(map);
        }
        self.0 = json::number(map.next_value()?).unwrap_or_default();
        Ok(())
    }
}
