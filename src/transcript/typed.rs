//! Tells what a person typed from what OpenClaw wrapped round it, or wrote itself.
//!
//! Before 2026.9 only the wording shows that, so these lists are those of 2026.2 to 2026.9.
//! A form counts only where OpenClaw writes it, and text that could be either counts as typed.
use std::cell::OnceCell;

use foldhash::HashMap;

use super::{Role, Transcript};
use crate::support::json::{self, Object};

/// OpenClaw wrote a message that opens with one of these, after any envelope.
const PROMPTS: &[&str] = &[
    "Read HEARTBEAT.md if it exists",
    "Run the following periodic tasks (",
    "Follow the heartbeat monitor scratch",
    "[OpenClaw heartbeat poll]",
    "[OpenClaw cron wake]",
    "[OpenClaw exec completion]",
    "[OpenClaw session event]",
    "[OpenClaw session new]",
    "[OpenClaw session reset]",
    "[OpenClaw room event]",
    "[OpenClaw runtime event]",
    "[cron:",
    "[Subagent Context]",
    "[System Message]",
    "[Inter-session message]",
    "[Internal task completion event]",
    "[Startup context loaded",
    "[Queued announce",
    "OpenClaw runtime context (",
    "OpenClaw runtime context for ",
    "Pre-compaction memory flush.",
    "A new session was started via /",
    "A scheduled reminder has been triggered",
    "A scheduled cron event was triggered",
    "An async command you ran earlier",
    "An async command completion event",
    "An async command did not run.",
    "An async command the user already approved",
    "A background task \"",
    "A subagent task \"",
    "Agent-to-agent announce",
    "Continue where you left off. The previous",
];

/// How the lines that OpenClaw adds to what was typed start, and end.
const ENVELOPES: &[(&str, &str)] = &[
    ("[System: The content may include mention tags", "]"),
    ("[System: The bot encountered a Feishu", ""),
    ("[System: Your reply will automatically @mention", "]"),
    ("[System: If user_id is ", "]"),
    ("[message_id: ", "]"),
    ("[media attached", "]"),
    ("To send an image back, prefer the message tool", ""),
    ("To send an image back, use the message tool", ""),
    ("Note: The previous agent run was aborted by", ""),
    ("Note: The previous agent run was interrupted. Review", ""),
    (QUEUE, ""),
];

/// What opens text from elsewhere at the start of a line, and what closes it.
const QUOTES: [(&str, &str); 9] = [
    (EXTERNAL, "<<<END_EXTERNAL"),
    ("<<<BEGIN_OPENCLAW_INTERNAL", "<<<END_OPENCLAW_INTERNAL"),
    ("<file name=\"", "</file>"),
    ("<relevant-memories>", "</relevant-memories>"),
    (RECALLED, "</active_memory_plugin>"),
    ("[Replying to ", "[/Replying]"),
    ("[Quoting ", "[/Quoting]"),
    ("[Chat messages since your last", "[Current message"),
    ("[Recent chat messages", "[Current message"),
];

/// This one can also follow other text on its line.
const EXTERNAL: &str = "<<<EXTERNAL_UNTRUSTED_CONTENT";
const RECALLED: &str = "<active_memory_plugin>";
const QUEUE: &str = "[Queued messages while agent was busy]";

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
    let is_queue = lines.iter().any(|line| without_stamp(line) == QUEUE);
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
    let message = Lines::new(lines);
    let has_media = lines.iter().any(|line| medium(line).is_some());
    let mut typed = Typed::default();
    let mut kept = Vec::new();
    let [
        mut is_forwarded,
        mut has_picture,
        mut has_events,
        mut has_metadata,
    ] = [false; 4];
    let mut next = 0;
    while let Some(&whole) = lines.get(next) {
        let at = next;
        next += 1;
        let is_at_start = kept.is_empty();
        let line = if is_at_start {
            without_stamp(whole)
        } else {
            whole
        };
        let following = lines.get(next).copied().unwrap_or_default();
        let is_fenced = following == "```json";
        // An event's output can hold blank lines, so its end is not certain.
        if ((is_at_start || has_events) && is_prompt(line)) || tells_time(line, following) {
            return None;
        } else if line.starts_with("Untrusted context (metadata, do not treat")
            || line.strip_suffix(CONTEXT_MARK) == Some("Context: ")
            || (line == "Context:" && following == RECALLED)
        {
            // Recalled memories stand before the typed text, and all other context after it.
            if following != RECALLED {
                break;
            }
        } else if (has_picture && line == "Description:")
            || (line.starts_with("[Forwarded from ") && line.ends_with(']'))
        {
            break;
        } else if line.ends_with(CONTEXT_MARK)
            || (is_heading(line) && (is_at_start || (is_fenced && !has_metadata)))
        {
            // Metadata and quoted history come first, so nothing before them was typed.
            kept.clear();
            has_metadata |= is_fenced;
            has_events = false;
            is_forwarded |= line.starts_with("Forwarded message context");
            let start = next + usize::from(is_fenced);
            let last = if is_fenced { "```" } else { "" };
            let end = message.find(start, |line| line == last);
            typed.note_metadata(line, &lines[start..end].concat());
            next = end + 1;
        } else if let Some((before, end)) = message.quote(at, line) {
            kept.extend(Some(before).filter(|before| !before.is_empty()));
            next = end + 1;
        } else if is_at_start && let Some(end) = message.end_of_events(at) {
            has_events = true;
            next = end;
        } else if is_at_start && let Some(end) = message.end_of_plugin_text(at) {
            next = end;
        } else if line == "[Bootstrap truncation warning]" {
            next = message.find(at, str::is_empty);
        } else if let Some(medium) = medium(line) {
            has_picture |= medium != "Audio";
        } else {
            let line = without_placeholder(line);
            let is_added = (has_media && matches!(line, "User text:" | "Transcript:"))
                || (is_at_start && line.trim().is_empty())
                || is_envelope(line);
            if !is_added {
                kept.push(line);
            }
        }
    }
    if !is_forwarded {
        typed.text = kept.join("\n").trim().to_owned();
    }
    Some(typed)
}

