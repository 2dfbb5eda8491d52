//! Plans the trim and slim of one transcript, whatever store it came from.
mod check;
mod cut;

use cut::Cut;
use foldhash::HashSet;

use super::{edit::Edit, patch::Patch};
use crate::{
    config::policy::{Rule, Slim},
    support::{
        error::{Problem, Result},
        text::plural,
    },
    transcript::{Branch, End, Form, Id, Kind, Role, Transcript},
};

pub struct Cleanup<'t> {
    pub patch: Patch<'t>,
    before: &'t Branch<'t>,
    is_trim: bool,
    most_messages: Option<usize>,
}

/// `None` where there is nothing to trim or slim.
pub fn plan<'t>(branch: &'t Branch<'t>, rule: Rule) -> Result<Option<Cleanup<'t>>> {
    let transcript = branch.transcript;
    let cut = cut::choose(branch, rule);
    let total = transcript.message_count();
    let drops_branches =
        rule.keep.is_some_and(|keep| total > keep) && total > branch.messages().count();
    refuse_damage(branch, drops_branches && cut.is_none())?;
    // OpenClaw wipes a transcript without an answer.
    let is_trim = cut.is_some() || (drops_branches && is_conversation(branch));

    let mut patch = Patch::of(transcript);
    if is_trim {
        keep_only(branch, &kept_positions(branch, cut), &mut patch);
    }
    for (slim, record) in patch.kept.iter_mut().zip(&transcript.records) {
        if let (Some(slim), Kind::Message(_) | Kind::Insert) = (slim, record.kind) {
            *slim = rule.slim;
        }
    }

    let slimmed = |index| Some(Edit::slim(patch.kept[index]?).apply(transcript.text(index)));
    let first_change = branch
        .context_indices()
        .find(|&index| slimmed(index).is_none_or(|edited| edited.content_slimmed));
    if (0..patch.kept.len())
        .all(|index| slimmed(index).is_some_and(|edited| *edited.text == *transcript.text(index)))
    {
        return Ok(None);
    }
    patch.first_change = first_change;
    Ok(Some(Cleanup {
        patch,
        before: branch,
        is_trim,
        most_messages: cut.and_then(|cut| if cut.exceeds_rule { None } else { rule.keep }),
    }))
}

/// Where the estimate is within the token budget but the provider has `counted` more, the budget shrinks in that proportion.
pub fn calibrated(mut rule: Rule, branch: &Branch) -> Rule {
    let counted = branch.context_tokens();
    let estimated: u64 = branch
        .sent()
        .map(|at| u64::from(branch.record(at).tokens))
        .sum();
    if let Some(budget) = &mut rule.max_tokens
        && (estimated..counted).contains(budget)
    {
        *budget = estimated.saturating_mul(*budget) / counted;
    }
    rule
}

/// Whether the branch starts with a user message and holds an answer.
fn is_conversation(branch: &Branch) -> bool {
    let mut messages = branch.messages().map(|position| branch.record(position));
    messages.next().is_some_and(|first| first.is(Role::User))
        && messages.any(|message| message.is(Role::Assistant))
}

/// A rewrite would make such damage final, where `doctor --fix` can still mend it.
fn refuse_damage(branch: &Branch, drops_all_unreachable: bool) -> Result<()> {
    let transcript = branch.transcript;
    let cause = if transcript.unreadable.len() > transcript.records.len() {
        let message = format!(
            "it is no transcript, or is cut off: line {} and most others are not JSON records",
            transcript.line_at(transcript.unreadable[0].start)
        );
        return Err(Problem::new("", message).hint("look at that line, or put back a whole copy"));
    } else if !transcript.has_header() && transcript.is_linked() && transcript.form == Form::Lines {
        "its first record is not a session header, so OpenClaw would wipe it".to_owned()
    } else if branch.end == End::Cycle {
        format!(
            "the parentId of line {} leads round in a cycle",
            transcript.line_of(branch.path[0])
        )
    } else if drops_all_unreachable && branch.cut_off_messages() > 0 {
        let lost = plural(branch.cut_off_messages(), "message");
        format!(
            "the parent of line {} is missing, which cuts off {lost}",
            transcript.line_of(branch.path[0])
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
fn setting_name(transcript: &Transcript, index: usize) -> Option<[Id; 2]> {
    transcript.inspect(index, |record| {
        match record.string("customType").as_deref() {
            Some("openclaw:prompt-error") => None,
            _ => Some(["type", "customType"].map(|name| Id::of(record.get(name)))),
        }
    })
}

/// Drops all other records, chains these, and points the boundary at the first that was in the context.
fn keep_only(branch: &Branch, positions: &[usize], patch: &mut Patch) {
    let transcript = branch.transcript;
    let header = usize::from(transcript.has_header());
    patch.kept[header..].fill(None);
    let id_of = |index: Option<usize>| {
        index
            .and_then(|index| transcript.field(index, "id"))
            .unwrap_or("null".into())
    };

    let mut previous: Option<usize> = None;
    for &position in positions {
        let index = branch.path[position];
        let record = &transcript.records[index];
        patch.kept[index] = Some(Slim::None);
        let parent = previous.map_or(Id::NULL, |previous| transcript.records[previous].id);
        if record.parent != Id::ABSENT && record.parent != parent {
            patch.record(index).set("parentId", id_of(previous));
        }
        if record.is_side {
            patch.record(index).remove("appendMode");
        }
        if record.can_be_parent() {
            previous = Some(index);
        }
    }

    let Some(boundary) = branch.boundary.map(|position| branch.path[position]) else {
        return;
    };
    let first = positions.partition_point(|&position| position < branch.context_from);
    if transcript.field(boundary, "firstKeptEntryIndex").is_some() {
        patch
            .record(boundary)
            .set("firstKeptEntryIndex", (header + first).to_string());
    }
    let first_with_id = positions[first..]
        .iter()
        .find(|&&position| branch.record(position).id.is_set());
    if let Some(&first) = first_with_id
        && transcript.field(boundary, "firstKeptEntryId").is_some()
    {
        patch
            .record(boundary)
            .set("firstKeptEntryId", id_of(Some(branch.path[first])));
    }
}
