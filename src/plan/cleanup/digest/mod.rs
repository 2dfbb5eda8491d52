//! What people typed in the turns that leave the context, kept in a `compaction` record.
//!
//! The model reads that record as a user message. So nothing gets in but typed words, the start of a
//! reply to them and the names of files, and each is one line that cannot pass for anything else.
mod files;
mod quotes;
mod text;

use files::Files;
use foldhash::{HashMap, HashSet};
pub(super) use text::with_words_changed;
use text::{Entry, Page};

use super::{Cleanup, Request, cut::Cut, shed::is_silence};
use crate::{
    plan::{draft::Step, entry},
    support::json::{self, Object},
    transcript::{Branch, Kind, Role, estimate, typed},
};

/// Under 16,000 characters, at which OpenClaw's safeguard mode cuts a summary.
const MOST_TOKENS: u64 = 4_840;
/// In `details`. Only a record that has it is read back as a digest, so no summary can pose as one.
const VERSION_FIELD: &str = "ocmDigest";
/// How many of the kept messages are looked at for other senders.
const KEPT_SENDERS: usize = 50;

#[derive(Debug, Clone, Default)]
pub struct Digest {
    /// Without OpenClaw's own summary.
    pub text: String,
    /// How many typed messages this trim adds.
    pub added: usize,
    /// Older ones did not fit.
    pub is_full: bool,
    /// Of the whole record.
    pub(super) record_tokens: u64,
}

/// The fields of the compaction record.
pub(super) struct Summary {
    pub digest: Digest,
    text: String,
    details: String,
}

impl Summary {
    pub fn write_into(self, record: &mut Step) {
        record.set("summary", json::encode(&self.text));
        record.set("details", self.details);
    }
}

/// The compaction in force.
#[derive(Default)]
struct Earlier {
    /// What OpenClaw wrote.
    summary: String,
    digest: String,
    details: Option<String>,
}

/// Whether a record's summary holds a digest.
pub(super) fn is_in(record: &Object) -> bool {
    record
        .object("details")
        .is_some_and(|details| details.get(VERSION_FIELD) == Some("1"))
}

impl Earlier {
    fn of(record: &[u8]) -> Option<Self> {
        let record = json::readable(record);
        let record = Object::parse(&record)?;
        let summary = record.string("summary")?;
        let details = record.object("details");
        let (summary, digest) = if is_in(&record) {
            text::split(&summary)
        } else {
            (&*summary, "")
        };
        Some(Self {
            summary: summary.into(),
            digest: digest.into(),
            details: details.map(|details| details.text.into()),
        })
    }
}

/// OpenClaw's part of the summary in force.
pub(super) fn own_summary(branch: &Branch) -> String {
    let compaction = branch
        .boundary
        .filter(|&position| branch.in_context(position));
    let earlier =
        compaction.and_then(|position| Earlier::of(branch.transcript.text(branch.path[position])));
    earlier.unwrap_or_default().summary
}

/// Makes the digest for a cut. It reads each message once, however many cuts are tried.
pub(super) struct Digester<'c, 't> {
    cleanup: &'c Cleanup<'t>,
    request: Request<'c>,
    earlier: Earlier,
    /// By position. With whether it came from a group.
    typed: HashMap<usize, Vec<(Entry, bool)>>,
    /// By the position of the turn's user message.
    replies: HashMap<usize, Option<String>>,
}

impl<'c, 't> Digester<'c, 't> {
    pub fn new(cleanup: &'c Cleanup<'t>, request: Request<'c>) -> Self {
        let branch = cleanup.before;
        let compaction = branch
            .boundary
            .filter(|&position| branch.in_context(position));
        let record = compaction.and_then(|position| cleanup.patch.step(branch.path[position]));
        Self {
            cleanup,
            request,
            earlier: record
                .and_then(|step| Earlier::of(&step.text))
                .unwrap_or_default(),
            typed: HashMap::default(),
            replies: HashMap::default(),
        }
    }

