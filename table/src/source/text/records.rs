//! Splits CSV into records and fields. Common parsers accept malformed quoting even where that swallows rows, so this
//! one is strict.

use std::borrow::Cow;

use memchr::{memchr, memchr2, memrchr2};
use weir_engine::Result;

use super::blocks::{at_line, line_ends};
use super::usual::first_of;

/// The characters that delimit, quote and escape the fields of a CSV file.
#[derive(Clone, Copy)]
pub struct Marks {
    pub delimiter: u8,
    pub quote: u8,
    pub escape: Option<u8>,
}

/// Splits CSV text into records, and counts its lines.
pub struct Records<'a> {
    marks: Marks,
    pub rest: &'a str,
    line: u64,
}

impl Marks {
    /// Returns a reader of the records in `text`, which starts on `line`.
    pub fn records(self, text: &str, line: u64) -> Records<'_> {
        Records { marks: self, rest: text, line }
    }

    /// Returns the length of the prefix of `bytes` that holds only whole records.
    pub fn whole_records(self, bytes: &[u8]) -> usize {
        let (mut outside, mut end) = (0, 0);
        loop {
            let quote = memchr(self.quote, &bytes[outside..]).map(|place| outside + place);
            let line_end = memrchr2(b'\n', b'\r', &bytes[outside..quote.unwrap_or(bytes.len())]);
            end = line_end.map_or(end, |place| outside + place + 1);
            let Some(quote) = quote else { return end };
            let opens = bytes[..quote].last().is_none_or(|&before| self.ends_field(before));
            let Some(length) = (if opens { self.quoted_length(&bytes[quote..]) } else { Some(1) })
            else {
                return end;
            };
            outside = quote + length;
        }
    }

    fn ends_field(self, byte: u8) -> bool {
        byte == self.delimiter || byte == b'\n' || byte == b'\r'
    }

    /// Returns the length of the quoted field at the start of `bytes`, with both quotes, or `None` if it is not closed.
    fn quoted_length(self, bytes: &[u8]) -> Option<usize> {
        let mut length = 1;
        loop {
            length += memchr2(self.quote, self.escape.unwrap_or(self.quote), bytes.get(length..)?)?;
            if bytes[length] == self.quote && bytes.get(length + 1) != Some(&self.quote) {
                return Some(length + 1);
            }
            length += 2;
        }
    }

    /// Unescapes the text between a field's quotes. Returns `None` if an escape precedes anything but a quote or
    /// itself.
    fn unescaped(self, inner: &str) -> Option<Cow<'_, str>> {
        let escape = self.escape.unwrap_or(self.quote);
        if memchr2(self.quote, escape, inner.as_bytes()).is_none() {
            return Some(inner.into());
        }
        let (marks, mut characters) = ([self.quote, escape].map(char::from), inner.chars());
        let mut text = String::new();
        while let Some(own) = characters.next() {
            text.push(if marks.contains(&own) {
                characters.next().filter(|next| marks.contains(next))?
            } else {
                own
            });
        }
        Some(text.into())
    }
}

impl<'a> Records<'a> {
    /// Appends the next record's fields to `fields`. Returns its first line number, and whether it has a delimiter or
    /// quotes, which tells empty fields from a blank line. Returns `None` at the end of the text.
    pub fn next(&mut self, fields: &mut Vec<Cow<'a, str>>) -> Result<Option<(u64, bool)>> {
        let gap = self.rest.bytes().take_while(|byte| b"\r\n".contains(byte)).count();
        self.line += self.rest.bytes().take(gap).filter(|&byte| byte == b'\n').count() as u64;
        self.rest = &self.rest[gap..];
        if self.rest.is_empty() {
            return Ok(None);
        }
        let (marks, line, first, mut has_quotes) = (self.marks, self.line, fields.len(), false);
        loop {
            let bytes = self.rest.as_bytes();
            let length = if bytes.first() == Some(&marks.quote) {
                let (length, field) =
                    self.quoted().ok_or_else(|| at_line(line, self.quoting_fault()))?;
                self.line += line_ends(&bytes[..length]);
                fields.push(field);
                has_quotes = true;
                length
            } else {
                let length =
                    first_of([marks.delimiter, b'\n', b'\r'], bytes).unwrap_or(bytes.len());
                fields.push(self.rest[..length].into());
                length
            };
            let goes_on = bytes.get(length) == Some(&marks.delimiter);
            self.rest = &self.rest[length + usize::from(goes_on)..];
            if !goes_on {
                return Ok(Some((line, has_quotes || fields.len() > first + 1)));
            }
        }
    }

    fn quoted(&self) -> Option<(usize, Cow<'a, str>)> {
        let (marks, bytes) = (self.marks, self.rest.as_bytes());
        let length = marks
            .quoted_length(bytes)
            .filter(|&end| bytes.get(end).is_none_or(|&next| marks.ends_field(next)))?;
        Some((length, marks.unescaped(&self.rest[1..length - 1])?))
    }

    fn quoting_fault(&self) -> &'static str {
        match self.marks.escape {
            None => {
                r"a quote is not closed, or text follows a closing quote. If \ escapes quotes, as from Spark, pass --source-option 'escape=\'"
            }
            Some(_) => {
                "a quote is not closed, text follows a closing quote, or an escape stands before neither a quote nor itself"
            }
        }
    }
}
