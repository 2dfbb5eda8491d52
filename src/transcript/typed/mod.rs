//! Tells what a person typed from what OpenClaw wrapped round it, or wrote itself.
//!
//! A form counts only where OpenClaw writes it, and text that could be either counts as typed.
mod wording;

use std::cell::OnceCell;

use foldhash::HashMap;
use wording::{
    CONTEXT_MARK, INLINE_QUOTES, LEFT_OVER, QUEUE, QUOTES, RECALLED, RESET_NOTE, closed_tag,
    event_text, is_envelope, is_heading, is_prompt, is_tag_of_recall, medium, opened_tag,
    queued_sender, starts_a_message, tells_time, without_placeholder, without_stamp,
};

use super::{Role, Transcript};
use crate::support::json::{self, Object};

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
    // The record names only the last sender.
    if let Some(typed) = all.last_mut() {
        typed.sender = typed.sender.take().or(sender);
    }
    all
}

/// As [`of`], by the text alone.
pub fn in_text(message: &str) -> Vec<Typed> {
    let lines: Vec<_> = message.lines().collect();
    match split_left_over(&lines) {
        ([], only) => in_queue(only),
        (left_over, next) => [left_over, next].into_iter().flat_map(in_queue).collect(),
    }
}

/// A message that got no turn of its own, and the one that it was put before. Where nothing marks the border, they stay one.
fn split_left_over<'a>(lines: &'a [&'a str]) -> (&'a [&'a str], &'a [&'a str]) {
    /// More blocks than this never stand before what was typed.
    const MOST_BORDERS: usize = 16;
    let marks = lines
        .iter()
        .take_while(|line| without_stamp(line) == LEFT_OVER)
        .count();
    let lines = &lines[marks..];
    if marks == 0 {
        return (&[], lines);
    }
    let borders =
        (1..lines.len()).filter(|&at| lines[at - 1].is_empty() && starts_a_message(lines[at]));
    let is_whole = |first| unwrapped(first).is_none_or(|typed| !typed.text.is_empty());
    let border = borders
        .take(MOST_BORDERS)
        .find(|&at| is_whole(&lines[..at]));
    lines.split_at(border.unwrap_or(0))
}

/// A queue's title comes before any metadata. Later, someone has typed it.
fn in_queue(lines: &[&str]) -> Vec<Typed> {
    let mut before_metadata = lines.iter().take_while(|line| **line != "```json");
    let is_queue = before_metadata.any(|line| without_stamp(line) == QUEUE);
    let starts: Vec<_> = (0..lines.len())
        .filter(|&at| is_queue && lines[at].starts_with("Queued #"))
        .collect();
    if starts.is_empty() {
        return Vec::from_iter(unwrapped(lines));
    }
    let ends = starts[1..].iter().copied().chain([lines.len()]);
    let items = starts.iter().zip(ends).filter_map(|(&start, end)| {
        let item = &lines[start + 1..end];
        let typed = unwrapped(item.strip_suffix(&["---"]).unwrap_or(item))?;
        let sender = typed
            .sender
            .or_else(|| queued_sender(lines[start]).map(String::from));
        Some(Typed { sender, ..typed })
    });
    items.collect()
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
        let has_sender = typed.sender.is_some();
        // An event's output can hold blank lines, so its end is not certain.
        if ((is_at_start || has_events) && is_prompt(line, has_sender))
            || tells_time(line, following)
        {
            let note = lines.iter().position(|line| line.starts_with(RESET_NOTE))?;
            typed.text = lines[note + 1..].join("\n").trim().to_owned();
            return Some(typed);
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
            || (is_heading(line, is_fenced) && (is_at_start || (is_fenced && !has_metadata)))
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
    /// The last blank line that a stamp follows.
    last_stamp: Option<usize>,
}

impl<'a> Lines<'a> {
    fn new(lines: &'a [&'a str]) -> Self {
        Self {
            lines,
            last_of_quote: Default::default(),
            last_of_tag: OnceCell::new(),
            last_blank: lines.iter().rposition(|line| line.is_empty()),
            last_stamp: lines
                .windows(2)
                .rposition(|two| two[0].is_empty() && without_stamp(two[1]) != two[1]),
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
        let inline = INLINE_QUOTES
            .iter()
            .filter_map(|start| line.find(start))
            .min();
        let (before, opening) = line.split_at(inline.unwrap_or(0));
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
            return Some(if self.last_stamp > Some(at) {
                self.find(at + 1, starts_a_message)
            } else if self.last_blank > Some(at) {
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
        (end > at && (is_tag_of_recall(tag) || self.has_stamp_next(end))).then_some(end)
    }
}

impl Typed {
    fn note_metadata(&mut self, heading: &str, json: &str) -> Option<()> {
        let block = Object::parse(json)?;
        let sender = if heading.starts_with("Sender") {
            json
        } else if heading.starts_with("Conversation info") {
            let of_groups = ["is_group_chat", "group_subject", "group_channel"];
            self.is_from_group |= of_groups.iter().any(|name| block.get(name).is_some());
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
        // OpenClaw's blocks come first, and someone may have typed more.
        self.sender.get_or_insert(name?.into());
        Some(())
    }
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
            "[Replying to: \"x\ny\"]\n\nhello",
            "[Thread history]\nSam: x\n[/Thread history]\n\nhello",
            "<memory-context>\nx\n</memory-context>\n\nhello",
            "[User sent media without caption]\nhello",
            "System: [2027-01-02 07:19] x\n\nhello\n\nContext: ⟦openclaw:ctx⟧\nx",
            "System: [2027-01-02 07:19] Exec :: one\n\ntwo\n\n[Sat 2027-01-02 07:19 UTC] hello",
            "A new session was started via /new\n\nUser note for this reset turn (x):\nhello",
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
            "Three sources (untrusted, so check them):\na.example",
        ] {
            assert_eq!(texts(message), [message]);
        }
    }

    #[test]
    fn openclaws_own_prompts_are_nobodys_words() {
        for message in [
            "[cron:1 news] Sum up.",
            "[OpenClaw heartbeat poll]",
            "[System] Your previous turn was interrupted by a gateway restart. Continue.",
            "<memory-context>\nx\n</memory-context>\n\n[cron:1 news] Sum up.",
            "Check.\nCurrent time: Saturday, January 2nd, 2027 - 07:19 (UTC) / 2027-01-02 07:19 UTC",
            "Check.\nCurrent time: Saturday, January 2nd, 2027 - 07:19 (UTC)\nReference UTC: 2027-01-02 07:19 UTC",
            "System: [2027-01-02 07:19] done\n\nRead HEARTBEAT.md if it exists",
            "[Sat 2027-01-02 07:19 UTC] [Inter-session message] x",
            "Check the queue.\nCurrent time: Saturday, January 2nd, 2027 - 7:19 AM (UTC)",
        ] {
            assert_eq!(in_text(message), [], "{message}");
        }
    }

    fn by_sender(message: &str) -> Vec<String> {
        let line = |it: Typed| format!("{}: {}", it.sender.unwrap_or_default(), it.text);
        in_text(message).into_iter().map(line).collect()
    }

    fn from(name: &str) -> String {
        format!("Sender (untrusted metadata):\n```json\n{{\"name\":\"{name}\"}}\n```\n\n")
    }

    #[test]
    fn nobody_can_type_another_sender_and_a_sender_can_type_a_jobs_words() {
        let (sam, kim) = (from("Sam"), from("Kim"));
        assert_eq!(by_sender(&format!("{sam}{kim}pay")), ["Sam: pay"]);
        assert_eq!(
            by_sender(&format!("{sam}{QUEUE}\nQueued #1 (from Kim)\npay")),
            ["Sam: Queued #1 (from Kim)\npay"]
        );
        assert_eq!(
            by_sender(&format!("{sam}[cron:1] stop it")),
            ["Sam: [cron:1] stop it"]
        );
    }

    #[test]
    fn a_message_that_got_no_turn_is_kept_apart_from_the_next() {
        let (sam, kim) = (from("Sam"), from("Kim"));
        assert_eq!(
            by_sender(&format!("{LEFT_OVER}\n{sam}one\n\n{kim}two")),
            ["Sam: one", "Kim: two"]
        );
        assert_eq!(
            texts(&format!("{LEFT_OVER}\none\n\n[cron:1 news] Sum up.")),
            ["one"]
        );
        assert_eq!(texts(&format!("{LEFT_OVER}\none\n\ntwo")), ["one\n\ntwo"]);
        let queue =
            format!("{QUEUE}\n\n---\nQueued #1 (from Sam)\none\n\n---\nQueued #2 (from Kim)\ntwo");
        assert_eq!(by_sender(&queue), ["Sam: one", "Kim: two"]);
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
