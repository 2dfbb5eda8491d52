//! A conversation as a chat on a terminal, and as Markdown anywhere else.
use std::{
    borrow::Cow,
    io::{self, Write},
};

use foldhash::HashSet;
use serde::{Serialize, Serializer};

use super::{
    BOLD, DIM, GREEN, Report, YELLOW,
    markdown::{self, escaped},
    paint,
    search::{HISTORY_NOTICE, notice, speaker},
};
use crate::{
    cli::search::ReadArgs,
    search::{
        copies::Conversation,
        message::Speaker,
        view::{Message, View},
    },
    support::{env::Env, error::Problem, mask, text::printable, time::Time},
};

const FOLDED_CHARS: usize = 100;

#[derive(Serialize)]
pub struct ShowReport<'a> {
    #[serde(skip)]
    pub title: &'a str,
    #[serde(
        rename = "notice",
        serialize_with = "notice",
        skip_serializing_if = "std::ops::Not::not"
    )]
    pub is_for_an_agent: bool,
    #[serde(serialize_with = "rows")]
    pub messages: Vec<Shown<'a>>,
    pub errors: Vec<Problem>,
}

pub struct Shown<'a> {
    pub message: &'a Message,
    /// `--around` names it.
    pub is_wanted: bool,
    begins_context: bool,
    /// It lies among the context's messages, but was rewound or shed.
    is_taken_out: bool,
    pub session: &'a str,
    pub view: &'a View,
    flags: &'a ReadArgs,
}

fn rows<S: Serializer>(messages: &[Shown], serializer: S) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct Row<'a> {
        id: &'a str,
        time: Option<Time>,
        role: Speaker,
        sender: Option<&'a str>,
        text: Cow<'a, str>,
        in_context: bool,
        excerpt: bool,
        session: &'a str,
    }
    serializer.collect_seq(
        messages
            .iter()
            .filter(|shown| shown.is_a_message())
            .map(|shown| {
                let Shown { message, view, .. } = shown;
                Row {
                    id: &message.id,
                    time: message.time.known(),
                    role: message.role,
                    sender: shown.sender(),
                    text: shown.masked(if shown.flags.tools {
                        view.text(message)
                    } else {
                        view.said(message)
                    }),
                    in_context: message.in_context,
                    excerpt: message.is_excerpt,
                    session: shown.session,
                }
            }),
    )
}

impl<'a> Shown<'a> {
    /// A session that continues another starts with copies of its messages. Those are shown where they are newest.
    pub fn all(
        conversations: &[&'a Conversation],
        views: &'a [View],
        flags: &'a ReadArgs,
    ) -> Vec<Self> {
        let mut all = Vec::new();
        let mut later = HashSet::default();
        for (conversation, view) in conversations.iter().zip(views).rev() {
            let identity =
                |message: &'a Message| (&message.id, message.time, view.text(message).len());
            let first_in_context = view.messages.iter().position(|message| message.in_context);
            for (at, message) in view.messages.iter().enumerate().rev() {
                if !later.contains(&identity(message)) {
                    all.push(Self {
                        message,
                        is_wanted: false,
                        begins_context: first_in_context == Some(at),
                        is_taken_out: !message.in_context
                            && first_in_context.is_some_and(|first| first < at),
                        session: &conversation.id,
                        view,
                        flags,
                    });
                }
            }
            if views.len() > 1 {
                later.extend(view.messages.iter().map(identity));
            }
        }
        all.reverse();
        all
    }

    /// Not just folded tool traffic, or the mark of a reset.
    pub fn is_a_message(&self) -> bool {
        self.message.role != Speaker::Reset
            && (self.flags.tools || !self.view.said(self.message).is_empty())
    }

    fn sender(&self) -> Option<&str> {
        if self.message.is_prompt {
            Some("OpenClaw")
        } else {
            self.message.sender.as_deref()
        }
    }

    fn masked<'t>(&self, text: &'t str) -> Cow<'t, str> {
        if self.flags.reveal {
            text.into()
        } else {
            mask::masked(text)
        }
    }

    fn write(&self, page: &mut Page) -> io::Result<()> {
        let message = self.message;
        let said = self.masked(self.view.said(message));
        let traffic = self.masked(self.view.traffic(message));
        if message.is_prompt && !self.flags.tools {
            return page.folded("OpenClaw:", &said);
        }
        if self.is_a_message() {
            let mut speaker = if message.is_prompt {
                "OpenClaw".into()
            } else {
                speaker(message.role, self.sender())
            };
            if message.is_excerpt {
                speaker += ", as the digest quotes it";
            } else if self.is_taken_out {
                speaker += ", taken out";
            }
            page.heading(&speaker, message.time, self.is_wanted)?;
            page.quoted(&said)?;
        }
        match message.role {
            _ if self.flags.tools => page.fenced(&traffic),
            Speaker::ToolResult => page.folded("←", &traffic),
            _ => traffic.lines().try_for_each(|call| page.folded("→", call)),
        }
    }
}

