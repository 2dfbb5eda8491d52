//! Sorts the text of an error into the few classes that differ in what to do about them.
use serde::Serialize;

use crate::support::json;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum FailureClass {
    Auth,
    Quota,
    Overflow,
    /// The provider refuses something in the history.
    Content,
    /// The provider cannot be reached, or is down.
    Network,
    /// There is no such model.
    Model,
    Other,
}

/// Providers answer 400 for nearly anything, so these words go before the status. The first that fits counts.
#[rustfmt::skip]
const BY_WORDS: &[(FailureClass, &[&str])] = &[
    (FailureClass::Quota, &[
        "rate limit", "rate limited", "too many requests", "quota", "throttlingexception", "throttled",
        "resource exhausted", "usage limit", "tokens per min", "tokens per minute", "tokens per day", "tpm",
        "credit balance", "credits", "insufficient balance", "payment required", "spending limit", "extra usage",
        "余额不足", "额度", "频率",
    ]),
    (FailureClass::Overflow, &[
        "prompt is too long", "prompt too long", "prompt too large", "input is too long", "input too long",
        "context length", "context window", "context overflow", "context size", "context limit", "maximum context",
        "maximum prompt length", "request too large", "too many tokens", "token limit", "input token count",
        "reduce the length", "上下文",
    ]),
    (FailureClass::Auth, &[
        "authentication", "unauthorized", "unauthenticated", "api key", "apikey", "oauth", "token expired",
        "token has expired", "invalid token", "invalid grant", "refresh token", "security token", "credentials",
        "permission error", "permission denied", "forbidden", "accessdeniedexception", "re authenticate", "auth",
    ]),
    (FailureClass::Quota, &["billing", "cooldown"]),
    (FailureClass::Content, &[
        "tool use", "tool result", "tool call", "tool calls", "function call", "function response", "signature",
        "encrypted content", "reasoning content", "item with id", "reasoning item", "contentblock", "surrogate",
        "content filter", "content policy", "rejected the request schema", "roles must alternate",
    ]),
    (FailureClass::Model, &[
        "model not found", "unknown model", "no such model", "model not allowed", "invalid model", "not a valid model",
        "not found error", "no endpoints found", "does not exist",
    ]),
];

/// These only count where there is no status.
#[rustfmt::skip]
const BY_LOOSE_WORDS: &[(FailureClass, &[&str])] = &[
    (FailureClass::Content, &[
        "invalid request", "invalid argument", "validation error", "validationexception", "bad request", "malformed",
        "safety", "refusal", "sensitive",
    ]),
    (FailureClass::Network, &[
        "timeout", "timed out", "etimedout", "econnrefused", "econnreset", "enotfound", "eai again", "enetunreach",
        "ehostunreach", "fetch failed", "socket", "connection", "network", "overloaded", "unavailable", "server error",
        "internal error", "api error", "bad gateway", "terminated", "stream", "deadline",
    ]),
];

/// An error's text, as words in lower case. It may quote the conversation, so it is matched and never shown.
#[derive(Debug, Clone, Default)]
pub struct ErrorText(String);

impl ErrorText {
    pub fn new(text: &str) -> Self {
        // Some providers send the whole request back.
        let start = text.chars().take(2000).flat_map(char::to_lowercase);
        let start: String = start.collect();
        let words = start.split(|c: char| !c.is_alphanumeric());
        let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
        Self(format!(" {} ", words.join(" ")))
    }

