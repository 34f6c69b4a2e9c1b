//! A Delta table at one version, or a Parquet file that stands for a table.

use weir_host::location::Root;
use weir_planner::commit::LogHead;
use weir_planner::{DataFile, HistoryEntry, Plan, Request, TableSchema, TableState};

use crate::format::is_text;
use crate::log::{Log, Version};
use crate::parquet::parquet_file;
use crate::spot::Spot;
use crate::{AsOf, Error, Result, Session};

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

    /// Returns up to `limit` commits, from this version backwards, as far as the log still has them.
    pub fn history(&self, limit: Option<usize>) -> Result<Vec<HistoryEntry>> {
        Ok(self.delta()?.commits()?.entries(limit.unwrap_or(usize::MAX))?)
    }

    /// Fails if `id` is given and is not the table's, which means that another table has taken its place.
    pub fn expecting(self, id: Option<&str>) -> Result<Self> {
        match id {
            Some(id) if id != self.id()? => Err(Error::Options(format!(
                "{} was deleted and made again since it was loaded. Load it again",
                self.root.as_str()
            ))),
            _ => Ok(self),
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
