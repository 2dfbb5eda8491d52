//! JSON as JavaScript writes it, read in place and edited without disturbing other bytes.
mod readable;
mod scanner;
mod splice;
mod string_end;

use std::borrow::Cow;

pub use readable::{lone_surrogates, readable};
pub use scanner::{Scanner, is_too_deep};
use serde::Serialize;
pub use serde_json::value::RawValue as Raw;
pub use splice::{Member, Object, Splices, elements, objects, span_in};

use crate::time::Time;

pub const BOM: &[u8] = b"\xEF\xBB\xBF";

pub fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(BOM).unwrap_or(bytes)
}

pub fn too_deep() -> String {
    format!("nested over {} levels deep", crate::text::count(scanner::MAX_DEPTH))
}

/// The value of a JSON string; `None` for any other value.
pub fn string(raw: &Raw) -> Option<Cow<'_, str>> {
    string_in(raw.get())
}

pub fn string_in(json: &str) -> Option<Cow<'_, str>> {
    let inner = json.strip_prefix('"')?.strip_suffix('"')?;
    if inner.contains('\\') {
        serde_json::from_str(&readable(json.as_bytes())).ok().map(Cow::Owned)
    } else {
        Some(inner.into())
    }
}

/// What is between a string's quotes, escapes and all; any other value as it is.
pub fn unquoted(json: &str) -> &str {
    json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(json)
}

/// A number, also where someone has typed it in quotes.
pub fn number(raw: &Raw) -> Option<f64> {
    number_in(raw.get())
}

pub fn number_in(json: &str) -> Option<f64> {
    // Most are counts and times, which parse much faster as integers.
    let whole = json.parse::<u64>().map(|whole| whole as f64);
    whole.or_else(|_| unquoted(json).parse()).ok().filter(|number| number.is_finite())
}

pub fn time(raw: &Raw) -> Option<Time> {
    time_in(raw.get())
}

pub fn time_in(json: &str) -> Option<Time> {
    number_in(json).map(Time::from_number).or_else(|| Time::parse(&string_in(json)?))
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
    serde_json::to_writer(&mut *lines, value).expect("keys are strings and paths are UTF-8");
    lines.push(b'\n');
}
