//! CSV as programs and spreadsheets save it. The header is the first line that names the keys.

use std::io::{self, Read};

use csv::{ByteRecord, ReaderBuilder, StringRecord};
use weir_engine::types::name_key;
use weir_engine::{Error, Result};

use super::files::Text;
use super::options::TextOptions;
use super::text::{Dialect, MAX_LINE_BYTES, NOT_UTF8, at_line};

const DELIMITERS: [u8; 4] = *b",;\t|";
/// The lines in which the header is sought, since a title may stand above it.
const TOP_LINES: usize = 20;

pub struct CsvFile {
    records: Records,
    /// Without the spaces around them. As in Spark, a column without one is named by its place, as `_c0`.
    pub names: Vec<String>,
    are_named: Vec<bool>,
    has_header: bool,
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
    /// `delimiter` is the one that the file's name tells.
    pub fn open(
        open: impl Fn() -> io::Result<Text>,
        delimiter: Option<u8>,
        dialect: &Dialect,
    ) -> Result<Self> {
        let Dialect { keys, options, blank_rows, .. } = dialect;
        let delimiters = match options.delimiter.or(delimiter) {
            None if options.lacks_header => vec![b','],
            given => given.map_or(DELIMITERS.into(), |own| vec![own]),
        };
        let (place, delimiter) = match options.lacks_header {
            true => (0, delimiters[0]),
            false => find_header(&open, &delimiters, keys, options)?,
        };
        let mut records = Records::new(open()?, delimiter, options);
        let (given, is_padded) = if options.lacks_header {
            let first = Records::new(open()?, delimiter, options).next()?;
            let unnamed = vec![String::new(); first.map_or(0, |row| row.fields.len())];
            (if dialect.declared.is_empty() { unnamed } else { dialect.declared.clone() }, false)
        } else {
            records.header(place)?
        };
        let are_named = given.iter().map(|name| options.lacks_header || !name.is_empty()).collect();
        let name = |(name, place): (String, usize)| {
            if name.is_empty() { format!("_c{place}") } else { name }
        };
        let names: Vec<_> = given.into_iter().zip(0..).map(name).collect();
        let mut seen = std::collections::HashSet::new();
        if let Some(name) = names.iter().find(|name| !seen.insert(name_key(name))) {
            return Err(at_line(
                records.lines_before.max(1),
                format!("the header has two columns named `{name}`"),
            ));
        }
        records.gives_blank_rows = *blank_rows != BlankRows::Skipped;
        Ok(Self {
            records,
            names,
            are_named,
            has_header: !options.lacks_header,
            is_padded,
            blank_rows: *blank_rows,
        })
    }

    pub fn is_named(&self, place: usize) -> bool {
        self.are_named[place]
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
        // Delimiters at the end of a line may be missing or extra, but then no value may follow the named fields.
        let named = self.are_named.iter().rposition(|&own| own).map_or(0, |last| last + 1);
        if row.len() != self.names.len()
            && (row.len() < named || row.iter().skip(named).any(|field| !field.is_empty()))
        {
            let whose = if self.has_header { "the header names" } else { "each row should have" };
            return Err(at_line(line, format!("{whose} {named} fields, and it has {}", row.len())));
        }
        let repeats = |(place, field): (usize, &str)| {
            let name = self.names.get(place).filter(|_| self.is_named(place));
            field.trim().eq_ignore_ascii_case(name.map_or("", String::as_str))
        };
        if row.iter().enumerate().all(repeats) {
            return Err(at_line(
                line,
                match self.has_header {
                    true => {
                        "it repeats the header. Remove it, or put the parts in a folder as separate files"
                    }
                    false => "it is a header. Leave out --source-option header=false",
                },
            ));
        }
        Ok(Some((line, row)))
    }
}

/// The place among the top records of the one that names most of the keys, and the delimiter with which it does.
fn find_header(
    open: impl Fn() -> io::Result<Text>,
    delimiters: &[u8],
    keys: &[String],
    options: &TextOptions,
) -> Result<(usize, u8)> {
    let mut best = None;
    for &delimiter in delimiters {
        let mut records = Records::new(open()?, delimiter, options);
        for place in 0..TOP_LINES {
            let Some(record) = records.next().ok().flatten() else { break };
            let name = |name| name_key(String::from_utf8_lossy(name).trim());
            let names: Vec<_> = record.fields.iter().map(name).collect();
            let found = keys.iter().filter(|key| names.contains(&name_key(key))).count();
            let rank = (found, std::cmp::Reverse(place), names.len(), delimiter == b',');
            best = best.max(Some((rank, delimiter)));
        }
    }
    Ok(best.map_or((0, delimiters[0]), |((_, place, ..), delimiter)| (place.0, delimiter)))
}

