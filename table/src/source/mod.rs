//! Opens a source by its location: a Delta table, or files of Parquet, CSV, JSON or Arrow.

mod checksums;
mod files;
mod folders;
mod keys;
mod landing;
mod text;

use std::collections::BTreeMap;
use std::sync::Arc;

use weir_engine::FileRole;
use weir_engine::storage::{Listed, shown};
use weir_engine::time::Zone;
use weir_engine::types::{DataType, Field, name_key};
use weir_host::ahead::prefetching;
use weir_host::location::Root;
use weir_host::source::{ParquetSource, RowSource};
use weir_planner::autocdc::{AutoCdcOptions, Envelope, Existing, TimeUnits};
use weir_planner::{
    FilesWith, MergeRequest, Presence, Request, Schema, SourceFormat, TableSchema, WriteRequest,
};

pub use files::{Listing, table_of_partition};
pub use keys::{ListedKeys, read_keys};

use crate::parquet::parquet_file;
use crate::{AsOf, Error, Result, Session, Table};
use folders::FolderColumns;
use text::{NameIndexes, Seen, Syntax, TextFiles, TextOptions};

/// What is known of a source before it is read.
pub struct Hints {
    format: Option<SourceFormat>,
    options: TextOptions,
    envelope: Option<Envelope>,
    /// Whether a JSON source gets an extra column that records which fields each object has.
    notes_presence: bool,
    keys: Vec<String>,
    /// `ordering` has the paths of the fields that order events, and `identifying` those of the fields that become
    /// keys.
    ordering: Vec<Vec<String>>,
    identifying: Vec<Vec<String>>,
    /// `declared` has the user's column types, and `known` those from the target or from earlier batches.
    declared: Vec<Field>,
    known: Vec<Field>,
    /// How many of the first `known` columns the source is assumed to have, even if no row mentions them.
    expected: usize,
    /// Replaces `expected` for an empty source.
    expected_if_empty: usize,
    time_units: TimeUnits,
    /// Whether types may be inferred from a sample, because the command can start again if they are wrong.
    pub may_guess: bool,
    zone: Zone,
}

impl Hints {
    /// Returns the hints for AutoCDC's events. `target` supplies the known column types, if it exists.
    pub fn of_events(
        arguments: &AutoCdcOptions,
        target: Option<&Existing>,
        request: &Request,
    ) -> Result<Self> {
        let (known, expected) =
            target.map(|target| target.known_columns(arguments)).transpose()?.unwrap_or_default();
        let record = target.and_then(|own| own.record.as_ref()).filter(|_| !arguments.full_refresh);
        Ok(Self {
            format: None,
            options: TextOptions::default(),
            keys: arguments.keys.clone(),
            ordering: arguments.ordering_paths()?,
            identifying: arguments.key_paths()?,
            declared: arguments.declared_fields(),
            envelope: arguments.envelope,
            notes_presence: arguments.ignores_absent,
            known,
            expected,
            expected_if_empty: expected,
            time_units: record.map(|own| own.time_units.clone()).unwrap_or_default(),
            may_guess: false,
            zone: request.zone()?,
        })
    }

    /// Returns the hints for a list of keys whose columns are `fields`.
    pub fn of_keys(fields: &[Field], request: &Request) -> Result<Self> {
        let keys = fields.iter().map(|field| field.name.clone()).collect();
        Ok(Self { keys, expected: fields.len(), ..Self::of_columns(fields.into(), request)? })
    }

    /// Returns the hints for the source of a `write`. `table` has the target's columns that a source may supply, and is
    /// empty if the write sets a new schema.
    pub fn of_rows(write: &WriteRequest, table: Vec<Field>, request: &Request) -> Result<Self> {
        let declared = write.schema.as_deref().map(Schema::of_ddl).transpose()?;
        let declared = declared.unwrap_or_default().fields();
        // A number that will be cast is read with its inferred type, and not the table's.
        let known = table
            .into_iter()
            .filter(|field| !(write.cast && field.data_type.is_numeric()))
            .collect();
        Self { declared, ..Self::of_columns(known, request)? }
            .with_reader(write.source_format, &write.source_options)
    }

