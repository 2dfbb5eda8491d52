//! The Bot API's `sendMessage`. No `parse_mode` is set, so names from disk are never read as markup.
use serde_json::json;

use super::{message::parts, post};
use crate::{
    config::Chat,
    openclaw::secrets::{Secrets, Token},
    service::proxy,
    support::{
        error::{Problem, Result},
        http::{Reply, Url},
        text,
    },
};

const API_ROOT: &str = "https://api.telegram.org";
const MOST_UNITS: usize = 4096;
/// Telegram refuses this thread id; a message without one lands there.
const GENERAL_TOPIC: u32 = 1;

pub fn send(chat: &Chat, text: &str, secrets: &Secrets) -> Result<()> {
    let token = secrets.telegram_token()?;
    let url = endpoint(&token, secrets)?;
    let proxy = proxy::for_telegram(&url, secrets)?;
    for part in parts(text, MOST_UNITS) {
        let mut body = json!({ "chat_id": chat.id, "text": part, "link_preview_options": { "is_disabled": true } });
        if let Some(topic) = chat.topic.filter(|&topic| topic != GENERAL_TOPIC) {
            body["message_thread_id"] = topic.into();
        }
        let reply = post::json(&url, proxy.as_ref(), &body).map_err(|cause| {
            Problem::new("", token.hide_in(&cause))
                .hint(format!("check that this machine reaches {url}"))
        })?;
        if reply.json["ok"] != true {
            return Err(refusal(&reply, &token));
        }
    }
    Ok(())
}

fn endpoint(token: &Token, secrets: &Secrets) -> Result<Url> {
    let root = secrets
        .telegram_setting("apiRoot")
        .map_or(API_ROOT, |root| secrets.resolve(root).unwrap_or_default());
    root.parse::<Url>()
        .and_then(|root| root.join(&format!("bot{}/sendMessage", token.reveal())))
        .map_err(|cause| {
            Problem::new("", format!("channels.telegram.apiRoot: {cause}"))
                .hint("correct it in OpenClaw's config")
        })
}

fn refusal(reply: &Reply, token: &Token) -> Problem {
    let cause = match reply.json["description"].as_str() {
        Some(description) => text::fit(&token.hide_in(description), 200).into_owned(),
        None => format!("it answered {}, and not as the Bot API does", reply.status),
    };
    let hint = match (
        reply.json["parameters"]["migrate_to_chat_id"].as_i64(),
        reply.status.as_u16(),
    ) {
        (Some(id), _) => format!("the group has become a supergroup: notify telegram:{id}"),
        (_, 401 | 404) => "check the bot token and channels.telegram.apiRoot".to_owned(),
        (_, 429 | 500..) => "try again later with `schedule --test`".to_owned(),
        _ => "check the chat id and topic, and that the bot may write there".to_owned(),
    };
    Problem::new("", cause).hint(hint)
}
