//! Parquet files as a source: loose ones, or the live files of a Delta table.

use std::sync::Arc;

use weir_engine::exec::{Context, Counter, Feed};
use weir_planner::autocdc::Presence;
use weir_planner::{DataFile, Plan, Result, TableSchema};

use super::RowSource;
use crate::feed;
use crate::location::Root;

pub struct ParquetSource {
    pub schema: TableSchema,
    pub presence: Presence,
    pub files: Vec<DataFile>,
    /// The folder of the files' deletion vectors.
    pub root: Root,
}

impl RowSource for ParquetSource {
    fn schema(&self) -> &TableSchema {
        &self.schema
    }

    fn presence(&self) -> Presence {
        self.presence.clone()
    }

    fn bytes(&self) -> u64 {
        self.files.iter().fold(0, |sum, file| file.add.size.saturating_add(sum))
    }

    fn feeds(&self, plan: &Plan, threads: usize, context: &Arc<Context>) -> Result<Vec<Feed>> {
        let selection = Arc::new(plan.select_files(self.files.clone())?);
        context.metrics.add(Counter::FilesListed, selection.listed as u64);
        context
            .metrics
            .add(Counter::FilesSkipped, (selection.listed - selection.files.len()) as u64);
        let tasks = plan.tasks(&selection, threads).into_iter();
        Ok(tasks.map(|splits| feed(splits, &selection, &self.root, context)).collect())
    }
}
