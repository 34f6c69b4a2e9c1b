//! Splits CSV into records and fields. Common parsers accept malformed quoting even where that swallows rows, so this
//! one is strict.

use memchr::{memchr, memrchr2};
use weir_engine::Result;
use weir_engine::kernels::Simd;

use super::blocks::at_line;
use super::fields::Fields;

/// The characters that delimit, quote and escape the fields of a CSV file.
#[derive(Clone, Copy)]
pub struct Marks {
    pub delimiter: u8,
    pub quote: u8,
    pub escape: Option<u8>,
    /// The byte by which lines are counted. Both a line feed and a carriage return end a record.
    pub line_end: u8,
}

/// Splits CSV text into records, and counts its lines.
pub struct Records<'a> {
    marks: Marks,
    /// The positions of the marks and the line ends, from `offset` on.
    positions: std::vec::IntoIter<u32>,
    offset: usize,
    line: u64,
    /// The fields of the records that have been read.
    pub fields: Fields<'a>,
}

/// What the search for a field's closing quote has found.
struct QuotedField {
    closing_quote: usize,
    line_ends: u64,
    has_escapes: bool,
}

impl Marks {
    /// Returns a reader of the records in `text`, which starts on `line`.
    pub fn records(self, text: &str, line: u64) -> Records<'_> {
        let positions = self.positions(self.delimiter, text.as_bytes());
        Records { marks: self, positions, offset: 0, line, fields: Fields::new(text) }
    }

    /// Returns the length of the prefix of `bytes` that holds only whole records.
    pub fn whole_records(self, bytes: &[u8]) -> usize {
        // Every line end before the first quote ends a record, so only the rest needs a closer look.
        let first_quote = memchr(self.quote, bytes).unwrap_or(bytes.len());
        let start = memrchr2(b'\n', b'\r', &bytes[..first_quote]).map_or(0, |last| last + 1);
        let (bytes, mut end) = (&bytes[start..], 0);
        let mut positions = self.positions(self.quote, bytes);
        while let Some(position) = positions.next().map(|position| position as usize) {
            let starts_field = || bytes[..position].last().is_none_or(|&own| self.ends_field(own));
            if matches!(bytes[position], b'\n' | b'\r') {
                end = position + 1;
            } else if bytes[position] == self.quote && starts_field() {
                self.close_quote(bytes, &mut positions);
            }
        }
        start + end
    }

    /// Returns the positions of the quotes, the escapes, the line ends and one `other` byte.
    fn positions(self, other: u8, bytes: &[u8]) -> std::vec::IntoIter<u32> {
        let [quote, escape] = self.escaped();
        Simd::from_environment().find_all(bytes, [other, quote, escape, b'\n', b'\r']).into_iter()
    }

    /// The quote and the escape, which are the two characters that may be escaped. Without an escape, a quote is doubled.
    fn escaped(self) -> [u8; 2] {
        [self.quote, self.escape.unwrap_or(self.quote)]
    }

    fn ends_field(self, byte: u8) -> bool {
        byte == self.delimiter || byte == b'\n' || byte == b'\r'
    }

    /// Advances `positions` from an opening quote past its closing one. Returns `None` if there is none.
    #[inline]
    fn close_quote(
        self,
        bytes: &[u8],
        positions: &mut impl Iterator<Item = u32>,
    ) -> Option<QuotedField> {
        let (mut line_ends, mut has_escapes) = (0, false);
        loop {
            let position = positions.next()? as usize;
            let (byte, next) = (bytes[position], bytes.get(position + 1));
            if byte == self.quote && next != Some(&self.quote) {
                return Some(QuotedField { closing_quote: position, line_ends, has_escapes });
            }
            line_ends += u64::from(byte == self.line_end);
            if self.escaped().contains(&byte) {
                has_escapes = true;
                if next.is_some_and(|next| self.escaped().contains(next)) {
                    positions.next();
                }
            }
        }
    }

    /// Unescapes the text between a field's quotes. Returns `None` if an escape precedes anything but a quote or
    /// itself.
    fn unescape(self, inner: &str) -> Option<String> {
        let (marks, mut characters) = (self.escaped().map(char::from), inner.chars());
        let mut text = String::with_capacity(inner.len());
        while let Some(own) = characters.next() {
            text.push(if marks.contains(&own) {
                characters.next().filter(|next| marks.contains(next))?
            } else {
                own
            });
        }
        Some(text)
    }
}

