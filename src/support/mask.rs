//! Finds keys and tokens, and masks them.
//!
//! It works alike on plain text and on raw JSON: a secret never holds a quote or half an escape,
//! and neither does its mask. Masking twice changes nothing more.
#![allow(dead_code, reason = "its callers are on their way")]
use std::{borrow::Cow, ops::Range, sync::LazyLock};

use regex::bytes::Regex;

/// A value that only its label gives away, as in `API_KEY=…`.
const LABELLED: &str = "secret";
const PASSWORD: &str = "password";
const API_KEY: &str = "API key";

/// Each pattern has one group, the secret itself. `=>` stands for what joins a label to its value.
const KINDS: &[(&str, &str)] = &[
    ("Anthropic key", r"(sk-ant-[\w-]{20,})"),
    ("OpenRouter key", r"(sk-or-v1-\w{20,})"),
    ("OpenAI key", r"(sk-(?:proj|svcacct|admin)-[\w-]{20,})"),
    (API_KEY, r"((?:sk|xai|pplx|nvapi|tvly)-[\w-]{20,})"),
    ("Groq key", r"(gsk_[[:alnum:]]{30,})"),
    ("Google key", r"(AIza[\w-]{30,}|GOCSPX-[\w-]{20,})"),
    ("Google token", r"(ya29\.[\w.-]{30,})"),
    ("AWS key", r"((?:AKIA|ASIA)[A-Z0-9]{16})\b"),
    ("GitHub token", r"(gh[pousr]_\w{30,}|github_pat_\w{30,})"),
    ("GitLab token", r"(glpat-[\w-]{20,})"),
    ("Hugging Face token", r"(hf_[[:alnum:]]{30,})"),
    ("npm token", r"(npm_[[:alnum:]]{30,})"),
    ("Stripe key", r"((?:[sr]k_(?:live|test)|whsec)_\w{16,})"),
    ("Slack token", r"((?:xox[abeprs]|xapp)-\d[\w-]{15,})"),
    (
        "Telegram token",
        r"(?:bot)?(\d{6,12}:(?:AA[\w-]{28,}|\w{35}\b))",
    ),
    (
        "Discord token",
        r"([MNO][\w-]{23,25}\.[\w-]{6}\.[\w-]{27,})",
    ),
    ("webhook", r"hooks\.slack\.com/services/([\w/]{30,})"),
    (
        "webhook",
        r"discord(?:app)?\.com/api/webhooks/\d+/([\w-]{30,})",
    ),
    ("web token", r"(eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{10,})"),
    (
        "private key",
        r"PRIVATE KEY-----((?:[[:alnum:]+/=\s]|\\+[nr]){40,})",
    ),
    (PASSWORD, r#"[a-z]+://[\w.%-]*:([\w.%!*+=~^-]{6,})@"#),
    (
        PASSWORD,
        r"[\w-]*(?i:password|passwd)=>([\w.!@#%^&*+/~-]{8,}=*)",
    ),
    (LABELLED, r"(?i:bearer) ([\w.+/~-]{20,}=*)"),
    (
        LABELLED,
        r"[\w-]*(?i:(?:api|access|secret|private)[_ -]?key|secret|token)=>([\w.+/~-]{16,}=*)",
    ),
];

const JOINER: &str = r#"\\*["']? ?(?:[:=]| is) ?\\*["'`]?"#;
/// Inside a longer word, such as an image or a signature in base64, a prefix is chance.
const WORD_START: &str = r"(?:^|[^\w-]|\\[nrt])";

static ANY: LazyLock<Regex> = LazyLock::new(|| {
    let kinds: Vec<_> = KINDS.iter().map(|(_, pattern)| *pattern).collect();
    let kinds = kinds.join("|").replace("=>", JOINER);
    Regex::new(&format!("(?-u){WORD_START}(?:{kinds})")).expect("the patterns are valid")
});

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Secret {
    /// Such as `GitHub token`.
    pub kind: &'static str,
    pub range: Range<usize>,
}

impl Secret {
    /// Whether only a label speaks for it, and not its own shape.
    pub fn is_guess(&self) -> bool {
        matches!(self.kind, LABELLED | PASSWORD)
    }

    /// What stands in its place: `[masked GitHub token]`.
    pub fn mask(&self) -> String {
        format!("[masked {}]", self.kind)
    }
}

/// In order, and without overlap.
pub fn secrets(text: &[u8]) -> impl Iterator<Item = Secret> + '_ {
    ANY.captures_iter(text).filter_map(|groups| {
        let mut kinds = KINDS.iter().zip(groups.iter().skip(1));
        let (kind, found) = kinds.find_map(|((kind, _), group)| Some((*kind, group?)))?;
        let needs_proof = matches!(kind, LABELLED | PASSWORD | API_KEY);
        if needs_proof && !looks_random(found.as_bytes()) {
            return None;
        }
        let range = found.range();
        Some(Secret { kind, range })
    })
}

