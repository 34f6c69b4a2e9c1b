//! JSON as Spark's functions read and write it through Jackson, which differs from the standard: strings
//! may be in single quotes, names may repeat, and whatever follows the first value is ignored.

use std::borrow::Cow;

use crate::text::write_float;

/// The limit on nesting. Values are parsed and written recursively, on stacks as small as a JVM thread's.
pub const MAX_DEPTH: usize = 200;

/// A parsed JSON value. Numbers keep their text, and objects their order.
pub enum JacksonValue<'a> {
    Null,
    Boolean(bool),
    /// The number's text, and whether it is an integer, with neither a fraction nor an exponent.
    Number(&'a str, bool),
    String(Cow<'a, str>),
    Array(Vec<JacksonValue<'a>>),
    Object(Vec<(Cow<'a, str>, JacksonValue<'a>)>),
}

/// The Spark function to imitate, since `get_json_object` and `from_json` configure Jackson differently.
#[derive(Clone, Copy, PartialEq)]
pub enum JsonDialect {
    /// A string may hold control characters.
    GetJsonObject,
    /// `NaN` and `Infinity` are numbers.
    FromJson,
}

/// Parses one JSON text as Jackson does.
pub struct Parser<'a> {
    rest: &'a str,
    dialect: JsonDialect,
    pub is_too_deep: bool,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str, dialect: JsonDialect) -> Self {
        Self { rest: text, dialect, is_too_deep: false }
    }

    /// Whether only white space is left.
    pub fn is_at_end(&mut self) -> bool {
        self.take("");
        self.rest.is_empty()
    }

    /// Parses the next value, at nesting level `depth`. Returns `None` if the text is malformed, or if it is
    /// nested too deeply, which also sets `is_too_deep`.
    pub fn value(&mut self, depth: usize) -> Option<JacksonValue<'a>> {
        if depth > MAX_DEPTH {
            self.is_too_deep = true;
            return None;
        }
        if self.take("[") {
            return self.list("]", |own| own.value(depth + 1)).map(JacksonValue::Array);
        }
        if self.take("{") {
            let member = |own: &mut Self| {
                let name = own.string().filter(|_| own.take(":"))?;
                Some((name, own.value(depth + 1)?))
            };
            return self.list("}", member).map(JacksonValue::Object);
        }
        if self.rest.starts_with(['"', '\'']) {
            return self.string().map(JacksonValue::String);
        }
        let is_in_word = |own: char| own.is_alphanumeric() || "+-._".contains(own);
        let word;
        (word, self.rest) =
            self.rest.split_at(self.rest.find(|own| !is_in_word(own)).unwrap_or(self.rest.len()));
        match word {
            "null" => Some(JacksonValue::Null),
            "true" | "false" => Some(JacksonValue::Boolean(word == "true")),
            "NaN" | "Infinity" | "+Infinity" | "-Infinity" | "+INF" | "-INF" => {
                (self.dialect == JsonDialect::FromJson).then_some(JacksonValue::Number(word, false))
            }
            _ => is_integer(word).map(|is_integer| JacksonValue::Number(word, is_integer)),
        }
    }

    /// Skips white space, and then `token` if that comes next.
    fn take(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start_matches([' ', '\t', '\n', '\r']);
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn list<T>(&mut self, end: &str, item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = Vec::new();
        while !self.take(end) {
            if !items.is_empty() && !self.take(",") {
                return None;
            }
            items.push(item(self)?);
        }
        Some(items)
    }

    fn string(&mut self) -> Option<Cow<'a, str>> {
        let quote = ['"', '\''].into_iter().find(|own| self.take(own.encode_utf8(&mut [0])))?;
        // Escapes are UTF-16 code units, and one character can take two of them.
        let mut earlier: Vec<u16> = Vec::new();
        loop {
            let (plain, rest) = self.rest.split_at(self.rest.find([quote, '\\'])?);
            if self.dialect == JsonDialect::FromJson && plain.contains(|own| own < ' ') {
                return None;
            }
            self.rest = &rest[1..];
            if rest.starts_with(quote) && earlier.is_empty() {
                return Some(plain.into());
            }
            earlier.extend(plain.encode_utf16());
            if rest.starts_with(quote) {
                return Some(char::decode_utf16(earlier).map(|own| own.unwrap_or('?')).collect());
            }
            earlier.push(self.escape()?);
        }
    }

    fn escape(&mut self) -> Option<u16> {
        let (letter, rest) = self.rest.split_at_checked(1)?;
        self.rest = rest;
        if letter == "u" {
            let digits;
            (digits, self.rest) = rest.split_at_checked(4)?;
            return u16::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'));
        }
        Some(b"\"'\\/\x08\x0C\n\r\t"["\"'\\/bfnrt".find(letter)?].into())
    }
}

/// Returns whether a JSON number is an integer, or `None` if `word` is not a JSON number.
fn is_integer(word: &str) -> Option<bool> {
    let are_digits = |text: &str| !text.is_empty() && text.bytes().all(|own| own.is_ascii_digit());
    let unsigned = word.strip_prefix('-').unwrap_or(word);
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, "0"));
    let exponent = exponent.strip_prefix(['+', '-']).unwrap_or(exponent);
    let is_number = [whole, fraction, exponent].into_iter().all(are_digits)
        && (whole == "0" || !whole.starts_with('0'));
    is_number.then_some(whole == unsigned)
}

impl JacksonValue<'_> {
    /// Returns a string's contents without quotes, and any other value as compact JSON.
    pub fn to_text(&self) -> Cow<'_, [u8]> {
        if let Self::String(text) = self {
            return text.as_bytes().into();
        }
        let mut out = Vec::new();
        self.write(&mut out);
        out.into()
    }

    fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::Null => out.extend(b"null"),
            Self::Boolean(value) => out.extend(value.to_string().bytes()),
            Self::Number("-0", _) => out.push(b'0'),
            Self::Number(digits, true) => out.extend(digits.bytes()),
            Self::Number(digits, false) => {
                let value = digits.parse::<f64>().unwrap_or(f64::NAN);
                let quote = if value.is_finite() { "" } else { "\"" };
                out.extend(quote.bytes());
                write_float(value, out);
                out.extend(quote.bytes());
            }
            Self::String(text) => write_string(text, out),
            Self::Array(items) => write_list(*b"[]", items, out, Self::write),
            Self::Object(members) => write_list(*b"{}", members, out, |(name, value), out| {
                write_string(name, out);
                out.push(b':');
                value.write(out);
            }),
        }
    }
}

fn write_list<T>(ends: [u8; 2], items: &[T], out: &mut Vec<u8>, write: impl Fn(&T, &mut Vec<u8>)) {
    out.push(ends[0]);
    for (index, item) in items.iter().enumerate() {
        out.extend((index > 0).then_some(b','));
        write(item, out);
    }
    out.push(ends[1]);
}

fn write_string(text: &str, out: &mut Vec<u8>) {
    out.push(b'"');
    for character in text.chars() {
        match "\"\\\x08\x0C\n\r\t".find(character) {
            Some(index) => out.extend([b'\\', b"\"\\bfnrt"[index]]),
            None if (' '..='\u{FFFF}').contains(&character) => {
                out.extend(character.encode_utf8(&mut [0; 4]).bytes());
            }
            None => character
                .encode_utf16(&mut [0; 2])
                .iter()
                .for_each(|unit| out.extend(format!("\\u{unit:04X}").bytes())),
        }
    }
    out.push(b'"');
}