    /// `None` where no digest is wanted, none can be written, or the context loses nothing.
    pub fn summary(&mut self, cut: &Cut) -> Option<Summary> {
        let branch = self.cleanup.before;
        let id = self.request.digest_for?;
        let is_reset_later = branch
            .boundary
            .is_some_and(|at| at > cut.first() && branch.record(at).kind == Kind::Reset);
        if !branch.transcript.has_header()
            || is_reset_later
            || !branch.record(cut.first()).is(Role::User)
        {
            return None;
        }
        let cleanup = self.cleanup;
        let leaving = (branch.context_from..cut.from).rev().filter(|&at| {
            branch.record(at).is_message()
                && branch.in_context(at)
                && cleanup.keeps(at)
                && !cut.keeps(at)
        });
        leaving.clone().next()?;

        let budget = self
            .request
            .rule
            .max_tokens
            .map_or(MOST_TOKENS, |most| (most / 2).min(MOST_TOKENS));
        let mut page = Page::new(id, budget)?;
        self.fill(
            &mut page,
            leaving
                .clone()
                .filter(|&at| branch.record(at).is(Role::User)),
            cut,
        );
        let files = Files::of(self.earlier.details.as_deref(), leaving, branch, |path| {
            self.clean(path)
        });
        let text = page.write(&files, |opener| self.reply_to(opener, cut));

        let whole = text::join(&self.earlier.summary, &text);
        let details = entry::updated(self.earlier.details.as_deref().unwrap_or("{}"), |_| {
            let fields = [
                ("readFiles", json::encode(&files.read)),
                ("modifiedFiles", json::encode(&files.changed)),
                (VERSION_FIELD, "1".into()),
            ];
            fields
                .map(|(name, value)| (name.to_owned(), Some(value)))
                .into()
        });
        let digest = Digest {
            text,
            added: page
                .entries
                .iter()
                .filter(|entry| entry.opener.is_some())
                .count(),
            is_full: page.is_full,
            record_tokens: estimate::of_json(json::unquoted(&json::encode(&whole)))
                + estimate::MESSAGE,
        };
        Some(Summary {
            digest,
            text: whole,
            details,
        })
    }

    /// Newest first, until the page is full.
    fn fill(&mut self, page: &mut Page, openers: impl Iterator<Item = usize>, cut: &Cut) {
        let branch = self.cleanup.before;
        let old = text::parse(&self.earlier.digest);
        let mut is_group = old.iter().any(|entry| entry.sender.is_some());
        let mut senders = HashSet::default();
        let kept = (cut.from..branch.path.len()).filter(|&at| branch.record(at).is(Role::User));
        for position in kept.take(KEPT_SENDERS) {
            senders.extend(
                self.typed_at(position)
                    .iter()
                    .filter_map(|(entry, _)| entry.sender.clone()),
            );
        }
        for position in openers {
            for (entry, is_from_group) in self.typed_at(position).iter().rev() {
                is_group |= is_from_group;
                senders.extend(entry.sender.clone());
                page.names_senders = is_group || senders.len() > 1;
                page.add_older(entry.clone());
            }
            if page.is_full {
                return;
            }
        }
        page.names_senders |= is_group;
        for entry in old.into_iter().rev() {
            page.add_older(entry);
        }
    }

    fn typed_at(&mut self, position: usize) -> &[(Entry, bool)] {
        let branch = self.cleanup.before;
        if !self.typed.contains_key(&position) {
            let at = branch.record(position).at;
            let all = typed::of(branch.transcript, branch.path[position]).into_iter();
            let entries = all.map(|typed| {
                let entry = Entry {
                    day: at.known().map(|at| at.day()).unwrap_or_default(),
                    sender: typed.sender.and_then(|name| text::name(&self.clean(&name))),
                    said: self.clean(&typed.text),
                    reply: None,
                    opener: Some(position),
                };
                (entry, typed.is_from_group)
            });
            let entries = entries
                .filter(|(entry, _)| !entry.said.is_empty())
                .collect();
            self.typed.insert(position, entries);
        }
        &self.typed[&position]
    }

    /// The start of the turn's final reply, unless that is still in the context.
    fn reply_to(&mut self, opener: usize, cut: &Cut) -> Option<String> {
        let branch = self.cleanup.before;
        let turn =
            (opener + 1..branch.path.len()).take_while(|&at| !branch.record(at).is(Role::User));
        let last = turn
            .clone()
            .filter(|&at| branch.record(at).is(Role::Assistant) && !branch.record(at).is_failed)
            .last()?;
        if cut.keeps(last) || !branch.in_context(last) {
            return None;
        }
        if !self.replies.contains_key(&opener) {
            let said = branch.transcript.said(branch.path[last]);
            let reply = (!is_silence(&said))
                .then(|| quotes::before_any_quote(branch, opener, turn, &said))
                .map(|start| self.clean(&start))
                .filter(|reply| !reply.is_empty());
            self.replies.insert(opener, reply);
        }
        self.replies[&opener].clone()
    }

    fn clean(&self, text: &str) -> String {
        match self.request.redaction {
            Some(redaction) => text::one_line(&redaction.of_text(text)),
            None => text::one_line(text),
        }
    }
}
