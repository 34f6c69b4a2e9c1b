//! CSV and JSON as a source. One pass finds the columns and their types; a second produces the rows.

mod blocks;
mod columns;
mod csv;
mod debezium;
mod fields;
mod file;
mod folder_types;
mod guess;
mod infer;
mod json;
mod messages;
mod objects;
mod options;
mod read;
mod records;
mod serials;
mod survey;
mod time_units;
mod usual;
mod values;

use std::sync::Arc;

use weir_engine::exec::Context;
use weir_engine::scan::ScanColumn;
use weir_engine::storage::Listed;
use weir_engine::task::Feed;
use weir_engine::time::Zone;
use weir_engine::types::{DataType, Field};
use weir_engine::{Error, FileRole, Result};
use weir_host::location::spark_uri;
use weir_host::source::RowSource;
use weir_planner::actions::Add;
use weir_planner::autocdc::{Envelope, PRESENT, TimeUnits};
use weir_planner::{DataFile, FileSplit, FilesWith, Lines, Plan, Presence, TableSchema};

pub use infer::Seen;
pub use json::NameIndexes;
pub use options::{Syntax, TextOptions};

use super::Hints;
use super::folders::FolderColumns;
use crate::Session;
use csv::BlankRows;
use debezium::RowTypes;
use file::TextFile;
use guess::GuessedType;
use infer::{Doubt, Uses};
use read::{SharedTextFile, TextReader, TextScanPlan};
use survey::{Findings, TextSurvey};
use values::{Converter, OtherMembers};

/// The CSV or JSON files of a source, after the first pass has found their columns and types.
pub struct TextFiles {
    files: Vec<Listed>,
    folders: FolderColumns,
    schema: TableSchema,
    presence: Presence,
    dialect: Dialect,
    columns: Seen,
    /// Whether `columns` summarizes only the source's first rows.
    is_sampled: bool,
    declared: NameIndexes,
    row_types: RowTypes,
    time_units: TimeUnits,
    notes_presence: bool,
    zone: Zone,
}

/// How the files are cut into rows.
#[derive(Clone)]
pub struct Dialect {
    syntax: Syntax,
    envelope: Option<Envelope>,
    /// The key columns, whose names distinguish a CSV file's header from a title above it.
    keys: Vec<String>,
    /// The names of the declared columns, without the partition columns that come from folders.
    declared: Vec<String>,
    blank_rows: BlankRows,
    options: TextOptions,
}

impl TextFiles {
    /// Runs the first pass over `files`, which must not be empty. Fails if the text is malformed or names no columns.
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
        let mut survey = TextSurvey {
            files: &files,
            dialect: &dialect,
            types: &types,
            uses,
            may_sample: hints.may_guess,
            context: &session.context,
        };
        let mut found = survey.run(session.threads())?;
        // A declared field that the sample lacks has no place yet in the order of the columns.
        if found.is_sample && dialect.declared.iter().any(|name| found.columns.find(name).is_none())
        {
            survey.may_sample = false;
            found = survey.run(session.threads())?;
        }
        let Findings { columns, mut row_types, is_sample } = found;
        let row = columns.find("after").filter(|_| hints.envelope == Some(Envelope::Debezium));
        let votes = row.into_iter().flat_map(|(_, row)| row.unit_votes());
        let time_units = row_types.add_time_units(votes, &hints.time_units);
        let time_units = time_units
            .map_err(|cause| Error::corrupt(cause).in_file(FileRole::Source, &files[0].location))?;
        let mut text = Self {
            files,
            folders,
            schema: TableSchema::of_fields(Vec::new()),
            presence: Presence::default(),
            dialect,
            columns,
            is_sampled: is_sample,
            declared: declared.iter().map(|field| &field.name).collect(),
            zone: zone.clone(),
            row_types,
            time_units,
            notes_presence: hints.notes_presence && syntax == Syntax::Json,
        };
        let expect = |columns: &mut Seen, fields: &[Field]| {
            fields.iter().for_each(|field| _ = columns.field(&field.name, |name| types.find(name)))
        };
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
        let (files, dialect, context) =
            (text.files.clone(), text.dialect.clone(), session.context.clone());
        text.presence.lines = Some(Lines(Arc::new(move |file, row| {
            TextFile::open(&files.get(file)?.location, &dialect, &context, false).ok()?.line_of(row)
        })));
        Ok(text)
    }

    /// Returns the columns: in the declared order if all of them are declared, and otherwise in the files' order.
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

    /// Plans the second pass. Fails if `plan` reads a column whose inferred type is in doubt.
    fn reading(&self, plan: &Plan, context: &Arc<Context>) -> Result<TextScanPlan> {
        let columns = plan.scan_columns();
        let types = self.fields();
        let indexes: NameIndexes = types.iter().map(|field| &field.name).collect();
        let wanted = columns.iter().filter_map(|column| {
            if let ScanColumn::Data(field) = column { indexes.get(&field.name) } else { None }
        });
        let fields: Arc<[Field]> = wanted.map(|index| types[index].clone()).collect();
        for Field { name, .. } in fields.iter() {
            if let Some(Doubt { path, cause, file, literal_type }) =
                self.columns.find(name).and_then(|(_, seen)| seen.doubt(name))
            {
                let nest = |inner, field: &&str| format!("struct<`{field}`: {inner}>");
                let declared = path.iter().fold(literal_type.to_string(), nest);
                let path: Vec<_> =
                    [name.as_str()].into_iter().chain(path.into_iter().rev()).collect();
                let message = format!(
                    "the type of column `{}` is in doubt: {cause}. To take the values as they are written, give its type, as in --schema '`{name}` {declared}'",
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
        let guess = |field: &Field| {
            GuessedType::of(
                &field.name,
                &self.columns.find(&field.name).filter(|_| self.is_sampled)?.1,
            )
        };
        Ok(TextScanPlan {
            dialect: self.dialect.clone(),
            columns: columns.into(),
            converters: fields.iter().map(converter).collect(),
            guesses: fields.iter().map(guess).collect(),
            other_members: if self.is_sampled {
                OtherMembers::Refused
            } else {
                OtherMembers::Skipped
            },
            block_bytes: read::block_bytes(&fields),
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

    fn infers_types(&self) -> bool {
        true
    }

    fn guesses_types(&self) -> bool {
        self.is_sampled
    }

    fn time_units(&self) -> Option<TimeUnits> {
        Some(self.time_units.clone())
    }

    fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.size).sum()
    }

    /// Text cannot be split at an arbitrary byte, so the tasks that have splits of one file take turns to read it.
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
            Arc::new(SharedTextFile::new(location, constants))
        };
        let files: Vec<_> = selection.files.iter().enumerate().map(shared).collect();
        let feed = |splits: Vec<FileSplit>| {
            let files = splits.iter().map(|split| files[split.file].clone()).collect();
            Feed::Rows(Box::new(TextReader { reading: reading.clone(), files, ready: [].into() }))
        };
        Ok(plan.tasks(&selection, threads).into_iter().map(feed).collect())
    }
}
