//! Parses JSON one level at a time. Values stay text until their type is known, so no number is rounded.

use std::borrow::Cow;
use std::fmt;

use foldhash::HashMap;
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use weir_engine::types::name_key;

use super::usual::{PlainNumber, first_of};

const STRING_MARKS: [u8; 2] = *b"\"\\";

/// The members of a JSON object in order: each name, with the raw text of its value.
pub struct JsonMembers<'a>(pub Vec<(Cow<'a, str>, &'a str)>);

impl<'a> JsonMembers<'a> {
    /// Returns the raw value of the first member named exactly `name`.
    pub fn get(&self, name: &str) -> Option<&'a str> {
        self.0.iter().find(|(own, _)| own == name).map(|(_, value)| *value)
    }
}

#[derive(Deserialize)]
struct JsonText<'a>(#[serde(borrow)] Cow<'a, str>);

/// The non-finite numbers, which Python and Jackson write without quotes although JSON does not allow that.
pub const NOT_FINITE: [&str; 3] = ["NaN", "-Infinity", "Infinity"];

/// Splits a JSON object into its members. Fails if `text` is not an object.
pub fn members(text: &str) -> Result<JsonMembers<'_>, String> {
    flat_members(text).map_or_else(|| parse(text), Ok)
}

/// The fast path of `members`, for an object with nothing nested. Returns `None` to leave any other text to the parser.
fn flat_members(text: &str) -> Option<JsonMembers<'_>> {
    let (mut rest, mut members) = (text.strip_prefix('{')?, Vec::with_capacity(16));
    loop {
        let name = rest.trim_ascii_start().strip_prefix('"')?;
        let length = first_of(STRING_MARKS, name.as_bytes())?;
        rest = name[length..]
            .strip_prefix('"')?
            .trim_ascii_start()
            .strip_prefix(':')?
            .trim_ascii_start();
        let (value, after) = rest.split_at(atom_length(rest)?);
        members.push((name[..length].into(), value));
        rest = match after.trim_ascii_start() {
            "}" => return Some(JsonMembers(members)),
            more => more.strip_prefix(',')?,
        };
    }
}

/// Returns the length of the string, number or literal at the start of `text`.
fn atom_length(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    if bytes.first() == Some(&b'"') {
        let mut end = 1;
        loop {
            end += first_of(STRING_MARKS, bytes.get(end..)?)?;
            if bytes[end] == b'"' {
                return Some(end + 1);
            }
            end += 2;
        }
    }
    let word = text[..first_of(*b",}", bytes)?].trim_ascii_end();
    let is_value = PlainNumber::parse(word).is_some()
        || NOT_FINITE.contains(&word)
        || (!word.starts_with(['[', '{']) && parse::<&RawValue>(word).is_ok());
    is_value.then_some(word.len())
}

/// Splits a JSON array into the raw text of its elements. Fails if `text` is not an array.
pub fn elements(text: &str) -> Result<Vec<&str>, String> {
    Ok(parse::<Vec<&RawValue>>(text)?.into_iter().map(RawValue::get).collect())
}

/// Returns a string's unescaped contents, or any other value as it is written.
pub fn unquoted(text: &str) -> Result<Cow<'_, str>, String> {
    match text.strip_prefix('"').and_then(|own| own.strip_suffix('"')) {
        Some(inner) if first_of([b'\\'], inner.as_bytes()).is_some() => {
            parse(text).map(|JsonText(contents)| contents)
        }
        inner => Ok(inner.unwrap_or(text).into()),
    }
}

/// Returns `text`, or `None` if it is JSON's `null`.
pub fn present(text: &str) -> Option<&str> {
    Some(text).filter(|&text| text != "null")
}

fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, String> {
    // The parser sees one object at a time, so its own line numbers would mislead.
    serde_json::from_str(text).map_err(|error| {
        let message = error.to_string().replace(" at line 1 column ", " at character ");
        message.split(" at line ").next().unwrap_or_default().into()
    })
}

impl<'a> Deserialize<'a> for JsonMembers<'a> {
    fn deserialize<D: Deserializer<'a>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_map(Self(Vec::new()))
    }
}

impl<'a> Visitor<'a> for JsonMembers<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut object: A) -> Result<Self, A::Error> {
        while let Some((JsonText(name), value)) = object.next_entry::<_, &RawValue>()? {
            self.0.push((name, value.get()));
        }
        Ok(self)
    }
}

/// A case-insensitive map from field names to their indexes.
#[derive(Debug, Clone, Default)]
pub struct Places(HashMap<String, usize>);

impl Places {
    pub fn insert(&mut self, name: &str, place: usize) {
        // Store the exact spelling too, so that most lookups need no lower-case copy.
        self.0.extend([(name_key(name), place), (name.into(), place)]);
    }

    /// Returns the index of `name`. An exact match comes before one that ignores case.
    pub fn get(&self, name: &str) -> Option<usize> {
        self.0.get(name).or_else(|| self.0.get(&name_key(name))).copied()
    }
}

impl<'a> FromIterator<&'a String> for Places {
    fn from_iter<I: IntoIterator<Item = &'a String>>(names: I) -> Self {
        let mut places = Self::default();
        names.into_iter().enumerate().for_each(|(place, name)| places.insert(name, place));
        places
    }
}
