//! CSV as programs and spreadsheets save it. The header is the first line that names the keys.

use std::io::{self, Read};

use csv::{ByteRecord, ReaderBuilder, StringRecord};
use weir_engine::types::name_key;
use weir_engine::{Error, Result};

use super::files::Text;
use super::text::{MAX_LINE_BYTES, NOT_UTF8, at_line};

const DELIMITERS: [u8; 4] = *b",;\t|";
/// The lines in which the header is sought, since a title may stand above it.
const TOP_LINES: usize = 20;

pub struct CsvFile {
    records: Records,
    /// Without the spaces around them. A column that has no name must have no values.
    pub names: Vec<String>,
    /// Whether spaces stand around the header's names, and so around values too.
    is_padded: bool,
    blank_rows: BlankRows,
}

/// What a row means whose fields are all empty. It may be a row of NULLs, or a spreadsheet's unused line.
#[derive(Clone, Copy, PartialEq)]
pub enum BlankRows {
    /// For rows that have keys, which cannot be NULL.
    Skipped,
    Refused,
    Null,
}

impl CsvFile {
    pub fn open(
        open: impl Fn() -> io::Result<Text>,
        keys: &[String],
        blank_rows: BlankRows,
    ) -> Result<Self> {
        let mut best = None;
        for delimiter in DELIMITERS {
            let mut records = Records::new(open()?, delimiter);
            for place in 0..TOP_LINES {
                let Some(record) = records.next().ok().flatten() else { break };
                let names: Vec<_> = record
                    .fields
                    .iter()
                    .map(|name| name_key(String::from_utf8_lossy(name).trim()))
                    .collect();
                let found = keys.iter().filter(|key| names.contains(&name_key(key))).count();
                let rank = (found, std::cmp::Reverse(place), names.len(), delimiter == b',');
                best = best.max(Some((rank, delimiter)));
            }
        }
        let (place, delimiter) =
            best.map_or((0, b','), |((_, place, ..), delimiter)| (place.0, delimiter));
        let mut records = Records::new(open()?, delimiter);
        let above =
            (0..place).filter_map(|_| records.next().transpose()).collect::<Result<Vec<_>>>()?;
        let (line, header) = records.next_text()?.unwrap_or_default();
        let filled = |fields: &ByteRecord| fields.iter().filter(|field| !field.is_empty()).count();
        if let Some(row) =
            above.iter().find(|row| filled(&row.fields) >= filled(header.as_byte_record()).max(2))
        {
            return Err(at_line(
                row.line,
                format!(
                    "it looks like a row, but the header is on line {line}. Put the header first"
                ),
            ));
        }
        let names: Vec<_> = header.iter().map(|name| name.trim().to_owned()).collect();
        let mut seen = std::collections::HashSet::new();
        if let Some(name) =
            names.iter().find(|name| !name.is_empty() && !seen.insert(name_key(name)))
        {
            return Err(at_line(line, format!("the header has two columns named `{name}`")));
        }
        let is_padded = header.iter().skip(1).all(|name| name.starts_with(' ')) && header.len() > 1;
        records.gives_blank_rows = blank_rows != BlankRows::Skipped;
        Ok(Self { records, names, is_padded, blank_rows })
    }

    /// The number of a row's first line, and a field for each name.
    pub fn next_row(&mut self) -> Result<Option<(u64, StringRecord)>> {
        let Some((line, mut row)) = self.records.next_text()? else { return Ok(None) };
        if self.blank_rows == BlankRows::Refused && row.iter().all(|field| field.trim().is_empty())
        {
            return Err(at_line(
                line,
                "the row is empty in every field. Remove it, or to store it as a row of NULLs, declare any column with --schema",
            ));
        }
        if self.is_padded {
            row.trim();
            if row.iter().any(|field| field.starts_with('"')) {
                return Err(at_line(
                    line,
                    "a space stands between a delimiter and a quote. Remove the spaces after delimiters",
                ));
            }
        }
        let named = self.names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        let is_unnamed = |place: usize| self.names.get(place).is_none_or(String::is_empty);
        let unnamed = (0..row.len().min(self.names.len()))
            .find(|&place| is_unnamed(place) && !row[place].is_empty());
        if let Some(place) = unnamed.filter(|&place| place < named) {
            return Err(at_line(
                line,
                format!(
                    "its field {} has a value, and no name in the header. Name that column, or remove it",
                    place + 1
                ),
            ));
        }
        if row.len() < named || row.iter().skip(named).any(|field| !field.is_empty()) {
            let names = self.names.iter().filter(|name| !name.is_empty()).count();
            return Err(at_line(
                line,
                format!("the header names {names} fields, and it has {}", row.len()),
            ));
        }
        if row.iter().zip(&self.names).all(|(field, name)| field.trim().eq_ignore_ascii_case(name))
        {
            return Err(at_line(
                line,
                "it repeats the header. Remove it, or put the parts in a folder as separate files",
            ));
        }
        Ok(Some((line, row)))
    }
}

