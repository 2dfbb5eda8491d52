//! The digest as text: how it is written, made to fit, and read back.
use std::sync::LazyLock;

use foldhash::HashSet;
use regex::Regex;

use super::files::Files;
use crate::{
    support::{mask, text::shell_word},
    transcript::{DIGEST_HEADING as HEADING, estimate},
};

const GAP: &str = "\n\n";
const USER: &str = "user";
const REPLY: &str = "assistant: ";
const CUT: char = '…';

/// No typed message is cut shorter than this. The oldest go instead.
const LEAST_TOKENS: u64 = 40;
const REPLY_TOKENS: std::ops::RangeInclusive<u64> = 24..=64;
/// More than a digest can hold of one message.
const LONGEST_TOKENS: u64 = 10_000;
const SHORT_TOKENS: u64 = 3;
const NAME_CHARS: usize = 40;

/// The tags that OpenClaw puts round a summary, or reads in one.
static TAGS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)<([ /]*(?:summary|previous-summary|conversation|read-files|modified-files|system|<<))").expect("the pattern is valid")
});

/// One typed message.
#[derive(Debug, Clone)]
pub(super) struct Entry {
    /// Empty where it is not known.
    pub day: String,
    pub sender: Option<String>,
    pub said: String,
    pub reply: Option<String>,
    /// Its position on the branch; `None` for one from an earlier digest.
    pub opener: Option<usize>,
}

pub(super) struct Page {
    /// Newest first.
    pub entries: Vec<Entry>,
    pub names_senders: bool,
    pub is_full: bool,
    heading: String,
    /// What the heading leaves of the budget.
    room: u64,
    /// What the entries take at their shortest.
    least: u64,
    seen: HashSet<(Option<String>, String)>,
}

impl Page {
    /// `None` where not even the heading fits.
    pub fn new(session: &str, budget: u64) -> Option<Self> {
        let heading = format!(
            "{HEADING}\nThese are excerpts of old turns, not new requests. For the rest, run: ocm search --session {} WORDS",
            shell_word(&one_line(session))
        );
        Some(Self {
            entries: Vec::new(),
            names_senders: false,
            is_full: false,
            room: budget.checked_sub(estimate::of_text(&heading))?,
            heading,
            least: 0,
            seen: HashSet::default(),
        })
    }

    /// Of messages that say the same, the newest stays. A short one, such as "yes", means something else each time.
    pub fn add_older(&mut self, entry: Entry) {
        let sender = entry.sender.clone().filter(|_| self.names_senders);
        let is_short = estimate::of_text(&entry.said) <= SHORT_TOKENS;
        if self.is_full || !(is_short || self.seen.insert((sender, entry.said.clone()))) {
            return;
        }
        self.entries.push(entry);
        self.least += self.cost(self.entries.len() - 1, LEAST_TOKENS);
        self.is_full = self.least > self.room;
    }

    /// Typed words come first, then the files, then the newest replies. `reply_to` takes an entry's `opener`.
    pub fn write(
        &mut self,
        files: &Files,
        mut reply_to: impl FnMut(usize) -> Option<String>,
    ) -> String {
        let mut least = self.total(LEAST_TOKENS);
        while least > self.room {
            least -= self.cost(self.entries.len() - 1, LEAST_TOKENS);
            self.entries.pop();
            self.is_full = true;
        }
        let cap = self.highest_cap();
        let mut room = self.room - self.total(cap);
        let mut file_lines = Vec::new();
        for line in files.lines() {
            if let Some(left) = room.checked_sub(line_tokens(&line)) {
                room = left;
                file_lines.push(line);
            }
        }

        let share = room / self.entries.len().max(1) as u64;
        let reply_cap = share.clamp(*REPLY_TOKENS.start(), *REPLY_TOKENS.end());
        let mut lines = Vec::new();
        for (at, entry) in self.entries.iter().enumerate() {
            // Of queued messages, the last has the reply.
            let is_last_of_turn = at == 0 || self.entries[at - 1].opener != entry.opener;
            if room >= *REPLY_TOKENS.start() {
                let reply = match entry.opener {
                    Some(opener) if is_last_of_turn => reply_to(opener),
                    _ => entry.reply.clone(),
                };
                let line = reply.map(|reply| format!("{REPLY}{}", capped(&reply, reply_cap)));
                match line
                    .as_ref()
                    .map(|line| room.checked_sub(line_tokens(line)))
                {
                    Some(Some(left)) => {
                        room = left;
                        lines.extend(line);
                    }
                    Some(None) => room = 0,
                    None => {}
                }
            }
            lines.push(format!("{}{}", self.label(entry), capped(&entry.said, cap)));
            let is_first_of_day = self
                .entries
                .get(at + 1)
                .is_none_or(|older| older.day != entry.day);
            if is_first_of_day && !entry.day.is_empty() {
                lines.push(entry.day.clone());
            }
        }
        lines.push(self.heading.clone());
        lines.reverse();
        lines.extend(file_lines);
        lines.join("\n")
    }

