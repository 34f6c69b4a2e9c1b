//! CSV and JSON as a source. One pass finds the columns and their types; a second gives rows.

use std::collections::VecDeque;
use std::fmt::Display;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::ArrayRef;
use weir_engine::exec::{Context, Feed, Source, Step};
use weir_engine::scan::ScanColumn;
use weir_engine::storage::Listed;
use weir_engine::time::Zone;
use weir_engine::types::{DataType, Field};
use weir_engine::{Error, FileRole, Result};
use weir_host::location::spark_uri;
use weir_host::source::{RowSource, scan_batch};
use weir_planner::Presence;
use weir_planner::actions::Add;
use weir_planner::autocdc::{Envelope, PRESENT};
use weir_planner::{DataFile, FileSplit, FilesWith, Plan, TableSchema};

use super::Hints;
use super::csv::{BlankRows, CsvFile};
use super::debezium::RowTypes;
use super::files::{delimiter_of, open_text};
use super::folders::FolderColumns;
use super::infer::{Doubt, Seen, Surveying, Uses};
use super::json::{self, Places};
use super::messages::Messages;
use super::objects::JsonFile;
use super::options::TextOptions;
use super::values::{Converter, Misfit, Syntax, members, presence};
use crate::Session;

pub const MAX_LINE_BYTES: usize = 64 << 20;
pub const NOT_UTF8: &str =
    "it is not UTF-8. Name its encoding, as in --source-option encoding=windows-1252";
/// A batch ends at about this much text, however few its rows.
const BATCH_BYTES: usize = 4 << 20;
/// Or at this many values, since a field that a line of JSON leaves out takes room too.
const BATCH_CELLS: usize = 1 << 19;

pub struct TextFiles {
    files: Vec<Listed>,
    folders: FolderColumns,
    schema: TableSchema,
    presence: Presence,
    dialect: Dialect,
    columns: Seen,
    declared: Places,
    row_types: RowTypes,
    notes_presence: bool,
    zone: Zone,
}

/// How the files are cut into rows.
#[derive(Clone)]
pub struct Dialect {
    syntax: Syntax,
    envelope: Option<Envelope>,
    /// The names that tell a CSV file's header from a title above it.
    pub keys: Vec<String>,
    /// The user's columns, without those of folders.
    pub declared: Vec<String>,
    pub blank_rows: BlankRows,
    pub options: TextOptions,
}

pub fn at_line(line: u64, cause: impl Display) -> Error {
    Error::corrupt(format!("line {line}: {cause}"))
}

impl TextFiles {
    pub fn survey(
        files: Vec<Listed>,
        folders: FolderColumns,
        syntax: Syntax,
        hints: &Hints,
        session: &Session,
    ) -> Result<Self> {
        let Hints { keys, ordering, identifying, declared, known, zone, options, .. } = hints;
        let types = hints.types();
        let uses = Uses { ordering: ordering.clone(), identifying: identifying.clone() };
        let blank_rows = match (keys.is_empty(), declared.is_empty()) {
            (false, _) => BlankRows::Skipped,
            (true, true) => BlankRows::Refused,
            (true, false) => BlankRows::Null,
        };
        let in_files = declared.iter().filter(|field| !folders.has(field));
        let dialect = Dialect {
            syntax,
            envelope: hints.envelope,
            keys: keys.clone(),
            declared: in_files.map(|field| field.name.clone()).collect(),
            blank_rows,
            options: options.clone(),
        };
        let mut text = Self {
            files,
            folders,
            schema: TableSchema::of_fields(Vec::new()),
            presence: Presence::default(),
            dialect,
            columns: Seen::row(uses),
            declared: declared.iter().map(|field| &field.name).collect(),
            zone: zone.clone(),
            row_types: RowTypes::default(),
            notes_presence: hints.notes_presence && syntax == Syntax::Json,
        };
        let expect = |columns: &mut Seen, fields: &[Field]| {
            fields.iter().for_each(|field| _ = columns.field(&field.name, |name| types.find(name)))
        };
        let mut surveying = Surveying::new(options);
        for (number, Listed { location, .. }) in text.files.iter().enumerate() {
            surveying.file = number;
            let noted =
                Rows::open(location, &text.dialect, &session.context, false).and_then(|rows| {
                    rows.note(
                        (&mut text.columns, &mut text.row_types),
                        &mut surveying,
                        &types,
                        &text.dialect,
                        &session.context,
                    )
                });
            noted.map_err(|error| error.in_file(FileRole::Source, location))?;
        }
        // A CSV file's header says which columns it has, but a line of JSON may leave out its NULLs.
        if syntax == Syntax::Json || text.fields().is_empty() {
            let expected =
                if text.fields().is_empty() { hints.expected_if_empty } else { hints.expected };
            expect(&mut text.columns, &[declared, &known[..expected]].concat());
        }
        if text.fields().is_empty() {
            return Err(Error::corrupt("it is empty, so it names no columns")
                .in_file(FileRole::Source, &text.files[0].location));
        }
        if let Some([row, old]) = hints.envelope.and_then(Envelope::row_columns) {
            let described = Field::new(row, DataType::Struct(text.row_types.fields.clone().into()));
            let described = Some(&described).filter(|_| !text.row_types.fields.is_empty());
            described.into_iter().chain(declared).for_each(|own| text.columns.declare(own, true));
            text.columns.copy_field(row, old);
        }
        text.schema = text.folders.after(text.fields());
        let mut files_with = FilesWith::new();
        text.columns.add_presence(&[], &Vec::from_iter(0..text.files.len()), &mut files_with);
        text.presence = super::presence(
            &text.files,
            files_with,
            &[declared, &text.folders.fields[..]].concat(),
        );
        Ok(text)
    }

