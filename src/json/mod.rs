//! JSON as JavaScript writes it, read in place and edited without disturbing other bytes.
mod fields;
mod readable;
mod splice;

use std::borrow::Cow;

pub use fields::{Fields, Lenient, Many, skip};
pub use readable::{lone_surrogates, readable};
use serde::Serialize;
pub use serde_json::value::RawValue as Raw;
pub use splice::{Member, Object, Splices, elements, span_in};

use crate::time::Time;

pub const BOM: &[u8] = b"\xEF\xBB\xBF";

pub fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(BOM).unwrap_or(bytes)
}

/// The value of a JSON string; `None` for any other value.
pub fn string(raw: &Raw) -> Option<Cow<'_, str>> {
    let inner = raw.get().strip_prefix('"')?.strip_suffix('"')?;
    if inner.contains('\\') {
        serde_json::from_str(&readable(raw.get().as_bytes())).ok().map(Cow::Owned)
    } else {
        Some(inner.into())
    }
}

/// A number, also where someone has typed it in quotes.
pub fn number(raw: &Raw) -> Option<f64> {
    raw.get().trim_matches('"').parse().ok().filter(|number: &f64| number.is_finite())
}

pub fn time(raw: &Raw) -> Option<Time> {
    number(raw).map(Time::from_number).or_else(|| Time::parse(&string(raw)?))
}

/// For `ocm`'s own types, whose keys are all strings, so that it cannot fail.
pub fn encode(value: &(impl Serialize + ?Sized)) -> String {
    serde_json::to_string(value).expect("keys are strings and paths are UTF-8")
}

pub fn push_line(lines: &mut Vec<u8>, value: &impl Serialize) {
    serde_json::to_writer(&mut *lines, value).expect("keys are strings and paths are UTF-8");
    lines.push(b'\n');
}
