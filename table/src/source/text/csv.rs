//! Finds a CSV file's header and delimiter, and checks its rows. The header is the first line that names the key
//! columns.

use std::cmp::Reverse;
use std::collections::HashSet;

use weir_engine::Result;
use weir_engine::types::name_key;

use super::Dialect;
use super::blocks::{Block, Blocks, at_line};
use super::fields::Fields;
use super::json::NameIndexes;
use super::records::Marks;

const DELIMITERS: [u8; 4] = *b",;\t|";
/// How many lines are searched for the header, since a title may come before it.
const TOP_LINES: usize = 20;

/// The layout of one CSV file: its delimiter, its quoting and its column names.
pub struct Header {
    pub marks: Marks,
    /// The column names, trimmed. As in Spark, an unnamed column is named after its index, such as `_c0`.
    pub names: Vec<String>,
    pub indexes: NameIndexes,
    pub are_named: Vec<bool>,
    is_in_file: bool,
    /// Whether a space follows each delimiter in the header, in which case values without quotes are trimmed too.
    is_padded: bool,
    blank_rows: BlankRows,
}

/// How to treat a row whose fields are all empty. It may be a row of NULLs, or a spreadsheet's unused line.
#[derive(Clone, Copy, PartialEq)]
pub enum BlankRows {
    /// Used when rows have keys, which cannot be NULL.
    Skipped,
    Refused,
    Null,
}

/// One of the first records of a file, which may be its header.
struct Top {
    line: u64,
    fields: Vec<String>,
    /// The byte offset just after the record.
    end: usize,
    /// Whether a space follows each of its delimiters, outside quotes.
    is_padded: bool,
}

impl Header {
    /// Finds the header, and consumes it and the lines above it from `blocks`. `delimiter` is the one that the file's
    /// name implies. A first line such as `sep=;` overrides it, and the user's option overrides both.
    pub fn read(blocks: &mut Blocks, delimiter: Option<u8>, dialect: &Dialect) -> Result<Self> {
        let Dialect { keys, options, declared, blank_rows, .. } = dialect;
        let (line_end, text) = (blocks.find_line_end()?, blocks.top(TOP_LINES)?);
        let marks = |delimiter| Marks {
            delimiter,
            quote: options.quote.unwrap_or(b'"'),
            escape: options.escape,
            line_end,
        };
        let (named, sep_line_bytes) = sep_line(text).unzip();
        let known = options.delimiter.or(named).or(delimiter);
        let known = known.or(options.lacks_header.then_some(b','));
        let choices = known.map_or(DELIMITERS.into(), |own| vec![own]).into_iter().map(marks);
        let (marks, index) =
            find_header(text, choices, keys).unwrap_or((marks(known.unwrap_or(b',')), 0));
        let index = if options.lacks_header { 0 } else { index };
        let mut top = top_records(text, marks).take(index + 1).collect::<Result<Vec<_>>>()?;
        let Top { line, mut fields, end, is_padded } =
            top.pop().unwrap_or(Top { line: 1, fields: Vec::new(), end: 0, is_padded: false });
        let filled = |fields: &[String]| fields.iter().filter(|field| !field.is_empty()).count();
        if let Some(row) = top.iter().find(|row| filled(&row.fields) >= filled(&fields).max(2)) {
            let cause = format!(
                "it looks like a row, but the header is on line {line}. Put the header first"
            );
            return Err(at_line(row.line, cause));
        }
        let is_in_file = !options.lacks_header;
        let header_end = is_in_file.then_some(end);
        blocks.take(header_end.max(sep_line_bytes).unwrap_or(0));
        if !is_in_file {
            fields = if declared.is_empty() {
                vec![String::new(); fields.len()]
            } else {
                declared.clone()
            };
        }
        let is_padded = is_padded && is_in_file;
        let are_named = fields.iter().map(|name| !is_in_file || !name.trim().is_empty()).collect();
        let name = |(name, index): (&String, usize)| match name.trim() {
            "" => format!("_c{index}"),
            own => own.into(),
        };
        let (names, mut seen) = (Vec::from_iter(fields.iter().zip(0..).map(name)), HashSet::new());
        if let Some(name) = names.iter().find(|name| !seen.insert(name_key(name))) {
            return Err(at_line(line, format!("the header has two columns named `{name}`")));
        }
        let indexes = names.iter().collect();
        Ok(Self {
            marks,
            names,
            indexes,
            are_named,
            is_in_file,
            is_padded,
            blank_rows: *blank_rows,
        })
    }

