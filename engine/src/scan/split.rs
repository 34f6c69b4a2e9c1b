//! A split whose file is open, as the readers of its row groups see it.

use std::sync::Arc;

use arrow::array::ArrayRef;

use super::combine::ValueByRow;
use super::{ScanPlan, Split};
use crate::Result;
use crate::decode::Reading;
use crate::exec::Context;
use crate::file::{ParquetFile, blame};
use crate::mask::Mask;

/// A split whose file is open, and whose columns have been resolved against the file's schema.
pub struct OpenSplit {
    pub plan: Arc<ScanPlan>,
    pub split: Split,
    pub file: ParquetFile,
    /// One for each of the plan's columns.
    pub columns: Vec<Origin>,
    pub context: Arc<Context>,
}

/// Where a column's values come from in this file.
pub enum Origin {
    Stored(Reading),
    /// A constant of the split, or NULL for a column that the file does not have.
    Constant(ArrayRef),
    /// A constant of the splits that this one combines.
    ByRow(ValueByRow),
    RowIndex,
    /// A flag for the rows that the split's row filters would drop.
    Dropped,
}

impl OpenSplit {
    /// Runs `work`, names this split's file in any error, and reports a panic as corruption.
    pub fn blame<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        blame(&self.split.location, work)
    }

    /// The rows of a row group that pass the split's row filters.
    pub fn live_rows(&self, group: usize) -> Mask {
        let positions = self.file.group_rows(group);
        let all = Mask::All { rows: (positions.end - positions.start) as usize };
        self.split
            .row_filters
            .iter()
            .fold(all, |mask, filter| mask.intersect(filter.mask(positions.clone())))
    }

    /// Returns the indexes of the Parquet leaf columns that store these columns of the plan.
    pub fn leaves(&self, columns: impl IntoIterator<Item = usize>) -> Vec<usize> {
        let leaves = columns.into_iter().flat_map(|column| match &self.columns[column] {
            Origin::Stored(reading) => reading.leaves(),
            _ => Vec::new(),
        });
        leaves.map(|leaf| leaf.index).collect()
    }
}
