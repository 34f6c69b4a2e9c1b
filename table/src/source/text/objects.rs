//! Finds the objects in JSON text: one on each line, one after another, or the elements of an array.

use std::borrow::Cow;

use memchr::{memchr, memchr3, memmem};
use weir_engine::Result;

use super::blocks::{at_line, line_ends};
use super::json::NOT_FINITE;

/// The scanner's state between two JSON objects: whether it is inside a top-level array.
#[derive(Clone, Copy, Default)]
pub struct Between {
    is_in_array: bool,
}

impl Between {
    /// Returns the length of the prefix of `bytes` that holds only whole objects, and advances the state past it.
    pub fn whole_objects(&mut self, bytes: &[u8]) -> usize {
        // Only at the top level can one object follow another without a comma.
        let line_end =
            [&b"}\n{"[..], b"}\r\n{"].into_iter().find_map(|gap| memmem::rfind(bytes, gap));
        if let Some(offset) =
            line_end.filter(|_| !self.is_in_array && !bytes.trim_ascii_start().starts_with(b"["))
        {
            return offset + 1;
        }
        let mut end = 0;
        loop {
            end += self.skip_gap(&bytes[end..]);
            let Some(length) = value_length(&bytes[end..], &mut Vec::new()) else { return end };
            end += length;
        }
    }

    /// Splits `text`, which starts on `line`, into values, each paired with its first line number. A bare `null` is a
    /// Kafka tombstone, and is skipped.
    pub fn objects<'a>(&mut self, mut text: &'a str, mut line: u64) -> Vec<(u64, Cow<'a, str>)> {
        let mut objects = Vec::new();
        loop {
            let (gap, rest) = text.split_at(self.skip_gap(text.as_bytes()));
            line += gap.bytes().filter(|&byte| byte == b'\n').count() as u64;
            if rest.is_empty() {
                return objects;
            }
            let (first, mut capitals) = (line, Vec::new());
            let length = flat_line_length(rest.as_bytes()).unwrap_or_else(|| {
                let length = value_length(rest.as_bytes(), &mut capitals).unwrap_or(rest.len());
                line += line_ends(&rest.as_bytes()[..length]);
                length
            });
            let value;
            (value, text) = rest.split_at(length);
            objects.extend(
                (value.trim_ascii_end() != "null").then(|| (first, with_quotes(value, &capitals))),
            );
        }
    }

    /// Fails if the file, which ends on `line`, leaves its top-level array open.
    pub fn check_end(self, line: u64) -> Result<()> {
        let cause = "the file ends here, and its array has no end. Was it cut short?";
        if self.is_in_array { Err(at_line(line, cause)) } else { Ok(()) }
    }

    /// Skips the whitespace and the top-level array's punctuation before the next value, and returns their length.
    fn skip_gap(&mut self, bytes: &[u8]) -> usize {
        let is_in_gap = |byte: &&u8| {
            match (byte, self.is_in_array) {
                (b' ' | b'\t' | b'\r' | b'\n', _) | (b',', true) => {}
                (b'[', false) | (b']', true) => self.is_in_array ^= true,
                _ => return false,
            }
            true
        };
        bytes.iter().take_while(is_in_gap).count()
    }
}

/// Returns the length of the object at the start of `bytes`, if it has nothing nested, is on one line and ends that
/// line.
fn flat_line_length(bytes: &[u8]) -> Option<usize> {
    let inner = bytes.strip_prefix(b"{")?;
    let end = memchr3(b'{', b'[', b'}', inner)?;
    let ends_line = matches!(inner[end..], [b'}'] | [b'}', b'\n' | b'\r', ..]);
    (ends_line && memchr(b'\n', &inner[..end]).is_none()).then_some(end + 2)
}

/// Finds a value's length without parsing it. Adds to `capitals` the offset of each `N` and `I` outside strings, where
/// `NaN` or `Infinity` may begin.
fn value_length(bytes: &[u8], capitals: &mut Vec<usize>) -> Option<usize> {
    let (mut depth, mut offset) = (0usize, 0);
    loop {
        match *bytes.get(offset)? {
            b'"' => loop {
                offset += 1 + memchr3(b'"', b'\\', b'\n', bytes.get(offset + 1..)?)?;
                match bytes[offset] {
                    b'\\' => offset += 1,
                    // A string cannot span lines. End the value here, so that the parser reports the truncated line.
                    b'\n' => return Some(offset),
                    _ => break,
                }
            },
            b'{' | b'[' => depth += 1,
            b'\n' | b',' | b']' | b'}' if depth == 0 => return Some(offset.max(1)),
            b'}' | b']' if depth == 1 => return Some(offset + 1),
            b'}' | b']' => depth -= 1,
            b'N' | b'I' => capitals.push(offset),
            _ => {}
        }
        offset += 1;
    }
}

/// Quotes each bare `NaN`, `Infinity` and `-Infinity`, which a JSON parser would otherwise reject.
fn with_quotes<'a>(text: &'a str, capitals: &[usize]) -> Cow<'a, str> {
    let (mut quoted, mut copied) = (String::new(), 0);
    for &capital in capitals {
        let start = capital - usize::from(text[..capital].ends_with('-'));
        if let Some(word) =
            NOT_FINITE.iter().find(|word| start >= copied && text[start..].starts_with(**word))
        {
            quoted += &format!("{}\"{word}\"", &text[copied..start]);
            copied = start + word.len();
        }
    }
    if copied == 0 { text.into() } else { (quoted + &text[copied..]).into() }
}