/// It skips blank lines.
struct Records {
    /// Whether it gives the records whose fields are all empty.
    gives_blank_rows: bool,
    reader: csv::Reader<Unparsed>,
    delimiter: u8,
    lines_before: u64,
    /// Reused, so that a record starts with room for its fields.
    fields: ByteRecord,
}

struct Record {
    line: u64,
    fields: ByteRecord,
    is_well_quoted: bool,
}

/// Keeps what the parser has taken, because the parser counts no lines of CRLF rightly and accepts
/// any quoting, even where that swallows rows.
struct Unparsed {
    text: Text,
    bytes: Vec<u8>,
    parsed: usize,
}

impl Read for Unparsed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.bytes.drain(..std::mem::take(&mut self.parsed));
        if self.bytes.len() > MAX_LINE_BYTES {
            return Err(io::Error::other(format!(
                "its row is longer than {MAX_LINE_BYTES} bytes. Is a quote not closed?"
            )));
        }
        let length = self.text.read(buffer)?;
        self.bytes.extend(&buffer[..length]);
        Ok(length)
    }
}

impl Records {
    fn new(text: Text, delimiter: u8) -> Self {
        let text = Unparsed { text, bytes: Vec::new(), parsed: 0 };
        let reader = ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .delimiter(delimiter)
            .from_reader(text);
        Self {
            gives_blank_rows: false,
            reader,
            delimiter,
            lines_before: 0,
            fields: ByteRecord::new(),
        }
    }

    fn next(&mut self) -> Result<Option<Record>> {
        loop {
            let start = self.reader.position().byte();
            if !self
                .reader
                .read_byte_record(&mut self.fields)
                .map_err(|error| at_line(self.lines_before + 1, error))?
            {
                return Ok(None);
            }
            let (length, text) =
                ((self.reader.position().byte() - start) as usize, self.reader.get_mut());
            let raw = text
                .bytes
                .get(text.parsed..text.parsed + length)
                .ok_or_else(|| Error::Internal("the CSV parser ran ahead".into()))?;
            let (gap, row) =
                raw.split_at(raw.iter().take_while(|byte| b"\r\n".contains(byte)).count());
            let lines = |bytes: &[u8]| bytes.iter().filter(|&&byte| byte == b'\n').count() as u64;
            let line = self.lines_before + lines(gap) + 1;
            self.lines_before = line - 1 + lines(row);
            text.parsed += length;
            let is_row = self.gives_blank_rows && (self.fields.len() > 1 || row.contains(&b'"'));
            if is_row || self.fields.iter().any(|field| !field.trim_ascii().is_empty()) {
                let is_well_quoted =
                    !row.contains(&b'"') || spells(row, &self.fields, self.delimiter);
                return Ok(Some(Record { line, fields: self.fields.clone(), is_well_quoted }));
            }
        }
    }

    fn next_text(&mut self) -> Result<Option<(u64, StringRecord)>> {
        let Some(Record { line, fields, is_well_quoted }) = self.next()? else { return Ok(None) };
        if !is_well_quoted {
            return Err(at_line(line, "a quote is not closed, or text follows a closing quote"));
        }
        Ok(Some((
            line,
            StringRecord::from_byte_record(fields).map_err(|_| at_line(line, NOT_UTF8))?,
        )))
    }
}

/// Whether `raw` is exactly these fields, each either bare or wholly in quotes.
fn spells(mut raw: &[u8], fields: &ByteRecord, delimiter: u8) -> bool {
    fields.iter().all(|field| {
        let quotes = if raw.starts_with(b"\"") {
            2 + field.iter().filter(|&&byte| byte == b'"').count()
        } else {
            0
        };
        let Some((own, rest)) = raw.split_at_checked(field.len() + quotes) else { return false };
        raw = rest.strip_prefix(&[delimiter]).unwrap_or(rest);
        quotes == 0 || own.ends_with(b"\"")
    })
}
