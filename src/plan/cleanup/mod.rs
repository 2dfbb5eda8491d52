//! Plans the trim and slim of one transcript, whatever store it came from.
pub mod check;
pub mod cut;

use std::io;

use cut::Cut;
use foldhash::{HashMap, HashSet};

use super::{
    draft::{Layout, Step},
    edit::Edit,
};
use crate::{
    config::policy::{Rule, Slim},
    support::{
        error::{Problem, Result},
        json::Object,
        text::plural,
    },
    transcript::{Branch, End, Id, Kind, Record, Role, Transcript},
};

pub struct Cleanup<'t> {
    /// The index of the first record that the model will be sent differently, or not at all.
    first_change: Option<usize>,
    links: Links,
    pub(super) before: &'t Branch<'t>,
    pub(super) rule: Rule,
    /// The old index of each new record.
    pub(super) kept: Vec<usize>,
    pub(super) is_trim: bool,
    pub(super) cut: Option<Cut>,
}

/// The edits that chain the kept records anew, by their old index.
type Links = HashMap<usize, Edit>;

impl Cleanup<'_> {
    /// The model will be sent something else, so stored token counts are stale.
    pub fn changes_context(&self) -> bool {
        self.first_change.is_some()
    }

    pub fn write_to(&self, out: &mut dyn io::Write) -> io::Result<()> {
        let transcript = self.before.transcript;
        let step = |&index: &usize| {
            let record = &transcript.records[index];
            let mut edit = self.links.get(&index).cloned().unwrap_or_default();
            if can_slim(record) {
                edit.slim = self.rule.slim;
                self.first_change
                    .inspect(|&first| edit.void_figures(record, index >= first));
            }
            Step {
                edit,
                ..Step::copy(transcript, index)
            }
        };
        Layout::of(transcript).write(self.kept.iter().map(step), out)
    }
}

fn can_slim(record: &Record) -> bool {
    matches!(record.kind, Kind::Message(_) | Kind::Insert)
}

/// `None` where there is nothing to trim or slim.
pub fn plan<'t>(branch: &'t Branch<'t>, rule: Rule) -> Result<Option<Cleanup<'t>>> {
    let transcript = branch.transcript;
    let cut = (rule.keep.is_some() || rule.max_tokens.is_some())
        .then(|| cut::choose(branch, rule))
        .flatten();
    let total = transcript.message_count();
    let sheds_branches =
        rule.keep.is_some_and(|keep| total > keep) && total > branch.messages().count();
    refuse_damage(branch, sheds_branches && cut.is_none())?;
    // OpenClaw wipes a transcript without an answer.
    let is_trim = cut.is_some() || (sheds_branches && is_conversation(branch));
    if !is_trim && rule.slim == Slim::None {
        return Ok(None);
    }

    let (kept, links) = if is_trim {
        let positions = kept_positions(branch, cut);
        let header = transcript.has_header().then_some(0);
        let kept: Vec<_> = header
            .into_iter()
            .chain(positions.iter().map(|&position| branch.path[position]))
            .collect();
        let links = relinked(branch, &positions, &kept);
        (kept, links)
    } else {
        ((0..transcript.records.len()).collect(), Links::default())
    };

    let slimmed = |index: usize| {
        can_slim(&transcript.records[index])
            .then(|| Edit::slim(rule.slim).apply(transcript.text(index)))
    };

    let first_dropped = cut.and_then(|_| {
        let is_kept = flags(&kept, transcript);
        branch
            .context()
            .find(|&position| !is_kept[branch.path[position]])
    });
    let mut kept_context = branch
        .context()
        .filter(|&position| cut.is_none_or(|cut| cut.keeps(position)));
    let first_slimmed = kept_context.find(|&position| {
        slimmed(branch.path[position]).is_some_and(|edited| edited.content_slimmed)
    });
    let first_change = first_dropped
        .into_iter()
        .chain(first_slimmed)
        .map(|position| branch.path[position])
        .min();
    let is_slimmed = |&index: &usize| {
        slimmed(index).is_some_and(|edited| *edited.text != *transcript.text(index))
    };
    if !is_trim && first_change.is_none() && !kept.iter().any(is_slimmed) {
        return Ok(None);
    }

    Ok(Some(Cleanup {
        first_change,
        links,
        before: branch,
        rule,
        kept,
        is_trim,
        cut,
    }))
}

/// Where the estimate is within the token budget but the provider has `counted` more, the budget shrinks in that proportion.
pub fn calibrated(rule: Rule, branch: &Branch, counted: impl FnOnce() -> u64) -> Rule {
    let Some(budget) = rule.max_tokens else {
        return rule;
    };
    let (estimated, counted) = (branch.context_tokens(), counted());
    let is_underestimated = estimated <= budget && budget < counted;
    Rule {
        max_tokens: Some(if is_underestimated {
            estimated.saturating_mul(budget) / counted
        } else {
            budget
        }),
        ..rule
    }
}

