//! CSV and JSON Lines as a source. One pass finds the columns and their types; a second gives rows.

use std::fmt::Display;
use std::io::{BufRead, Read};
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use weir_engine::batch::Batch;
use weir_engine::exec::{Context, Source, Step};
use weir_engine::scan::ScanColumn;
use weir_engine::storage::Listed;
use weir_engine::types::{DataType, Field};
use weir_engine::{Error, FileRole, Result};

use super::Hints;
use super::csv::CsvFile;
use super::files::{Text, open_text};
use super::infer::Seen;
use super::json::{self, Places};
use super::values::{Converter, Misfit, Syntax};
use crate::Session;

pub const MAX_LINE_BYTES: usize = 64 << 20;
pub const NOT_UTF8: &str = "it is not UTF-8. Save the file as UTF-8";
/// A batch ends at about this much text, however few its rows.
const BATCH_BYTES: usize = 4 << 20;

pub struct TextFiles {
    pub files: Vec<Listed>,
    syntax: Syntax,
    keys: Vec<String>,
    columns: Seen,
    declared: Places,
    converter: Converter,
}

pub fn at_line(line: u64, cause: impl Display) -> Error {
    Error::corrupt(format!("line {line}: {cause}"))
}

impl TextFiles {
    pub fn survey(
        files: Vec<Listed>,
        syntax: Syntax,
        hints: &Hints,
        session: &Session,
    ) -> Result<Self> {
        let Hints { keys, ordering, declared, known, expected, zone } = hints;
        let mut types =
            Seen::of(&DataType::Struct(known.iter().chain(declared).cloned().collect()));
        ordering.iter().for_each(|name| types.field(name, |_| None).orders = true);
        keys.iter().for_each(|name| types.field(name, |_| None).identifies = true);
        let converter = Converter { zone: zone.clone(), is_declared: !declared.is_empty() };
        let mut text = Self {
            files,
            syntax,
            keys: keys.clone(),
            columns: Seen::default(),
            declared: declared.iter().map(|field| &field.name).collect(),
            converter,
        };
        let expect = |columns: &mut Seen, fields: &[Field]| {
            fields.iter().for_each(|field| _ = columns.field(&field.name, |name| types.find(name)))
        };
        for Listed { location, .. } in &text.files {
            let noted = Rows::open(location, syntax, &text.keys, &session.context, false)
                .and_then(|rows| rows.note(&mut text.columns, &types, declared, &session.context));
            noted.map_err(|error| error.in_file(FileRole::Source, location))?;
        }
        // A CSV file's header says which columns it has, but a line of JSON may leave out its NULLs.
        if syntax == Syntax::Json || text.fields().is_empty() {
            expect(&mut text.columns, &[declared, &known[..*expected]].concat());
        }
        if text.fields().is_empty() {
            return Err(Error::corrupt("it is empty, so it names no columns")
                .in_file(FileRole::Source, &text.files[0].location));
        }
        Ok(text)
    }

    /// In the order of the schema if that names them all, and otherwise in the order of the files.
    pub fn fields(&self) -> Vec<Field> {
        let mut fields = self.columns.fields();
        if fields.iter().all(|field| self.declared.get(&field.name).is_some()) {
            fields.sort_by_key(|field| self.declared.get(&field.name));
        }
        fields
    }

