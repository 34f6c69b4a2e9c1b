//! Where a batch's events come from: a Delta table, or files of Parquet, CSV or JSON Lines.

mod csv;
mod files;
mod infer;
mod json;
mod keys;
mod landing;
mod text;
mod values;

use std::collections::HashMap;

use weir_engine::exec::{Feed, Task};
use weir_engine::storage::{Listed, shown};
use weir_engine::time::Zone;
use weir_engine::types::{Field, name_key};
use weir_host::ahead::prefetching;
use weir_host::location::Root;
use weir_planner::autocdc::{Arguments, Existing, Presence};
use weir_planner::{DataFile, Plan, Request, TableSchema};

use crate::driver::Unchanged;
use crate::table::parquet_file;
use crate::{AsOf, Error, Query, Result, Session, Stream, Table};
use files::Format;
pub use files::Listing;
pub use keys::read_keys;
use text::TextFiles;

pub struct Source {
    pub schema: TableSchema,
    pub presence: Presence,
    contents: Contents,
}

enum Contents {
    Parquet(Vec<DataFile>, Root),
    Text(Box<TextFiles>),
}

/// What is known of a source before it is read.
pub struct Hints {
    keys: Vec<String>,
    /// The paths of the values by which events are ordered, and of those that become keys.
    ordering: Vec<Vec<String>>,
    identifying: Vec<Vec<String>>,
    /// The user's types, and then those from the target or from earlier batches.
    declared: Vec<Field>,
    known: Vec<Field>,
    /// How many of the known columns the source is taken to have, even if no line shows them.
    expected: usize,
    zone: Zone,
}

impl Hints {
    pub fn of_events(
        arguments: &Arguments,
        target: Option<&Existing>,
        request: &Request,
    ) -> Result<Self> {
        let (known, expected) =
            target.map(|target| target.known_columns(arguments)).transpose()?.unwrap_or_default();
        let declared = arguments.schema.clone().map_or(Vec::new(), |schema| schema.fields);
        Ok(Self {
            keys: arguments.keys.clone(),
            ordering: arguments.ordering_paths()?,
            identifying: arguments.key_paths()?,
            declared,
            known,
            expected,
            zone: request.zone()?,
        })
    }

    pub fn of_keys(fields: &[Field], request: &Request) -> Result<Self> {
        let keys = fields.iter().map(|field| field.name.clone()).collect();
        Ok(Self {
            keys,
            ordering: Vec::new(),
            identifying: Vec::new(),
            declared: Vec::new(),
            known: fields.into(),
            expected: fields.len(),
            zone: request.zone()?,
        })
    }
}

impl Source {
    pub fn open(location: &str, hints: &Hints, session: &Session) -> Result<Self> {
        if let Some(listing) = Listing::of(location, session)? {
            return Self::of_files(location, listing, hints, session);
        }
        if !hints.declared.is_empty() {
            return Err(Error::Source {
                location: location.into(),
                cause: "a Delta table has its own schema, so it takes no other".into(),
            });
        }
        let table = Table::open(location, AsOf::Latest, session)?;
        Ok(Self {
            contents: Contents::Parquet(table.files(false)?, table.root),
            schema: table.schema,
            presence: Presence::default(),
        })
    }

    pub fn of_files(
        location: &str,
        listing: Listing,
        hints: &Hints,
        session: &Session,
    ) -> Result<Self> {
        match listing
            .format()
            .map_err(|cause| Error::Source { location: location.into(), cause })?
        {
            Format::Parquet => Self::of_parquet(&listing.files, &hints.declared, session),
            Format::Text(syntax) => {
                let files = TextFiles::survey(listing.files, syntax, hints, session)?;
                Ok(Self {
                    schema: TableSchema::of_fields(files.fields()),
                    presence: presence(&files.files, files.files_with(), &hints.declared),
                    contents: Contents::Text(files.into()),
                })
            }
        }
    }

    /// A declared column is read as its type, and is NULL in the files that lack it.
    fn of_parquet(files: &[Listed], declared: &[Field], session: &Session) -> Result<Self> {
        let (mut schema, mut listed) = (TableSchema::of_fields(Vec::new()), Vec::new());
        let places: json::Places = declared.iter().map(|field| &field.name).collect();
        let locations = files.iter().map(|file| &file.location).collect();
        let storage = session.context.storage.clone();
        let mut files_with = HashMap::<_, Vec<_>>::new();
        for location in prefetching(locations, storage, |location| vec![location.to_string()]) {
            let (mut own, file) = parquet_file(location, &session.context)?;
            own.fields.iter_mut().for_each(|field| {
                places
                    .get(&field.name)
                    .into_iter()
                    .for_each(|place| *field = declared[place].clone())
            });
            schema = schema.union(&own).map_err(|error| Error::Source {
                location: location.clone(),
                cause: format!("it disagrees with the files before it: {error}"),
            })?;
            for field in &own.fields {
                files_with.entry(name_key(&field.name)).or_default().push(listed.len());
            }
            listed.push(file);
        }
        Ok(Self {
            schema: schema.union(&TableSchema::of_fields(declared.into()))?,
            presence: presence(files, files_with, declared),
            contents: Contents::Parquet(listed, Root::new("")),
        })
    }

    pub fn bytes(&self) -> u64 {
        match &self.contents {
            Contents::Parquet(files, _) => {
                files.iter().fold(0, |sum, file| file.add.size.saturating_add(sum))
            }
            Contents::Text(text) => text.files.iter().map(|file| file.size).sum(),
        }
    }

    /// Runs a plan of one stage that scans this source.
    pub fn run(&self, plan: &Plan, session: &Session) -> Result<Stream<Unchanged>> {
        let text = match &self.contents {
            Contents::Parquet(files, root) => {
                return Ok(Query::over(plan.clone(), files.clone(), root.clone(), session)?
                    .run(Unchanged)?);
            }
            Contents::Text(text) => text,
        };
        let readers = text.readers(plan, session)?;
        let tasks = readers.into_iter().flat_map(|reader| {
            plan.stages
                .first()
                .map(|stage| Task::new(stage, Feed::Rows(reader), session.context.clone()))
        });
        Ok(Stream::start(
            tasks.collect::<Result<_, _>>()?,
            Unchanged,
            plan.scan_columns().len(),
            session,
        )?)
    }
}

/// A declared column is NULL in the files that lack it, by the user's own word.
fn presence(
    files: &[Listed],
    mut files_with: HashMap<String, Vec<usize>>,
    declared: &[Field],
) -> Presence {
    declared.iter().for_each(|field| _ = files_with.remove(&name_key(&field.name)));
    Presence { locations: files.iter().map(|file| shown(&file.location)).collect(), files_with }
}
