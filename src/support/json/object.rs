//! Takes an object or an array apart by one level. Each value stays JSON, as it is written.
use std::borrow::Cow;

use super::{Scanner, string};

/// `None` for a value that is not an array.
pub fn elements(array: &str) -> Option<Vec<&str>> {
    let (mut scanner, mut elements) = (Scanner::new(array), Vec::new());
    (scanner.peek()? == b'[').then_some(())?;
    scanner.elements(|scanner| scanner.value().map(|element| elements.push(element)))?;
    Some(elements)
}

/// The elements of an array that are objects.
pub fn objects(array: &str) -> impl DoubleEndedIterator<Item = Object<'_>> {
    elements(array)
        .into_iter()
        .flatten()
        .filter_map(Object::parse)
}

pub struct Member<'a> {
    pub name: Cow<'a, str>,
    /// The name as JSON.
    pub key: &'a str,
    pub value: &'a str,
}

pub struct Object<'a> {
    pub text: &'a str,
    pub members: Vec<Member<'a>>,
}

impl<'a> Object<'a> {
    /// `None` for text that is not one whole object.
    pub fn parse(text: &'a str) -> Option<Self> {
        let text = Some(text.trim_start_matches('\u{feff}').trim_ascii())
            .filter(|text| text.starts_with('{'))?;
        let (mut scanner, mut members) = (Scanner::new(text), Vec::with_capacity(8));
        scanner.items(b'{', b'}', |scanner| {
            let (key, value) = scanner.member()?;
            members.push(Member {
                name: string(key)?,
                key,
                value,
            });
            Some(())
        })?;
        scanner.is_at_end().then_some(Self { text, members })
    }

    /// Of two members with one name the last counts, as in JavaScript.
    pub fn get(&self, name: &str) -> Option<&'a str> {
        self.members
            .iter()
            .rev()
            .find(|member| member.name == name)
            .map(|member| member.value)
    }

    pub fn string(&self, name: &str) -> Option<Cow<'a, str>> {
        string(self.get(name)?)
    }

    pub fn object(&self, name: &str) -> Option<Self> {
        Self::parse(self.get(name)?)
    }
}
