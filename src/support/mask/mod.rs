//! Finds keys and tokens, and masks them.
//!
//! It works alike on plain text and on raw JSON: a secret never holds a quote or half an escape,
//! and neither does its mask. Masking twice changes nothing more.
mod long_words;

use std::{borrow::Cow, ops::Range, sync::LazyLock};

use regex::bytes::Regex;

/// A value that only its label gives away, as in `API_KEY=…`.
const LABELLED: &str = "secret";
const PASSWORD: &str = "password";
const API_KEY: &str = "API key";
const TELEGRAM: &str = "Telegram token";
/// A name and a password in base64.
const LOGIN: &str = "login";

/// Each pattern has one group, the secret itself. `=>` stands for what joins a label to its value.
const KINDS: &[(&str, &str)] = &[
    ("Anthropic key", r"(sk-ant-[\w-]{20,})"),
    ("OpenRouter key", r"(sk-or-v1-\w{20,})"),
    ("OpenAI key", r"(sk-(?:proj|svcacct|admin)-[\w-]{20,})"),
    (API_KEY, r"((?:sk|xai|pplx|nvapi|tvly)-[\w-]{20,})"),
    ("Groq key", r"(gsk_[[:alnum:]]{30,})"),
    ("Google key", r"(AIza[\w-]{30,}|GOCSPX-[\w-]{20,})"),
    ("Google token", r"(ya29\.[\w.-]{30,})"),
    ("AWS key", r"((?:AKIA|ASIA)[A-Z0-9]{16})(?:\b|_)"),
    (
        "GitHub token",
        r"(gh[pousr]_\w{29,}[[:alnum:]]|github_pat_\w{30,})",
    ),
    ("GitLab token", r"(glpat-[\w-]{20,})"),
    ("Hugging Face token", r"(hf_[[:alnum:]]{30,})"),
    ("npm token", r"(npm_[[:alnum:]]{30,})"),
    ("Stripe key", r"((?:[sr]k_(?:live|test)|whsec)_\w{16,})"),
    ("Slack token", r"((?:xox[abeprs]|xapp)-\d[\w-]{15,})"),
    (TELEGRAM, r"(?:bot)?(\d{6,12}:(?:AA[\w-]{28,}|[\w-]{34,}))"),
    (
        "Discord token",
        r"([MNO][\w-]{22,27}\.[\w-]{6}\.[\w-]{27,})",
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
    (
        PASSWORD,
        r#"[a-z][a-z\d+]*://[\w.%-]*:([!-~&&[^"\\/,?]]{4,})@"#,
    ),
    // It starts with nothing that can follow a string in JSON, or open a list or an object.
    (
        PASSWORD,
        r#"[\w-]*(?:(?i:password|passwd|passphrase|passwort|mot de passe|senha|contraseña)|пароль|Пароль|密码|密碼|パスワード)=>([!-~&&[^"'`\\,:\[\]{}]](?:[!-~&&[^"'`\\]]|\xC3[\x80-\xBF]){5,})"#,
    ),
    (
        LOGIN,
        r"[\w-]*(?i:authorization)=>(?i:basic) +([[:alnum:]+/]{8,}=*)",
    ),
    (LABELLED, r"(?i:bearer) +([\w.+/~-]{20,}=*)"),
    (
        LABELLED,
        r"[\w-]*(?i:(?:api|access|secret|private)[_ -]?key|secret|token|authorization)=>(?i:token )?([\w.+/~-]{16,}(?:[!@#$%^*]+[\w.+/~-]+)*=*)",
    ),
];

const JOINER: &str = concat!(
    // The end of the label's quotes or emphasis.
    r#"(?:\\*["']|[*_`]+)?"#,
    r"(?:(?:[ \t]|\\+t)*(?::=|=>|[:=]|\xEF\xBC\x9A|是)| +(?:is|es):?(?: |\\+[nrt]|\n))",
    r"(?:[*_`]*(?:\s|\\+[nrt])+){0,2}",
    // The start of the value's.
    r#"(?:\\*["']|`+|\*+?)??"#,
);
/// Inside a longer word, such as an image or a signature in base64, a prefix is chance.
const WORD_START: &str = r"(?:^|[^\w-]|\\[nrt]|\\u[[:xdigit:]]{4})_*";
/// So much of a match that was no secret is searched again, since it may end in the next label.
const SEARCHED_AGAIN_BYTES: usize = 100;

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
    fn is_guess(&self) -> bool {
        matches!(self.kind, LABELLED | PASSWORD | LOGIN)
    }

    /// What stands in its place: `[masked GitHub token]`.
    pub fn mask(&self) -> String {
        format!("[masked {}]", self.kind)
    }
}

/// In order, and without overlap.
pub fn secrets(text: &[u8]) -> impl Iterator<Item = Secret> + '_ {
    let mut from = 0;
    std::iter::from_fn(move || {
        loop {
            let groups = ANY.captures_at(text, from)?;
            let mut kinds = KINDS.iter().zip(groups.iter().skip(1));
            let (kind, found) = kinds.find_map(|((kind, _), group)| Some((*kind, group?)))?;
            if let Some(range) = proven(kind, text, found.range()) {
                from = range.end;
                return Some(Secret { kind, range });
            }
            from =
                (groups.get(0)?.start() + 1).max(found.end().saturating_sub(SEARCHED_AGAIN_BYTES));
        }
    })
}