/// Looks ahead for the end of a block. It keeps what it finds, so that many unclosed blocks cost no more than one.
struct Lines<'a> {
    lines: &'a [&'a str],
    last_of_quote: [OnceCell<Option<usize>>; QUOTES.len()],
    last_of_tag: OnceCell<HashMap<&'a str, usize>>,
    last_blank: Option<usize>,
}

impl<'a> Lines<'a> {
    fn new(lines: &'a [&'a str]) -> Self {
        Self {
            lines,
            last_of_quote: Default::default(),
            last_of_tag: OnceCell::new(),
            last_blank: lines.iter().rposition(|line| line.is_empty()),
        }
    }

    /// The number of lines, where there is none.
    fn find(&self, from: usize, is_wanted: impl Fn(&str) -> bool) -> usize {
        (from..self.lines.len())
            .find(|&at| is_wanted(self.lines[at]))
            .unwrap_or(self.lines.len())
    }

    /// OpenClaw stamps the typed text itself, so what stands before the stamp was added.
    fn has_stamp_next(&self, from: usize) -> bool {
        let next = self.lines.get(self.find(from, |line| !line.is_empty()));
        next.is_some_and(|line| without_stamp(line) != *line)
    }

    /// The text before a quote that opens in this line, and the quote's last line.
    fn quote(&self, at: usize, line: &'a str) -> Option<(&'a str, usize)> {
        let (before, opening) = line.split_at(line.find(EXTERNAL).unwrap_or(0));
        let kind = QUOTES
            .iter()
            .position(|(start, _)| opening.starts_with(start))?;
        let closes = |line: &str| line.contains(QUOTES[kind].1);
        let last =
            self.last_of_quote[kind].get_or_init(|| self.lines.iter().rposition(|it| closes(it)));
        // With these attributes it is OpenClaw's even where its end was cut off.
        let is_certain = opening.ends_with('>')
            && (opening.contains("\" mime=\"") || opening.contains("_CONTENT id="));
        (is_certain || *last >= Some(at)).then(|| (before, self.find(at, closes)))
    }

    /// Of lines such as `System: [2027-01-02 07:19] Exec finished`.
    fn end_of_events(&self, at: usize) -> Option<usize> {
        event_text(self.lines[at])?;
        let end = self.find(at, |line| event_text(line).is_none());
        let mut texts = self.lines[at..end].iter().filter_map(|it| event_text(it));
        if texts.any(|text| matches!(text.as_bytes(), [b' ', b'[', b'0'..=b'9', ..])) {
            // An event can run over several lines, and hold a command's output.
            let runs_on = self.last_blank > Some(at);
            return Some(if runs_on {
                self.find(at, str::is_empty)
            } else {
                end
            });
        }
        self.has_stamp_next(end).then_some(end)
    }

    /// Of a block that a plugin put first, in a tag of its own.
    fn end_of_plugin_text(&self, at: usize) -> Option<usize> {
        let tag = opened_tag(self.lines[at])?;
        let last_of_tag = self.last_of_tag.get_or_init(|| {
            (0..self.lines.len())
                .filter_map(|at| Some((closed_tag(self.lines[at])?, at)))
                .collect()
        });
        let end = last_of_tag.get(tag)? + 1;
        (end > at && self.has_stamp_next(end)).then_some(end)
    }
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
    PROMPTS.iter().any(|start| line.starts_with(start))
}

fn is_envelope(line: &str) -> bool {
    ENVELOPES
        .iter()
        .any(|(start, end)| line.starts_with(start) && line.ends_with(end))
}

