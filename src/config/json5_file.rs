//! Reads a hand-written JSON5 file, within limits that keep the stack and the memory safe.
use std::{fmt, fs, io, path::Path};

use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use crate::support::{
    error::{At, Problem, Result},
    text,
};

const MOST_BYTES: u64 = 16_000_000;
const MOST_LEVELS: usize = 64;

/// `None` for a file that is missing, blank or all comments.
pub fn read_json5<T: de::DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let metadata = match fs::metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        result => result.at(path, "read it")?,
    };
    if !metadata.is_file() || metadata.len() > MOST_BYTES {
        let message = format!(
            "cannot use it: expected a plain file of at most {}",
            text::size(MOST_BYTES)
        );
        return Err(
            Problem::new(path, message).hint("check that it is the right file, or move it away")
        );
    }
    let bytes = fs::read(path).at(path, "read it")?;
    let text = crate::support::json::readable(&bytes);
    let unusable = |error: json5::Error| {
        Problem::new(path, format!("cannot use it: {error}"))
            .hint("correct that place; the file is JSON5, in UTF-8")
    };
    // The parser recurses without a limit, so a first pass that stops in time goes before it.
    match Levels(MOST_LEVELS).deserialize(&mut json5::Deserializer::from_str(&text)) {
        Ok(()) => json5::from_str(&text).map(Some).map_err(unusable),
        Err(_) if holds_no_value(&text) => Ok(None),
        Err(error) => Err(unusable(error)),
    }
}

fn holds_no_value(text: &str) -> bool {
    json5::from_str::<()>(&format!("{text}\nnull")).is_ok()
}

/// Accepts any value that nests at most this deep.
#[derive(Clone, Copy)]
struct Levels(usize);

impl Levels {
    fn inner<E: de::Error>(self) -> Result<Self, E> {
        self.0
            .checked_sub(1)
            .map(Self)
            .ok_or_else(|| E::custom(format!("nested over {MOST_LEVELS} levels deep")))
    }
}

impl<'de> DeserializeSeed<'de> for Levels {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! accept {
    ($($method:ident($($kind:ty)?)),*) => {$(
        fn $method<E>(self $(, _: $kind)?) -> Result<(), E> {
            Ok(())
        }
    )*};
}

impl<'de> Visitor<'de> for Levels {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let inner = self.inner()?;
        while items.next_element_seed(inner)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let inner = self.inner()?;
        while map.next_key::<IgnoredAny>()?.is_some() {
            map.next_value_seed(inner)?;
        }
        Ok(())
    }

    accept!(
        visit_unit(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );
}
