//! A Delta table at one version, or a Parquet file that stands for a table.

use std::sync::Arc;

use weir_engine::exec::Context;
use weir_engine::file::ParquetFile;
use weir_host::location::{Root, spark_uri};
use weir_planner::actions::Add;
use weir_planner::commit::LogHead;
use weir_planner::{DataFile, Plan, Request, TableSchema, TableState};

use crate::log::{Log, Version};
use crate::source::is_text;
use crate::storage::Spot;
use crate::{Error, Result, Session};

const SPARK_SCHEMA_KEY: &str = "org.apache.spark.sql.parquet.row.metadata";

/// Which version of a table to open. A timestamp is in microseconds since 1970.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum AsOf {
    #[default]
    Latest,
    Version(u64),
    /// The last version at or before this instant, in microseconds since 1970.
    Timestamp(i64),
}

impl AsOf {
    /// Returns the version that a writing command reads: the request's `read_version`, or else the latest.
    pub(crate) fn read_by(request: &Request) -> Self {
        request.commit.read_version.map_or(Self::Latest, Self::Version)
    }
}

/// An open table, on which queries are planned.
pub struct Table {
    pub(crate) session: Session,
    pub(crate) root: Root,
    pub(crate) schema: TableSchema,
    pub(crate) contents: Contents,
}

pub(crate) enum Contents {
    Delta(Box<Version>),
    Parquet(Box<DataFile>),
}

impl Table {
    /// Opens the Delta table or Parquet file at `location`, which is a path or a URL. Fails if it is neither, if the
    /// version does not exist, or if the table needs an unsupported reader feature.
    pub fn open(location: &str, as_of: AsOf, session: &Session) -> Result<Self> {
        Self::at(location, Spot::find(location, &session.context.storage)?, as_of, session)
    }

    /// Opens the table at an already resolved `spot`. `location` is the user's name for it, for error messages.
    pub(crate) fn at(location: &str, spot: Spot, as_of: AsOf, session: &Session) -> Result<Self> {
        let not_a_table =
            |cause: &str| Error::NotATable { location: location.into(), cause: cause.into() };
        let (root, text) = (Root::new(&spot.location), &spot.location);
        let (schema, contents) = if spot.is_table {
            let version =
                Log::new(location, root.clone(), spot.log.clone(), session.context.clone())
                    .version(as_of)?;
            (version.schema()?, Contents::Delta(version.into()))
        } else if let Some(cause) = spot.lack_of_file(&*session.context.storage) {
            return Err(not_a_table(&cause));
        } else if is_text(text) {
            return Err(not_a_table(
                "it is text, by its name. `weir write` makes a table of CSV or JSON",
            ));
        } else if as_of != AsOf::Latest {
            return Err(weir_engine::Error::Unsupported(format!(
                "time travel in {location}: only a Delta table has versions"
            ))
            .into());
        } else {
            let (schema, file) = parquet_file(text, &session.context)?;
            (schema, Contents::Parquet(file.into()))
        };
        Ok(Self { session: session.clone(), root, schema, contents })
    }

    pub fn schema(&self) -> &TableSchema {
        &self.schema
    }

    /// Returns the version that was opened, or `None` for a Parquet file.
    pub fn version(&self) -> Option<u64> {
        match &self.contents {
            Contents::Delta(version) => Some(version.number()),
            Contents::Parquet(_) => None,
        }
    }

    /// Returns the Delta snapshot. Fails for a Parquet file.
    pub(crate) fn delta(&self) -> Result<&Version> {
        match &self.contents {
            Contents::Delta(version) => Ok(version),
            Contents::Parquet(file) => Err(weir_engine::Error::Unsupported(format!(
                "this command on {}, which is a Parquet file and no Delta table",
                file.location
            ))
            .into()),
        }
    }

    /// Returns the table id from the metadata. Fails for a Parquet file.
    pub fn id(&self) -> Result<String> {
        Ok(self.delta()?.metadata()?.id)
    }

    /// Returns the protocol and the metadata. Fails for a Parquet file.
    pub fn state(&self) -> Result<TableState> {
        self.delta()?.state()
    }

    /// Returns the table's state and the log head that the next commit builds on.
    pub fn head(&self) -> Result<(TableState, LogHead)> {
        Ok((self.state()?, self.delta()?.log_head()?))
    }

    /// Returns the last batch id that `app_id` has committed in a `txn` action, if any.
    pub fn last_batch(&self, app_id: &str) -> Result<Option<i64>> {
        self.delta()?.last_batch(app_id)
    }

    /// The table's folder, as an absolute path or a URL.
    pub fn location(&self) -> &str {
        self.root.as_str()
    }

    /// Returns the live files that `scan` would read after file skipping, each with its resolved location.
    pub fn files_for(&self, scan: &Request) -> Result<Vec<DataFile>> {
        let plan = Plan::new(scan, &self.schema)?;
        let mut files = plan.select_files(self.files(plan.uses_statistics())?)?.files;
        for file in &mut files {
            file.location = self.root.resolve(&file.add.path)?;
        }
        Ok(files)
    }

    /// Returns the live files, oldest first. Without `with_statistics`, the log's statistics are left out, which is
    /// cheaper.
    pub fn files(&self, with_statistics: bool) -> Result<Vec<DataFile>> {
        match &self.contents {
            Contents::Delta(version) => version.files(with_statistics),
            Contents::Parquet(file) => Ok(vec![DataFile::clone(file)]),
        }
    }
}

/// Reads a Parquet file's footer, and returns its schema and an entry for it as a table's data file.
pub(crate) fn parquet_file(
    location: &str,
    context: &Arc<Context>,
) -> Result<(TableSchema, DataFile)> {
    let file = ParquetFile::open(location, context)?;
    let stats = Some(format!(r#"{{"numRecords":{}}}"#, file.rows()));
    let listed = Add { size: file.size(), stats, ..Add::default() }
        .locate(location.into(), spark_uri(location));
    Ok((TableSchema::of_parquet(file.property(SPARK_SCHEMA_KEY), file.inferred_fields()), listed))
}