    /// One for each file. Their rows have `columns`, in which the one constant is the file's number.
    pub fn readers(
        &self,
        columns: &[ScanColumn],
        session: &Session,
    ) -> Result<Vec<Box<dyn Source>>> {
        let types = self.fields();
        let places: Places = types.iter().map(|field| &field.name).collect();
        let wanted = columns.iter().filter_map(|column| {
            if let ScanColumn::Data(field) = column { places.get(&field.name) } else { None }
        });
        let fields: Arc<[Field]> = wanted.map(|place| types[place].clone()).collect();
        for Field { name, .. } in fields.iter() {
            if let Some(doubt) = self.columns.find(name).and_then(|(_, seen)| seen.doubt()) {
                let message = format!(
                    "the type of column `{name}` is in doubt: {doubt}. Give its type, as in --schema '`{name}` string'"
                );
                return Err(
                    Error::corrupt(message).in_file(FileRole::Source, &self.files[0].location)
                );
            }
        }
        let shared = Arc::new(Reading {
            syntax: self.syntax,
            keys: self.keys.clone(),
            columns: columns.into(),
            fields,
            converter: self.converter.clone(),
            context: session.context.clone(),
        });
        let reader = |(file, number): (&Listed, i64)| {
            Box::new(Reader {
                shared: shared.clone(),
                location: file.location.clone(),
                number,
                rows: None,
            }) as _
        };
        Ok(self.files.iter().zip(0..).map(reader).collect())
    }
}

enum Rows {
    Csv(Box<CsvFile>),
    /// With the number of the last line read.
    Json(Text, u64),
}

impl Rows {
    fn open(
        location: &str,
        syntax: Syntax,
        keys: &[String],
        context: &Arc<Context>,
        counted: bool,
    ) -> Result<Self> {
        Ok(match syntax {
            Syntax::Csv => {
                Self::Csv(CsvFile::open(|| open_text(location, context, counted), keys)?.into())
            }
            Syntax::Json => Self::Json(open_text(location, context, counted)?, 0),
        })
    }

    /// Adds the file's columns to `columns`. A new one starts as `types` has it.
    fn note(
        self,
        columns: &mut Seen,
        types: &Seen,
        declared: &[Field],
        context: &Context,
    ) -> Result<()> {
        let known = |name: &str| types.find(name);
        match self {
            Self::Json(mut text, mut line) => {
                while let Some(object) = next_line(&mut text, &mut line)? {
                    context.cancellation.check()?;
                    let members = json::members(&object).map_err(|cause| {
                        at_line(line, format!("each line must be one whole JSON object: {cause}"))
                    })?;
                    members
                        .0
                        .iter()
                        .try_for_each(|(name, value)| {
                            columns.field(name, known).note_json(value, 0)
                        })
                        .map_err(|cause| at_line(line, cause))?;
                }
            }
            Self::Csv(mut file) => {
                let header: Places = file.names.iter().collect();
                if let Some(absent) = declared
                    .iter()
                    .find(|field| !file.names.is_empty() && header.get(&field.name).is_none())
                {
                    return Err(Error::corrupt(format!(
                        "its header lacks `{}`, which the schema has",
                        absent.name
                    )));
                }
                let mut open: Vec<_> = file.names.iter().cloned().zip(0..).collect();
                open.retain(|(name, _)| {
                    !name.is_empty() && !columns.field(name, known).is_settled()
                });
                while !open.is_empty()
                    && let Some((line, row)) = file.next_row()?
                {
                    context.cancellation.check()?;
                    for (name, place) in open.iter().filter(|(_, place)| !row[*place].is_empty()) {
                        columns
                            .field(name, known)
                            .note_csv(&row[*place])
                            .map_err(|cause| at_line(line, format!("column `{name}`: {cause}")))?;
                    }
                }
            }
        }
        Ok(())
    }

