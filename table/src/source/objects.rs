//! Cuts JSON text into its objects: one on each line, one after another, or the elements of an array.

use std::io::BufRead;

use weir_engine::Result;

use super::files::Text;
use super::text::{MAX_LINE_BYTES, NOT_UTF8, at_line};

/// What Python and Jackson write without quotes.
const NOT_FINITE: [&[u8]; 3] = [b"NaN", b"-Infinity", b"Infinity"];

pub struct JsonFile {
    text: Text,
    line: u64,
    /// The line on which the array began, while it is open.
    array: Option<u64>,
}

/// Finds the end of a value, without parsing it.
#[derive(Default)]
struct Nesting {
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
    /// The places of capitals outside strings, where one of [`NOT_FINITE`] may stand.
    capitals: Vec<usize>,
    lines: u64,
}

impl Nesting {
    /// How many of `bytes` belong to the value, if it ends in them. `before` are taken already.
    fn end_in(&mut self, bytes: &[u8], before: usize) -> Option<usize> {
        for (place, &byte) in bytes.iter().enumerate() {
            if self.is_in_string {
                // No string spans lines, so the parser gets a line that was cut short, and names the fault.
                if byte == b'\n' {
                    return Some(place);
                }
                self.is_in_string = self.is_escaped || byte != b'"';
                self.is_escaped = !self.is_escaped && byte == b'\\';
                continue;
            }
            match byte {
                b'"' => self.is_in_string = true,
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' if self.depth == 1 => return Some(place + 1),
                b'\n' | b',' | b']' | b'}' if self.depth == 0 => {
                    return Some(place.max(usize::from(before == 0)));
                }
                b'}' | b']' => self.depth -= 1,
                b'\n' => self.lines += 1,
                b'N' | b'I' => self.capitals.push(before + place),
                _ => {}
            }
        }
        None
    }

    fn quote_not_finite(&self, bytes: Vec<u8>) -> Vec<u8> {
        if self.capitals.is_empty() {
            return bytes;
        }
        let (mut quoted, mut copied) = (Vec::new(), 0);
        for &capital in &self.capitals {
            let start = capital - usize::from(bytes[..capital].ends_with(b"-"));
            let word = NOT_FINITE.iter().find(|word| bytes[start..].starts_with(word));
            if let Some(word) = word.filter(|_| start >= copied) {
                quoted.extend([&bytes[copied..start], b"\"", word, b"\""].concat());
                copied = start + word.len();
            }
        }
        [&quoted, &bytes[copied..]].concat()
    }
}

impl JsonFile {
    pub fn new(text: Text) -> Self {
        Self { text, line: 1, array: None }
    }

    /// The text of the next value, after the number of its first line. A bare `null` is a tombstone of
    /// Kafka's, and is skipped.
    pub fn next_object(&mut self) -> Result<Option<(u64, String)>> {
        while self.skip_gap()? {
            let (line, bytes) = (self.line, self.take_value()?);
            if bytes.trim_ascii() != b"null" {
                let text = String::from_utf8(bytes).map_err(|_| at_line(line, NOT_UTF8))?;
                return Ok(Some((line, text)));
            }
        }
        self.array.map_or(Ok(None), |line| {
            Err(at_line(line, "the array that begins here has no end. Was the file cut short?"))
        })
    }

    /// Returns whether a value follows.
    fn skip_gap(&mut self) -> Result<bool> {
        loop {
            let bytes = self.text.fill_buf().map_err(|error| at_line(self.line, error))?;
            match (bytes.first(), self.array) {
                (None, _) => return Ok(false),
                (Some(b'\n'), _) => self.line += 1,
                (Some(b' ' | b'\t' | b'\r'), _) | (Some(b','), Some(_)) => {}
                (Some(b'['), None) => self.array = Some(self.line),
                (Some(b']'), Some(_)) => self.array = None,
                _ => return Ok(true),
            }
            self.text.consume(1);
        }
    }

    fn take_value(&mut self) -> Result<Vec<u8>> {
        let (mut value, mut nesting) = (Vec::new(), Nesting::default());
        loop {
            let bytes = self.text.fill_buf().map_err(|error| at_line(self.line, error))?;
            let end = nesting.end_in(bytes, value.len());
            let taken = end.unwrap_or(bytes.len());
            value.extend(&bytes[..taken]);
            self.text.consume(taken);
            if value.len() > MAX_LINE_BYTES {
                let cause =
                    format!("its object is longer than {MAX_LINE_BYTES} bytes, or has no end");
                return Err(at_line(self.line, cause));
            }
            if end.is_some() || taken == 0 {
                self.line += nesting.lines;
                return Ok(nesting.quote_not_finite(value));
            }
        }
    }
}