/// Plain text that is in every secret with a shape of its own, which is far quicker to look for than the shapes are.
static HINTS: LazyLock<Regex> = LazyLock::new(|| {
    const HINTS: &str = r"sk-|xai-|pplx-|nvapi-|tvly-|gsk_|AIza|GOCSPX|ya29|AKIA|ASIA|gh[pousr]_|github_pat|glpat|hf_|npm_|k_live|k_test|whsec|xox|xapp-|:AA|hooks\.s|webhooks/|\.eyJ|PRIVATE KEY-";
    Regex::new(HINTS).expect("the pattern is valid")
});

/// For large texts: those that are no guess. It misses Discord's tokens and old ones of Telegram, which hold no fixed text.
pub fn shaped_secrets(text: &[u8]) -> Vec<Secret> {
    let is_in_token = |byte: &&u8| byte.is_ascii_alphanumeric() || b"-_.:/+\\".contains(byte);
    let mut found = Vec::new();
    let mut done = 0;
    while let Some(hint) = HINTS.find_at(text, done) {
        let start = hint.start()
            - text[done..hint.start()]
                .iter()
                .rev()
                .take_while(is_in_token)
                .count();
        done = hint.end() + text[hint.end()..].iter().take_while(is_in_token).count();
        // No secret is shorter, and most hints are the likes of `task-list`.
        if done - start < 20 {
            continue;
        }

        for secret in secrets(&text[start..done]).filter(|secret| !secret.is_guess()) {
            found.push(Secret {
                range: start + secret.range.start..start + secret.range.end,
                ..secret
            });
        }
    }
    found
}

/// Tells a value from the name of a variable, a path or a placeholder.
fn looks_random(value: &[u8]) -> bool {
    value.split(|byte| b"_-./".contains(byte)).any(|part| {
        let has_letter = part.iter().any(u8::is_ascii_alphabetic);
        let has_digit = part.iter().any(u8::is_ascii_digit);
        has_letter && ((has_digit && part.len() >= 7) || part.len() >= 32)
    })
}

pub fn masked(text: &str) -> Cow<'_, str> {
    match masked_bytes(text.as_bytes()) {
        Cow::Borrowed(_) => text.into(),
        Cow::Owned(bytes) => String::from_utf8_lossy(&bytes).into_owned().into(),
    }
}

