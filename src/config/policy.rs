//! How much of a session a cleanup keeps.
use serde::Serialize;

use crate::support::text;

#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Slim {
    #[default]
    #[value(skip)]
    None,
    /// Tool output to about 1,000 bytes, strings in tool arguments to 8,000
    Normal,
    /// Tool output to one line, strings in tool arguments to 500 bytes
    Aggressive,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Rule {
    pub keep: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_tokens: Option<u64>,
    pub slim: Slim,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub shed: bool,
    /// How many of the newest turns go.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rewind: Option<usize>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub redact: bool,
}

impl Rule {
    /// The stricter of both, in each respect.
    pub fn and(self, other: Self) -> Self {
        Self {
            keep: self.keep.into_iter().chain(other.keep).min(),
            max_tokens: self.max_tokens.into_iter().chain(other.max_tokens).min(),
            slim: self.slim.max(other.slim),
            shed: self.shed || other.shed,
            ..self
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Unit {
    /// Of the transcript.
    Bytes,
    /// Of the context.
    Tokens,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Tier {
    pub over: u64,
    pub unit: Unit,
    pub rule: Rule,
}

impl Tier {
    /// By unit, and then lowest first.
    pub(super) fn defaults() -> Vec<Self> {
        [
            (20_000, Unit::Tokens, None, None, Slim::None),
            (40_000, Unit::Tokens, Some(24_000), None, Slim::None),
            (2_000_000, Unit::Bytes, None, Some(200), Slim::None),
            (5_000_000, Unit::Bytes, None, Some(100), Slim::Normal),
            (10_000_000, Unit::Bytes, None, Some(50), Slim::Aggressive),
        ]
        .map(|(over, unit, max_tokens, keep, slim)| Self {
            over,
            unit,
            rule: Rule {
                keep,
                max_tokens,
                slim,
                shed: true,
                ..Rule::default()
            },
        })
        .into()
    }

    /// `2.0 MB` or `40,000 tokens`
    pub fn limit(&self) -> String {
        match self.unit {
            Unit::Bytes => text::size(self.over),
            Unit::Tokens => text::plural(self.over, "token"),
        }
    }
}

impl std::fmt::Display for Rule {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut parts = Vec::new();
        if self.shed {
            parts.push("shed".to_owned());
        }
        parts.extend(self.keep.map(|keep| format!("keep {keep}")));
        parts.extend(
            self.max_tokens
                .map(|most| format!("trim to {}", short_count(most))),
        );
        parts.extend(self.rewind.map(|turns| format!("rewind {turns}")));
        match self.slim {
            Slim::None => {}
            Slim::Normal => parts.push("slim".into()),
            Slim::Aggressive => parts.push("slim hard".into()),
        }
        if self.redact {
            parts.push("redact".into());
        }
        f.write_str(&parts.join(", "))
    }
}

fn short_count(number: u64) -> String {
    if number.is_multiple_of(1000) {
        format!("{}k", text::count(number / 1000))
    } else {
        text::count(number)
    }
}

/// A whole number above zero, such as `50000`, `50,000` or `50k`.
pub fn parse_count(text: &str) -> Result<u64, String> {
    let text = text.trim().to_lowercase();
    let (number, factor) = match (text.strip_suffix('k'), text.strip_suffix('m')) {
        (Some(number), _) => (number, 1e3),
        (_, Some(number)) => (number, 1e6),
        _ => (&*text, 1.0),
    };
    // In `1,5k` the comma may be a decimal point.
    let is_grouped = number
        .split([',', '_'])
        .skip(1)
        .all(|group| group.len() == 3);
    // And in `50.000` the point may group thousands.
    let is_plain = factor > 1.0 || number.split_once('.').is_none_or(|(_, rest)| rest == "0");
    match number.replace([',', '_'], "").trim().parse::<f64>() {
        Ok(number) if is_grouped && is_plain && (1.0..1e15).contains(&(number * factor)) => {
            Ok((number * factor).round() as u64)
        }
        _ => Err("expected a nonzero whole number, such as 50000 or 50k".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::parse_count;

    #[test]
    fn a_count_is_read_as_people_type_it_unless_that_is_ambiguous() {
        for text in ["50000", "50k", " 50 K ", "50,000", "50_000", "0.05m"] {
            assert_eq!(parse_count(text), Ok(50_000), "{text}");
        }
        for text in ["0", "-5k", "1.5", "1,5k", "50.000", "k", "inf", "50kb"] {
            assert!(parse_count(text).is_err(), "{text}");
        }
    }
}
