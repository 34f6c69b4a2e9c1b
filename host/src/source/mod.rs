//! Where a command's new rows come from: files, a table, an Arrow stream or a host's own rows.

mod parquet;
mod stream;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use weir_engine::batch::{Batch, repeat};
use weir_engine::exec::{Context, Feed};
use weir_engine::scan::ScanColumn;
use weir_engine::types::Field;
use weir_planner::Presence;
use weir_planner::{Plan, Result, TableSchema};

pub use parquet::ParquetSource;
pub use stream::StreamSource;

/// Rows with a schema, which any plan over that schema can scan.
pub trait RowSource: Send + Sync {
    fn schema(&self) -> &TableSchema;

    /// Which columns each of its files has.
    fn presence(&self) -> Presence {
        Presence::default()
    }

    /// The id in its metadata, if it is a Delta table.
    fn table_id(&self) -> Option<&str> {
        None
    }

    /// Whether its schema comes from its values.
    fn infers_types(&self) -> bool {
        false
    }

    /// Its size, or 0 if that is unknown.
    fn bytes(&self) -> u64 {
        0
    }

    /// One feed for each task of the plan's first stage, enough to keep `threads` busy. Only Parquet
    /// applies the scan's row filter, so a plan for any source filters with an operator.
    fn feeds(&self, plan: &Plan, threads: usize, context: &Arc<Context>) -> Result<Vec<Feed>>;
}

/// Makes a scan's batch from rows that are not in Parquet. `rows` are their positions, `constants`
/// has one value for each of the plan's, and `data` gives a column of the source.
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

/// The place of a scan's column among a source's.
pub fn place_in(schema: &TableSchema, wanted: &Field) -> weir_engine::Result<usize> {
    let place = schema.fields.iter().position(|field| field.name == wanted.name);
    place.ok_or_else(|| {
        weir_engine::Error::Internal(format!("the source has no column `{}`", wanted.name))
    })
}