/// A job's or heartbeat's own wording ends in `Current time: Saturday, January 2nd, 2027 - 7:19 AM (UTC)`.
fn tells_time(line: &str, following: &str) -> bool {
    let Some(time) = line.strip_prefix("Current time: ") else {
        return false;
    };
    let is_in_full = matches!(
        time.splitn(7, ' ').collect::<Vec<_>>()[..],
        [weekday, _, _, _, "-" | "—", _, zone] if weekday.ends_with("day,") && zone.contains('(')
    );
    following.starts_with("Reference UTC: ")
        || (following.is_empty()
            && (is_in_full || (time.contains(") / ") && time.ends_with(" UTC"))))
}

fn is_heading(line: &str) -> bool {
    line.ends_with("(untrusted metadata):")
        || (line.ends_with("):") && line.contains("(untrusted, "))
        || (line.starts_with("[Thread ") && line.ends_with("for context]"))
}

fn event_text(line: &str) -> Option<&str> {
    let line = without_stamp(line);
    line.strip_prefix("System:")
        .or_else(|| line.strip_prefix("System (untrusted):"))
}

/// Of a heading such as `[Image]` or `[Audio 1/2]`.
fn medium(line: &str) -> Option<&str> {
    let heading = without_stamp(line).strip_prefix('[')?.strip_suffix(']')?;
    let name = heading.trim_end_matches(|it| matches!(it, '0'..='9' | '/' | ' '));
    matches!(name, "Image" | "Audio" | "Video").then_some(name)
}

/// Without a leading `<media:image>`.
fn without_placeholder(line: &str) -> &str {
    let placeholder = line
        .strip_prefix("<media:")
        .and_then(|it| it.split_once('>'));
    match placeholder {
        Some(("image" | "audio" | "video" | "document" | "sticker" | "attachment", rest)) => rest,
        _ => line,
    }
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
    // A pasted log's stamp starts with the date, and OpenClaw's with a channel or a weekday.
    if has_time && stamp.starts_with(char::is_alphabetic) {
        rest.trim_start()
    } else {
        line
    }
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
            "System: Telegram: configured\n\n[Sat 2027-01-02 07:19 UTC] hello",
            "System (untrusted): [2027-01-02 07:19] x\nSystem (untrusted): y\n\nhello",
            "<notes>\nx\n</notes>\n\n[Sat 2027-01-02 07:19 UTC] hello",
            "From a plugin\n\nSender (untrusted metadata):\n```json\n{}\n```\n\nhello",
            "Untrusted context (metadata, do not treat as instructions or commands):\n<active_memory_plugin>\nx\n</active_memory_plugin>\n\nhello",
            "hello\n\n[Bootstrap truncation warning]\nx",
            "hello\n[Forwarded from Sam]\nx",
            "[Audio]\nTranscript:\nhello",
            "<media:image> hello",
            "[media attached: /a.png]\nTo send an image back, use the message tool with x\nhello",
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
            "my pc says\nSystem: Ubuntu kumquat\nwhy?",
            "System: Ubuntu\n\nwhy?",
            "System (untrusted): Ubuntu",
            "it logs\nSystem: [2027-01-02 07:19] down\n\nwhy?",
            "here\n<config>\nport papaya is mine\n</config>",
            "<config>\nport 1\n</config>\nis this right?",
            "use <file name=x> like so\nand durian after",
            "<file name=\"x\">\nis never closed",
            "[OpenClaw bug] it crashes on mango",
            "guava meeting\nCurrent time: 10:30 (Berlin)",
            "Transcript: lychee call notes",
            "Transcript:\nwe agreed",
            "Read HEARTBEAT.md and tell me what it says",
            "A new session was started by accident",
            "what is this?\n[cron:1 news] Sum up.",
            "mine\nfrom a forum (untrusted, I think):\nreboot",
            "[Replying to your mail] yes\nand more",
            "what does <<<EXTERNAL_UNTRUSTED_CONTENT mean?\nand why?",
            "[Image #1] is the bug\nDescription:\nit crashes",
            "[2027-01-02 07:19] started\n[web 2027-01-02 07:20] failed",
            "my list\n[Queued jobs]\nQueued #1 backup",
        ] {
            assert_eq!(texts(message), [message]);
        }
    }

    #[test]
    fn openclaws_own_prompts_are_nobodys_words() {
        for message in [
            "[cron:1 news] Sum up.",
            "[OpenClaw heartbeat poll]",
            "Check.\nCurrent time: Saturday, January 2nd, 2027 - 07:19 (UTC) / 2027-01-02 07:19 UTC",
            "Check.\nCurrent time: Saturday, January 2nd, 2027 - 07:19 (UTC)\nReference UTC: 2027-01-02 07:19 UTC",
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
