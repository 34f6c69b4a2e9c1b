//! The rows of one partition of a DataFrame, as a source.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use weir_engine::exec::{Context, FromFn};
use weir_engine::task::Feed;
use weir_host::source::{RowSource, index_in, scan_batch};
use weir_planner::{Plan, Result, TableSchema};

use crate::host::Host;
use crate::rows;

/// One partition of a DataFrame, whose rows the JVM supplies.
pub struct SparkRows {
    pub schema: TableSchema,
    pub host: Host,
    /// The partition's index, which stands in for a file number. With the row index, it identifies an input
    /// row.
    pub partition: i64,
}

impl RowSource for SparkRows {
    fn schema(&self) -> &TableSchema {
        &self.schema
    }

    fn feeds(&self, plan: &Plan, _: usize, _: &Arc<Context>) -> Result<Vec<Feed>> {
        let (columns, schema, host) =
            (plan.scan_columns().to_vec(), self.schema.clone(), self.host.clone());
        let partition: ArrayRef = Arc::new(Int64Array::from(vec![self.partition]));
        let (constants, mut seen) = (vec![partition; columns.len()], 0);
        let batches = move || {
            let Some(message) = host.next_input()? else { return Ok(None) };
            let (rows, first) = (rows::rows(&message)?, seen);
            seen += rows.len() as i64;
            let batch = scan_batch(&columns, first..seen, &constants, |wanted| {
                let index = index_in(&schema, wanted)?;
                rows::field(&rows, schema.fields.len(), index, &schema.fields[index].data_type)
            });
            batch.map(Some)
        };
        Ok(vec![Feed::Rows(Box::new(FromFn(batches)))])
    }
}
