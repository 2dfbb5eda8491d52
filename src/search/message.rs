//! Reads from one record what a person would call the message.
use std::{borrow::Cow, sync::LazyLock};

use memchr::memmem::Finder;
use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    support::{
        json::{self, Object, Scanner},
        time::Time,
    },
    transcript::{block::BlockKind, typed},
};

/// Enough of a tool's traffic for its one line, and to tell a key that begins in that line.
const FOLDED_BYTES: usize = 2000;
/// OpenClaw writes the role before the content.
const ROLE_WITHIN_BYTES: usize = 200;

/// How much is read besides what people and the assistant said.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    Words,
    /// The start of each tool call and result, and OpenClaw's own prompts.
    Folded,
    /// Everything, with the envelopes round what was typed.
    Full,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Speaker {
    User,
    Assistant,
    ToolResult,
    /// No message: the chat began afresh here.
    Reset,
    /// No message: the plugin wrote this, and the reset before it.
    Padding,
    /// No message: a summary that `ocm` has added a digest to.
    Digest,
}

pub struct Parsed {
    pub role: Speaker,
    pub id: Option<String>,
    pub time: Time,
    /// The time is the message's own, to the millisecond, which no rewrite changes.
    pub is_time_its_own: bool,
    /// Of what slimming leaves as it is: a tool call's id, or else the text.
    pub content: u64,
    pub sender: Option<String>,
    /// OpenClaw wrote it, in the user's role.
    pub is_prompt: bool,
    /// What was said and then, from `said_bytes` on, the tool traffic.
    pub text: String,
    pub said_bytes: usize,
}

#[derive(Default)]
struct Fields<'a> {
    kind: &'a str,
    id: &'a str,
    custom_type: &'a str,
    role: &'a str,
    time: &'a str,
    own_time: &'a str,
    sender: &'a str,
    answers: &'a str,
    provenance: &'a str,
    summary: &'a str,
    details: &'a str,
    blocks: Vec<Block<'a>>,
}

#[derive(Default)]
struct Block<'a> {
    kind: BlockKind,
    id: &'a str,
    name: &'a str,
    /// The text, the arguments or the result, as JSON.
    body: &'a str,
}

