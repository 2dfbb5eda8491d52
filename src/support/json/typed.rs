//! Values as people type them: in quotes or not, in any letter case, with spaces around.
use std::time::Duration;

use serde_json::Value;

use crate::support::time::Time;

pub fn text(value: &Value) -> Option<&str> {
    value
        .as_str()
        .map(str::trim)
        .filter(|text| !text.is_empty())
}

pub fn number(value: &Value) -> Option<f64> {
    value
        .as_f64()
        .or_else(|| text(value)?.parse().ok())
        .filter(|number| number.is_finite())
}

pub fn flag(value: &Value) -> Option<bool> {
    value
        .as_bool()
        .or_else(|| text(value)?.to_ascii_lowercase().parse().ok())
}

pub fn time(value: &Value) -> Option<Time> {
    number(value)
        .map(Time::from_number)
        .or_else(|| Time::parse(text(value)?))
}

pub fn millis(value: &Value) -> Option<Duration> {
    number(value).map(|millis| Duration::from_millis(millis as u64))
}