impl Records<'_> {
    /// The length of the text that has been read.
    pub fn offset(&self) -> usize {
        self.offset.min(self.fields.text().len())
    }

    /// Appends the next record to `fields`. Returns its first line number, and whether it has a delimiter or
    /// quotes, which tells empty fields from a blank line. Returns `None` at the end of the text.
    pub fn next(&mut self) -> Result<Option<(u64, bool)>> {
        let (marks, bytes) = (self.marks, self.fields.text().as_bytes());
        while let Some(&line_end @ (b'\r' | b'\n')) = bytes.get(self.offset) {
            self.positions.next();
            self.line += u64::from(line_end == marks.line_end);
            self.offset += 1;
        }
        if self.offset >= bytes.len() {
            return Ok(None);
        }
        let (line, mut start, mut has_marks) = (self.line, self.offset, false);
        loop {
            let end = if bytes.get(start) == Some(&marks.quote) {
                has_marks = true;
                self.push_quoted(start).ok_or_else(|| at_line(line, self.quoting_fault()))?
            } else {
                let end = self.positions.find(|&end| marks.ends_field(bytes[end as usize]));
                let end = end.map_or(bytes.len(), |end| end as usize);
                self.fields.push(start..end);
                end
            };
            start = end + 1;
            if bytes.get(end) != Some(&marks.delimiter) {
                self.offset = start;
                self.line += u64::from(bytes.get(end) == Some(&marks.line_end));
                return Ok(Some((line, has_marks)));
            }
            has_marks = true;
        }
    }

    /// Adds the field whose opening quote is at `start`. Returns the index after its closing quote, or `None` if it is
    /// malformed.
    fn push_quoted(&mut self, start: usize) -> Option<usize> {
        let (marks, text) = (self.marks, self.fields.text());
        self.positions.next();
        let field = marks.close_quote(text.as_bytes(), &mut self.positions)?;
        let (inner, end) = (start + 1..field.closing_quote, field.closing_quote + 1);
        if text.as_bytes().get(end).is_some_and(|&next| !marks.ends_field(next)) {
            return None;
        }
        self.positions.next();
        self.line += field.line_ends;
        if field.has_escapes {
            self.fields.push_unescaped(&marks.unescape(&text[inner])?);
        } else {
            self.fields.push(inner);
        }
        Some(end)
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

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    /// Writes a value as a CSV writer does, with quotes where it needs them and sometimes elsewhere.
    fn written(value: &str, marks: Marks, random: &mut StdRng) -> String {
        let needs_quotes = value.starts_with('"') || value.contains([',', '\n', '\r']);
        match (needs_quotes || random.random_bool(0.3), marks.escape) {
            (false, _) => value.into(),
            (true, None) => format!("\"{}\"", value.replace('"', "\"\"")),
            (true, Some(_)) => format!("\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\"")),
        }
    }

    #[test]
    fn random_records_are_read_back_with_their_lines_and_cut_only_between_them() {
        for seed in 0..300 {
            let random = &mut StdRng::seed_from_u64(seed);
            let marks = Marks {
                delimiter: b',',
                quote: b'"',
                escape: (seed % 2 == 0).then_some(b'\\'),
                line_end: b'\n',
            };
            let (mut text, mut rows, mut ends) = (String::new(), Vec::new(), vec![0]);
            for _ in 0..random.random_range(1..20) {
                let value = |random: &mut StdRng| -> String {
                    let parts = ["a", "é", "0123456789", " ", ",", "\"", "\\", "\n", "\r"];
                    (0..random.random_range(0..5)).map(|_| *parts.choose(random).unwrap()).collect()
                };
                let row = [value(random), value(random), value(random)];
                rows.push((1 + text.matches('\n').count() as u64, row.clone()));
                text += &row.map(|value| written(&value, marks, random)).join(",");
                for line_end in ["\n", "\r\n", "\n\n"].choose(random).unwrap().chars() {
                    text.push(line_end);
                    ends.push(text.len());
                }
            }
            let mut records = marks.records(&text, 1);
            for (line, row) in &rows {
                records.fields.resize(0);
                assert_eq!(records.next().unwrap(), Some((*line, true)), "seed {seed}");
                assert_eq!(Vec::from_iter(records.fields.values(0, 1)), row, "seed {seed}");
            }
            assert_eq!(records.next().unwrap(), None, "seed {seed}");
            for cut in 0..=text.len() {
                let whole = ends.iter().rfind(|&&end| end <= cut).unwrap();
                assert_eq!(marks.whole_records(&text.as_bytes()[..cut]), *whole, "seed {seed}");
            }
        }
    }
}