    /// Parses `block`. Returns each row's first line number, and the fields in row-major order, one for each column.
    pub fn rows<'a>(&self, block: &'a Block) -> Result<(Vec<u64>, Fields<'a>)> {
        let (mut records, mut lines) = (self.marks.records(block.text()?, block.line), Vec::new());
        while let Some((line, has_fields)) = records.next()? {
            let (fields, first) = (&mut records.fields, lines.len() * self.names.len());
            let is_blank = fields.values(first, 1).all(|field| field.trim_ascii().is_empty());
            if !is_blank || (has_fields && self.blank_rows != BlankRows::Skipped) {
                self.check(fields, first, is_blank).map_err(|cause| at_line(line, cause))?;
                lines.push(line);
            }
            fields.resize(lines.len() * self.names.len());
        }
        Ok((lines, records.fields))
    }

    /// Checks the last row of `fields`, which starts at the index `first`. In a padded file, it also trims the row.
    fn check(&self, fields: &mut Fields<'_>, first: usize, is_blank: bool) -> Result<(), String> {
        let named = self.are_named.iter().rposition(|&own| own).map_or(0, |last| last + 1);
        if is_blank && self.blank_rows == BlankRows::Refused {
            let title =
                if named < self.names.len() { " and any title above the header" } else { "" };
            return Err(format!(
                "the row is empty in every field. Remove it{title}, or to store it as a row of NULLs, declare any column with --schema"
            ));
        }
        if self.is_padded {
            let quote = self.marks.quote;
            fields.trim(first, quote);
            let is_misread = |(value, is_quoted): (&str, bool)| {
                !is_quoted && value.starts_with(char::from(quote))
            };
            if fields.with_quoting(first, quote).any(is_misread) {
                return Err("a space stands between a delimiter and a quote. Remove the spaces after delimiters".into());
            }
        }
        let row = || fields.values(first, 1);
        // Delimiters at the end of a line may be missing or extra, but then no value may follow the named fields.
        if row().len() != self.names.len()
            && (row().len() < named || row().skip(named).any(|field| !field.is_empty()))
        {
            let advice = if named == 1 {
                ". Remove any text above the header, or name the delimiter with --source-option sep="
            } else {
                ""
            };
            let whose = if self.is_in_file { "the header names" } else { "each row should have" };
            return Err(format!("{whose} {named} fields, and it has {}{advice}", row().len()));
        }
        let repeats = |(index, field): (usize, &str)| {
            let name = self.names.get(index).filter(|_| self.are_named[index]);
            field.trim_ascii().eq_ignore_ascii_case(name.map_or("", String::as_str))
        };
        // A single value may well equal its column's name.
        match (named > 1 && row().enumerate().all(repeats), self.is_in_file) {
            (false, _) => Ok(()),
            (true, true) => Err(
                "it repeats the header. Remove it, or put the parts in a folder as separate files"
                    .into(),
            ),
            (true, false) => Err("it is a header. Leave out --source-option header=false".into()),
        }
    }
}

/// Picks the delimiter and the record that name the most `keys`. Returns the marks and the record's index.
fn find_header(
    text: &str,
    choices: impl Iterator<Item = Marks>,
    keys: &[String],
) -> Option<(Marks, usize)> {
    let candidates = choices.flat_map(|marks| {
        let top = top_records(text, marks).take(TOP_LINES).map_while(Result::ok);
        top.enumerate().map(move |(index, record)| (marks, index, record.fields))
    });
    let rank = |(marks, index, fields): &(Marks, usize, Vec<String>)| {
        let names = Vec::from_iter(fields.iter().map(|name| name_key(name.trim())));
        let found = keys.iter().filter(|key| names.contains(&name_key(key))).count();
        (found, Reverse(*index), names.len(), marks.delimiter == b',', marks.delimiter)
    };
    candidates.max_by_key(rank).map(|(marks, index, _)| (marks, index))
}

/// If `text` starts with a line such as `sep=;`, by which programs tell Excel the delimiter, returns that delimiter and
/// the line's length in bytes.
fn sep_line(text: &str) -> Option<(u8, usize)> {
    let (name, rest) = text.as_bytes().split_first_chunk::<4>()?;
    let (&delimiter, rest) = rest.split_first().filter(|_| name.eq_ignore_ascii_case(b"sep="))?;
    let end = match rest {
        [b'\r', b'\n', ..] => 2,
        [b'\r' | b'\n', ..] => 1,
        [] => 0,
        _ => return None,
    };
    let is_mark = delimiter == b'\t' || (delimiter.is_ascii_punctuation() && delimiter != b'"');
    is_mark.then_some((delimiter, name.len() + 1 + end))
}

/// Returns the records of `text` that are neither blank nor its [`sep_line`].
fn top_records(text: &str, marks: Marks) -> impl Iterator<Item = Result<Top>> {
    let mut records = marks.records(text, 1);
    let next = move || {
        records.fields.resize(0);
        let record = records.next().transpose()?;
        let fields = Vec::from_iter(records.fields.values(0, 1).map(String::from));
        let mut later = records.fields.with_quoting(0, marks.quote).skip(1);
        let is_padded = fields.len() > 1
            && later.all(|(value, is_quoted)| !is_quoted && value.starts_with(' '));
        Some(record.map(|(line, _)| Top { line, fields, end: records.offset(), is_padded }))
    };
    let is_blank = |top: &Top| top.fields.iter().all(|field| field.trim_ascii().is_empty());
    let records = std::iter::from_fn(next).skip(sep_line(text).is_some().into());
    records.filter(move |record| !record.as_ref().is_ok_and(is_blank))
}
