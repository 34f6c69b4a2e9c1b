//! What the commits up to a version say of themselves.

use weir_host::Commits;
use weir_planner::HistoryEntry;

use super::Version;
use crate::{Result, Table};

impl Table {
    /// Up to `limit` commits, from this version backwards, as far as the log still has them.
    pub fn history(&self, limit: Option<usize>) -> Result<Vec<HistoryEntry>> {
        Ok(self.delta()?.commits()?.entries(limit.unwrap_or(usize::MAX))?)
    }
}

impl Version {
    pub fn commits(&self) -> Result<Commits<'_>> {
        Ok(Commits::list(&self.log.root, self.number(), self.metadata()?, &self.log.context)?)
    }
}