/// It skips blank lines.
struct Records {
    /// Whether it gives the records whose fields are all empty.
    gives_blank_rows: bool,
    reader: csv::Reader<Unparsed>,
    marks: Marks,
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
    fn new(text: Text, delimiter: u8, options: &TextOptions) -> Self {
        let marks =
            Marks { delimiter, quote: options.quote.unwrap_or(b'"'), escape: options.escape };
        let reader = ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .delimiter(delimiter)
            .quote(marks.quote)
            .escape(marks.escape)
            .from_reader(Unparsed { text, bytes: Vec::new(), parsed: 0 });
        Self { gives_blank_rows: false, reader, marks, lines_before: 0, fields: ByteRecord::new() }
    }

    /// The names in the record at `place`, and whether spaces stand before them.
    fn header(&mut self, place: usize) -> Result<(Vec<String>, bool)> {
        let above =
            (0..place).filter_map(|_| self.next().transpose()).collect::<Result<Vec<_>>>()?;
        let (line, header) = self.next_text()?.unwrap_or_default();
        let filled = |fields: &ByteRecord| fields.iter().filter(|field| !field.is_empty()).count();
        let least = filled(header.as_byte_record()).max(2);
        if let Some(row) = above.iter().find(|row| filled(&row.fields) >= least) {
            let cause = format!(
                "it looks like a row, but the header is on line {line}. Put the header first"
            );
            return Err(at_line(row.line, cause));
        }
        let is_padded = header.iter().skip(1).all(|name| name.starts_with(' ')) && header.len() > 1;
        Ok((header.iter().map(|name| name.trim().to_owned()).collect(), is_padded))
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
            let is_row =
                self.gives_blank_rows && (self.fields.len() > 1 || row.contains(&self.marks.quote));
            if is_row || self.fields.iter().any(|field| !field.trim_ascii().is_empty()) {
                let is_well_quoted =
                    !row.contains(&self.marks.quote) || self.marks.quotes_well(row);
                return Ok(Some(Record { line, fields: self.fields.clone(), is_well_quoted }));
            }
        }
    }

    fn next_text(&mut self) -> Result<Option<(u64, StringRecord)>> {
        let Some(Record { line, fields, is_well_quoted }) = self.next()? else { return Ok(None) };
        if !is_well_quoted {
            return Err(at_line(
                line,
                match self.marks.escape {
                    None => {
                        r"a quote is not closed, or text follows a closing quote. If \ escapes quotes, as from Spark, pass --source-option 'escape=\'"
                    }
                    Some(_) => {
                        "a quote is not closed, text follows a closing quote, or an escape stands before neither a quote nor itself"
                    }
                },
            ));
        }
        Ok(Some((
            line,
            StringRecord::from_byte_record(fields).map_err(|_| at_line(line, NOT_UTF8))?,
        )))
    }
}

#[derive(Clone, Copy)]
struct Marks {
    delimiter: u8,
    quote: u8,
    escape: Option<u8>,
}

impl Marks {
    /// Whether each field of a record is either bare or wholly in quotes.
    fn quotes_well(self, record: &[u8]) -> bool {
        let (mut bytes, mut starts_field) = (record.iter().copied().peekable(), true);
        while let Some(first) = bytes.next() {
            if starts_field && first == self.quote {
                loop {
                    let is_quoted = match bytes.next() {
                        None => false,
                        Some(own) if own == self.quote && bytes.next_if_eq(&own).is_none() => break,
                        own if own == self.escape => {
                            bytes.next().is_some_and(|next| next == self.quote || Some(next) == own)
                        }
                        Some(_) => true,
                    };
                    if !is_quoted {
                        return false;
                    }
                }
                if bytes.peek().is_some_and(|next| ![self.delimiter, b'\r', b'\n'].contains(next)) {
                    return false;
                }
            }
            starts_field = first == self.delimiter;
        }
        true
    }
}