    /// Whether it holds any of these, as whole words where the language has spaces.
    pub fn says(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| {
            self.0.match_indices(phrase).any(|(at, _)| {
                let is_whole =
                    self.0[..at].ends_with(' ') && self.0[at + phrase.len()..].starts_with(' ');
                is_whole || !phrase.is_ascii()
            })
        })
    }

    /// The HTTP status, at its start or after a word such as `HTTP`.
    pub fn status(&self) -> Option<u16> {
        let before = [""].into_iter().chain(self.0.split_whitespace());
        let pairs = before.zip(self.0.split_whitespace());
        pairs
            .filter(|(before, _)| matches!(*before, "" | "http" | "status" | "code" | "error"))
            .filter_map(|(_, word)| word.parse().ok())
            .find(|status| (400..600).contains(status))
    }

    pub fn class(&self) -> FailureClass {
        match (self.status(), self.first_of(BY_WORDS)) {
            (Some(401), _) => FailureClass::Auth,
            (_, Some(class)) => class,
            (Some(403), _) => FailureClass::Auth,
            (Some(402 | 429), _) => FailureClass::Quota,
            (Some(413), _) => FailureClass::Overflow,
            (Some(404), _) => FailureClass::Model,
            (Some(400 | 422), _) => FailureClass::Content,
            (Some(408 | 499..), _) => FailureClass::Network,
            _ => self.first_of(BY_LOOSE_WORDS).unwrap_or(FailureClass::Other),
        }
    }

    fn first_of(&self, classes: &[(FailureClass, &[&str])]) -> Option<FailureClass> {
        let (class, _) = classes.iter().find(|(_, words)| self.says(words))?;
        Some(*class)
    }

    /// The 200000 of `226000 tokens > 200000 maximum`.
    pub fn token_limit(&self) -> Option<u64> {
        let words: Vec<_> = self.0.split_whitespace().collect();
        words.windows(3).find_map(|words| match words {
            ["tokens", limit, "maximum"]
            | ["length", "is", limit]
            | ["tokens", "allowed", limit] => limit.parse().ok().filter(|&limit| limit >= 1000),
            _ => None,
        })
    }
}

impl FailureClass {
    pub fn name(self) -> String {
        json::word(&self)
    }

    /// Whether the same request would fail again at any provider's best hour.
    pub fn lies_in_history(self) -> bool {
        matches!(self, Self::Overflow | Self::Content)
    }
}

#[cfg(test)]
mod tests {
    use super::{FailureClass::*, *};

    #[test]
    fn each_providers_wording_gets_its_class() {
        #[rustfmt::skip]
        let errors = [
            (Auth, r#"{"type":"error","error":{"type":"authentication_error","message":"invalid x-api-key"}}"#),
            (Auth, "HTTP 401: the rate limit service could not identify you"),
            (Auth, "400 API key not valid. Please pass a valid API key."),
            (Auth, "OAuth token refresh failed for openai-codex"),
            (Auth, "Inline API key is temporarily disabled after a provider auth/billing failure"),
            (Quota, r#"{"error":{"type":"rate_limit_error"}}"#),
            (Quota, "400 Your credit balance is too low to access the API"),
            (Quota, "413 Request too large on tokens per minute (TPM): Limit 6000"),
            (Quota, "账户余额不足"),
            (Quota, "429 status code (no body)"),
            (Overflow, "400 prompt is too long: 401000 tokens > 200000 maximum"),
            (Overflow, "context_length_exceeded"),
            (Overflow, "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576)"),
            (Content, "400 the request is malformed"),
            (Content, r#"{"error":{"type":"invalid_request_error","message":"messages.429: no"}}"#),
            (Content, "404 Item with id 'rs_1' not found. Items are not persisted"),
            (Content, "Validation error: The text field in the ContentBlock object is blank."),
            (Network, "529 overloaded_error"),
            (Network, "Connection error."),
            (Network, "LLM request timed out."),
            (Model, "model not found"),
            (Other, "the author is away"),
        ];
        for (class, text) in errors {
            assert_eq!(ErrorText::new(text).class(), class, "{text}");
        }
    }

    #[test]
    fn an_overflow_gives_away_the_models_limit() {
        for text in [
            "prompt is too long: 226000 tokens > 128000 maximum",
            "This model's maximum context length is 128000 tokens. You asked for 130000",
        ] {
            assert_eq!(ErrorText::new(text).token_limit(), Some(128_000));
        }
    }
}
