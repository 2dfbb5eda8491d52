//! JSON as JavaScript writes it, read in place and edited without disturbing other bytes.
mod object;
mod readable;
mod scanner;
mod splice;
mod string_end;
pub mod typed;

use std::borrow::Cow;

pub use object::{Object, elements, objects};
pub use readable::{lone_surrogates, readable};
pub use scanner::{Scanner, is_too_deep, is_valid};
use serde::Serialize;
pub use splice::{Splices, span_in};

use super::time::Time;

pub fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(bytes)
}

/// For text that the scanner has refused. serde_json knows the place.
pub fn why_not_an_object(text: &str) -> String {
    match serde_json::from_str::<serde::de::IgnoredAny>(text) {
        _ if text.trim_ascii().is_empty() => "it is empty".to_owned(),
        Err(error) if text.trim_ascii_start().starts_with('{') => {
            format!("it is not valid JSON: {error}")
        }
        _ => "it is not a JSON object".to_owned(),
    }
}

pub fn too_deep() -> String {
    format!(
        "nested over {} levels deep",
        super::text::count(scanner::MAX_DEPTH)
    )
}

/// The value of a JSON string; `None` for any other value.
pub fn string(json: &str) -> Option<Cow<'_, str>> {
    let inner = json.strip_prefix('"')?.strip_suffix('"')?;
    if !inner.contains('\\') {
        return Some(inner.into());
    }
    serde_json::from_str(&readable(json.as_bytes())).ok()
}

/// What is between a string's quotes, escapes and all; any other value as it is.
pub fn unquoted(json: &str) -> &str {
    json.strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'))
        .unwrap_or(json)
}

/// A number, also where someone has typed it in quotes.
pub fn number(json: &str) -> Option<f64> {
    unquoted(json)
        .parse::<f64>()
        .ok()
        .filter(|number| number.is_finite())
}

pub fn time(json: &str) -> Option<Time> {
    number(json)
        .map(Time::from_number)
        .or_else(|| Time::parse(&string(json)?))
}

/// For `ocm`'s own types, whose keys are all strings, so that it cannot fail.
pub fn encode(value: &(impl Serialize + ?Sized)) -> String {
    serde_json::to_string(value).expect("keys are strings and paths are UTF-8")
}

/// What a plain enum's value is called in JSON.
pub fn word(value: &impl Serialize) -> String {
    unquoted(&encode(value)).to_owned()
}

pub fn push_line(lines: &mut Vec<u8>, value: &impl Serialize) {
    lines.extend(encode(value).bytes());
    lines.push(b'\n');
}
