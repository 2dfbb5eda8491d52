//! Reads one session for the checks. Only its figures and faults are kept.
use std::collections::BTreeMap;

use super::{
    cache::{CacheMisses, PastRequests},
    waste::Waste,
};
use crate::{
    config::policy::{Rule, Tier},
    openclaw::{
        busy::{Activity, Tail},
        select::Selected,
        store::Session,
    },
    plan::cleanup::{self, Policy, Request},
    stats::Vitals,
    support::{error::Result, json::Object, mask, time::Time},
    transcript::{
        Branch, Role, Source, Transcript,
        damage::{
            self, Fault,
            failure::{self, FailedTurns, ModelReply},
            refusal::Refusal,
            summary::{self, Unsummarized},
        },
    },
};

pub struct Examined<'a> {
    pub selected: Selected<'a>,
    pub session: &'a Session,
    pub vitals: Vitals,
    pub faults: Vec<Fault>,
    pub failing: Option<Box<Failing>>,
    pub last_answer: Option<ModelReply>,
    /// The tokens of the huge messages that people have pasted, where those are most of the context.
    pub pasted_tokens: u64,
    /// The tier by which a cleanup with no rule given would change it.
    pub cleanup_tier: Option<Tier>,
    pub forgotten: Option<Unsummarized>,
    pub cache_misses: Option<Box<CacheMisses>>,
    pub waste: Option<Box<Waste>>,
    /// How many of each kind, such as `GitHub token`.
    pub secrets: BTreeMap<&'static str, usize>,
}

pub struct Failing {
    pub turns: FailedTurns,
    pub refusal: Option<Refusal>,
    /// How many of the newest turns hold all that the model has never accepted; `None` where that is all of them.
    pub rewind: Option<usize>,
    /// The job that began every one of the failed turns.
    pub job: Option<String>,
}

impl<'a> Examined<'a> {
    pub fn of(selected: Selected<'a>, past: &PastRequests, now: Time) -> Result<Self> {
        let session = selected.session;
        let bytes = selected.store.read_transcript(session)?;
        let transcript = Transcript::read(&bytes)?;
        let branch = Branch::of(&transcript);
        let mut faults = damage::find(&branch, !session.entries.is_empty());
        if faults.iter().any(|fault| fault.may_be_in_flight) && is_busy(selected, &transcript) {
            faults.retain(|fault| !fault.may_be_in_flight);
        }
        let pasted = damage::pasted_messages(&branch).into_iter();
        Ok(Self {
            selected,
            session,
            vitals: Vitals::of(&branch, session, now),
            faults,
            failing: failing(selected, &branch).map(Box::new),
            last_answer: failure::last_answer(&branch),
            pasted_tokens: pasted
                .map(|index| u64::from(transcript.records[index].tokens))
                .sum(),
            cleanup_tier: cleanup_tier(&selected, &branch),
            forgotten: summary::forgotten(&branch),
            cache_misses: CacheMisses::of(session, &transcript.tally, past).map(Box::new),
            waste: Waste::of(&branch).map(Box::new),
            secrets: secrets_in(&bytes),
        })
    }
}

fn cleanup_tier(selected: &Selected, branch: &Branch) -> Option<Tier> {
    // A size tier nearly always changes something even without shedding, which is the slow part of a plan.
    if let Some(tier) = Policy::of(selected, selected.session.bytes).size_tier {
        let request = Request {
            rule: Rule {
                shed: false,
                ..tier.rule
            },
            is_tier: true,
            ..Request::default()
        };
        if let Ok(Some(_)) = cleanup::plan(branch, request) {
            return Some(tier);
        }
    }
    cleanup::forecast(selected, branch)
}

fn is_busy(selected: Selected, transcript: &Transcript) -> bool {
    let session = selected.session;
    // A store that ocm cannot write to still shows this much.
    let activity = selected.store.activity(session).unwrap_or(Activity {
        changed: session.modified,
        entries: session.entries.clone(),
        ..Activity::default()
    });
    selected
        .inventory
        .ensure_idle(&activity, Tail::of(transcript))
        .is_err()
}

fn failing(selected: Selected, branch: &Branch) -> Option<Failing> {
    let turns = failure::failed_turns(branch, error_in_entry(selected, branch).as_deref())?;
    let questions: Vec<_> = branch
        .context()
        .filter(|&at| branch.record(at).is(Role::User))
        .collect();
    let failed = &questions[questions.partition_point(|&at| at < turns.start)..];
    // The end of the turn before was first sent with the first request that failed.
    let rewind = failed.len() + usize::from(!turns.began_well);
    let tally = &branch.transcript.tally;
    let mut sources = failed
        .iter()
        .map(|&at| tally.source_of(branch.path[at] as u32));
    let job = match sources.next() {
        Some(first @ Source::Cron(job)) if !job.is_empty() && sources.all(|it| it == first) => {
            Some(job.clone())
        }
        _ => None,
    };
    Some(Failing {
        turns,
        refusal: Refusal::of(branch),
        rewind: Some(rewind).filter(|&turns| turns < questions.len()),
        job,
    })
}

/// A turn that fails before the model is called leaves its question in the transcript, and its error in the entry.
fn error_in_entry(selected: Selected, branch: &Branch) -> Option<String> {
    let last = branch.record(branch.messages().next_back()?);
    let listed = selected.session.entries.first()?;
    if !last.is(Role::User) || listed.is_running {
        return None;
    }
    let entry = selected.store.entry(&listed.key).ok()??;
    let entry = Object::parse(&entry)?;
    let status = entry
        .string("status")
        .filter(|it| it == "failed" || it == "timeout")?;
    Some(entry.string("lastRunError").unwrap_or(status).into_owned())
}

fn secrets_in(transcript: &[u8]) -> BTreeMap<&'static str, usize> {
    let found = mask::shaped_secrets(transcript).into_iter();
    let different: foldhash::HashSet<_> =
        found.map(|it| (it.kind, &transcript[it.range])).collect();
    let mut kinds = BTreeMap::new();
    for (kind, _) in different {
        *kinds.entry(kind).or_default() += 1;
    }
    kinds
}
