//! The commit history of a table, up to the version that was opened.

use weir_host::Commits;
use weir_planner::HistoryEntry;

use super::Version;
use crate::{Result, Table};

impl Table {
    /// Returns up to `limit` commits, from this version backwards, as far as the log still has them.
    pub fn history(&self, limit: Option<usize>) -> Result<Vec<HistoryEntry>> {
        Ok(self.delta()?.commits()?.entries(limit.unwrap_or(usize::MAX))?)
    }
}

impl Version {
    /// Lists the commits up to this version that are still in the log.
    pub fn commits(&self) -> Result<Commits<'_>> {
        Ok(Commits::list(&self.log.root, self.number(), self.metadata()?, &self.log.context)?)
    }
}
