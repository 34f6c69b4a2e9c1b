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

/// The members of a JSON object, in order. Reading many objects into one of these is faster than parsing each alone,
/// because a line mostly spells its names as the line before did.
#[derive(Default)]
pub struct JsonMembers<'a>(pub Vec<Member<'a>>);

/// One name and value of a JSON object.
pub struct Member<'a> {
    pub name: Cow<'a, str>,
    /// The value as it is written.
    pub value: &'a str,
    /// Where the caller may keep the index of the member's column. It lasts while objects have this name in this position.
    pub column: Option<usize>,
    /// The text from the end of the previous value through this member's colon, if the fast path read it.
    lead: Option<&'a str>,
}

impl<'a> JsonMembers<'a> {
    /// Returns the raw value of the first member named exactly `name`.
    pub fn get(&self, name: &str) -> Option<&'a str> {
        self.0.iter().find(|member| member.name == name).map(|member| member.value)
    }

    /// Replaces the members with those of the object `text`. Fails if it is not an object.
    pub fn read(&mut self, text: &'a str) -> Result<(), String> {
        if self.read_usual(text).is_none() {
            *self = parse(text)?;
        }
        Ok(())
    }

    /// The fast path of `read`. It returns `None` to leave a name with escapes, an empty object or a fault to the parser.
    fn read_usual(&mut self, mut rest: &'a str) -> Option<()> {
        let mut count = 0;
        loop {
            let same_lead = self.0.get(count).and_then(|last| rest.strip_prefix(last.lead?));
            rest = match same_lead {
                Some(after) => after,
                None if count > 0 && rest.trim_ascii_start() == "}" => {
                    self.0.truncate(count);
                    return Some(());
                }
                None => {
                    let (name, after) = split_lead(rest, if count == 0 { '{' } else { ',' })?;
                    let lead = Some(&rest[..rest.len() - after.len()]);
                    let member = Member { name: name.into(), value: "", column: None, lead };
                    match self.0.get_mut(count) {
                        Some(last) => *last = member,
                        None => self.0.push(member),
                    }
                    after
                }
            };
            rest = rest.trim_ascii_start();
            (self.0[count].value, rest) = rest.split_at(value_length(rest)?);
            count += 1;
        }
    }
}

#[derive(Deserialize)]
struct JsonText<'a>(#[serde(borrow)] Cow<'a, str>);

/// The non-finite numbers, which Python and Jackson write without quotes although JSON does not allow that.
pub const NOT_FINITE: [&str; 3] = ["NaN", "-Infinity", "Infinity"];

/// Splits a JSON object into its members. Fails if `text` is not an object.
pub fn members(text: &str) -> Result<JsonMembers<'_>, String> {
    let mut members = JsonMembers::default();
    members.read(text).map(|()| members)
}

/// Reads `opening`, a name without escapes, and a colon. Returns the name and the text after the colon.
fn split_lead(text: &str, opening: char) -> Option<(&str, &str)> {
    let text =
        text.trim_ascii_start().strip_prefix(opening)?.trim_ascii_start().strip_prefix('"')?;
    let (name, rest) = text.split_at(first_of(STRING_MARKS, text.as_bytes())?);
    Some((name, rest.strip_prefix('"')?.trim_ascii_start().strip_prefix(':')?))
}

/// Returns the length of the member's value at the start of `text`, or `None` if it is malformed.
#[inline(always)]
fn value_length(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    match bytes.first()? {
        b'"' => {
            let mut end = 1;
            loop {
                end += first_of(STRING_MARKS, bytes.get(end..)?)?;
                if bytes[end] == b'"' {
                    return Some(end + 1);
                }
                end += 2;
            }
        }
        b'{' | b'[' => {
            let nested = <&RawValue>::deserialize(&mut serde_json::Deserializer::from_str(text));
            Some(nested.ok()?.get().len())
        }
        _ => {
            let word = text[..first_of(*b",}", bytes)?].trim_ascii_end();
            let is_value = PlainNumber::parse(word).is_some()
                || NOT_FINITE.contains(&word)
                || parse::<&RawValue>(word).is_ok();
            is_value.then_some(word.len())
        }
    }
}

/// Splits a JSON array into the raw text of its elements. Fails if `text` is not an array.
pub fn elements(text: &str) -> Result<Vec<&str>, String> {
    Ok(parse::<Vec<&RawValue>>(text)?.into_iter().map(RawValue::get).collect())
}

/// Returns a string's unescaped contents, or any other value as it is written.
#[inline(always)]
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
        json.deserialize_map(Self::default())
    }
}

impl<'a> Visitor<'a> for JsonMembers<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut object: A) -> Result<Self, A::Error> {
        while let Some((JsonText(name), value)) = object.next_entry::<_, &RawValue>()? {
            self.0.push(Member { name, value: value.get(), column: None, lead: None });
        }
        Ok(self)
    }
}

/// A case-insensitive map from field names to their indexes.
#[derive(Debug, Clone, Default)]
pub struct NameIndexes(HashMap<String, usize>);

impl NameIndexes {
    pub fn insert(&mut self, name: &str, index: usize) {
        // Store the exact spelling too, so that most lookups need no lower-case copy.
        self.0.extend([(name_key(name), index), (name.into(), index)]);
    }

    /// Returns the index of `name`. An exact match comes before one that ignores case.
    pub fn get(&self, name: &str) -> Option<usize> {
        self.0.get(name).or_else(|| self.0.get(&name_key(name))).copied()
    }
}

impl<'a> FromIterator<&'a String> for NameIndexes {
    fn from_iter<I: IntoIterator<Item = &'a String>>(names: I) -> Self {
        let mut indexes = Self::default();
        names.into_iter().enumerate().for_each(|(index, name)| indexes.insert(name, index));
        indexes
    }
}

#[test]
fn an_object_has_the_parsers_members_or_fault_whatever_object_came_before() {
    let objects = [
        r#"{"a":1,"b":"x"}"#,
        r#"{"a": -1.5 ,"b":  "\"},"}"#,
        r#"{ "a" : null }"#,
        r#"{"a":{"b":[1,"}"]},"b":[],"c":1e9}"#,
        r#"{"b":true,"a":"é"}"#,
        r#"{"\u0061":1,"b":2}"#,
        r#"{"a":1,"ab":2}"#,
        "{}",
        r#"{"a":1,}"#,
        r#"{"a":01,"b":"x"}"#,
        r#"{"a":1 "b":"x"}"#,
        r#"{"a":[1,,2]}"#,
        r#"{"a":1,"b":"x""#,
        r#"{"a":1}}"#,
        r#"{"a":,"b":"x"}"#,
    ];
    let pairs = |members: &JsonMembers<'_>| {
        Vec::from_iter(members.0.iter().map(|own| (own.name.to_string(), own.value.to_owned())))
    };
    for (before, text) in objects.into_iter().flat_map(|before| objects.map(|text| (before, text)))
    {
        let mut members = JsonMembers::default();
        let _ = members.read(before);
        let found = members.read(text).map(|()| pairs(&members));
        assert_eq!(found, parse(text).map(|parsed| pairs(&parsed)), "{text} after {before}");
    }
}
