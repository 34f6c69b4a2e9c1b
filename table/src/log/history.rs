//! The commit history of a table, up to the version that was opened.

use weir_host::Commits;

use super::Version;
use crate::Result;

impl Version {
    /// Lists the commits up to this version that are still in the log.
    pub fn commits(&self) -> Result<Commits<'_>> {
        Ok(Commits::list(&self.log.root, self.number(), self.metadata()?, &self.log.context)?)
    }
}