/// Most bytes are tool output, or calls that come with no words, so they are passed over without being parsed.
pub fn is_skipped(record: &[u8], detail: Detail) -> bool {
    static ROLE: LazyLock<Finder> = LazyLock::new(|| Finder::new(br#""role":""#));
    static TEXT: LazyLock<Finder> = LazyLock::new(|| Finder::new(br#"text""#));
    if detail != Detail::Words {
        return false;
    }
    let Some(at) = ROLE.find(&record[..record.len().min(ROLE_WITHIN_BYTES)]) else {
        return false;
    };
    let role = &record[at + ROLE.needle().len()..];
    role.starts_with(br#"toolResult""#)
        || (role.starts_with(br#"assistant","content":["#) && TEXT.find(role).is_none())
}

/// `None` for a record that holds nothing at this detail, or is damaged.
pub fn parse(record: &[u8], detail: Detail) -> Option<Parsed> {
    let record =
        simdutf8::basic::from_utf8(record).map_or_else(|_| json::readable(record), Cow::Borrowed);
    let mut fields = Fields::default();
    Scanner::new(&record).members(|name, scanner| fields.of_record(name, scanner))?;
    let role = fields.role()?;
    let own_time = json::time(fields.own_time);
    let mut said = json::string(fields.summary)
        .filter(|_| role == Speaker::Digest)
        .map_or_else(String::new, String::from);
    let mut traffic = String::new();
    let mut call = fields.answers;
    for block in &fields.blocks {
        match block.kind {
            BlockKind::Text if role != Speaker::ToolResult => {
                push_line(&mut said, text_of(block.body))
            }
            BlockKind::Image | BlockKind::ImageUrl
                if role == Speaker::User && detail != Detail::Words =>
            {
                push_line(&mut said, "[image]")
            }
            BlockKind::Text | BlockKind::Result | BlockKind::Call | BlockKind::FunctionCall => {
                if call.is_empty() {
                    call = block.id;
                }
                if detail != Detail::Words {
                    push_line(&mut traffic, block.traffic(detail));
                }
            }
            _ => {}
        }
    }
    let content = match (call, said.as_str()) {
        ("", "") => &traffic,
        ("", said) => said,
        (call, _) => call,
    };
    let mut parsed = Parsed {
        role,
        id: Some(json::unquoted(fields.id).to_owned()).filter(|id| !id.is_empty() && id != "null"),
        time: own_time
            .or_else(|| json::time(fields.time))
            .unwrap_or_default(),
        is_time_its_own: own_time.is_some(),
        content: xxh3_64(content.as_bytes()),
        sender: json::string(fields.sender).map(String::from),
        is_prompt: false,
        text: said,
        said_bytes: 0,
    };
    if role == Speaker::User {
        parsed.read_envelope(fields.is_from_a_person(), detail);
    }
    parsed.said_bytes = parsed.text.len();
    push_line(&mut parsed.text, traffic);
    let is_empty = parsed.text.is_empty() || (parsed.is_prompt && detail == Detail::Words);
    Some(parsed).filter(|_| !is_empty || matches!(role, Speaker::Reset | Speaker::Padding))
}

impl Parsed {
    /// Queued messages arrive as one, perhaps from several people.
    fn read_envelope(&mut self, is_from_a_person: bool, detail: Detail) {
        let mut parts = typed::in_text(&self.text);
        self.is_prompt = !is_from_a_person || parts.is_empty();
        parts.retain(|part| !part.text.is_empty());
        // What is only an attachment, or was forwarded, is still what the person sent.
        if self.is_prompt || parts.is_empty() {
            return;
        }
        let has_one_sender = parts.iter().all(|part| part.sender == parts[0].sender);
        if has_one_sender {
            self.sender = parts[0].sender.clone().or(self.sender.take());
        }
        // Only wording tells an envelope from typed text, so an export leaves nothing out.
        if detail == Detail::Full {
            return;
        }
        self.text.clear();
        for part in parts {
            match part.sender {
                Some(sender) if !has_one_sender => {
                    push_line(&mut self.text, format!("{sender}: {}", part.text))
                }
                _ => push_line(&mut self.text, part.text),
            }
        }
    }
}

impl<'a> Fields<'a> {
    fn of_record(&mut self, name: &str, scanner: &mut Scanner<'a>) -> Option<()> {
        match name {
            "type" => self.kind = json::unquoted(scanner.value()?),
            "id" => self.id = scanner.value()?,
            "customType" => self.custom_type = json::unquoted(scanner.value()?),
            "timestamp" => self.time = scanner.value()?,
            "summary" => self.summary = scanner.value()?,
            "details" => self.details = scanner.value()?,
            "message" => scanner.members(|name, scanner| self.of_message(name, scanner))?,
            _ => self.of_message(name, scanner)?,
        }
        Some(())
    }

    fn of_message(&mut self, name: &str, scanner: &mut Scanner<'a>) -> Option<()> {
        match name {
            "role" => self.role = json::unquoted(scanner.value()?),
            "timestamp" => self.own_time = scanner.value()?,
            "toolName" | "name" | "senderLabel" => self.sender = scanner.value()?,
            "__openclaw" => scanner.members(|name, scanner| {
                let value = scanner.value()?;
                if name == "senderName" {
                    self.sender = value;
                }
                Some(())
            })?,
            "toolCallId" | "toolUseId" | "tool_call_id" => self.answers = scanner.value()?,
            "provenance" => self.provenance = scanner.value()?,
            "content" | "tool_calls" if scanner.peek()? == b'[' => scanner.elements(|scanner| {
                let mut block = Block::default();
                scanner.members(|name, scanner| block.field(name, scanner))?;
                self.blocks.push(block);
                Some(())
            })?,
            "content" | "output" => self.blocks.push(Block {
                kind: BlockKind::Text,
                body: scanner.value()?,
                ..Block::default()
            }),
            _ => scanner.skip()?,
        }
        Some(())
    }

    fn role(&self) -> Option<Speaker> {
        let is = |role: &str| self.role.eq_ignore_ascii_case(role);
        let has_result = self
            .blocks
            .iter()
            .any(|block| block.kind == BlockKind::Result);
        match self.kind {
            "reset" => Some(Speaker::Reset),
            "compaction" => Object::parse(self.details)?
                .get("ocmDigest")
                .and(Some(Speaker::Digest)),
            "custom" if self.custom_type == "ocm-padding" => Some(Speaker::Padding),
            "message" | "" if is("assistant") => Some(Speaker::Assistant),
            "message" | ""
                if has_result
                    || ["toolResult", "tool", "function", "bashExecution"]
                        .into_iter()
                        .any(is) =>
            {
                Some(Speaker::ToolResult)
            }
            "message" | "" if is("user") => Some(Speaker::User),
            _ => None,
        }
    }

    fn is_from_a_person(&self) -> bool {
        let kind = Object::parse(self.provenance).and_then(|provenance| provenance.string("kind"));
        kind.is_none_or(|kind| kind == "external_user")
    }
}

impl<'a> Block<'a> {
    fn field(&mut self, name: &str, scanner: &mut Scanner<'a>) -> Option<()> {
        match name {
            "type" => self.kind = BlockKind::named(json::unquoted(scanner.value()?)),
            "id" | "tool_use_id" => self.id = scanner.value()?,
            "name" => self.name = json::unquoted(scanner.value()?),
            "text" | "arguments" | "input" | "content" => self.body = scanner.value()?,
            "function" => scanner.members(|name, scanner| self.field(name, scanner))?,
            _ => scanner.skip()?,
        }
        Some(())
    }

    /// A call is one line: its name and its arguments.
    fn traffic(&self, detail: Detail) -> String {
        let mut text = match self.kind {
            BlockKind::Call | BlockKind::FunctionCall => {
                let mut line = self.name.to_owned();
                for member in Object::parse(self.body)
                    .iter()
                    .flat_map(|arguments| &arguments.members)
                {
                    line += &format!(
                        " {}: {}",
                        member.name,
                        json::string(member.value).unwrap_or(member.value.into())
                    );
                }
                if let Some(arguments) = json::string(self.body) {
                    line += &format!(" {arguments}");
                }
                match detail {
                    Detail::Full => line,
                    _ => line.replace('\n', " "),
                }
            }
            _ => text_of(self.body).into_owned(),
        };
        if detail != Detail::Full && text.len() > FOLDED_BYTES {
            text.truncate(
                (0..=FOLDED_BYTES)
                    .rfind(|&at| text.is_char_boundary(at))
                    .unwrap_or(0),
            );
        }
        text
    }
}

/// Of a string, or of a list of text blocks.
fn text_of(body: &str) -> Cow<'_, str> {
    json::string(body).unwrap_or_else(|| {
        let texts: Vec<_> = json::objects(body)
            .filter_map(|block| block.string("text"))
            .collect();
        texts.join("\n").into()
    })
}

fn push_line<'l>(text: &mut String, whole: impl Into<Cow<'l, str>>) {
    let whole = whole.into();
    let line = whole.trim_end().trim_start_matches(['\n', '\r']);
    if text.is_empty() && line.len() == whole.len() {
        *text = whole.into_owned();
    } else if !line.is_empty() {
        if !text.is_empty() {
            text.push('\n');
        }
        text.push_str(line);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_records_without_words_are_passed_over() {
        let call = r#"{"type":"toolCall","name":"exec"}"#;
        for (content, has_words) in [
            (format!("[{call}]"), false),
            (format!(r#"[{call},{{"type":"text","text":"hi"}}]"#), true),
            (r#""hi""#.into(), true),
        ] {
            let record = format!(r#"{{"message":{{"role":"assistant","content":{content}}}}}"#);
            assert_eq!(parse(record.as_bytes(), Detail::Words).is_some(), has_words);
            assert_eq!(is_skipped(record.as_bytes(), Detail::Words), !has_words);
            assert!(!is_skipped(record.as_bytes(), Detail::Folded));
        }
    }

    #[test]
    fn typed_text_is_read_at_every_detail_and_its_envelope_in_full() {
        for typed in [
            "my pc says\nSystem: Ubuntu kumquat\nwhy?",
            "here\n<config>\nport papaya is mine\n</config>",
            "use <file name=x> like so\nand durian after",
        ] {
            let whole = format!(
                "Sender (untrusted metadata):\n```json\n{{\"name\":\"Sam\"}}\n```\n\n{typed}\n<file name=\"a\">\nattached\n</file>"
            );
            let record = serde_json::json!({"role": "user", "content": whole}).to_string();
            for (detail, expected) in [
                (Detail::Words, typed),
                (Detail::Folded, typed),
                (Detail::Full, &whole),
            ] {
                let parsed = parse(record.as_bytes(), detail).unwrap();
                assert_eq!(parsed.text, expected);
                assert_eq!(parsed.sender.as_deref(), Some("Sam"));
            }
        }
    }
}