/// What to mask of a match, if anything.
fn proven(kind: &str, text: &[u8], mut range: Range<usize>) -> Option<Range<usize>> {
    let value = &text[range.clone()];
    if text[..range.start].trim_ascii_end().ends_with(b"\":") && is_json_literal(value) {
        return None;
    }
    let is_secret = match kind {
        LABELLED | API_KEY => looks_random(value),
        TELEGRAM => {
            let key = value.rsplit(|&byte| byte == b':').next()?;
            // Older ones have no fixed start. They are shorter than a UUID or a hash.
            key.starts_with(b"AA") || (key.len() <= 35 && looks_random(key))
        }
        LOGIN => {
            value[1..].iter().any(u8::is_ascii_uppercase)
                && value.iter().any(u8::is_ascii_lowercase)
        }
        PASSWORD => {
            // The sentence keeps its punctuation.
            let length = value.iter().rposition(|byte| !b".,;)]}>".contains(byte))? + 1;
            range.end = range.start + length;
            looks_like_password(&value[..length])
        }
        _ => true,
    };
    is_secret.then_some(range)
}

/// A mask in its place would have no quotes round it.
fn is_json_literal(value: &[u8]) -> bool {
    let literal = value.split(|byte| b",]}".contains(byte)).next();
    literal.is_some_and(|literal| {
        matches!(literal, b"true" | b"false" | b"null")
            || literal.iter().all(|byte| b"0123456789+-.eE".contains(byte))
    })
}

/// People choose passwords, so this rules out only plain words, code, placeholders, labels and masks.
fn looks_like_password(value: &[u8]) -> bool {
    let value = String::from_utf8_lossy(value);
    let after_name =
        value.trim_start_matches(|it: char| it.is_ascii_alphabetic() || "._".contains(it));
    let is_call = value.len() - after_name.len() >= 5 && after_name.starts_with(['(', '[', '<']);
    let is_variable = value.strip_prefix('$').is_some_and(|name| {
        name.starts_with(['{', '(']) || name.chars().all(|it| it.is_ascii_uppercase() || it == '_')
    });
    if is_call || is_variable || value.ends_with(':') || value.contains("[masked") {
        return false;
    }
    let inner = value.trim_matches(|it: char| !it.is_alphanumeric());
    inner.contains(|it: char| it.is_ascii_digit() || "!@#$%^&*+~".contains(it))
        || (inner.matches('-').count() >= 2 && !inner.to_lowercase().contains("password"))
        || looks_random(inner.as_bytes())
}

/// Plain text that marks a secret with a shape of its own, which is far quicker to look for than the shapes are.
static HINTS: LazyLock<Regex> = LazyLock::new(|| {
    const HINTS: &str = r"sk-|xai-|pplx-|nvapi-|tvly-|gsk_|AIza|GOCSPX|ya29|AKIA|ASIA|gh[pousr]_|github_pat|glpat|hf_|npm_|k_live|k_test|whsec|xox|xapp-|hooks\.s|webhooks/|\.eyJ|PRIVATE KEY-";
    Regex::new(HINTS).expect("the pattern is valid")
});

/// For large texts: those that are no guess.
pub fn shaped_secrets(text: &[u8]) -> Vec<Secret> {
    let mut found = Vec::new();
    let mut done = 0;
    let mut from = 0;
    while let Some(word) = long_words::next(text, from) {
        from = word.end;
        let Some(hint) = hint_near(&text[done..], word.start - done..word.end - done) else {
            continue;
        };
        let before = text[done..done + hint].iter().rev();
        let start = done + hint - before.take_while(is_in_token).count();
        from += text[from..].iter().take_while(is_in_token).count();
        done = from;
        for secret in secrets(&text[start..done]).filter(|secret| !secret.is_guess()) {
            found.push(Secret {
                range: start + secret.range.start..start + secret.range.end,
                ..secret
            });
        }
    }
    found
}

/// Where something first suggests that this long word belongs to a secret.
fn hint_near(text: &[u8], word: Range<usize>) -> Option<usize> {
    /// Enough for the heading of a private key.
    const BEFORE: usize = 32;
    /// What goes on for longer is encoded data, where a hint is chance.
    const WITHIN: usize = 300;
    let from = word.start.saturating_sub(BEFORE);
    if let Some(hint) = HINTS.find(&text[from..word.end.min(word.start + WITHIN)]) {
        return Some(from + hint.start());
    }
    // The tokens of Discord and Telegram hold no fixed text.
    let is_last_part = match text[..word.start].last_chunk::<7>()? {
        [id @ .., b':'] => id.iter().all(u8::is_ascii_digit),
        [.., b'.'] => text[..word.start - 7].ends_with(b"."),
        _ => false,
    };
    is_last_part.then_some(word.start)
}

fn is_in_token(byte: &&u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-_.:/+\\".contains(byte)
}

