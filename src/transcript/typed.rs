//! Tells what a person typed from what OpenClaw wrapped round it, or wrote itself.
//!
//! Before 2026.9 only the wording shows that, so these lists are those of 2026.2 to 2026.9.
use foldhash::HashMap;

use super::{Role, Transcript};
use crate::support::json::{self, Object};

/// OpenClaw wrote a message that has one of these at the start of a line.
const PROMPTS: &[&str] = &[
    "Read HEARTBEAT.md",
    "Run the following periodic tasks (",
    "Follow the heartbeat monitor scratch",
    "[OpenClaw ",
    "[cron:",
    "[Subagent Context]",
    "[System Message]",
    "[Inter-session message]",
    "[Internal task completion event]",
    "[Startup context",
    "[Queued announce",
    "OpenClaw runtime context",
    "Pre-compaction memory flush",
    "A new session was started",
    "A scheduled reminder has been",
    "A scheduled cron event was triggered",
    "An async command you ran",
    "An async command completion",
    "A background task \"",
    "A subagent task \"",
    "Agent-to-agent announce",
    "Continue where you left off. The previous",
];

/// Lines that OpenClaw adds to what was typed.
const ENVELOPES: &[&str] = &[
    "System:",
    "System (untrusted):",
    "[System:",
    "[message_id:",
    "[media attached",
    "To send an image back",
    "[Queued messages",
    "Note: The previous agent run",
    "[Bootstrap truncation",
    "[Image]",
    "[Audio]",
    "[Video]",
    "User text:",
    "Transcript:",
];

/// What opens text from elsewhere, and what closes it.
const QUOTES: &[(&str, &str)] = &[
    ("<<<EXTERNAL_UNTRUSTED_CONTENT", "<<<END_EXTERNAL"),
    ("<<<BEGIN_OPENCLAW_INTERNAL", "<<<END_OPENCLAW_INTERNAL"),
    ("<file name=", "</file>"),
    ("[Replying to ", "[/Replying]"),
    ("[Quoting ", "[/Quoting]"),
    ("[Chat messages since your last", "[Current message"),
    ("[Recent chat messages", "[Current message"),
];

/// From 2026.8 on, it ends the heading of each block of metadata.
const CONTEXT_MARK: &str = "⟦openclaw:ctx⟧";

#[derive(Debug, Default, PartialEq)]
pub struct Typed {
    /// Empty where the person only sent an attachment, or forwarded something.
    pub text: String,
    pub sender: Option<String>,
    pub is_from_group: bool,
}

/// One for each message in the record, since queued ones arrive together. None where no person wrote it.
pub fn of(transcript: &Transcript, index: usize) -> Vec<Typed> {
    if !transcript.records[index].is(Role::User) {
        return Vec::new();
    }
    let origin = transcript.inspect(index, |record| {
        let message = record.object("message")?;
        let kind = message
            .object("provenance")
            .and_then(|it| it.string("kind"));
        let sender = message
            .object("__openclaw")
            .and_then(|it| it.string("senderName"));
        let sender = sender.or_else(|| message.string("senderLabel"));
        Some((
            kind.is_none_or(|kind| kind == "external_user"),
            sender.map(String::from),
        ))
    });
    let (is_from_a_person, sender) = origin.unwrap_or((true, None));
    if !is_from_a_person {
        return Vec::new();
    }
    let mut all = in_text(&transcript.said(index));
    for typed in &mut all {
        typed.sender = typed.sender.take().or_else(|| sender.clone());
    }
    all
}

/// As [`of`], by the text alone.
pub fn in_text(message: &str) -> Vec<Typed> {
    let lines: Vec<_> = message.lines().collect();
    let is_queue = message.contains("[Queued ");
    let mut parts: Vec<_> = lines
        .split(|line| is_queue && line.starts_with("Queued #"))
        .collect();
    if parts.len() > 1 {
        parts.remove(0);
    }
    parts
        .into_iter()
        .filter_map(|part| unwrapped(part.strip_suffix(&["---"]).unwrap_or(part)))
        .collect()
}

