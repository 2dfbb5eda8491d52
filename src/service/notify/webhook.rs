//! Webhooks. Slack and Discord each get their own form, as plain text that can mention nobody.
use serde::Serialize;
use serde_json::{Value, json};

use super::{Notification, message::parts, post};
use crate::{
    openclaw::secrets::Secrets,
    service::proxy,
    support::{
        error::{Problem, Result},
        http::{self, Reply, Url},
    },
};

const MOST_FOR_SLACK: usize = 4000;
const MOST_FOR_DISCORD: usize = 2000;
const DISCORD_SUPPRESS_EMBEDS: u32 = 4;

#[derive(Debug, PartialEq, Eq)]
enum Form {
    Slack,
    Discord,
    Report,
}

impl Form {
    /// By the host or, for a relay in front of it, by the ids in the path.
    fn of(url: &Url) -> Self {
        let host = url.host();
        let domain = host
            .rsplitn(3, '.')
            .nth(2)
            .map_or(&*host, |below| &host[below.len() + 1..]);
        let path: Vec<_> = url.uri().path().split('/').skip(1).collect();
        match (domain, &path[..]) {
            ("slack.com" | "slack-gov.com", _) => Self::Slack,
            ("discord.com" | "discordapp.com", _) => Self::Discord,
            (_, ["services", team, bot, _]) if team.starts_with('T') && bot.starts_with('B') => {
                Self::Slack
            }
            (_, ["api", "webhooks", id, _]) if id.len() >= 17 && id.parse::<u64>().is_ok() => {
                Self::Discord
            }
            _ => Self::Report,
        }
    }
}

pub fn send(url: &Url, message: &Notification<impl Serialize>, secrets: &Secrets) -> Result<()> {
    let proxy = proxy::for_address(url, secrets)?;
    let bodies = match Form::of(url) {
        Form::Slack => for_slack(&message.summary),
        Form::Discord => for_discord(&message.summary),
        Form::Report => return delivered(post::json(url, proxy.as_ref(), message)),
    };
    bodies
        .iter()
        .try_for_each(|body| delivered(post::json(url, proxy.as_ref(), body)))
}

/// Tells a monitor such as Healthchecks that a run has ended, and with `/fail` that it went badly.
pub fn ping(url: &Url, has_failed: bool, secrets: &Secrets) -> Result<()> {
    let agent = http::client(http::TIMEOUT, proxy::for_address(url, secrets)?)
        .max_redirects(0)
        .build()
        .new_agent();
    let address = if has_failed {
        url.join("fail")
    } else {
        Ok(url.clone())
    };
    let reply = address.and_then(|address| http::reply(agent.get(address.uri()).call()));
    delivered(reply).map_err(|problem| problem.context(&format!("cannot ping {url}: ")))
}

fn delivered(reply: Result<Reply, String>) -> Result<()> {
    let cause = match reply {
        Ok(reply) if reply.status.is_success() => return Ok(()),
        Ok(reply) => format!("it answered {}", reply.status),
        Err(cause) => cause,
    };
    Err(Problem::new("", cause).hint("check its address, then try it with `schedule --test`"))
}

/// Slack's mentions and links all stand in angle brackets.
fn for_slack(text: &str) -> Vec<Value> {
    let text = text
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;");
    parts(&text, MOST_FOR_SLACK)
        .into_iter()
        .map(|part| json!({ "text": part, "mrkdwn": false, "unfurl_links": false, "unfurl_media": false }))
        .collect()
}

/// Discord always reads Markdown, except in a block of code, which the text must not be able to end.
fn for_discord(text: &str) -> Vec<Value> {
    let text = text.replace("``", "`\u{200b}`\u{200b}");
    parts(&text, MOST_FOR_DISCORD - "```\n\n```".len())
        .into_iter()
        .map(|part| {
            json!({
                "content": format!("```\n{part}\n```"),
                "allowed_mentions": { "parse": [] },
                "flags": DISCORD_SUPPRESS_EMBEDS,
            })
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_form_is_told_from_the_address() {
        for (address, form) in [
            ("https://hooks.slack.com/triggers/E1/2/x", Form::Slack),
            ("https://relay.test/services/T01/B02/x", Form::Slack),
            (
                "https://canary.Discord.com/api/v10/webhooks/1/x?thread_id=2",
                Form::Discord,
            ),
            ("https://discordapp.com/api/webhooks/1/x", Form::Discord),
            (
                "https://relay.test/api/webhooks/123456789012345678/x",
                Form::Discord,
            ),
            ("https://notslack.com/services/ocm/report/x", Form::Report),
            ("https://discord.com.test/api/webhooks/1/x", Form::Report),
        ] {
            assert_eq!(Form::of(&address.parse().unwrap()), form, "{address}");
        }
    }

    #[test]
    fn no_text_passes_a_limit_or_becomes_markup() {
        let mut random = fastrand::Rng::with_seed(17);
        let pieces = [
            "`",
            "```",
            "<!channel>",
            "<@U1>",
            "&",
            "@everyone",
            "\n",
            "😀",
            "word ",
        ];
        for _ in 0..200 {
            let text: String = (0..random.usize(1..2000))
                .map(|_| pieces[random.usize(..pieces.len())])
                .collect();
            for body in for_slack(&text) {
                let sent = body["text"].as_str().unwrap();
                assert!(sent.encode_utf16().count() <= MOST_FOR_SLACK && !sent.contains('<'));
            }
            for body in for_discord(&text) {
                let sent = body["content"].as_str().unwrap();
                assert!(sent.encode_utf16().count() <= MOST_FOR_DISCORD);
                assert!(!sent[3..sent.len() - 3].contains("```"), "{sent}");
            }
        }
    }
}
