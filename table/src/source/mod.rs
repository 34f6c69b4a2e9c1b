//! Where a batch's events come from: a Delta table, or files of Parquet, CSV or JSON Lines.

mod csv;
mod files;
mod infer;
mod json;
mod text;
mod values;

use weir_engine::exec::{Feed, Task};
use weir_engine::storage::Listed;
use weir_engine::time::Zone;
use weir_host::location::Root;
use weir_planner::autocdc::{Arguments, Existing};
use weir_planner::{DataFile, Plan, TableSchema};

use crate::driver::Unchanged;
use crate::table::parquet_file;
use crate::{AsOf, Error, Query, Result, Session, Stream, Table};
use files::Format;
use text::TextFiles;

pub struct Source {
    pub schema: TableSchema,
    contents: Contents,
}

enum Contents {
    Parquet(Vec<DataFile>, Root),
    Text(Box<TextFiles>),
}

impl Source {
    /// Text takes its types from the arguments' schema, else from `target`, else from its values.
    pub fn open(
        location: &str,
        arguments: &Arguments,
        target: Option<&Existing>,
        zone: Zone,
        session: &Session,
    ) -> Result<Self> {
        let refuse = |cause: &str| Error::Source { location: location.into(), cause: cause.into() };
        let Some((format, files)) = files::list(location, session)? else {
            if arguments.schema.is_some() {
                return Err(refuse("a Delta table has its own schema, so it takes no other"));
            }
            let table = Table::open(location, AsOf::Latest, session)?;
            return Ok(Self {
                contents: Contents::Parquet(table.files(false)?, table.root),
                schema: table.schema,
            });
        };
        match format {
            Format::Parquet => Self::of_parquet(&files, arguments, session),
            Format::Text(syntax) => {
                let known = target
                    .map(|target| target.known_columns(arguments))
                    .transpose()?
                    .unwrap_or_default();
                let files = TextFiles::survey(files, syntax, arguments, known, zone, session)?;
                Ok(Self {
                    schema: TableSchema::of_fields(files.fields()),
                    contents: Contents::Text(files.into()),
                })
            }
        }
    }

    /// As in Spark, a given schema says which columns are read, and as what.
    fn of_parquet(files: &[Listed], arguments: &Arguments, session: &Session) -> Result<Self> {
        let (mut schema, mut listed) = (TableSchema::of_fields(Vec::new()), Vec::new());
        for Listed { location, .. } in files {
            let (own, file) = parquet_file(location, &session.context)?;
            if arguments.schema.is_none() {
                schema = schema.union(&own).map_err(|error| Error::Source {
                    location: location.clone(),
                    cause: format!("it disagrees with the files before it: {error}"),
                })?;
            }
            listed.push(file);
        }
        Ok(Self {
            schema: arguments.schema.clone().unwrap_or(schema),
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
        let readers = text.readers(plan.scan_columns(), session)?;
        let tasks = readers.into_iter().flat_map(|reader| {
            plan.stages
                .first()
                .map(|stage| Task::new(stage, Feed::Rows(reader), session.context.clone()))
        });
        Ok(Stream::start(tasks.collect::<Result<_, _>>()?, Unchanged, session.threads)?)
    }
}
