//! Tells a Telegram chat or a webhook what a run did.
//!
//! A message is plain text, holds no token and no conversation, and is sent
//! before the report is printed, so that a failed delivery is among its errors.
mod message;
mod post;
mod sessions;

mod telegram;

pub use message::Message;
use serde::Serialize;

use crate::{
    cli::notify::Notify,
    config::Target,
    env::Env,
    error::{Problem, Result},
    http::Url,
    report::Report,
    secrets::Secrets,
    state::State,
};

/// A report that can be sent.
pub trait Notice: Report {
    /// What changed or needs attention, a line each; empty where nothing does. Errors are added to it.
    fn news(&self) -> Vec<String>;

    fn errors_mut(&mut self) -> &mut Vec<Problem>;
}

/// Each target once, with the state folder whose bot speaks to it.
pub fn targets<'a>(flags: &'a Notify, states: &[&'a State]) -> Vec<(&'a Target, &'a State)> {
    let mut targets: Vec<(&Target, &State)> = Vec::new();
    for &state in states.iter().filter(|_| !flags.no_notify) {
        for target in if flags.notify.is_empty() {
            &state.settings.notify.0
        } else {
            &flags.notify
        } {
            if targets.iter().all(|(known, _)| *known != target) {
                targets.push((target, state));
            }
        }
    }
    targets
}

pub fn deliver(
    target: &Target,
    message: &Message<impl Serialize>,
    state: &State,
    env: &Env,
) -> Result<()> {
    let delivered = match target {
        Target::Telegram(chat) => telegram::send(chat, &message.summary, &Secrets::new(state, env)),
        Target::Webhook(url) => post_to_webhook(url, message),
    };
    delivered.map_err(|problem| Problem {
        message: format!("cannot notify {target}: {}", problem.message),
        ..problem
    })
}

fn post_to_webhook(url: &Url, message: &impl Serialize) -> Result<()> {
    let cause = match post::json(url, message) {
        Ok(reply) if reply.status.is_success() => return Ok(()),
        Ok(reply) => format!("it answered {}", reply.status),
        Err(cause) => cause,
    };
    Err(Problem::new("", cause).hint("check its address, then try it with `schedule --test`"))
}