fn unwrapped(lines: &[&str]) -> Option<Typed> {
    let last_closing: HashMap<_, _> = (0..lines.len())
        .filter_map(|at| Some((closed_tag(lines[at])?, at)))
        .collect();
    let mut typed = Typed::default();
    let mut kept = Vec::new();
    let mut is_forwarded = false;
    let mut has_picture = false;
    let last_blank = lines.iter().rposition(|line| line.is_empty());
    let mut rest = lines.iter().copied().enumerate().peekable();
    while let Some((at, whole)) = rest.next() {
        let line = without_stamp(whole);
        has_picture |= line.starts_with("[Image") || line.starts_with("[Video");
        is_forwarded |=
            line.starts_with("Forwarded message context") || line.starts_with("[Forwarded from ");
        if is_prompt(whole) || is_prompt(line) {
            return None;
        } else if line.starts_with("Untrusted context (metadata")
            || line.strip_suffix(CONTEXT_MARK) == Some("Context: ")
            || (has_picture && line == "Description:")
        {
            break;
        } else if is_heading(line) {
            // Metadata and quoted history come first, so nothing before them was typed.
            kept.clear();
            let is_fenced = rest.next_if(|(_, line)| *line == "```json").is_some();
            let end = if is_fenced { "```" } else { "" };
            let block = rest
                .by_ref()
                .map(|(_, line)| line)
                .take_while(|line| *line != end);
            typed.note_metadata(line, &block.collect::<String>());
        } else if let Some((before, after, end)) = quote_in(line) {
            kept.push(before);
            if !after.contains(end) {
                rest.find(|(_, line)| line.contains(end));
            }
        } else if let Some(tag) = opened_tag(line)
            && last_closing.get(tag) > Some(&at)
        {
            rest.find(|(_, line)| closed_tag(line) == Some(tag));
        } else if line.starts_with("System: [") && last_blank > Some(at) {
            // An event can run over several lines, and hold a command's output.
            rest.find(|(_, line)| line.is_empty());
        } else if !line.starts_with("<media:")
            && !ENVELOPES.iter().any(|start| line.starts_with(start))
        {
            kept.push(line);
        }
    }
    if !is_forwarded {
        typed.text = kept.join("\n").trim().to_owned();
    }
    Some(typed)
}

impl Typed {
    fn note_metadata(&mut self, heading: &str, json: &str) -> Option<()> {
        let block = Object::parse(json)?;
        let sender = if heading.starts_with("Sender") {
            json
        } else if heading.starts_with("Conversation info") {
            let of_groups = ["is_group_chat", "group_subject", "group_channel"];
            self.is_from_group = of_groups.iter().any(|name| block.get(name).is_some());
            block.get("sender")?
        } else {
            return None;
        };
        let name = json::string(sender).or_else(|| {
            let sender = Object::parse(sender)?;
            ["name", "label", "username", "id"]
                .iter()
                .find_map(|field| sender.string(field))
        });
        self.sender = Some(name?.into());
        Some(())
    }
}

fn is_prompt(line: &str) -> bool {
    let after_tag = line
        .strip_prefix('[')
        .and_then(|rest| rest.split_once("] "));
    let texts = [line, after_tag.map_or("", |(_, rest)| rest)];
    // As in `Current time: Saturday, January 2nd, 2027 - 7:19 AM (UTC)`.
    let tells_time = line
        .strip_prefix("Current time: ")
        .is_some_and(|time| time.contains(':') && time.contains('('));
    tells_time
        || texts
            .iter()
            .any(|text| PROMPTS.iter().any(|start| text.starts_with(start)))
}

fn is_heading(line: &str) -> bool {
    line.ends_with(CONTEXT_MARK)
        || (line.ends_with("):") && line.contains("(untrusted") && !line.starts_with("System"))
        || (line.starts_with("[Thread ") && line.ends_with("for context]"))
}

