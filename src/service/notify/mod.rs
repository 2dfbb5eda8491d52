//! Tells a Telegram chat or a webhook what a run did.
//!
//! A message is plain text, holds no token and no conversation, and is sent
//! before the report is printed, so that a failed delivery is among its errors.
mod message;
mod post;
mod telegram;
mod webhook;

pub use message::Notification;
use serde::Serialize;
pub use webhook::ping;

use crate::{
    config::NotifyTarget,
    openclaw::{secrets::Secrets, state::State},
    support::{env::Env, error::Result},
};

/// Each target once, with the state folder whose bot speaks to it. Those `given` replace the config's.
pub fn targets<'a>(
    given: &'a [NotifyTarget],
    states: &[&'a State],
) -> Vec<(&'a NotifyTarget, &'a State)> {
    let mut targets: Vec<(&NotifyTarget, &State)> = Vec::new();
    for &state in states {
        for target in if given.is_empty() {
            &state.settings.notify.0
        } else {
            given
        } {
            if targets.iter().all(|(known, _)| *known != target) {
                targets.push((target, state));
            }
        }
    }
    targets
}

pub fn deliver(
    target: &NotifyTarget,
    message: &Notification<impl Serialize>,
    state: &State,
    env: &Env,
) -> Result<()> {
    let secrets = Secrets::new(state, env);
    let delivered = match target {
        NotifyTarget::Telegram(chat) => telegram::send(chat, &message.summary, &secrets),
        NotifyTarget::Webhook(url) => webhook::send(url, message, &secrets),
    };
    delivered.map_err(|problem| problem.context(&format!("cannot notify {target}: ")))
}
