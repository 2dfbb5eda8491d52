//! Takes an object or an array apart by one level. Each value stays JSON, as it is written.
use std::borrow::Cow;

use super::{Scanner, string};

/// `None` for a value that is not an array.
pub fn elements(array: &str) -> Option<Vec<&str>> {
    let mut scanner = Scanner::new(array);
    if scanner.peek()? != b'[' {
        return None;
    }
    let mut elements = Vec::new();
    scanner.elements(|scanner| scanner.value().map(|element| elements.push(element)))?;
    Some(elements)
}

/// The elements of an array that are objects.
pub fn objects(array: &str) -> impl DoubleEndedIterator<Item = Object<'_>> {
    elements(array)
        .unwrap_or_default()
        .into_iter()
        .filter_map(Object::parse)
}

pub struct JsonMember<'a> {
    pub name: Cow<'a, str>,
    /// The name as JSON.
    pub key: &'a str,
    pub value: &'a str,
}

pub struct Object<'a> {
    pub text: &'a str,
    pub members: Vec<JsonMember<'a>>,
}

impl<'a> Object<'a> {
    /// `None` for text that is not one whole object.
    pub fn parse(text: &'a str) -> Option<Self> {
        let text = text.trim_start_matches('\u{feff}').trim_ascii();
        let mut scanner = Scanner::new(text);
        let mut members = Vec::with_capacity(8);
        scanner.items(b'{', b'}', |scanner| {
            let (key, _) = scanner.key()?;
            members.push(JsonMember {
                name: string(key)?,
                key,
                value: scanner.value()?,
            });
            Some(())
        })?;
        (text.starts_with('{') && scanner.is_at_end()).then_some(Self { text, members })
    }

    /// Of two members with one name the last counts, as in JavaScript.
    pub fn get(&self, name: &str) -> Option<&'a str> {
        self.members
            .iter()
            .rfind(|member| member.name == name)
            .map(|member| member.value)
    }

    pub fn string(&self, name: &str) -> Option<Cow<'a, str>> {
        string(self.get(name)?)
    }

    pub fn object(&self, name: &str) -> Option<Self> {
        Self::parse(self.get(name)?)
    }
}