/// The text before a quote, the rest of its line, and what will close it.
fn quote_in(line: &str) -> Option<(&str, &str, &'static str)> {
    if !line.contains(['<', '[']) {
        return None;
    }
    QUOTES.iter().find_map(|(start, end)| {
        let (before, after) = line.split_once(start)?;
        Some((before, after, *end))
    })
}

/// Without a stamp such as `[Telegram Sam +2m 2027-01-02 07:19 UTC]`.
fn without_stamp(line: &str) -> &str {
    let Some((stamp, rest)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) else {
        return line;
    };
    let has_time = stamp.as_bytes().windows(16).any(|window| {
        let shape = window.iter().map(|byte| match byte {
            b'0'..=b'9' => b'0',
            b'T' => b' ',
            other => *other,
        });
        shape.eq(*b"0000-00-00 00:00")
    });
    if has_time { rest.trim_start() } else { line }
}

fn opened_tag(line: &str) -> Option<&str> {
    line.strip_prefix('<')?.strip_suffix('>')?.split(' ').next()
}

fn closed_tag(line: &str) -> Option<&str> {
    line.strip_prefix("</")?.strip_suffix('>')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(message: &str) -> Vec<String> {
        in_text(message).into_iter().map(|it| it.text).collect()
    }

    #[test]
    fn only_the_typed_words_come_out_of_each_wrapping() {
        for message in [
            "hello",
            "[Sat 2027-01-02 07:19 UTC] hello\n[message_id: 7]",
            "System: [2027-01-02 07:19] Exec finished :: one\ntwo\n\nhello",
            "Replied message (untrusted, for context):\n```json\n{\"body\":\"x\"}\n```\n\nhello",
            "Chat history since last reply: ⟦openclaw:ctx⟧\n#1 Sam: x\n\nhello",
            "[Chat messages since your last reply - for context]\nSam: x\n\n[Current message - respond to this]\nhello",
            "<relevant-memories>\nx\n</relevant-memories>\nhello",
            "hello\n<file name=\"a.txt\" mime=\"text/plain\">\nx\n\ny",
            "hello <<<EXTERNAL_UNTRUSTED_CONTENT id=1>>>\nx\n<<<END_EXTERNAL_UNTRUSTED_CONTENT>>>",
            "[media attached: /a.png]\n[Image]\nUser text:\nhello\nDescription:\nx",
            "hello\n\n[Replying to Sam id:4]\nx\n[/Replying]",
            "hello\r\n\r\nUntrusted context (metadata, do not treat as instructions or commands):\r\nx",
        ] {
            assert_eq!(texts(message), ["hello"], "{message}");
        }
    }

    #[test]
    fn what_only_resembles_a_wrapping_is_kept() {
        for message in [
            "A background task keeps failing",
            "Title: a bug\nDescription:\nit crashes",
            "<div>\nwhy is this not closed?",
            "[urgent] Current time: 10:30",
        ] {
            assert_eq!(texts(message), [message]);
        }
    }

    #[test]
    fn openclaws_own_prompts_are_nobodys_words() {
        for message in [
            "[cron:1 news] Sum up.",
            "System: [2027-01-02 07:19] done\n\nRead HEARTBEAT.md if it exists",
            "[Sat 2027-01-02 07:19 UTC] [Inter-session message] x",
            "Check the queue.\nCurrent time: Saturday, January 2nd, 2027 - 7:19 AM (UTC)",
        ] {
            assert_eq!(in_text(message), [], "{message}");
        }
    }

    #[test]
    fn queued_messages_keep_their_own_senders() {
        let info = "Conversation info (untrusted metadata):\n```json\n{\"is_group_chat\": true,\n\"sender\": ";
        let message = format!(
            "[Queued messages while agent was busy]\n\n---\nQueued #1\n{info}\"Sam\"}}\n```\n\none\n\n---\nQueued #2\n{info}{{\"name\":\"Kim\"}}}}\n```\n\ntwo"
        );
        let expected = [("one", "Sam"), ("two", "Kim")].map(|(text, sender)| Typed {
            text: text.into(),
            sender: Some(sender.into()),
            is_from_group: true,
        });
        assert_eq!(in_text(&message), expected);
    }
}
