//! The kinds of value that the config holds, each checked as it is read.
use std::time::Duration;

use bytesize::ByteSize;
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

use super::{
    NotifyTarget, When,
    policy::{Slim, Unit, parse_count},
};
use crate::support::{json::typed, time};

/// Implements `Deserialize` by a function from any JSON value, so that an error gets its line.
macro_rules! read_with {
    ($kind:ty, $parse:expr) => {
        impl<'de> Deserialize<'de> for $kind {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let parse: fn(Value) -> Result<Self, String> = $parse;
                parse(Value::deserialize(deserializer)?).map_err(de::Error::custom)
            }
        }
    };
}

fn as_typed(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), |text| text.trim().to_owned())
}

/// Days as a number, or text such as `"36h"`.
#[derive(Debug, Clone, Copy)]
pub struct Age(pub Duration);

read_with!(Age, |value| time::parse_age(&as_typed(&value))
    .map(Self)
    .map_err(|_| format!(
        "{value} is no age: expected days, or text such as \"36h\""
    )));

/// An age after which something is deleted. One that is ambiguous, such as `6m`, stops only the deleting.
#[derive(Debug, Clone)]
pub struct Lifetime(pub Result<Duration, String>);

read_with!(Lifetime, |value| {
    let Age(_) = Age::deserialize(&value).map_err(|error| error.to_string())?;
    let age = time::parse_lifetime(&as_typed(&value));
    Ok(Self(age.map_err(|cause| {
        format!("{value} is no age such as \"90d\": {cause}")
    })))
});

/// Text such as `"10m"`.
#[derive(Debug, Clone, Copy)]
pub struct Span(pub Duration);

read_with!(Span, |value| time::parse_span(&as_typed(&value))
    .map(Self)
    .map_err(|_| format!(
        "{value} is no span: expected text such as \"10m\""
    )));

/// Where a tier begins: bytes as a number, or text such as `"2MB"` or `"40k tokens"`.
#[derive(Debug, Clone, Copy)]
pub struct Limit(pub u64, pub Unit);

read_with!(Limit, |value| {
    let text = as_typed(&value);
    if let Some(count) = text.to_lowercase().strip_suffix("tokens") {
        return parse_count(count)
            .map(|count| Self(count, Unit::Tokens))
            .map_err(|_| format!("{value} is no size: expected text such as \"40k tokens\""));
    }
    // Whoever writes `over: 2` means megabytes, and as bytes it would trim every session.
    if text
        .parse()
        .is_ok_and(|number: f64| number != 0.0 && number < 1000.0)
    {
        return Err(format!("{value} needs a unit, as in \"{text}MB\""));
    }
    let size = text.parse::<ByteSize>();
    size.map(|size| Self(size.0, Unit::Bytes))
        .map_err(|_| format!("{value} is no size: expected text such as \"2MB\" or \"40k tokens\""))
});

/// A whole number above zero.
#[derive(Debug, Clone, Copy)]
pub struct Count(pub u64);

read_with!(Count, |value| parse_count(&as_typed(&value))
    .map(Self)
    .map_err(|cause| format!("{value} is no count: {cause}")));

#[derive(Debug, Clone, Copy, Default)]
pub struct Switch(pub bool);

read_with!(Switch, |value| typed::flag(&value)
    .map(Self)
    .ok_or_else(|| format!("{value} is neither true nor false")));

read_with!(
    Slim,
    |value| match as_typed(&value).to_lowercase().as_str() {
        "none" | "false" | "null" => Ok(Self::None),
        "normal" | "true" => Ok(Self::Normal),
        "aggressive" => Ok(Self::Aggressive),
        _ => Err(format!(
            "{value} is no level of `slim`: expected none, normal or aggressive"
        )),
    }
);

/// One target or a list. An error never quotes one, since a webhook's address is often its password.
#[derive(Debug, Clone, Default)]
pub struct Targets(pub Vec<NotifyTarget>);

read_with!(Targets, |value| {
    let items = value
        .as_array()
        .map_or(std::slice::from_ref(&value), Vec::as_slice);
    let targets: Result<_, String> = items
        .iter()
        .map(|item| item.as_str().unwrap_or_default().parse())
        .collect();
    targets
        .map(Self)
        .map_err(|cause| format!("`notify`: {cause}"))
});

/// `false`, `true` for the usual time, or a cron expression.
#[derive(Debug, Clone)]
pub enum Timing {
    Off,
    Usual,
    At(When),
}

read_with!(Timing, |value| match typed::flag(&value) {
    Some(false) => Ok(Self::Off),
    Some(true) => Ok(Self::Usual),
    None => as_typed(&value).parse().map(Self::At),
});

/// The config's format, which may be left out.
#[derive(Debug, Default)]
pub struct Version;

read_with!(Version, |value| match typed::number(&value) {
    Some(1.0) => Ok(Self),
    _ => Err(format!("this ocm reads `version` 1, not {value}")),
});

/// Who writes a SQLite session.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum WriterChoice {
    #[default]
    Auto,
    Plugin,
}

read_with!(
    WriterChoice,
    |value| match as_typed(&value).to_lowercase().as_str() {
        "auto" => Ok(Self::Auto),
        "plugin" => Ok(Self::Plugin),
        _ => Err(format!("{value} is no `writer`: expected auto or plugin")),
    }
);