/// For each record of the transcript, whether it is among `indices`.
pub(super) fn flags(indices: &[usize], transcript: &Transcript) -> Vec<bool> {
    let mut flags = vec![false; transcript.records.len()];
    indices.iter().for_each(|&index| flags[index] = true);
    flags
}

/// Whether the branch starts with a user message and holds an answer.
pub(super) fn is_conversation(branch: &Branch) -> bool {
    let mut messages = branch.messages().map(|position| branch.record(position));
    messages.next().is_some_and(|first| first.is(Role::User))
        && messages.any(|message| message.is(Role::Assistant))
}

/// A rewrite would make such damage final, where `doctor --fix` can still mend it.
fn refuse_damage(branch: &Branch, drops_all_unreachable: bool) -> Result<()> {
    let transcript = branch.transcript;
    let first_line = || {
        branch
            .path
            .first()
            .map_or(1, |&index| transcript.line_of(index))
    };
    let cause = if transcript.unreadable.len() > transcript.records.len() {
        let message = format!(
            "it is no transcript, or is cut off: line {} and most others are not JSON records",
            transcript.line_at(transcript.unreadable[0].start)
        );
        return Err(Problem::new("", message).hint("look at that line, or put back a whole copy"));
    } else if !transcript.has_header()
        && transcript.is_linked()
        && transcript.form == crate::transcript::Form::Lines
    {
        "its first record is not a session header, so OpenClaw would wipe it".to_owned()
    } else if branch.end == End::Cycle {
        format!(
            "the parentId of line {} leads round in a cycle",
            first_line()
        )
    } else if drops_all_unreachable && branch.cut_off_messages() > 0 {
        let lost = plural(branch.cut_off_messages(), "message");
        format!(
            "the parent of line {} is missing, which cuts off {lost}",
            first_line()
        )
    } else {
        return Ok(());
    };
    Err(Problem::new("", cause).hint("mend it first with `ocm doctor --fix`"))
}

/// What the cut keeps, and before it the bookkeeping that is still in force.
fn kept_positions(branch: &Branch, cut: Option<Cut>) -> Vec<usize> {
    let Some(cut) = cut else {
        return (0..branch.path.len()).collect();
    };
    let mut settings_seen = HashSet::default();
    let first_message = branch.messages().next().unwrap_or(0);
    let mut kept: Vec<_> = (0..branch.path.len())
        .rev()
        .filter(|&position| match branch.record(position).kind {
            Kind::Compaction => branch.boundary == Some(position),
            // A reset is only needed to hold back what is kept from before it.
            Kind::Reset => {
                position > cut.opener && (position >= cut.from || branch.boundary == Some(position))
            }
            Kind::Setting => {
                let name = setting_name(branch.transcript, branch.path[position]);
                name.is_some_and(|name| settings_seen.insert(name)) || position >= cut.from
            }
            Kind::SystemPrompt => position < first_message || position >= cut.from,
            _ => cut.keeps(position),
        })
        .collect();
    kept.reverse();
    kept
}

/// What a record sets; `None` for one that only logs an event.
fn setting_name(transcript: &Transcript, index: usize) -> Option<(Id, Id)> {
    let name = |record: &Object| (Id::of(record.get("type")), Id::of(record.get("customType")));
    transcript.inspect(index, |record| {
        (record.string("customType").as_deref() != Some("openclaw:prompt-error"))
            .then(|| name(record))
    })
}

/// Chains the kept records, and points the boundary at the first that was in the context.
fn relinked(branch: &Branch, positions: &[usize], kept: &[usize]) -> Links {
    let transcript = branch.transcript;
    let mut links = Links::default();
    let mut set =
        |index: usize, name, json| links.entry(index).or_default().fields.push((name, json));
    let id_of = |index: usize| {
        transcript
            .field(index, "id")
            .unwrap_or_else(|| "null".into())
    };
    let offset = kept.len() - positions.len();

    let mut previous = None;
    for &index in &kept[offset..] {
        let record = &transcript.records[index];
        let parent = previous.map_or(Id::NULL, |previous: usize| transcript.records[previous].id);
        if record.parent != Id::ABSENT && record.parent != parent {
            set(
                index,
                "parentId",
                Some(previous.map_or("null".into(), id_of)),
            );
        }
        if record.is_side {
            set(index, "appendMode", None);
        }
        if record.can_be_parent() {
            previous = Some(index);
        }
    }

    if let Some(boundary) = branch
        .boundary
        .and_then(|boundary| positions.binary_search(&boundary).ok())
    {
        let first = offset + positions.partition_point(|&position| position < branch.context_from);
        let index = kept[offset + boundary];
        if transcript.field(index, "firstKeptEntryIndex").is_some() {
            set(index, "firstKeptEntryIndex", Some(first.to_string()));
        }
        let first_with_id = kept[first..]
            .iter()
            .find(|&&index| transcript.records[index].id.is_set());
        if let Some(&first) =
            first_with_id.filter(|_| transcript.field(index, "firstKeptEntryId").is_some())
        {
            set(index, "firstKeptEntryId", Some(id_of(first)));
        }
    }
    links
}