    /// In the order of the schema if that names them all, and otherwise in the order of the files.
    fn fields(&self) -> Vec<Field> {
        let mut fields = self.columns.fields();
        if fields.iter().all(|field| self.declared.get(&field.name).is_some()) {
            fields.sort_by_key(|field| self.declared.get(&field.name));
        }
        if self.notes_presence && !fields.is_empty() {
            let flags =
                fields.iter().map(|field| Field::new(&field.name, DataType::Boolean)).collect();
            fields.push(Field::new(PRESENT, DataType::Struct(flags)));
        }
        fields
    }

    /// Fails if the plan reads a column whose type the text leaves in doubt.
    fn reading(&self, plan: &Plan, context: &Arc<Context>) -> Result<Reading> {
        let columns = plan.scan_columns();
        let types = self.fields();
        let places: Places = types.iter().map(|field| &field.name).collect();
        let wanted = columns.iter().filter_map(|column| {
            if let ScanColumn::Data(field) = column { places.get(&field.name) } else { None }
        });
        let fields: Arc<[Field]> = wanted.map(|place| types[place].clone()).collect();
        for Field { name, .. } in fields.iter() {
            if let Some(Doubt { path, cause, file }) =
                self.columns.find(name).and_then(|(_, seen)| seen.doubt())
            {
                let nest = |inner, field: &&str| format!("struct<`{field}`: {inner}>");
                let declared = path.iter().fold("string".to_owned(), nest);
                let path: Vec<_> =
                    [name.as_str()].into_iter().chain(path.into_iter().rev()).collect();
                let message = format!(
                    "the type of column `{}` is in doubt: {cause}. Give its type, as in --schema '`{name}` {declared}'",
                    path.join("`.`")
                );
                return Err(
                    Error::corrupt(message).in_file(FileRole::Source, &self.files[file].location)
                );
            }
        }
        let converter = |field: &Field| Converter {
            zone: self.zone.clone(),
            options: self.dialect.options.clone(),
            units: (self.dialect.envelope == Some(Envelope::Debezium))
                .then(|| self.row_types.units.clone()),
            is_declared: self.declared.get(&field.name).is_some(),
        };
        let leaves: usize = fields.iter().map(|field| leaf_count(&field.data_type)).sum();
        Ok(Reading {
            dialect: self.dialect.clone(),
            columns: columns.into(),
            converters: fields.iter().map(converter).collect(),
            batch_rows: (BATCH_CELLS / leaves.max(1)).clamp(1, context.batch_rows),
            fields,
            context: context.clone(),
        })
    }
}

impl RowSource for TextFiles {
    fn schema(&self) -> &TableSchema {
        &self.schema
    }

    fn presence(&self) -> Presence {
        self.presence.clone()
    }

    fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.size).sum()
    }

    /// Text cannot be cut at a byte, so the tasks that have splits of one file take turns to read it.
    fn feeds(
        &self,
        plan: &Plan,
        threads: usize,
        context: &Arc<Context>,
    ) -> weir_planner::Result<Vec<Feed>> {
        let reading = Arc::new(self.reading(plan, context)?);
        let listed = |(number, file): (usize, &Listed)| {
            let mut add = Add { size: file.size, ..Add::default() };
            self.folders.fill(number, &mut add);
            add.locate(file.location.clone(), spark_uri(&file.location))
        };
        let listed = self.files.iter().enumerate().map(listed).collect();
        let selection = plan.select_files(weir_planner::numbered(listed, 0))?;
        let shared = |(number, file): (usize, &DataFile)| {
            let (location, constants) = (file.location.clone(), selection.constants(number));
            Arc::new(SharedFile { location, constants, progress: Mutex::new(Progress::Unopened) })
        };
        let files: Vec<_> = selection.files.iter().enumerate().map(shared).collect();
        let feed = |splits: Vec<FileSplit>| {
            let files = splits.iter().map(|split| files[split.file].clone()).collect();
            Feed::Rows(Box::new(Reader { reading: reading.clone(), files }))
        };
        Ok(plan.tasks(&selection, threads).into_iter().map(feed).collect())
    }
}

enum Rows {
    Csv(Box<CsvFile>),
    Json(Box<Messages>),
}

impl Rows {
    fn open(
        location: &str,
        dialect: &Dialect,
        context: &Arc<Context>,
        counted: bool,
    ) -> Result<Self> {
        let text = || open_text(location, dialect.options.encoding, context, counted);
        Ok(match dialect.syntax {
            Syntax::Csv => Self::Csv(CsvFile::open(text, delimiter_of(location), dialect)?.into()),
            Syntax::Json => {
                Self::Json(Messages::new(JsonFile::new(text()?), dialect.envelope).into())
            }
        })
    }

    /// Adds the columns of the file to `columns`. A new one starts as `types` has it.
    fn note(
        self,
        (columns, row_types): (&mut Seen, &mut RowTypes),
        surveying: &mut Surveying<'_>,
        types: &Seen,
        Dialect { declared, envelope, .. }: &Dialect,
        context: &Context,
    ) -> Result<()> {
        let known = |name: &str| types.find(name);
        match self {
            Self::Json(mut file) => {
                while let Some((line, object)) = file.next_object()? {
                    surveying.line = line;
                    context.cancellation.check()?;
                    file.take_schema()
                        .map_or(Ok(()), |schema| row_types.add(schema))
                        .map_err(|cause| at_line(line, cause))?;
                    let members = json::members(&object).map_err(|cause| {
                        at_line(line, format!("no whole JSON object begins here: {cause}"))
                    })?;
                    members
                        .0
                        .iter()
                        .try_for_each(|(name, value)| {
                            // A row has one type, before its change and after.
                            let name = match envelope.and_then(Envelope::row_columns) {
                                Some([row, old]) if name == old => row,
                                _ => name,
                            };
                            columns.member(name, known, surveying)?.note_json(value, 0, surveying)
                        })
                        .map_err(|cause| at_line(line, cause))?;
                }
            }
            Self::Csv(mut file) => {
                let header: Places = file.names.iter().collect();
                let is_absent =
                    |name: &&String| !file.names.is_empty() && header.get(name).is_none();
                if let Some(absent) = declared.iter().find(is_absent) {
                    return Err(Error::corrupt(format!(
                        "its header lacks `{absent}`, which the schema has. If it has no header, pass --source-option header=false"
                    )));
                }
                // A column without a name counts only once it has a value.
                let mut open: Vec<_> = file.names.iter().cloned().zip(0..).collect();
                open.retain(|(name, place)| {
                    !file.is_named(*place)
                        || !columns.field(name, known).in_file(surveying.file).is_settled()
                });
                while !open.is_empty()
                    && let Some((line, row)) = file.next_row()?
                {
                    context.cancellation.check()?;
                    surveying.line = line;
                    for (name, place) in &open {
                        let Some(text) = row.get(*place).filter(|text| !text.is_empty()) else {
                            continue;
                        };
                        columns
                            .field(name, known)
                            .in_file(surveying.file)
                            .note_csv(text, surveying)
                            .map_err(|cause| at_line(line, format!("column `{name}`: {cause}")))?;
                    }
                }
                if surveying.file == 0 {
                    columns.order_fields(&header);
                }
            }
        }
        Ok(())
    }

    /// The next rows, with the number of each one's line.
    fn take(&mut self, limit: usize) -> Result<(Vec<u64>, Unconverted)> {
        Ok(match self {
            Self::Json(file) => {
                let (lines, objects) = some_rows(limit, String::len, || file.next_object())?;
                (lines, Unconverted::Json(objects))
            }
            Self::Csv(file) => {
                let size = |row: &csv::StringRecord| row.as_slice().len();
                let (lines, rows) = some_rows(limit, size, || file.next_row())?;
                (lines, Unconverted::Csv(file.names.iter().collect(), rows))
            }
        })
    }
}

