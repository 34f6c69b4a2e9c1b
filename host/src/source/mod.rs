//! Where a command's new rows come from: files, a table, an Arrow stream or a host's own rows.

mod parquet;
mod stream;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use weir_engine::batch::{Batch, repeat};
use weir_engine::exec::Context;
use weir_engine::scan::ScanColumn;
use weir_engine::task::Feed;
use weir_engine::types::Field;
use weir_planner::autocdc::TimeUnits;
use weir_planner::{Plan, Presence, Result, TableSchema};

pub use parquet::ParquetSource;
pub use stream::StreamSource;

/// Rows with a schema, which any plan over that schema can scan.
pub trait RowSource: Send + Sync {
    /// The schema against which plans over this source are made.
    fn schema(&self) -> &TableSchema;

    /// Which of the source's files have each column.
    fn presence(&self) -> Presence {
        Presence::default()
    }

    /// The table id from the source's metadata, if the source is a Delta table.
    fn table_id(&self) -> Option<&str> {
        None
    }

    /// Whether the schema was inferred from the values, as for CSV and JSON.
    fn infers_types(&self) -> bool {
        false
    }

    /// Whether the types were inferred from a sample. A scan then fails if the other rows would have changed them.
    fn guesses_types(&self) -> bool {
        false
    }

    /// For text, the units of Debezium's times that this source and earlier batches have shown.
    fn time_units(&self) -> Option<TimeUnits> {
        None
    }

    /// The source's size in bytes, or 0 if that is unknown.
    fn bytes(&self) -> u64 {
        0
    }

    /// Returns one feed for each task of the plan's first stage, enough to keep `threads` busy. Only Parquet
    /// sources apply the scan's row filter, so a plan that must work on any source filters with an operator.
    fn feeds(&self, plan: &Plan, threads: usize, context: &Arc<Context>) -> Result<Vec<Feed>>;
}

/// Assembles a scan's batch for a source that is not Parquet. `rows` is the range of row indexes, `constants`
/// has a one-value array for each constant column of the plan, and `data` returns a column of the source.
pub fn scan_batch(
    columns: &[ScanColumn],
    rows: Range<i64>,
    constants: &[ArrayRef],
    mut data: impl FnMut(&Field) -> weir_engine::Result<ArrayRef>,
) -> weir_engine::Result<Batch> {
    let count = (rows.end - rows.start) as usize;
    let column = |column: &ScanColumn| match column {
        ScanColumn::Data(field) => data(field),
        ScanColumn::Constant(number) => repeat(&constants[*number], count),
        _ => Ok(Arc::new(Int64Array::from_iter_values(rows.clone())) as ArrayRef),
    };
    Ok(Batch {
        columns: columns.iter().map(column).collect::<weir_engine::Result<_>>()?,
        rows: count,
    })
}

/// Returns the index of the source's column with the same name as `wanted`. A missing one is an internal
/// error.
pub fn index_in(schema: &TableSchema, wanted: &Field) -> weir_engine::Result<usize> {
    let index = schema.fields.iter().position(|field| field.name == wanted.name);
    index.ok_or_else(|| {
        weir_engine::Error::Internal(format!("the source has no column `{}`", wanted.name))
    })
}
