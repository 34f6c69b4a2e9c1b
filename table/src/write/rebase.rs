//! Lets a command commit after a concurrent commit that changed only other rows of the files or partitions that it
//! read.

use roaring::RoaringTreemap;
use weir_engine::dv::Descriptor;
use weir_engine::write::VectorWriter;
use weir_host::location::Root;
use weir_planner::actions::{Action, Add};
use weir_planner::commit::TableFolder;
use weir_planner::{DataFile, Plan, Transaction};

use crate::driver::Unchanged;
use crate::runner::Runner;
use crate::{Result, Session};

/// The rows that a command's result depends on.
pub(super) struct RowsRead {
    /// The scan that selects those rows.
    pub plan: Plan,
    pub root: Root,
    /// The command's session, whose storage tracks the new files.
    pub session: Session,
}

impl RowsRead {
    /// Rebases `transaction` onto the files that the commit `winner` left. Returns false if they conflict. An error
    /// while testing the winner's rows counts as a conflict.
    pub fn rebase(&self, transaction: &mut Transaction, winner: &[Action]) -> Result<bool> {
        let mut attempt = || -> Result<bool> {
            let Some(mut rebase) = transaction.plan_rebase(winner, self)? else { return Ok(false) };
            if self.is_any_in(std::mem::take(&mut rebase.changed))? {
                return Ok(false);
            }
            Ok(transaction.rebase(rebase).map(|()| true)?)
        };
        let is_rebased = attempt().unwrap_or(false);
        self.session.context.cancellation.check()?;
        Ok(is_rebased)
    }

    /// Writes the inline deletion vectors that rebasing made to files, and returns the files' locations.
    pub fn store_vectors(&self, transaction: &mut Transaction) -> Result<Vec<String>> {
        let mut writer = VectorWriter::new(self.root.as_str(), &self.session.context);
        let mut locations = Vec::new();
        for vector in transaction.inline_vectors() {
            *vector = writer.add(self.read_vector(vector)?)?;
            locations.extend(
                vector.vector_path()?.map(|own| self.root.deletion_vector(own)).transpose()?,
            );
        }
        writer.finish()?;
        locations.dedup();
        Ok(locations)
    }

    fn is_any_in(&self, files: Vec<DataFile>) -> Result<bool> {
        let (job, _) = self.plan.job(files, self.root.as_str(), None)?;
        let (mut rows, _) = Runner::new(&job, None, &self.session).stream(Unchanged)?;
        Ok(rows.next().transpose()?.is_some())
    }
}

impl TableFolder for RowsRead {
    fn locate(&self, add: Add) -> weir_planner::Result<DataFile> {
        Ok(self.root.locate(add)?)
    }

    fn read_vector(&self, vector: &Descriptor) -> weir_planner::Result<RoaringTreemap> {
        let storage = &*self.session.context.storage;
        Ok(vector.load(storage, |index| self.root.deletion_vector(index))?.to_set())
    }
}