    /// The numbers of the next rows' lines, and a column for each of the fields.
    fn read(&mut self, reading: &Reading) -> Result<(Vec<u64>, Vec<ArrayRef>)> {
        let (converter, fields, limit) =
            (&reading.converter, &reading.fields, reading.context.batch_rows);
        let (lines, columns) = match self {
            Self::Json(text, line) => {
                let (lines, objects) = some_rows(limit, String::len, || {
                    Ok(next_line(text, line)?.map(|object| (*line, object)))
                })?;
                (
                    lines,
                    converter.members(
                        &objects.iter().map(|object| Some(object.as_str())).collect::<Vec<_>>(),
                        fields,
                    ),
                )
            }
            Self::Csv(file) => {
                let (lines, rows) = some_rows(
                    limit,
                    |row: &csv::StringRecord| row.as_slice().len(),
                    || file.next_row(),
                )?;
                let header: Places = file.names.iter().collect();
                let column = |field: &Field| {
                    let place = header.get(&field.name);
                    let cells =
                        rows.iter().map(|row| row.get(place?).filter(|text| !text.is_empty()));
                    converter.column(&cells.collect::<Vec<_>>(), Syntax::Csv, field)
                };
                (lines, fields.iter().map(column).collect())
            }
        };
        let columns = columns.map_err(|Misfit { row, mut path, cause }| {
            path.reverse();
            at_line(
                lines.get(row).copied().unwrap_or(0),
                if path.is_empty() {
                    cause
                } else {
                    format!("column `{}`: {cause}", path.join("`.`"))
                },
            )
        })?;
        Ok((lines, columns))
    }
}

fn some_rows<T>(
    limit: usize,
    size: impl Fn(&T) -> usize,
    mut next: impl FnMut() -> Result<Option<(u64, T)>>,
) -> Result<(Vec<u64>, Vec<T>)> {
    let (mut lines, mut rows, mut bytes) = (Vec::new(), Vec::new(), 0);
    while rows.len() < limit
        && bytes < BATCH_BYTES
        && let Some((line, row)) = next()?
    {
        bytes += size(&row);
        lines.push(line);
        rows.push(row);
    }
    Ok((lines, rows))
}

/// The next line that holds an event. A bare `null` is a tombstone of Kafka's, and holds none.
fn next_line(text: &mut Text, line: &mut u64) -> Result<Option<String>> {
    loop {
        let mut bytes = Vec::new();
        *line += 1;
        match text
            .by_ref()
            .take(MAX_LINE_BYTES as u64 + 1)
            .read_until(b'\n', &mut bytes)
            .map_err(|error| at_line(*line, error))?
        {
            0 => return Ok(None),
            length if length > MAX_LINE_BYTES => {
                return Err(at_line(*line, format!("it is longer than {MAX_LINE_BYTES} bytes")));
            }
            _ if matches!(bytes.trim_ascii(), b"" | b"null") => {}
            _ => {
                bytes.truncate(bytes.trim_ascii_end().len());
                return String::from_utf8(bytes).map(Some).map_err(|_| at_line(*line, NOT_UTF8));
            }
        }
    }
}

struct Reading {
    syntax: Syntax,
    keys: Vec<String>,
    columns: Vec<ScanColumn>,
    /// Those of `columns` that are in the text.
    fields: Arc<[Field]>,
    converter: Converter,
    context: Arc<Context>,
}

struct Reader {
    shared: Arc<Reading>,
    location: String,
    number: i64,
    /// Opened by the first step, so that few files are open at once.
    rows: Option<Rows>,
}

impl Reader {
    fn read(&mut self) -> Result<Step> {
        let reading = &self.shared;
        let rows = match &mut self.rows {
            Some(rows) => rows,
            none => none.insert(Rows::open(
                &self.location,
                reading.syntax,
                &reading.keys,
                &reading.context,
                true,
            )?),
        };
        let (lines, values) = rows.read(reading)?;
        let mut values = values.into_iter();
        let columns = reading.columns.iter().filter_map(|column| match column {
            ScanColumn::Data(_) => values.next(),
            ScanColumn::Constant(_) => {
                Some(Arc::new(Int64Array::from_value(self.number, lines.len())))
            }
            _ => {
                Some(Arc::new(Int64Array::from_iter_values(lines.iter().map(|&line| line as i64))))
            }
        });
        Ok(if lines.is_empty() {
            Step::Done
        } else {
            Step::Batch(Batch { columns: columns.collect(), rows: lines.len() })
        })
    }
}

impl Source for Reader {
    fn next(&mut self) -> Result<Step> {
        self.read().map_err(|error| error.in_file(FileRole::Source, &self.location))
    }
}
