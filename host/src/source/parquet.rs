//! Parquet files as a source: loose ones, or the live files of a Delta table.

use std::sync::Arc;

use weir_engine::exec::Context;
use weir_engine::task::Feed;
use weir_planner::Presence;
use weir_planner::{DataFile, Plan, Result, TableSchema, numbered};

use super::RowSource;
use crate::location::Root;
use crate::{count_files, feeds};

/// The files of a Parquet source, and the schema that they have together.
pub struct ParquetSource {
    pub schema: TableSchema,
    pub presence: Presence,
    pub files: Vec<DataFile>,
    /// The folder against which the paths of deletion vectors are resolved.
    pub root: Root,
    pub table_id: Option<String>,
}

impl RowSource for ParquetSource {
    fn schema(&self) -> &TableSchema {
        &self.schema
    }

    fn presence(&self) -> Presence {
        self.presence.clone()
    }

    fn table_id(&self) -> Option<&str> {
        self.table_id.as_deref()
    }

    fn bytes(&self) -> u64 {
        self.files.iter().fold(0, |sum, file| file.add.size.saturating_add(sum))
    }

    fn feeds(&self, plan: &Plan, threads: usize, context: &Arc<Context>) -> Result<Vec<Feed>> {
        let selection = Arc::new(plan.select_files(numbered(self.files.clone(), 0))?);
        count_files(&selection, context);
        Ok(feeds(plan.tasks(&selection, threads), threads, &selection, &self.root, context))
    }
}