/// Borrowed where there was nothing to mask.
pub fn masked_bytes(text: &[u8]) -> Cow<'_, [u8]> {
    let mut masked = Vec::new();
    let mut copied = 0;
    for secret in secrets(text) {
        masked.extend_from_slice(&text[copied..secret.range.start]);
        masked.extend_from_slice(secret.mask().as_bytes());
        copied = secret.range.end;
    }
    if copied == 0 {
        return text.into();
    }
    masked.extend_from_slice(&text[copied..]);
    masked.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Put together here, so that no scanner takes this file for a leak.
    fn samples() -> Vec<(&'static str, String)> {
        let body = "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8";
        let mut samples: Vec<_> = [
            ("Anthropic key", "sk-ant-api03-"),
            ("OpenAI key", "sk-proj-"),
            ("API key", "sk-"),
            ("GitHub token", "ghp_"),
            ("Google key", "AIza"),
            ("Hugging Face token", "hf_"),
            ("Slack token", "xoxb-1234-"),
            ("Telegram token", "123456789:AA"),
        ]
        .map(|(kind, prefix)| (kind, format!("{prefix}{body}")))
        .into();
        samples.push(("AWS key", format!("AKIA{}", body[..16].to_uppercase())));
        samples
    }

    #[test]
    fn a_key_is_masked_and_the_words_around_it_stay() {
        for (kind, key) in samples() {
            let expected = format!("clé [masked {kind}], 好[masked {kind}]");
            assert_eq!(masked(&format!("clé {key}, 好{key}")), expected);
            assert_eq!(masked(&expected), expected);
        }
    }

    #[test]
    fn raw_json_stays_json_however_deeply_it_is_quoted() {
        let pem = format!(
            "-----BEGIN PRIVATE KEY-----\n{0}\n{0}\n-----END",
            "Qk9E".repeat(16)
        );
        let mut texts = vec![(pem, "Qk9E".to_owned())];
        texts.push((
            r#"{"apiKey": "9f8e7d6c5b4a39281706"}"#.into(),
            "9f8e".into(),
        ));
        texts.extend(
            samples()
                .into_iter()
                .map(|(_, key)| (format!("use\n{key}\n"), key)),
        );
        for (mut text, secret) in texts {
            for _ in 0..3 {
                text = serde_json::to_string(&text).unwrap();
                let masked: String = serde_json::from_str(&masked(&text)).unwrap();
                assert!(!masked.contains(&secret), "{masked}");
            }
        }
    }

    #[test]
    fn the_quick_search_finds_every_shape_that_the_full_one_does() {
        let pem = format!("-----BEGIN PRIVATE KEY-----\n{}", "Qk9E".repeat(16));
        for key in samples().into_iter().map(|(_, key)| key).chain([pem]) {
            let text = serde_json::to_vec(&format!("the task-list:\n{key} and {key}")).unwrap();
            let quick: Vec<_> = shaped_secrets(&text)
                .into_iter()
                .map(|it| it.kind)
                .collect();
            let full: Vec<_> = secrets(&text).map(|it| it.kind).collect();
            assert!(quick == full && !quick.is_empty(), "{key}: {quick:?}");
        }
    }

    #[test]
    fn a_label_gives_a_value_away() {
        for (text, expected) in [
            (
                "MY_TOKEN=9f8e7d6c5b4a39281706 x",
                "MY_TOKEN=[masked secret] x",
            ),
            ("Bearer 9f8e7d6c5b4a39281706aa", "Bearer [masked secret]"),
            (
                "my password is hunter2hunter",
                "my password is [masked password]",
            ),
            (
                "postgres://me:s3cretpw@db/x",
                "postgres://me:[masked password]@db/x",
            ),
        ] {
            assert_eq!(masked(text), expected);
        }
    }

    #[test]
    fn what_only_resembles_a_key_stays() {
        for text in [
            "the task-management-system-overview-2026 and sk-learn-pipeline-example-notebook",
            "token = process.env.TELEGRAM_BOT_TOKEN",
            "apiKey: YOUR_API_KEY_GOES_HERE, the password is required",
            r#"{"totalTokens":1234567890123456789,"id":"3f6c1a52-8d07-4b9e-a1c4-5e2d7b90f318"}"#,
            "gAAAAABo-sk-a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8",
            "agent:main:telegram:group:-1001234567890:topic:42",
        ] {
            assert_eq!(masked(text), text);
        }
    }
}
