//! The words by which OpenClaw's own lines are known.
//!
//! Before 2026.9 only the wording shows them, so these lists are those of 2026.2 to 2026.9.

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
    "Agent-to-agent announce",
    "Continue where you left off. The previous",
    "[System] Your previous turn was interrupted",
    "[Queue overflow] Dropped ",
    "You are running a boot check.",
];

/// The same, but these never come with a sender.
const JOB_PROMPTS: &[&str] = &["[cron:", "A background task \"", "A subagent task \""];

/// What follows this line in the prompt of a reset was typed after the command.
pub const RESET_NOTE: &str = "User note for this reset turn (";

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
    ("[User sent media without caption]", ""),
];

/// What opens text from elsewhere at the start of a line, and what closes it.
pub const QUOTES: [(&str, &str); 11] = [
    (EXTERNAL, "<<<END_EXTERNAL"),
    ("<<<BEGIN_OPENCLAW_INTERNAL", "<<<END_OPENCLAW_INTERNAL"),
    ("<file name=\"", "</file>"),
    ("<relevant-memories>", "</relevant-memories>"),
    (RECALLED, "</active_memory_plugin>"),
    ("[Replying to ", "[/Replying]"),
    (REPLIED_TO, "\"]"),
    ("[Thread history]", "[/Thread history]"),
    ("[Quoting ", "[/Quoting]"),
    ("[Chat messages since your last", "[Current message"),
    ("[Recent chat messages", "[Current message"),
];

/// These can also follow other text on their line.
pub const INLINE_QUOTES: [&str; 2] = [EXTERNAL, REPLIED_TO];
const REPLIED_TO: &str = "[Replying to: \"";
const EXTERNAL: &str = "<<<EXTERNAL_UNTRUSTED_CONTENT";
pub const RECALLED: &str = "<active_memory_plugin>";
pub const QUEUE: &str = "[Queued messages while agent was busy]";

/// After it come a message that got no turn of its own, a blank line, and the next message.
pub const LEFT_OVER: &str =
    "[Queued user message that arrived while the previous turn was still active]";

/// From 2026.8 on, it ends the heading of each block of metadata.
pub const CONTEXT_MARK: &str = "⟦openclaw:ctx⟧";

pub fn is_prompt(line: &str, has_sender: bool) -> bool {
    let starts_with_any = |starts: &[&str]| starts.iter().any(|start| line.starts_with(start));
    starts_with_any(PROMPTS) || (!has_sender && starts_with_any(JOB_PROMPTS))
}

pub fn is_envelope(line: &str) -> bool {
    ENVELOPES
        .iter()
        .any(|(start, end)| line.starts_with(start) && line.ends_with(end))
}

/// A job's or heartbeat's own wording ends in `Current time: Saturday, January 2nd, 2027 - 7:19 AM (UTC)`.
pub fn tells_time(line: &str, following: &str) -> bool {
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

pub fn is_heading(line: &str, is_fenced: bool) -> bool {
    const OF_PLAIN_TEXT: [&str; 3] = ["for context", "nearest first", "chronological"];
    let remark = line
        .strip_suffix("):")
        .and_then(|it| it.split_once("(untrusted, "));
    line.ends_with("(untrusted metadata):")
        || remark.is_some_and(|(_, it)| {
            is_fenced || OF_PLAIN_TEXT.iter().any(|known| it.starts_with(known))
        })
        || (line.starts_with("[Thread ") && line.ends_with("for context]"))
}

/// Whether OpenClaw begins a message with such a line.
pub fn starts_a_message(line: &str) -> bool {
    without_stamp(line) != line
        || is_heading(line, false)
        || line.ends_with(CONTEXT_MARK)
        || is_prompt(line, false)
}

/// Of a line such as `Queued #1 (from Sam)`.
pub fn queued_sender(line: &str) -> Option<&str> {
    line.split_once(" (from ")?.1.strip_suffix(')')
}

/// Memory plugins put what they recall first, in a tag such as `<memory-context>`.
pub fn is_tag_of_recall(tag: &str) -> bool {
    tag.contains("memor") && tag.contains(['-', '_'])
}

pub fn event_text(line: &str) -> Option<&str> {
    let line = without_stamp(line);
    line.strip_prefix("System:")
        .or_else(|| line.strip_prefix("System (untrusted):"))
}

/// Of a heading such as `[Image]` or `[Audio 1/2]`.
pub fn medium(line: &str) -> Option<&str> {
    let heading = without_stamp(line).strip_prefix('[')?.strip_suffix(']')?;
    let name = heading.trim_end_matches(|it| matches!(it, '0'..='9' | '/' | ' '));
    matches!(name, "Image" | "Audio" | "Video").then_some(name)
}

/// Without a leading `<media:image>`.
pub fn without_placeholder(line: &str) -> &str {
    let placeholder = line
        .strip_prefix("<media:")
        .and_then(|it| it.split_once('>'));
    match placeholder {
        Some(("image" | "audio" | "video" | "document" | "sticker" | "attachment", rest)) => rest,
        _ => line,
    }
}

/// Without a stamp such as `[Telegram Sam +2m 2027-01-02 07:19 UTC]`.
pub fn without_stamp(line: &str) -> &str {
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

pub fn opened_tag(line: &str) -> Option<&str> {
    line.strip_prefix('<')?.strip_suffix('>')?.split(' ').next()
}

pub fn closed_tag(line: &str) -> Option<&str> {
    line.strip_prefix("</")?.strip_suffix('>')
}