struct Page<'o> {
    out: &'o mut dyn Write,
    /// `None` for Markdown.
    columns: Option<usize>,
    is_in_list: bool,
}

impl Page<'_> {
    fn divider(&mut self, text: &str) -> io::Result<()> {
        self.is_in_list = false;
        match self.columns {
            Some(_) => writeln!(self.out, "\n{}", paint(GREEN, &format!("── {text} ──"))),
            None => writeln!(self.out, "\n## {}", escaped(&printable(text))),
        }
    }

    fn heading(&mut self, speaker: &str, time: Time, is_wanted: bool) -> io::Result<()> {
        self.is_in_list = false;
        let time = time.known().map(Time::minute).unwrap_or_default();
        let mark = if is_wanted { "  ◀" } else { "" };
        let heading = match self.columns {
            Some(_) if is_wanted => format!("{}  {time}{mark}", paint(YELLOW.bold(), speaker)),
            Some(_) => format!("{}  {}", paint(BOLD, speaker), paint(DIM, &time)),
            None => format!("**{}** {time}{mark}", escaped(&printable(speaker))),
        };
        writeln!(self.out, "\n{}", heading.trim_end())
    }

    fn quoted(&mut self, text: &str) -> io::Result<()> {
        let Some(columns) = self.columns else {
            return markdown::write_quoted(self.out, text);
        };
        let options = textwrap::Options::new(columns)
            .initial_indent("  ")
            .subsequent_indent("  ");
        markdown::lines(text).try_for_each(|line| {
            writeln!(self.out, "{}", textwrap::fill(&line, &options).trim_end())
        })
    }

    fn fenced(&mut self, text: &str) -> io::Result<()> {
        match self.columns {
            _ if text.is_empty() => Ok(()),
            Some(_) => markdown::lines(text)
                .try_for_each(|line| writeln!(self.out, "  {}", paint(DIM, &line))),
            None => markdown::write_fenced(self.out, text),
        }
    }

    fn folded(&mut self, label: &str, text: &str) -> io::Result<()> {
        let room = self
            .columns
            .map_or(FOLDED_CHARS, |columns| columns.saturating_sub(4).max(20));
        let words: Vec<_> = [label]
            .into_iter()
            .chain(text.split_whitespace())
            .take(room)
            .collect();
        let mut line = printable(&words.join(" ")).into_owned();
        let mut width = 0;
        if let Some((end, _)) = line.char_indices().find(|(_, c)| {
            width += unicode_width::UnicodeWidthChar::width(*c).unwrap_or(0);
            width > room
        }) {
            line.replace_range(end.., "…");
        }
        if self.columns.is_some() {
            return writeln!(self.out, "  {}", paint(DIM, &line));
        }
        if !std::mem::replace(&mut self.is_in_list, true) {
            writeln!(self.out)?;
        }
        writeln!(self.out, "- {}", escaped(&line))
    }
}

impl Report for ShowReport<'_> {
    fn errors(&self) -> &[Problem] {
        &self.errors
    }

    fn render(&self, out: &mut dyn Write, env: &Env) -> io::Result<()> {
        match env.columns {
            Some(_) => writeln!(out, "{}", paint(BOLD, self.title))?,
            None => writeln!(out, "# {}", escaped(&printable(self.title)))?,
        }
        if self.messages.is_empty() {
            return writeln!(out, "\nNo messages.");
        }
        if self.is_for_an_agent {
            writeln!(out, "\n{HISTORY_NOTICE}")?;
        }
        let mut page = Page {
            out,
            columns: env.columns,
            is_in_list: false,
        };
        let mut session = self.messages[0].session;
        for shown in &self.messages {
            if std::mem::replace(&mut session, shown.session) != shown.session {
                page.divider(&format!("Session {session}"))?;
            }
            if shown.begins_context {
                page.divider("The context begins here")?;
            }
            match shown.message.role {
                Speaker::Reset => page.divider("The chat was reset")?,
                _ => shown.write(&mut page)?,
            }
        }
        Ok(())
    }
}