    /// Returns the hints for the source of a MERGE. A column that the table also has is read as the table's type.
    pub fn of_merge(merge: &MergeRequest, table: &TableSchema, request: &Request) -> Result<Self> {
        let (source_format, schema) = (merge.source_format, merge.schema.clone());
        let source_options = merge.source_options.clone();
        let write =
            WriteRequest { source_format, source_options, schema, ..WriteRequest::default() };
        let hints = Self::of_rows(&write, Schema::of_fields(&table.fields).fields(), request)?;
        Ok(Self { keys: merge.keys.clone(), ..hints })
    }

    /// Sets the source's format and reader options. Fails if an option is unknown or invalid.
    pub fn with_reader(
        self,
        format: Option<SourceFormat>,
        options: &BTreeMap<String, String>,
    ) -> Result<Self> {
        Ok(Self { format, options: TextOptions::new(options)?, ..self })
    }

    /// Returns the columns whose types need no inference. A declared type overrides a known one.
    fn types(&self) -> Seen {
        let mut types = Seen::of(&DataType::Struct(self.known.clone().into()));
        self.declared.iter().for_each(|field| types.declare(field, self.envelope.is_some()));
        types
    }

    fn of_columns(known: Vec<Field>, request: &Request) -> Result<Self> {
        Ok(Self {
            format: None,
            options: TextOptions::default(),
            keys: Vec::new(),
            ordering: Vec::new(),
            identifying: Vec::new(),
            declared: Vec::new(),
            envelope: None,
            notes_presence: false,
            expected: 0,
            expected_if_empty: known.len(),
            time_units: TimeUnits::new(),
            may_guess: false,
            known,
            zone: request.zone()?,
        })
    }
}

/// Opens the source at `location`, or returns the `rows` that a host supplied. Exactly one must be present. A format,
/// reader options or different column types cannot be applied to `rows`.
pub fn open_or_take(
    location: Option<&str>,
    rows: Option<Arc<dyn RowSource>>,
    hints: &Hints,
    session: &Session,
) -> Result<Arc<dyn RowSource>> {
    // A declared schema is allowed if it agrees with the stream's, since it may say which columns are NOT NULL.
    let is_own = |rows: &dyn RowSource| {
        hints.declared.iter().all(|field| rows.schema().fields.contains(field))
    };
    match (rows, location) {
        (Some(rows), None)
            if is_own(&*rows) && hints.format.is_none() && !hints.options.are_given =>
        {
            Ok(rows)
        }
        (Some(_), _) => {
            Err(Error::Options("a stream is the source, and has its own format and types".into()))
        }
        (None, None) => Err(Error::Options("the request needs a `source`".into())),
        (None, Some(location)) => open(location, hints, session),
    }
}

/// Opens `location` as a source: the latest version of a Delta table, a file, a folder of files or standard input.
pub fn open(location: &str, hints: &Hints, session: &Session) -> Result<Arc<dyn RowSource>> {
    if let Some(listing) = Listing::of(location, session)? {
        return open_files(location, listing, hints, session);
    }
    check_undeclared(location, "a Delta table", hints)?;
    let table = Table::open(location, AsOf::Latest, session)?;
    let (files, presence) = (table.files(false)?, Presence::default());
    let table_id = Some(table.id()?);
    Ok(Arc::new(ParquetSource {
        files,
        presence,
        root: table.root,
        schema: table.schema,
        table_id,
    }))
}