/// Tells a value from the name of a variable, a path or a placeholder.
fn looks_random(value: &[u8]) -> bool {
    value.split(|byte| b"_-./".contains(byte)).any(|part| {
        let has_letter = part.iter().any(u8::is_ascii_alphabetic);
        let has_digit = part.iter().any(u8::is_ascii_digit);
        has_letter && ((has_digit && part.len() >= 7) || part.len() >= 32)
    })
}

/// Borrowed where there was nothing to mask.
pub fn masked(text: &str) -> Cow<'_, str> {
    let mut masked = String::new();
    let mut copied = 0;
    for secret in secrets(text.as_bytes()) {
        masked += &text[copied..secret.range.start];
        masked += &secret.mask();
        copied = secret.range.end;
    }
    if copied == 0 {
        return text.into();
    }
    (masked + &text[copied..]).into()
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
            (TELEGRAM, "123456789:AA"),
            ("Discord token", "MTA5ODc2NTQzMjEwOTg3NjU0Mw.Ga1-2c."),
            ("Google token", "ya29."),
            ("web token", "eyJhbGciOiJub25lIn0.eyJzdWIiOiIxIn0."),
        ]
        .map(|(kind, prefix)| (kind, format!("{prefix}{body}")))
        .into();
        samples.push(("AWS key", format!("AKIA{}", body[..16].to_uppercase())));
        samples.push((TELEGRAM, format!("123456:b-{}", &body[..33])));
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
        let hook = format!(
            "https://hooks.slack.com/services/T01/B02/{}",
            "a1".repeat(12)
        );
        for key in samples().into_iter().map(|(_, key)| key).chain([pem, hook]) {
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
    fn the_quick_search_takes_no_stretch_of_an_image_for_a_key() {
        let image = format!("{0}/AIza{0}", "Qk9E".repeat(100));
        assert_eq!(shaped_secrets(image.as_bytes()), []);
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
    fn a_secret_is_masked_whole_and_once_however_it_is_written_or_quoted() {
        let key = "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8";
        for (form, secret, kind) in [
            ("**API key:** §", key, LABELLED),
            ("**API key**: `§`", key, LABELLED),
            ("token: **§**", key, LABELLED),
            ("_§_", &format!("ghp_{key}"), "GitHub token"),
            ("API_KEY  =  §", key, LABELLED),
            ("API_KEY\t=\t\"§\"", key, LABELLED),
            ("token:\n§", key, LABELLED),
            ("token:\r\n```\r\n§\r\n```", key, LABELLED),
            ("password:\nx-api-key: §", key, LABELLED),
            ("secret: § x", &format!("{key}$xyz"), LABELLED),
            ("Authorization: Basic §", "dXNlcjpwYXNz", LOGIN),
            ("Authorization: token §", key, LABELLED),
            ("postgres://me:§@db", "pa$$w0rd123", PASSWORD),
            ("mongodb+srv://me:§@db/x", "p@ss(w0rd", PASSWORD),
            ("password: §", "correct-horse-battery", PASSWORD),
            ("password: §", "hunter2", PASSWORD),
            ("пароль: §", "hunter2", PASSWORD),
            ("我的密码是 §", "hunter2", PASSWORD),
            ("la contraseña es §", "hunter2", PASSWORD),
            ("my password is §", "Tr0ub4dor$3xyz", PASSWORD),
            ("my password is: §, ok?", "Grüße,4{you}!", PASSWORD),
            ("{\"password\": \"§\"}", "12345678", PASSWORD),
        ] {
            let mut text = form.replace('§', secret);
            let mut expected = form.replace('§', &format!("[masked {kind}]"));
            for _ in 0..3 {
                assert_eq!(masked(&text), expected);
                assert_eq!(masked(&expected), expected);
                [text, expected] = [text, expected].map(|it| serde_json::to_string(&it).unwrap());
            }
        }
    }

    #[test]
    fn what_only_resembles_a_key_stays() {
        for text in [
            "the task-management-system-overview-2026 and sk-learn-pipeline-example-notebook",
            r#"{"password":12345678,"hasPassword":false,"a":{"password":null},"b":["password:",1234567]}"#,
            r#"{"password":[1234567],"secret":1234567890123456e10}"#,
            "password = bcrypt.hash(input,10); password=${DB_PASS_1} password: your-password-here",
            "the password is case-sensitive, or the password is incorrect!",
            "Authorization: Basic authentication, at http://localhost:3000/@me",
            "token = process.env.TELEGRAM_BOT_TOKEN",
            "apiKey: YOUR_API_KEY_GOES_HERE, the password is required",
            r#"{"totalTokens":1234567890123456789,"id":"3f6c1a52-8d07-4b9e-a1c4-5e2d7b90f318"}"#,
            "gAAAAABo-sk-a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8",
            "1798800469:3f6c1a52-8d07-4b9e-a1c4-5e2d7b90f318 20270104:notes-on-the-move-to-the-new-office",
            "agent:main:telegram:group:-1001234567890:topic:42",
        ] {
            assert_eq!(masked(text), text);
        }
    }
}
