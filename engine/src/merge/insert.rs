//! Writes the source's rows that matched nothing.

use std::sync::Arc;

use crate::Result;
use crate::batch::Batch;
use crate::exec::{ByBatch, Context};
use crate::write::{Clause, ClauseWriter, Layout};

/// A MERGE's NOT MATCHED clauses, and the layouts of the files that they write.
#[derive(Debug, Clone)]
pub struct InsertPlan {
    pub clauses: Vec<Clause>,
    /// The number of input columns that the clauses may read. A clause that numbers its rows adds that
    /// column after them.
    pub width: usize,
    pub data: Arc<Layout>,
    pub changes: Arc<Layout>,
}

/// The operator that writes unmatched source rows through the NOT MATCHED clauses. It returns no rows.
pub(crate) struct Inserter {
    plan: Arc<InsertPlan>,
    writer: ClauseWriter,
}

impl Inserter {
    pub fn new(plan: Arc<InsertPlan>, context: &Arc<Context>) -> Self {
        Self { writer: ClauseWriter::new(&plan.data, &plan.changes, context), plan }
    }
}

impl ByBatch for Inserter {
    fn apply(&mut self, batch: Batch) -> Result<Option<Batch>> {
        let columns = (0..self.plan.width).map(|column| batch.columns.get(column).cloned());
        self.writer.apply(&self.plan.clauses, Batch::sparse(columns, batch.rows), |_, _| {})?;
        Ok(None)
    }

    fn finish(&mut self) -> Result<Option<Batch>> {
        self.writer.finish().map(|()| None)
    }
}