/// Opens the listed files as one source. Text is read once here, to infer its types. `location` is for error messages.
pub fn open_files(
    location: &str,
    listing: Listing,
    hints: &Hints,
    session: &Session,
) -> Result<Arc<dyn RowSource>> {
    let refuse = |cause| Error::Source { location: location.into(), cause };
    let format = listing.format(hints.format).map_err(refuse)?;
    if hints.options.are_given && !matches!(format, SourceFormat::Csv | SourceFormat::Json) {
        return Err(refuse("it is neither CSV nor JSON, so it takes no source options".into()));
    }
    let folders = FolderColumns::of(&listing, hints);
    let syntax = match (format, &listing.files[..]) {
        (SourceFormat::Parquet, files) => {
            let mut source = open_parquet(files, &hints.declared, session)?;
            source.schema = folders.after(source.schema.fields).taking_nanoseconds();
            source
                .files
                .iter_mut()
                .zip(0..)
                .for_each(|(file, number)| folders.fill(number, &mut file.add));
            source.presence = presence(files, source.presence.files_with, &folders.fields);
            return Ok(Arc::new(source));
        }
        (SourceFormat::Arrow, [file]) if folders.fields.is_empty() => {
            check_undeclared(location, "an Arrow stream", hints)?;
            let stream = files::open_arrow(&file.location, &session.context);
            return Ok(Arc::new(
                stream.map_err(|error| error.in_file(FileRole::Source, &file.location))?,
            ));
        }
        (SourceFormat::Arrow, _) => return Err(refuse("an Arrow source is one file".into())),
        (SourceFormat::Csv, _) => Syntax::Csv,
        (SourceFormat::Json, _) => Syntax::Json,
    };
    Ok(Arc::new(TextFiles::survey(listing.files, folders, syntax, hints, session)?))
}

fn check_undeclared(location: &str, kind: &str, hints: &Hints) -> Result<()> {
    let cause = format!("{kind} has its own schema, so it takes no other, and no source options");
    if hints.declared.is_empty() && !hints.options.are_given {
        Ok(())
    } else {
        Err(Error::Source { location: location.into(), cause })
    }
}

/// Opens Parquet files as one source, with the union of their schemas. A `declared` column is read as its declared
/// type, and is NULL in the files that lack it.
pub fn open_parquet(
    files: &[Listed],
    declared: &[Field],
    session: &Session,
) -> Result<ParquetSource> {
    let (mut schema, mut listed) = (TableSchema::of_fields(Vec::new()), Vec::new());
    let indexes: NameIndexes = declared.iter().map(|field| &field.name).collect();
    let locations = files.iter().map(|file| &file.location).collect();
    let storage = session.context.storage.clone();
    let mut files_with = FilesWith::new();
    for location in prefetching(locations, storage, |location| vec![location.to_string()]) {
        let (mut own, file) = parquet_file(location, &session.context)?;
        own.fields.iter_mut().for_each(|field| {
            indexes.get(&field.name).into_iter().for_each(|index| *field = declared[index].clone())
        });
        schema = schema.union(&own).map_err(|error| Error::Source {
            location: location.clone(),
            cause: format!(
                "it disagrees with the files before it: {error}. Give the type with --schema"
            ),
        })?;
        note_fields(&own.fields, &[], listed.len(), &mut files_with);
        listed.push(file);
    }
    Ok(ParquetSource {
        schema: schema.union(&TableSchema::of_fields(declared.into()))?,
        presence: presence(files, files_with, declared),
        files: listed,
        root: Root::new(""),
        table_id: None,
    })
}

/// Records that the file at index `file` has `fields`, which are nested under `path`, and all of their subfields.
fn note_fields(fields: &[Field], path: &[String], file: usize, files_with: &mut FilesWith) {
    for field in fields {
        let path = [path, &[name_key(&field.name)]].concat();
        note_fields(field.data_type.inner_fields(), &path, file, files_with);
        files_with.entry(path).or_default().push(file);
    }
}

/// Builds the record of which files have each column. A `declared` column counts as present in all files, since the
/// user asked for NULL where it is missing.
fn presence(files: &[Listed], mut files_with: FilesWith, declared: &[Field]) -> Presence {
    let declared: NameIndexes = declared.iter().map(|field| &field.name).collect();
    files_with.retain(|path, _| declared.get(&path[0]).is_none());
    Presence {
        locations: files.iter().map(|file| shown(&file.location)).collect(),
        files_with,
        lines: None,
    }
}
