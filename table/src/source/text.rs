//! CSV and JSON Lines as a source. One pass finds the columns and their types; a second gives rows.

use std::collections::HashMap;
use std::fmt::Display;
use std::io::{BufRead, Read};
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use weir_engine::batch::{Batch, repeat};
use weir_engine::exec::{Context, Source, Step};
use weir_engine::scan::ScanColumn;
use weir_engine::storage::Listed;
use weir_engine::time::Zone;
use weir_engine::types::{DataType, Field, name_key};
use weir_engine::{Error, FileRole, Result};
use weir_host::location::spark_uri;
use weir_planner::actions::Add;
use weir_planner::{DataFile, Plan};

use super::Hints;
use super::csv::CsvFile;
use super::files::{Text, open_text};
use super::infer::{Seen, Uses};
use super::json::{self, Places};
use super::values::{Converter, Misfit, Syntax, members};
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
    zone: Zone,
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
        let Hints { keys, ordering, identifying, declared, known, expected, zone } = hints;
        let types = Seen::of(&DataType::Struct(known.iter().chain(declared).cloned().collect()));
        let uses = Uses { ordering: ordering.clone(), identifying: identifying.clone() };
        let mut text = Self {
            files,
            syntax,
            keys: keys.clone(),
            columns: Seen::row(uses),
            declared: declared.iter().map(|field| &field.name).collect(),
            zone: zone.clone(),
        };
        let expect = |columns: &mut Seen, fields: &[Field]| {
            fields.iter().for_each(|field| _ = columns.field(&field.name, |name| types.find(name)))
        };
        for (number, Listed { location, .. }) in text.files.iter().enumerate() {
            let noted = Rows::open(location, syntax, &text.keys, &session.context, false).and_then(
                |rows| rows.note(number, &mut text.columns, &types, declared, &session.context),
            );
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

    /// By each column's name in lower case, the numbers of the files that have it.
    pub fn files_with(&self) -> HashMap<String, Vec<usize>> {
        let files = |name: &str| Some((name_key(name), self.columns.find(name)?.1.files.clone()));
        self.columns.fields().iter().filter_map(|field| files(&field.name)).collect()
    }

    /// One for each file. Their rows have the columns of the plan's scan.
    pub fn readers(&self, plan: &Plan, session: &Session) -> Result<Vec<Box<dyn Source>>> {
        let columns = plan.scan_columns();
        let types = self.fields();
        let places: Places = types.iter().map(|field| &field.name).collect();
        let wanted = columns.iter().filter_map(|column| {
            if let ScanColumn::Data(field) = column { places.get(&field.name) } else { None }
        });
        let fields: Arc<[Field]> = wanted.map(|place| types[place].clone()).collect();
        for Field { name, .. } in fields.iter() {
            if let Some((path, doubt)) = self.columns.find(name).and_then(|(_, seen)| seen.doubt())
            {
                let nest = |inner, field: &&str| format!("struct<`{field}`: {inner}>");
                let declared = path.iter().fold("string".to_owned(), nest);
                let path: Vec<_> =
                    [name.as_str()].into_iter().chain(path.into_iter().rev()).collect();
                let message = format!(
                    "the type of column `{}` is in doubt: {doubt}. Give its type, as in --schema '`{name}` {declared}'",
                    path.join("`.`")
                );
                return Err(
                    Error::corrupt(message).in_file(FileRole::Source, &self.files[0].location)
                );
            }
        }
        let converter = |field: &Field| Converter {
            zone: self.zone.clone(),
            is_declared: self.declared.get(&field.name).is_some(),
        };
        let shared = Arc::new(Reading {
            syntax: self.syntax,
            keys: self.keys.clone(),
            columns: columns.into(),
            converters: fields.iter().map(converter).collect(),
            fields,
            context: session.context.clone(),
        });
        let listed = |file: &Listed| {
            Add { size: file.size, ..Add::default() }
                .locate(file.location.clone(), spark_uri(&file.location))
        };
        let selection = plan.select_files(self.files.iter().map(listed).collect())?;
        let reader = |(number, file): (usize, &DataFile)| {
            Box::new(Reader {
                shared: shared.clone(),
                location: file.location.clone(),
                constants: selection.constants(number),
                rows_read: 0,
                rows: None,
            }) as _
        };
        Ok(selection.files.iter().enumerate().map(reader).collect())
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

    /// Adds the columns of the file with this number to `columns`. A new one starts as `types` has it.
    fn note(
        self,
        number: usize,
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
                            columns.field(name, known).in_file(number).note_json(value, 0)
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
                    !name.is_empty() && !columns.field(name, known).in_file(number).is_settled()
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

    /// The number of the next rows, and a column of them for each of the fields.
    fn read(&mut self, reading: &Reading) -> Result<(usize, Vec<ArrayRef>)> {
        let (fields, limit) = (&reading.fields, reading.context.batch_rows);
        let typed = reading.converters.iter().zip(fields.iter());
        let (lines, columns) = match self {
            Self::Json(text, line) => {
                let (lines, objects) = some_rows(limit, String::len, || {
                    Ok(next_line(text, line)?.map(|object| (*line, object)))
                })?;
                let objects: Vec<_> = objects.iter().map(|object| Some(object.as_str())).collect();
                let columns = members(&objects, fields).and_then(|columns| {
                    let columns = typed.zip(columns);
                    columns
                        .map(|((own, field), cells)| own.column(&cells, Syntax::Json, field))
                        .collect()
                });
                (lines, columns)
            }
            Self::Csv(file) => {
                let (lines, rows) = some_rows(
                    limit,
                    |row: &csv::StringRecord| row.as_slice().len(),
                    || file.next_row(),
                )?;
                let header: Places = file.names.iter().collect();
                let column = |(converter, field): (&Converter, &Field)| {
                    let place = header.get(&field.name);
                    let cells =
                        rows.iter().map(|row| row.get(place?).filter(|text| !text.is_empty()));
                    converter.column(&cells.collect::<Vec<_>>(), Syntax::Csv, field)
                };
                (lines, typed.map(column).collect())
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
        Ok((lines.len(), columns))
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
    /// Those of the scan's columns that are in the text, and a converter for each.
    fields: Arc<[Field]>,
    converters: Vec<Converter>,
    context: Arc<Context>,
}

struct Reader {
    shared: Arc<Reading>,
    location: String,
    /// The file's values of the scan's constants, such as its name.
    constants: Vec<ArrayRef>,
    rows_read: i64,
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
        let (rows, values) = rows.read(reading)?;
        if rows == 0 {
            return Ok(Step::Done);
        }
        let (first, mut values) = (self.rows_read, values.into_iter());
        self.rows_read += rows as i64;
        let column = |column: &ScanColumn| match column {
            ScanColumn::Data(_) => values.next().map(Ok),
            ScanColumn::Constant(number) => Some(repeat(&self.constants[*number], rows)),
            _ => {
                Some(Ok(Arc::new(Int64Array::from_iter_values(first..self.rows_read)) as ArrayRef))
            }
        };
        let columns = reading.columns.iter().filter_map(column).collect::<Result<_>>()?;
        Ok(Step::Batch(Batch { columns, rows }))
    }
}

impl Source for Reader {
    fn next(&mut self) -> Result<Step> {
        self.read().map_err(|error| error.in_file(FileRole::Source, &self.location))
    }
}
