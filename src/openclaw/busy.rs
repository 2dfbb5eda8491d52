//! Decides whether a turn may be in flight. A transcript replaced during a turn loses the reply.
use std::time::Duration;

use super::{gateway::Gateway, store::Entry};
use crate::{
    support::time::{HOUR, MINUTE, Time},
    transcript::{Source, Transcript},
};

/// A turn writes a little before its status says `running` and a little after it says `done`.
/// This leaves a margin, and still fits between the runs of a job that fires every minute.
pub const QUIET_PERIOD: Duration = Duration::from_secs(2);

/// What a store shows of a session at one moment.
#[derive(Default)]
pub struct Activity {
    pub changed: Time,
    /// Where the store keeps that apart from `changed`.
    pub rewritten: Time,
    pub entries: Vec<Entry>,
    /// A sign that needs no weighing, such as a live lock.
    pub held: Option<&'static str>,
}

impl Activity {
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.entries
            .iter()
            .map(|entry| entry.key.as_str())
            .filter(|key| !key.is_empty())
    }
}

/// How a transcript ends.
#[derive(Debug, Clone, Copy, Default)]
pub struct Tail {
    is_open: bool,
    /// A job or a heartbeat began the last turn. Unlike a chat's, it is marked done before its last write.
    is_scheduled: bool,
    at: Time,
}

impl Tail {
    pub fn of(transcript: &Transcript) -> Self {
        // A log without a header is not one that a gateway writes to.
        let last = transcript
            .records
            .iter()
            .rfind(|record| record.is_message() && !record.is_side)
            .filter(|_| transcript.has_header());
        let is_scheduled = transcript
            .tally
            .sources
            .last()
            .is_some_and(|(_, source)| *source != Source::Chat);
        last.map_or_else(Self::default, |record| Self {
            is_open: record.leaves_turn_open(),
            is_scheduled,
            at: record.at,
        })
    }
}

/// A crash leaves the same signs as a turn, so they expire.
pub fn is_recent(sign: Time, gateway: &Gateway, now: Time) -> bool {
    now.since(sign) < HOUR && gateway.started.is_none_or(|started| sign >= started)
}

/// Why the session counts as busy, if it does.
pub fn reason(
    activity: &Activity,
    tail: Tail,
    gateway: &Gateway,
    now: Time,
) -> Option<&'static str> {
    let is_recent = |sign| is_recent(sign, gateway, now);
    let has_ended = |entry: &Entry| !entry.is_running && entry.ended >= activity.changed;
    if activity.held.is_some() {
        activity.held
    } else if gateway.holds_state && now.since(activity.rewritten) < QUIET_PERIOD {
        // Each rewrite is a small risk to a turn that starts at that very moment, so they do not come in bursts.
        Some("it was rewritten a moment ago")
    } else if !gateway.holds_state
        && activity
            .entries
            .iter()
            .any(|entry| entry.owes_reply && is_recent(entry.updated))
    {
        Some("a reply is on its way")
    } else if tail.is_scheduled
        && activity
            .entries
            .iter()
            .any(|entry| now.since(entry.ended) < QUIET_PERIOD)
    {
        Some("a scheduled turn ended a moment ago")
    } else if tail.is_open && is_recent(activity.changed) && !activity.entries.iter().any(has_ended)
    {
        Some("its last turn has no answer yet")
    } else if activity.entries.iter().any(|entry| {
        entry.is_running
            && is_recent(activity.changed.max(entry.started))
            && !has_replied(entry, tail, now)
    }) {
        Some("a turn is running")
    } else {
        None
    }
}

/// A job that timed out leaves `running` behind its closing message. Counters follow a reply within moments.
fn has_replied(entry: &Entry, tail: Tail, now: Time) -> bool {
    !tail.is_open
        && entry
            .started
            .known()
            .is_some_and(|started| tail.at >= started)
        && now.since(tail.at) > MINUTE
}