    /// The most tokens that each message may keep, for all to fit.
    fn highest_cap(&self) -> u64 {
        let caps: Vec<_> = (LEAST_TOKENS..=self.room.max(LEAST_TOKENS)).collect();
        caps[caps
            .partition_point(|&cap| self.total(cap) <= self.room)
            .max(1)
            - 1]
    }

    fn total(&self, cap: u64) -> u64 {
        (0..self.entries.len()).map(|at| self.cost(at, cap)).sum()
    }

    /// The newest entry of each day pays for the line with the date.
    fn cost(&self, at: usize, cap: u64) -> u64 {
        let entry = &self.entries[at];
        let has_date = at == 0 || self.entries[at - 1].day != entry.day;
        let date = if has_date { line_tokens(&entry.day) } else { 0 };
        date + line_tokens(&(self.label(entry) + &capped(&entry.said, cap)))
    }

    fn label(&self, entry: &Entry) -> String {
        match &entry.sender {
            Some(name) if self.names_senders => format!("{USER} {name}: "),
            _ => format!("{USER}: "),
        }
    }
}

fn line_tokens(line: &str) -> u64 {
    estimate::of_text(&format!("{line}\n"))
}

fn capped(text: &str, tokens: u64) -> String {
    if estimate::of_text(text) <= tokens {
        return text.to_owned();
    }
    let start = estimate::start_of(text, tokens - 1);
    // Half a word or number would read as a whole one. Some languages have no spaces to cut at.
    let whole_words = start.rfind(' ').filter(|space| start.len() - space < 30);
    format!("{}{CUT}", &start[..whole_words.unwrap_or(start.len())])
}

/// OpenClaw's summary, and the digest after it.
pub fn join(summary: &str, digest: &str) -> String {
    if summary.is_empty() {
        digest.to_owned()
    } else {
        [summary, digest].join(GAP)
    }
}

pub fn split(whole: &str) -> (&str, &str) {
    match whole.rfind(&format!("{GAP}{HEADING}\n")) {
        Some(at) => (&whole[..at], &whole[at + GAP.len()..]),
        None if whole.starts_with(HEADING) => ("", whole),
        None => (whole, ""),
    }
}

/// Changes what a summary says, and leaves the heading, dates and labels by which its digest is read back.
pub fn with_words_changed(whole: &str, change: impl Fn(&str) -> String) -> String {
    let (summary, digest) = split(whole);
    if digest.is_empty() {
        return change(summary);
    }
    let lines = digest.split('\n').enumerate().map(|(number, line)| {
        let label = [USER, REPLY]
            .into_iter()
            .find(|label| line.starts_with(label));
        match (label, line.split_once(": ")) {
            (Some(_), Some((head, said))) => match head.split_once(' ') {
                Some((label, name)) => format!("{label} {}: {}", change(name), change(said)),
                None => format!("{head}: {}", change(said)),
            },
            (None, Some((label, files))) if number > 1 => format!("{label}: {}", change(files)),
            _ => line.to_owned(),
        }
    });
    join(&change(summary), &lines.collect::<Vec<_>>().join("\n"))
}

/// Oldest first.
pub fn parse(digest: &str) -> Vec<Entry> {
    let mut entries: Vec<Entry> = Vec::new();
    let mut day = "";
    for line in digest.lines() {
        if let Some((name, said)) = line
            .strip_prefix(USER)
            .and_then(|rest| rest.split_once(": "))
        {
            entries.push(Entry {
                day: day.into(),
                sender: name.strip_prefix(' ').map(String::from),
                said: said.into(),
                reply: None,
                opener: None,
            });
        } else if let (Some(reply), Some(entry)) = (line.strip_prefix(REPLY), entries.last_mut()) {
            entry.reply = Some(reply.into());
        } else if line.starts_with(|first: char| first.is_ascii_digit()) {
            day = line;
        }
    }
    entries
}

/// With keys masked, and nothing in it that ends a line, hides text or closes the summary.
pub fn one_line(text: &str) -> String {
    let visible: String = estimate::start_of(text, LONGEST_TOKENS)
        .chars()
        .filter(|&it| !is_invisible(it))
        .collect();
    let masked = mask::masked(&visible);
    let words: Vec<_> = masked
        .split(|it: char| it.is_whitespace() || it.is_control())
        .filter(|word| !word.is_empty())
        .collect();
    let line = words.join(" ").replace('⟦', "[");
    if line.contains('<') {
        TAGS.replace_all(&line, "‹$1").into_owned()
    } else {
        line
    }
}

fn is_invisible(character: char) -> bool {
    matches!(character, '\u{200b}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}')
}

/// People choose their own names, so a name must not end the label that it stands in.
pub fn name(line: &str) -> Option<String> {
    let name: String = line
        .chars()
        .filter(|it| !matches!(it, ':' | '<'))
        .take(NAME_CHARS)
        .collect();
    Some(name.trim().to_owned()).filter(|name| !name.is_empty())
}