/// Rows that are still text.
enum Unconverted {
    Json(Vec<String>),
    /// With the file's header.
    Csv(Places, Vec<csv::StringRecord>),
}

impl Unconverted {
    /// A column for each of the fields that are read.
    fn convert(&self, lines: &[u64], reading: &Reading) -> Result<Vec<ArrayRef>> {
        let typed = reading.converters.iter().zip(reading.fields.iter());
        let columns: Result<Vec<_>, Misfit> = match self {
            Self::Json(objects) => {
                let objects: Vec<_> = objects.iter().map(|object| Some(object.as_str())).collect();
                members(&objects, &reading.fields).and_then(|columns| {
                    let columns = typed.zip(columns);
                    columns
                        .map(|((own, field), cells)| match &*field.name {
                            PRESENT => presence(&objects, field.data_type.inner_fields()),
                            _ => own.column(&cells, Syntax::Json, field),
                        })
                        .collect()
                })
            }
            Self::Csv(header, rows) => {
                let column = |(converter, field): (&Converter, &Field)| {
                    let place = header.get(&field.name);
                    let cells = rows.iter().map(|row| {
                        row.get(place?)
                            .filter(|text| !text.is_empty() && !converter.options.is_null(text))
                    });
                    converter.column(&cells.collect::<Vec<_>>(), Syntax::Csv, field)
                };
                typed.map(column).collect()
            }
        };
        columns.map_err(|Misfit { row, mut path, cause }| {
            path.reverse();
            at_line(
                lines.get(row).copied().unwrap_or(0),
                if path.is_empty() {
                    cause
                } else {
                    format!("column `{}`: {cause}", path.join("`.`"))
                },
            )
        })
    }
}

fn leaf_count(data_type: &DataType) -> usize {
    match data_type {
        DataType::Struct(fields) => fields.iter().map(|field| leaf_count(&field.data_type)).sum(),
        DataType::Array(part) | DataType::Map(_, part) => leaf_count(part),
        _ => 1,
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

struct Reading {
    dialect: Dialect,
    columns: Vec<ScanColumn>,
    /// Those of the scan's columns that are in the text, and a converter for each.
    fields: Arc<[Field]>,
    converters: Vec<Converter>,
    batch_rows: usize,
    context: Arc<Context>,
}

struct SharedFile {
    location: String,
    /// The file's values of the scan's constants, such as its name.
    constants: Vec<ArrayRef>,
    progress: Mutex<Progress>,
}

/// A file is open only while it is read, so that few are open at once.
enum Progress {
    Unopened,
    /// With the number of rows that have been taken.
    Open(Rows, i64),
    Ended,
}

impl SharedFile {
    /// Only cutting the text into rows is done under the lock.
    fn next_batch(&self, reading: &Reading) -> Result<Step> {
        let mut progress = self.progress.lock().unwrap_or_else(PoisonError::into_inner);
        let (mut rows, first) = match std::mem::replace(&mut *progress, Progress::Ended) {
            Progress::Unopened => {
                (Rows::open(&self.location, &reading.dialect, &reading.context, true)?, 0)
            }
            Progress::Open(rows, taken) => (rows, taken),
            Progress::Ended => return Ok(Step::Done),
        };
        let (lines, text) = rows.take(reading.batch_rows)?;
        if lines.is_empty() {
            return Ok(Step::Done);
        }
        let end = first + lines.len() as i64;
        *progress = Progress::Open(rows, end);
        drop(progress);
        let mut values = text.convert(&lines, reading)?.into_iter();
        let lacking = |field: &Field| Error::Internal(format!("`{}` was not read", field.name));
        let column = |field: &Field| values.next().ok_or_else(|| lacking(field));
        scan_batch(&reading.columns, first..end, &self.constants, column).map(Step::Batch)
    }
}

struct Reader {
    reading: Arc<Reading>,
    files: VecDeque<Arc<SharedFile>>,
}

impl Source for Reader {
    fn next(&mut self) -> Result<Step> {
        let Some(file) = self.files.front() else { return Ok(Step::Done) };
        match file
            .next_batch(&self.reading)
            .map_err(|error| error.in_file(FileRole::Source, &file.location))?
        {
            Step::Done => {
                self.files.pop_front();
                Ok(Step::Busy)
            }
            step => Ok(step),
        }
    }
}
