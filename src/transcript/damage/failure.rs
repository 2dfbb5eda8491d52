//! What became of a chat's newest turns.
use super::class::{ErrorText, FailureClass};
use crate::{
    support::{
        json::{self, Object},
        time::Time,
    },
    transcript::{Branch, Id, Kind, Role},
};

/// The newest turns, all of which failed.
#[derive(Debug, Clone)]
pub struct FailedTurns {
    pub count: usize,
    pub since: Time,
    pub newest: ModelReply,
    pub error: ErrorText,
    /// The position of the first one's question.
    pub start: usize,
    /// The model answered at the start of the first, so it accepted all that came before.
    pub began_well: bool,
}

#[derive(Debug, Clone, Default)]
pub struct ModelReply {
    pub at: Time,
    /// `PROVIDER/MODEL`, where the record names them.
    pub model: Option<String>,
    position: usize,
}

enum Outcome {
    Answered(ModelReply),
    Failed(ModelReply, ErrorText),
}

/// One question and what came of it.
#[derive(Default)]
struct Turn {
    failure: Option<(ModelReply, ErrorText)>,
    has_reply: bool,
    began_well: bool,
}

/// `unrecorded` is the error of a newest turn that ended before it left a reply.
pub fn failed_turns(branch: &Branch, mut unrecorded: Option<&str>) -> Option<FailedTurns> {
    let mut found: Option<FailedTurns> = None;
    let mut turn = Turn::default();
    let mut later_question = Id::ABSENT;
    for position in (0..branch.path.len()).rev() {
        let record = branch.record(position);
        turn.has_reply |= record.is(Role::Assistant);
        match outcome(branch, position) {
            _ if record.kind == Kind::Reset => break,
            Some(Outcome::Answered(_)) if turn.failure.is_none() => break,
            Some(Outcome::Answered(_)) => turn.began_well = true,
            Some(Outcome::Failed(reply, error)) => drop(turn.failure.get_or_insert((reply, error))),
            None => {}
        }
        if !record.is(Role::User) {
            continue;
        }
        let Turn {
            mut failure,
            has_reply,
            began_well,
        } = std::mem::take(&mut turn);
        if let Some(error) = unrecorded.take() {
            failure.get_or_insert((
                ModelReply {
                    at: record.at,
                    model: None,
                    position,
                },
                ErrorText::new(error),
            ));
        }
        let turns = match (failure, &mut found) {
            (Some((newest, error)), _) => found.get_or_insert(FailedTurns {
                count: 0,
                since: record.at,
                newest,
                error,
                start: position,
                began_well,
            }),
            // A cleanup sheds all but the last of like errors.
            (None, Some(turns)) if !has_reply => turns,
            // It is still running, or was stopped.
            (None, _) => continue,
        };
        // 2026.7 stores a question again for each retry.
        let question = sent_at(branch, position);
        turns.count += usize::from(!question.is_set() || question != later_question);
        turns.since = record.at;
        turns.start = position;
        turns.began_well = began_well;
        later_question = question;
    }
    // A compaction since then has dealt with an overflow.
    found.filter(|it| {
        it.error.class() != FailureClass::Overflow || branch.boundary < Some(it.newest.position)
    })
}

/// The newest reply that a model gave.
pub fn last_answer(branch: &Branch) -> Option<ModelReply> {
    let replies = branch.said_by(Role::Assistant).rev();
    let mut replies = replies.filter(|&position| !branch.record(position).is_failed);
    replies.find_map(|position| match outcome(branch, position)? {
        Outcome::Answered(reply) => Some(reply),
        Outcome::Failed(..) => None,
    })
}

/// Whether a reply ended in an error, and not because someone stopped it.
pub fn is_error(branch: &Branch, position: usize) -> bool {
    branch.record(position).is_failed
        && matches!(outcome(branch, position), Some(Outcome::Failed(..)))
}

fn sent_at(branch: &Branch, position: usize) -> Id {
    let stamp = |record: &Object| Some(Id::of(record.object("message")?.get("timestamp")));
    branch
        .transcript
        .inspect(branch.path[position], stamp)
        .unwrap_or_default()
}

fn outcome(branch: &Branch, position: usize) -> Option<Outcome> {
    let record = branch.record(position);
    if !record.is(Role::Assistant) && record.kind != Kind::Setting {
        return None;
    }
    branch.transcript.inspect(branch.path[position], |whole| {
        if record.is(Role::Assistant) {
            return of_reply(
                whole.object("message").as_ref().unwrap_or(whole),
                record.at,
                position,
            );
        }
        if whole.string("customType")? != "openclaw:prompt-error" {
            return None;
        }
        let data = whole.object("data")?;
        let error = ErrorText::new(&data.string("error")?);
        let reply = ModelReply {
            at: record.at,
            model: model_of(&data),
            position,
        };
        (!was_stopped(&error)).then_some(Outcome::Failed(reply, error))
    })
}

fn of_reply(message: &Object, at: Time, position: usize) -> Option<Outcome> {
    let reply = ModelReply {
        at,
        model: model_of(message),
        position,
    };
    let error = ErrorText::new(&message.string("errorMessage").unwrap_or_default());
    match message.string("stopReason").as_deref() {
        Some("error") if was_stopped(&error) => None,
        Some("error") => Some(Outcome::Failed(reply, error)),
        Some("aborted") if error.says(TIMEOUTS) => Some(Outcome::Failed(reply, error)),
        Some("aborted") => None,
        // OpenClaw notes what it has delivered to a chat as a reply of its own.
        _ if message
            .string("provider")
            .is_some_and(|it| it == "openclaw") =>
        {
            None
        }
        _ if is_void(message) => Some(Outcome::Failed(reply, error)),
        _ => Some(Outcome::Answered(reply)),
    }
}

const TIMEOUTS: &[&str] = &["timeout", "timed out"];

fn was_stopped(error: &ErrorText) -> bool {
    error.says(&["aborted", "aborterror"]) && !error.says(TIMEOUTS) && error.status().is_none()
}

/// Some proxies end a request that they refuse as if it had gone well: no content, no id and no tokens.
fn is_void(message: &Object) -> bool {
    let tokens = message
        .object("usage")
        .and_then(|usage| json::number(usage.get("totalTokens")?));
    let content = message.get("content").and_then(json::elements);
    content.is_some_and(|blocks| blocks.is_empty())
        && tokens == Some(0.0)
        && message.get("responseId").is_none()
}

fn model_of(fields: &Object) -> Option<String> {
    Some(format!(
        "{}/{}",
        fields.string("provider")?,
        fields.string("model")?
    ))
}
